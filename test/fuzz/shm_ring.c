/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes the shm driver's data path, as victim.h says. The peer writes to the rings, flags, tails
 * and doorbells, references included.
 */
#include <stdio.h>
#include <unistd.h>

#include <sanitizer/asan_interface.h>

#include "shm_ring.h"
#include "util/apart.h"

static uint8_t *rings; /* the victim's */
static uint32_t victims_ring_size;
static struct block lent; /* by its peer */
static struct shm_peer_share peer_share;

const char *
peer_driver(bool small)
{
	return small ? "shm,arena=1M,ring=4k" : "shm,arena=1M,ring=64k";
}

/* Other fuzzers may be running, with the same random numbers. */
void
peer_address(char text[RDMSG_ADDRESS_SIZE])
{
	snprintf(text, RDMSG_ADDRESS_SIZE, "fuzz-%d:0", getpid());
}

/* Each end has offered one share. The victim's covers all memory, so any message may be lent. */
static void
shares_open(struct shm_path *p)
{
	static const struct shm_share everything = {.serial = 1, .length = UINT64_MAX};

	shm_dev_of(p->base.group->dev)->shares_used = 1;
	p->lend.offers[p->lend.offer_count++] =
		(struct shm_offer){&everything, everything.serial, 0, everything.length};
	lent = block_make(REGION_LENGTH, PUBLIC, false);
	peer_share = (struct shm_peer_share){lent.bytes, REGION_LENGTH};
	p->link->peer_shares[0] = &peer_share;
}

static void
arenas_open(void)
{
	shm_link_send_cmd(PEER->link, SHM_CMD_ARENA);
	for (int polls = 0; VICTIM->slots.arena == NULL; polls++) {
		CHECK(polls < PATIENCE);
		rte_pktmbuf_free(
			rdmsg_tx_alloc(world.worker, world.victim.conn, tx_pool, SHM_MIN_IN_PLACE));
		rdmsg_control_step(world.engine);
	}
	CHECK(VICTIM->link->peer_arena != NULL);
}

static size_t
rings_end(uint32_t ring_size)
{
	return shm_rings_size(ring_size) - 2 * SHM_RETURNS_SIZE;
}

static void
rings_move(struct shm_path *p)
{
	for (enum shm_stream stream = 0; stream < SHM_STREAMS; stream++) {
		writer_of(p, stream)->ring =
			shm_ring_at(rings, p->link->ring_size, p->link->side, stream);
		reader_of(p, stream)->ring =
			shm_ring_at(rings, p->link->ring_size, shm_link_peer_side(p->link), stream);
	}
}

/* Moves the victim's rings to the heap, since ASan knows no bounds of a mapping. What follows a
 * ring's slack is nobody's. */
static void
rings_open(void)
{
	const struct shm_link *link = VICTIM->link;
	size_t size = rings_end(link->ring_size), used = shm_ring_reach(link->ring_size);
	size_t footprint = shm_ring_footprint(link->ring_size);

	rings = rdmsg_calloc_apart(1, size);
	CHECK(rings != NULL);
	for (size_t at = 0; at < size; at += footprint) {
		memcpy(rings + at, (uint8_t *)link->rings + at, SHM_PAGE);
		ASAN_POISON_MEMORY_REGION(rings + at + used, footprint - used);
	}
	rings_move(VICTIM);
	rings_move(PEER);
}

static void
rings_close(uint32_t ring_size)
{
	size_t used = shm_ring_reach(ring_size), footprint = shm_ring_footprint(ring_size);

	ASAN_UNPOISON_MEMORY_REGION(rings, rings_end(ring_size));
	for (size_t at = 0; at < rings_end(ring_size); at += footprint)
		CHECK(is_all(rings + at + used, footprint - used, 0));
	free(rings);
}

void
peer_open(void)
{
	victims_ring_size = VICTIM->link->ring_size;
	arenas_open();
	rings_open();
	shares_open(VICTIM);
}

void
peer_check_output(void)
{
	const struct shm_reader *answers = &PEER->requester.responses;

	CHECK(!has_secret(answers->ring->data, answers->mask + answers->max_payload));
}

bool
peer_may_have_lent(const struct rte_mbuf *segment)
{
	const struct shm_arena *arena = segment->shinfo->fcb_opaque;

	return RTE_PTR_DIFF(segment->buf_addr, arena->bytes) <=
	       shm_arena_size(arena->slots) - segment->buf_len;
}

/* It rings no bell, as if the other peer had wiped it. */
void
peer_send_as_bystander(void)
{
	struct shm_writer *writer = &shm_path_of(world.bystander.peer)->out;

	*shm_writer_payload(writer) = PUBLIC;
	shm_writer_commit(writer, SHM_RECORD_MESSAGE, 1);
}

void
peer_close(void)
{
	rings_close(victims_ring_size);
	block_free(&lent);
}
