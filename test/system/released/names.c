/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints the names that the library and the ethdev know, as lines of fields with tabs between. */
#include <stdio.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_ethdev.h>

#include <rdmsg_pkt.h>

#include "kit/pool.h"
#include "kit/test.h"

#define MBUFS 4096
#define MAX_XSTATS 512

static void
print_option(const char *owner, const struct rdmsg_option_info *info)
{
	printf("option\t%s\t%s\t%s\t%s\n", owner, info->name, info->default_value, info->range);
}

static void
print_options(void)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};
	const char *name, *summary;

	for (unsigned int i = 0; (name = rdmsg_driver_describe(i, &summary)) != NULL; i++)
		printf("driver\t%s\n", name);
	for (unsigned int i = 0; rdmsg_option_describe(NULL, i, &info) == 0; i++)
		print_option(info.driver != NULL ? info.driver : "engine", &info);
	for (unsigned int i = 0; rdmsg_pkt_option_describe(NULL, i, &info) == 0; i++)
		print_option("link", &info);
}

static void
print_numbered(const char *kind, const char *(*name_of)(unsigned int number))
{
	for (unsigned int i = 0; i <= UINT8_MAX; i++)
		if (strcmp(name_of(i), name_of(UINT16_MAX)) != 0)
			printf("%s\t%u\t%s\n", kind, i, name_of(i));
}

static void
print_counter(const char *owner, const char *name, const char *help)
{
	printf("counter\t%s\t%s\t%s\n", owner, name,
	       strstr(help, " now") != NULL ? "gauge" : "total");
}

static void
print_counters(const char *spec)
{
	struct rdmsg *engine = rdmsg_open(spec);
	const char *name, *help;

	if (engine == NULL)
		fail_msg("%s", rdmsg_last_error());
	for (unsigned int i = 0; (name = rdmsg_counter_describe(engine, i, &help)) != NULL; i++)
		print_counter("worker", name, help);
	assert_int_equal(rdmsg_close(engine), 0);
}

static void
print_link_counters(void)
{
	const char *name, *help;

	for (unsigned int i = 0; (name = rdmsg_pkt_counter_describe(i, &help)) != NULL; i++)
		print_counter("link", name, help);
}

static void
start_port(struct rte_mempool *pool)
{
	const struct rte_eth_conf conf = {0};
	char args[64];

	snprintf(args, sizeof(args), "listen=released-names-%d", getpid());
	assert_int_equal(rte_eal_hotplug_add("vdev", "net_rdmsg0", args), 0);
	assert_int_equal(rte_eth_dev_configure(0, 1, 1, &conf), 0);
	assert_int_equal(rte_eth_rx_queue_setup(0, 0, 0, 0, NULL, pool), 0);
	assert_int_equal(rte_eth_tx_queue_setup(0, 0, 0, 0, NULL), 0);
	assert_int_equal(rte_eth_dev_start(0), 0);
}

static void
print_xstats(void)
{
	static struct rte_eth_xstat_name names[MAX_XSTATS];
	int count = rte_eth_xstats_get_names(0, names, MAX_XSTATS);

	assert_in_range(count, 1, MAX_XSTATS);
	for (int i = 0; i < count; i++)
		printf("xstat\t%s\n", names[i].name);
}

/* The port logs its keys when it meets one that it does not know. */
static void
print_devargs(void)
{
	rte_openlog_stream(stdout);
	assert_int_not_equal(rte_eal_hotplug_add("vdev", "net_rdmsg1", "no_such_key=1"), 0);
	rte_openlog_stream(stderr);
}

int
main(void)
{
	struct rte_mempool *pool;

	test_eal_init(128);
	pool = test_pool_create(MBUFS, 0, RTE_MBUF_DEFAULT_BUF_SIZE);
	start_port(pool);
	print_options();
	print_numbered("reason", rdmsg_reason_name);
	print_numbered("stall", rdmsg_stall_name);
	print_counters("shm,fault_seed=1");
	print_counters("roce,port=0,ip=198.18.0.1/24");
	print_link_counters();
	print_xstats();
	print_devargs();
	assert_int_equal(rte_eal_hotplug_remove("vdev", "net_rdmsg0"), 0);
	rte_mempool_free(pool);
	return rte_eal_cleanup();
}
