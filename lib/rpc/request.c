/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A call's life at the server:  FREE -> (WAITING) -> HELD -> ANSWERED -> FREE.
 *
 * Its REPLY is its last frame, and waits until its pull or push has been reported.
 */
#include "rpc/link.h"

_Static_assert(RDMSG_RPC_WINDOW_MAX == 1 << REQUEST_LINK_SHIFT, "a handle has room for a slot");

#define STARVED_NS (100 * RDMSG_MILLISECOND)

static inline void
release(struct link *link, struct request *request)
{
	struct rdmsg_rpc *rpc = link->rpc;

	if (unlikely(request->ride != NULL)) {
		request->ride->next_free = rpc->free_rides;
		rpc->free_rides = request->ride;
		request->ride = NULL;
	}
	request->state = REQUEST_FREE;
	link->request_count--;
}

static inline bool
try_to_reply(struct link *link, struct request *request, struct rte_mbuf *reply)
{
	if (unlikely(!link_has_room(link) || !link_send(link, request->header, NULL, 0, reply)))
		return false;
	release(link, request);
	return true;
}

static void
drop_reply(struct request *request, enum rpc_verdict verdict)
{
	rte_pktmbuf_free(request->msg);
	request->msg = NULL;
	if (request->header.flags == RPC_REPLIED)
		request->header.flags = verdict;
}

/* Takes an answered request as far as it can go now. */
static void
advance(struct link *link, struct request *request)
{
	if (request->state != REQUEST_ANSWERED)
		return;
	request->owes_cancelled = false;
	if (request->transfer != TRANSFER_OVER)
		list_remove(&request->event_node);
	if (request->cancelled)
		drop_reply(request, RPC_ABANDONED);
	if (request->transfer != TRANSFER_NONE)
		return;
	if (link->peer != NULL) {
		list_append(&link->due, &request->due_node);
		list_append(&link->rpc->stuck, &link->stuck_node);
		link_wake(link);
		return;
	}
	list_remove(&request->due_node);
	link->answered--;
	release(link, request);
}

static void
free_if_unused(struct link *link)
{
	if (link->peer == NULL && link->request_count == 0)
		link_free(link);
}

void
request_answer(struct link *link, struct request *request, struct rte_mbuf *reply)
{
	request->handle = 0;
	if (likely(request->transfer == TRANSFER_NONE && !request->cancelled) &&
	    try_to_reply(link, request, reply))
		return;
	request->state = REQUEST_ANSWERED;
	request->msg = reply;
	link->answered++;
	advance(link, request);
	free_if_unused(link);
}

void
request_begin_transfer(struct request *request)
{
	if (request->flow.left == 0) {
		request_end_transfer(request);
	} else if (request->flow.header.kind == RPC_PUSHED) {
		request->transfer = TRANSFER_PUSHING;
		bulk_add_flow(request->link, &request->flow);
	} else {
		request->transfer = TRANSFER_ASKING;
		list_append(&request->link->due, &request->due_node);
		link_wake(request->link);
	}
}

void
request_end_transfer(struct request *request)
{
	list_remove(&request->flow.node);
	list_remove(&request->due_node);
	request->transfer = TRANSFER_OVER;
	list_append(&request->link->rpc->eventful, &request->event_node);
}

/* With a verdict, and without the application. */
static void
refuse(struct link *link, struct request *request, enum rpc_verdict verdict)
{
	COUNT(rpc_ctx(link->rpc), requests_refused, 1);
	request->header.flags = verdict;
	request->state = REQUEST_ANSWERED;
	request->msg = NULL;
	link->answered++;
	advance(link, request);
}

/* Only the first that waits is offered, so that each finds out anew whether there is room. */
static void
offer_waiting(struct link *link)
{
	if (!list_is_empty(&link->waiting) && !link_is_backed_up(link))
		list_append(&link->rpc->eventful,
			    &LIST_FRONT(&link->waiting, struct request, due_node)->event_node);
}

static void
end_wait(struct link *link, struct request *request)
{
	list_remove(&request->due_node);
	list_remove(&request->event_node);
	link->is_pressed &= !list_is_empty(&link->waiting);
	offer_waiting(link);
}

static inline enum rpc_verdict
judge(const struct link *link, const struct request *request, uint16_t method, uint64_t now_ns)
{
	if (link->closing || link->rpc->draining)
		return RPC_CLOSING;
	if (!rpc_serves(link->rpc, method))
		return RPC_UNKNOWN_METHOD;
	return request->deadline_ns <= now_ns ? RPC_EXPIRED : RPC_REPLIED;
}

/* Until then, its header has the method. Returns false if the application is not to see it. */
static bool
hand_out(struct link *link, struct request *request, struct rte_mbuf *msg, uint64_t now_ns,
	 struct rdmsg_rpc_event *event)
{
	uint16_t method = rte_le_to_cpu_16(request->header.code);
	enum rpc_verdict verdict = judge(link, request, method, now_ns);
	struct rdmsg_rpc *rpc = link->rpc;

	request->header.code = 0;
	if (verdict != RPC_REPLIED) {
		refuse(link, request, verdict);
		return false;
	}
	COUNT(rpc_ctx(rpc), requests, 1);
	request->state = REQUEST_HELD;
	request->handle = ++rpc->serial << REQUEST_SERIAL_SHIFT | REQUEST_MARK |
			  link->index << REQUEST_LINK_SHIFT | (request - link->requests);
	*event = (struct rdmsg_rpc_event){RDMSG_RPC_REQUEST,
					  method,
					  .peer = link->peer_handle,
					  .user = link->peer->user,
					  .request = request->handle,
					  .msg = msg,
					  .source_length = request->source_length,
					  .sink_length = request->sink_length};
	return true;
}

static void
cancel(struct link *link, struct request *request)
{
	if (request->state == REQUEST_WAITING) {
		end_wait(link, request);
		rte_pktmbuf_free(request->msg);
		request->header.code = 0;
		refuse(link, request, RPC_CLOSING);
		return;
	}
	if (request->transfer != TRANSFER_NONE && request->transfer != TRANSFER_OVER)
		request_end_transfer(request);
	if (request->state == REQUEST_HELD && !request->cancelled) {
		request->owes_cancelled = true;
		list_append(&link->rpc->eventful, &request->event_node);
	}
	request->cancelled = true;
	advance(link, request);
}

void
request_cancel_all(struct link *link)
{
	for (uint32_t i = 0, left = link->request_count; left > 0; i++) {
		struct request *request = &link->requests[i];

		left -= request->state != REQUEST_FREE;
		if (request->state == REQUEST_WAITING || request->state == REQUEST_HELD ||
		    (request->state == REQUEST_ANSWERED && link->peer == NULL))
			cancel(link, request);
	}
	free_if_unused(link);
}

bool
request_report(struct rdmsg_rpc *rpc, struct rdmsg_rpc_event *event)
{
	struct request *request = LIST_FRONT(&rpc->eventful, struct request, event_node);
	struct link *link = request->link;

	if (request->state == REQUEST_WAITING) {
		struct rte_mbuf *msg = request->msg;

		end_wait(link, request);
		if (hand_out(link, request, msg, rpc_ctx(rpc)->now_ns, event))
			return true;
		rte_pktmbuf_free(msg);
		return false;
	}
	*event = (struct rdmsg_rpc_event){RDMSG_RPC_CANCELLED, .peer = link->peer_handle,
					  .user = link->peer != NULL ? link->peer->user : 0,
					  .request = request->handle};
	if (request->transfer == TRANSFER_OVER) {
		event->type = RDMSG_RPC_MOVED;
		event->error = request->flow.left > 0 ? ECANCELED : 0;
		event->user = request->moved_user;
		event->request = request->moved_handle;
		request->transfer = TRANSFER_NONE;
	} else {
		request->owes_cancelled = false;
	}
	if (!request->owes_cancelled)
		list_remove(&request->event_node);
	advance(link, request);
	free_if_unused(link);
	return true;
}

static bool
try_to_ask(struct link *link, struct request *request)
{
	const uint64_t range[] = {request->flow.offset, request->flow.left};

	if (!link_has_room(link) ||
	    !link_send(link, request->flow.header, range, RTE_DIM(range), NULL))
		return false;
	request->transfer = TRANSFER_PULLING;
	return true;
}

static void
send_due(struct link *link)
{
	for (unsigned int i = 0; i < STAGE; i++) {
		struct request *request = LIST_FRONT(&link->due, struct request, due_node);

		if (list_is_empty(&link->due))
			return;
		if (request->transfer == TRANSFER_ASKING) {
			if (!try_to_ask(link, request))
				return;
		} else {
			if (!try_to_reply(link, request, request->msg))
				return;
			link->answered--;
		}
		list_remove(&request->due_node);
	}
	link_wake(link);
}

void
request_send_due(struct link *link)
{
	send_due(link);
	offer_waiting(link);
}

/* A path that lacks them tries again on every tick that the worker polls in. */
static bool
lacks_mbufs(const struct worker_ctx *ctx)
{
	return ctx->tick_ns - ctx->starved_ns < STARVED_NS || !list_is_empty(&ctx->rx.waiting);
}

/* A peer that has stalled must not keep so many mbufs that the others go without. */
void
request_shed(struct rdmsg_rpc *rpc)
{
	struct link *link = LIST_FRONT(&rpc->stuck, struct link, stuck_node);
	const struct rte_mempool *ample = NULL;
	uint32_t shed = 0;

	list_remove(&link->stuck_node);
	if (!list_is_empty(&link->due) || !list_is_empty(&link->waiting))
		list_append(&rpc->stuck, &link->stuck_node);
	/* Two ends that call each other would otherwise each wait for the other to receive. */
	link->is_pressed = !list_is_empty(&link->waiting) && lacks_mbufs(rpc_ctx(rpc));
	offer_waiting(link);
	for (struct list *at = link->due.prev; link->blocked && at != &link->due; at = at->prev) {
		struct request *request = LIST_MEMBER(at, struct request, due_node);
		const struct rte_mempool *pool;

		if (request->state != REQUEST_ANSWERED || request->msg == NULL)
			continue;
		pool = request->msg->pool;
		if (rpc_ctx(rpc)->now_ns >= request->deadline_ns) {
			drop_reply(request, RPC_LATE);
		} else if (link->peer->quiet && pool != ample) {
			if (rte_mempool_avail_count(pool) >= pool->size / 4) {
				ample = pool;
				continue;
			}
			drop_reply(request, RPC_SHED);
			shed++;
		}
	}
	COUNT(rpc_ctx(rpc), replies_shed, shed);
	if (shed > 0)
		WORKER_LOG(
			rpc_ctx(rpc), WARNING,
			"%u replies to %s were dropped, since it is quiet and their pool is nearly "
			"empty: enlarge the pool, lower the window, or push long data.",
			shed, link->c->setup.peer);
}

/* Without a place to keep the source, a pull asks for it again. */
static void
take_ride(struct rdmsg_rpc *rpc, struct request *request, struct rte_mbuf *frame)
{
	struct rte_mbuf *last = frame;
	uint32_t before = frame->pkt_len - request->source_length;

	frame->pkt_len = before;
	for (frame->nb_segs = 1; before > last->data_len; last = last->next, frame->nb_segs++)
		before -= last->data_len;
	request->ride = rpc->free_rides;
	if (request->ride != NULL)
		rpc->free_rides = request->ride->next_free;
	else if (rpc->rides_used < RIDES)
		request->ride = &rpc->rides[rpc->rides_used++];
	if (request->ride != NULL)
		cursor_read(&(struct cursor){last, before}, request->ride->bytes,
			    request->source_length);
	else
		COUNT(rpc_ctx(rpc), bulk_rides_lost, 1);
	last->data_len = before;
	rte_pktmbuf_free(last->next);
	last->next = NULL;
}

static __rte_noinline const char *
read_options(struct link *link, struct request *request, uint8_t flags, struct rte_mbuf *frame)
{
	uint64_t time[2] = {0}, lengths[2] = {0};

	if ((flags & ~(RPC_TIMED | RPC_BULK | RPC_RIDES)) ||
	    ((flags & RPC_TIMED) && !frame_take_words(frame, time, RTE_DIM(time))) ||
	    ((flags & RPC_BULK) && !frame_take_words(frame, lengths, RTE_DIM(lengths))) ||
	    ((flags & RPC_RIDES) && lengths[0] > RTE_MIN(frame->pkt_len, (uint32_t)RPC_RIDE_MAX)))
		return "a call that is cut short, or has unknown flags";
	request->source_length = lengths[0];
	request->sink_length = lengths[1];
	if ((flags & RPC_RIDES) && lengths[0] > 0)
		take_ride(link->rpc, request, frame);
	if (flags & RPC_TIMED)
		request->deadline_ns = age_deadline(link, time[0], time[1]);
	return NULL;
}

const char *
request_on_call(struct link *link, struct rpc_header header, struct rte_mbuf *frame,
		struct rdmsg_rpc_event *event)
{
	struct rdmsg_rpc *rpc = link->rpc;
	uint32_t slot = rte_le_to_cpu_16(header.slot);
	struct request *request;
	const char *fault;

	if (unlikely(slot >= rpc->conf.window || link->requests[slot].state != REQUEST_FREE))
		return "a call beyond its window";
	request = &link->requests[slot];
	request_reset(request, link);
	fault = header.flags != 0 ? read_options(link, request, header.flags, frame) : NULL;
	if (unlikely(fault != NULL))
		return fault;
	request->header =
		(struct rpc_header){RPC_REPLY, 0, header.code, header.slot, header.serial};
	link->request_count++;
	if (link_takes_requests(link)) {
		hand_out(link, request, frame, rpc->input_ns, event);
		return NULL;
	}
	/* With no event, the frame is freed once. */
	rte_pktmbuf_refcnt_update(frame, 1);
	request->msg = frame;
	request->state = REQUEST_WAITING;
	list_append(&link->waiting, &request->due_node);
	list_append(&rpc->stuck, &link->stuck_node);
	return NULL;
}

/* A frame may have crossed its call's REPLY, and then finds the slot free. */
static bool
find_request(const struct link *link, struct rpc_header header, struct request **found)
{
	uint32_t slot = rte_le_to_cpu_16(header.slot);

	if (slot >= link->rpc->conf.window || link->requests[slot].header.serial != header.serial)
		return false;
	*found = link->requests[slot].state != REQUEST_FREE ? &link->requests[slot] : NULL;
	return true;
}

const char *
request_on_cancel(struct link *link, struct rpc_header header)
{
	struct request *request;

	if (!find_request(link, header, &request))
		return "a cancel of no call";
	if (request != NULL)
		cancel(link, request);
	return NULL;
}

const char *
request_on_pulled(struct link *link, struct rpc_header header, struct rte_mbuf *frame)
{
	struct request *request;
	uint64_t offset;

	if (!find_request(link, header, &request) || !frame_take_words(frame, &offset, 1))
		return "bulk data of no call";
	bulk_note_received(link, header, frame->pkt_len);
	if (request == NULL || request->cancelled) {
		COUNT(rpc_ctx(link->rpc), bulk_late_bytes, frame->pkt_len);
		return NULL;
	}
	if (request->transfer != TRANSFER_PULLING || offset != request->flow.offset ||
	    frame->pkt_len > request->flow.left)
		return "bulk data that was not pulled";
	bulk_scatter(frame, &request->buffer, request->flow.at);
	flow_advance(&request->flow, frame->pkt_len);
	if (request->flow.left == 0)
		request_end_transfer(request);
	return NULL;
}
