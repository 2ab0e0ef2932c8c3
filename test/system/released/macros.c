/* SPDX-License-Identifier: BSD-3-Clause */
/* What a released program has compiled into it, where abidiff cannot see it. */
#include <rdmsg_node.h>

#include "kit/test.h"

#define KEEPS(condition) _Static_assert(condition, "a released macro has changed")

KEEPS(RDMSG_PRIVATE_DATA_MAX == 32);
KEEPS(RDMSG_DIAL_ADDRESSES_MAX >= 4);
KEEPS(RDMSG_ADDRESS_MAX == 80);
KEEPS(RDMSG_ENV_MANUAL_CONTROL == 1);
KEEPS(RDMSG_POLL_NO_SLOW == 1);
KEEPS(RDMSG_MEM_READ_ONLY == 1);
KEEPS(RDMSG_EXPORT_READ == 1);
KEEPS(RDMSG_EXPORT_WRITE == 2);
KEEPS(RDMSG_IOV_COPIED >= 4);
KEEPS(RDMSG_NODE_HELD_MAX == 4096);
KEEPS(RDMSG_PKT_LANES_MAX >= 511);
KEEPS(RDMSG_PKT_METADATA_SIZE == 32);

static void
nodes_keep_their_prefixes(void **state __rte_unused)
{
	assert_string_equal(RDMSG_NODE_RX_PREFIX, "rdmsg_rx-");
	assert_string_equal(RDMSG_NODE_TX_PREFIX, "rdmsg_tx-");
}

static void
a_handle_is_64_bits_at_the_dynamic_offset(void **state __rte_unused)
{
	const uint64_t handle = UINT64_C(0x0123456789abcdef);
	static struct rte_mbuf msg;

	rdmsg_conn_dynfield_offset = sizeof(msg) - sizeof(handle);
	memcpy((char *)&msg + rdmsg_conn_dynfield_offset, &handle, sizeof(handle));
	assert_int_equal(rdmsg_mbuf_conn(&msg), handle);
}

int
main(void)
{
	const struct CMUnitTest cases[] = {
		cmocka_unit_test(nodes_keep_their_prefixes),
		cmocka_unit_test(a_handle_is_64_bits_at_the_dynamic_offset),
	};

	return cmocka_run_group_tests(cases, NULL, NULL);
}
