/* SPDX-License-Identifier: BSD-3-Clause */
/* Draws hosts with small queues, pools and timeouts, so that a short run meets every limit. */
#include <inttypes.h>

#include <rte_string_fns.h>

#include "kit/device/device.h"
#include "kit/psk.h"
#include "msg/core/worker.h"
#include "roce/counters.h"
#include "sim/calls/ledger.h"
#include "sim/random/run.h"

#define SOURCE_MBUFS 128
#define SOURCE_MBUFS_PER_CONN 64 /* the greatest tx_cap, and the longest chain */
#define FLOOD_SOURCE_MBUFS 300
#define LONGEST_REST_NS (100 * RDMSG_MICROSECOND)
#define SLOW_BACKLOG 3 /* steps of set-up or teardown */
#define MAX_COUNTERS 256
#define LEAST_MESSAGE (with_calls ? 64 : 50)
#define AMPLE_COPY_MBUFS 200
/* Below this a worker cannot be created: control buffers, one credit, one send and one copy. */
#define LEAST_MBUFS(max_conns) (7 * (max_conns) + 8)

static uint64_t
add_number(struct host *host, const char *key, uint64_t value, const char *unit)
{
	size_t used = strlen(host->keys);

	snprintf(host->keys + used, sizeof(host->keys) - used, ",%s=%" PRIu64 "%s", key, value,
		 unit);
	return value;
}

static void
add_text(struct host *host, const char *text)
{
	size_t used = strlen(host->keys);

	snprintf(host->keys + used, sizeof(host->keys) - used, ",%s", text);
}

#define DRAW(key, unit, ...) add_number(host, key, PICK(unsigned int, __VA_ARGS__), unit)

static void
draw_shallow_queues(struct host *host)
{
	if (run.long_messages)
		DRAW("max_message", "", 5000, 20000, 40000);
	else if (run.roomy)
		DRAW("max_message", "", 2000, 3000);
	else
		DRAW("max_message", "", LEAST_MESSAGE, 700, 2000, 3000, 3000, 3000);
	if (run.roomy)
		host->window = DRAW("window", "", 1, 2, 4, 8, 16);
	else
		DRAW("window", "", 1, 2, 3, 4, 8, 16, 40, 300);
	DRAW("min_window", "", 1, 1, 2, 4, 9);
	DRAW("rx_budget", "", 0, 1, 5, 16, 64, 64);
	/* With a small one, a relay soon meets EAGAIN. */
	if (run.roomy && !one_in(4))
		DRAW("tx_cap", "", 1, 2, 3);
	else
		DRAW("tx_cap", "", 1, 2, 3, 8, 20, 64);
	DRAW("send_queue", "", 4, 5, 8, 16, 33);
	DRAW("send_budget", "", 0, 1, 4, 16, 64, 64);
	DRAW("coalesce", "", 0, 16, 256, 256);
}

static void
draw_deep_queues(struct host *host)
{
	DRAW("max_message", "", LEAST_MESSAGE, 700);
	DRAW("window", "", 200, 300);
	DRAW("min_window", "", 40, 200, 200);
	DRAW("rx_budget", "", 0, 200);
	DRAW("tx_cap", "", 64, 200);
	DRAW("send_queue", "", 64, 256);
	DRAW("send_budget", "", 64, 512, 512);
	DRAW("coalesce", "", 0, 0, 0, 256);
}

static void
draw_engine(struct host *host)
{
	host->timeout_ns = DRAW("timeout", "ms", 32, 40, 64, 100) * RDMSG_MILLISECOND;
	run.longest_timeout_ns = RTE_MAX(run.longest_timeout_ns, host->timeout_ns);
	run.shortest_timeout_ns = RTE_MIN(run.shortest_timeout_ns, host->timeout_ns);
	DRAW("keepalive", "ms", 3, 10, 1000, 1000);
	/*
	 * Each step of set-up and teardown takes a poll, and a roomy run dials many at once. Twelve
	 * connections take turns at seven steps, and a slow host's polls are up to 20 ms apart.
	 */
	if (run.slow || run.roomy) {
		add_number(host, "connect_timeout", run.slow ? 2 : 1, "s");
		add_text(host, "drain_timeout=200ms");
	} else {
		/* A handshake in pieces takes nine round trips, and more for a second key. */
		add_number(host, "connect_timeout", PICK(uint64_t, 40, 80) * (with_psk ? 5 : 1),
			   "ms");
		DRAW("drain_timeout", "ms", 12, 30);
	}
	if (run.flood)
		draw_deep_queues(host);
	else
		draw_shallow_queues(host);
	if (run.resuming && !one_in(8)) {
		add_text(host, "resume=on");
		host->patience_ns = DRAW("patience", "ms", 15, 60, 200, 700) * RDMSG_MILLISECOND;
	}
	if (transport < ON_SHM)
		DRAW("srq", "", 0, 1, 1);
	/* A device string has room for only one of these. Copies have a budget of their own. */
	if (!run.roomy && one_in(4))
		add_text(host, "copy=always");
	else
		DRAW("op_budget", "", 0, 3, 16);
}

/* A dialler that starts with the key "b" may have to try its next. */
static void
draw_psk(struct host *host)
{
	add_text(host, "psk_file=");
	rte_strlcat(host->keys, test_psk_file(PICK(const char *, "a", "a", "ab", "ba")),
		    sizeof(host->keys));
	if (!run.encrypting)
		add_text(host, "encrypt=off");
}

static void
draw_fault_driver(struct host *host)
{
	/* Each with the counters that it may raise. */
	static const char *const profiles[][2] = {
		{"fault=none", ""},
		{"fault=none", ""},
		{"fault=none", ""},
		{"fault=qedr", ""},
		{"fault=mlx5", ""},
		{"fault=slow", ""},
		{"fault=efa", "stale_completions"},
		{"fault=minimal", ""},
		{"fault=rxe", "stale_completions"},
		{"fault=iwarp", "post_errors drain_timeouts"},
	};
	/* The others imitate NICs. */
	const char *const *profile = profiles[transport >= ON_SHM ? 0 : roll(RTE_DIM(profiles))];

	add_text(host, profile[0]);
	world_allow_on(host->number, profile[1]);
	/* The traps are for the misuse of QPs. */
	add_text(host, transport >= ON_SHM ? "fault_police=off" : "fault_police=abort");
	add_text(host, "fault_outage=8ms");
	add_number(host, "fault_seed", roll(UINT32_MAX), "");
	DRAW("fault_delay", "us", 20, 200, 1000, 3000);
}

static void
draw_retry_time(struct host *host, const char *key)
{
	unsigned int retry_ms = run.slow ? 400 : PICK(unsigned int, 16, 50, 400);

	add_number(host, key, retry_ms, "ms");
	host->resend_ns = retry_ms * RDMSG_MILLISECOND / SIM_TRIES;
}

static void
draw_sim_device(struct host *host)
{
	DRAW("sim_latency", "us", 0, 2, 10, 100);
	DRAW("sim_jitter", "us", 0, 0, 5, 100);
	DRAW("sim_cm_latency", "us", 0, 5, 50, 500);
	draw_retry_time(host, "sim_retry_time");
	DRAW("sim_last_wqe", "", 0, 1, 1);
	DRAW("sim_inline", "", 0, 20, 64, 256);
	/* A device string has no room for these beside a key, and beside encrypt=off. */
	if (!with_psk)
		DRAW("sim_sge", "", 1, 2, 3, 16);
	if (!with_psk || run.encrypting)
		DRAW("sim_lkey", "", 0, 1, 1, 1);
	if (one_in(40)) {
		/* Flushes that outlast drain_timeout can come just before the QP is destroyed. */
		DRAW("sim_flush_delay", "ms", 13, 50);
		world_allow_on(host->number, "drain_timeouts stale_completions");
		world_allow("stale_cqes");
		return;
	}
	DRAW("sim_flush_delay", "us", 0, 20, 2000);
	if (!one_in(3))
		draw_fault_driver(host);
}

static void
draw_roce_device(struct host *host)
{
	struct ether_link *link = ether_link(host->number);

	DRAW("frames", "", 64, 128);
	draw_retry_time(host, "retry_timeout");
	DRAW("max_unacked", "", 8, 16, 256, 256);
	DRAW("mtu", "", 256, 256, 512, 1024, 2048, 4096);
	link->queues = host->worker_count + one_in(4);
	host->usual_megabits = link->megabits = PICK(uint64_t, 1000, 10000, 100000);
	link->latency_ns = PICK(uint64_t, 0, 1, 5, 20) * RDMSG_MICROSECOND;
	link->queue_bytes = PICK(uint64_t, 32 << 10, 128 << 10, 1 << 20);
	link->mark_bytes = PICK(uint64_t, 0, 0, 1000, 8000);
	/* Early marks leave two packets to a slow round trip, and a frame outlasts the timeout. */
	if (run.slow && link->mark_bytes != 0)
		link->mark_bytes = 8000;
	if (one_in(3))
		draw_fault_driver(host);
}

static void
draw_shm_device(struct host *host)
{
	DRAW("ring", "KiB", 4, 4, 16, 256);
	if (one_in(8))
		add_text(host, "max_mapped=0");
	DRAW("arena", "MiB", 0, 1, 1, 1, 32);
	if (!one_in(3))
		draw_fault_driver(host);
}

static void
draw_tcp_device(struct host *host)
{
	DRAW("ring", "KiB", 64, 64, 67, 4096);
	if (!one_in(3))
		draw_fault_driver(host);
}

static void
draw_pools(struct host *host, struct test_node_conf *conf)
{
	conf->data_room = RTE_PKTMBUF_HEADROOM + PICK(unsigned int, 64, 100, 128, 256, 1024);
	conf->source_room = RTE_PKTMBUF_HEADROOM + PICK(unsigned int, 128, 200, 512);
	/* So that a SEND can take several packets. */
	if (run.long_messages || (transport == ON_ROCE && one_in(3)))
		conf->data_room = RTE_PKTMBUF_HEADROOM + PICK(unsigned int, 1024, 4200);
	if (run.long_messages) {
		conf->source_room = RTE_PKTMBUF_HEADROOM + PICK(unsigned int, 1500, 4096);
		conf->tx_in_place = one_in(2);
		conf->rx_in_place = one_in(2);
		conf->shared_source = conf->tx_in_place ? one_in(4) : !one_in(4);
	}
	conf->source_mbufs = run.flood ? FLOOD_SOURCE_MBUFS : SOURCE_MBUFS;
	if (run.roomy) {
		conf->source_mbufs += host->max_conns * SOURCE_MBUFS_PER_CONN;
		conf->stalled_conns = host->max_conns;
		conf->spare_mbufs = host->max_conns * host->window;
	}
	if (run.flood || run.roomy)
		return;
	if (one_in(3))
		conf->rx_mbufs = LEAST_MBUFS(host->max_conns) + roll(100);
	conf->copy_mbufs = PICK(unsigned int, 0, 0, 0, 0, AMPLE_COPY_MBUFS, 2, 9);
	host->short_of_copies |= conf->copy_mbufs != 0 && conf->copy_mbufs < AMPLE_COPY_MBUFS;
}

void
cluster_draw(void)
{
	static const struct {
		const char *name;
		void (*draw)(struct host *host);
	} drivers[] = {
		[ON_SIM] = {"sim", draw_sim_device},
		[ON_ROCE] = {"roce", draw_roce_device},
		[ON_SHM] = {"shm", draw_shm_device},
		[ON_TCP] = {"tcp", draw_tcp_device},
	};

	run.host_count = one_in(50) ? MAX_HOSTS : PICK(unsigned int, 1, 2, 2, 2, 2, 3, 3, 4);
	run.flood = run.host_count <= 2 && one_in(8);
	run.encrypting = with_psk && !one_in(5);
	run.long_messages = (transport >= ON_SHM || run.encrypting) && !run.flood && one_in(2);
	run.roomy = !run.flood && !with_calls && run.host_count <= 4 && one_in(4);
	run.slow = one_in(5);
	run.shortest_timeout_ns = UINT64_MAX;
	run.resuming = one_in(2);
	FOR_EACH_HOST(host) {
		snprintf(host->keys, sizeof(host->keys), "%s", drivers[transport].name);
		if (with_calls)
			host->max_conns = DRAW("max_conns", "", 6, 8);
		else if (run.flood)
			host->max_conns = DRAW("max_conns", "", 2, 3);
		else if (run.roomy)
			host->max_conns = DRAW("max_conns", "", 8, 12, 16);
		else
			host->max_conns = DRAW("max_conns", "", 2, 3, 4, 6, 8);
		host->number = world_new_host();
		host->worker_count = PICK(unsigned int, 1, 1, 1, 1, 1, 2, 2, MAX_WORKERS);
		draw_engine(host);
		if (with_psk)
			draw_psk(host);
		drivers[transport].draw(host);
		for (unsigned int i = 0; i < host->worker_count; i++)
			draw_pools(host, &host->workers[i].conf);
		host_start(host);
	}
}

struct host *
any_host(void)
{
	return &run.hosts[roll(run.host_count)];
}

struct host *
host_of(const struct test_node *node)
{
	return &run.hosts[node->host - run.hosts[0].number];
}

struct worker *
any_worker(struct host *host)
{
	return host->up ? &host->workers[roll(host->worker_count)] : NULL;
}

void
worker_listen(struct worker *worker)
{
	char address[RDMSG_ADDRESS_SIZE] = ":" RTE_STR(SERVICE);

	if (transport == ON_SHM)
		world_shm_name(worker->node->host, SERVICE, address);
	else if (transport == ON_TCP)
		sim_address((struct sim_place){worker->node->host, 0}, SERVICE, address);
	if (rdmsg_listen(worker->node->worker, address, &worker->listener) != 0)
		fail_msg("%s", rdmsg_last_error());
}

bool
worker_can_dial(const struct worker *worker)
{
	const struct rdmsg_worker *w = worker->node->worker;

	return !worker->node->frozen && w->failure == 0 && w->free_count > 0;
}

static void
worker_start(struct host *host, struct worker *worker, struct test_node *sibling)
{
	struct test_node_conf conf = worker->conf;

	conf.spec = host->keys;
	conf.host = host->number;
	conf.sibling = sibling;
	conf.worker_id = 1 + (worker - host->workers);
	worker->node = add_configured_node(conf);
	worker->node->on_event = transfers_on_event;
	worker->node->on_message = transfers_on_message;
	if (with_calls)
		calls_draw_endpoint(worker->node);
	worker->links_seen = 0;
	worker->rest_ns = one_in(run.flood ? 2 : 8) ? roll(LONGEST_REST_NS) : 0;
	worker_listen(worker);
	SAY("host %u worker %u is node %u: data room %u, %u rx mbufs, %u copy mbufs of room %u",
	    host->number, conf.worker_id, scenario_node_count - 1, conf.data_room,
	    worker->node->rx_pool->size, conf.copy_mbufs, conf.source_room);
}

void
host_start(struct host *host)
{
	SAY("host %u starts: %s", host->number, host->keys);
	host->up = true;
	host->damaged = false;
	FOR_EACH_WORKER(worker, host)
		worker_start(host, worker, worker == host->workers ? NULL : host->workers[0].node);
}

static void
worker_count_totals(const struct worker *worker)
{
	const struct test_node *node = worker->node;
	uint64_t values[MAX_COUNTERS];
	unsigned int count = rdmsg_counters_read(node->worker, values, MAX_COUNTERS);

	assert_in_range(count, 1, MAX_COUNTERS);
	for (unsigned int i = 0; i < count; i++)
		if (values[i] != 0)
			total_add("workers", rdmsg_counter_describe(node->engine, i, NULL),
				  values[i]);
}

void
host_count_totals(const struct host *host)
{
	const struct rdmsg_dev *dev = world_fault_device(host->workers[0].node);

	for (unsigned int i = 0; i < host->worker_count; i++)
		worker_count_totals(&host->workers[i]);
	if (dev == NULL)
		return;
#define FAULT_TOTAL(id, name, help) total_add("strikes", #name, fault_struck(dev, FAULT_##id));
	FAULT_KINDS(FAULT_TOTAL)
#undef FAULT_TOTAL
}

void
host_stop(struct host *host, enum world_crash how)
{
	host_count_totals(host);
	transfers_before_stop(host);
	world_crash(host->workers[0].node, how);
	host->up = false;
}

void
worker_replace(struct host *host, struct worker *worker)
{
	worker_count_totals(worker);
	world_destroy_worker(worker->node);
	worker_start(host, worker, worker->node);
}

/*
 * Grows with work that never reaches the network, which so cannot hold the clock: all of it on shm
 * and tcp, and on roce the frames between a host's own workers.
 */
static uint64_t
local_work(const struct worker *worker)
{
	const uint64_t *counters;

	if (transport != ON_ROCE)
		return transport >= ON_SHM ? test_node_counter(worker->node, "busy_polls") : 0;
	counters = worker->node->worker->group->counters;
	return counters[ROCE_COUNT_RX_FRAMES] + counters[ROCE_COUNT_LOOPED] +
	       counters[ROCE_COUNT_HANDED_OVER];
}

/* At a stride for each step, a few connections would use up a short connect_timeout. */
static bool
has_slow_backlog(const struct test_node *node)
{
	const struct list *slow, *at;
	unsigned int steps = 0;

	if (run.slow || run.roomy || node->worker == NULL || node->frozen || node->poll_flags != 0)
		return false;
	slow = &node->worker->ctx.slow;
	for (at = slow->next; at != slow; at = at->next)
		steps++;
	return steps > SLOW_BACKLOG;
}

static bool
worker_step(struct worker *worker)
{
	uint64_t work = local_work(worker);
	bool busy;

	if (worker->node->frozen || scenario_now_ns() < worker->next_turn_ns)
		return false;
	worker->next_turn_ns = scenario_now_ns() + worker->rest_ns + host_of(worker->node)->rest_ns;
	busy = test_node_step(worker->node);
	sessions_adopt_requests(worker);
	flows_step(worker);
	invariants_check(worker->node);
	/* This is slow, and a wrong count stays wrong. */
	if (busy)
		transfers_check_pins(worker->node);
	if (local_work(worker) == work)
		return busy;
	run.moved_ns = scenario_now_ns();
	return true;
}

/* Threads run in no fixed order, and some miss a turn. */
void
cluster_step(void)
{
	unsigned int first = roll(run.host_count);
	uint64_t turns = roll(UINT64_MAX);
	bool busy = false;

	turns |= roll(UINT64_MAX);
	turns |= roll(UINT64_MAX);
	for (unsigned int i = 0; i < scenario_node_count; i++)
		if (turns >> (MAX_HOSTS * MAX_WORKERS + i % MAX_HOSTS) & 1)
			busy |= world_step_control(scenario_nodes[i]);
	for (unsigned int i = 0; i < run.host_count; i++) {
		struct host *host = &run.hosts[(first + i) % run.host_count];

		FOR_EACH_WORKER(worker, host) {
			if ((turns >>= 1) & 1)
				busy |= worker_step(worker);
			busy |= has_slow_backlog(worker->node);
		}
	}
	sessions_step();
	/* Workers do the NIC's job here, so long strides would stretch every round trip. */
	if (transport != ON_SIM)
		world_set_stride(scenario_now_ns() - run.moved_ns < 3 * LONGEST_REST_NS
					 ? LONGEST_REST_NS / 4
					 : RDMSG_MILLISECOND);
	world_step_clock(busy);
}
