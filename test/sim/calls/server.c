/* SPDX-License-Identifier: BSD-3-Clause */
/* A call at its server, which pulls the source, pushes the sink and replies, as the plan says. */
#include "msg/core/worker.h"
#include "sim/calls/ledger.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
uint16_t __real_rdmsg_rx_burst(struct rdmsg_worker *worker, struct rte_mbuf **msgs, uint16_t n);
uint16_t __wrap_rdmsg_rx_burst(struct rdmsg_worker *worker, struct rte_mbuf **msgs, uint16_t n);

/* The library drops the bulk data of a cancelled call, so poison is looked for before it can. */
uint16_t
__wrap_rdmsg_rx_burst(struct rdmsg_worker *worker, struct rte_mbuf **msgs, uint16_t n)
{
	uint16_t count = __real_rdmsg_rx_burst(worker, msgs, n);
	uint8_t poison[8], copy[sizeof(poison)];

	memset(poison, POISON, sizeof(poison));
	for (uint16_t i = 0; ledger.call_count > 0 && i < count; i++)
		if (msgs[i]->pkt_len >= sizeof(copy) &&
		    memcmp(rte_pktmbuf_read(msgs[i], msgs[i]->pkt_len - sizeof(copy), sizeof(copy),
					    copy),
			   poison, sizeof(poison)) == 0)
			fail_msg("A source was read after its call had ended");
	return count;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* The pool was not planned for echoes, and must still have room for a longest message. */
static bool
may_keep_mbufs(const struct test_node *node)
{
	return rte_mempool_avail_count(node->rx_pool) >
	       node->worker->ctx.limits.max_fragments + node->rx_pool->size / 4;
}

void
server_on_request(struct test_peer *client, const struct rdmsg_rpc_event *event)
{
	struct endpoint *endpoint = client->endpoint;
	struct test_call *call;

	assert_true(event->method < ledger.call_count);
	call = ledger.calls[event->method];
	if (call->client != NULL)
		fail_call(call, "it runs twice");
	if (call->started_ns == 0 || (call->completed_ns != 0 && !call->call.may_have_run))
		fail_call(call, "it runs, though its caller was told that it never would");
	assert_int_equal(event->msg->pkt_len, call->plan.request_length);
	assert_int_equal(event->source_length, call->plan.source_length);
	assert_int_equal(event->sink_length, call->plan.sink_length);
	assert_int_equal(rdmsg_request_set_user(endpoint->rpc, event->request, call->number + 1),
			 0);
	call->client = client;
	call->request = event->request;
	call->next_ns = scenario_now_ns() + call->plan.think_ns;
	if (client->address[0] == '\0')
		client->host = call->peer->endpoint->node->host;
	if (call->plan.reply_time == REPLY_ECHO && !may_keep_mbufs(endpoint->node))
		call->plan.reply_time = REPLY_WHEN_MOVED;
	if (call->plan.reply_time == REPLY_ECHO)
		call->echo = event->msg;
	else
		endpoint_consume(endpoint, event->msg, call_key(call, OF_REQUEST));
	TAILQ_INSERT_TAIL(&endpoint->serving, call, in_server);
}

static void
note_unwanted(struct test_call *call)
{
	if (!call->cancelled && scenario_now_ns() < call->deadline_ns &&
	    peer_allowed_reasons(call->client) == 0)
		fail_call(call, "its server is told that nobody waits for it");
	call->unwanted = true;
}

void
server_on_cancelled(const struct endpoint *endpoint, const struct rdmsg_rpc_event *event)
{
	uint64_t user = rdmsg_request_user(endpoint->rpc, event->request);
	struct test_call *call;

	assert_in_range(user, 1, ledger.call_count);
	call = ledger.calls[user - 1];
	assert_int_equal(event->peer, call->client->handle);
	assert_false(call->told_cancelled);
	call->told_cancelled = true;
	note_unwanted(call);
}

/* A pull that was cut short has brought the front of what it asked for. */
static void
check_pulled(const struct test_call *call, bool whole)
{
	uint8_t *source = test_resize(NULL, call->plan.source_length);
	const uint8_t *wanted = source + call->pulled - call->moving_length;
	uint32_t length = call->moving_length;

	test_message_fill(source, call_key(call, OF_SOURCE), call->plan.source_length);
	while (!whole && length > 0 && call->moving[length - 1] == BLANK)
		length--;
	if (memcmp(call->moving, wanted, length) != 0)
		fail_call(call, "a pull has brought bytes that are not its source's");
	free(source);
}

void
server_on_moved(const struct rdmsg_rpc_event *event)
{
	struct test_call *call = ledger.calls[event->user];

	if (call->moving == NULL) {
		fail_call(call, "MOVED came with no transfer under way");
		return;
	}
	assert_int_equal(event->request, call->request);
	if (event->error != 0) {
		assert_int_equal(event->error, ECANCELED);
		note_unwanted(call);
	}
	if (call->pulling)
		check_pulled(call, event->error == 0);
	else
		memset(call->moving, POISON, call->plan.sink_length);
	free(call->moving);
	call->moving = NULL;
	call->next_ns = scenario_now_ns() + call->plan.think_ns;
}

static bool
has_more_to_move(const struct test_call *call)
{
	return !call->unwanted &&
	       (call->pulled < call->plan.source_length || call->pushed < call->plan.sink_length);
}

static void
move(struct rdmsg_rpc *rpc, struct test_call *call)
{
	bool pulls = call->pulled < call->plan.source_length;
	uint32_t whole = pulls ? call->plan.source_length : call->plan.sink_length;
	uint32_t *at = pulls ? &call->pulled : &call->pushed;
	uint32_t length = RTE_MIN(whole - *at, whole / (call->plan.cuts + 1) + 1);
	uint8_t *bytes = test_resize(NULL, pulls ? length : whole);
	int rc;

	if (pulls) {
		memset(bytes, BLANK, length);
		rc = rdmsg_rpc_pull(rpc, call->request, *at, bytes, length, call->number);
	} else {
		test_message_fill(bytes, call_key(call, OF_SINK), whole);
		rc = rdmsg_rpc_push(rpc, call->request, *at, bytes + *at, length, call->number);
	}
	if (rc != 0) {
		assert_true(rc == -ECANCELED ||
			    (rc == -ETIMEDOUT && scenario_now_ns() >= call->deadline_ns));
		note_unwanted(call);
		free(bytes);
		return;
	}
	call->pulling = pulls;
	call->moving = bytes;
	call->moving_length = length;
	*at += length;
}

static void
reply(struct rdmsg_rpc *rpc, struct test_call *call)
{
	struct rte_mbuf *msg = call->echo;
	uint16_t status = ~call->number;
	int rc;

	/* Without a fence, the reply would crash the caller before the audit could tell why. */
	call_check_untouched(call);
	if (msg == NULL && call->plan.reply_length > 0)
		msg = test_message_make(&ledger.source, call_key(call, OF_REPLY),
					call->plan.reply_length, call->plan.shape);
	call->reply_length = msg != NULL ? msg->pkt_len : 0;
	rc = rdmsg_rpc_reply(rpc, call->request, status, msg);
	if (rc == -EMSGSIZE) {
		assert_true(call->reply_length + sizeof(uint64_t) > ledger.least_message);
		rte_pktmbuf_free(msg);
		call->reply_length = 0;
		rc = rdmsg_rpc_reply(rpc, call->request, status, NULL);
	}
	assert_int_equal(rc, 0);
	assert_int_equal(rdmsg_request_check(rpc, call->request, NULL), -EALREADY);
	call->echo = NULL;
	call->replied = true;
}

static bool
serve(struct rdmsg_rpc *rpc, struct test_call *call)
{
	enum reply_time time = call->plan.reply_time;

	if (call->replied || (time != REPLY_ECHO && scenario_now_ns() < call->next_ns))
		return false;
	if (time != REPLY_ECHO && has_more_to_move(call)) {
		if (call->moving != NULL)
			return false;
		move(rpc, call);
		return true;
	}
	if ((call->moving != NULL && time != REPLY_WHILE_MOVING) ||
	    (time == REPLY_WHEN_CANCELLED && !call->told_cancelled))
		return false;
	reply(rpc, call);
	return true;
}

bool
server_step(struct endpoint *endpoint)
{
	bool busy = false;

	for (struct test_call *call = TAILQ_FIRST(&endpoint->serving), *next; call != NULL;
	     call = next) {
		next = TAILQ_NEXT(call, in_server);
		busy |= serve(endpoint->rpc, call);
		if (call->replied && call->moving == NULL)
			TAILQ_REMOVE(&endpoint->serving, call, in_server);
	}
	return busy;
}
