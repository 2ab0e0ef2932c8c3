/* SPDX-License-Identifier: BSD-3-Clause */
/* What an engine asks of the device: the order of its memory, interrupts, and the size of a QP. */
#include "engine/fixture.h"
#include "mlx5_model.h"

#define VECTORS 3
#define BLOCK_BYTES 64

static struct {
	uintptr_t start, end;
	unsigned int access;
} ranges[64];
static unsigned int range_count, cqs_on[VECTORS];

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
__typeof__(ibv_reg_mr_iova2) __real_ibv_reg_mr_iova2, __wrap_ibv_reg_mr_iova2;
__typeof__(ibv_open_device) __real_ibv_open_device, __wrap_ibv_open_device;
__typeof__(ibv_create_cq) __real_ibv_create_cq, __wrap_ibv_create_cq;

struct ibv_mr *
__wrap_ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			unsigned int access)
{
	unsigned int at = range_count++ % RTE_DIM(ranges);

	ranges[at].start = (uintptr_t)addr;
	ranges[at].end = (uintptr_t)addr + length;
	ranges[at].access = access;
	return __real_ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

/* The model has one vector, so these two lend it more. */
struct ibv_context *
__wrap_ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = __real_ibv_open_device(device);

	assert_non_null(context);
	context->num_comp_vectors = VECTORS;
	return context;
}

struct ibv_cq *
__wrap_ibv_create_cq(struct ibv_context *context, int cqe, void *tag,
		     struct ibv_comp_channel *channel, int vector)
{
	assert_in_range(vector, 0, context->num_comp_vectors - 1);
	cqs_on[vector] += channel != NULL;
	return __real_ibv_create_cq(context, cqe, tag, channel, 0);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

/* By its latest registration. */
static bool
is_relaxed(const void *byte)
{
	assert_in_range(range_count, 1, RTE_DIM(ranges));
	for (unsigned int i = range_count; i-- > 0;)
		if ((uintptr_t)byte >= ranges[i].start && (uintptr_t)byte < ranges[i].end)
			return ranges[i].access & IBV_ACCESS_RELAXED_ORDERING;
	fail_msg("%p is not registered", byte);
	return false;
}

static bool
receive_pool_is_relaxed(const struct test_node *node)
{
	return is_relaxed(STAILQ_FIRST(&node->rx_pool->mem_list)->addr);
}

/* Two reads or two writes may land in one place of the application's memory. */
CASE(only_pools_have_relaxed_ordering)
{
	static uint8_t memory[100];
	struct test_node *node;
	struct rdmsg_mem *mem;

	range_count = 0;
	node = add_node();
	assert_true(receive_pool_is_relaxed(node));
	mem = register_memory(node, memory, sizeof(memory));
	assert_false(is_relaxed(memory));
	export_memory(mem, memory, sizeof(memory), RDMSG_EXPORT_WRITE);
	assert_false(is_relaxed(memory));
}

CASE(an_unknown_device_is_not_asked_for_relaxed_ordering)
{
	struct test_node *node;

	range_count = 0;
	setenv("MLX5_MODEL_VENDOR", "0x1234", 1);
	node = add_node();
	unsetenv("MLX5_MODEL_VENDOR");
	assert_false(receive_pool_is_relaxed(node));
}

CASE(workers_take_the_interrupt_vectors_in_turn)
{
	struct test_node *first;

	memset(cqs_on, 0, sizeof(cqs_on));
	first = add_node();
	for (unsigned int i = 1; i < 2 * VECTORS; i++)
		add_node(.sibling = first);
	/* Two workers, with two CQs each. */
	for (unsigned int i = 0; i < VECTORS; i++)
		assert_int_equal(cqs_on[i], 4);
}

static uint64_t
send_ring_bytes(void)
{
	uint32_t qp_num;

	assert_int_not_equal(mlx5_model_list_qps(&qp_num, 1), 0);
	return (uint64_t)mlx5_model_query_qp(qp_num).send_blocks * BLOCK_BYTES;
}

/* The device claims 32,768, which are blocks. A request takes seven, or with that inline twelve. */
static void
send_queue_is_fitted(void **state)
{
	struct pair pair = connect_new_nodes(*state);

	assert_int_equal(send_ring_bytes(), 32768 * BLOCK_BYTES);
	exchange(pair);
}

CASE_WITH(the_deepest_send_queue_is_fitted, send_queue_is_fitted, "send_queue=8192")
CASE_WITH(a_send_queue_that_is_one_too_deep_is_fitted, send_queue_is_fitted, "send_queue=4682")
CASE_WITH(a_send_queue_of_long_requests_is_fitted, send_queue_is_fitted,
	  "send_queue=4096,max_inline=512")

static uint64_t
planned_queue_bytes(const char *keys)
{
	const struct rdmsg_pool_plan plan = {.size = sizeof(plan), .workers = 1, .lcores = 1};
	struct rdmsg_footprint footprint = {.size = sizeof(footprint)};

	assert_int_equal(
		rdmsg_spec_footprint(test_format("%s,%s", given_spec, keys), &plan, &footprint), 0);
	return footprint.queue_bytes;
}

/* The doctor holds the memlock limit against this figure. */
CASE(the_plan_has_room_for_each_send_ring)
{
	connect_new_nodes("send_queue=128");
	assert_in_range(planned_queue_bytes("send_queue=128,max_conns=1000") / 1000,
			send_ring_bytes(), send_ring_bytes() * 5 / 4);
}
