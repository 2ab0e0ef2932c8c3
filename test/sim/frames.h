/* SPDX-License-Identifier: BSD-3-Clause */
/* The stage with a raw peer on it, whose frames a case writes. */
#ifndef TEST_SIM_FRAMES_H
#define TEST_SIM_FRAMES_H

#include "sim/stage.h"

#define FRAGMENT 256
#define CREDITS 4
#define LIMIT (32 * FRAGMENT)

extern struct raw_conn *raw;
extern struct test_link *victim; /* the subject's end */
extern struct wire_control told; /* the raw peer's state, as its next control frame gives it */

/* Opens the stage too. */
void connect_raw(uint32_t max_message);

void send_payload(struct wire_header header, const void *payload, uint32_t size);
void add_to(rte_le32_t *field, uint32_t amount);

/* These send `told`. */
void tell(void);
void tell_more(rte_le32_t *field, uint32_t amount);
void ask(uint32_t length);
void get_grant(uint32_t length);

#endif
