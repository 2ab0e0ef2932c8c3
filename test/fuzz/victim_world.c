/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds the victim's connections and memory, and checks them as it takes them down. */
#include <stdio.h>

#include "kit/clock.h"
#include "msg/worker/worker.h"
#include "victim.h"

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
	end->path = conn_by_handle(world.worker, end->conn)->path;
	end->peer = conn_by_handle(world.peer_worker, dialled)->path;
}

static void
target_open(struct target *region, unsigned int access)
{
	struct rdmsg_dev *dev = world.engine->regions.devs[0];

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
	struct rdmsg_dev *dev = world.engine->regions.devs[0];

	CHECK(region->mr == NULL || dev->ops->mr_deregister(dev, region->mr) == 0);
	region->mr = NULL;
	block_free(&region->block);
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
		 "%s,max_conns=2,max_regions=8,max_message=%u,rx_budget=8,window=8,tx_cap=16,"
		 "timeout=3600s,quiet=3600s,resume=%s",
		 peer_driver(!(choice & 1)), MAX_LENGTH, choice & 2 ? "on" : "off");
	memset(&world, 0, sizeof(world));
	test_clock_reset();
	world.engine = rdmsg_open_env(spec, &test_clock_env);
	CHECK(world.engine != NULL);
	world.worker = worker_open(rx_pool);
	world.peer_worker = worker_open(tx_pool);
	peer_address(spec);
	CHECK(rdmsg_listen(world.worker, spec, &listener) == 0);
	world.address = rdmsg_listener_address(listener);
	end_open(&world.victim);
	end_open(&world.bystander);
	peer_open();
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
	rdmsg_worker_destroy(world.worker);
	rdmsg_worker_destroy(world.peer_worker);
	peer_close();
	rte_pktmbuf_free(world.held);
	CHECK(rte_mempool_full(rx_pool) && rte_mempool_full(tx_pool));
	for (unsigned int i = 0; i < RTE_DIM(world.regions); i++)
		target_close(&world.regions[i]);
	for (unsigned int i = 0; i < RTE_DIM(world.mems); i++) {
		CHECK(rdmsg_mem_deregister(world.mems[i]) == 0);
		block_free(&world.local[i]);
	}
	CHECK(rdmsg_close(world.engine) == 0);
}
