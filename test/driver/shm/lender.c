/* SPDX-License-Identifier: BSD-3-Clause */
/* Shared memory for the tests of the single copy, and links on which it is in use. */
#include <stdio.h>

#include <rdmsg.h>

#include "cases.h"
#include "msg/memory/shared_pool.h"
#include "shm/lane.h"
#include "shm/link.h"

#define ROOM (32 * KIB)

static struct rte_mempool *pools[SHM_MAX_SHARES + 1];
static unsigned int pool_count;

const struct rdmsg_share *
share_open(struct host *host)
{
	char name[RTE_MEMPOOL_NAMESIZE];
	const struct rdmsg_share *share;

	assert_true(pool_count < RTE_DIM(pools));
	snprintf(name, sizeof(name), "share_%u", pool_count);
	pools[pool_count] =
		rdmsg_pool_create_shared(name, SHARE_SIZE / ROOM, 0, 0, ROOM, SOCKET_ID_ANY);
	assert_non_null(pools[pool_count]);
	share = shared_pool_memory(pools[pool_count++]);
	assert_int_equal(share->length, SHARE_SIZE);
	host->ops->share_add(host->dev, share);
	return share;
}

int
shares_teardown(void **state)
{
	while (pool_count > 0)
		rte_mempool_free(pools[--pool_count]);
	fixture_teardown(state);
	assert_int_equal(count_mappings("rdmsg-pool"), 0);
	return 0;
}

void
post_shared(struct end *end, uint64_t wr_id, const struct rdmsg_share *share, uint32_t length)
{
	const struct rdmsg_sge sge = {(uintptr_t)share->addr + share->length - length, length};
	const struct rdmsg_send_wr wr = send_wr(wr_id, &sge, RDMSG_SEND_SIGNALLED);

	pattern_fill((uint8_t *)(uintptr_t)sge.addr, length, wr_id);
	post(end, &wr, 1);
}

bool
carry_shared(struct link link, const struct rdmsg_share *share)
{
	static uint64_t wr_id;
	const uint64_t *counters = link.server->host->lane->counters;
	uint64_t before = counters[SHM_COUNT_BORROWED];

	post_receive(link.server, 0, 4 * KIB);
	post_shared(link.client, ++wr_id, share, 4 * KIB);
	assert_pattern(expect_message(link.server, 4 * KIB), 4 * KIB, wr_id);
	expect_success(link.client, wr_id, RDMSG_OP_SEND);
	return counters[SHM_COUNT_BORROWED] != before;
}

bool
is_lent_once_offered(struct link link, const struct rdmsg_share *share)
{
	const struct shm_link *peer = shm_link_of(link.server->id);
	uint64_t deadline = deadline_start();

	assert_false(carry_shared(link, share));
	while (peer->offers_seen < shm_qp_of(link.client->qp)->offer_count)
		run_once(deadline, "the offer");
	return carry_shared(link, share);
}

struct link
link_lending(const struct rdmsg_share *share)
{
	struct link link = link_up();

	assert_true(is_lent_once_offered(link, share));
	return link;
}

void
link_down(struct link link)
{
	id_release(&client, link.client->id);
	id_release(&server, link.server->id);
	end_destroy_qp(link.client);
	end_destroy_qp(link.server);
}
