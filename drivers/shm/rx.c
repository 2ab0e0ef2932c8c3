/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Messages stay in the ring until the application asks for them. Only then does each get an mbuf,
 * which is likely to be in the cache, and its one copy. Whatever the ring holds is the peer's to
 * change at any time, so each value is copied out and then checked.
 */
#include <rte_atomic.h>

#include "borrow.h"
#include "heat.h"
#include "path/batch.h"

/* What a message takes of the quota beside its bytes, since the application spends time on each. */
#define MESSAGE_COST 4096
/* Bytes in place that take the application about as long to read as one takes to copy and read. */
#define READ_PER_COPIED 2

/* One call's messages. */
struct burst {
	struct rte_mbuf **msgs;
	uint32_t count;
	uint32_t room;
	uint32_t moved;
	bool borrowed;
	uint64_t bytes;
};

void
shm_rx_reset(struct shm_path *p)
{
	const struct worker_ctx *ctx = path_ctx(&p->base);
	uint32_t longest = RTE_MIN(ctx->limits.rx_buffer_size, p->in.max_payload);

	/* Longer ones go through fill(), which times the load for distance.c. */
	longest = RTE_MIN(longest, SHM_PAGE - 1U);
	p->rx = (struct shm_rx){.longest_single = RTE_MIN(longest, p->base.terms.max_message)};
}

static void
end_stream(struct shm_path *p)
{
	assembly_drop(&p->rx.message, &p->base);
	p->rx = (struct shm_rx){.ended = true};
}

/* Returns false, as a handler does for a record that it cannot take. */
static bool
refuse(struct shm_path *p, const char *what)
{
	shm_fail_protocol(p, what);
	end_stream(p);
	return false;
}

static void
publish(struct shm_path *p)
{
	if (likely(shm_is_live(p))) {
		if (p->in_place.arena != NULL)
			shm_in_place_return(p);
		__atomic_store_n(&p->in.ring->copied, p->in.count + p->rx.unacked,
				 __ATOMIC_RELEASE);
		shm_reader_publish(&p->in);
		shm_announce_progress(p);
	}
}

void
shm_rx_tell(struct shm_path *p)
{
	p->in.count += p->rx.unacked;
	p->rx.unacked = 0;
	publish(p);
}

static __rte_noinline void
note_drained(struct shm_path *p)
{
	bool finished = p->peer_flags & PATH_FINISH;

	if (finished && p->rx.message.first != NULL)
		refuse(p, "a finish in the middle of a message");
	else if (finished && !p->rx.ended)
		path_note_flags(&p->base, PATH_FINISH);
	if (p->base.state > PATH_FAILED || p->base.state == PATH_IDLE)
		end_stream(p);
}

/* Passes over a rewind, which is no message. */
static inline bool
has_record(struct shm_path *p)
{
	uint64_t rewind = (uint64_t)shm_stamp(p->in.tail) << 32 | SHM_RECORD_REWIND << 24;

	if (unlikely(shm_reader_header(&p->in) == rewind)) {
		shm_reader_rewind(&p->in);
		publish(p);
	}
	return shm_reader_has_record(&p->in) &&
	       (likely(p->base.state == PATH_UP) || p->rx.stop_at == 0 ||
		count_after(p->rx.stop_at, p->in.tail));
}

/* What a path that has stopped could never finish must not wait for mbufs, nor hold CLOSED back. */
static __rte_noinline bool
has_whole_message(const struct shm_path *p)
{
	return p->rx.batch_index > 0 || shm_count_unread(p, 1) > 0;
}

static inline void
update_unread(struct shm_path *p)
{
	p->base.unread = likely(!p->rx.ended) && has_record(p) &&
			 (likely(p->rx.stop_at == 0) || has_whole_message(p));
	if (!p->base.unread && unlikely((p->peer_flags & PATH_FINISH) || !shm_is_live(p)))
		note_drained(p);
}

void
shm_rx_look(struct shm_path *p)
{
	if (p->base.unread)
		return;
	update_unread(p);
	if (!p->base.unread)
		return;
	if (unlikely(p->base.peer_flags & PATH_FINISH))
		refuse(p, "a message out of turn");
	else
		path_wake_rx(&p->base);
}

void
shm_rx_stop(struct shm_path *p)
{
	if (p->rx.stop_at == 0)
		p->rx.stop_at = (p->in.tail + p->in.mask) | 1;
	if (p->base.unread)
		update_unread(p);
	else
		shm_rx_look(p);
}

static bool
take_batch(struct shm_path *p, const struct shm_record *record, struct burst *burst)
{
	const struct rx_pool *pool = &path_ctx(&p->base)->rx;
	uint8_t lengths[BATCH_MAX_COUNT * sizeof(rte_le16_t)];
	struct rte_mbuf **msgs = burst->msgs + burst->count;
	uint32_t n, start, size = 0, longest;
	struct shm_rx *rx = &p->rx;
	struct shm_batch batch;

	memcpy(&batch, record->payload, sizeof(batch));
	/* The compiler must not go back to the shared copy. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (batch.count > BATCH_MAX_COUNT || batch.count <= rx->batch_index ||
	    rx->message.first != NULL)
		return refuse(p, "a batch out of turn");
	n = RTE_MIN(batch.count - rx->batch_index, burst->room - burst->count);
	start = sizeof(batch) + rx->batch_offset;
	longest = batch.even_length;
	if (longest == 0) {
		memcpy(lengths,
		       record->payload + sizeof(batch) + rx->batch_index * sizeof(rte_le16_t),
		       n * sizeof(rte_le16_t));
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		start += batch.count * sizeof(rte_le16_t);
		for (uint32_t i = 0; i < n; i++) {
			size += wire_batch_length(lengths, i);
			longest = RTE_MAX(longest, (uint32_t)wire_batch_length(lengths, i));
		}
	}
	size += n * batch.even_length;
	if (longest > rx->longest_single || start + size > record->length)
		return refuse(p, "a batch with wrong lengths");
	if (unlikely(rte_mempool_get_bulk(pool->pool, (void **)msgs, n) != 0)) {
		if (rte_mempool_get(pool->pool, (void **)msgs) != 0)
			return path_starve(&p->base);
		n = 1;
		size = batch.even_length != 0 ? batch.even_length : wire_batch_length(lengths, 0);
	}
	batch_unpack(msgs, n, lengths, batch.even_length, record->payload + start, pool->rearm,
		     p->base.handle);
	burst->count += n;
	burst->bytes += size;
	burst->moved += size;
	rx->batch_index += n;
	rx->batch_offset += size;
	if (rx->batch_index == batch.count) {
		rx->batch_index = rx->batch_offset = 0;
		shm_reader_consume(&p->in, record);
	}
	return true;
}

static bool
begin_message(struct shm_path *p, uint64_t length)
{
	if (length - 1 >= p->base.terms.max_message || p->rx.batch_index != 0)
		return refuse(p, "a message beyond the agreed limit");
	return assembly_begin(&p->rx.message, &p->base, length, length > p->in.max_payload);
}

static inline void
fill(struct shm_path *p, const uint8_t *from, uint32_t length)
{
	shm_distance_note(p, from, length);
	assembly_fill(&p->rx.message, &p->base, from, length);
}

static void
consume(struct shm_path *p, const struct shm_record *record, struct burst *burst)
{
	shm_reader_consume(&p->in, record);
	if (p->rx.message.left > 0)
		return;
	burst->bytes += p->rx.message.length;
	burst->msgs[burst->count++] = assembly_end(&p->rx.message, &p->base);
}

/* Returns how many of the pieces were lent, or -1 if one is impossible. */
static int
copy_pieces(struct shm_path *p, const uint8_t *at, const uint8_t *end, struct burst *burst)
{
	uint32_t allowed = RTE_MIN(p->rx.message.left, SHM_MAX_PART);
	int lent = 0;

	while (at != end) {
		struct shm_piece piece;
		const uint8_t *from = NULL;

		if (unlikely((size_t)(end - at) < sizeof(piece)))
			return -1;
		memcpy(&piece, at, sizeof(piece));
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		at += sizeof(piece);
		if (piece.share != SHM_PIECE_INLINE) {
			from = shm_borrow_find(p->link, &piece);
			shm_count(p, SHM_COUNT_BORROWED);
			lent++;
		} else if (likely(piece.length <= (size_t)(end - at))) {
			from = at;
			at += piece.length;
		}
		if (unlikely(from == NULL || piece.length - 1 >= allowed))
			return -1;
		fill(p, from, piece.length);
		allowed -= piece.length;
		burst->moved += piece.length;
	}
	return lent;
}

static bool
take_part(struct shm_path *p, const struct shm_record *record, struct burst *burst)
{
	uint64_t length;
	int lent;

	if (record->length <= sizeof(length))
		return refuse(p, "an empty part of a message");
	memcpy(&length, record->payload, sizeof(length));
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (p->rx.message.first == NULL && !begin_message(p, length))
		return false;
	lent = copy_pieces(p, record->payload + sizeof(length), record->payload + record->length,
			   burst);
	if (lent < 0)
		return refuse(p, "a piece that fits no message");
	/* The sender sets the flag before it reuses a buffer: a copy that saw the reuse sees this.
	 */
	rte_smp_rmb();
	if (lent > 0 && unlikely(shm_peer_flags(p) & SHM_CLOSED)) {
		end_stream(p);
		path_visit_in(&p->base, 1);
		return false;
	}
	burst->borrowed |= lent > 0;
	consume(p, record, burst);
	return true;
}

static bool
take_slots(struct shm_path *p, const struct shm_record *record, struct burst *burst)
{
	uint32_t count = record->length / sizeof(struct shm_extent);
	struct rte_mbuf *msg;

	if (count - 1 >= p->in_place.most_runs || p->rx.message.first != NULL ||
	    p->rx.batch_index != 0)
		return refuse(p, "a message in place, out of turn");
	rx_pool_stop_waiting(&p->base.rx_wait);
	msg = rx_pool_take(&path_ctx(&p->base)->rx, count);
	if (msg == NULL)
		return path_starve(&p->base);
	if (!shm_in_place_attach(p, msg, record->payload)) {
		rte_pktmbuf_free(msg);
		return refuse(p, "a message in impossible slots");
	}
	message_set_conn(msg, p->base.handle);
	shm_reader_consume(&p->in, record);
	burst->msgs[burst->count++] = msg;
	burst->bytes += msg->pkt_len;
	burst->moved += msg->pkt_len / READ_PER_COPIED;
	return true;
}

static __rte_noinline bool
take_record(struct shm_path *p, struct burst *burst)
{
	struct shm_record record;
	enum shm_ring_result found = shm_reader_peek(&p->in, &record);

	if (found != SHM_RING_READY)
		return found == SHM_RING_CORRUPT &&
		       refuse(p, "a record longer than the ring allows");
	/* So that a stream of records with nothing in them ends the turn too. */
	burst->moved += SHM_LINE;
	switch (record.kind) {
	case SHM_RECORD_BATCH:
		return take_batch(p, &record, burst);
	case SHM_RECORD_PART:
		return take_part(p, &record, burst);
	case SHM_RECORD_SLOTS:
		return take_slots(p, &record, burst);
	case SHM_RECORD_MESSAGE:
		if (p->rx.message.first != NULL)
			return refuse(p, "a message out of turn");
		if (!begin_message(p, record.length))
			return false;
		fill(p, record.payload, record.length);
		burst->moved += record.length;
		consume(p, &record, burst);
		return true;
	case SHM_RECORD_REWIND:
		shm_reader_rewind(&p->in);
		return true;
	default:
		return refuse(p, "a record of an unknown kind");
	}
}

static __rte_always_inline void
fill_single(const struct shm_path *p, struct rte_mbuf *msg, const struct shm_record *record)
{
	shm_copy(buffer_payload(msg), record->payload, record->length);
	buffer_set_length(msg, path_ctx(&p->base)->rx.rearm, record->length);
	message_set_conn(msg, p->base.handle);
}

/* Messages of one record and one mbuf are the usual ones, and get a loop of their own. */
static inline bool
take_singles(struct shm_path *p, struct burst *burst)
{
	const struct rx_pool *pool = &path_ctx(&p->base)->rx;
	struct rte_mempool_cache *cache = rte_mempool_default_cache(pool->pool, rte_lcore_id());
	struct rte_mbuf **msg = burst->msgs + burst->count, **end = burst->msgs + burst->room;
	const uint32_t longest = p->rx.longest_single, turn = shm_turn_bytes(p);
	struct shm_reader in = p->in;
	struct shm_record record;
	uint32_t bytes = 0;
	bool has_mbufs = true;

	for (; msg != end && bytes < turn && shm_reader_peek_message(&in, &record, longest);
	     msg++) {
		has_mbufs = rte_mempool_generic_get(pool->pool, (void **)msg, 1, cache) == 0;
		if (unlikely(!has_mbufs))
			break;
		fill_single(p, *msg, &record);
		shm_reader_consume(&in, &record);
		bytes += record.length;
	}
	p->in.tail = in.tail;
	burst->count = msg - burst->msgs;
	burst->bytes += bytes;
	burst->moved += bytes;
	return has_mbufs || path_starve(&p->base);
}

static __rte_noinline uint32_t
take_burst(struct path *path, struct rte_mbuf **msgs, uint32_t n, uint64_t *bytes)
{
	struct shm_path *p = shm_path_of(path);
	struct worker_ctx *ctx = path_ctx(path);
	struct burst burst = {msgs, 0, n};
	uint32_t tail = p->in.tail;

	path->rx_blocked = false;
	do {
		uint32_t before = burst.count;

		if (likely(p->rx.message.first == NULL && p->rx.batch_index == 0) &&
		    !take_singles(p, &burst))
			break;
		if (burst.count == before && !take_record(p, &burst))
			break;
	} while (burst.count < n &&
		 burst.moved < (burst.borrowed ? SHM_MAX_PART : shm_turn_bytes(p)) &&
		 shm_reader_has_record(&p->in));
	path->taken += burst.count;
	p->rx.unacked += burst.count;
	*bytes += burst.bytes;
	ctx->rx_quota -= (int32_t)(burst.moved + burst.count * MESSAGE_COST);
	if (likely(p->in.tail != tail || burst.count > 0)) {
		if (burst.count == 0 || burst.borrowed)
			publish(p);
		shm_warm(p);
	}
	path_update_starved(path, burst.moved > SHM_LINE);
	update_unread(p);
	return burst.count;
}

/* An end that sends and receives in turn will write next, so it starts to take those lines back. */
static inline void
expect_reply(struct shm_path *p)
{
	if (p->rx.sent_before == p->base.sent)
		return;
	p->rx.sent_before = p->base.sent;
	shm_prefetch_to_write(shm_writer_payload(&p->out));
	shm_prefetch_to_write(shm_writer_payload(&p->out) + SHM_LINE);
}

/* A lone short message is what latency is made of, and needs few of a burst's checks. */
uint32_t
shm_rx(struct path *path, struct rte_mbuf **msgs, uint32_t n, uint64_t *bytes)
{
	struct shm_path *p = shm_path_of(path);
	struct worker_ctx *ctx = path_ctx(path);
	struct shm_reader in = p->in;
	struct shm_record record;

	if (!shm_reader_peek_message(&in, &record,
				     RTE_MIN(p->rx.longest_single, (uint32_t)SHM_SHORT_COPY)) ||
	    unlikely(path->state != PATH_UP || (p->peer_flags & PATH_FINISH) ||
		     p->rx.message.first != NULL || p->rx.batch_index != 0 || path->starved ||
		     path->rx_blocked))
		return take_burst(path, msgs, n, bytes);
	expect_reply(p);
	shm_reader_consume(&in, &record);
	if (shm_reader_has_record(&in) ||
	    unlikely(rte_mempool_get(ctx->rx.pool, (void **)msgs) != 0))
		return take_burst(path, msgs, n, bytes);
	fill_single(p, *msgs, &record);
	p->in.tail = in.tail;
	p->rx.unacked++;
	path->taken++;
	path->unread = false;
	*bytes += record.length;
	ctx->rx_quota -= (int32_t)(record.length + MESSAGE_COST);
	shm_warm(p);
	return 1;
}

void
shm_update_rx(struct path *path)
{
	assembly_update(&shm_path_of(path)->rx.message, path);
}

uint32_t
shm_rx_drop(struct shm_path *p)
{
	uint32_t count = shm_count_unread(p, UINT32_MAX);

	end_stream(p);
	return count;
}
