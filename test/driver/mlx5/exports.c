/* SPDX-License-Identifier: BSD-3-Clause */
/* The address at which memory is exported, and devices that allow only the real one. */
#include "engine/fixture.h"
#include "msg/memory/key.h"

static uint8_t memory[10000];

CASE(export_of_the_same_range_differs_only_in_the_high_half)
{
	struct rdmsg_mem *mem = register_memory(add_node(), memory, sizeof(memory));
	struct rdmsg_key bytes[2];
	struct key keys[2];

	for (int i = 0; i < 2; i++) {
		bytes[i] = export_memory(mem, memory + 3, 100, RDMSG_EXPORT_READ);
		assert_int_equal(key_decode(&bytes[i], &keys[i]), 0);
		assert_int_equal((uint32_t)keys[i].remote_addr, (uint32_t)(uintptr_t)(memory + 3));
		/* The second time, the old key must not stand for the new export. */
		if (i == 1)
			assert_fails(rdmsg_mem_revoke(mem, &bytes[0]), ENOENT, "once");
		assert_int_equal(rdmsg_mem_revoke(mem, &bytes[i]), 0);
	}
	assert_int_equal(keys[0].rkey, keys[1].rkey);
}

static void
export_is_refused(const char *variable, const char *value)
{
	struct rdmsg_mem *mem;
	struct rdmsg_key key;
	struct pair pair;
	int rc;

	setenv(variable, value, 1);
	pair = connect_new_nodes(NULL);
	mem = register_memory(pair.b->node, memory, sizeof(memory));
	rc = rdmsg_mem_export(mem, memory, sizeof(memory), RDMSG_EXPORT_WRITE, &key);
	unsetenv(variable);
	assert_fails(rc, ENOTSUP, "revoked key");
	exchange(pair);
}

CASE_CALL(export_on_a_device_that_refuses_an_iova, export_is_refused("MLX5_MODEL_IOVA", "0"))
CASE_CALL(export_on_a_device_that_ignores_an_iova, export_is_refused("MLX5_MODEL_VENDOR", "0x15ad"))
