/* SPDX-License-Identifier: BSD-3-Clause */
/* Every running count and generation, started just below where it could wrap or change sign. */
#include "sim/stage.h"

#define SHORT_BY 8

/* Only while nothing is under way, and at both ends alike. */
static void
shift_counts(struct conn *c, uint32_t by)
{
	struct rc_path *p = rc_path_of(c->path);
	uint32_t *const counts[] = {
		&c->tx.head,
		&c->tx.tail,
		&p->base.sent,
		&p->base.released,
		&p->base.peer_taken,
		&p->base.arrived,
		&p->base.taken,
		&p->sq.head,
		&p->sq.tail,
		&p->sq.pinned_to,
		&p->sq.signalled_to,
		&p->tx.spent,
		&p->tx.returned,
		&p->tx.asks,
		&p->peer.limit,
		&p->peer.grants,
		&p->peer.returned,
		&p->peer.asks,
		&p->told.limit,
		&p->told.taken,
		&p->credit.spent,
		&p->credit.limit,
		&p->credit.spent_at_visit,
		&p->grant.given,
	};

	assert_int_equal(p->sq.head, p->sq.tail);
	for (size_t i = 0; i < RTE_DIM(counts); i++)
		*counts[i] += by;
}

static void
cross(uint32_t boundary)
{
	uint32_t by = boundary - SHORT_BY - WIRE_COUNT_START;
	struct pair pair = connect_peer(NULL);
	const struct rc_path *p = rc_of(pair.a);

	shift_counts(conn_of(pair.a), by);
	shift_counts(conn_of(pair.b), by);
	queue_messages(pair.a, 100, 0, 60000);
	queue_messages(pair.b, 100, 0, 60000);
	await(all_taken(pair.a, pair.b) && all_taken(pair.b, pair.a));
	/* An idle connection gives credits back. */
	await(count_after(p->tx.returned, boundary));
	assert_true(count_after(p->base.sent, boundary) && count_after(p->sq.head, boundary) &&
		    count_after(p->tx.asks, boundary) && count_after(p->credit.limit, boundary));
	exchange(pair);
	finish_both(pair);
}

STAGE_CALL(wrap_counts_cross_2_16, NULL, cross(1u << 16))
STAGE_CALL(wrap_counts_cross_2_24, NULL, cross(1u << 24))
STAGE_CALL(wrap_counts_cross_2_31, NULL, cross(1u << 31))
STAGE_CALL(wrap_counts_cross_2_32, NULL, cross(0))

/* A generation is cut to 16 bits in a frame's tag, 26 in a wr_id and 32 in a handle. */
STAGE_CASE(wrap_generations_cross_each_width, NULL)
{
	static const uint32_t boundaries[] = {1u << 16, 1u << 24, 1u << 26, 0};
	const char *address = listen_on(add_peer(NULL));

	/* A connection takes three, so each of them gets to be the one that wraps. */
	for (unsigned int i = 0; i < 4 * RTE_DIM(boundaries); i++) {
		struct pair pair;

		subject->worker->ctx.generation = boundaries[i / 4] - i % 4;
		pair = connect_to(subject, address);
		assert_in_range(subject->worker->ctx.generation - boundaries[i / 4], 0, 3);
		exchange(pair);
		finish_both(pair);
	}
}

STAGE_CASE(wrap_receive_generations, NULL)
{
	const uint64_t last = ((UINT64_C(1) << WR_KIND_SHIFT) - 1) & ~(uint64_t)WR_SLOT_MASK;
	struct recv_slot *next;
	struct pair pair;
	const struct recv_stock *stock = &rc_group_of(subject->worker->group)->stock;

	for (uint32_t i = 0; i < stock->free_count; i++)
		stock->slots[stock->free_slots[i]].wr_id |= last;
	next = &stock->slots[stock->free_slots[stock->free_count - 1]];
	pair = connect_peer(NULL);
	load(pair);
	assert_int_not_equal(next->wr_id & last, last);
	unload_and_finish(pair);
}
