/* SPDX-License-Identifier: BSD-3-Clause */
/* The test's clock and its random numbers. */
#include "kit/clock.h"
#include "dev/dev.h"
#include "kit/test.h"

uint64_t test_clock_ns = RDMSG_SECOND;
const struct rdmsg_env test_clock_env = {sizeof(test_clock_env), RDMSG_ENV_MANUAL_CONTROL,
					 test_clock_read, test_clock_random};

static uint64_t seed;

void
test_clock_reset(void)
{
	test_clock_ns = RDMSG_SECOND;
	seed = 0;
}

uint64_t
test_clock_read(void *arg __rte_unused)
{
	return __atomic_load_n(&test_clock_ns, __ATOMIC_RELAXED);
}

uint64_t
test_clock_random(void *arg __rte_unused)
{
	return test_random(&seed);
}
