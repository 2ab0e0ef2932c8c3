/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds the shm_ring target's connections and memory, and checks them as it takes them down. */
#include <stdio.h>
#include <unistd.h>

#include <sanitizer/asan_interface.h>

#include "kit/clock.h"
#include "msg/worker/worker.h"
#include "shm_world.h"
#include "util/apart.h"

static const unsigned int region_access[REGIONS] = {
	RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE | RDMSG_ACCESS_REMOTE_READ,
	RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE,
	RDMSG_ACCESS_REMOTE_READ,
	RDMSG_ACCESS_LOCAL_WRITE,
};

struct world world;
struct rte_mempool *rx_pool, *tx_pool;

static struct rdmsg_event
await_event(struct rdmsg_worker *w, enum rdmsg_event_type type)
{
	struct rdmsg_worker *other = w == world.worker ? world.peer_worker : world.worker;
	struct rdmsg_event event;

	for (int polls = 0; rdmsg_poll(w, &event, 1, 0) == 0; polls++) {
		CHECK(polls < PATIENCE);
		rdmsg_control_step(world.engine);
		rdmsg_poll(other, NULL, 0, 0);
	}
	CHECK(event.type == type);
	return event;
}

static void
end_open(struct end *end)
{
	rdmsg_conn_t dialled;

	CHECK(rdmsg_connect(world.peer_worker, world.address, NULL, &dialled) == 0);
	end->conn = await_event(world.worker, RDMSG_EVENT_REQUEST).conn;
	CHECK(rdmsg_accept(world.worker, end->conn,
			   &(struct rdmsg_conn_params){sizeof(struct rdmsg_conn_params),
						       .flags = RDMSG_CONN_RX_IN_PLACE}) == 0);
	await_event(world.peer_worker, RDMSG_EVENT_CONNECTED);
	await_event(world.worker, RDMSG_EVENT_CONNECTED);
	end->path = shm_path_of(conn_by_handle(world.worker, end->conn)->path);
	end->peer = shm_path_of(conn_by_handle(world.peer_worker, dialled)->path);
}

static void
target_open(struct target *region, unsigned int access)
{
	struct rdmsg_dev *dev = world.engine->dev;

	region->block =
		block_make(REGION_LENGTH, access & RDMSG_ACCESS_REMOTE_READ ? PUBLIC : SECRET,
			   access & RDMSG_ACCESS_REMOTE_WRITE);
	CHECK(dev->ops->mr_register(dev, region->block.bytes, REGION_LENGTH, access, &region->mr) ==
	      0);
	region->keys = *region->mr;
}

void
target_close(struct target *region)
{
	struct rdmsg_dev *dev = world.engine->dev;

	CHECK(region->mr == NULL || dev->ops->mr_deregister(dev, region->mr) == 0);
	region->mr = NULL;
	block_free(&region->block);
}

/* Each end has offered one share. The victim's covers all memory, so any message may be lent. */
static void
shares_open(struct shm_path *p)
{
	static const struct shm_share everything = {.serial = 1, .length = UINT64_MAX};

	shm_dev_of(world.engine->dev)->shares_used = 1;
	p->lend.offers[p->lend.offer_count++] =
		(struct shm_offer){&everything, everything.serial, 0, everything.length};
	world.lent = block_make(REGION_LENGTH, PUBLIC, false);
	world.peer_share = (struct shm_peer_share){world.lent.bytes, REGION_LENGTH};
	p->link->peer_shares[0] = &world.peer_share;
}

static void
arenas_open(const struct end *end)
{
	shm_link_send_errand(end->peer->link, SHM_ERRAND_ARENA);
	for (int polls = 0; end->path->slots.arena == NULL; polls++) {
		CHECK(polls < PATIENCE);
		rte_pktmbuf_free(
			rdmsg_tx_alloc(world.worker, end->conn, tx_pool, SHM_MIN_IN_PLACE));
		rdmsg_control_step(world.engine);
	}
	CHECK(end->path->link->peer_arena != NULL);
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
			shm_ring_at(world.rings, p->link->ring_size, p->link->side, stream);
		reader_of(p, stream)->ring = shm_ring_at(world.rings, p->link->ring_size,
							 shm_link_peer_side(p->link), stream);
	}
}

/* Moves the victim's rings to the heap, since ASan knows no bounds of a mapping. What follows a
 * ring's slack is nobody's. */
static void
rings_open(void)
{
	const struct shm_link *link = world.victim.path->link;
	size_t size = rings_end(link->ring_size), used = shm_ring_reach(link->ring_size);
	size_t footprint = shm_ring_footprint(link->ring_size);

	world.rings = rdmsg_calloc_apart(1, size);
	CHECK(world.rings != NULL);
	for (size_t at = 0; at < size; at += footprint) {
		memcpy(world.rings + at, (uint8_t *)link->rings + at, SHM_PAGE);
		ASAN_POISON_MEMORY_REGION(world.rings + at + used, footprint - used);
	}
	rings_move(world.victim.path);
	rings_move(world.victim.peer);
}

static void
rings_close(uint32_t ring_size)
{
	size_t used = shm_ring_reach(ring_size), footprint = shm_ring_footprint(ring_size);

	ASAN_UNPOISON_MEMORY_REGION(world.rings, rings_end(ring_size));
	for (size_t at = 0; at < rings_end(ring_size); at += footprint)
		CHECK(is_all(world.rings + at + used, footprint - used, 0));
	free(world.rings);
}

static struct rdmsg_worker *
worker_open(struct rte_mempool *pool)
{
	const struct rdmsg_worker_conf conf = {sizeof(conf), .rx_pool = pool};
	struct rdmsg_worker *w = rdmsg_worker_create(world.engine, &conf);

	CHECK(w != NULL);
	return w;
}

void
world_open(struct input *input)
{
	unsigned int choice = input_choice(input, 4);
	struct rdmsg_listener *listener;
	char spec[160];

	snprintf(spec, sizeof(spec),
		 "shm,max_conns=2,max_regions=8,max_message=%u,rx_budget=8,window=8,tx_cap=16,"
		 "arena=1M,timeout=3600s,ring=%s,resume=%s",
		 MAX_LENGTH, choice & 1 ? "64k" : "4k", choice & 2 ? "on" : "off");
	memset(&world, 0, sizeof(world));
	test_clock_reset();
	world.engine = rdmsg_open_env(spec, &test_clock_env);
	CHECK(world.engine != NULL);
	world.worker = worker_open(rx_pool);
	world.peer_worker = worker_open(tx_pool);
	/* Other fuzzers may be running, with the same random numbers. */
	snprintf(spec, sizeof(spec), "fuzz-%d:0", getpid());
	CHECK(rdmsg_listen(world.worker, spec, &listener) == 0);
	world.address = rdmsg_listener_address(listener);
	end_open(&world.victim);
	end_open(&world.bystander);
	arenas_open(&world.victim);
	rings_open();
	shares_open(world.victim.path);
	for (unsigned int i = 0; i < RTE_DIM(world.regions); i++)
		target_open(&world.regions[i], region_access[i]);
	for (unsigned int reads = 0; reads <= 1; reads++) {
		world.local[reads] = block_make(MAX_LENGTH, PUBLIC, reads);
		CHECK(rdmsg_mem_register(world.engine, world.local[reads].bytes, MAX_LENGTH, 0,
					 &world.mems[reads]) == 0);
	}
	CHECK(rdmsg_mem_export(world.mems[1], world.local[1].bytes, MAX_LENGTH,
			       RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE, &world.key) == 0);
}

void
world_close(void)
{
	uint32_t ring_size = world.victim.peer->link->ring_size;

	rdmsg_worker_destroy(world.worker);
	rdmsg_worker_destroy(world.peer_worker);
	rings_close(ring_size);
	rte_pktmbuf_free(world.held);
	CHECK(rte_mempool_full(rx_pool) && rte_mempool_full(tx_pool));
	block_free(&world.lent);
	for (unsigned int i = 0; i < RTE_DIM(world.regions); i++)
		target_close(&world.regions[i]);
	for (unsigned int i = 0; i < RTE_DIM(world.mems); i++) {
		CHECK(rdmsg_mem_deregister(world.mems[i]) == 0);
		block_free(&world.local[i]);
	}
	CHECK(rdmsg_close(world.engine) == 0);
}
