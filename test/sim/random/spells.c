/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What befalls a host for a while, and how its connections may close because of it. Those of other
 * hosts get no excuse. A spell begins only on a host that is up, but may end on one that is down.
 */
#include "msg/worker.h"
#include "sim/random/run.h"

/* Longer than fault_outage, which can outlast the spell that began it. */
#define AFTERMATH_NS (10 * RDMSG_MILLISECOND)

struct spell {
	const char *name;
	unsigned int weight;
	uint32_t excuses;
	bool (*set)(struct host *host, bool on); /* false if it cannot begin now */
};

static bool
is_frozen(const struct host *host)
{
	for (unsigned int i = 0; i < host->worker_count; i++)
		if (host->workers[i].node->frozen)
			return true;
	return false;
}

/* Whether calls that set things up can be counted on. */
static bool
is_sound(const struct host *host)
{
	return host->up && !host->damaged && !(host->excuses & EXCUSE(SETUP_FAILED));
}

/* The application */

static bool
set_ignoring(struct host *host, bool on)
{
	FOR_EACH_WORKER(worker, host)
		worker->node->undecided = on;
	return true;
}

static bool
set_deaf(struct host *host, bool on)
{
	FOR_EACH_WORKER(worker, host)
		worker->node->deaf = on;
	return true;
}

static bool
set_hoarding(struct host *host, bool on)
{
	FOR_EACH_WORKER(worker, host) {
		if (on)
			worker->node->hoarding = true;
		else
			test_node_release_hoard(worker->node);
	}
	return true;
}

static bool
set_no_slow(struct host *host, bool on)
{
	FOR_EACH_WORKER(worker, host)
		worker->node->poll_flags = on ? RDMSG_POLL_NO_SLOW : 0;
	return true;
}

static bool
set_not_listening(struct host *host, bool on)
{
	if (on) {
		struct worker *worker = any_worker(host);

		rdmsg_listener_close(worker->listener);
		worker->listener = NULL;
		return true;
	}
	host->damaged |= !is_sound(host);
	FOR_EACH_WORKER(worker, host)
		if (worker->listener == NULL && !host->damaged)
			worker_listen(worker);
	return true;
}

static bool
set_new_worker(struct host *host, bool on)
{
	if (!on || !is_sound(host) || is_frozen(host))
		return false;
	worker_replace(host, any_worker(host));
	return true;
}

/* The process */

static bool
set_frozen(struct host *host, bool on)
{
	if (!host->up)
		return false;
	if (on && one_in(2))
		any_worker(host)->node->frozen = true;
	else
		world_freeze(host->workers[0].node, on);
	/* The first poll afterwards finds a deadline nearer by a quarter of the timeout. */
	world_allow_on(host->number, "drain_timeouts");
	return true;
}

static bool
set_crashed(struct host *host, bool on)
{
	if (on)
		host_stop(host, PICK(enum world_crash, WORLD_KILLED, WORLD_POWER_CUT));
	else
		host_start(host);
	return true;
}

/* The network */

static bool
set_partitioned(struct host *host, bool on)
{
	unsigned int other;

	if (!on) {
		sim_net_heal(host->number, 0);
		return true;
	}
	other = one_in(2) ? 0 : any_host()->number;
	switch (roll(4)) {
	case 0:
		sim_net_block(host->number, other);
		break;
	case 1:
		sim_net_block(other, host->number);
		break;
	default:
		sim_net_cut_after(host->number, other, PICK(uint64_t, 0, 1, 2, 3, 5, 8, 13, 30));
		break;
	}
	return true;
}

static bool
set_port_down(struct host *host, bool on)
{
	unsigned int down = on ? roll(SIM_PORTS) : SIM_PORTS;

	for (unsigned int port = 0; port < SIM_PORTS; port++)
		sim_port_set(host->number, port, port != down);
	return true;
}

static bool
set_lossy(struct host *host, bool on)
{
	host->loss_percent = on ? PICK(unsigned int, 0, 2, 10, 50) : 0;
	host->delay_ns = on ? PICK(uint64_t, 0, 1, 20) * RDMSG_MILLISECOND : 0;
	return true;
}

static uint64_t
spoil_packet(struct sim_packet *packet, void *arg __rte_unused)
{
	const struct host *from = &run.hosts[packet->from.host - run.hosts[0].number];

	if (from->loss_percent > 0 && roll(100) < from->loss_percent)
		return SIM_NEVER;
	return from->delay_ns > 0 && one_in(10) ? roll(from->delay_ns) : 0;
}

/* The transport must hide these. Without the spell lose_and_delay, set-up loses nothing. */
static bool
set_mishaps(struct host *host, bool on)
{
	struct ether_mishaps *mishaps = &ether_link(host->number)->mishaps;

	mishaps->lost = on ? PICK(unsigned int, 0, 10, 50) : 0;
	mishaps->corrupted = on ? PICK(unsigned int, 0, 10, 50) : 0;
	mishaps->duplicated = on ? PICK(unsigned int, 0, 20, 300) : 0;
	mishaps->delayed = on ? PICK(unsigned int, 0, 20, 300) : 0;
	mishaps->longest_delay_ns = PICK(uint64_t, 5, 50, 1000) * RDMSG_MICROSECOND;
	return true;
}

/* The device */

static struct rdmsg_dev *
fault_device(const struct host *host)
{
	return host->up ? world_fault_device(host->workers[0].node) : NULL;
}

static bool
set_fault(const struct host *host, enum fault_kind kind, bool on)
{
#define FAULT_NAME(id, name, help) #name,
	static const char *const names[] = {FAULT_KINDS(FAULT_NAME)};
#undef FAULT_NAME
	const char *when =
		on ? PICK(const char *, "always", "50%", "10%", "@1", "@3", "@9") : "never";
	char option[64];

	if (fault_device(host) == NULL)
		return false;
	snprintf(option, sizeof(option), "fault_%s=%s", names[kind], when);
	SAY("host %u: %s", host->number, option);
	if (fault_set(fault_device(host), option) != 0)
		fail_msg("%s", rdmsg_last_error());
	return true;
}

/* No connection may suffer from these. */
static const enum fault_kind quirks[] = {
	FAULT_JUNK,	     FAULT_REPLAY,	   FAULT_SEND_DELAY,	   FAULT_RECV_DELAY,
	FAULT_NO_FLUSH,	     FAULT_BEACON_REFUSED, FAULT_BEACON_LOST,	   FAULT_EMPTY_LOST,
	FAULT_LAST_WQE_LOST, FAULT_LAST_WQE_TWICE, FAULT_LAST_WQE_LATE,	   FAULT_CM_REPEAT,
	FAULT_CM_DELAY,	     FAULT_ADDRESS_CHANGE, FAULT_LAST_WQE_UNKNOWN,
};

static const char *
alarms_of_quirk(enum fault_kind quirk)
{
	switch (quirk) {
	case FAULT_REPLAY:
		return "stale_completions";
	case FAULT_BEACON_REFUSED:
		return "post_errors drain_timeouts";
	case FAULT_NO_FLUSH:
	case FAULT_BEACON_LOST:
	case FAULT_LAST_WQE_LOST:
	case FAULT_LAST_WQE_UNKNOWN:
		return "drain_timeouts";
	default:
		return "";
	}
}

static bool
set_quirk(struct host *host, bool on)
{
	if (on)
		host->quirk = quirks[roll(RTE_DIM(quirks))];
	if (!set_fault(host, host->quirk, on))
		return false;
	world_allow_on(host->number, alarms_of_quirk(host->quirk));
	return true;
}

static bool
is_quirk(enum fault_kind kind)
{
	for (unsigned int i = 0; i < RTE_DIM(quirks); i++)
		if (quirks[i] == kind)
			return true;
	return false;
}

static bool
set_device_fault(struct host *host, bool on)
{
	while (on && is_quirk(host->fault = roll(FAULT_KIND_COUNT)))
		continue;
	if (!set_fault(host, host->fault, on))
		return false;
	world_allow_on(host->number, "stale_completions post_errors drain_timeouts "
				     "bad_completions unexpected_flushes");
	world_allow("worker_failed");
	if (host->fault == FAULT_DESTROY || host->fault == FAULT_REMOVAL) {
		world_allow("quarantined leftovers");
		host->damaged = true;
	}
	return true;
}

static void
break_qp(const struct host *host, struct rdmsg_qp *qp)
{
	world_allow_on(host->number, "unexpected_flushes post_errors");
	qp->lane->dev->queues->qp_modify(qp, RDMSG_QP_ERR, NULL);
}

/* The device reports that some of a worker's QPs have failed. */
static bool
set_qp_failed(struct host *host, bool on)
{
	const struct rdmsg_worker *w = on ? any_worker(host)->node->worker : NULL;
	bool struck = false;

	for (uint32_t i = 0; on && i < w->limits.max_conns; i++) {
		if (w->conns[i].qp == NULL || one_in(3))
			continue;
		if (on_roce)
			break_qp(host, w->conns[i].qp);
		else
			sim_host_raise(host->number, RDMSG_DEV_QP_FATAL, w->conns[i].qp_tag);
		struck = true;
	}
	return struck;
}

static const struct spell spells[] = {
	{"ignore_requests", 4, EXCUSE(EXPIRED), set_ignoring},
	{"take_nothing", 3, 0, set_deaf},
	{"hoard", 4, EXCUSE(EXPIRED) | EXCUSE(STALLED), set_hoarding},
	{"no_slow_verbs", 2, EXCUSE(EXPIRED) | EXCUSE(TIMEOUT), set_no_slow},
	{"close_listener", 1, EXCUSE_ABSENCE, set_not_listening},
	{"replace_worker", 1, EXCUSE_ABSENCE, set_new_worker},
	{"freeze", 4, EXCUSE_SILENCE, set_frozen},
	{"crash", 3, EXCUSE_SILENCE, set_crashed},
	{"partition", 4, EXCUSE_SILENCE, set_partitioned},
	{"port_down", 1, EXCUSE_SILENCE, set_port_down},
	{"lose_and_delay", 3, EXCUSE_SILENCE, set_lossy},
	{"fail_qps", 8, EXCUSE_DEVICE, set_qp_failed},
	{"device_quirk", 8, 0, set_quirk},
	{"device_fault", 16, EXCUSE_DEVICE, set_device_fault},
	{"mishaps", 24, 0, set_mishaps},
};

_Static_assert(RTE_DIM(spells) <= MAX_SPELLS, "a host has an end for each");

static unsigned int weights[RTE_DIM(spells)], total_weight;
static uint64_t device_excused_until_ns[MAX_HOSTS];

void
spells_draw(void)
{
	unsigned int rarity = PICK(unsigned int, 1, 2, 2, 4);

	total_weight = 0;
	for (unsigned int i = 0; i < RTE_DIM(spells); i++) {
		if (spells[i].set == set_mishaps)
			weights[i] = on_roce ? spells[i].weight : 0;
		else
			weights[i] = one_in(rarity) ? spells[i].weight : 0;
		total_weight += weights[i];
	}
	memset(device_excused_until_ns, 0, sizeof(device_excused_until_ns));
	sim_net_set_filter(spoil_packet, NULL);
}

void
spell_cast(void)
{
	struct host *host = any_host();
	uint64_t longest_ns = PICK(uint64_t, 100 * RDMSG_MICROSECOND, 2 * RDMSG_MILLISECOND,
				   20 * RDMSG_MILLISECOND, 2 * run.longest_timeout_ns);
	unsigned int kind = 0;

	if (total_weight == 0)
		return;
	for (uint64_t left = roll(total_weight); left >= weights[kind]; kind++)
		left -= weights[kind];
	if (!host->up || host->spell_ends_ns[kind] != 0 || !spells[kind].set(host, true))
		return;
	SAY("host %u: %s begins", host->number, spells[kind].name);
	host->spell_ends_ns[kind] = scenario_now_ns() + roll(longest_ns);
	host->excuses |= spells[kind].excuses;
	total_add("spells", spells[kind].name, 1);
	sessions_step();
	action_involve(host);
}

/* On roce a QP fails without an event, so only a heartbeat or a timeout finds it. */
static uint64_t
aftermath_ns(const struct spell *spell)
{
	return on_roce && spell->set == set_qp_failed ? run.longest_timeout_ns : AFTERMATH_NS;
}

static uint32_t
excuses_of(struct host *host, uint64_t until_ns)
{
	uint64_t *device_until_ns = &device_excused_until_ns[host - run.hosts];
	uint32_t excuses = host->own_excuses;

	for (unsigned int kind = 0; kind < RTE_DIM(spells); kind++) {
		if (host->spell_ends_ns[kind] == 0)
			continue;
		if (spells[kind].excuses == EXCUSE_DEVICE)
			*device_until_ns = RTE_MAX(*device_until_ns,
						   scenario_now_ns() + aftermath_ns(&spells[kind]));
		if (host->spell_ends_ns[kind] > until_ns) {
			excuses |= spells[kind].excuses;
			continue;
		}
		SAY("host %u: %s ends", host->number, spells[kind].name);
		host->spell_ends_ns[kind] = 0;
		spells[kind].set(host, false);
	}
	if (scenario_now_ns() < *device_until_ns) {
		excuses |= EXCUSE_DEVICE;
		FOR_EACH_WORKER(worker, host)
			host->damaged |= worker->node->worker->failure != 0;
	}
	return host->damaged ? EXCUSE_DEVICE : excuses;
}

void
spells_expire(uint64_t until_ns)
{
	FOR_EACH_HOST(host)
		host->excuses = excuses_of(host, until_ns);
}
