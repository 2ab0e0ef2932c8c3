/* SPDX-License-Identifier: BSD-3-Clause */
/* What the engine's cases share: a real device and clock, and the audit after every case. */
#ifndef TEST_ENGINE_FIXTURE_H
#define TEST_ENGINE_FIXTURE_H

#include "kit/scenario.h"

/* The command line's SPEC and ADDRESS. Under RDMSG_TEST_PSK, the first has a key too. */
extern const char *given_spec, *given_address;

/* It works only while it is polled. */
bool device_is_roce(void);

/* Whether the engine runs on QPs, with credits, grants and work requests. */
bool device_has_queues(void);

/* Whether its QPs end with their connection, and need not say why. */
bool device_is_iwarp(void);

/* Whether it has QPs that carry TLS records instead, each of which is a copy. */
bool device_encrypts_queues(void);
void assert_no_copies(const struct test_node *node);

/* Whether shm is the only device of its engine. */
bool is_on_shm(const struct test_node *node);

/* Follows a case that means nothing on any other device, where it is then left out. */
#define NEEDS_QUEUES(name) \
	RTE_INIT(restrict_##name) \
	{ \
		(void)register_##name; \
		case_needs_queues(#name); \
	}
void case_needs_queues(const char *name);

/* Keys that put in the fault driver, which ends the process at any misuse of a queue or an lkey. */
const char *policed(void);

/* Picks the second under RDMSG_TEST_LIGHT, which is for slow machines. */
unsigned int full_or_light(unsigned int full, unsigned int light);

/* SPEC, then small limits and timeouts that never pass, then these keys. */
const char *spec_with(const char *keys);

/* It must succeed. */
struct rdmsg_listener *listener_on(struct test_node *node, const char *address);

bool is_readable(int fd, int timeout_ms);

/* The case makes QPs of this node fail, which the audit would otherwise take for a false alarm. */
void expect_broken_qps(const struct test_node *node);

/* Runs long enough for something that must not happen to have had its chance. */
void linger(void);
/* The same, and calls this after each step. */
void linger_polling(bool (*poll_others)(void));

#endif
