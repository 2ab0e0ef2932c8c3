/* SPDX-License-Identifier: BSD-3-Clause */
/* What applications do. Each run leaves some actions out, so that the rest get further. */
#include "sim/random/run.h"

#define ACTION_TRIES 3
#define FLOOD_MESSAGES 250

struct action {
	const char *name;
	unsigned int weight;
	bool essential; /* no run leaves it out */
	bool on_a_link; /* it is given an open end of a connection, and otherwise NULL */
	bool (*take)(struct session *session, struct test_link *link); /* false if it could not */
};

void
give_traffic(struct test_link *link)
{
	struct rdmsg_conn_info info = query(link);
	uint32_t fragment = info.fragment_size;
	uint32_t longest = PICK(uint32_t, 0, 8, 60, fragment, fragment + 1, 2 * fragment,
				4 * fragment + 1, info.max_message, info.max_message);
	struct test_traffic *traffic = &link->traffic;

	traffic->lengths = NULL;
	traffic->max_length = RTE_MIN(longest, info.max_message);
	traffic->min_length = traffic->max_length;
	traffic->min_length -= PICK(uint32_t, 0, traffic->max_length > 0, traffic->max_length);
	traffic->count = 1 + roll(traffic->max_length > 2 * fragment ? 5 : 40);
	/* Enough to take the running counts round. */
	if (traffic->max_length <= fragment && one_in(40))
		traffic->count += 300;
	traffic->shape = roll(TEST_SHAPE_RANDOM + 1);
	traffic->burst = PICK(uint16_t, 1, 2, 5, 12);
	if (run.flood && !run.calm && !one_in(4))
		*traffic = (struct test_traffic){
			.count = FLOOD_MESSAGES,
			.max_length = 8,
			.burst = TEST_MAX_BURST,
			.then_finish = traffic->then_finish,
		};
	SAY("host %u gets %u messages of %u to %u bytes, shape %u, for %#llx", link->node->host,
	    (unsigned int)traffic->count, traffic->min_length, traffic->max_length, traffic->shape,
	    (unsigned long long)link->conn);
}

static bool
dial_between(struct host *from, struct host *to)
{
	struct worker *worker = any_worker(from);
	struct session *session = worker != NULL ? session_dial(worker, to, NULL) : NULL;

	if (session != NULL)
		session->may_find_peer_full = true;
	return session != NULL;
}

static bool
take_dial(struct session *session __rte_unused, struct test_link *link __rte_unused)
{
	struct host *from = any_host();

	return dial_between(from, any_host());
}

static bool
is_unanswered(const struct test_link *link)
{
	return !link->dialled && !link->accepted && !link->aborted;
}

static bool
take_accept(struct session *session __rte_unused, struct test_link *link)
{
	int rc;

	if (!is_unanswered(link))
		return false;
	rc = test_link_accept(link, NULL, 0);
	assert_true(rc == 0 || rc == -EPIPE);
	return true;
}

static bool
take_reject(struct session *session __rte_unused, struct test_link *link)
{
	int rc;

	if (!is_unanswered(link))
		return false;
	rc = rdmsg_reject(link->node->worker, link->conn, 1);
	assert_true(rc == 0 || rc == -EPIPE);
	link->aborted = true;
	return true;
}

static bool
can_send(const struct test_link *link)
{
	return link->connected.type != 0 && !link->finishing && !link->aborted;
}

static bool
take_send(struct session *session __rte_unused, struct test_link *link)
{
	if (!can_send(link))
		return false;
	give_traffic(link);
	return true;
}

/* A message often follows, as that is how a target learns of it. */
static bool
take_transfer(struct session *session, struct test_link *link)
{
	unsigned int started = 0;

	for (unsigned int left = PICK(unsigned int, 1, 1, 2, 5); left > 0 && can_send(link); left--)
		started += transfer_start(session, link, one_in(2));
	if (started > 0 && one_in(2))
		transfer_send_wrapped(session, link);
	return started > 0;
}

static bool
take_send_wrapped(struct session *session, struct test_link *link)
{
	return can_send(link) && transfer_send_wrapped(session, link);
}

static bool
take_revoke(struct session *session __rte_unused, struct test_link *link __rte_unused)
{
	return transfer_revoke();
}

static bool
take_deregister(struct session *session __rte_unused, struct test_link *link __rte_unused)
{
	return transfer_deregister();
}

static bool
take_start_flows(struct session *session __rte_unused, struct test_link *link __rte_unused)
{
	return run.roomy && flows_start();
}

static bool
take_finish(struct session *session __rte_unused, struct test_link *link)
{
	if (link->finishing || link->aborted)
		return false;
	test_link_finish(link);
	return true;
}

static bool
take_finish_both(struct session *session, struct test_link *link)
{
	link->traffic.then_finish = true;
	for (unsigned int side = 0; side < 2; side++)
		if (session_end_is_open(session, side))
			session->ends[side]->traffic.then_finish = true;
	return true;
}

static bool
take_pause(struct session *session __rte_unused, struct test_link *link)
{
	test_link_pause(link, !link->paused);
	return true;
}

static bool
take_abort(struct session *session __rte_unused, struct test_link *link)
{
	test_link_abort(link);
	return true;
}

static bool
take_few_events(struct session *session __rte_unused, struct test_link *link)
{
	link->node->max_events = PICK(unsigned int, 1, 2, TEST_MAX_BURST);
	return true;
}

static const struct action actions[] = {
	{"dial", 16, true, false, take_dial},
	{"send", 30, true, true, take_send},
	{"start_flows", 10, true, false, take_start_flows},
	{"read_or_write", 20, false, true, take_transfer},
	{"send_wrapped", 6, false, true, take_send_wrapped},
	{"revoke", 3, false, false, take_revoke},
	{"deregister", 3, false, false, take_deregister},
	{"accept_late", 20, false, true, take_accept},
	{"reject", 20, false, true, take_reject},
	{"finish", 4, false, true, take_finish},
	{"finish_both", 6, false, true, take_finish_both},
	{"pause_or_unpause", 8, false, true, take_pause},
	{"abort", 5, false, true, take_abort},
	{"poll_few_events", 1, false, true, take_few_events},
};

static unsigned int weights[RTE_DIM(actions)], total_weight;

void
actions_draw(void)
{
	total_weight = 0;
	for (unsigned int i = 0; i < RTE_DIM(actions); i++) {
		weights[i] = actions[i].essential || !one_in(3) ? actions[i].weight : 0;
		total_weight += weights[i];
	}
}

static bool
try_on_a_link(const struct action *action)
{
	unsigned int ends = 2 * run.live_count, first = roll(ends);

	for (unsigned int i = 0; i < ends; i++) {
		unsigned int end = (first + i) % ends;
		struct session *session = run.live[end / 2];
		struct test_link *link = session->ends[end % 2];

		if (!session_end_is_open(session, end % 2) || link->node->frozen ||
		    (session->in_flow && action->take != take_abort) ||
		    !action->take(session, link))
			continue;
		SAY("session %td, end %u: %s", session - run.sessions, end % 2, action->name);
		invariants_check(link->node);
		return true;
	}
	return false;
}

void
action_take(void)
{
	for (unsigned int tries = 0; tries < ACTION_TRIES; tries++) {
		const struct action *action = actions;

		for (uint64_t left = roll(total_weight); left >= weights[action - actions];
		     action++)
			left -= weights[action - actions];
		if (run.live_count == 0)
			action = &actions[0];
		if (action->on_a_link ? try_on_a_link(action) : action->take(NULL, NULL)) {
			total_add("actions", action->name, 1);
			return;
		}
	}
}

void
action_involve(struct host *host)
{
	if (with_calls)
		calls_take_action(host);
	if (one_in(3))
		dial_between(any_host(), host);
	if (one_in(6))
		dial_between(host, any_host());
	for (unsigned int i = 0; i < run.live_count; i++) {
		struct session *session = run.live[i];
		unsigned int side = roll(2);

		if ((session->hosts[0] == host || session->hosts[1] == host) &&
		    session_end_is_open(session, side) && !session->in_flow && one_in(2))
			(one_in(3) ? take_transfer : take_send)(session, session->ends[side]);
	}
}
