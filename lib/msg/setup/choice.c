/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Chooses a dialler's path among several devices.
 *
 * Candidates are taken in tiers of equally good ones. A first dial has a tier for each address and
 * rank, since its addresses may be different hosts'. A connection that knows its peer has one for
 * each rank. Within a tier, probes find out together which work, and the least used device wins.
 */
#include <inttypes.h>

#include "msg/close/close.h"
#include "msg/resume/resume.h"
#include "msg/setup/candidate.h"
#include "msg/watch/view.h"

RTE_LOG_REGISTER(path_logtype, rdmsg.path, NOTICE);

#define RANKS (RDMSG_RANK_SOCKETS - RDMSG_RANK_MEMORY + 1)
#define NO_TIER UINT8_MAX
#define FRESH_FOR_DIAL_NS RDMSG_SECOND

enum verdict {
	WORKS,
	UNTESTED, /* there is no room for a probe, and the attempt itself will tell */
	PENDING,
	DOUBTED, /* pending, but it failed slowly before, so a worse tier need not wait for it */
	FAILS,
};

struct survey {
	bool has_best, is_proven, is_pending, is_doubted;
	struct candidate best;
};

static void
set_why(struct conn_choice *choice, unsigned int device, enum rdmsg_reason reason)
{
	__atomic_store_n(&choice->why[device], reason, __ATOMIC_RELAXED);
}

static void
rule_out(struct conn_choice *choice, struct candidate at, enum rdmsg_reason reason)
{
	choice->tried[at.address] |= RTE_BIT32(at.device);
	if (says_more(reason, choice->why[at.device]))
		set_why(choice, at.device, reason);
}

static void
begin_round(const struct rdmsg_worker *w, struct conn_choice *choice, bool is_first)
{
	memset(choice->tried, 0, sizeof(choice->tried));
	memset(choice->unproven, 0, sizeof(choice->unproven));
	FOR_EACH_DEVICE(d, w->engine)
		set_why(choice, d, 0);
	choice->is_exhausted = choice->has_worked = choice->has_expired = false;
	choice->is_first_round = is_first;
	choice->failure = 0;
	choice->tier = NO_TIER;
	choice->round_ns = w->ctx.now_ns;
}

void
choice_init(struct rdmsg_worker *w, struct conn *c)
{
	struct conn_choice *choice = choice_of(w, c);

	__atomic_store_n(&choice->device_plus_one, 0, __ATOMIC_RELAXED);
	choice->told_plus_one = 0;
	choice->is_trying = false;
	begin_round(w, choice, true);
}

static void
rule_out_address(struct conn_choice *choice)
{
	choice->tried[choice->address] = UINT16_MAX;
	choice->unproven[choice->address] = 0;
}

/* The connection has lost the path that was picked last, or never got it. */
static void
note_outcome(struct rdmsg_worker *w, struct conn *c)
{
	struct conn_choice *choice = choice_of(w, c);
	struct candidate last = {choice->address, choice->device};
	enum rdmsg_reason reason = c->close.reason;

	choice->is_trying = false;
	if (choice->has_worked)
		begin_round(w, choice, true);
	rule_out(choice, last, probe_failure(c));
	if (says_more(reason, choice->failure))
		choice->failure = reason;
	if (c->resume.agreed) {
		health_note_lost(w, health_of(w, c, last), reason);
		return;
	}
	/* The listener itself has answered, and would again. */
	if (reason == RDMSG_REASON_PEER_FULL || reason == RDMSG_REASON_DISCONNECTED)
		rule_out_address(choice);
	choice->has_expired = reason == RDMSG_REASON_EXPIRED && choice->is_proven;
	if (choice->has_expired)
		choice->round_ns = w->ctx.now_ns;
}

static enum verdict
take_verdict(const struct rdmsg_worker *w, const struct conn *c, struct candidate at,
	     const struct health *health)
{
	struct conn_choice *choice = choice_of(w, c);
	bool is_where_it_was =
		at.address == c->resume.met_at && at.device + 1 == choice->device_plus_one;
	bool is_gone = health->failure == RDMSG_REASON_PEER_RESTARTED ||
		       reason_is_psk_mismatch(health->failure);

	/* An attempt there then learns that the peer is gone for good. */
	if (health->failure == 0 || (is_gone && is_where_it_was))
		return WORKS;
	rule_out(choice, at, health->failure);
	if (c->resume.agreed)
		return FAILS;
	/* A worker that is not polling yet answers no probe. And a real dial logs why it fails. */
	if (health->is_slow || rank_of(w, w->engine->device_count - 1) == RDMSG_RANK_RDMA)
		choice->unproven[at.address] |= RTE_BIT32(at.device);
	return FAILS;
}

static bool
verdict_stands(const struct rdmsg_worker *w, const struct conn *c, const struct health *health)
{
	const struct conn_choice *choice = choice_of(w, c);
	uint64_t now_ns = w->ctx.polled_ns;

	if (!health->has_verdict || health->verdict_ns > choice->round_ns)
		return health->has_verdict;
	if (!c->resume.agreed)
		return health->failure == 0 && !choice->has_expired &&
		       w->ctx.now_ns - health->verdict_ns < FRESH_FOR_DIAL_NS;
	return choice->is_first_round && health->failure != 0 &&
	       (now_ns < health->hold_ns || (health->is_slow && now_ns < health->retry_ns));
}

static enum verdict
judge(struct rdmsg_worker *w, const struct conn *c, struct candidate at)
{
	enum rdmsg_reason fault = worker_device_fault(w, at.device);
	const struct health *health;
	bool lacks_room;

	if (fault != 0) {
		rule_out(choice_of(w, c), at, fault);
		return FAILS;
	}
	/* A first dial probes only RDMA: shm fails quickly, and nothing comes after TCP. */
	if (!c->resume.agreed && rank_of(w, at.device) != RDMSG_RANK_RDMA)
		return WORKS;
	health = health_of(w, c, at);
	if (verdict_stands(w, c, health))
		return take_verdict(w, c, at, health);
	lacks_room = !health->is_probing &&
		     !(health->is_put_off && w->ctx.polled_ns < health->retry_ns) &&
		     !probe_start(w, PROBE_URGENT, c, c->resume.addresses[at.address], at.device);
	if (health->is_slow && !is_probe_young(w, health)) {
		set_why(choice_of(w, c), at.device, health->failure);
		return DOUBTED;
	}
	/* Only a first dial has no way back from a path that takes its handshake and no data. */
	if (lacks_room &&
	    (c->resume.agreed || !w->engine->devices[at.device].facts.caps.sets_up_apart))
		return UNTESTED;
	return PENDING;
}

static bool
is_in_tier(const struct rdmsg_worker *w, const struct conn *c, struct candidate at,
	   unsigned int tier)
{
	return (unsigned int)(rank_of(w, at.device) - RDMSG_RANK_MEMORY) == tier % RANKS &&
	       (c->resume.agreed || at.address == tier / RANKS) &&
	       !(choice_of(w, c)->tried[at.address] & RTE_BIT32(at.device)) && suits(w, c, at);
}

static bool
beats(const struct rdmsg_worker *w, const struct conn *c, const struct survey *survey,
      unsigned int device, bool is_proven)
{
	if (!survey->has_best || is_proven != survey->is_proven)
		return !survey->has_best || is_proven;
	return load_of(w, c, device) < load_of(w, c, survey->best.device);
}

/* Candidates that have had their time to be probed, and were not, are left for last. */
static struct survey
survey_tier(struct rdmsg_worker *w, const struct conn *c, unsigned int tier, bool is_overdue)
{
	struct conn_choice *choice = choice_of(w, c);
	struct survey survey = {0};

	for (unsigned int i = 0; i < c->resume.address_count; i++) {
		FOR_EACH_DEVICE(d, w->engine) {
			struct candidate at = {(c->resume.met_at + i) % c->resume.address_count, d};
			enum verdict verdict = is_in_tier(w, c, at, tier) ? judge(w, c, at) : FAILS;

			if (is_overdue && (verdict == PENDING || verdict == DOUBTED)) {
				rule_out(choice, at,
					 verdict == PENDING ? RDMSG_REASON_PEER_FULL
							    : RDMSG_REASON_EXPIRED);
				choice->unproven[at.address] |= RTE_BIT32(d);
				continue;
			}
			survey.is_pending |= verdict == PENDING;
			survey.is_doubted |= verdict == DOUBTED;
			if (verdict <= UNTESTED && beats(w, c, &survey, d, verdict == WORKS)) {
				survey.has_best = true;
				survey.is_proven = verdict == WORKS;
				survey.best = at;
			}
		}
	}
	return survey;
}

static bool
use(struct rdmsg_worker *w, struct conn *c, struct candidate at, bool is_proven)
{
	const struct options *options = &w->engine->options;
	struct conn_choice *choice = choice_of(w, c);

	choice->is_trying = true;
	choice->is_proven = is_proven;
	choice->address = at.address;
	choice->device = at.device;
	resume_use_address(c, at.address);
	conn_switch(w, c, at.device);
	timer_set_deadline(w, c,
			   c->resume.agreed
				   ? RTE_MIN(options->connect_timeout_ns, c->path->terms.timeout_ns)
				   : options->connect_timeout_ns);
	return true;
}

/* A visit asks for the step again. */
static bool
wait_for(struct rdmsg_worker *w, struct conn *c, unsigned int tier)
{
	struct conn_choice *choice = choice_of(w, c);

	if (choice->tier != tier)
		choice->waiting_ns = w->ctx.polled_ns;
	choice->tier = tier;
	timer_set_deadline(w, c, RDMSG_NEVER);
	path_visit_in(c->path,
		      ticks_in((w->ctx.polled_ns - choice->waiting_ns) / 8, WHEEL_SLOTS / 8));
	return false;
}

static bool
use_unproven(struct rdmsg_worker *w, struct conn *c)
{
	struct conn_choice *choice = choice_of(w, c);

	for (unsigned int address = 0; address < c->resume.address_count; address++) {
		FOR_EACH_DEVICE(d, w->engine) {
			bool is_due = choice->unproven[address] & RTE_BIT32(d);

			choice->unproven[address] &= ~RTE_BIT32(d);
			if (is_due && worker_device_fault(w, d) == 0)
				return use(w, c, (struct candidate){address, d}, false);
		}
	}
	return false;
}

static bool
pick_in_round(struct rdmsg_worker *w, struct conn *c)
{
	unsigned int tiers = RANKS * (c->resume.agreed ? 1 : c->resume.address_count);
	struct conn_choice *choice = choice_of(w, c);
	uint64_t limit_ns = probe_limit_ns(w);
	unsigned int doubted = NO_TIER;

	for (unsigned int tier = 0; tier < tiers; tier++) {
		uint64_t waited_ns =
			choice->tier == tier ? w->ctx.polled_ns - choice->waiting_ns : 0;
		struct survey survey = survey_tier(w, c, tier, waited_ns > 2 * limit_ns);

		if (survey.has_best && (!survey.is_pending || waited_ns > limit_ns / 8))
			return use(w, c, survey.best, survey.is_proven);
		if (survey.is_pending)
			return wait_for(w, c, tier);
		if (survey.is_doubted)
			doubted = RTE_MIN(doubted, tier);
	}
	if (doubted != NO_TIER)
		return wait_for(w, c, doubted);
	if (use_unproven(w, c))
		return true;
	choice->is_exhausted = true;
	conn_close(w, c,
		   choice->failure != 0 && !c->resume.agreed ? choice->failure
							     : RDMSG_REASON_UNREACHABLE,
		   0);
	return false;
}

bool
choice_pick(struct rdmsg_worker *w, struct conn *c)
{
	struct conn_choice *choice = choice_of(w, c);
	struct candidate last = {choice->address, choice->device};
	enum rdmsg_reason reason = c->close.reason;

	/* It is moving there, or the peer there is still closing the old path. */
	if (choice->is_trying && c->resume.agreed && worker_device_fault(w, last.device) == 0 &&
	    (reason == RDMSG_REASON_MOVING || reason == RDMSG_REASON_PEER_FULL))
		return use(w, c, last, true);
	if (choice->is_trying)
		note_outcome(w, c);
	else if (choice->is_exhausted)
		begin_round(w, choice, false);
	if (choice->has_expired) {
		/* If that way still works, the listener lets requests wait on any. */
		enum verdict verdict = judge(w, c, last);

		if (verdict == PENDING && w->ctx.now_ns - choice->round_ns < probe_limit_ns(w))
			return wait_for(w, c, NO_TIER - 1);
		if (verdict <= UNTESTED)
			rule_out_address(choice);
		choice->has_expired = false;
		choice->unproven[last.address] &= ~RTE_BIT32(last.device);
	}
	return pick_in_round(w, c);
}

void
choice_note_up(struct rdmsg_worker *w, struct conn *c)
{
	struct conn_choice *choice = choice_of(w, c);
	unsigned int device = c->path->group->device;
	const char *name = w->engine->devices[device].facts.name;
	char why[sizeof(((struct rdmsg_conn_info *)0)->why)], peer[RDMSG_ADDRESS_SIZE];
	bool is_first = choice->device_plus_one == 0;

	choice->has_worked = true;
	if (rank_of(w, device) != RDMSG_RANK_MEMORY)
		__atomic_fetch_and(&w->engine->regions.expendable, ~RTE_BIT32(device),
				   __ATOMIC_RELAXED);
	FOR_EACH_DEVICE(d, w->engine)
		if (!c->setup.dialled)
			set_why(choice, d, worker_device_fault(w, d));
	if (choice->told_plus_one != device + 1)
		event_raise(w, c, RDMSG_EVENT_PATH);
	if (choice->device_plus_one == device + 1)
		return;
	__atomic_store_n(&choice->device_plus_one, device + 1, __ATOMIC_RELAXED);
	COUNT(&w->ctx, path_moves, !is_first);
	history_note(w, c, STEP_PATH, device);
	conn_describe_why(w, c - w->conns, why, sizeof(why));
	view_plain_text(peer, sizeof(peer), c->setup.peer);
	if (log_limit_allows(&w->path_log_limit, w->ctx.tick_ns))
		RDMSG_LOG(path_logtype, NOTICE,
			  "Worker %u: Connection %#" PRIx64 " with %s %s %s%s%s%s.", w->ctx.id,
			  c->handle, peer, is_first ? "is on" : "has moved to", name,
			  why[0] != '\0' ? " (" : "", why, why[0] != '\0' ? ")" : "");
}

void
choice_report(struct rdmsg_worker *w, const struct conn *c, struct rdmsg_event *event)
{
	struct conn_choice *choice = choice_of(w, c);

	choice->told_plus_one = choice->device_plus_one;
	conn_describe_device(w, c - w->conns, event->path.device);
}

void
choice_set_why(struct rdmsg_worker *w, const struct conn *c, unsigned int device,
	       enum rdmsg_reason reason)
{
	set_why(choice_of(w, c), device, reason);
}

void
choice_move(struct rdmsg_worker *w, struct conn *c, struct candidate to)
{
	struct conn_choice *choice = choice_of(w, c);

	choice->address = to.address;
	choice->device = to.device;
	conn_close(w, c, RDMSG_REASON_MOVING, 0);
}
