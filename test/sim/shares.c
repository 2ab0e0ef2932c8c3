/* SPDX-License-Identifier: BSD-3-Clause */
/* Peers that have stopped hold all that they can of a worker's budget, and another gets its share.
 */
#include "sim/setting.h"

#define OP_BYTES 64
#define MAX_PEERS 24

/* Returns how many the link could start, in one go. */
typedef unsigned int fill_function(struct pair pair);

static unsigned int
fill_with_writes(struct pair pair)
{
	static uint8_t near[OP_BYTES], far[OP_BYTES];
	struct rdmsg_iov piece = {register_memory(pair.a->node, near, OP_BYTES), near, OP_BYTES};
	struct rdmsg_mem *mem = register_memory(pair.b->node, far, OP_BYTES);
	struct rdmsg_key key = export_memory(mem, far, OP_BYTES, RDMSG_EXPORT_WRITE);
	struct rdmsg_op op = {.iov_count = 1, .iov = &piece, .key = &key};
	int rc;

	while ((rc = test_link_write(pair.a, op)) == 0)
		continue;
	assert_int_equal(rc, -EAGAIN);
	return pair.a->ops_started;
}

static unsigned int
fill_with_sends(struct pair pair)
{
	struct test_node *node = pair.a->node;
	uint64_t before = test_node_counter(node, "tx_sends");

	queue_plain(pair.a, 200, 300);
	while (test_node_step(node))
		continue;
	return test_node_counter(node, "tx_sends") - before;
}

/* `count` peers stop, and the budget is `length`. */
static void
share(const struct setting *setting, fill_function *fill)
{
	unsigned int count = setting->count;
	struct test_node *node = add_node(.spec = setting_spec(setting, count + 1),
					  .source_mbufs = 200 * (count + 1));
	struct pair pairs[MAX_PEERS + 1];

	for (unsigned int i = 0; i <= count; i++)
		pairs[i] = connect_to(node, listen_on(add_node(.spec = setting_spec(setting, 1))));
	for (unsigned int i = 0; i < count; i++) {
		world_freeze(pairs[i].b->node, true);
		sim_net_cut(node->host, pairs[i].b->node->host);
		fill(pairs[i]);
		run_for_ms(1);
	}
	assert_in_range(fill(pairs[count]), setting->length / (count + 1), setting->length + 1);
	finish_both(pairs[count]);
	world_calm();
	for (unsigned int i = 0; i < count; i++)
		finish_both(pairs[i]);
}

static void
share_ops(void **state)
{
	share(*state, fill_with_writes);
}

static void
share_sends(void **state)
{
	share(*state, fill_with_sends);
}

CASE_ON_EACH_TRANSPORT(share_of_writes_beside_8_stopped_peers, share_ops, 8, 512, "max_message=2k")
CASE_ON_EACH_TRANSPORT(share_of_writes_beside_24_stopped_peers, share_ops, MAX_PEERS, 100,
		       "max_message=2k,op_budget=100")
CASE_ON(sim, share_of_sends_beside_8_stopped_peers, share_sends, 8, 256,
	"max_message=2k,min_window=200,send_budget=256")
CASE_ON(sim, share_of_sends_beside_24_stopped_peers, share_sends, MAX_PEERS, 1024,
	"max_message=2k,min_window=200")
