/* SPDX-License-Identifier: BSD-3-Clause */
/* One turn of a worker's calls, and its sleep. Each part does a bounded amount. */
#include "msg/close/close.h"
#include "msg/worker/worker.h"
#include "rpc/small.h"

#define LINKS_PER_POLL 16
#define LEAST_BULK_BYTES UINT64_C(32000) /* of a poll: one full frame */
#define MOST_BULK_BYTES (UINT64_C(256) * 1024)
#define FRAMES_PER_POLL 64u

_Static_assert(sizeof(struct rdmsg_rpc_event) == 64, "an event's size is fixed for ever");

static unsigned int
follow_engine(struct rdmsg_rpc *rpc, unsigned int count, struct rdmsg_rpc_event *events)
{
	unsigned int n = 0;

	for (unsigned int i = 0; i < count; i++)
		n += follow_event(rpc, &rpc->engine_events[i], &events[n]);
	return n;
}

static void
tick(struct rdmsg_rpc *rpc)
{
	wheel_advance(&rpc->deadlines, rpc_ctx(rpc)->now_ns);
	wheel_advance(&rpc->redials, rpc_ctx(rpc)->now_ns);
	if (!list_is_empty(&rpc->stuck))
		request_shed(rpc);
	while (!list_is_empty(&rpc->starved)) {
		struct link *link = LIST_FRONT(&rpc->starved, struct link, starved_node);

		list_remove(&link->starved_node);
		link_wake(link);
	}
}

static void
take_turn(struct link *link)
{
	link_flush(link);
	bulk_send_ack(link);
	request_send_due(link);
	call_send_due(link);
	link_flush(link);
	if (bulk_has_flows(&link->bulk))
		list_append(&link->rpc->bulky, &link->bulky_node);
	if (link->closing && link->answered == 0 && link->staged == 0)
		rdmsg_finish(link->rpc->w, link->conn);
}

/* No link gets a second turn in one poll. */
static void
take_turns(struct rdmsg_rpc *rpc)
{
	const struct list *last = rpc->busy.prev;

	for (unsigned int i = 0; i < LINKS_PER_POLL; i++) {
		struct link *link = LIST_FRONT(&rpc->busy, struct link, busy_node);

		list_remove(&link->busy_node);
		take_turn(link);
		if (&link->busy_node == last)
			return;
	}
}

/* It has turns of its own, so that no link's other frames wait for any link's bulk data. */
static void
send_bulk(struct rdmsg_rpc *rpc)
{
	/* A slow loop gets more, for 250 MB/s. */
	uint64_t earned = (rpc_ctx(rpc)->now_ns - rpc->bulk_ns) / 4;
	uint32_t quota =
		earned < LEAST_BULK_BYTES ? LEAST_BULK_BYTES : RTE_MIN(earned, MOST_BULK_BYTES);

	rpc->bulk_ns = rpc_ctx(rpc)->now_ns;
	for (unsigned int i = 0; i < LINKS_PER_POLL && quota > 0 && !list_is_empty(&rpc->bulky);
	     i++) {
		struct link *link = LIST_FRONT(&rpc->bulky, struct link, bulky_node);
		struct flow *flow;

		list_remove(&link->bulky_node);
		while ((flow = bulk_send(link, &quota)) != NULL)
			if (flow->left == 0 && flow->header.kind == RPC_PUSHED)
				request_end_transfer(container_of(flow, struct request, flow));
	}
}

static inline bool
has_reports(const struct rdmsg_rpc *rpc)
{
	return !list_is_empty(&rpc->completed) || !list_is_empty(&rpc->eventful);
}

/* The two lists take turns, so that neither can starve the other. */
static unsigned int
report(struct rdmsg_rpc *rpc, struct rdmsg_rpc_event *events, unsigned int room)
{
	unsigned int n = 0;

	for (unsigned int i = 0; n < room && i < room + FRAMES_PER_POLL && has_reports(rpc); i++) {
		if (list_is_empty(&rpc->eventful) ||
		    (!list_is_empty(&rpc->completed) && rpc->reports++ % 2 == 0)) {
			struct rdmsg_call *call = CALL_AT(rpc->completed.next, node);

			list_remove(&call_of(call)->node);
			call_report(call, &events[n++]);
		} else {
			n += request_report(rpc, &events[n]);
		}
	}
	return n;
}

static const char *
dispatch(struct link *link, struct rte_mbuf *frame, struct rdmsg_rpc_event *event,
	 struct rdmsg_call **replied)
{
	struct rpc_header header = {0};

	frame_take(frame, &header, sizeof(header));
	switch (header.kind) {
	case RPC_CALL:
		return request_on_call(link, header, frame, event);
	case RPC_REPLY:
		return call_on_reply(link, header, frame, replied);
	case RPC_CANCEL:
		return request_on_cancel(link, header);
	case RPC_PULL:
		return call_on_pull(link, header, frame);
	case RPC_PULLED:
		return request_on_pulled(link, header, frame);
	case RPC_PUSHED:
		return call_on_pushed(link, header, frame);
	case RPC_ACK:
		return bulk_on_ack(link, frame);
	default:
		return "a frame of a call that is too short, or of an unknown kind";
	}
}

static __rte_noinline void
break_link(struct link *link, const char *fault)
{
	struct conn *c = conn_by_handle(link->rpc->w, link->conn);

	link->broken = true;
	path_log_protocol_error(c->path, fault);
	close_discarding(link->rpc->w, c, RDMSG_REASON_PROTOCOL);
}

/* Takes the frame, and returns whether it wrote an event. */
static __rte_noinline bool
take_frame(struct link *link, struct rte_mbuf *frame, struct rdmsg_rpc_event *event)
{
	struct rdmsg_call *call = NULL;
	const char *fault;

	event->type = 0;
	fault = dispatch(link, frame, event, &call);
	if (call != NULL && likely(call_of(call)->queue == NULL))
		call_report(call, event);
	else if (call != NULL)
		list_append(&link->rpc->returning, &call_of(call)->node);
	else if (event->type == 0)
		rte_pktmbuf_free(frame);
	if (unlikely(fault != NULL))
		break_link(link, fault);
	return event->type != 0;
}

static __rte_always_inline unsigned int
take_small(struct link *link, struct rte_mbuf *const *msgs, unsigned int n,
	   struct rdmsg_rpc_event *events)
{
	if (unlikely(link->broken || link->closing || link->rpc->draining ||
		     msgs[0]->data_len == 0))
		return 0;
	if (*rte_pktmbuf_mtod(msgs[0], const uint8_t *) == RPC_CALL)
		return link_takes_requests(link) ? small_take_calls(link, msgs, n, events) : 0;
	return small_take_replies(link, msgs, n, events);
}

/* A message gives at most one event. */
static __rte_noinline unsigned int
take_messages(struct rdmsg_rpc *rpc, struct rte_mbuf *const *msgs, unsigned int count,
	      struct rdmsg_rpc_event *events)
{
	unsigned int n = 0;

	for (unsigned int i = 0, taken; i < count; i += taken) {
		const struct peer *peer = peer_of_conn(rpc, rdmsg_mbuf_conn(msgs[i]));
		struct link *link = peer != NULL ? peer->link : NULL;

		taken = likely(link != NULL) ? take_small(link, msgs + i, count - i, events + n)
					     : 0;
		n += taken;
		if (likely(taken > 0))
			continue;
		taken = 1;
		if (link != NULL && !link->broken)
			n += take_frame(link, msgs[i], &events[n]);
		else if (peer == NULL && (rpc->conf.flags & RDMSG_RPC_PLAIN))
			events[n++] = (struct rdmsg_rpc_event){RDMSG_RPC_MESSAGE, .msg = msgs[i]};
		else
			rte_pktmbuf_free(msgs[i]);
	}
	return n;
}

/* A lone small frame skips the loop. */
static inline unsigned int
take_input(struct rdmsg_rpc *rpc, struct rdmsg_rpc_event *events, unsigned int room)
{
	struct rte_mbuf *msgs[FRAMES_PER_POLL];
	unsigned int count = rdmsg_rx_burst(rpc->w, msgs, RTE_MIN(room, FRAMES_PER_POLL));
	const struct peer *peer = count == 1 ? peer_of_conn(rpc, rdmsg_mbuf_conn(msgs[0])) : NULL;

	rpc->input_ns = 0;
	if (peer != NULL && likely(peer->link != NULL && take_small(peer->link, msgs, 1, events)))
		return 1;
	return take_messages(rpc, msgs, count, events);
}

static inline bool
has_work(const struct rdmsg_rpc *rpc)
{
	return has_reports(rpc) || !list_is_empty(&rpc->busy) || !list_is_empty(&rpc->bulky) ||
	       !list_is_empty(&rpc->returning) || !list_is_empty(&rpc->deadlines.due) ||
	       !list_is_empty(&rpc->redials.due) || queue_any_waits(rpc) || rpc->crowded;
}

/* All but the input. Takes the engine's events, and returns how many it has written. */
static __rte_noinline unsigned int
tend(struct rdmsg_rpc *rpc, unsigned int n, struct rdmsg_rpc_event *events, unsigned int max_events)
{
	if (rpc->wake_ns != 0)
		queue_wake_on(rpc, -1);
	age_note_poll(rpc);
	n = follow_engine(rpc, n, events);
	if (rpc_ctx(rpc)->ticked)
		tick(rpc);
	if (!list_is_empty(&rpc->redials.due))
		peer_redial_due(rpc);
	if (!list_is_empty(&rpc->deadlines.due) || rpc_ctx(rpc)->now_ns >= rpc->soonest_ns)
		call_expire_due(rpc);
	if (queue_any_waits(rpc))
		queue_take_in(rpc);
	if (!list_is_empty(&rpc->busy))
		take_turns(rpc);
	send_bulk(rpc);
	/* The engine's events get only half of the next poll, or they could fill every one. */
	rpc->crowded =
		n == max_events && (has_reports(rpc) || !list_is_empty(&rpc_ctx(rpc)->readable));
	if (n == max_events)
		return n;
	/* If there is input, it gets half of the room, and a single place goes to each in turn. */
	if (!list_is_empty(&rpc_ctx(rpc)->readable))
		return n + report(rpc, events + n, (max_events - n + ++rpc->polls % 2) / 2);
	return n + report(rpc, events + n, max_events - n);
}

unsigned int
rdmsg_rpc_poll(struct rdmsg_rpc *rpc, struct rdmsg_rpc_event *events, unsigned int max_events,
	       unsigned int flags)
{
	const struct worker_ctx *ctx = rpc_ctx(rpc);
	unsigned int room = RTE_MIN(max_events >> rpc->crowded, (unsigned int)ENGINE_EVENTS);
	unsigned int n = rdmsg_poll(rpc->w, rpc->engine_events, room, flags);

	if (!worker_is_bound_here(rpc->w))
		return 0;
	if (unlikely(n > 0 || rpc->wake_ns != 0 || ctx->ticked || ctx->now_ns >= rpc->soonest_ns ||
		     has_work(rpc)))
		n = tend(rpc, n, events, max_events);
	/* A new peer's requests wait until the application has given it its user context. */
	if (unlikely(rpc->has_new_peer))
		rpc->has_new_peer = false;
	else if (list_is_empty(&ctx->readable))
		rpc->drained_ns = ctx->now_ns;
	else if (likely(n < max_events))
		n += take_input(rpc, events + n, max_events - n);
	if (unlikely(n == 0 && has_reports(rpc)))
		n = report(rpc, events, max_events);
	if (unlikely(!list_is_empty(&rpc->returning)))
		queue_hand_back(rpc);
	return n;
}

static int
fail_busy(void)
{
	return rdmsg_fail(EAGAIN, "The calls have work: poll first.");
}

int
rdmsg_rpc_arm(struct rdmsg_rpc *rpc)
{
	struct rdmsg_worker *w = rpc->w;
	int rc = rpc_check_owner(rpc);
	uint64_t wake_ns;

	if (rc != 0)
		return rc;
	if (has_work(rpc))
		return fail_busy();
	wake_ns = RTE_MIN(wheel_next_ns(&rpc->deadlines), wheel_next_ns(&rpc->redials));
	if (!list_is_empty(&rpc->starved))
		wake_ns = w->next_tick_ns;
	rc = sleeper_arm(w, RTE_MIN(wake_ns, rpc->soonest_ns));
	if (rc != 0)
		return rc;
	rpc->wake_ns = w->ctx.now_ns + w->sleep_ns;
	queue_wake_on(rpc, w->sleeper->wake_fd);
	return queue_any_waits(rpc) ? fail_busy() : 0;
}

int
rdmsg_rpc_wait(struct rdmsg_rpc *rpc, int timeout_ms)
{
	return sleeper_wait(rpc->w, rdmsg_rpc_arm(rpc), timeout_ms);
}
