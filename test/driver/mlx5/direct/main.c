/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds the mlx5 driver's data path against libmlx5's. Run it under on-model. */
#include <rte_eal.h>

#include "driver/mlx5/direct/rig.h"

int
main(void)
{
	int failed;

	test_eal_init(64);
	/* The cases plant errors by the thousand. */
	rte_log_set_level(verbs_log_type, RTE_LOG_CRIT);
	mlx5_model_pause();
	failed = cases_run("direct", NULL, NULL, NULL);
	rte_eal_cleanup();
	return failed != 0;
}
