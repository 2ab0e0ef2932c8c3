/* SPDX-License-Identifier: BSD-3-Clause */
/* How much a requester may have in flight, and how long it waits for an answer. */
#ifndef RDMSG_ROCE_CONGESTION_H
#define RDMSG_ROCE_CONGESTION_H

#include <stdbool.h>
#include <stdint.h>

/* Windows count fractions of a packet. One below a whole packet leaves gaps between packets. */
#define ROCE_WHOLE_PACKET 1024U

struct roce_congestion {
	uint32_t window;
	uint32_t threshold; /* below it, the window doubles with each round trip */
	uint32_t floor, limit;
	uint32_t window_before_silence, threshold_before_silence;
	uint32_t silences; /* timeouts since the peer last answered */
	uint32_t unmeasured_silences; /* and since a round trip was last measured */
	uint64_t round_trip_ns; /* smoothed; 0 until measured */
	uint64_t deviation_ns;
	uint64_t unanswered_ns; /* a lengthened timeout, kept until the next measurement */
	uint64_t unmeasured_since_ns; /* the first of those timeouts */
	uint64_t marked_until_ns;
};

/* A window that does not adapt stays at its most. */
void roce_congestion_init(struct roce_congestion *c, uint32_t max_packets, bool adapts);

/* Packets were acknowledged, out of so many in flight. */
void roce_congestion_on_progress(struct roce_congestion *c, uint32_t packets, uint32_t in_flight);
void roce_congestion_on_round_trip(struct roce_congestion *c, uint64_t ns);
void roce_congestion_on_loss(struct roce_congestion *c);
/* A switch has marked a packet. */
void roce_congestion_on_mark(struct roce_congestion *c, uint64_t now_ns);
/* The timer has run out; and later, perhaps, it turns out that the peer was only slow. */
void roce_congestion_on_silence(struct roce_congestion *c, uint64_t now_ns);
void roce_congestion_undo_silence(struct roce_congestion *c);
/* Something was answered twice. Returns whether that has lengthened the timeout. */
bool roce_congestion_on_second_answer(struct roce_congestion *c, uint64_t now_ns);

/* Both are spread by a random number, so that senders which lost together do not return together.
 */
uint64_t roce_congestion_timeout_ns(const struct roce_congestion *c, uint32_t random);
/* For a window below a whole packet: the pause between an acknowledgement and the next packet. */
uint64_t roce_congestion_gap_ns(const struct roce_congestion *c, uint32_t random);

static inline uint32_t
roce_congestion_packets(const struct roce_congestion *c)
{
	return c->window < ROCE_WHOLE_PACKET ? 1 : c->window / ROCE_WHOLE_PACKET;
}

#endif
