/* SPDX-License-Identifier: BSD-3-Clause */
/* Time that the test moves, and random numbers that replay, for engines and devices. */
#ifndef TEST_KIT_CLOCK_H
#define TEST_KIT_CLOCK_H

#include <rdmsg.h>

extern uint64_t test_clock_ns;
extern const struct rdmsg_env test_clock_env; /* with manual control */

/* Puts the clock back to one second, and the numbers to their first. */
void test_clock_reset(void);

/* The two parts of an environment. */
uint64_t test_clock_read(void *arg);
uint64_t test_clock_random(void *arg);

#endif
