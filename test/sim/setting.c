/* SPDX-License-Identifier: BSD-3-Clause */
/* The steps that cases with a setting share. */
#include <inttypes.h>

#include "sim/setting.h"

const char *
setting_spec(const struct setting *setting, unsigned int max_conns)
{
	/* So that a long message can be part sent, as on the others. */
	const char *ring = strcmp(setting->driver, "tcp") == 0 ? ",ring=256k" : "";

	return test_format("%s%s,max_conns=%u%s%s", setting->driver, ring, max_conns,
			   setting->keys != NULL ? "," : "",
			   setting->keys != NULL ? setting->keys : "");
}

struct test_node *
add_node_with_room(const struct setting *setting, unsigned int max_conns, unsigned int messages)
{
	return add_node(.spec = setting_spec(setting, max_conns), .source_mbufs = 4096,
			.spare_mbufs = messages * (setting->length / PAYLOAD + 1));
}

void
queue_external(struct test_link *link, uint64_t count, uint32_t length)
{
	queue_messages(link, count, length, length);
	link->traffic.shape = TEST_SHAPE_EXTERNAL;
	link->traffic.burst = 1;
}

void
await_messages_within(const struct test_link *link, uint64_t count, unsigned int milliseconds)
{
	uint64_t end_ns = scenario_now_ns() + milliseconds * RDMSG_MILLISECOND;

	await(link->received >= count || link->closed.type != 0 || scenario_now_ns() >= end_ns);
	assert_open(link);
	if (link->received < count)
		fail_msg("%" PRIu64 " of %" PRIu64
			 " messages came in %u ms; the sender waits for: %s",
			 link->received, count, milliseconds,
			 rdmsg_stall_name(query(find_peer(link)).stall));
}

void
drain_pool(struct test_node *node, unsigned int left)
{
	hoard_pool(node, node->rx_pool, left);
}

static struct slow_poller {
	struct test_node *node;
	uint64_t period_ns, next_ns;
} poller;

static void
pace_poller(void *arg __rte_unused)
{
	poller.node->frozen = scenario_now_ns() < poller.next_ns;
	if (!poller.node->frozen)
		poller.next_ns = scenario_now_ns() + poller.period_ns;
}

void
poll_seldom(struct test_node *node, unsigned int period_ms)
{
	poller = (struct slow_poller){node, period_ms * RDMSG_MILLISECOND};
	world_watch(pace_poller, NULL);
}
