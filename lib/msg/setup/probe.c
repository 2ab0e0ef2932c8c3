/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Probes. Each is a connection that both engines finish at once, so that a clean end shows that
 * data passes both ways. A peer that answers none still says, by its refusal, whether it is there.
 */
#include "msg/close/close.h"
#include "msg/resume/resume.h"
#include "msg/setup/setup.h"

static const uint32_t most_of[] = {
	[PROBE_ANSWER] = PROBE_SLOTS / 2,
	[PROBE_URGENT] = PROBE_SLOTS / 2,
	[PROBE_BACKGROUND] = PROBE_SLOTS / 4,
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

void
probe_start(struct rdmsg_worker *w, enum probe_kind kind, const struct conn *for_conn,
	    const char *address, unsigned int device)
{
	void *copy = has_room(w, kind) ? malloc(RDMSG_ADDRESS_SIZE) : NULL;
	struct health *health;
	struct conn *c;

	if (copy == NULL)
		return;
	health = probe_health(w, for_conn, address, device);
	health_note_probing(health);
	c = create(w, kind, device);
	c->probe.health_key = health->key;
	c->probe.incarnation = expected_of(for_conn);
	c->probe.worker = for_conn->setup.peer_worker;
	resume_set_addresses(c, memcpy(copy, address, RDMSG_ADDRESS_SIZE), 1);
	conn_queue_step(c, CONN_DIALLING);
	COUNT(&w->ctx, path_probes, 1);
}

struct conn *
probe_answer(struct rdmsg_worker *w, unsigned int device)
{
	return has_room(w, PROBE_ANSWER) ? create(w, PROBE_ANSWER, device) : NULL;
}

static enum rdmsg_reason
failure_of(const struct conn *c)
{
	if ((c->path->peer_flags & PATH_FINISH_ACK) || c->close.reason == RDMSG_REASON_FORGOTTEN ||
	    (c->close.reason == RDMSG_REASON_PEER_RESTARTED && c->probe.incarnation == 0))
		return 0;
	return c->close.reason;
}

void
probe_update(struct rdmsg_worker *w, struct conn *c)
{
	unsigned int device = c->path->group->device;

	if (c->probe.has_verdict || !(conn_has_ended(c) || (c->path->peer_flags & PATH_FINISH_ACK)))
		return;
	c->probe.has_verdict = true;
	w->probes[c->probe.kind]--;
	if (c->probe.kind != PROBE_ANSWER)
		health_note_probed(w, health_find(w, c->probe.health_key, device), device,
				   failure_of(c),
				   w->ctx.polled_ns - c->probe.since_ns > probe_limit_ns(w) / 4);
}

void
probe_visit(struct rdmsg_worker *w, struct conn *c)
{
	if (w->ctx.polled_ns - c->probe.since_ns >= probe_limit_ns(w))
		conn_close(w, c, RDMSG_REASON_EXPIRED, 0);
}
