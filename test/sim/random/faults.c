/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What goes wrong on a host for a while, and for which reasons its connections, and no others, may
 * close. A fault begins only on a host that is up, but may end on one that is down.
 */
#include "kit/internals.h"
#include "msg/core/worker.h"
#include "rc/rc.h"
#include "sim/calls/ledger.h"
#include "sim/random/run.h"

/* Longer than fault_outage, which can outlast the option that began it. */
#define AFTERMATH_NS (10 * RDMSG_MILLISECOND)

/* Sets of transports. */
#define ANYWHERE UINT_MAX
#define NETWORKS (1u << ON_SIM | 1u << ON_ROCE)

struct host_fault {
	const char *name;
	unsigned int weight;
	unsigned int transports;
	uint32_t allowed_reasons;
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
	return host->up && !host->damaged && !(host->allowed_reasons & REASON(SETUP_FAILED));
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

/*
 * A heartbeat can wait for a turn at each end, and must still be in time. On roce it also
 * waits for the round trips of the packets before it, each of which takes turns.
 */
static bool
set_slow_polls(struct host *host, bool on)
{
	host->rest_ns = on ? run.shortest_timeout_ns / PICK(unsigned int, 5, 10, 50) : 0;
	if (transport == ON_ROCE)
		host->rest_ns /= 8;
	FOR_EACH_WORKER(worker, host)
		worker->next_turn_ns = 0;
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
	if (!on)
		host_start(host);
	else if (transport >= ON_SHM)
		host_stop(host, WORLD_KILLED);
	else
		host_stop(host, PICK(enum world_crash, WORLD_KILLED, WORLD_POWER_CUT));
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

static bool
set_slow_link(struct host *host, bool on)
{
	host->slow_megabits = on ? PICK(uint64_t, 10, 30, 100) : 0;
	if (transport == ON_ROCE)
		ether_link(host->number)->megabits =
			on ? 10 * host->slow_megabits : host->usual_megabits;
	return true;
}

/*
 * The driver `sim` has no rate, so its packets queue here. A NIC would let other QPs' heartbeats
 * pass, which the bound on the wait stands for.
 */
static uint64_t
wait_for_link(struct host *from, const struct sim_packet *packet)
{
	uint64_t now_ns = scenario_now_ns(), wait_ns;

	if (from->slow_megabits == 0 || transport != ON_SIM)
		return 0;
	wait_ns = RTE_MAX(from->link_free_ns, now_ns) - now_ns;
	wait_ns += RDMSG_MICROSECOND * CHAR_BIT * packet->length / from->slow_megabits;
	wait_ns = RTE_MIN(wait_ns, run.shortest_timeout_ns / 5);
	from->link_free_ns = now_ns + wait_ns;
	return wait_ns;
}

static uint64_t
spoil_packet(struct sim_packet *packet, void *arg __rte_unused)
{
	struct host *from = &run.hosts[packet->from.host - run.hosts[0].number];
	uint64_t wait_ns = wait_for_link(from, packet);

	if (from->loss_percent > 0 && roll(100) < from->loss_percent)
		return SIM_NEVER;
	return wait_ns + (from->delay_ns > 0 && one_in(10) ? roll(from->delay_ns) : 0);
}

/* The transport must hide these. Without the fault lose_and_delay, set-up loses nothing. */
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

#define REASONS_OF_THE_CM (REASONS_LOSS | REASONS_ABSENCE | REASON(DISCONNECTED))
#define REASONS_OF_A_BAD_CQE (REASONS_BROKEN_QP | REASON(BAD_COMPLETION))
#define REASONS_OF_A_DEAD_WORKER (REASONS_BROKEN_QP | REASON(DEVICE_FAILED))

/* What the fault driver can do. A kind that is not listed is a quirk: it allows no reason. */
static const uint32_t device_reasons[FAULT_KIND_COUNT] = {
	[FAULT_SEND_NO_WR_ID] = REASONS_OF_A_BAD_CQE,
	[FAULT_RECV_NO_WR_ID] = REASONS_OF_A_BAD_CQE,
	[FAULT_SEND_NAMELESS] = REASONS_OF_A_BAD_CQE | REASON(DEVICE_FAILED),
	[FAULT_RECV_NAMELESS] = REASONS_OF_A_BAD_CQE | REASON(DEVICE_FAILED),
	[FAULT_SEND_HOLD] = REASONS_DELAY | REASON(QP_ERROR), /* it can hold the cause of a flush */
	[FAULT_RECV_HOLD] = REASONS_DELAY,
	[FAULT_SEND_ERROR] = REASONS_BROKEN_QP | REASON(ACCESS_DENIED),
	[FAULT_RECV_ERROR] = REASONS_BROKEN_QP | REASON(ACCESS_DENIED),
	[FAULT_POST_SEND] = REASONS_BROKEN_QP,
	[FAULT_POST_RECV] = REASONS_DELAY,
	[FAULT_CM_DROP] = REASONS_OF_THE_CM,
	[FAULT_CM_REORDER] = REASONS_OF_THE_CM,
	[FAULT_CM_INJECT] = REASONS_OF_THE_CM,
	[FAULT_CM_VANISH] = REASONS_OF_THE_CM,
	[FAULT_SETUP] = REASON(SETUP_FAILED) | REASON(UNREACHABLE) | REASON(NO_LISTENER),
	[FAULT_DESTROY] = REASONS_DEVICE,
	[FAULT_CUT] = REASONS_BROKEN_QP,
	[FAULT_QP_FATAL] = REASONS_BROKEN_QP,
	[FAULT_BLACK_HOLE] = REASONS_LOSS,
	[FAULT_LAST_WQE_EARLY] = REASONS_BROKEN_QP,
	[FAULT_PORT_FLAP] = REASONS_LOSS,
	[FAULT_DEAD_CQ] = REASONS_OF_A_DEAD_WORKER,
	[FAULT_LANE_FATAL] = REASONS_OF_A_DEAD_WORKER,
	[FAULT_REMOVAL] = REASONS_DEVICE,
};

/* A transport with no queues gets only those that need no QP. */
static enum fault_kind
draw_kind(bool quirk)
{
	for (;;) {
		enum fault_kind kind =
			transport < ON_SHM ? roll(FAULT_KIND_COUNT)
					   : PICK(enum fault_kind, FAULT_CUT, FAULT_BLACK_HOLE,
						  FAULT_SEND_DELAY, FAULT_RECV_DELAY, FAULT_CM_DROP,
						  FAULT_CM_REPEAT, FAULT_CM_DELAY, FAULT_CM_REORDER,
						  FAULT_CM_INJECT, FAULT_CM_VANISH, FAULT_SETUP,
						  FAULT_REMOVAL, FAULT_PORT_FLAP);

		if ((device_reasons[kind] == 0) == quirk)
			return kind;
	}
}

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
		host->quirk = draw_kind(true);
	if (!set_fault(host, host->quirk, on))
		return false;
	world_allow_on(host->number, alarms_of_quirk(host->quirk));
	return true;
}

static bool
set_device_fault(struct host *host, bool on)
{
	if (on)
		host->fault = draw_kind(false);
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

	for (uint32_t i = 0; on && i < w->ctx.limits.max_conns; i++) {
		const struct rc_path *p = &worker_rc_group(w)->paths[i];

		if (p->qp.qp == NULL || one_in(3))
			continue;
		if (transport == ON_ROCE)
			break_qp(host, p->qp.qp);
		else
			sim_host_raise(host->number, RDMSG_DEV_QP_FATAL, p->qp.tag);
		struck = true;
	}
	return struck;
}

static const struct host_fault faults[] = {
	{"ignore_requests", 4, ANYWHERE, REASON(EXPIRED), set_ignoring},
	{"take_nothing", 3, ANYWHERE, 0, set_deaf},
	/* A QP cannot be set up without receive buffers. */
	{"hoard", 4, ANYWHERE, REASON(EXPIRED), set_hoarding},
	{"slow_polls", 16, ANYWHERE, 0, set_slow_polls},
	{"slow_link", 16, NETWORKS, 0, set_slow_link},
	{"no_slow_verbs", 2, ANYWHERE, REASON(EXPIRED) | REASON(TIMEOUT), set_no_slow},
	{"close_listener", 1, ANYWHERE, REASONS_ABSENCE, set_not_listening},
	{"replace_worker", 1, ANYWHERE, REASONS_ABSENCE, set_new_worker},
	{"freeze", 4, ANYWHERE, REASONS_DELAY, set_frozen},
	{"crash", 3, ANYWHERE, REASONS_LOSS | REASONS_ABSENCE, set_crashed},
	{"partition", 4, NETWORKS, REASONS_LOSS, set_partitioned},
	{"port_down", 1, NETWORKS, REASONS_LOSS, set_port_down},
	{"lose_and_delay", 3, NETWORKS, REASONS_LOSS, set_lossy},
	{"fail_qps", 8, NETWORKS, REASONS_BROKEN_QP, set_qp_failed},
	{"device_quirk", 8, ANYWHERE, 0, set_quirk},
	{"device_fault", 16, ANYWHERE, 0 /* by its kind */, set_device_fault},
	{"mishaps", 24, 1u << ON_ROCE, 0, set_mishaps},
};

_Static_assert(RTE_DIM(faults) <= MAX_FAULTS, "a host has an end for each");

static unsigned int weights[RTE_DIM(faults)], total_weight;

static bool
is_slowness(const struct host_fault *fault)
{
	return fault->set == set_slow_polls || fault->set == set_slow_link;
}

bool
host_is_slow(const struct host *host)
{
	return host->rest_ns != 0 || host->slow_megabits != 0;
}

/* Some runs have only faults that allow no reason, so that nothing there can hide a wrong close. */
void
faults_draw(void)
{
	unsigned int rarity = PICK(unsigned int, 1, 2, 2, 4);
	bool harmless = one_in(run.slow || run.roomy ? 2 : with_calls ? 4 : 10);

	total_weight = 0;
	for (unsigned int i = 0; i < RTE_DIM(faults); i++) {
		bool drawn = one_in(rarity);

		/* To send again takes round trips, which slowness could stretch beyond a timeout.
		 */
		if (faults[i].set == set_mishaps)
			drawn = !run.slow;
		if (is_slowness(&faults[i]))
			drawn = run.slow;
		if (harmless &&
		    (faults[i].allowed_reasons != 0 || faults[i].set == set_device_fault))
			drawn = false;
		weights[i] =
			drawn && (faults[i].transports >> transport & 1) ? faults[i].weight : 0;
		total_weight += weights[i];
	}
	sim_net_set_filter(spoil_packet, NULL);
}

/* Takes note that a fault is in force now. */
static void
allow_reasons(struct host *host, const struct host_fault *fault)
{
	uint32_t reasons = fault->allowed_reasons;

	if (fault->set == set_device_fault)
		reasons = device_reasons[host->fault];
	/* There the workers do the NIC's job, and a silent one looks like a silent network. */
	if (transport == ON_ROCE && (reasons & REASON(TIMEOUT)))
		reasons |= REASONS_LOSS;
	/* A listener that closes drops the dials that it has yet to read. */
	if (transport >= ON_SHM && (reasons & REASON(NO_LISTENER)))
		reasons |= REASON(UNREACHABLE);
	if (fault->set == set_device_fault || fault->set == set_qp_failed) {
		host->device_reasons |= reasons;
		host->device_reasons_end_ns = scenario_now_ns() + AFTERMATH_NS;
	}
	host->allowed_reasons |= reasons;
	if (with_calls && reasons != 0)
		ledger_allow(host->number, ANY_REASON);
}

void
faults_inject(void)
{
	struct host *host = any_host();
	uint64_t longest_ns = PICK(uint64_t, 100 * RDMSG_MICROSECOND, 2 * RDMSG_MILLISECOND,
				   20 * RDMSG_MILLISECOND, 2 * run.longest_timeout_ns);
	unsigned int kind = 0;

	if (total_weight == 0)
		return;
	for (uint64_t left = roll(total_weight); left >= weights[kind]; kind++)
		left -= weights[kind];
	if (!host->up || host->fault_ends_ns[kind] != 0 || !faults[kind].set(host, true))
		return;
	SAY("host %u: %s begins", host->number, faults[kind].name);
	if (is_slowness(&faults[kind]))
		longest_ns = 8 * run.longest_timeout_ns;
	host->fault_ends_ns[kind] = scenario_now_ns() + roll(longest_ns);
	allow_reasons(host, &faults[kind]);
	total_add("faults", faults[kind].name, 1);
	sessions_step();
	action_involve(host);
}

static void
host_expire(struct host *host, bool early)
{
	for (unsigned int kind = 0; kind < RTE_DIM(faults); kind++) {
		if (host->fault_ends_ns[kind] == 0 ||
		    (host->fault_ends_ns[kind] > scenario_now_ns() &&
		     (!early || is_slowness(&faults[kind]))))
			continue;
		SAY("host %u: %s ends", host->number, faults[kind].name);
		allow_reasons(host, &faults[kind]);
		host->fault_ends_ns[kind] = 0;
		faults[kind].set(host, false);
	}
	/* A frozen worker learns late of its fault. One that fails with none raises an alarm. */
	FOR_EACH_WORKER(worker, host)
		host->damaged |= worker->node->worker->failure != 0;
	if (scenario_now_ns() >= host->device_reasons_end_ns)
		host->device_reasons = 0;
	host->allowed_reasons = host->damaged ? REASONS_DEVICE : host->device_reasons;
	for (unsigned int kind = 0; kind < RTE_DIM(faults); kind++)
		if (host->fault_ends_ns[kind] != 0)
			allow_reasons(host, &faults[kind]);
}

void
faults_expire(void)
{
	FOR_EACH_HOST(host)
		host_expire(host, false);
}

void
faults_calm(void)
{
	FOR_EACH_HOST(host)
		host_expire(host, true);
	world_calm();
	sim_net_set_filter(spoil_packet, NULL);
}
