/* SPDX-License-Identifier: BSD-3-Clause */
/* The client's side of the test `call`. */
#include <errno.h>

#include "perf/calls.h"
#include "perf/cancel.h"
#include "perf/client.h"
#include "perf/pass.h"

/* A place in a window. A bulk call keeps it while its buffers are filled and checked. */
struct call {
	struct rdmsg_call rpc;
	struct link *link;
	uint64_t key;
	uint64_t start_cycles;
	SLIST_ENTRY(call) spare_entry;
	struct cancel_timer timer;
	bool outstanding;
	bool cancelled;

	struct rdmsg_iov source;
	struct rdmsg_iov sink; /* right behind the source */
	struct pass pass;
	struct rdmsg_call probe;
};

struct caller {
	SLIST_HEAD(, call) spare; /* of the measured ones */
	struct canceller canceller;
	struct pass_queue passes[BULK_METHODS];
	uint64_t background_started;
	unsigned int background_count;
	struct call calls[]; /* the background's come first */
};

static __rte_always_inline struct call *
take_spare(struct caller *caller, struct link *link, uint64_t key)
{
	struct call *call = SLIST_FIRST(&caller->spare);

	SLIST_REMOVE_HEAD(&caller->spare, spare_entry);
	call->link = link;
	call->key = key;
	return call;
}

static __rte_always_inline void
release(struct end *end, struct call *call)
{
	SLIST_INSERT_HEAD(&end->caller->spare, call, spare_entry);
	end->received++;
	end_add_due(end, call->link, 1);
}

static __rte_always_inline struct rdmsg_call *
prepare(struct caller *caller, struct call *call, struct rte_mbuf *request, uint64_t now)
{
	call->rpc.peer = call->link->peer;
	call->rpc.request = request;
	call->start_cycles = now;
	call->outstanding = true;
	call->cancelled = false;
	if (unlikely(caller->canceller.percent > 0) && call->rpc.method != METHOD_BACKGROUND)
		canceller_consider(&caller->canceller, &call->timer, now);
	return &call->rpc;
}

static __rte_always_inline void
submit(struct end *end, struct rdmsg_call **calls, unsigned int count)
{
	for (unsigned int i = rdmsg_rpc_call_burst(end->rpc, calls, count); i < count; i++) {
		calls_fail(end);
		rte_pktmbuf_free(calls[i]->request);
	}
}

static __rte_always_inline unsigned int
send_messages(struct end *end, struct link *link, unsigned int count)
{
	struct rdmsg_call *calls[MAX_BURST];
	uint64_t now = rte_rdtsc();
	unsigned int made;

	for (made = 0; made < count; made++) {
		uint64_t key = link_payload_key(link, link->sent + made);
		struct rte_mbuf *request = calls_make_message(end, key);

		if (unlikely(request == NULL))
			break;
		calls[made] =
			prepare(end->caller, take_spare(end->caller, link, key), request, now);
	}
	submit(end, calls, made);
	return made;
}

static void
start_pass(struct end *end, struct call *call, enum pass_kind kind, void *bytes, uint32_t size,
	   uint64_t key)
{
	pass_start(&end->caller->passes[call->rpc.method], &call->pass, kind, bytes, size, key);
}

static void
begin_bulk(struct end *end, struct call *call)
{
	start_pass(end, call, PASS_FILL, call->source.addr, call->source.length, call->key);
}

static void
begin_background(struct end *end, struct call *call)
{
	call->key =
		KEY_BACKGROUND + link_payload_key(call->link, end->caller->background_started++);
	begin_bulk(end, call);
}

/* The request is made in the receive pool, since bulk data can empty the other. */
static void
send_bulk(struct end *end, struct call *call)
{
	const rte_le64_t key = rte_cpu_to_le_64(call->key);
	struct rte_mbuf *request = payload_from_bytes(end->rx_pool, &key, sizeof(key));
	struct rdmsg_call *prepared;

	if (request == NULL) {
		end_fail_protocol(end);
		return;
	}
	prepared = prepare(end->caller, call, request, rte_rdtsc());
	submit(end, &prepared, 1);
}

static __rte_always_inline unsigned int
start_due(struct end *end, bool bulk)
{
	unsigned int total = 0, count;
	struct link *link;

	while (total < TX_PER_POLL && (link = STAILQ_FIRST(&end->ready)) != NULL &&
	       end->quota > 0) {
		count = RTE_MIN(link->due, end->quota);
		count = RTE_MIN(count, end->burst);
		if (bulk)
			begin_bulk(end, take_spare(end->caller, link,
						   link_payload_key(link, link->sent)));
		count = bulk ? 1 : send_messages(end, link, count);
		if (count == 0)
			break;
		end_count_sent(end, link, count, false);
		total += count;
	}
	return total;
}

static void
poison(const struct end *end, const struct call *call)
{
	if (end->payload == PAYLOAD_VERIFIED)
		pattern_fill(call->source.addr, call->source.length + call->sink.length,
			     call->key + KEY_POISON, 0);
}

static void
cancel(struct cancel_timer *timer, void *arg)
{
	struct call *call = container_of(timer, struct call, timer);
	struct end *end = arg;

	call->cancelled = rdmsg_rpc_cancel(end->rpc, &call->rpc) == 0;
	poison(end, call);
}

/* Whatever was on its way to the poisoned buffers arrives before the probe's reply. */
static void
on_ended_early(struct end *end, struct call *call)
{
	struct client *client = client_of(end);

	client->cancelled += call->cancelled;
	client->timed_out += !call->cancelled;
	client->never_ran += !call->rpc.may_have_run;
	if (end->payload != PAYLOAD_VERIFIED) {
		release(end, call);
		return;
	}
	if (!call->cancelled)
		poison(end, call);
	call->probe.peer = call->link->peer;
	submit(end, &(struct rdmsg_call *){&call->probe}, 1);
}

static void
on_bulk_reply(struct end *end, struct call *call)
{
	end->errors += call->rpc.pushed != call->sink.length;
	start_pass(end, call, PASS_CHECK, call->sink.addr, call->sink.length, call->key + KEY_SINK);
}

static void
on_measured_end(struct end *end, struct call *call)
{
	uint64_t life_cycles = rte_rdtsc() - call->start_cycles;

	if (!call->cancelled)
		canceller_note_end(&end->caller->canceller, &call->timer, life_cycles);
	if (call->rpc.outcome != RDMSG_CALL_REPLIED) {
		on_ended_early(end, call);
		return;
	}
	histogram_add(&client_of(end)->latency, life_cycles);
	if (call->rpc.method == METHOD_BULK) {
		on_bulk_reply(end, call);
		return;
	}
	calls_check_message(end, call->rpc.reply, call->key);
	release(end, call);
}

static bool
ended_as_asked(const struct call *call, const struct rdmsg_call *rpc)
{
	if (rpc == &call->rpc && call->cancelled)
		return rpc->outcome == RDMSG_CALL_CANCELLED;
	return rpc->outcome == RDMSG_CALL_REPLIED ||
	       (rpc->outcome == RDMSG_CALL_TIMED_OUT && rpc->timeout_ns != 0);
}

/* Every completion but the usual one of a small call. */
static __rte_noinline void
on_completed(struct end *end, struct rdmsg_call *rpc)
{
	struct call *call = &end->caller->calls[rpc->user];
	struct rte_mbuf *reply = rpc->reply;

	if (client_of(end)->state == CLIENT_CLOSING && rpc->method == METHOD_BACKGROUND) {
		/* Disconnecting has cancelled it. */
	} else if (rpc == &call->rpc && !call->outstanding) {
		rdmsg_error_set(EPROTO, "A call completed twice: report this.");
		run_fail(end->run);
		return;
	} else if (!ended_as_asked(call, rpc)) {
		rdmsg_error_set(EIO, "A call ended as it should not: %s", rdmsg_call_text(rpc));
		run_fail(end->run);
	} else if (rpc == &call->probe) {
		start_pass(end, call, PASS_CHECK, call->source.addr,
			   call->source.length + call->sink.length, call->key + KEY_POISON);
	} else if (rpc->method == METHOD_BACKGROUND) {
		on_bulk_reply(end, call);
	} else {
		on_measured_end(end, call);
	}
	call->outstanding = false;
	rte_pktmbuf_free(reply);
}

static bool
advance_passes(struct end *end, enum method method)
{
	struct pass_queue *queue = &end->caller->passes[method];
	uint32_t budget = PASS_BYTES_PER_POLL;
	struct pass *pass;

	while ((pass = pass_advance(queue, end->payload, &budget)) != NULL) {
		struct call *call = container_of(pass, struct call, pass);

		end->errors += pass->failed;
		if (pass->kind == PASS_FILL)
			send_bulk(end, call);
		else if (method == METHOD_BACKGROUND)
			begin_background(end, call);
		else
			release(end, call);
	}
	return budget < PASS_BYTES_PER_POLL;
}

static bool
advance_background(struct end *end)
{
	struct caller *caller = end->caller;

	if (caller->background_count == 0 || !client_of(end)->background.running)
		return false;
	while (caller->background_started < caller->background_count)
		begin_background(end, &caller->calls[caller->background_started]);
	return advance_passes(end, METHOD_BACKGROUND);
}

/* The steps, and the readings of the clock, are those of client_work_rpc(). */
static __rte_always_inline bool
work(struct end *end, bool bulk)
{
	struct rdmsg_rpc_event events[RX_BURST];
	struct rte_mbuf *replies[RX_BURST];
	struct call *replied[RX_BURST];
	unsigned int total = rdmsg_rpc_poll(end->rpc, events, RX_BURST, 0), count = 0;
	uint64_t now;

	for (const struct rdmsg_rpc_event *event = events; event < events + total; event++) {
		struct call *call = (struct call *)event->call;

		if (unlikely(event->type != RDMSG_RPC_COMPLETED)) {
			calls_dispatch(end, event);
		} else if (bulk || unlikely(end->caller->canceller.percent > 0 ||
					    call->rpc.method != METHOD_MESSAGE ||
					    call->rpc.reply == NULL || !call->outstanding)) {
			on_completed(end, event->call);
		} else {
			calls_check_message(end, call->rpc.reply, call->key);
			call->outstanding = false;
			replies[count] = call->rpc.reply;
			replied[count++] = call;
		}
	}
	now = count > 0 ? rte_rdtsc() : 0;
	for (unsigned int i = 0; i < count; i++) {
		histogram_add(&client_of(end)->latency, now - replied[i]->start_cycles);
		release(end, replied[i]);
	}
	total += start_due(end, bulk);
	end_free(end, replies, count);
	if (bulk)
		total += advance_passes(end, METHOD_BULK);
	if (unlikely(!LIST_EMPTY(&end->caller->canceller.armed)))
		canceller_run(&end->caller->canceller, cancel, end);
	return advance_background(end) || total > 0;
}

static bool
work_with_messages(struct end *end)
{
	return work(end, false);
}

static bool
work_with_bulk(struct end *end)
{
	return work(end, true);
}

/* Returns the place behind them. */
static char *
give_buffers(const struct end *end, struct call *call, char *at, uint32_t source, uint32_t sink)
{
	call->source = (struct rdmsg_iov){end->area.mem, at, source};
	call->sink = (struct rdmsg_iov){end->area.mem, at + source, sink};
	call->rpc.source = &call->source;
	call->rpc.sink = &call->sink;
	call->rpc.source_count = call->rpc.sink_count = 1;
	return at + source + sink;
}

int
caller_open(struct end *end, struct app_worker *worker)
{
	const struct trial *trial = end->run->trial;
	uint64_t links = end->link_count - 1, measured = links * trial->window;
	uint64_t background = links * trial->background_window;
	uint64_t bytes = background * 2 * trial->background_call_size +
			 (trial->bulk ? measured * (trial->size + trial->reply_size) : 0);
	int rc = calls_open(end,
			    sizeof(struct caller) + (background + measured) * sizeof(struct call),
			    bytes, worker);
	struct caller *caller = end->caller;
	char *at = end->area.addr;

	if (rc < 0)
		return rc;
	end->ops.work = trial->bulk ? work_with_bulk : work_with_messages;
	caller->canceller.percent = trial->cancel_percent;
	caller->background_count = background;
	for (unsigned int i = 0; i < BULK_METHODS; i++)
		STAILQ_INIT(&caller->passes[i]);
	for (uint64_t i = 0; i < background + measured; i++) {
		struct call *call = &caller->calls[i];

		call->rpc.user = call->probe.user = i;
		call->probe.method = METHOD_PROBE;
		if (i < background) {
			call->rpc.method = METHOD_BACKGROUND;
			call->link = &end->links[1 + i % links];
			at = give_buffers(end, call, at, trial->background_call_size,
					  trial->background_call_size);
			continue;
		}
		call->rpc.method = trial->bulk ? METHOD_BULK : METHOD_MESSAGE;
		call->rpc.timeout_ns = trial->deadline_ns;
		if (trial->bulk)
			at = give_buffers(end, call, at, trial->size, trial->reply_size);
		SLIST_INSERT_HEAD(&caller->spare, call, spare_entry);
	}
	return 0;
}
