/* SPDX-License-Identifier: BSD-3-Clause */
/* Preloaded, it logs the words that EAL is given, and exits as 25.11 does over a bad one. */
#include <errno.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_log.h>

__attribute__((visibility("default"))) int
rte_eal_init(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		rte_log(RTE_LOG_ERR, RTE_LOGTYPE_EAL, "given %s\n", argv[i]);
	exit(-EINVAL);
}
