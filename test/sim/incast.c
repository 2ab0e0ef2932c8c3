/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Thirty-two engines on the driver `roce` send to one, through a switch with a shallow queue and no
 * PFC. All start at once, and the first burst counts. Goodput is the bytes of whole messages over
 * the link's raw rate, so headers alone keep it below 93% at an MTU of 1024.
 */
#include <inttypes.h>
#include <stdio.h>

#include "sim/world.h"

#define SENDERS 32
#define MEGABITS 10000
#define LATENCY_NS (2 * RDMSG_MICROSECOND) /* of each link, so a round trip has four */
#define MESSAGE 16384
#define HALF_MS 20
#define LEAST_GOODPUT 70 /* percent of the link */
#define LEAST_SHARE 5 /* percent of an equal share, in each half of the run */

struct setting {
	unsigned int mtu;
	unsigned int depth; /* in full frames */
	bool ecn; /* marks from a quarter of the depth */
};

struct outcome {
	double goodput, least_share, dropped; /* percent */
};

static struct test_node *
add_host(const struct setting *setting, const char *keys)
{
	unsigned int host = world_new_host();
	struct ether_link *link = ether_link(host);
	const char *spec = test_format("roce,mtu=%u,frames=128,max_message=%u,%s", setting->mtu,
				       MESSAGE, keys);

	link->megabits = MEGABITS;
	link->latency_ns = LATENCY_NS;
	link->queue_bytes = (uint64_t)setting->depth * (setting->mtu + ETHER_OVERHEAD);
	link->mark_bytes = setting->ecn ? link->queue_bytes / 4 : 0;
	return add_node(.spec = spec, .host = host, .data_room = RTE_PKTMBUF_HEADROOM + 4096,
			.source_mbufs = 512);
}

/* Returns the bytes that arrived, and lowers the outcome's least share. */
static uint64_t
run_half(const struct pair *pairs, struct outcome *outcome)
{
	uint64_t before[SENDERS], least = UINT64_MAX, all = 0;

	for (unsigned int i = 0; i < SENDERS; i++)
		before[i] = pairs[i].b->received_bytes;
	run_for_ms(HALF_MS);
	for (unsigned int i = 0; i < SENDERS; i++) {
		all += pairs[i].b->received_bytes - before[i];
		least = RTE_MIN(least, pairs[i].b->received_bytes - before[i]);
	}
	outcome->least_share = RTE_MIN(outcome->least_share, 100.0 * least * SENDERS / (all + 1));
	return all;
}

static struct outcome
measure(const struct setting *setting, const char *congestion)
{
	const char *address = listen_on(add_host(setting, "max_conns=" RTE_STR(SENDERS)));
	const struct ether_stats *stats = ether_stats();
	struct outcome outcome = {.least_share = 100};
	struct pair pairs[SENDERS];
	const char *keys = test_format("max_conns=1,rx_budget=0,congestion=%s", congestion);
	uint64_t bytes;

	for (unsigned int i = 0; i < SENDERS; i++)
		pairs[i] = connect_to(add_host(setting, keys), address);
	for (unsigned int i = 0; i < SENDERS; i++)
		queue_plain(pairs[i].a, UINT32_MAX, MESSAGE);
	world_set_stride(RDMSG_MICROSECOND);
	bytes = run_half(pairs, &outcome);
	bytes += run_half(pairs, &outcome);
	world_set_stride(RDMSG_MILLISECOND);
	outcome.goodput = 100.0 * bytes * CHAR_BIT / (2 * HALF_MS * 1000.0 * MEGABITS);
	outcome.dropped = 100.0 * stats->overflowed / stats->frames;
	printf("MTU %u, queue of %u, %s, congestion=%s: goodput %.1f%%, least share %.0f%%, "
	       "%.1f%% of frames dropped, %" PRIu64 " CNPs\n",
	       setting->mtu, setting->depth, setting->ecn ? "ECN" : "drop-tail", congestion,
	       outcome.goodput, outcome.least_share, outcome.dropped, stats->notifications);
	assert_int_equal(stats->notifications > 0, setting->ecn);
	return outcome;
}

static bool
is_good(struct outcome outcome)
{
	return outcome.goodput > LEAST_GOODPUT && outcome.least_share >= LEAST_SHARE;
}

static void
holds(void **state)
{
	assert_true(is_good(measure(*state, "on")));
}

static void
collapses(void **state)
{
	/* Senders may give up, too. */
	world_allow("unexpected_flushes");
	assert_false(is_good(measure(*state, "off")));
}

#define INCAST(name, function, mtu, depth) \
	static const struct setting name##_settings[] = {{mtu, depth, false}, {mtu, depth, true}}; \
	CASE_WITH(name##_drop_tail, function, &name##_settings[0]) \
	CASE_WITH(name##_ecn, function, &name##_settings[1])

INCAST(incast_into_16_frames, holds, 1024, 16)
INCAST(incast_into_32_frames, holds, 1024, 32)
INCAST(incast_into_64_frames, holds, 1024, 64)
INCAST(incast_into_256_frames, holds, 1024, 256)
INCAST(incast_into_16_jumbo_frames, holds, 4096, 16)
INCAST(incast_into_64_jumbo_frames, holds, 4096, 64)
INCAST(incast_collapses_without_the_window, collapses, 1024, 64)
