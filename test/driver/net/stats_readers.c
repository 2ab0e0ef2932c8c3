/* SPDX-License-Identifier: BSD-3-Clause */
/* Statistics are read from another thread, as telemetry does, while the port starts and stops. */
#include <pthread.h>

#include "driver/net/fixture.h"

#define RESTARTS 8
#define XSTATS_MAX 512

struct reader {
	pthread_t thread;
	bool must_end;
	uint64_t readings;
	uint64_t failed;
	uint64_t went_back;
};

static bool
reads_xstats(void)
{
	static struct rte_eth_xstat_name names[XSTATS_MAX];
	static struct rte_eth_xstat values[XSTATS_MAX];

	return rte_eth_xstats_get_names(dialler, names, XSTATS_MAX) > 0 &&
	       rte_eth_xstats_get(dialler, values, XSTATS_MAX) > 0;
}

static void *
keep_reading(void *arg)
{
	struct reader *reader = arg;
	struct rte_eth_stats before = {0}, now = {0};

	while (!__atomic_load_n(&reader->must_end, __ATOMIC_RELAXED)) {
		reader->failed += rte_eth_stats_get(dialler, &now) != 0 || !reads_xstats();
		reader->went_back += now.opackets < before.opackets ||
				     now.ipackets < before.ipackets || now.imissed < before.imissed;
		before = now;
		__atomic_add_fetch(&reader->readings, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

CASE(threads_read_statistics_while_the_port_restarts)
{
	static struct reader reader;

	join("", 1, 1);
	assert_int_equal(pthread_create(&reader.thread, NULL, keep_reading, &reader), 0);
	for (uint64_t round = 1; round <= RESTARTS; round++) {
		uint64_t readings = __atomic_load_n(&reader.readings, __ATOMIC_RELAXED);

		WAIT_UNTIL(is_up(dialler));
		send_frame(dialler, 0, make_frame(round, 64));
		expect_frame(listener, 0, round, 64);
		WAIT_UNTIL(__atomic_load_n(&reader.readings, __ATOMIC_RELAXED) > readings);
		assert_int_equal(rte_eth_dev_stop(dialler), 0);
		assert_int_equal(stats_of(dialler).opackets, round);
		assert_int_equal(rte_eth_dev_start(dialler), 0);
	}
	__atomic_store_n(&reader.must_end, true, __ATOMIC_RELAXED);
	pthread_join(reader.thread, NULL);
	assert_int_equal(reader.failed, 0);
	assert_int_equal(reader.went_back, 0);
}
