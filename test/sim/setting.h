/* SPDX-License-Identifier: BSD-3-Clause */
/* Cases that run at several sizes and on several drivers, with the product's own timeouts. */
#ifndef TEST_SIM_SETTING_H
#define TEST_SIM_SETTING_H

#include "sim/world.h"

#define KIB 1024
#define MIB (1024 * KIB)
#define PAYLOAD RTE_MBUF_DEFAULT_DATAROOM /* of an mbuf */

/* What a count and a length mean is up to the case, whose *state this is. */
struct setting {
	const char *driver;
	unsigned int count;
	uint32_t length;
	const char *keys;
};

#define CASE_ON(driver, name, function, ...) \
	static const struct setting name##_on_##driver##_setting = {#driver, __VA_ARGS__}; \
	CASE_WITH(name##_on_##driver, function, &name##_on_##driver##_setting)

#define CASE_ON_EACH_TRANSPORT(name, function, ...) \
	CASE_ON(sim, name, function, __VA_ARGS__) \
	CASE_ON(shm, name, function, __VA_ARGS__) \
	CASE_ON(tcp, name, function, __VA_ARGS__)

/* The driver, max_conns and the keys.  */
const char *setting_spec(const struct setting *setting, unsigned int max_conns);

/* A node whose pool is as planned, with room for this many more messages of the length. */
struct test_node *add_node_with_room(const struct setting *setting, unsigned int max_conns,
				     unsigned int messages);

/* Gives a link messages of one length, which take few mbufs of its source. */
void queue_external(struct test_link *link, uint64_t count, uint32_t length);

/* Runs until the link has taken this many messages, and fails if that takes longer. */
void await_messages_within(const struct test_link *link, uint64_t count, unsigned int milliseconds);

/* Has the application hold all of the rx pool but this many mbufs, as part of the node's hoard. */
void drain_pool(struct test_node *node, unsigned int left);

/* The node runs only once in each period, until world_watch() is called. */
void poll_seldom(struct test_node *node, unsigned int period_ms);

#endif
