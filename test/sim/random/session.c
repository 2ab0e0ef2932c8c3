/* SPDX-License-Identifier: BSD-3-Clause */
/* Pairs the two ends of each dial, and holds each to what the other really did. */
#include <inttypes.h>

#include "msg/core/worker.h"
#include "sim/random/run.h"

#define DRAWS_OF_A_DIAL 12

/* Returns the end of the text. */
static char *
write_address(const struct host *to, unsigned int port, uint16_t service, char *text)
{
	if (transport == ON_SHM)
		world_shm_name(to->number, service, text);
	else
		sim_address((struct sim_place){to->number, transport == ON_TCP ? 0 : port}, service,
			    text);
	return text + strlen(text);
}

/* One port or both, and sometimes before them a service that nobody offers. */
void
session_draw_addresses(const struct host *to, char *text)
{
	unsigned int port = transport == ON_SIM ? roll(SIM_PORTS) : 0;
	unsigned int ports = transport == ON_SIM && one_in(3) ? SIM_PORTS : 1;

	if (one_in(10))
		text = stpcpy(write_address(to, port, SERVICE + 1, text), ",");
	while (ports-- > 0) {
		text = write_address(to, port++ % SIM_PORTS, SERVICE, text);
		text = stpcpy(text, ports > 0 ? "," : "");
	}
}

struct session *
session_dial(struct worker *worker, struct host *to, const struct worker *target)
{
	struct host *from = host_of(worker->node);
	struct session *session = &run.sessions[run.session_count];
	struct rdmsg_conn_params params = {0};
	char address[RDMSG_DIAL_ADDRESSES_MAX * RDMSG_ADDRESS_SIZE];

	if (run.session_count == MAX_SESSIONS || !worker_can_dial(worker))
		return NULL;
	if (target != NULL)
		params.peer_worker = 1 + (target - to->workers);
	else if (one_in(4))
		params.peer_worker = 1 + roll(to->worker_count);
	/* The other host's, so that it is within the bounds that the run goes by. */
	if (one_in(3))
		params.timeout_ms = to->timeout_ns / RDMSG_MILLISECOND;
	params.quiet_ms = PICK(uint32_t, 0, 0, 8, 30);
	session_draw_addresses(to, address);
	if (transport == ON_ROCE && one_in(4))
		world_favour_wraps(DRAWS_OF_A_DIAL);
	*session = (struct session){
		.hosts = {from, to},
		.ends = {test_link_dial(worker->node, address, params)},
		.has_two_ways = strstr(address, RTE_STR(SERVICE) ",") != NULL,
		.allowed_reasons = from->allowed_reasons | to->allowed_reasons,
	};
	SAY("session %u: host %u dials %s as %#" PRIx64, run.session_count, from->number, address,
	    session->ends[0]->conn);
	run.session_count++;
	run.live[run.live_count++] = session;
	return session;
}

static bool
is_being_dialled(const struct session *session, const struct test_link *request)
{
	struct rdmsg_conn_info from;

	if (!session_end_is_open(session, 0) || request->closed.type != 0)
		return false;
	from = query(session->ends[0]);
	return from.state == RDMSG_CONN_CONNECTING &&
	       strcmp(from.peer_address, query(request).local_address) == 0;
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
	return session->has_two_ways ||
	       (transport == ON_ROCE && session->ends[1]->node->engine == NULL);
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

static enum rdmsg_conn_state
step_end(struct session *session, unsigned int side)
{
	struct test_link *link = session->ends[side];
	const struct test_link *peer = session->ends[!side];
	/* A query, with its addresses, would take a quarter of the run. */
	const struct conn *c = conn_by_handle(link->node->worker, link->conn);
	uint32_t max_message = c->path->terms.max_message;

	assert_in_range(conn_delivered(c), 0, peer != NULL ? peer->received : 0);
	if (link->connected.type != 0 && !session->started[side]) {
		assert_true(peer != NULL && session->ends[1]->accepted);
		session->started[side] = true;
		if (session->needs_room)
			queue_messages(link, 3, max_message, max_message);
		else if (!session->in_flow && !link->finishing && (run.calm || !one_in(3)))
			give_traffic(link);
	}
	if (session->in_flow)
		return conn_public_state(c);
	if (session->held_back && side == 0 && link->connected.type != 0 && !link->blocked)
		link->traffic = (struct test_traffic){
			.count = 1,
			.min_length = max_message / 2,
			.max_length = max_message,
		};
	if (run.calm && link->paused != (session->held_back && side == 1 && !link->node->deaf))
		test_link_pause(link, !link->paused);
	link->traffic.then_finish |= run.calm && session->started[side] && !session->held_back;
	return conn_public_state(c);
}

/* Returns whether an end is still open. */
static bool
session_step(struct session *session)
{
	enum rdmsg_conn_state states[2] = {0};
	bool live = false;

	for (unsigned int side = 0; side < 2; side++) {
		if (session->ends[1] != NULL)
			test_link_audit(session->ends[side], session->ends[!side]);
		if (session_end_is_open(session, side)) {
			states[side] = step_end(session, side);
			live = true;
		}
	}
	reasons_step(session, states);
	if (!live) {
		SAY("session %td is over: %s and %s", session - run.sessions,
		    rdmsg_reason_name(close_reason(session->ends[0])),
		    rdmsg_reason_name(close_reason(session->ends[1])));
		reasons_judge(session);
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

uint64_t
session_hash(const struct session *session)
{
	uint64_t hash = 0;

	for (unsigned int side = 0; side < 2 && session->ends[side] != NULL; side++) {
		const struct test_link *link = session->ends[side];

		hash = test_mix(hash, link->conn + close_reason(link));
		hash = test_mix(hash, link->sent_bytes << 32 | link->received_bytes);
		hash = test_mix(hash, link->closed.closed.delivered);
	}
	return hash;
}
