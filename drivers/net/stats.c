/* SPDX-License-Identifier: BSD-3-Clause */
/* Statistics: the sum of the queues' counters, carried across stops, less the last reset. */
#include <rte_cycles.h>

#include "port.h"

#define READER_PAUSE_US 10

static struct port_stats *
spare_copy(struct port *port)
{
	return &port->shown.copies[!port->shown.current];
}

/* The store and the load pair with the addition and the load in reader_enter(). */
static void
swap_copies(struct port *port)
{
	struct shown_stats *shown = &port->shown;
	unsigned int old = shown->current;

	__atomic_store_n(&shown->current, !old, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&shown->readers[old], __ATOMIC_SEQ_CST) > 0)
		rte_delay_us_sleep(READER_PAUSE_US);
}

static void
show(struct port *port)
{
	*spare_copy(port) = port->stats;
	swap_copies(port);
}

/* Pairs with the wait in swap_copies(), after which the copy and its links may change. */
static void
reader_leave(struct port *port, const struct port_stats *stats)
{
	__atomic_sub_fetch(&port->shown.readers[stats - port->shown.copies], 1, __ATOMIC_RELEASE);
}

static const struct port_stats *
reader_enter(struct port *port)
{
	struct shown_stats *shown = &port->shown;

	for (;;) {
		unsigned int index = __atomic_load_n(&shown->current, __ATOMIC_RELAXED);

		__atomic_add_fetch(&shown->readers[index], 1, __ATOMIC_SEQ_CST);
		if (__atomic_load_n(&shown->current, __ATOMIC_SEQ_CST) == index)
			return &shown->copies[index];
		reader_leave(port, &shown->copies[index]);
	}
}

static void
add_name(struct port_stats *stats, const char *prefix, const char *name, const char *help)
{
	if (stats->count == COUNTERS_MAX)
		return;
	snprintf(stats->names[stats->count].name, RTE_ETH_XSTATS_NAME_SIZE, "%s%s", prefix, name);
	stats->is_gauge[stats->count++] = help != NULL && strstr(help, " now") != NULL;
}

/* The engine's counters depend on its driver, so they join at the first start. */
void
stats_name_counters(struct port *port)
{
	struct port_stats *stats = &port->stats;
	const char *name, *help;

	stats->count = 0;
	for (unsigned int i = 0; (name = rdmsg_pkt_counter_describe(i, &help)) != NULL; i++)
		add_name(stats, "", name, help);
	stats->link_count = stats->count;
	for (unsigned int i = 0; port->engine != NULL &&
				 (name = rdmsg_counter_describe(port->engine, i, &help)) != NULL;
	     i++)
		add_name(stats, "engine_", name, help);
	show(port);
}

/* The names asked for are the link's own, and so are there. */
static unsigned int
index_of(const struct port_stats *stats, const char *name)
{
	unsigned int i = 0;

	while (i < stats->link_count - 1 && strcmp(stats->names[i].name, name) != 0)
		i++;
	return i;
}

static void
add_queue(const struct port *port, const struct port_stats *stats, unsigned int place,
	  struct tally *tally)
{
	const struct rdmsg_pkt *link = port->running[place]->link;
	bool receives = port->running[place]->pool != NULL;
	unsigned int number = receives ? place : place - port->dev->data->nb_rx_queues;
	uint64_t values[COUNTERS_MAX] = {0};

	rdmsg_pkt_counters_read(link, values, stats->link_count);
	rdmsg_counters_read(rdmsg_pkt_worker(link), values + stats->link_count,
			    stats->count - stats->link_count);
	for (unsigned int i = 0; i < stats->count; i++)
		tally->counters[i] += values[i];
	if (number < RTE_ETHDEV_QUEUE_STAT_CNTRS) {
		struct traffic *traffic = receives ? &tally->rx[number] : &tally->tx[number];

		traffic->packets += values[index_of(stats, receives ? "rx_packets" : "tx_packets")];
		traffic->bytes += values[index_of(stats, receives ? "rx_bytes" : "tx_bytes")];
	}
}

static void
add_running(const struct port *port, struct tally *tally)
{
	for (unsigned int i = 0; i < port->running_count; i++)
		add_queue(port, &port->stats, i, tally);
}

static void
read_tally(const struct port *port, const struct port_stats *stats, struct tally *tally)
{
	*tally = stats->offset;
	for (unsigned int i = 0; i < stats->live_queues; i++)
		add_queue(port, stats, i, tally);
}

static void
clear_gauges(const struct port_stats *stats, struct tally *tally)
{
	for (unsigned int i = 0; i < stats->count; i++)
		if (stats->is_gauge[i])
			tally->counters[i] = 0;
}

void
stats_go_live(struct port *port)
{
	port->stats.live_queues = port->running_count;
	show(port);
}

void
stats_hold(struct port *port)
{
	port->stats.live_queues = 0;
	*spare_copy(port) = port->stats;
	add_running(port, &spare_copy(port)->offset);
	swap_copies(port);
}

void
stats_miss(struct port *port, unsigned int place, struct traffic thrown)
{
	struct port_stats *stats = &port->stats;

	stats->missed += thrown.packets;
	stats->offset.counters[index_of(stats, "rx_packets")] -= thrown.packets;
	stats->offset.counters[index_of(stats, "rx_bytes")] -= thrown.bytes;
	if (place < RTE_ETHDEV_QUEUE_STAT_CNTRS) {
		stats->offset.rx[place].packets -= thrown.packets;
		stats->offset.rx[place].bytes -= thrown.bytes;
	}
}

void
stats_retire(struct port *port)
{
	struct port_stats *stats = &port->stats;
	uint64_t *counters = stats->offset.counters;

	add_running(port, &stats->offset);
	counters[index_of(stats, "tx_in_doubt")] += counters[index_of(stats, "tx_in_flight")];
	clear_gauges(stats, &stats->offset);
	show(port);
}

int
stats_reset(struct rte_eth_dev *dev)
{
	struct port_stats *stats = &port_of(dev)->stats;
	struct tally now = {0};

	add_running(port_of(dev), &now);
	/* What is in flight stays offered, so that the ledger still adds up. */
	now.counters[index_of(stats, "tx_offered")] -=
		now.counters[index_of(stats, "tx_in_flight")];
	clear_gauges(stats, &now);
	for (unsigned int i = 0; i < stats->count; i++)
		stats->offset.counters[i] = -now.counters[i];
	for (unsigned int i = 0; i < RTE_ETHDEV_QUEUE_STAT_CNTRS; i++) {
		stats->offset.rx[i] = (struct traffic){-now.rx[i].packets, -now.rx[i].bytes};
		stats->offset.tx[i] = (struct traffic){-now.tx[i].packets, -now.tx[i].bytes};
	}
	stats->missed = 0;
	show(port_of(dev));
	return 0;
}

int
stats_get(struct rte_eth_dev *dev, struct rte_eth_stats *out)
{
	const struct port_stats *stats = reader_enter(port_of(dev));
	struct tally tally;

	read_tally(port_of(dev), stats, &tally);
	out->ipackets = tally.counters[index_of(stats, "rx_packets")];
	out->ibytes = tally.counters[index_of(stats, "rx_bytes")];
	out->imissed = stats->missed;
	out->ierrors = tally.counters[index_of(stats, "rx_dropped")];
	out->opackets = tally.counters[index_of(stats, "tx_packets")];
	out->obytes = tally.counters[index_of(stats, "tx_bytes")];
	out->oerrors = tally.counters[index_of(stats, "tx_dropped")];
	for (unsigned int i = 0; i < RTE_ETHDEV_QUEUE_STAT_CNTRS; i++) {
		out->q_ipackets[i] = tally.rx[i].packets;
		out->q_ibytes[i] = tally.rx[i].bytes;
		out->q_opackets[i] = tally.tx[i].packets;
		out->q_obytes[i] = tally.tx[i].bytes;
	}
	reader_leave(port_of(dev), stats);
	return 0;
}

int
xstats_get(struct rte_eth_dev *dev, struct rte_eth_xstat *xstats, unsigned int n)
{
	const struct port_stats *stats = reader_enter(port_of(dev));
	unsigned int count = stats->count;
	struct tally tally;

	if (xstats != NULL && n >= count) {
		read_tally(port_of(dev), stats, &tally);
		for (unsigned int i = 0; i < count; i++)
			xstats[i] = (struct rte_eth_xstat){i, tally.counters[i]};
	}
	reader_leave(port_of(dev), stats);
	return (int)count;
}

int
xstats_get_names(struct rte_eth_dev *dev, struct rte_eth_xstat_name *names, unsigned int n)
{
	const struct port_stats *stats = reader_enter(port_of(dev));
	unsigned int count = stats->count;

	if (names != NULL && n >= count)
		memcpy(names, stats->names, count * sizeof(*names));
	reader_leave(port_of(dev), stats);
	return (int)count;
}
