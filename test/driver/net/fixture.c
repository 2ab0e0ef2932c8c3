/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the ethdev's cases, and checks after each that its ports left nothing behind. */
#include <sys/mman.h>

#include <rte_dev.h>
#include <rte_malloc.h>
#include <rte_mbuf_pool_ops.h>

#include "fixture.h"
#include "kit/pool.h"

#define POOL_MBUFS 8192

struct test_source source;
struct rte_eth_conf port_conf;
struct rte_mempool *rx_pool;
uint16_t rx_descriptors, listener, dialler;

static struct rte_mempool *audited_pools[2];
static FILE *log_file;
static unsigned int descriptors, allocations;

const char *
logged(void)
{
	static char text[1 << 16];
	ssize_t length = pread(fileno(log_file), text, sizeof(text) - 1, 0);

	text[RTE_MAX(length, 0)] = '\0';
	return text;
}

int
plug_raw(const char *name, const char *args)
{
	return rte_eal_hotplug_add("vdev", name, args);
}

uint16_t
plug(const char *role, const char *keys)
{
	static unsigned int count;
	char name[32], args[256], address[32] = "198.18.0.1:7400";
	uint16_t port;

	snprintf(name, sizeof(name), "net_rdmsg%u_", count++);
	/* Each run has a loopback address of its own. */
	if (strstr(keys, "tcp") != NULL)
		snprintf(address, sizeof(address), "127.%d.%d.%d:7417", 1 + (getpid() >> 16),
			 getpid() >> 8 & 255, getpid() & 255);
	else if (strstr(keys, "via=sim") == NULL)
		snprintf(address, sizeof(address), "ethdev-test-%d", getpid());
	snprintf(args, sizeof(args), "%s=%s,timeout=1min,redial=10ms,%s", role, address, keys);
	assert_int_equal(plug_raw(name, args), 0);
	assert_int_equal(rte_eth_dev_get_port_by_name(name, &port), 0);
	return port;
}

void
unplug(uint16_t port)
{
	struct rte_eth_dev_info info;

	assert_int_equal(rte_eth_dev_info_get(port, &info), 0);
	assert_int_equal(rte_dev_remove(info.device), 0);
	assert_false(rte_eth_dev_is_valid_port(port));
}

void
configure(uint16_t port, uint16_t rx_queues, uint16_t tx_queues)
{
	assert_int_equal(rte_eth_dev_configure(port, rx_queues, tx_queues, &port_conf), 0);
	for (uint16_t i = 0; i < rx_queues; i++)
		assert_int_equal(rte_eth_rx_queue_setup(port, i, rx_descriptors, 0, NULL, rx_pool),
				 0);
	for (uint16_t i = 0; i < tx_queues; i++)
		assert_int_equal(rte_eth_tx_queue_setup(port, i, 0, 0, NULL), 0);
}

void
start(uint16_t port, uint16_t rx_queues, uint16_t tx_queues)
{
	configure(port, rx_queues, tx_queues);
	if (rte_eth_dev_start(port) != 0)
		fail_msg("%s", logged());
}

bool
is_up(uint16_t port)
{
	struct rte_eth_link link;

	assert_int_equal(rte_eth_link_get_nowait(port, &link), 0);
	return link.link_status == RTE_ETH_LINK_UP;
}

void
start_both(const char *listener_keys, const char *dialler_keys)
{
	listener = plug("listen", listener_keys);
	dialler = plug("connect", dialler_keys);
	start(listener, 1, 1);
	start(dialler, 1, 1);
}

void
join(const char *keys, uint16_t listener_queues, uint16_t dialler_queues)
{
	listener = plug("listen", keys);
	dialler = plug("connect", keys);
	start(listener, listener_queues, listener_queues);
	start(dialler, dialler_queues, dialler_queues);
	WAIT_UNTIL(is_up(listener) && is_up(dialler));
}

uint64_t
xstat(uint16_t port, const char *name)
{
	uint64_t id, value;

	assert_int_equal(rte_eth_xstats_get_id_by_name(port, name, &id), 0);
	assert_int_equal(rte_eth_xstats_get_by_id(port, &id, &value, 1), 1);
	return value;
}

uint64_t
queue_xstat(uint16_t port, const char *way, unsigned int queue, const char *what)
{
	char name[RTE_ETH_XSTATS_NAME_SIZE];

	snprintf(name, sizeof(name), "%s_q%u_%s", way, queue, what);
	return xstat(port, name);
}

struct rte_eth_stats
stats_of(uint16_t port)
{
	struct rte_eth_stats stats;

	assert_int_equal(rte_eth_stats_get(port, &stats), 0);
	return stats;
}

void
assert_ledger(uint16_t port, uint64_t offered, uint64_t delivered, uint64_t dropped,
	      uint64_t in_doubt)
{
	WAIT_UNTIL(xstat(port, "tx_offered") >= offered && xstat(port, "tx_in_flight") == 0);
	assert_int_equal(xstat(port, "tx_offered"), offered);
	assert_int_equal(xstat(port, "tx_delivered"), delivered);
	assert_int_equal(xstat(port, "tx_dropped"), dropped);
	assert_int_equal(xstat(port, "tx_in_doubt"), in_doubt);
}

struct rte_mbuf *
make_frame_in(struct rte_mempool *pool, uint64_t key, uint32_t length)
{
	struct test_source from = {.pool = pool};
	struct rte_mbuf *frame = test_message_make(&from, key, length, TEST_SHAPE_PLAIN);

	assert_non_null(frame);
	return frame;
}

struct rte_mbuf *
make_frame(uint64_t key, uint32_t length)
{
	return make_frame_in(source.pool, key, length);
}

bool
offer_frame(uint16_t port, struct rte_mbuf *frame)
{
	if (rte_eth_tx_burst(port, 0, &frame, 1) == 1)
		return true;
	rte_pktmbuf_free(frame);
	return false;
}

void
send_frame(uint16_t port, uint16_t queue, struct rte_mbuf *frame)
{
	WAIT_UNTIL(rte_eth_tx_burst(port, queue, &frame, 1) == 1);
}

struct rte_mbuf *
receive_frame(uint16_t port, uint16_t queue)
{
	struct rte_mbuf *frame;

	WAIT_UNTIL(rte_eth_rx_burst(port, queue, &frame, 1) == 1);
	return frame;
}

void
expect_frame(uint16_t port, uint16_t queue, uint64_t key, uint32_t length)
{
	struct rte_mbuf *frame = receive_frame(port, queue);

	assert_int_equal(frame->pkt_len, length);
	assert_int_equal(frame->port, port);
	test_message_check(frame, key);
	rte_pktmbuf_free(frame);
}

static unsigned int
eal_allocations(void)
{
	struct rte_malloc_socket_stats heap;

	assert_int_equal(rte_malloc_get_socket_stats(0, &heap), 0);
	return heap.alloc_count;
}

struct rte_mempool *
audited(struct rte_mempool *pool)
{
	assert_non_null(pool);
	assert_null(audited_pools[1]);
	return audited_pools[audited_pools[0] != NULL] = pool;
}

static int
audit(void **state __rte_unused)
{
	uint16_t port;

	RTE_ETH_FOREACH_DEV(port)
	unplug(port);
	for (size_t i = 0; i < RTE_DIM(audited_pools) && audited_pools[i] != NULL; i++) {
		assert_int_equal(rte_mempool_in_use_count(audited_pools[i]), 0);
		rte_mempool_free(audited_pools[i]);
		audited_pools[i] = NULL;
	}
	assert_int_equal(foreign_calls, 0);
	assert_int_equal(rte_mempool_in_use_count(source.pool), 0);
	assert_int_equal(rte_mempool_in_use_count(source.stray_pool), 0);
	assert_int_equal(test_open_descriptors(), descriptors);
	assert_int_equal(eal_allocations(), allocations);
	return 0;
}

static int
begin(void **state __rte_unused)
{
	port_conf = (struct rte_eth_conf){
		.rxmode = {.mtu = 16366, .offloads = RTE_ETH_RX_OFFLOAD_SCATTER}};
	rx_pool = source.pool;
	rx_descriptors = foreign_calls = 0;
	descriptors = test_open_descriptors();
	allocations = eal_allocations();
	return ftruncate(fileno(log_file), 0);
}

/* DPDK keeps some of what its first port makes. */
static int
warm_up(void **state __rte_unused)
{
	assert_int_equal(rte_mbuf_set_user_mempool_ops(SLEEPING_POOL), 0);
	source.pool = test_pool_create(POOL_MBUFS, 250, RTE_MBUF_DEFAULT_BUF_SIZE);
	source.stray_pool = test_pool_create(1024, 0, RTE_MBUF_DEFAULT_BUF_SIZE);
	rx_pool = source.pool;
	join("metadata=on", 1, 1);
	unplug(dialler);
	unplug(listener);
	return 0;
}

int
main(void)
{
	int failed;

	test_eal_init(256);
	log_file = fdopen(memfd_create("log", 0), "a");
	rte_openlog_stream(log_file);
	failed = cases_run("ethdev", warm_up, begin, audit);
	rte_mempool_free(source.pool);
	rte_mempool_free(source.stray_pool);
	return failed != 0;
}
