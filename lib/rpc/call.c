/* SPDX-License-Identifier: BSD-3-Clause */
/* A call's life at the caller: in the backlog, in a slot, and over, exactly once. */
#include "msg/memory/memory.h"
#include "rpc/link.h"

#define EXPIRIES_PER_POLL 64

_Static_assert(sizeof(struct rdmsg_call) == 256, "a call's size is fixed for ever");
/* The rest of the room is for later releases. */
_Static_assert(sizeof(struct call) <= sizeof(((struct rdmsg_call *)0)->internal), "it must fit");

static void
pin_pieces(const struct rdmsg_iov *pieces, unsigned int count, unsigned int stripe, bool pinned)
{
	for (const struct rdmsg_iov *piece = pieces; count > 0; piece++, count--) {
		if (piece->mem == NULL)
			continue;
		if (pinned)
			region_pin(region_pin_count(mem_region(piece->mem), stripe));
		else
			region_unpin(region_pin_count(mem_region(piece->mem), stripe));
	}
}

void
call_pin(struct rdmsg_call *call, bool pinned)
{
	unsigned int stripe = call_of(call)->pin_stripe;

	pin_pieces(call->source, call->source_count, stripe, pinned);
	pin_pieces(call->sink, call->sink_count, stripe, pinned);
}

static inline struct rpc_header
header_for(const struct slot *slot, enum rpc_kind kind)
{
	return (struct rpc_header){kind, .slot = rte_cpu_to_le_16(slot->id),
				   .serial = rte_cpu_to_le_16(slot->id >> 16)};
}

static inline uint32_t
id_in(struct rpc_header header)
{
	return rte_le_to_cpu_16(header.slot) | (uint32_t)rte_le_to_cpu_16(header.serial) << 16;
}

/* Sets what small.h has left unset. */
static void
widen(struct slot *slot)
{
	struct call *own;

	if (slot->state == SLOT_TAKEN)
		return;
	own = call_of(slot->call);
	if (slot->state == SLOT_SMALL) {
		own->deadline_ns = NO_DEADLINE;
		own->timer.link.next = NULL;
	}
	own->peer_handle = own->peer->handle;
	own->source_length = own->sink_length = 0;
	own->node.next = NULL;
	slot->state = SLOT_TAKEN;
}

/* From here on, nothing leads to the call's buffers. */
static inline void
fence(struct slot *slot)
{
	slot->call = NULL;
	list_remove(&slot->flow.node);
}

static inline void
let_go(struct rdmsg_call *call)
{
	struct call *own = call_of(call);

	if (unlikely(call->source_count + call->sink_count > 0))
		call_pin(call, false);
	wheel_cancel(&own->timer);
	own->peer->calls--;
	own->peer = NULL;
}

static void
send_back(struct rdmsg_rpc *rpc, struct rdmsg_call *call)
{
	struct call *own = call_of(call);

	list_append(own->queue != NULL ? &rpc->returning : &rpc->completed, &own->node);
}

static void
give_error(struct rdmsg_rpc *rpc, struct rdmsg_call *call, int error, unsigned int reason)
{
	call->outcome = error == ECANCELED   ? RDMSG_CALL_CANCELLED
			: error == ETIMEDOUT ? RDMSG_CALL_TIMED_OUT
					     : RDMSG_CALL_FAILED;
	call->error = error;
	call->reason = reason;
	rte_pktmbuf_free(call->request);
	call->request = NULL;
	COUNT(rpc_ctx(rpc), calls_cancelled, call->outcome == RDMSG_CALL_CANCELLED);
	COUNT(rpc_ctx(rpc), calls_timed_out, call->outcome == RDMSG_CALL_TIMED_OUT);
	COUNT(rpc_ctx(rpc), calls_failed, call->outcome == RDMSG_CALL_FAILED);
	send_back(rpc, call);
}

void
call_fail(struct rdmsg_rpc *rpc, struct rdmsg_call *call, int error, unsigned int reason)
{
	struct call *own = call_of(call);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no list yields a call twice */
	struct link *link = own->peer->link;

	if (link == NULL && error == ETIMEDOUT)
		reason = own->peer->reason;
	if (link != NULL && own->slot != NULL) {
		widen(own->slot);
		fence(own->slot);
		list_append(&link->cancels, &own->slot->cancel_node);
		link_wake(link);
	}
	list_remove(&own->node);
	let_go(call);
	give_error(rpc, call, error, reason);
}

void
call_refuse(struct rdmsg_rpc *rpc, struct rdmsg_call *call, int error)
{
	COUNT(rpc_ctx(rpc), calls, 1);
	call_pin(call, false);
	call_clear_results(call);
	give_error(rpc, call, error, 0);
}

/* A timeout may be far shorter than a tick, so one within this tick goes on `soon`. */
void
call_arm_deadline(struct rdmsg_rpc *rpc, struct call *own)
{
	if (own->deadline_ns >> TICK_SHIFT > rpc->deadlines.tick) {
		wheel_arm_for(&rpc->deadlines, &own->timer, own->deadline_ns);
		return;
	}
	wheel_cancel(&own->timer);
	list_append(&rpc->soon, &own->timer.link);
	rpc->soonest_ns = RTE_MIN(rpc->soonest_ns, own->deadline_ns);
}

void
call_expire_due(struct rdmsg_rpc *rpc)
{
	struct wheel *wheel = &rpc->deadlines;

	if (rpc_ctx(rpc)->now_ns >= rpc->soonest_ns) {
		list_splice(&wheel->due, &rpc->soon);
		rpc->soonest_ns = NO_DEADLINE;
	}
	for (unsigned int i = 0; i < EXPIRIES_PER_POLL && !list_is_empty(&wheel->due); i++) {
		struct rdmsg_call *call = CALL_AT(wheel->due.next, timer.link);
		struct call *own = call_of(call);

		if (rpc_ctx(rpc)->now_ns >= own->deadline_ns)
			call_fail(rpc, call, ETIMEDOUT, 0);
		else
			call_arm_deadline(rpc, own);
	}
}

/* The header, the request and the source, copied into one message. */
static bool
stage_with_source(struct link *link, struct rdmsg_call *call, struct rpc_header header,
		  const uint64_t *words, unsigned int count)
{
	uint32_t length = call_of(call)->source_length;
	struct rte_mbuf *frame = link_alloc(link, frame_header_length(count) +
							  payload_length(call->request) + length);
	struct cursor to = {frame, frame_header_length(count)};

	if (frame == NULL)
		return false;
	header.flags |= RPC_RIDES;
	frame_write(rte_pktmbuf_mtod(frame, uint8_t *), header, words, count);
	for (const struct rte_mbuf *from = call->request; from != NULL; from = from->next)
		cursor_write(&to, rte_pktmbuf_mtod(from, const uint8_t *), from->data_len);
	bulk_gather(&to, call->source, 0, length);
	link->stage[link->staged++] = frame;
	rte_pktmbuf_free(call->request);
	return true;
}

/* Returns 0, -EAGAIN, or the error with which the call ends. */
static int
stage(struct link *link, struct rdmsg_call *call, struct rpc_header header, uint64_t now_ns)
{
	const struct call *own = call_of(call);
	uint64_t words[RPC_MAX_WORDS], length = payload_length(call->request);
	unsigned int count = 0;
	bool rides;

	if (own->deadline_ns != NO_DEADLINE) {
		if (now_ns >= own->deadline_ns)
			return -ETIMEDOUT;
		header.flags |= RPC_TIMED;
		words[count++] = now_ns;
		words[count++] = own->deadline_ns - now_ns;
	}
	if ((own->source_length | own->sink_length) != 0) {
		header.flags |= RPC_BULK;
		words[count++] = own->source_length;
		words[count++] = own->sink_length;
	}
	if (frame_header_length(count) + length > link->max_message)
		return -EMSGSIZE;
	rides = own->source_length > 0 && RTE_MAX(own->source_length, length) <= RPC_RIDE_MAX &&
		frame_header_length(count) + length + own->source_length <= link->max_message;
	/* A pool that is too small for the whole leaves the source to be pulled. */
	if (rides && stage_with_source(link, call, header, words, count))
		return 0;
	return link_send(link, header, words, count, call->request) ? 0 : -EAGAIN;
}

static inline struct slot *
next_slot(struct link *link)
{
	if (link->free_slots == NULL && link->slots_used < link->slot_count) {
		link->free_slots = &link->slots[link->slots_used];
		link->free_slots->id = link->slots_used++;
	}
	return link->free_slots;
}

/* Returns false if it must wait. It does while there is no path, so that it can still be unsent. */
static bool
try_to_send(struct link *link, struct rdmsg_call *call, uint64_t now_ns)
{
	struct call *own = call_of(call);
	struct slot *slot = next_slot(link);
	struct rpc_header header;
	int rc;

	if (unlikely(slot == NULL || link->c->resume.interrupted || !link_has_room(link)))
		return false;
	header = header_for(slot, RPC_CALL);
	header.code = rte_cpu_to_le_16(call->method);
	rc = stage(link, call, header, now_ns);
	if (unlikely(rc != 0)) {
		if (rc != -EAGAIN)
			call_fail(link->rpc, call, -rc, 0);
		return rc != -EAGAIN;
	}
	link->free_slots = slot->next_free;
	slot->state = SLOT_TAKEN;
	slot->call = call;
	own->slot = slot;
	list_remove(&own->node);
	call->request = NULL;
	call->may_have_run = true;
	return true;
}

void
call_begin(struct rdmsg_rpc *rpc, struct peer *peer, struct rdmsg_call *call, uint64_t now_ns)
{
	struct call *own = call_of(call);

	call_clear_results(call);
	own->peer = peer;
	own->peer_handle = peer->handle;
	own->slot = NULL;
	own->node.next = own->timer.link.next = NULL;
	peer->calls++;
	COUNT(rpc_ctx(rpc), calls, 1);
	if (own->deadline_ns != NO_DEADLINE)
		call_arm_deadline(rpc, own);
	if (unlikely(peer->link == NULL || !list_is_empty(&peer->backlog)) ||
	    !try_to_send(peer->link, call, now_ns))
		list_append(&peer->backlog, &own->node);
}

void
call_send_due(struct link *link)
{
	const struct list *backlog = &link->peer->backlog;
	unsigned int sent = 0;

	for (; sent < STAGE && !list_is_empty(&link->cancels); sent++) {
		struct slot *slot = LIST_FRONT(&link->cancels, struct slot, cancel_node);

		if (!link_has_room(link) ||
		    !link_send(link, header_for(slot, RPC_CANCEL), NULL, 0, NULL))
			return;
		list_remove(&slot->cancel_node);
	}
	for (; sent < STAGE && !list_is_empty(backlog); sent++)
		if (!try_to_send(link, CALL_AT(backlog->next, node), rpc_ctx(link->rpc)->now_ns))
			return;
	if (sent == STAGE)
		link_wake(link);
}

void
call_fail_sent(struct link *link, int error, unsigned int reason)
{
	for (uint32_t i = 0; i < link->slots_used; i++)
		if (link->slots[i].call != NULL)
			call_fail(link->rpc, link->slots[i].call, error, reason);
}

void
call_fail_staged(struct link *link, int error, unsigned int reason)
{
	for (uint32_t i = 0; i < link->staged; i++) {
		struct rpc_header header;
		struct rdmsg_call *call;

		memcpy(&header, rte_pktmbuf_mtod(link->stage[i], const void *), sizeof(header));
		call = header.kind == RPC_CALL ? link->slots[rte_le_to_cpu_16(header.slot)].call
					       : NULL;
		if (call != NULL) {
			call->may_have_run = false;
			call_fail(link->rpc, call, error, reason);
		}
		rte_pktmbuf_free(link->stage[i]);
	}
	link_clear_stage(link);
}

static struct slot *
find_slot(const struct link *link, struct rpc_header header)
{
	uint32_t index = rte_le_to_cpu_16(header.slot);
	struct slot *slot = index < link->slots_used ? &link->slots[index] : NULL;

	if (slot == NULL || slot->state == SLOT_FREE || slot->id != id_in(header))
		return NULL;
	widen(slot);
	return slot;
}

static __rte_noinline const char *
name_stray_reply(const struct link *link, struct rpc_header header)
{
	uint32_t index = rte_le_to_cpu_16(header.slot);

	if (header.flags >= RPC_VERDICTS)
		return "a reply with an unknown verdict";
	return index < link->slots_used && link->slots[index].id - id_in(header) == 1 << 16
		       ? "a second reply to a call"
		       : "a reply to no call";
}

static __rte_noinline void
take_verdict(struct rdmsg_rpc *rpc, struct rdmsg_call *call, enum rpc_verdict verdict)
{
	call->may_have_run = verdict < RPC_UNKNOWN_METHOD || verdict > RPC_CLOSING;
	if (verdict == RPC_UNKNOWN_METHOD)
		give_error(rpc, call, ENOSYS, 0);
	else if (verdict == RPC_EXPIRED || verdict == RPC_LATE)
		give_error(rpc, call, ETIMEDOUT, 0);
	else if (verdict == RPC_SHED)
		give_error(rpc, call, ENOBUFS, 0);
	else
		give_error(rpc, call, ECONNABORTED, RDMSG_REASON_FINISHED);
}

const char *
call_on_reply(struct link *link, struct rpc_header header, struct rte_mbuf *frame,
	      struct rdmsg_call **done)
{
	struct slot *slot = find_slot(link, header);
	struct rdmsg_call *call;

	if (unlikely(slot == NULL || header.flags >= RPC_VERDICTS))
		return name_stray_reply(link, header);
	call = slot->call;
	fence(slot);
	list_remove(&slot->cancel_node);
	slot_free(slot, &link->free_slots);
	if (unlikely(!list_is_empty(&link->peer->backlog)))
		link_wake(link);
	if (unlikely(call == NULL))
		return NULL;
	let_go(call);
	if (unlikely(header.flags != RPC_REPLIED)) {
		take_verdict(link->rpc, call, header.flags);
		return NULL;
	}
	call->outcome = RDMSG_CALL_REPLIED;
	call->status = rte_le_to_cpu_16(header.code);
	call->reply = frame;
	*done = call;
	return NULL;
}

const char *
call_on_pull(struct link *link, struct rpc_header header, struct rte_mbuf *frame)
{
	struct slot *slot = find_slot(link, header);
	uint64_t range[2];

	if (slot == NULL || !frame_take_words(frame, range, RTE_DIM(range)))
		return "a pull from no call";
	if (slot->call == NULL)
		return NULL;
	if (list_is_linked(&slot->flow.node))
		return "a second pull from a call at once";
	if (range[1] == 0 || !range_fits(range[0], range[1], call_of(slot->call)->source_length))
		return "a pull from beyond a call's source";
	slot->flow = (struct flow){.header = header_for(slot, RPC_PULLED),
				   .pieces = slot->call->source,
				   .at = range[0],
				   .offset = range[0],
				   .left = range[1]};
	bulk_add_flow(link, &slot->flow);
	return NULL;
}

const char *
call_on_pushed(struct link *link, struct rpc_header header, struct rte_mbuf *frame)
{
	struct slot *slot = find_slot(link, header);
	uint64_t offset;

	if (slot == NULL || !frame_take_words(frame, &offset, 1))
		return "a push to no call";
	bulk_note_received(link, header, frame->pkt_len);
	if (slot->call == NULL) {
		COUNT(rpc_ctx(link->rpc), bulk_late_bytes, frame->pkt_len);
		return NULL;
	}
	if (!range_fits(offset, frame->pkt_len, call_of(slot->call)->sink_length))
		return "a push beyond a call's sink";
	bulk_scatter(frame, slot->call->sink, offset);
	slot->call->pushed += frame->pkt_len;
	return NULL;
}
