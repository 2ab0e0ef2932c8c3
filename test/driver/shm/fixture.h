/* SPDX-License-Identifier: BSD-3-Clause */
/* What only the shm driver promises. One thread runs every node and its control, on a fake clock.
 */
#ifndef TEST_DRIVER_SHM_FIXTURE_H
#define TEST_DRIVER_SHM_FIXTURE_H

#include "kit/clock.h"
#include "kit/internals.h"
#include "kit/scenario.h"
#include "shm/borrow.h"
#include "shm/lend.h"
#include "shm/slots.h"

#define KIB 1024U
#define LONGEST (256 * KIB)
#define SHARE_ROOM (32 * KIB)
#define SHARE_SIZE (32 * SHARE_ROOM)

/* test_node_step(), after a step of its control. Both leave the clock alone. */
void step_node(struct test_node *node);

/* Runs for long enough that something which must not happen would have. */
void run_a_while(void);

struct shm_path *shm_of(const struct test_link *link);
uint64_t counted(const struct test_link *link, const char *name);

/* Sends one plain message now. */
void send_one(struct test_link *link, uint32_t length);
/* Moves one from a to b. Returns whether any of it was lent. */
bool carry(struct pair pair, uint32_t length);

/* A node whose plain messages come from a shared pool of SHARE_SIZE. */
struct test_node *add_lender(const char *keys);
/* Moves one message, which offers a's pool, and one more once that has been considered. */
bool is_lent_once_offered(struct pair pair);
struct pair connect_lender(const char *lender_keys, const char *borrower_keys);

/* Moves messages from a to b until a has an arena that b has mapped. */
void await_arena(struct pair pair);

/* Publishes a record of any kind and length, whose payload starts with these bytes. */
void forge(struct shm_writer *writer, unsigned int kind, uint32_t length, const void *payload,
	   size_t size);

/* Looks at what was logged since the last call, or since the case began. */
void assert_logged(const char *part);
void assert_zeros(const void *bytes, size_t length);

/* Lines of /proc/self/maps that contain the text. */
unsigned int count_mappings(const char *text);

/* The start of the one mapping whose line has both texts. */
uint8_t *find_mapping(const char *name, const char *rights);

/* Lets the process open just so many more descriptors, until the case ends. */
void leave_descriptors(unsigned int spare);

/* test_process.c: the program's other role. */
__rte_noreturn void lend_until_killed(const char *address);
__rte_noreturn void give_until_killed(const char *address);

#endif
