/* SPDX-License-Identifier: BSD-3-Clause */
/* Works out a peer's deadline on this end's clock, from how long its call has been on the way. */
#include "rpc/rpc.h"

#define STALL_NS (4 * TICK_NS)
/* Two clocks are taken to drift apart by at most one part in 2^this. */
#define DRIFT_SHIFT 12

void
age_end_absence(struct absence *absence, uint64_t now_ns)
{
	absence->until_ns = now_ns + RTE_MIN(now_ns - absence->since_ns, RDMSG_SECOND);
}

/* A message would have ended a sleep, so none has waited through one that ended in time. */
void
age_note_poll(struct rdmsg_rpc *rpc)
{
	uint64_t now_ns = rpc_ctx(rpc)->now_ns;

	if (rpc->wake_ns != 0) {
		if (now_ns < rpc->wake_ns + STALL_NS)
			rpc->drained_ns = now_ns;
		rpc->wake_ns = 0;
	}
	if (now_ns > rpc->drained_ns + STALL_NS) {
		struct absence stall = {rpc->drained_ns};

		age_end_absence(&stall, now_ns);
		if (stall.until_ns > rpc->stall.until_ns)
			rpc->stall = stall;
	}
}

/*
 * How long a call has waited here, as after a stall. The peer's clock tells, by how much later than
 * usual the call is. In case that clock has jumped, it is never more than this end can account for.
 */
static uint64_t
age_of(struct link *link, uint64_t sent_ns)
{
	uint64_t now_ns = link->rpc->input_ns, offset_ns = now_ns - sent_ns;
	uint64_t usual_ns = link->clock_offset_ns + ((now_ns - link->clock_seen_ns) >> DRIFT_SHIFT);
	uint64_t since_ns = RTE_MIN(now_ns, link->rpc->drained_ns);
	uint64_t age_ns = (int64_t)(offset_ns - usual_ns) > 0 ? offset_ns - usual_ns : 0;

	if (now_ns < link->rpc->stall.until_ns)
		since_ns = RTE_MIN(since_ns, link->rpc->stall.since_ns);
	if (now_ns < link->interruption.until_ns)
		since_ns = RTE_MIN(since_ns, link->interruption.since_ns);
	age_ns = RTE_MIN(age_ns, now_ns - since_ns);
	link->clock_offset_ns = offset_ns - age_ns;
	link->clock_seen_ns = now_ns;
	return age_ns;
}

uint64_t
age_deadline(struct link *link, uint64_t sent_ns, uint64_t left_ns)
{
	struct rdmsg_rpc *rpc = link->rpc;
	uint64_t age_ns;

	/* The call may have been made since the poll began. */
	if (rpc->input_ns == 0)
		rpc->input_ns = engine_now_ns(rpc->w->engine);
	age_ns = age_of(link, sent_ns);
	return left_ns > age_ns ? rpc->input_ns + RTE_MIN(left_ns - age_ns, RDMSG_NEVER)
				: rpc->input_ns;
}
