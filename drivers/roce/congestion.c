/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A window that grows by steps and shrinks by halves, and a timer that follows the round trip.
 *
 * A responder discards whatever follows a lost packet, so each loss wastes a whole window. Small
 * windows therefore grow more slowly than TCP's, and can shrink to less than one packet.
 */
#include <rte_common.h>

#include "util/option.h"

#include "congestion.h"

#define FIRST_WINDOW (8 * ROCE_WHOLE_PACKET)
#define MIN_WINDOW (ROCE_WHOLE_PACKET / 16)
/* A window gains a packet for each window that is acknowledged, but never in fewer packets. */
#define MIN_PACKETS_PER_STEP 8U

#define FIRST_TIMEOUT_NS RDMSG_MILLISECOND
#define MIN_TIMEOUT_NS (250 * RDMSG_MICROSECOND)
#define MAX_TIMEOUT_NS (500 * RDMSG_MILLISECOND)
/* So many timeouts in a row are bad luck in a crowd, and do not yet lengthen the next. */
#define PROMPT_RETRIES 12
/* Hardware, like this driver, sends a CNP this often for as long as it sees marks. */
#define MIN_MARK_PERIOD_NS (50 * RDMSG_MICROSECOND)

void
roce_congestion_init(struct roce_congestion *c, uint32_t max_packets, bool adapts)
{
	uint32_t limit = max_packets * ROCE_WHOLE_PACKET;

	*c = (struct roce_congestion){
		.window = adapts ? RTE_MIN(FIRST_WINDOW, limit) : limit,
		.floor = adapts ? MIN_WINDOW : limit,
		.threshold = limit,
		.limit = limit,
	};
}

void
roce_congestion_on_progress(struct roce_congestion *c, uint32_t packets, uint32_t in_flight)
{
	uint32_t whole = roce_congestion_packets(c), step = ROCE_WHOLE_PACKET;

	c->silences = 0;
	/* A window that is not used has not been shown to fit. */
	if (c->window == c->limit || 2 * in_flight < whole)
		return;
	if (c->window >= c->threshold)
		step = (step - 1) / RTE_MAX(whole, MIN_PACKETS_PER_STEP) + 1;
	c->window = RTE_MIN(c->window + packets * step, c->limit);
}

/* The gains are those of RFC 6298. */
void
roce_congestion_on_round_trip(struct roce_congestion *c, uint64_t ns)
{
	uint64_t error = ns > c->round_trip_ns ? ns - c->round_trip_ns : c->round_trip_ns - ns;

	c->unanswered_ns = 0;
	c->unmeasured_silences = 0;
	if (c->round_trip_ns == 0) {
		c->round_trip_ns = ns;
		c->deviation_ns = ns / 2;
		return;
	}
	c->deviation_ns = (3 * c->deviation_ns + error) / 4;
	c->round_trip_ns = (7 * c->round_trip_ns + ns) / 8;
}

void
roce_congestion_on_loss(struct roce_congestion *c)
{
	c->window = RTE_MAX(c->window / 2, c->floor);
	c->threshold = c->window;
}

/* A mark comes before the queue is full, so it costs a quarter, and once in a round trip. */
void
roce_congestion_on_mark(struct roce_congestion *c, uint64_t now_ns)
{
	if (now_ns < c->marked_until_ns)
		return;
	c->marked_until_ns = now_ns + RTE_MAX(c->round_trip_ns, MIN_MARK_PERIOD_NS);
	c->window = RTE_MAX(c->window - c->window / 4, c->floor);
	c->threshold = c->window;
}

static uint64_t
plain_timeout_ns(const struct roce_congestion *c)
{
	uint64_t ns = FIRST_TIMEOUT_NS;

	if (c->round_trip_ns != 0)
		ns = c->round_trip_ns + RTE_MAX(4 * c->deviation_ns, c->round_trip_ns);
	ns = RTE_MAX(ns, MIN_TIMEOUT_NS);
	return RTE_MAX(ns, c->unanswered_ns);
}

void
roce_congestion_on_silence(struct roce_congestion *c, uint64_t now_ns)
{
	if (c->silences++ == 0) {
		c->window_before_silence = c->window;
		c->threshold_before_silence = c->threshold;
		roce_congestion_on_loss(c);
	}
	if (c->unmeasured_silences == 0)
		c->unmeasured_since_ns = now_ns;
	if (++c->unmeasured_silences >= PROMPT_RETRIES)
		c->unanswered_ns = RTE_MIN(2 * plain_timeout_ns(c), MAX_TIMEOUT_NS);
}

void
roce_congestion_undo_silence(struct roce_congestion *c)
{
	c->window = c->window_before_silence;
	c->threshold = c->threshold_before_silence;
}

/* The repeats were needless and are still in some queue. More of them would swamp a slow link. */
bool
roce_congestion_on_second_answer(struct roce_congestion *c, uint64_t now_ns)
{
	if (c->unmeasured_silences == 0)
		return false;
	c->unanswered_ns = RTE_MAX(c->unanswered_ns, now_ns - c->unmeasured_since_ns);
	return true;
}

/* From 0 to just under ns. */
static uint64_t
some_of(uint64_t ns, uint32_t random)
{
	return ns * (random >> 24) >> 8;
}

uint64_t
roce_congestion_timeout_ns(const struct roce_congestion *c, uint32_t random)
{
	uint64_t ns = RTE_MIN(plain_timeout_ns(c), MAX_TIMEOUT_NS);

	return ns + some_of(ns / 2, random);
}

uint64_t
roce_congestion_gap_ns(const struct roce_congestion *c, uint32_t random)
{
	uint64_t ns = c->round_trip_ns * (ROCE_WHOLE_PACKET - c->window) / c->window;

	ns = RTE_MIN(ns, MAX_TIMEOUT_NS / 2);
	return ns / 2 + some_of(ns, random);
}
