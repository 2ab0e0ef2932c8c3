/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The four steps of a small call, each for a run of them on one link: one with no bulk data or
 * queue, whose request and reply are one mbuf each. They do just what the general steps do for such
 * a call, in under half of the instructions, and stop at the first that is anything else.
 * Each returns how many it has dealt with. A frame that is taken gives one event.
 */
#ifndef RDMSG_RPC_SMALL_H
#define RDMSG_RPC_SMALL_H

#include "rpc/link.h"

#define HEADER sizeof(struct rpc_header)

/* A header in a register, since one that is put together in memory is slow to load. */
#define CODE_SHIFT 16
#define ID_SHIFT 32
#define KIND_AND_FLAGS 0xffff
#define TIMED (RPC_TIMED << 8)
#define TIME (2 * sizeof(uint64_t)) /* the words of such a call */

static inline bool
can_send(const struct link *link)
{
	return !link->blocked && link->c->tx.open && !link->c->resume.interrupted;
}

static inline bool
takes_header(const struct rte_mbuf *msg, uint32_t longest)
{
	return likely(msg != NULL && msg->nb_segs == 1 && msg->next == NULL &&
		      rte_mbuf_refcnt_read(msg) == 1 && RTE_MBUF_DIRECT(msg) &&
		      msg->data_off >= HEADER && msg->pkt_len == msg->data_len &&
		      msg->pkt_len <= longest);
}

/* A word that follows the header is put in the same way, and sooner. */
static inline void
put_header(struct rte_mbuf *msg, uint64_t header)
{
	uint16_t offset = msg->data_off - HEADER;
	uint32_t length = msg->pkt_len + HEADER;

	msg->data_off = offset;
	msg->data_len = msg->pkt_len = length;
	header = rte_cpu_to_le_64(header);
	memcpy((char *)msg->buf_addr + offset, &header, HEADER);
}

/* Returns 0 unless it is a frame of this connection, with all of its header in one segment. */
static inline uint64_t
peek_header(const struct rte_mbuf *msg, int conn_offset, rdmsg_conn_t conn)
{
	uint64_t header;

	if (unlikely(*RTE_MBUF_DYNFIELD(msg, conn_offset, const rdmsg_conn_t *) != conn ||
		     msg->data_len < HEADER))
		return 0;
	memcpy(&header, rte_pktmbuf_mtod(msg, const void *), HEADER);
	return rte_le_to_cpu_64(header);
}

static inline void
drop_front(struct rte_mbuf *msg, uint16_t length)
{
	msg->data_off += length;
	msg->data_len -= length;
	msg->pkt_len -= length;
}

/* Puts the words before a request, and starts the timer. *now_ns is 0 until it has been read. */
static inline bool
put_time(struct link *link, struct rdmsg_call *call, uint64_t *now_ns)
{
	struct rte_mbuf *msg = call->request;
	struct call *own = call_of(call);

	if (msg->data_off < HEADER + TIME || HEADER + TIME + msg->pkt_len > link->max_message ||
	    call->timeout_ns > RDMSG_NEVER)
		return false;
	*now_ns = *now_ns != 0 ? *now_ns : engine_now_ns(link->rpc->w->engine);
	put_header(msg, call->timeout_ns);
	put_header(msg, *now_ns);
	own->deadline_ns = call_deadline(call, *now_ns);
	own->timer.link.next = NULL;
	call_arm_deadline(link->rpc, own);
	return true;
}

/* Takes the words off a call, unless it is short of them or has expired. */
static inline bool
take_time(struct link *link, struct rte_mbuf *msg, uint64_t *deadline_ns)
{
	rte_le64_t words[2];

	if (msg->data_len < HEADER + TIME)
		return false;
	memcpy(words, rte_pktmbuf_mtod_offset(msg, const void *, HEADER), TIME);
	*deadline_ns = age_deadline(link, rte_le_to_cpu_64(words[0]), rte_le_to_cpu_64(words[1]));
	if (*deadline_ns <= link->rpc->input_ns)
		return false;
	drop_front(msg, TIME);
	return true;
}

static __rte_always_inline unsigned int
small_send_calls(struct peer *peer, struct rdmsg_call *const *calls, unsigned int n,
		 uint64_t *now_ns)
{
	struct link *link = peer->link;
	struct rte_mbuf **stage = &link->stage[link->staged];
	const uint32_t longest = link->max_message - HEADER;
	const rdmsg_peer_t handle = peer->handle;
	struct slot *slot = link->free_slots;
	unsigned int i;

	if (unlikely(!can_send(link) || !list_is_empty(&peer->backlog)))
		return 0;
	n = RTE_MIN(n, link_stage_room(link));
	n = RTE_MIN(n, link->rpc->conf.max_calls - peer->calls);
	for (i = 0; i < n && likely(slot != NULL); i++, slot = slot->next_free) {
		struct rdmsg_call *call = calls[i];
		struct rte_mbuf *msg = call->request;
		struct call *own = call_of(call);
		bool timed = call->timeout_ns != 0;

		if (unlikely(call->peer != handle || own->self == call ||
			     (call->source_count | call->sink_count) != 0) ||
		    !takes_header(msg, longest) || (timed && !put_time(link, call, now_ns)))
			break;
		put_header(msg, RPC_CALL | (timed ? TIMED : 0) |
					(uint64_t)call->method << CODE_SHIFT |
					(uint64_t)slot->id << ID_SHIFT);
		stage[i] = msg;
		slot->call = call;
		slot->state = timed ? SLOT_TIMED : SLOT_SMALL;
		call->request = NULL;
		call_clear_results(call);
		call->may_have_run = true;
		own->self = call;
		own->peer = peer;
		own->slot = slot;
		own->queue = NULL;
	}
	link->free_slots = slot;
	link->staged += i;
	peer->calls += i;
	COUNT(rpc_ctx(link->rpc), calls, i);
	return i;
}

static __rte_always_inline unsigned int
small_take_calls(struct link *link, struct rte_mbuf *const *msgs, unsigned int n,
		 struct rdmsg_rpc_event *events)
{
	struct rdmsg_rpc *rpc = link->rpc;
	const uint64_t mark = REQUEST_MARK | link->index << REQUEST_LINK_SHIFT;
	const uint64_t peer = link->peer_handle, user = link->peer->user, conn = link->conn;
	const int conn_offset = rdmsg_conn_dynfield_offset;
	const uint32_t window = rpc->conf.window;
	struct request *requests = link->requests;
	uint64_t serial = rpc->serial;
	unsigned int i;

	for (i = 0; i < n; i++) {
		struct rte_mbuf *msg = msgs[i];
		uint64_t header = peek_header(msg, conn_offset, conn);
		uint64_t deadline_ns = NO_DEADLINE;
		uint16_t method = header >> CODE_SHIFT, slot = header >> ID_SHIFT;
		struct request *request;

		if (unlikely((header & KIND_AND_FLAGS & ~TIMED) != RPC_CALL || slot >= window ||
			     requests[slot].state != REQUEST_FREE || !rpc_serves(rpc, method)) ||
		    ((header & TIMED) && !take_time(link, msg, &deadline_ns)))
			break;
		drop_front(msg, HEADER);
		request = &requests[slot];
		request_reset(request, link);
		request->deadline_ns = deadline_ns;
		request->state = REQUEST_HELD;
		request->handle = ++serial << REQUEST_SERIAL_SHIFT | mark | slot;
		header = rte_cpu_to_le_64(header >> ID_SHIFT << ID_SHIFT | RPC_REPLY);
		memcpy(&request->header, &header, HEADER);
		events[i] = (struct rdmsg_rpc_event){
			RDMSG_RPC_REQUEST,	    method,    .peer = peer, .user = user,
			.request = request->handle, .msg = msg};
	}
	rpc->serial = serial;
	link->request_count += i;
	COUNT(rpc_ctx(rpc), requests, i);
	return i;
}

static __rte_always_inline unsigned int
small_send_replies(struct link *link, const struct rdmsg_reply *replies, unsigned int n)
{
	struct rte_mbuf **stage = &link->stage[link->staged];
	const uint32_t longest = link->max_message - HEADER, window = link->rpc->conf.window;
	struct request *requests = link->requests;
	unsigned int i;

	if (unlikely(!can_send(link)))
		return 0;
	n = RTE_MIN(n, link_stage_room(link));
	for (i = 0; i < n; i++) {
		rdmsg_request_t handle = replies[i].request;
		uint32_t slot = handle % RDMSG_RPC_WINDOW_MAX;
		struct rte_mbuf *msg = replies[i].msg;
		struct request *request;
		uint64_t header;

		if (unlikely(slot >= window || handle == 0))
			break;
		request = &requests[slot];
		if (unlikely(request->handle != handle || request->cancelled ||
			     request->transfer != TRANSFER_NONE || request->source_length != 0) ||
		    !takes_header(msg, longest))
			break;
		memcpy(&header, &request->header, HEADER);
		put_header(msg,
			   rte_le_to_cpu_64(header) | (uint64_t)replies[i].status << CODE_SHIFT);
		stage[i] = msg;
		request->handle = 0;
		request->state = REQUEST_FREE;
	}
	link->staged += i;
	link->request_count -= i;
	return i;
}

static __rte_always_inline unsigned int
small_take_replies(struct link *link, struct rte_mbuf *const *msgs, unsigned int n,
		   struct rdmsg_rpc_event *events)
{
	const uint64_t peer = link->peer_handle, conn = link->conn;
	const int conn_offset = rdmsg_conn_dynfield_offset;
	struct slot *slots = link->slots, *free_slots = link->free_slots;
	const uint32_t used = link->slots_used;
	unsigned int i;

	for (i = 0; i < n; i++) {
		struct rte_mbuf *msg = msgs[i];
		uint64_t header = peek_header(msg, conn_offset, conn);
		uint32_t id = header >> ID_SHIFT;
		struct rdmsg_call *call;
		struct slot *slot;

		if (unlikely((header & KIND_AND_FLAGS) != RPC_REPLY || (uint16_t)id >= used))
			break;
		slot = &slots[(uint16_t)id];
		if (unlikely(slot->id != id ||
			     (slot->state != SLOT_SMALL && slot->state != SLOT_TIMED)))
			break;
		drop_front(msg, HEADER);
		call = slot->call;
		if (slot->state == SLOT_TIMED)
			wheel_cancel(&call_of(call)->timer);
		slot->call = NULL;
		slot_free(slot, &free_slots);
		call->outcome = RDMSG_CALL_REPLIED;
		call->status = header >> CODE_SHIFT;
		call->reply = msg;
		call_of(call)->self = NULL;
		events[i] = (struct rdmsg_rpc_event){RDMSG_RPC_COMPLETED, .peer = peer,
						     .user = call->user, .call = call};
	}
	link->free_slots = free_slots;
	link->peer->calls -= i;
	if (unlikely(!list_is_empty(&link->peer->backlog)))
		link_wake(link);
	return i;
}

#endif
