/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes messages into the ring: whole, in batches, in parts, or as references. */
#include "lend.h"
#include "path/batch.h"
#include "slots.h"

#define LONGEST_LONE 512
#define BATCH_BYTES (SHM_PAGE - SHM_HEADER)
#define LENT_PER_COPIED 16 /* bytes that cost the sender about the same */
#define GROUPS_PER_RING 32
#define CROWD_PATHS 16
#define LONGEST_GROUP (8u << 10)
#define WRITE_AHEAD 1024

_Static_assert(LONGEST_LONE + SHM_HEADER <= SHM_MIN_RING / 4, "every ring allows this length");

void
shm_tx_reset(struct shm_path *p)
{
	p->tx = (struct shm_tx){p->link->peer.window, p->base.sent};
}

/* A peer that claims too many only spoils what it reads. */
static void
release_lent(struct shm_path *p)
{
	struct path *path = &p->base;
	uint32_t copied = p->tx.first + __atomic_load_n(&p->out.ring->copied, __ATOMIC_ACQUIRE);

	if (copied - path->peer_taken > path->sent - path->peer_taken)
		copied = path->peer_taken;
	if (!count_after(copied, path->released))
		return;
	path->released = copied;
	path->borrowing = count_after(p->tx.lent_until, copied);
	path_notify(path);
}

void
shm_tx_refresh(struct shm_path *p)
{
	struct path *path = &p->base;

	if (unlikely(!shm_writer_refresh(&p->out) ||
		     !path_note_taken(path, p->tx.first + shm_writer_count(&p->out)))) {
		shm_fail_protocol(p, "an acknowledgement of messages that were not sent");
		return;
	}
	if (path->borrowing)
		release_lent(p);
	if (path->stall == RDMSG_STALL_CREDIT)
		path_wake_tx(path);
}

static inline uint32_t
credits_of(const struct shm_path *p)
{
	return p->tx.window - (p->base.sent - p->base.peer_taken);
}

static inline bool
reserve(struct shm_path *p, uint32_t length)
{
	if (shm_writer_has_room(&p->out, length))
		return true;
	shm_tx_refresh(p);
	return shm_writer_has_room(&p->out, length);
}

/* Many are hot, or the worker's connections together have sent as much as this ring holds. */
static inline bool
is_lap_over(const struct shm_path *p)
{
	return shm_group_of(p->base.group)->hot_count > CROWD_PATHS ||
	       path_ctx(&p->base)->counters.tx_bytes - p->tx.lap_start > p->out.mask;
}

/* Light traffic stays in the ring's first pages, as does that of a connection among many. */
static __rte_noinline void
rewind_and_announce(struct shm_path *p)
{
	if ((is_lap_over(p) || (shm_peer_flags(p) & SHM_COLD)) && p->tx.cursor.segment == NULL &&
	    (p->out.head & p->out.mask) >= SHM_PAGE / 2 && p->base.stall == RDMSG_STALL_NONE) {
		shm_tx_refresh(p);
		if (shm_writer_can_rewind(&p->out))
			shm_writer_rewind(&p->out);
		p->tx.lap_start = path_ctx(&p->base)->counters.tx_bytes;
	}
	shm_announce(p);
}

static inline void
announce(struct shm_path *p, uint32_t records)
{
	const struct shm_group *g = shm_group_of(p->base.group);

	COUNT(g->base.ctx, tx_sends, records);
	COUNT(g->base.ctx, tx_doorbells, 1);
	if (unlikely(shm_flags_after_store(p) & (SHM_COLD | SHM_ASLEEP)) ||
	    unlikely(is_lap_over(p)))
		rewind_and_announce(p);
}

bool
shm_tx_one(struct path *path, const struct rte_mbuf *msg)
{
	struct shm_path *p = shm_path_of(path);
	uint32_t length = msg->pkt_len;

	if (unlikely(length > LONGEST_LONE) || unlikely(path->state != PATH_UP) ||
	    unlikely(credits_of(p) == 0) || !shm_writer_has_room(&p->out, length))
		return false;
	shm_prefetch_to_write(shm_writer_payload(&p->out) + WRITE_AHEAD);
	shm_prefetch_to_write(shm_writer_payload(&p->out) + WRITE_AHEAD + SHM_LINE);
	rdmsg_copy_short(shm_writer_payload(&p->out), rte_pktmbuf_mtod(msg, const uint8_t *),
			 length);
	shm_writer_commit(&p->out, SHM_RECORD_MESSAGE, length);
	path->sent++;
	announce(p, 1);
	return true;
}

/* What was written at the head of the ring. */
struct written {
	enum shm_record_kind kind;
	uint32_t length;
	uint32_t messages; /* that it completes */
	uint32_t moved; /* for the turn */
};

static inline bool
write_batch(struct shm_path *p, struct rte_mbuf *const *msgs, uint32_t n, uint32_t longest,
	    struct written *written)
{
	uint32_t room = RTE_MIN(p->out.max_payload, (uint32_t)BATCH_BYTES);
	uint8_t *to = shm_writer_payload(&p->out);
	struct batch batch;

	if (!reserve(p, room))
		return false;
	batch = batch_pack(to + sizeof(struct shm_batch), room - sizeof(struct shm_batch), msgs, n,
			   longest);
	if (batch.count == 0)
		return false;
	memcpy(to, &(struct shm_batch){batch.count, batch.even_length}, sizeof(struct shm_batch));
	*written = (struct written){SHM_RECORD_BATCH, sizeof(struct shm_batch) + batch.size,
				    batch.count, batch.size};
	COUNT(path_ctx(&p->base), tx_coalesced, batch.count);
	return true;
}

static inline bool
write_whole(struct shm_path *p, const struct rte_mbuf *msg, struct written *written)
{
	uint32_t length = msg->pkt_len;

	if (!reserve(p, length))
		return false;
	if (likely(msg->data_len == length && length < SHM_PAGE))
		shm_copy(shm_writer_payload(&p->out), rte_pktmbuf_mtod(msg, const uint8_t *),
			 length);
	else
		shm_stream_copy(p, &(struct cursor){msg}, shm_writer_payload(&p->out), length);
	*written = (struct written){SHM_RECORD_MESSAGE, length, 1, length};
	return true;
}

static void
note_lent(struct shm_path *p)
{
	if (!p->base.borrowing)
		p->base.released = p->base.sent;
	p->base.borrowing = true;
	p->tx.lent_until = p->base.sent + 1;
}

/* Each piece is a run of one segment. One that must be copied is cut where the record is full. */
static uint32_t
lend_pieces(struct shm_path *p, uint8_t **at, const uint8_t *last)
{
	struct shm_tx *tx = &p->tx;
	uint32_t moved = 0;

	while (moved < tx->left && *at < last && moved <= SHM_MAX_PART - UINT16_MAX) {
		struct rdmsg_sge run = cursor_take(&tx->cursor, tx->left - moved);
		struct shm_piece piece = shm_lend_piece(p, &run);

		if (piece.share == SHM_PIECE_INLINE) {
			piece.length = RTE_MIN(run.length, (uint32_t)(last - *at));
			tx->cursor.offset -= run.length - piece.length;
			memcpy(*at + sizeof(piece), sge_bytes(&run), piece.length);
		} else {
			note_lent(p);
		}
		memcpy(*at, &piece, sizeof(piece));
		*at += sizeof(piece) + (piece.share == SHM_PIECE_INLINE ? piece.length : 0);
		moved += piece.length;
	}
	return moved;
}

static uint32_t
copy_piece(struct shm_path *p, uint8_t **at, const uint8_t *last)
{
	const struct shm_piece piece = {0, RTE_MIN(p->tx.left, (uint32_t)(last - *at)),
					SHM_PIECE_INLINE};

	memcpy(*at, &piece, sizeof(piece));
	shm_stream_copy(p, &p->tx.cursor, *at + sizeof(piece), piece.length);
	*at += sizeof(piece) + piece.length;
	return piece.length;
}

static bool
write_part(struct shm_path *p, const struct rte_mbuf *msg, bool may_lend, struct written *written)
{
	struct shm_tx *tx = &p->tx;
	uint8_t *start = shm_writer_payload(&p->out), *at = start + sizeof(uint64_t);
	const uint8_t *last = start + p->out.max_payload - sizeof(struct shm_piece);
	uint32_t moved;

	if (!reserve(p, p->out.max_payload))
		return false;
	if (tx->cursor.segment == NULL) {
		tx->cursor = (struct cursor){msg};
		tx->left = msg->pkt_len;
		tx->may_lend = may_lend;
	}
	memcpy(start, &(uint64_t){msg->pkt_len}, sizeof(uint64_t));
	moved = may_lend ? lend_pieces(p, &at, last) : copy_piece(p, &at, last);
	tx->left -= moved;
	if (tx->left == 0)
		tx->cursor.segment = NULL;
	*written = (struct written){SHM_RECORD_PART, at - start, tx->left == 0,
				    at - start + moved / LENT_PER_COPIED};
	return true;
}

/* A record of no length is none: the message has yet to be copied into its slots. */
static bool
write_slots(struct shm_path *p, struct written *written)
{
	if (!reserve(p, shm_slots_begun(p) * sizeof(struct shm_extent)))
		return false;
	*written = (struct written){SHM_RECORD_SLOTS};
	written->length = shm_slots_write(p, shm_writer_payload(&p->out), &written->moved);
	written->messages = written->length > 0;
	written->moved += written->length;
	return true;
}

static inline enum shm_in_place_verdict
try_in_place(struct shm_path *p, const struct rte_mbuf *msg)
{
	enum shm_in_place_verdict verdict;

	if (shm_slots_begun(p) > 0)
		return SHM_SEND_IN_PLACE;
	if (likely(shm_peer_in_place(p) == 0) || msg->pkt_len < SHM_MIN_IN_PLACE ||
	    p->tx.cursor.segment != NULL)
		return SHM_SEND_COPY;
	verdict = shm_slots_begin(p, msg);
	if (verdict != SHM_SEND_LATER)
		return verdict;
	/* The wait ends with the next change after this. */
	shm_tx_refresh(p);
	return shm_slots_begin(p, msg);
}

/* Returns false if the ring is full, or the peer has enough to take. */
static inline bool
write_record(struct shm_path *p, struct rte_mbuf *const *msgs, uint32_t n, uint32_t longest_batched,
	     struct written *written)
{
	uint32_t length = msgs[0]->pkt_len;
	bool may_lend = false;

	if (length >= SHM_MIN_LENT) {
		enum shm_in_place_verdict verdict = try_in_place(p, msgs[0]);

		if (verdict != SHM_SEND_COPY)
			return verdict == SHM_SEND_IN_PLACE && write_slots(p, written);
		may_lend = p->tx.cursor.segment != NULL ? p->tx.may_lend
							: shm_lend_is_possible(p, msgs[0]);
	}
	if (length > p->out.max_payload || may_lend || unlikely(p->tx.cursor.segment != NULL))
		return write_part(p, msgs[0], may_lend, written);
	if (n > 1 && length <= longest_batched && longest_batched > 0 &&
	    write_batch(p, msgs, n, longest_batched, written))
		return true;
	return write_whole(p, msgs[0], written);
}

/*
 * Of a group of records the first is published last, or a reader close behind would keep taking the
 * lines that are being written. A group ends well short of the ring's size, so both ends stay busy.
 */
static enum rdmsg_stall
write_records(struct shm_path *p, struct rte_mbuf *const *msgs, uint32_t n, uint32_t *records)
{
	uint32_t longest_batched =
		RTE_MIN(path_ctx(&p->base)->limits.coalesce, p->base.terms.fragment_size);
	struct shm_writer *out = &p->out;
	uint32_t moved = 0, group_start = 0, turn = shm_turn_bytes(p);
	struct shm_draft held = {NULL};
	struct written written;

	while (n > 0 && moved < turn && write_record(p, msgs, n, longest_batched, &written)) {
		uint32_t head = out->head;
		struct shm_draft draft;

		moved += written.moved;
		if (unlikely(written.length + written.messages == 0))
			break;
		draft = shm_writer_draft(out, written.kind, written.length,
					 head + shm_span(written.length));
		if (held.place != NULL) {
			shm_draft_publish(draft);
		} else {
			held = draft;
			group_start = head;
		}
		if (out->head - group_start >
			    RTE_MIN(out->mask / GROUPS_PER_RING, LONGEST_GROUP - 1) ||
		    written.messages == 0) {
			shm_draft_publish(held);
			held.place = NULL;
		}
		p->base.sent += written.messages;
		msgs += written.messages;
		n -= written.messages;
		++*records;
	}
	if (held.place != NULL)
		shm_draft_publish(held);
	return n > 0 && moved < turn ? RDMSG_STALL_CREDIT : RDMSG_STALL_NONE;
}

uint32_t
shm_tx(struct path *path, struct rte_mbuf *const *msgs, uint32_t n)
{
	struct shm_path *p = shm_path_of(path);
	enum rdmsg_stall stall = RDMSG_STALL_SEND_QUEUE;
	uint32_t first = path->sent, records = 0, allowed;

	/* A message must not overtake a read or a write. */
	if (likely(p->requester.outstanding == 0)) {
		if (credits_of(p) < n)
			shm_tx_refresh(p);
		allowed = RTE_MIN(n, credits_of(p));
		stall = write_records(p, msgs, allowed, &records);
		if (path->sent - first == allowed && allowed < n)
			stall = RDMSG_STALL_CREDIT;
	}
	/* What a refresh found has been used up. */
	list_remove(&path->writable_link);
	if (stall != RDMSG_STALL_NONE && path->stall == RDMSG_STALL_NONE)
		shm_count(p, SHM_COUNT_QUEUED);
	path_set_stall(path, stall, records > 0);
	if (records > 0)
		announce(p, records);
	if (stall != RDMSG_STALL_NONE || path->borrowing || unlikely(path->terms.resumable)) {
		shm_set_waiting(p, true);
		if (records > 0)
			shm_warm(p);
	}
	return path->sent - first;
}
