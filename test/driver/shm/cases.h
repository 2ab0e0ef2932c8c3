/* SPDX-License-Identifier: BSD-3-Clause */
/* What only the shm driver promises, tested on the conformance suite's two hosts. */
#ifndef TEST_DRIVER_SHM_CASES_H
#define TEST_DRIVER_SHM_CASES_H

#include "kit/contract/fixture.h"

#undef CASE
#define CASE(function) cmocka_unit_test_setup_teardown(function, fixture_setup, fixture_teardown)

/* Replaces both hosts until the test ends. */
void reopen(const char *client_spec, const char *server_spec);

/* Lines of /proc/self/maps that contain the text. */
unsigned int count_mappings(const char *text);

/* Lets the process open just so many more descriptors. */
void leave_descriptors(unsigned int spare);

/* lender.c. Shares last until the case ends, which must be a SHARE_CASE. */
#define SHARE_SIZE MIB
#define SHARE_CASE(function) \
	cmocka_unit_test_setup_teardown(function, fixture_setup, shares_teardown)
int shares_teardown(void **state);
const struct rdmsg_share *share_open(struct host *host);
/* A signalled SEND of the share's last bytes, which it fills with the pattern of wr_id. */
void post_shared(struct end *end, uint64_t wr_id, const struct rdmsg_share *share, uint32_t length);
/* Moves one message to the server. Returns whether it was lent. */
bool carry_shared(struct link link, const struct rdmsg_share *share);
/* Moves one, which offers the share, and one more once that has been considered. */
bool is_lent_once_offered(struct link link, const struct rdmsg_share *share);
struct link link_lending(const struct rdmsg_share *share);
void link_down(struct link link);

/* Each returns how many of its cases failed. */
int run_ring_cases(void);
int run_polling_cases(void);
int run_socket_cases(void);
int run_process_cases(void);
int run_lend_cases(void);
int run_borrow_cases(void);

#endif
