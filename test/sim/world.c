/* SPDX-License-Identifier: BSD-3-Clause */
/* A world's clock and hosts, its steps, and its audit. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "fault/fault.h"
#include "kit/ethernet/nic.h"
#include "kit/internals.h"
#include "kit/sockets.h"
#include "sim/world.h"

#define START_NS RDMSG_SECOND
#define BUSY_STEP_NS RDMSG_MICROSECOND
#define IDLE_GROWTH 8
#define PATIENCE_NS (120 * RDMSG_SECOND)
#define FIRST_SERVICE 7000
#define SOURCE_MBUFS 256
#define NEAR_WRAP 0xffffc0

struct address {
	struct address *next;
	char text[RDMSG_ADDRESS_SIZE];
};

static const char *const alarm_counters[] = {
	"stale_completions", "bad_completions", "quarantined",	   "unexpected_flushes",
	"post_errors",	     "drain_timeouts",	"protocol_errors",
};

static struct world {
	uint64_t now_ns, stride_ns, idle_step_ns;
	uint64_t random;
	unsigned int draws_near_wrap;
	uint64_t polled; /* completions, as of the last step */
	unsigned int last_host;
	uint16_t last_service;
	struct address *addresses;
	void (*watcher)(void *arg);
	void *watcher_arg;
	uint64_t traps; /* of the devices that have been closed */
	unsigned int alarms; /* of the workers that have been destroyed */
	char allowed[512];
	uint8_t allowed_on[SIM_MAX_HOSTS]; /* a bit for each of alarm_counters */
	bool frozen[SIM_MAX_HOSTS];
} world;

uint64_t
scenario_now_ns(void)
{
	return world.now_ns;
}

uint64_t
ms_since(uint64_t start_ns)
{
	return (world.now_ns - start_ns) / RDMSG_MILLISECOND;
}

static uint64_t
env_now_ns(void *arg __rte_unused)
{
	return world.now_ns;
}

static uint64_t
env_random(void *arg __rte_unused)
{
	if (world.draws_near_wrap == 0)
		return test_random(&world.random);
	world.draws_near_wrap--;
	return test_random(&world.random) | NEAR_WRAP;
}

void
world_favour_wraps(unsigned int draws)
{
	world.draws_near_wrap = draws;
}

const struct rdmsg_env *
world_env(void)
{
	static const struct rdmsg_env env = {sizeof(env), RDMSG_ENV_MANUAL_CONTROL, env_now_ns,
					     env_random};

	return &env;
}

void
world_begin(uint64_t seed)
{
	for (struct address *next; world.addresses != NULL; world.addresses = next) {
		next = world.addresses->next;
		free(world.addresses);
	}
	world = (struct world){
		.now_ns = START_NS,
		.stride_ns = RDMSG_MILLISECOND,
		.idle_step_ns = BUSY_STEP_NS,
		.random = seed,
		.last_service = FIRST_SERVICE,
	};
	sim_net_reset(env_random(NULL), world.now_ns);
	ether_reset();
	test_sockets_cut(seed | 1);
	scenario_node_count = 0;
	raw_peers_forget();
	world_log_clear();
}

unsigned int
world_new_host(void)
{
	assert_in_range(world.last_host, 0, SIM_MAX_HOSTS - 2);
	return ++world.last_host;
}

static const char *
spec_on(unsigned int host, const char *keys)
{
	static char spec[2048];
	bool has_several = keys != NULL && strchr(keys, '+') != NULL;

	if (keys != NULL && !has_several && strncmp(keys, "sim,", strlen("sim,")) == 0)
		snprintf(spec, sizeof(spec), "%s,sim_host=%u", keys, host);
	else if (keys != NULL && strncmp(keys, "roce,", strlen("roce,")) == 0)
		snprintf(spec, sizeof(spec), "%s,%s", keys, ether_plug_in(host));
	else if (keys != NULL && (has_several || strncmp(keys, "shm,", strlen("shm,")) == 0 ||
				  strncmp(keys, "tcp,", strlen("tcp,")) == 0))
		snprintf(spec, sizeof(spec), "%s", keys);
	else
		snprintf(spec, sizeof(spec), "sim,sim_host=%u," WORLD_SMALL "%s%s", host,
			 keys != NULL ? "," : "", keys != NULL ? keys : "");
	return spec;
}

const char *
world_spec(const char *keys)
{
	return spec_on(world_new_host(), keys);
}

struct test_node *
add_configured_node(struct test_node_conf conf)
{
	struct test_node *node;

	if (conf.sibling != NULL)
		conf.host = conf.sibling->host;
	else if (conf.host == 0)
		conf.host = world_new_host();
	if (conf.source_mbufs == 0)
		conf.source_mbufs = SOURCE_MBUFS;
	if (conf.sibling == NULL)
		conf.spec = spec_on(conf.host, conf.spec);
	conf.env = world_env();
	conf.seed = env_random(NULL);
	conf.strict_pools = true;
	node = scenario_open_node(&conf);
	node->device_may_fail = true;
	return node;
}

/* Processes in other PID namespaces can have the same number, so the name also has a time. */
void
world_shm_name(unsigned int host, uint16_t service, char text[RDMSG_ADDRESS_SIZE])
{
	static uint64_t first_use_ns;

	if (first_use_ns == 0)
		first_use_ns = test_now_ns();
	snprintf(text, RDMSG_ADDRESS_SIZE, "world-%d-%" PRIu64 ".%u.%u", getpid(), first_use_ns,
		 host, service);
}

const char *
world_listen(struct test_node *node, uint16_t service, unsigned int port)
{
	struct address *address = test_zeroed(sizeof(*address));
	bool on_shm = strcmp(rdmsg_driver(node->engine), "shm") == 0;
	struct rdmsg_listener *listener;

	address->next = world.addresses;
	world.addresses = address;
	if (on_shm)
		world_shm_name(node->host, service, address->text);
	else if (strcmp(rdmsg_driver(node->engine), "tcp") == 0)
		sim_address((struct sim_place){node->host, port}, service, address->text);
	else
		snprintf(address->text, sizeof(address->text), ":%u", service);
	if (rdmsg_listen(node->worker, address->text, &listener) != 0)
		fail_msg("%s", rdmsg_last_error());
	if (!on_shm)
		sim_address((struct sim_place){node->host, port}, service, address->text);
	return address->text;
}

const char *
listen_on(struct test_node *node)
{
	return world_listen(node, ++world.last_service, 0);
}

struct raw_peer *
raw_open(const char *keys)
{
	const struct rdmsg_dev_env env = {world_env()->now_ns, world_env()->random};
	unsigned int host = world_new_host();
	struct raw_peer *peer;
	char spec[512];

	snprintf(spec, sizeof(spec), "sim,sim_host=%u,sim_lkey=off%s%s", host,
		 keys != NULL ? "," : "", keys != NULL ? keys : "");
	peer = raw_open_device(spec, &env);
	peer->host = host;
	return peer;
}

const char *
raw_listen(struct raw_peer *peer)
{
	char address[RDMSG_ADDRESS_SIZE];

	sim_address((struct sim_place){peer->host, 0}, 7400, address);
	return raw_listen_on(peer, address);
}

struct rdmsg_dev *
world_fault_device(const struct test_node *node)
{
	struct rdmsg_dev *dev = node->engine != NULL ? engine_device(node->engine) : NULL;

	return dev != NULL && dev->wrappers[RDMSG_WRAPPER_FAULT] != NULL ? dev : NULL;
}

void
world_freeze(struct test_node *node, bool frozen)
{
	world.frozen[node->host] = frozen;
	for (unsigned int i = 0; i < scenario_node_count; i++)
		if (scenario_nodes[i]->host == node->host)
			scenario_nodes[i]->frozen = frozen;
}

static uint64_t
traps_of(const struct test_node *node)
{
	const struct rdmsg_dev *dev = node->owns_engine ? world_fault_device(node) : NULL;

	return dev != NULL ? fault_trapped(dev, FAULT_TRAP_COUNT) : 0;
}

void
world_crash(struct test_node *node, enum world_crash how)
{
	unsigned int host = node->host;

	if (how == WORLD_POWER_CUT)
		sim_host_power_off(host);
	world_freeze(node, false);
	for (unsigned int i = 0; i < scenario_node_count; i++) {
		if (scenario_nodes[i]->host != host)
			continue;
		world_destroy_worker(scenario_nodes[i]);
		world.traps += traps_of(scenario_nodes[i]);
	}
	for (unsigned int i = 0; i < scenario_node_count; i++)
		if (scenario_nodes[i]->host == host)
			test_node_close_engine(scenario_nodes[i]);
}

void
world_set_stride(uint64_t stride_ns)
{
	world.stride_ns = stride_ns;
}

void
world_watch(void (*watcher)(void *arg), void *arg)
{
	world.watcher = watcher;
	world.watcher_arg = arg;
}

void
world_skip(uint64_t span_ns)
{
	ether_collect();
	world.now_ns += span_ns;
	sim_net_run(world.now_ns);
}

bool
world_step_control(const struct test_node *node)
{
	return node->owns_engine && node->engine != NULL && !world.frozen[node->host] &&
	       rdmsg_control_step(node->engine) > 0;
}

/* An engine may have work that shows nowhere, so idle steps lengthen only little by little. */
void
world_step_clock(bool busy)
{
	uint64_t until_event_ns;

	ether_collect();
	until_event_ns = sim_net_next_ns() - world.now_ns;
	if (busy || sim_net_stats()->polled != world.polled)
		world.idle_step_ns = BUSY_STEP_NS;
	else
		world.idle_step_ns = RTE_MIN(IDLE_GROWTH * world.idle_step_ns, world.stride_ns);
	world.polled = sim_net_stats()->polled;
	until_event_ns = RTE_MAX(until_event_ns, BUSY_STEP_NS);
	world_skip(RTE_MIN(world.idle_step_ns, until_event_ns));
}

void
world_step(void)
{
	bool busy = raw_peers_step();

	for (unsigned int i = 0; i < scenario_node_count; i++) {
		uint64_t sends = worker_sends(scenario_nodes[i]->worker);

		busy |= world_step_control(scenario_nodes[i]);
		busy |= test_node_step(scenario_nodes[i]);
		/* On shm and tcp, nothing else shows that a long message is moving. */
		busy |= worker_sends(scenario_nodes[i]->worker) != sends;
	}
	world_step_clock(busy);
	if (world.watcher != NULL)
		world.watcher(world.watcher_arg);
}

void
step_or_fail(uint64_t since_ns, const char *condition, const char *file, int line)
{
	if (world.now_ns - since_ns >= PATIENCE_NS) {
		scenario_print();
		fail_msg("%s:%d: waited in vain for %s", file, line, condition);
	}
	world_step();
}

void
world_allow(const char *names)
{
	size_t used = strlen(world.allowed);

	if (strstr(world.allowed, names) == NULL)
		snprintf(world.allowed + used, sizeof(world.allowed) - used, " %s", names);
}

void
world_allow_on(unsigned int host, const char *counters)
{
	for (size_t i = 0; i < RTE_DIM(alarm_counters); i++)
		world.allowed_on[host] |= (strstr(counters, alarm_counters[i]) != NULL) << i;
}

static bool
is_allowed(const char *name)
{
	return strstr(world.allowed, name) != NULL;
}

static unsigned int
alarm_if(uint64_t count, const char *name)
{
	if (count == 0 || is_allowed(name))
		return 0;
	fprintf(stderr, "%s is %" PRIu64 ", and was not allowed\n", name, count);
	return 1;
}

static unsigned int
alarms_of(const struct test_node *node)
{
	unsigned int alarms = 0;

	for (size_t i = 0; node->worker != NULL && i < RTE_DIM(alarm_counters); i++)
		if (!(world.allowed_on[node->host] >> i & 1))
			alarms += alarm_if(test_node_counter(node, alarm_counters[i]),
					   alarm_counters[i]);
	return alarms;
}

void
world_destroy_worker(struct test_node *node)
{
	world.alarms += alarms_of(node);
	test_node_release_hoard(node);
	test_node_destroy_worker(node);
}

static bool
nothing_is_in_flight(void)
{
	for (unsigned int i = 0; i < scenario_node_count; i++)
		if (scenario_nodes[i]->engine != NULL &&
		    rdmsg_tx_in_flight(scenario_nodes[i]->engine) != 0)
			return false;
	return true;
}

void
world_calm(void)
{
	sim_net_set_filter(NULL, NULL);
	for (unsigned int host = 1; host <= world.last_host; host++) {
		sim_net_heal(host, 0);
		sim_host_unplug(host, false);
		for (unsigned int port = 0; port < SIM_PORTS; port++)
			sim_port_set(host, port, true);
	}
	for (unsigned int i = 0; i < scenario_node_count; i++) {
		struct rdmsg_dev *dev = world_fault_device(scenario_nodes[i]);

		world_freeze(scenario_nodes[i], false);
		if (dev != NULL)
			fault_calm(dev);
	}
}

void
world_audit(void)
{
	const struct sim_stats *stats = sim_net_stats();
	unsigned int alarms = world.alarms;

	world_watch(NULL, NULL);
	world_calm();
	raw_peers_close();
	await(scenario_wind_down() && (is_allowed("quarantined") || nothing_is_in_flight()));
	for (unsigned int i = 0; i < scenario_node_count; i++) {
		alarms += alarms_of(scenario_nodes[i]);
		alarms += alarm_if(scenario_nodes[i]->failure.type != 0, "worker_failed");
		world.traps += traps_of(scenario_nodes[i]);
	}
	test_nodes_close(scenario_nodes, scenario_node_count);
	scenario_node_count = 0;
	nics_audit();
	alarms += alarm_if(world.traps, "fault_traps");
	alarms += alarm_if(stats->stale_cqes, "stale_cqes");
	alarms += alarm_if(stats->cq_overruns, "cq_overruns");
	alarms += alarm_if(stats->key_errors, "key_errors");
	alarms += alarm_if(stats->leftovers, "leftovers");
	assert_int_equal(alarms, 0);
	assert_int_equal(stats->qps + stats->keys + stats->ids, 0);
}
