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
	for (unsigned int i = 0; i < RX_PASSED; i++)
		add_name(stats, "", rx_drop_names[i], NULL);
	for (unsigned int i = 0; port->engine != NULL &&
				 (name = rdmsg_counter_describe(port->engine, i, &help)) != NULL;
	     i++)
		add_name(stats, "engine_", name, help);
	show(port);
}

/* The names asked for are there: the link's always, and the engine's while queues run. */
static unsigned int
index_of(const struct port_stats *stats, const char *name)
{
	unsigned int i = 0;

	while (i < stats->count - 1 && strcmp(stats->names[i].name, name) != 0)
		i++;
	return i;
}

static uint64_t
rx_errors(const struct port_stats *stats, const uint64_t *counters)
{
	const uint64_t *dropped = &counters[stats->link_count];

	return counters[index_of(stats, "rx_dropped")] + dropped[RX_TOO_LONG] + dropped[RX_RUNT];
}

static void
add_traffic(struct traffic *sum, struct traffic more)
{
	sum->packets += more.packets;
	sum->bytes += more.bytes;
	sum->errors += more.errors;
}

#define READ(counter) __atomic_load_n(&(counter), __ATOMIC_RELAXED)

static void
add_queue(const struct port *port, const struct port_stats *stats, unsigned int place,
	  struct tally *tally)
{
	const struct queue *queue = port->running[place];
	unsigned int first_of_engine = stats->link_count + RX_PASSED;
	unsigned int number = queue->pool != NULL ? place : place - port->dev->data->nb_rx_queues;
	uint64_t values[COUNTERS_MAX] = {0};
	struct traffic traffic;

	rdmsg_pkt_counters_read(queue->link, values, stats->link_count);
	rdmsg_counters_read(rdmsg_pkt_worker(queue->link), values + first_of_engine,
			    stats->count - first_of_engine);
	if (queue->pool != NULL) {
		for (unsigned int i = 0; i < RX_PASSED; i++)
			values[stats->link_count + i] = READ(queue->rx.dropped[i]);
		traffic = (struct traffic){READ(queue->rx.packets), READ(queue->rx.bytes),
					   rx_errors(stats, values)};
		/* The link has also counted what the port then dropped. */
		values[index_of(stats, "rx_packets")] = traffic.packets;
		values[index_of(stats, "rx_bytes")] = traffic.bytes;
		tally->no_mbuf += queue->bounce_pool != NULL
					  ? READ(queue->rx.no_mbuf)
					  : values[index_of(stats, "engine_stalls_pool")];
	} else {
		traffic = (struct traffic){values[index_of(stats, "tx_packets")],
					   values[index_of(stats, "tx_bytes")]};
	}
	for (unsigned int i = 0; i < stats->count; i++)
		tally->counters[i] += values[i];
	if (number < RTE_ETHDEV_QUEUE_STAT_CNTRS)
		add_traffic(queue->pool != NULL ? &tally->rx[number] : &tally->tx[number], traffic);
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
		stats->offset.rx[i] =
			(struct traffic){-now.rx[i].packets, -now.rx[i].bytes, -now.rx[i].errors};
		stats->offset.tx[i] = (struct traffic){-now.tx[i].packets, -now.tx[i].bytes};
	}
	stats->offset.no_mbuf = -now.no_mbuf;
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
	out->ierrors = rx_errors(stats, tally.counters);
	out->rx_nombuf = tally.no_mbuf;
	out->opackets = tally.counters[index_of(stats, "tx_packets")];
	out->obytes = tally.counters[index_of(stats, "tx_bytes")];
	out->oerrors = tally.counters[index_of(stats, "tx_dropped")];
	for (unsigned int i = 0; i < RTE_ETHDEV_QUEUE_STAT_CNTRS; i++) {
		out->q_ipackets[i] = tally.rx[i].packets;
		out->q_ibytes[i] = tally.rx[i].bytes;
		out->q_errors[i] = tally.rx[i].errors;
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
