/* SPDX-License-Identifier: BSD-3-Clause */
/* Pairs the two ends of each dial, holds each to what the other really did, and judges the end. */
#include <inttypes.h>

#include "msg/worker.h"
#include "sim/random/run.h"

struct session *
session_dial(struct host *from, struct worker *worker, struct host *to)
{
	struct session *session = &run.sessions[run.session_count];
	const struct rdmsg_worker *w = worker->node->worker;
	struct rdmsg_conn_params params = {0};
	char address[RDMSG_ADDRESS_SIZE];

	if (run.session_count == MAX_SESSIONS || worker->node->frozen || w->failure != 0 ||
	    w->free_count == 0)
		return NULL;
	if (one_in(4))
		params.peer_worker = 1 + roll(to->worker_count);
	sim_address((struct sim_place){to->number, roll(SIM_PORTS)}, SERVICE, address);
	*session = (struct session){
		.hosts = {from, to},
		.ends = {test_link_dial(worker->node, address, params)},
		.excuses = from->excuses | to->excuses,
	};
	SAY("session %u: host %u dials %s as %#" PRIx64, run.session_count, from->number, address,
	    session->ends[0]->conn);
	run.session_count++;
	run.live[run.live_count++] = session;
	return session;
}

static void
adopt_request(struct test_link *link)
{
	struct session *session = run.sessions;
	unsigned int at = 0;

	while (session < run.sessions + run.session_count && session->ends[0]->id != link->id)
		session++;
	if (session == run.sessions + run.session_count || session->ends[1] != NULL) {
		fail_msg("A request came that nobody dialled, or came twice");
		return;
	}
	assert_int_equal(link->node->host, session->hosts[1]->number);
	SAY("session %td: host %u has it as %#" PRIx64, session - run.sessions, link->node->host,
	    link->conn);
	session->ends[1] = link;
	while (at < run.live_count && run.live[at] != session)
		at++;
	run.live[at] = session;
	run.live_count += at == run.live_count;
}

void
sessions_adopt_requests(struct worker *worker)
{
	struct test_link *link = TAILQ_LAST(&worker->node->links, test_links);

	for (; worker->links_seen < worker->node->link_count; worker->links_seen++) {
		if (!link->dialled)
			adopt_request(link);
		link = TAILQ_PREV(link, test_links, in_all);
	}
}

bool
session_end_is_open(const struct session *session, unsigned int side)
{
	const struct test_link *link = session->ends[side];

	return link != NULL && link->closed.type == 0 && link->node->worker != NULL;
}

static void
step_end(struct session *session, unsigned int side)
{
	struct test_link *link = session->ends[side];
	const struct test_link *peer = session->ends[!side];
	const struct conn *c = conn_by_handle(link->node->worker, link->conn);

	if (c == NULL) {
		fail_msg("The connection %#" PRIx64 " is gone without a closed event", link->conn);
		return;
	}
	assert_in_range(conn_delivered(c), 0, peer != NULL ? peer->received : 0);
	if (link->connected.type != 0 && !session->started[side]) {
		assert_true(peer != NULL && session->ends[1]->accepted);
		session->started[side] = true;
		if (run.calm || !one_in(3))
			give_traffic(link);
	}
	if (session->held_back && side == 0 && link->connected.type != 0 && !link->blocked)
		link->traffic = (struct test_traffic){
			.count = 1,
			.min_length = c->tx.max_message / 2,
			.max_length = c->tx.max_message,
		};
	if (run.calm && link->paused != (session->held_back && side == 1))
		test_link_pause(link, !link->paused);
	link->traffic.then_finish |= run.calm && session->started[side] && !session->held_back;
}

static unsigned int
reason_of(const struct test_link *link)
{
	return link != NULL && link->closed.type != 0 ? link->closed.closed.reason : 0;
}

/* Returns whether an end is still open. */
static bool
session_step(struct session *session)
{
	bool live = false;

	session->excuses |= session->hosts[0]->excuses | session->hosts[1]->excuses;
	for (unsigned int side = 0; side < 2; side++) {
		if (session->ends[1] != NULL)
			test_link_audit(session->ends[side], session->ends[!side]);
		if (session_end_is_open(session, side)) {
			step_end(session, side);
			live = true;
		}
	}
	if (!live) {
		SAY("session %td is over: %s and %s", session - run.sessions,
		    rdmsg_reason_name(reason_of(session->ends[0])),
		    rdmsg_reason_name(reason_of(session->ends[1])));
		session_judge(session);
	}
	return live;
}

void
sessions_step(void)
{
	for (unsigned int i = run.live_count; i-- > 0;)
		if (!session_step(run.live[i]))
			run.live[i] = run.live[--run.live_count];
}

void
session_judge(const struct session *session)
{
	for (unsigned int side = 0; side < 2; side++) {
		unsigned int reason = reason_of(session->ends[side]);
		unsigned int other = reason_of(session->ends[!side]);
		uint32_t excuses = session->excuses;

		/* The other end's reason is judged by itself. */
		if (other != RDMSG_REASON_FINISHED && other != RDMSG_REASON_DISCONNECTED)
			excuses |= EXCUSE(DISCONNECTED);
		if (reason > RDMSG_REASON_FINISHED && !(excuses >> reason & 1))
			fail_msg("Nothing explains why end %u of session %td closed as %s", side,
				 session - run.sessions, rdmsg_reason_name(reason));
	}
}

uint64_t
session_hash(const struct session *session)
{
	uint64_t hash = 0;

	for (unsigned int side = 0; side < 2 && session->ends[side] != NULL; side++) {
		const struct test_link *link = session->ends[side];

		hash = test_mix(hash, link->conn + reason_of(link));
		hash = test_mix(hash, link->sent_bytes << 32 | link->received_bytes);
		hash = test_mix(hash, link->closed.closed.delivered);
	}
	return hash;
}
