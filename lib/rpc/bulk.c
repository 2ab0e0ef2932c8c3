/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends bulk data in frames, the flows taking turns. Whatever is on its way delays a small call, so
 * a window keeps that to what the link needs to stay busy: it follows the delay of the ACKs.
 */
#include "rpc/link.h"

#define FRAME_BYTES (32u * 1024)
#define LEAST_WINDOW (UINT64_C(64) * 1024)
#define MOST_WINDOW (UINT64_C(16) * 1024 * 1024)
#define ACKS_PER_WINDOW 4
#define TOLERATED_NS (8 * RDMSG_MICROSECOND)

void
bulk_init(struct bulk *bulk)
{
	list_init(&bulk->lead);
	list_init(&bulk->flows);
	bulk->window = 2 * LEAST_WINDOW;
	bulk->least_delay_ns = RDMSG_NEVER;
}

void
bulk_add_flow(struct link *link, struct flow *flow)
{
	list_append(&link->bulk.flows, &flow->node);
	link_wake(link);
}

/* Steps over the list's next run of bytes, of at most `most`. It must have some left. */
static struct rdmsg_sge
pieces_take(const struct rdmsg_iov **piece, uint64_t *at, uint32_t most)
{
	struct rdmsg_sge run = {0};

	for (; *at >= (*piece)->length; ++*piece)
		*at -= (*piece)->length;
	run.addr = (uintptr_t)(*piece)->addr + *at;
	run.length = RTE_MIN((*piece)->length - *at, (uint64_t)most);
	*at += run.length;
	return run;
}

void
bulk_gather(struct cursor *to, const struct rdmsg_iov *pieces, uint64_t at, uint32_t length)
{
	while (length > 0) {
		struct rdmsg_sge run = pieces_take(&pieces, &at, length);

		cursor_write(to, sge_bytes(&run), run.length);
		length -= run.length;
	}
}

void
bulk_scatter(const struct rte_mbuf *from, const struct rdmsg_iov *pieces, uint64_t at)
{
	struct cursor cursor = {from};

	for (uint32_t length = from->pkt_len; length > 0;) {
		struct rdmsg_sge run = pieces_take(&pieces, &at, length);

		cursor_read(&cursor, sge_bytes(&run), run.length);
		length -= run.length;
	}
}

/* A frame must not need more than a small pool can ever give. */
static uint32_t
longest_frame(const struct link *link)
{
	const struct worker_ctx *ctx = rpc_ctx(link->rpc);
	uint64_t of_pool = (uint64_t)pool_share(ctx) * tx_pool_room(ctx);

	return RTE_MIN(of_pool, (uint64_t)RTE_MIN(link->max_message, FRAME_BYTES));
}

static uint8_t
count_sent(struct bulk *bulk, uint32_t length, uint64_t now_ns)
{
	bulk->sent += length;
	if (bulk->sent - bulk->asked < bulk->window / ACKS_PER_WINDOW)
		return 0;
	bulk->asked = bulk->sent;
	if (bulk->timed == 0) {
		bulk->timed = bulk->sent;
		bulk->timed_ns = now_ns;
	}
	return RPC_WANTS_ACK;
}

bool
bulk_has_flows(const struct bulk *bulk)
{
	return !list_is_empty(&bulk->lead) || !list_is_empty(&bulk->flows);
}

/* With equal turns alone, long flows would all end late, and under overload all miss a deadline. */
static struct list *
next_turn(struct bulk *bulk)
{
	if (list_is_empty(&bulk->lead)) {
		struct list *node = bulk->flows.next;

		list_remove(node);
		list_append(&bulk->lead, node);
	}
	return bulk->was_lead && !list_is_empty(&bulk->flows) ? &bulk->flows : &bulk->lead;
}

struct flow *
bulk_send(struct link *link, uint32_t *quota)
{
	const uint32_t header_length = frame_header_length(1);
	struct worker_ctx *ctx = rpc_ctx(link->rpc);
	struct bulk *bulk = &link->bulk;
	struct rte_mbuf *frame;
	struct list *turn;
	struct flow *flow;
	uint32_t length;

	if (!bulk_has_flows(bulk) || !link_has_room(link))
		return NULL;
	if (bulk->sent - bulk->acked >= bulk->window) {
		bulk->was_full = true;
		return NULL;
	}
	if (*quota == 0) {
		list_append(&link->rpc->bulky, &link->bulky_node);
		return NULL;
	}
	turn = next_turn(bulk);
	flow = LIST_FRONT(turn, struct flow, node);
	length = RTE_MIN(flow->left, (uint64_t)longest_frame(link) - header_length);
	while ((frame = link_alloc(link, header_length + length)) == NULL) {
		if (link_holds_frames(link) || header_length + length <= tx_pool_room(ctx))
			return NULL;
		length /= 2;
	}
	flow->header.flags = count_sent(bulk, length, ctx->now_ns);
	frame_write(rte_pktmbuf_mtod(frame, uint8_t *), flow->header, &flow->offset, 1);
	bulk_gather(&(struct cursor){frame, header_length}, flow->pieces, flow->at, length);
	link->stage[link->staged++] = frame;
	link_flush(link);
	COUNT(ctx, bulk_tx_bytes, length);
	*quota -= RTE_MIN(*quota, RTE_MAX(length, FRAME_BYTES / 16));
	flow_advance(flow, length);
	list_remove(&flow->node);
	if (flow->left > 0)
		list_append(turn, &flow->node);
	bulk->was_lead = turn == &bulk->lead && flow->left > 0;
	return flow;
}

void
bulk_note_received(struct link *link, struct rpc_header header, uint32_t length)
{
	COUNT(rpc_ctx(link->rpc), bulk_rx_bytes, length);
	link->bulk.received += length;
	if (header.flags & RPC_WANTS_ACK) {
		link->bulk.owes_ack = true;
		link_wake(link);
	}
}

void
bulk_send_ack(struct link *link)
{
	if (link->bulk.owes_ack && link_has_room(link))
		link->bulk.owes_ack = !link_send(link, (struct rpc_header){RPC_ACK},
						 &link->bulk.received, 1, NULL);
}

static void
adapt_window(struct bulk *bulk, uint64_t delay_ns)
{
	uint64_t least_ns;

	/* The least window queues nothing, so the way itself may have become longer. */
	if (delay_ns < bulk->least_delay_ns)
		bulk->least_delay_ns = delay_ns;
	else if (bulk->window == LEAST_WINDOW)
		bulk->least_delay_ns +=
			RTE_MIN(delay_ns - bulk->least_delay_ns, bulk->least_delay_ns / 4 + 1);
	least_ns = bulk->least_delay_ns;
	if (delay_ns > 2 * (least_ns + TOLERATED_NS))
		bulk->window = RTE_MAX(bulk->window - bulk->window / 4, LEAST_WINDOW);
	else if (bulk->was_full && delay_ns < least_ns + least_ns / 2 + TOLERATED_NS)
		bulk->window = RTE_MIN(bulk->window + bulk->window / 4, MOST_WINDOW);
	bulk->was_full = false;
	bulk->timed = 0;
}

const char *
bulk_on_ack(struct link *link, struct rte_mbuf *frame)
{
	struct bulk *bulk = &link->bulk;
	uint64_t acked;

	if (!frame_take_words(frame, &acked, 1) || acked < bulk->acked || acked > bulk->sent)
		return "an acknowledgement of bulk data that was not sent";
	bulk->acked = acked;
	if (bulk->timed != 0 && acked >= bulk->timed)
		adapt_window(bulk, rpc_ctx(link->rpc)->now_ns - bulk->timed_ns);
	if (bulk_has_flows(bulk))
		link_wake(link);
	return NULL;
}
