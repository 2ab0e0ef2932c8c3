/* SPDX-License-Identifier: BSD-3-Clause */
/* Pairs the two ends of each dial, holds each to what the other really did, and judges the end. */
#include <inttypes.h>

#include "msg/worker.h"
#include "sim/random/run.h"

#define DRAWS_OF_A_DIAL 12

/* One port or both, and sometimes before them a service that nobody offers. */
static void
draw_addresses(const struct host *to, char *text)
{
	unsigned int port = on_roce ? 0 : roll(SIM_PORTS);
	unsigned int ports = !on_roce && one_in(3) ? SIM_PORTS : 1;

	if (one_in(10)) {
		sim_address((struct sim_place){to->number, port}, SERVICE + 1, text);
		text = stpcpy(text + strlen(text), ",");
	}
	while (ports-- > 0) {
		sim_address((struct sim_place){to->number, port++ % SIM_PORTS}, SERVICE, text);
		text = stpcpy(text + strlen(text), ports > 0 ? "," : "");
	}
}

struct session *
session_dial(struct host *from, struct worker *worker, struct host *to)
{
	struct session *session = &run.sessions[run.session_count];
	const struct rdmsg_worker *w = worker->node->worker;
	struct rdmsg_conn_params params = {0};
	char address[RDMSG_DIAL_ADDRESSES_MAX * RDMSG_ADDRESS_SIZE];

	if (run.session_count == MAX_SESSIONS || worker->node->frozen || w->failure != 0 ||
	    w->free_count == 0)
		return NULL;
	if (one_in(4))
		params.peer_worker = 1 + roll(to->worker_count);
	draw_addresses(to, address);
	if (on_roce && one_in(4))
		world_favour_wraps(DRAWS_OF_A_DIAL);
	*session = (struct session){
		.hosts = {from, to},
		.ends = {test_link_dial(worker->node, address, params)},
		.has_two_ways = strstr(address, RTE_STR(SERVICE) ",") != NULL,
		.excuses = from->excuses | to->excuses,
	};
	SAY("session %u: host %u dials %s as %#" PRIx64, run.session_count, from->number, address,
	    session->ends[0]->conn);
	run.session_count++;
	run.live[run.live_count++] = session;
	return session;
}

static const struct conn *
conn_of(const struct test_link *link)
{
	return link->node->worker != NULL ? conn_by_handle(link->node->worker, link->conn) : NULL;
}

static bool
is_being_dialled(const struct session *session, const struct test_link *request)
{
	const struct conn *from = conn_of(session->ends[0]), *to = conn_of(request);

	return from != NULL && to != NULL && !from->was_established && !from->resume.agreed &&
	       strcmp(from->setup.peer, to->setup.local) == 0;
}

/* It belongs to an attempt that the dialler has left, and must find its own way to an end. */
static void
disown(struct test_link *request)
{
	request->id = ~request->id;
	total_add("runs", "second_requests", 1);
}

/* On roce a dialler repeats its request, which a host that has restarted takes for a new one. */
static bool
may_request_again(const struct session *session)
{
	return session->has_two_ways || (on_roce && session->ends[1]->node->engine == NULL);
}

static void
adopt_request(struct test_link *link)
{
	struct session *session = run.sessions;
	unsigned int at = 0;

	while (session < run.sessions + run.session_count && session->ends[0]->id != link->id)
		session++;
	if (session == run.sessions + run.session_count ||
	    (session->ends[1] != NULL && !may_request_again(session))) {
		fail_msg("A request came that nobody dialled, or came twice");
		return;
	}
	assert_int_equal(link->node->host, session->hosts[1]->number);
	SAY("session %td: host %u has it as %#" PRIx64, session - run.sessions, link->node->host,
	    link->conn);
	if (session->ends[1] != NULL && !is_being_dialled(session, link)) {
		disown(link);
		return;
	}
	if (session->ends[1] != NULL)
		disown(session->ends[1]);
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
	const struct conn *c = conn_of(link);

	if (c == NULL) {
		fail_msg("The connection %#" PRIx64 " is gone without a closed event", link->conn);
		return;
	}
	/* The closed event can come much later, behind messages. */
	if (!conn_has_ended(c) || c->goes_on)
		session->calm_ns[side] = scenario_now_ns() - session->troubled_ns;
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
	uint32_t excuses = session->hosts[0]->excuses | session->hosts[1]->excuses;
	bool live = false;

	session->excuses |= excuses;
	if (excuses != 0)
		session->troubled_ns = scenario_now_ns();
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

static bool
is_resumable(const struct session *session)
{
	return session->hosts[0]->patience_ns != 0 && session->hosts[1]->patience_ns != 0;
}

/*
 * The wait before an attempt is at most twice the time that has passed. Besides, an attempt may be
 * under way when the trouble ends, and both QPs must drain.
 */
static bool
may_give_up(const struct session *session, unsigned int side)
{
	uint64_t patience_ns = session->hosts[side]->patience_ns, calm_ns = session->calm_ns[side];

	return calm_ns < patience_ns + run.longest_timeout_ns &&
	       3 * calm_ns <= 2 * patience_ns + 4 * run.longest_timeout_ns;
}

/* Those that need no word of the other end. No fault of the way is among them. */
static uint32_t
own_resumable_excuses(const struct session *session, unsigned int side)
{
	const struct test_link *link = session->ends[side];
	uint32_t excuses = session->excuses & EXCUSE(ACCESS_DENIED);

	if (link->connected.type == 0)
		return session->excuses;
	if (link->aborted)
		excuses |= EXCUSE(ABORTED);
	if (link->node->failure.type != 0 || session->hosts[side]->damaged)
		excuses |= EXCUSE(DEVICE_FAILED) | 1u << link->node->failure.closed.reason;
	if (may_give_up(session, side))
		excuses |= EXCUSE(GAVE_UP);
	return excuses;
}

static uint32_t
resumable_excuses(const struct session *session, unsigned int side)
{
	const struct test_link *peer = session->ends[!side];
	uint32_t excuses = own_resumable_excuses(session, side);
	unsigned int other = reason_of(peer);

	/* A dialler is connected only once some end has had its request. */
	if (peer == NULL)
		abort();
	if (other == 0 || peer->connected.type == 0 ||
	    (own_resumable_excuses(session, !side) >> other & 1) ||
	    (other == RDMSG_REASON_FINISHED &&
	     (peer->aborted || peer->node->failure.type != 0 || may_give_up(session, !side))))
		excuses |= EXCUSE(DISCONNECTED) | EXCUSE(FORGOTTEN) | EXCUSE(GAVE_UP);
	if (side == 0 && peer->node->engine == NULL)
		excuses |= EXCUSE(PEER_RESTARTED);
	return excuses;
}

static uint32_t
excuses_of(const struct session *session, unsigned int side)
{
	unsigned int other = reason_of(session->ends[!side]);
	uint32_t excuses = session->excuses;

	if (is_resumable(session) && session->ends[side]->connected.type != 0)
		return resumable_excuses(session, side);
	/* The other end's reason is judged by itself. */
	if (other != RDMSG_REASON_FINISHED && other != RDMSG_REASON_DISCONNECTED)
		excuses |= EXCUSE(DISCONNECTED);
	if (is_resumable(session) && excuses != 0)
		excuses |= EXCUSE(FORGOTTEN) | EXCUSE(PEER_RESTARTED);
	return excuses;
}

void
session_judge(const struct session *session)
{
	for (unsigned int side = 0; side < 2 && session->ends[side] != NULL; side++) {
		const struct test_link *link = session->ends[side];
		unsigned int reason = reason_of(link);

		assert_true(link->interruptions == 0 || is_resumable(session));
		total_add("runs", "ends_finished_after_a_resume",
			  reason == RDMSG_REASON_FINISHED && link->resumes > 0);
		if (reason > RDMSG_REASON_FINISHED && !(excuses_of(session, side) >> reason & 1))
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
