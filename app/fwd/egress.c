/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends a lane's frames to the port, or to its capture file. It never waits in a loop. */
#include <rte_ethdev.h>
#include <rte_graph_worker.h>

#include <rdmsg_node.h>

#include "fwd/egress.h"

/* How long a port may take nothing. A new bond does so for 3 s. */
#define PATIENCE_MS 5000

static uint64_t
cycles_of(unsigned int ms)
{
	return rte_get_tsc_hz() * ms / MS_PER_S;
}

#define COUNT(egress, name, n) WRITE((egress)->name, (egress)->name + (n))

uint32_t
egress_longest(const struct egress *egress)
{
	return egress->capture != NULL ? CAPTURE_MAX_FRAME : egress->port->longest_frame;
}

static bool
make_fit(const struct egress *egress, struct rte_mbuf *frame)
{
	if (frame->pkt_len > egress_longest(egress))
		return false;
	return egress->capture != NULL ||
	       (frame->pkt_len >= RTE_ETHER_HDR_LEN &&
		(egress->port->sends_chains || rte_pktmbuf_linearize(frame) == 0));
}

static uint16_t
keep_fit(struct egress *egress, struct rte_mbuf **frames, uint16_t n)
{
	uint16_t fit = 0;

	for (uint16_t i = 0; i < n; i++) {
		if (make_fit(egress, frames[i]))
			frames[fit++] = frames[i];
		else
			rte_pktmbuf_free(frames[i]);
	}
	COUNT(egress, dropped_unfit, n - fit);
	return egress->port->takes_runts ? fit : rdmsg_pkt_pad(egress->link, frames, fit);
}

static uint16_t
offer(struct egress *egress, struct rte_mbuf **frames, uint16_t n)
{
	uint16_t sent = 0;

	if (egress->capture != NULL)
		sent = capture_write(egress->capture, frames, n);
	else if (likely(n > 0 && !egress->port_in_reset))
		sent = rte_eth_tx_burst(egress->port->id, egress->queue, frames, n);
	if (sent > 0)
		egress->stuck = false;
	return sent;
}

static void
drop_full(struct egress *egress, struct rte_mbuf **frames, uint16_t n)
{
	rte_pktmbuf_free_bulk(frames, n);
	COUNT(egress, dropped_full, n);
}

static void
keep(struct egress *egress, struct rte_mbuf **frames, uint16_t n)
{
	memmove(egress->kept, frames, n * sizeof(struct rte_mbuf *));
	egress->kept_count = n;
	egress->deadline = rte_rdtsc() + cycles_of(PATIENCE_MS);
	rdmsg_node_pause(egress->pair, n > 0);
}

static uint16_t
transmit(__rte_unused struct rte_graph *graph, struct rte_node *node, void **objs, uint16_t n)
{
	struct rte_mbuf **frames = (struct rte_mbuf **)objs;
	struct egress *egress;
	uint16_t fit, sent;

	memcpy(&egress, node->ctx, sizeof(struct egress *));
	egress->frames += n;
	fit = keep_fit(egress, frames, n);
	sent = offer(egress, frames, fit);
	if (likely(sent == fit))
		return n;
	/* A port that has stopped costs one wait, and not one for each burst. */
	if (egress->holds && !egress->stuck) {
		COUNT(egress, waits, 1);
		keep(egress, frames + sent, fit - sent);
	} else {
		drop_full(egress, frames + sent, fit - sent);
	}
	return n;
}

static struct rte_node_register tx_node = {.name = EGRESS_NODE, .process = transmit};

RTE_NODE_REGISTER(tx_node)

void
egress_abandon(struct egress *egress)
{
	drop_full(egress, egress->kept, egress->kept_count);
	egress->stuck = true;
	keep(egress, egress->kept, 0);
}

void
egress_retry(struct egress *egress)
{
	uint16_t sent = offer(egress, egress->kept, egress->kept_count);

	if (sent > 0)
		keep(egress, egress->kept + sent, egress->kept_count - sent);
	else if (rte_rdtsc() >= egress->deadline)
		egress_abandon(egress);
}

/* No other port gets an empty burst: since DPDK 23.03, memif would read its first frame. */
void
egress_tend(struct egress *egress)
{
	if (!egress->port->speaks_lacp || egress->port_in_reset || rte_rdtsc() < egress->next_kick)
		return;
	egress->next_kick = rte_rdtsc() + cycles_of(APP_PORT_LACP_MS);
	rte_eth_tx_burst(egress->port->id, egress->queue, egress->kept, 0);
}
