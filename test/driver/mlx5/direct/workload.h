/* SPDX-License-Identifier: BSD-3-Clause */
/* What the programs that `instructions` runs have in common: the traffic, and what is counted. */
#ifndef TEST_DRIVER_MLX5_DIRECT_WORKLOAD_H
#define TEST_DRIVER_MLX5_DIRECT_WORKLOAD_H

#include <stdio.h>

#include <valgrind/callgrind.h>

#include "driver/mlx5/model/mlx5_model.h"
#include "kit/test.h"

#define MESSAGE_BYTES 64
#define BURST 32
#define WARM_UP_BURSTS 256
#define COUNTED_BURSTS 1024

static inline void
start_counting(void)
{
	CALLGRIND_START_INSTRUMENTATION;
	CALLGRIND_TOGGLE_COLLECT;
	CALLGRIND_ZERO_STATS;
}

static inline void
stop_counting(void)
{
	CALLGRIND_TOGGLE_COLLECT;
	printf("%u messages\n", COUNTED_BURSTS * BURST);
}

static inline void
step_uncounted(void)
{
	CALLGRIND_TOGGLE_COLLECT;
	mlx5_model_step();
	CALLGRIND_TOGGLE_COLLECT;
}

#endif
