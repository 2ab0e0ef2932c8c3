/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Probes: dials of the engine's own, which find out whether a way works and who is at its end. The
 * peer's control thread refuses most, in a way that says so. Where set-up and data go apart, the
 * two workers finish the probe instead, so that a clean end shows that data passes both ways.
 */
#include "msg/close/close.h"
#include "msg/resume/resume.h"
#include "msg/setup/setup.h"

#define WAIT_MEMORY_NS (300 * RDMSG_MILLISECOND) /* longer than between a connection's visits */

static const uint32_t most_of[] = {
	[PROBE_ANSWER] = MAX_PROBES_ANSWERED,
	[PROBE_URGENT] = PROBE_SLOTS / 2 - MAX_PROBES_ANSWERED,
	[PROBE_BACKGROUND] = PROBE_SLOTS / 2,
};

uint64_t
probe_limit_ns(const struct rdmsg_worker *w)
{
	const struct options *options = &w->engine->options;

	return RTE_MIN(options->connect_timeout_ns / 4, options->timeout_ns / 2);
}

static uint64_t
expected_of(const struct conn *c)
{
	return c->resume.agreed ? c->setup.peer_incarnation : 0;
}

struct health *
probe_health(struct rdmsg_worker *w, const struct conn *c, const char *address, unsigned int device)
{
	return health_find(w, health_key(address, device, expected_of(c)), device);
}

static bool
has_room(const struct rdmsg_worker *w, enum probe_kind kind)
{
	return !list_is_empty(&w->free_probes) && w->probes[kind] < most_of[kind];
}

static struct conn *
create(struct rdmsg_worker *w, enum probe_kind kind, unsigned int device)
{
	struct conn *c = setup_create(w, device, true);

	c->probe.kind = kind;
	c->probe.since_ns = w->ctx.polled_ns;
	w->probes[kind]++;
	timer_set_deadline(w, c, probe_limit_ns(w));
	finish_at_once(c);
	return c;
}

/* Silent ways hold their slots for long, so those that have waited longest go first. */
static bool
has_its_turn(struct rdmsg_worker *w, struct health *health)
{
	uint64_t waited_ns = health_note_wanting(w, health);

	if (waited_ns >= w->longest_probe_wait_ns ||
	    w->ctx.polled_ns - w->longest_probe_wait_seen_ns > WAIT_MEMORY_NS) {
		w->longest_probe_wait_ns = waited_ns;
		w->longest_probe_wait_seen_ns = w->ctx.polled_ns;
	}
	return waited_ns >= w->longest_probe_wait_ns / 2;
}

bool
probe_start(struct rdmsg_worker *w, enum probe_kind kind, const struct conn *for_conn,
	    const char *address, unsigned int device)
{
	struct health *health = probe_health(w, for_conn, address, device);
	bool may_start = (kind != PROBE_BACKGROUND || has_its_turn(w, health)) && has_room(w, kind);
	void *copy = may_start ? malloc(RDMSG_ADDRESS_SIZE) : NULL;
	struct conn *c;

	if (copy == NULL)
		return false;
	health_note_probing(w, health);
	c = create(w, kind, device);
	c->probe.health_key = health->key;
	c->probe.incarnation = expected_of(for_conn);
	c->probe.worker = for_conn->setup.peer_worker;
	resume_set_addresses(c, memcpy(copy, address, RDMSG_ADDRESS_SIZE), 1);
	conn_queue_step(c, CONN_DIALLING);
	COUNT(&w->ctx, path_probes, 1);
	return true;
}

struct conn *
probe_answer(struct rdmsg_worker *w, unsigned int device)
{
	return has_room(w, PROBE_ANSWER) ? create(w, PROBE_ANSWER, device) : NULL;
}

enum rdmsg_reason
probe_failure(const struct conn *c)
{
	return c->close.reason == RDMSG_REASON_UNREACHABLE && c->close.code == EACCES
		       ? RDMSG_REASON_ACCESS_DENIED
		       : c->close.reason;
}

static enum rdmsg_reason
failure_of(const struct conn *c)
{
	if ((c->path->peer_flags & PATH_FINISH_ACK) || c->close.reason == RDMSG_REASON_FORGOTTEN ||
	    (c->close.reason == RDMSG_REASON_PEER_RESTARTED && c->probe.incarnation == 0))
		return 0;
	return probe_failure(c);
}

void
probe_update(struct rdmsg_worker *w, struct conn *c)
{
	unsigned int device = c->path->group->device;
	struct health *health;

	if (c->probe.has_verdict || !(conn_has_ended(c) || (c->path->peer_flags & PATH_FINISH_ACK)))
		return;
	c->probe.has_verdict = true;
	w->probes[c->probe.kind]--;
	if (c->probe.kind == PROBE_ANSWER)
		return;
	health = health_find(w, c->probe.health_key, device);
	if (failure_of(c) == RDMSG_REASON_PEER_FULL)
		health_note_put_off(w, health);
	else
		health_note_probed(w, health, device, failure_of(c),
				   w->ctx.polled_ns - c->probe.since_ns > probe_limit_ns(w) / 4);
}

void
probe_visit(struct rdmsg_worker *w, struct conn *c)
{
	if (w->ctx.polled_ns - c->probe.since_ns >= probe_limit_ns(w))
		conn_close(w, c, RDMSG_REASON_EXPIRED, 0);
}
