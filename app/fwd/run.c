/* SPDX-License-Identifier: BSD-3-Clause */
/* Walks the graphs until it is time to stop, and then delivers what they hold. */
#include <errno.h>
#include <unistd.h>

#include <rte_graph_worker.h>
#include <rte_timer.h>

#include <rdmsg_node.h>

#include "common/eal.h"
#include "common/lcores.h"
#include "common/process.h"
#include "fwd/run.h"

/* Between two looks at anything but frames. */
#define WALKS 64
#define BUSY_MS 5
#define NAP_US 100

struct run {
	struct bridge *bridge;
	unsigned int lcores;
	atomic_uint draining; /* lcores */
};

/* Every run->lcores'th worker, from the first. */
struct share {
	struct rte_graph *graphs[RTE_MAX_LCORE];
	struct lane *lanes[RDMSG_PKT_LANES_MAX];
	unsigned int graph_count, lane_count;
	bool finishing;
	bool unwritable; /* an output capture has failed */
	uint64_t frames;
	uint64_t busy_until;
};

static void
take_share(const struct run *run, unsigned int first, struct share *share)
{
	struct bridge *bridge = run->bridge;

	for (unsigned int worker = first; worker < bridge->settings->workers;
	     worker += run->lcores) {
		share->graphs[share->graph_count++] = bridge->graphs[worker];
		for (unsigned int i = 0; i < bridge->port_count; i++)
			share->lanes[share->lane_count++] =
				&bridge->lanes[bridge_lane_index(bridge, worker, i)];
	}
}

static bool
is_idle(struct share *share)
{
	uint64_t frames = 0, now = rte_rdtsc();

	for (unsigned int i = 0; i < share->lane_count; i++)
		frames += share->lanes[i]->ingress.frames + share->lanes[i]->egress.frames;
	if (frames != share->frames)
		share->busy_until = now + rte_get_tsc_hz() * BUSY_MS / MS_PER_S;
	share->frames = frames;
	return now > share->busy_until;
}

/* After a failed write it does nothing: a poll would tell the peer that those frames were taken. */
static void
walk(struct share *share)
{
	for (unsigned int round = 0; round < WALKS && !share->unwritable; round++) {
		for (unsigned int i = 0; i < share->graph_count; i++)
			rte_graph_walk(share->graphs[i]);
		for (unsigned int i = 0; i < share->lane_count; i++) {
			struct egress *egress = &share->lanes[i]->egress;

			if (egress->capture != NULL && egress->capture->failed)
				share->unwritable = true;
			else if (unlikely(egress->kept_count > 0))
				egress_retry(egress);
		}
	}
	for (unsigned int i = 0; i < share->lane_count; i++) {
		reset_acknowledge(share->lanes[i]);
		/* Each graph has equally many lanes, and they are in the same order. */
		ingress_tend(&share->lanes[i]->ingress,
			     share->graphs[i * share->graph_count / share->lane_count],
			     share->finishing);
		egress_tend(&share->lanes[i]->egress);
	}
	/* ENA asks for a reset only from its watchdog, which is one of these. */
	rte_timer_manage();
	/* Whoever places lcores has CPUs to spare for them. */
	if (!app_eal_owns_lcores() && is_idle(share))
		usleep(NAP_US);
}

static bool
has_failed(const struct share *share)
{
	for (unsigned int i = 0; i < share->lane_count; i++)
		if (rdmsg_pkt_failed(share->lanes[i]->link))
			return true;
	return share->unwritable;
}

static bool
has_work(const struct share *share)
{
	for (unsigned int i = 0; i < share->lane_count; i++)
		if (rdmsg_pkt_conns(share->lanes[i]->link) > 0 ||
		    share->lanes[i]->egress.kept_count > 0)
			return true;
	return false;
}

static void
drain(struct run *run, struct share *share)
{
	double seconds = (double)run->bridge->settings->linger_ns / RDMSG_SECOND;
	uint64_t deadline = rte_rdtsc() + (uint64_t)(seconds * (double)rte_get_tsc_hz());

	share->finishing = true;
	for (unsigned int i = 0; i < share->lane_count && !share->unwritable; i++)
		rdmsg_node_finish(share->lanes[i]->pair);
	while (!share->unwritable && has_work(share) && rte_rdtsc() < deadline)
		walk(share);
	run->draining--;
	/* With roce, its queues of the port may still get the other workers' packets. */
	while (!share->unwritable && run->draining > 0)
		walk(share);
}

static void
run_lcore(unsigned int index, void *arg)
{
	struct run *run = arg;
	struct share share = {0};

	take_share(run, index, &share);
	while (!run->bridge->stopping) {
		walk(&share);
		if (app_interrupted() || has_failed(&share))
			run->bridge->stopping = true;
	}
	drain(run, &share);
	for (unsigned int i = 0; i < share.lane_count; i++) {
		egress_abandon(&share.lanes[i]->egress);
		rdmsg_worker_detach(rdmsg_pkt_worker(share.lanes[i]->link));
	}
}

int
run_graphs(struct bridge *bridge)
{
	unsigned int lcores = RTE_MIN(rte_lcore_count(), bridge->settings->workers);
	struct run run = {.bridge = bridge, .lcores = lcores, .draining = lcores};
	pthread_t resetter;
	int rc = reset_start(bridge, &resetter);

	if (rc < 0) {
		bridge->stopping = true;
		return rc;
	}
	app_lcores_run(lcores, run_lcore, &run);
	pthread_join(resetter, NULL);
	for (unsigned int i = 0; i < bridge_lane_count(bridge); i++)
		if (rdmsg_pkt_failed(bridge->lanes[i].link))
			return rdmsg_fail(EIO, "%s", rdmsg_pkt_last_failure(bridge->lanes[i].link));
	return 0;
}
