/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies the public structures that lead with their size. */
#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "msg/core/sized.h"
#include "util/error.h"
#include <rdmsg.h>

#define MAX_SIZE 4096

ENDS_WITH(rdmsg_env, arg);
ENDS_WITH(rdmsg_option_info, value);
ENDS_WITH(rdmsg_pool_plan, stalled_conns);
ENDS_WITH(rdmsg_footprint, queue_bytes);
ENDS_WITH(rdmsg_worker_conf, tx_pool);
ENDS_WITH(rdmsg_conn_params, quiet_ms);
ENDS_WITH(rdmsg_op, cookie);
ENDS_WITH(rdmsg_conn_info, psk_id);

static size_t
size_of(const void *theirs, size_t first_size)
{
	uint32_t size = *(const uint32_t *)theirs;

	return size == 0 ? first_size : size;
}

int
sized_import(void *ours, size_t our_size, const void *theirs, size_t first_size, const char *name)
{
	size_t size;

	memset(ours, 0, our_size);
	if (theirs == NULL)
		return 0;
	size = size_of(theirs, first_size);
	if (size < sizeof(uint32_t) || size > MAX_SIZE)
		return rdmsg_fail(EINVAL,
				  "A struct %s says that its size is %zu: set it to its sizeof.",
				  name, size);
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i] != 0)
			return rdmsg_fail(
				E2BIG,
				"A struct %s sets a field that rdmsg %s does not have: leave "
				"it zero, or use a newer library.",
				name, RDMSG_VERSION);
	memcpy(ours, theirs, RTE_MIN(size, our_size));
	return 0;
}

void
sized_export(void *theirs, size_t first_size, const void *ours, size_t our_size)
{
	size_t size = size_of(theirs, first_size);
	size_t skip = sizeof(uint32_t);

	if (size > skip)
		memcpy((char *)theirs + skip, (const char *)ours + skip,
		       RTE_MIN(size, our_size) - skip);
	if (size > our_size && size <= MAX_SIZE)
		memset((char *)theirs + our_size, 0, size - our_size);
}
