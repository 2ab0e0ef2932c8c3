/* SPDX-License-Identifier: BSD-3-Clause */
/* Every running count and generation, started just below where it could wrap or change sign. */
#include "sim/kinds.h"

#define SHORT_BY 8

/* Only while nothing is under way, and at both ends alike. */
static void
shift_counts(struct conn *c, uint32_t by)
{
	uint32_t *const counts[] = {
		&c->tx.head,	     &c->tx.next,	&c->tx.tail,	       &c->tx.limit,
		&c->tx.spent,	     &c->tx.taken,	&c->tx.returned,       &c->tx.asks,
		&c->tx.grants,	     &c->sq.head,	&c->sq.tail,	       &c->sq.pinned_to,
		&c->sq.signalled_to, &c->rx.spent,	&c->rx.limit,	       &c->rx.taken,
		&c->rx.arrived,	     &c->rx.told_limit, &c->rx.told_taken,     &c->rx.asks,
		&c->rx.grants,	     &c->rx.returned,	&c->rx.spent_at_visit,
	};

	assert_int_equal(c->sq.head, c->sq.tail);
	for (size_t i = 0; i < RTE_DIM(counts); i++)
		*counts[i] += by;
}

static void
cross(uint32_t boundary)
{
	uint32_t by = boundary - SHORT_BY - WIRE_COUNT_START;
	const struct conn *c;
	struct pair pair;

	stage_open(NULL);
	pair = connect_peer(NULL);
	c = conn_of(pair.a);
	shift_counts(conn_of(pair.a), by);
	shift_counts(conn_of(pair.b), by);
	queue_messages(pair.a, 100, 0, 60000);
	queue_messages(pair.b, 100, 0, 60000);
	await(all_taken(pair.a, pair.b) && all_taken(pair.b, pair.a));
	/* An idle connection gives credits back. */
	await(count_after(c->tx.returned, boundary));
	assert_true(count_after(c->tx.head, boundary) && count_after(c->sq.head, boundary) &&
		    count_after(c->tx.asks, boundary) && count_after(c->rx.limit, boundary));
	exchange(pair);
	finish_both(pair);
	stage_close();
}

CASE(wrap_counts_cross_2_16)
{
	cross(1u << 16);
}

CASE(wrap_counts_cross_2_24)
{
	cross(1u << 24);
}

CASE(wrap_counts_cross_2_31)
{
	cross(1u << 31);
}

CASE(wrap_counts_cross_2_32)
{
	cross(0);
}

/* A generation is cut to 16 bits in a frame's tag, 26 in a wr_id and 32 in a handle. */
CASE(wrap_generations_cross_each_width)
{
	static const uint32_t boundaries[] = {1u << 16, 1u << 24, 1u << 26, 0};
	const char *address;

	stage_open(NULL);
	address = listen_on(add_peer(NULL));
	/* A connection takes three, so each of them gets to be the one that wraps. */
	for (unsigned int i = 0; i < 4 * RTE_DIM(boundaries); i++) {
		struct pair pair;

		subject->worker->generation = boundaries[i / 4] - i % 4;
		pair = connect_to(subject, address);
		assert_in_range(subject->worker->generation - boundaries[i / 4], 0, 3);
		exchange(pair);
		finish_both(pair);
	}
	stage_close();
}

CASE(wrap_receive_generations)
{
	const uint64_t last = ((UINT64_C(1) << WR_KIND_SHIFT) - 1) & ~(uint64_t)WR_SLOT_MASK;
	const struct recv_stock *stock;
	struct recv_slot *next;
	struct pair pair;

	stage_open(NULL);
	stock = &subject->worker->stock;
	for (uint32_t i = 0; i < stock->free_count; i++)
		stock->slots[stock->free_slots[i]].wr_id |= last;
	next = &stock->slots[stock->free_slots[stock->free_count - 1]];
	pair = connect_peer(NULL);
	load(pair);
	assert_int_not_equal(next->wr_id & last, last);
	unload_and_finish(pair);
	stage_close();
}
