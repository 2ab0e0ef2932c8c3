/* SPDX-License-Identifier: BSD-3-Clause */
/* A link's memory, and the mbufs that its frames travel in. */
#include "rpc/link.h"

/* Within a host a burst costs little, and shorter ones let the two ends work at the same time. */
void
link_fit_burst(struct link *link)
{
	const struct device *device = &link->rpc->w->engine->devices[link->c->path->group->device];

	link->burst = device->rank == RDMSG_RANK_MEMORY ? STAGE / 2 : STAGE;
}

struct link *
link_create(struct rdmsg_rpc *rpc, struct peer *peer, uint32_t slots, uint32_t max_message)
{
	size_t requests_size = rpc->conf.window * sizeof(struct request);
	/* Slots are taken from the front, so the pages behind are seldom touched. */
	struct link *link = calloc(1, sizeof(*link) + RTE_CACHE_LINE_SIZE + requests_size +
					      slots * sizeof(struct slot));
	int index = link != NULL ? table_add(&rpc->links, link) : -1;

	if (index < 0) {
		free(link);
		return NULL;
	}
	link->rpc = rpc;
	link->peer = peer;
	link->peer_handle = peer->handle;
	link->conn = peer->conn;
	link->c = conn_by_handle(rpc->w, peer->conn);
	link->index = index;
	link->max_message = max_message;
	link->requests = RTE_PTR_ALIGN((void *)(link + 1), RTE_CACHE_LINE_SIZE);
	link->slots = RTE_PTR_ADD(link->requests, requests_size);
	link->slot_count = slots;
	link_fit_burst(link);
	list_init(&link->cancels);
	list_init(&link->due);
	list_init(&link->waiting);
	return link;
}

void
link_free(struct link *link)
{
	link->rpc->links.items[link->index] = NULL;
	free(link);
}

void
link_keep_unsent(struct link *link, uint32_t sent)
{
	link->staged -= sent;
	memmove(link->stage, link->stage + sent, link->staged * sizeof(struct rte_mbuf *));
	link->blocked = true;
}

/* What the engine may need of the tx_pool, to copy a frame, to send a fragment and to receive. */
static uint32_t
engine_reserve(const struct worker_ctx *ctx)
{
	const struct limits *limits = &ctx->limits;
	uint32_t posted = ctx->counters.rx_posted;
	uint32_t copies =
		limits->copy_always ? pieces_of(limits->max_message, limits->buffer_size) : 0;

	if (ctx->tx_pool != ctx->rx.pool)
		return copies + 1;
	/* A device with queues may yet post all that was planned for it. */
	if (posted > 0)
		return limits->rx_pool_claim - RTE_MIN(posted, limits->rx_pool_claim);
	return copies + 1 + limits->max_fragments;
}

/* What frames may take without a look at the pool. */
static uint32_t
sure_share(const struct worker_ctx *ctx)
{
	uint32_t unclaimed =
		ctx->tx_pool->size - (ctx->tx_pool == ctx->rx.pool ? ctx->limits.rx_pool_claim : 0);

	return RTE_MIN(pool_share(ctx), RTE_MAX(unclaimed, 1u));
}

/*
 * Beyond a small share of the pool, frames leave the engine its reserve, or they could never go.
 * Stalled peers keep their frames, so the last quarter of the rest is for links that hold none, and
 * those take only an eighth of what is left.
 */
static bool
may_take(const struct link *link, uint32_t length)
{
	const struct worker_ctx *ctx = rpc_ctx(link->rpc);
	uint32_t size = ctx->tx_pool->size, reserve, spare;
	uint32_t mbufs = pieces_of(length, tx_pool_room(ctx));
	uint64_t held = ctx->counters.tx_mbufs + link->rpc->staged_mbufs + mbufs;
	bool holds_some = link_holds_frames(link);

	if (likely(held <= sure_share(ctx) >> holds_some))
		return true;
	reserve = RTE_MIN(engine_reserve(ctx), size);
	spare = RTE_MAX(rte_mempool_avail_count(ctx->tx_pool), reserve) - reserve;
	return spare >= mbufs + (size - reserve) / 4 || (!holds_some && mbufs <= (spare + 7) / 8);
}

struct rte_mbuf *
link_alloc(struct link *link, uint32_t length)
{
	struct rdmsg_worker *w = link->rpc->w;
	struct rte_mbuf *chain = NULL;

	if (may_take(link, length))
		chain = rdmsg_tx_alloc(w, link->conn, w->ctx.tx_pool, length);
	if (chain == NULL) {
		COUNT(&w->ctx, stalls_pool, 1);
		list_append(&link->rpc->starved, &link->starved_node);
		return NULL;
	}
	link->staged_mbufs += chain->nb_segs;
	link->rpc->staged_mbufs += chain->nb_segs;
	return chain;
}

/* Not rte_pktmbuf_chain(), which writes to the payload: others may be using that. */
struct rte_mbuf *
link_chain_header(struct link *link, struct rte_mbuf *payload, uint32_t length)
{
	struct rte_mbuf *header = link_alloc(link, length);

	if (header != NULL && payload != NULL) {
		header->next = payload;
		header->nb_segs += payload->nb_segs;
		header->pkt_len += payload->pkt_len;
	}
	return header;
}

bool
frame_take(struct rte_mbuf *frame, void *to, uint32_t length)
{
	if (frame->pkt_len < length)
		return false;
	cursor_read(&(struct cursor){frame}, to, length);
	frame->pkt_len -= length;
	for (struct rte_mbuf *segment = frame; length > 0; segment = segment->next) {
		uint16_t part = RTE_MIN(length, segment->data_len);

		segment->data_off += part;
		segment->data_len -= part;
		length -= part;
	}
	return true;
}

bool
frame_take_words(struct rte_mbuf *frame, uint64_t *words, unsigned int count)
{
	if (!frame_take(frame, words, count * sizeof(*words)))
		return false;
	for (unsigned int i = 0; i < count; i++)
		words[i] = rte_le_to_cpu_64(words[i]);
	return true;
}
