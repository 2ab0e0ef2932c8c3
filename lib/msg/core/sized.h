/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies the public structures that lead with their size, whichever release the caller knows. */
#ifndef RDMSG_MSG_SIZED_H
#define RDMSG_MSG_SIZED_H

#include <stddef.h>

/* What a size of 0 means: the structure's size in its first release. Never change one. */
#define FIRST_SIZE_rdmsg_env 32
#define FIRST_SIZE_rdmsg_option_info 456
#define FIRST_SIZE_rdmsg_pool_plan 36
#define FIRST_SIZE_rdmsg_footprint 32
#define FIRST_SIZE_rdmsg_worker_conf 32
#define FIRST_SIZE_rdmsg_conn_params 24
#define FIRST_SIZE_rdmsg_op 40
#define FIRST_SIZE_rdmsg_conn_info 232
#define FIRST_SIZE_rdmsg_pkt_conf 64
#define FIRST_SIZE_rdmsg_rpc_conf 32
#define FIRST_SIZE_rdmsg_peer_info 32

/* NULL gives the defaults. Fails with E2BIG if the caller set a field that this release lacks. */
#define SIZED_IMPORT(type, ours, theirs) \
	sized_import(ours, sizeof(struct type), theirs, FIRST_SIZE_##type, #type)
#define SIZED_EXPORT(type, theirs, ours) \
	sized_export(theirs, FIRST_SIZE_##type, ours, sizeof(struct type))

/* Padding at the end could not be told from a later release's field. */
#define ENDS_WITH(type, field) \
	_Static_assert(offsetof(struct type, field) + sizeof(((struct type *)0)->field) == \
				       sizeof(struct type) && \
			       FIRST_SIZE_##type <= sizeof(struct type), \
		       #type)

int sized_import(void *ours, size_t our_size, const void *theirs, size_t first_size,
		 const char *name);
void sized_export(void *theirs, size_t first_size, const void *ours, size_t our_size);

#endif
