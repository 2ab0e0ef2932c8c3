/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What is known of each vendor's devices and cannot be probed. A provider does not tell its
 * version, and distributions and vendors patch it, so a row holds for every version.
 */
#include "verbs.h"

static const struct verbs_quirks table[] = {
	{
		.vendor_id = 0x0002c9, /* Mellanox */
		.last_wqe_event = true,
		.flushes_receives = true,
		.relaxes_ordering = true,
	},
	{
		.vendor_id = 0x001425, /* Chelsio */
		.flushes_once = true,
	},
	{
		.vendor_id = 0x008086, /* Intel */
		.flushes_once = true,
		.stops_polls_early = true,
	},
	{
		.vendor_id = 0x0014e4, /* Broadcom */
		/* Before rdma-core 64, a poll crashes once a QP on an SRQ is in ERR. */
		.no_srq = true,
		/* Up to 46 each piece is put on a 16-byte boundary; up to 56.0 a push corrupts. */
		.no_inline = true,
		.refuses_posts_in_err = true, /* up to 46 */
	},
	{
		.vendor_id = 0x0015ad, /* VMware */
		.ignores_iova = true,
	},
	{
		.vendor_id = 0x626d74, /* siw */
		.ignores_iova = true,
		.random_keys = true,
		.flushes_once = true,
		.bad_offset = 0x90000, /* SIW_INVAL_UOBJ_KEY */
		.takes_tcp_port = true,
		.blames_qp_for_reset = true,
		.raises_sigpipe = true,
		.lends_pages = true,
		.reads_after_revoke = true,
		.writes_after_revoke = true,
	},
	{
		.vendor_id = 0xffffff, /* Soft-RoCE */
		.flushes_receives = true,
		.retries_for_ever = true,
		.one_local_error = true,
	},
};

struct verbs_quirks
verbs_quirks_of(uint32_t vendor_id)
{
	for (size_t i = 0; i < RTE_DIM(table); i++)
		if (table[i].vendor_id == vendor_id)
			return table[i];
	return (struct verbs_quirks){.vendor_id = vendor_id};
}
