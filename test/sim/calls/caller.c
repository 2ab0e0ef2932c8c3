/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A call at its caller. As soon as its buffers are the application's again they are poisoned, and
 * the poison must still be there at the audit.
 */
#include <rte_jhash.h>

#include "sim/calls/ledger.h"

#define GAP 8 /* around each piece, where nothing may land */
#define LONGEST_HEADER 40
#define LATE_NS (3 * RDMSG_MILLISECOND) /* two ticks and a bit */

static bool
is_all(const uint8_t *bytes, size_t size, uint8_t value)
{
	return size == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* Returns the count of its pieces. */
static uint16_t
buffer_open(struct test_call *call, struct call_buffer *buffer, uint32_t length)
{
	struct endpoint *endpoint = call->peer->endpoint;
	unsigned int count = call->plan.cuts + 1;
	size_t at = length + (size_t)(count + 1) * GAP;
	bool in_arena = call->plan.registered && endpoint->arena_used + at <= ARENA_SIZE;

	if (length == 0)
		return 0;
	buffer->size = at;
	buffer->bytes = in_arena ? endpoint->arena + endpoint->arena_used : test_resize(NULL, at);
	endpoint->arena_used += in_arena ? at : 0;
	memset(buffer->bytes, BLANK, at);
	for (unsigned int i = 0; i < count; i++) {
		uint64_t dice = test_random(&ledger.dice);
		uint32_t part = i + 1 == count ? length : dice % 6 == 0 ? 0 : dice % (length + 1);

		at -= GAP + part;
		buffer->pieces[i] = (struct rdmsg_iov){in_arena ? endpoint->mem : NULL,
						       buffer->bytes + at, part};
		length -= part;
	}
	return count;
}

static uint8_t *
bytes_of(const struct test_call *call, enum call_bytes which, uint32_t length)
{
	uint8_t *bytes = test_resize(NULL, length + 1);

	test_message_fill(bytes, call_key(call, which), length);
	return bytes;
}

static void
fill_source(struct test_call *call)
{
	uint8_t *bytes = bytes_of(call, OF_SOURCE, call->plan.source_length), *from = bytes;

	for (unsigned int i = 0; i < call->call.source_count; i++) {
		memcpy(call->source.pieces[i].addr, from, call->source.pieces[i].length);
		from += call->source.pieces[i].length;
	}
	free(bytes);
}

static void
make_request(struct test_call *call)
{
	struct call_plan *plan = &call->plan;
	struct rte_mbuf *msg = NULL;

	if (plan->request_length > 0 || plan->shared)
		msg = test_message_make(&ledger.source, call_key(call, OF_REQUEST),
					plan->request_length, plan->shape);
	call->call.request = msg;
	if (msg == NULL) {
		plan->request_length = 0;
	} else if (plan->shared) {
		rte_pktmbuf_refcnt_update(msg, 1);
		call->shared = msg;
	}
}

struct test_call *
call_make(struct test_peer *peer, struct call_plan plan)
{
	struct test_call *call = test_zeroed(sizeof(*call));

	assert_in_range(ledger.call_count, 0, LEDGER_CALLS - 1);
	*call = (struct test_call){.plan = plan, .number = ledger.call_count, .peer = peer};
	ledger.calls[ledger.call_count++] = call;
	call->call = (struct rdmsg_call){
		.peer = plan.by_address && peer->address[0] != '\0' ? 0 : peer->handle,
		.address = peer->address,
		.timeout_ns = plan.timeout_ns,
		.user = call->number,
		.source = call->source.pieces,
		.sink = call->sink.pieces,
		.method = call->number + (plan.unknown_method ? LEDGER_CALLS : 0),
	};
	call->call.source_count = buffer_open(call, &call->source, plan.source_length);
	call->call.sink_count = buffer_open(call, &call->sink, plan.sink_length);
	fill_source(call);
	make_request(call);
	return call;
}

unsigned int
calls_submit(struct test_call *const *calls, unsigned int count)
{
	struct endpoint *endpoint = calls[0]->peer->endpoint;
	struct rdmsg_call *burst[TEST_MAX_BURST] = {0};
	unsigned int taken;

	for (unsigned int i = 0; i < count; i++)
		burst[i] = &calls[i]->call;
	taken = rdmsg_rpc_call_burst(endpoint->rpc, burst, count);
	for (unsigned int i = 0; i < count; i++) {
		struct test_call *call = calls[i];

		if (i == taken && rte_errno != ENODEV) {
			assert_int_equal(rte_errno, EAGAIN);
			assert_true(call->peer->calls >= endpoint->max_calls);
		}
		if (i >= taken) {
			rte_pktmbuf_free(call->call.request);
			call_poison(call);
			continue;
		}
		call->started_ns = scenario_now_ns();
		call->deadline_ns = call->plan.timeout_ns != 0
					    ? call->started_ns + call->plan.timeout_ns
					    : SIM_NEVER - LATE_NS;
		call->peer->calls++;
		TAILQ_INSERT_TAIL(&endpoint->outstanding, call, in_caller);
	}
	return taken;
}

struct test_call *
call_start_planned(struct test_peer *peer, struct call_plan plan)
{
	struct test_call *call = call_make(peer, plan);

	assert_int_equal(calls_submit(&call, 1), 1);
	return call;
}

void
call_await(const struct test_call *call, int error)
{
	await(call->completed_ns != 0);
	if (call->call.error != (uint32_t)error)
		fail_call(call, rdmsg_call_text(&call->call));
}

/* The server pushes from the front, so the sink has so many of its bytes, and is otherwise blank.
 */
static void
check_sink(struct test_call *call)
{
	uint8_t *bytes = bytes_of(call, OF_SINK, call->plan.sink_length);
	uint64_t at = 0;

	assert_in_range(call->call.pushed, 0, call->pushed);
	for (unsigned int i = 0; i < call->call.sink_count; i++) {
		const struct rdmsg_iov *piece = &call->sink.pieces[i];
		size_t length = RTE_MIN(piece->length, call->call.pushed - at);

		if (memcmp(piece->addr, bytes + at, length) != 0)
			fail_call(call, "its sink has bytes that were not pushed to it");
		memset(piece->addr, BLANK, length);
		at += length;
	}
	free(bytes);
	if (!is_all(call->sink.bytes, call->sink.size, BLANK))
		fail_call(call, "its sink has changed beyond what was pushed");
}

void
call_poison(struct test_call *call)
{
	if (call->poisoned)
		return;
	call->poisoned = true;
	if (call->shared != NULL && call->shared->pkt_len != call->plan.request_length)
		fail_call(call, "a header was written into its shared request");
	rte_pktmbuf_free(call->shared);
	if (call->source.size > 0)
		memset(call->source.bytes, POISON, call->source.size);
	if (call->sink.size > 0) {
		check_sink(call);
		memset(call->sink.bytes, POISON, call->sink.size);
	}
}

static uint32_t
hash_of(const struct test_call *call)
{
	return rte_jhash(&call->call, sizeof(call->call), 0);
}

void
call_check_untouched(const struct test_call *call)
{
	if (call->poisoned && (!is_all(call->sink.bytes, call->sink.size, POISON) ||
			       !is_all(call->source.bytes, call->source.size, POISON)))
		fail_call(call, "a buffer was written after the call had ended");
	if (call->completed_ns != 0 && hash_of(call) != call->hash)
		fail_call(call, "it was changed after its completion");
}

void
call_cancel(struct test_call *call)
{
	int rc = rdmsg_rpc_cancel(call->peer->endpoint->rpc, &call->call);

	assert_true(rc == -EALREADY || (rc == 0 && !call->poisoned));
	call->cancelled |= rc == 0;
	call_poison(call);
}

static bool
is_explained(const struct test_call *call)
{
	const struct rdmsg_call *result = &call->call;
	bool has_reason = peer_allowed_reasons(call->peer) >> result->reason & 1;

	switch (result->error) {
	case 0:
		return call->replied && !call->cancelled;
	case ECANCELED:
		return call->cancelled;
	case ETIMEDOUT:
		return scenario_now_ns() >= call->deadline_ns;
	case ENOBUFS:
		return call->replied && call->client->quiets > 0;
	case ENOSYS:
		return call->plan.unknown_method && !result->may_have_run;
	case EMSGSIZE:
		return call->plan.request_length + LONGEST_HEADER > ledger.least_message &&
		       !result->may_have_run;
	case EHOSTUNREACH:
		/* Plain links may have taken every place at either end. */
		return !result->may_have_run &&
		       (has_reason || result->reason == RDMSG_REASON_PEER_FULL ||
			result->reason == RDMSG_REASON_SETUP_FAILED);
	default:
		return result->error == ECONNABORTED && has_reason;
	}
}

void
call_on_completed(struct test_call *call)
{
	struct endpoint *endpoint = call->peer->endpoint;
	const struct rdmsg_call *result = &call->call;

	if (call->completed_ns != 0 || call->started_ns == 0)
		fail_call(call, "it has completed twice, or without being taken");
	if (!is_explained(call))
		fail_msg("Nothing explains why call %u ended so: %s", call->number,
			 rdmsg_call_text(result));
	if (!result->may_have_run && call->client != NULL)
		fail_call(call, "it has run, and its completion denies that");
	assert_int_equal(result->outcome, result->error == 0	       ? RDMSG_CALL_REPLIED
					  : result->error == ECANCELED ? RDMSG_CALL_CANCELLED
					  : result->error == ETIMEDOUT ? RDMSG_CALL_TIMED_OUT
								       : RDMSG_CALL_FAILED);
	assert_null(result->request);
	assert_int_equal(result->reply != NULL, result->error == 0);
	if (result->reply != NULL) {
		assert_int_equal(result->status, (uint16_t)~call->number);
		assert_int_equal(result->pushed, call->pushed);
		assert_int_equal(result->reply->pkt_len, call->reply_length);
		endpoint_consume(endpoint, result->reply,
				 call_key(call, call->plan.reply_time == REPLY_ECHO ? OF_REQUEST
										    : OF_REPLY));
	}
	call_poison(call);
	call->completed_ns = scenario_now_ns();
	call->hash = hash_of(call);
	call->peer->calls--;
	TAILQ_REMOVE(&endpoint->outstanding, call, in_caller);
}

bool
caller_step(struct endpoint *endpoint, bool drained)
{
	struct test_call *call;
	bool busy = false;

	TAILQ_FOREACH(call, &endpoint->outstanding, in_caller) {
		if (drained && (call->poisoned || scenario_now_ns() > call->deadline_ns + LATE_NS))
			fail_call(call, "its completion is overdue");
		if (call->plan.cancel_polls > 0 && --call->plan.cancel_polls == 0) {
			call_cancel(call);
			busy = true;
		}
	}
	return busy;
}

static void
buffer_free(struct call_buffer *buffer)
{
	if (buffer->pieces[0].mem == NULL)
		free(buffer->bytes);
}

void
call_free(struct test_call *call)
{
	call_check_untouched(call);
	buffer_free(&call->source);
	buffer_free(&call->sink);
	free(call->moving);
	free(call);
}
