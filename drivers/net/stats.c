/* SPDX-License-Identifier: BSD-3-Clause */
/* Statistics: the sum of the queues' counters, carried across stops, less the last reset. */
#include "port.h"

/* Of every port's `shown`. Any thread may read statistics, and holds it while it reads the links.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Once this returns, readers touch only the links that `stats` counts as live. */
static void
show(struct port *port, const struct port_stats *stats)
{
	pthread_mutex_lock(&lock);
	port->shown = *stats;
	pthread_mutex_unlock(&lock);
}

static const struct port_stats *
lock_shown(const struct rte_eth_dev *dev)
{
	pthread_mutex_lock(&lock);
	return &port_of(dev)->shown;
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
	show(port, &port->stats);
}

/* The name must exist: a link's counters always do, and the engine's while queues run. */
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

#define READ(counter) __atomic_load_n(&(counter), __ATOMIC_RELAXED)

static void
add_rx(const struct port_stats *stats, const struct queue *queue, unsigned int number,
       uint64_t *values, struct totals *totals)
{
	uint64_t packets = READ(queue->rx.packets), bytes = READ(queue->rx.bytes);

	for (unsigned int i = 0; i < RX_PASSED; i++)
		values[stats->link_count + i] = READ(queue->rx.dropped[i]);
	/* The link has also counted what the port then dropped. */
	values[index_of(stats, "rx_packets")] = packets;
	values[index_of(stats, "rx_bytes")] = bytes;
	totals->rx_no_mbuf += queue->bounce_pool != NULL
				      ? READ(queue->rx.no_mbuf)
				      : values[index_of(stats, "engine_stalls_pool")];
	if (number < RTE_ETHDEV_QUEUE_STAT_CNTRS) {
		totals->queues.q_ipackets[number] += packets;
		totals->queues.q_ibytes[number] += bytes;
		totals->queues.q_errors[number] += rx_errors(stats, values);
	}
}

static void
add_queue(const struct port *port, const struct port_stats *stats, unsigned int place,
	  struct totals *totals)
{
	const struct queue *queue = port->running[place];
	unsigned int first_of_engine = stats->link_count + RX_PASSED;
	unsigned int tx_number = place - port->dev->data->nb_rx_queues;
	uint64_t values[COUNTERS_MAX] = {0};

	rdmsg_pkt_counters_read(queue->link, values, stats->link_count);
	rdmsg_counters_read(rdmsg_pkt_worker(queue->link), values + first_of_engine,
			    stats->count - first_of_engine);
	if (queue->pool != NULL) {
		add_rx(stats, queue, place, values, totals);
	} else if (tx_number < RTE_ETHDEV_QUEUE_STAT_CNTRS) {
		totals->queues.q_opackets[tx_number] += values[index_of(stats, "tx_packets")];
		totals->queues.q_obytes[tx_number] += values[index_of(stats, "tx_bytes")];
	}
	for (unsigned int i = 0; i < stats->count; i++)
		totals->counters[i] += values[i];
}

static void
add_running(const struct port *port, struct totals *totals)
{
	for (unsigned int i = 0; i < port->running_count; i++)
		add_queue(port, &port->stats, i, totals);
}

static void
read_totals(const struct port *port, const struct port_stats *stats, struct totals *totals)
{
	*totals = stats->offset;
	for (unsigned int i = 0; i < stats->live_queues; i++)
		add_queue(port, stats, i, totals);
}

static void
clear_gauges(const struct port_stats *stats, struct totals *totals)
{
	for (unsigned int i = 0; i < stats->count; i++)
		if (stats->is_gauge[i])
			totals->counters[i] = 0;
}

void
stats_go_live(struct port *port)
{
	port->stats.live_queues = port->running_count;
	show(port, &port->stats);
}

void
stats_hold(struct port *port)
{
	struct port_stats frozen;

	port->stats.live_queues = 0;
	frozen = port->stats;
	add_running(port, &frozen.offset);
	show(port, &frozen);
}

void
stats_retire(struct port *port)
{
	struct port_stats *stats = &port->stats;
	uint64_t *counters = stats->offset.counters;

	add_running(port, &stats->offset);
	counters[index_of(stats, "tx_in_doubt")] += counters[index_of(stats, "tx_in_flight")];
	clear_gauges(stats, &stats->offset);
	show(port, &port->stats);
}

int
stats_reset(struct rte_eth_dev *dev)
{
	struct port_stats *stats = &port_of(dev)->stats;
	struct totals now = {0};

	add_running(port_of(dev), &now);
	/* What is in flight stays offered, so that the counters still add up. */
	now.counters[index_of(stats, "tx_offered")] -=
		now.counters[index_of(stats, "tx_in_flight")];
	clear_gauges(stats, &now);
	for (size_t i = 0; i < sizeof(now) / sizeof(uint64_t); i++)
		((uint64_t *)&stats->offset)[i] = -((uint64_t *)&now)[i];
	show(port_of(dev), stats);
	return 0;
}

int
stats_get(struct rte_eth_dev *dev, struct rte_eth_stats *out, struct COMPAT_QUEUE_STATS *queues)
{
	const struct port_stats *stats = lock_shown(dev);
	struct totals totals;

	read_totals(port_of(dev), stats, &totals);
	/* First, since it may be `out` itself. */
	if (queues != NULL)
		*queues = totals.queues;
	out->rx_nombuf = totals.rx_no_mbuf;
	out->imissed = totals.rx_missed;
	out->ipackets = totals.counters[index_of(stats, "rx_packets")];
	out->ibytes = totals.counters[index_of(stats, "rx_bytes")];
	out->ierrors = rx_errors(stats, totals.counters);
	out->opackets = totals.counters[index_of(stats, "tx_packets")];
	out->obytes = totals.counters[index_of(stats, "tx_bytes")];
	out->oerrors = totals.counters[index_of(stats, "tx_dropped")];
	pthread_mutex_unlock(&lock);
	return 0;
}

int
xstats_get(struct rte_eth_dev *dev, struct rte_eth_xstat *xstats, unsigned int n)
{
	const struct port_stats *stats = lock_shown(dev);
	unsigned int count = stats->count;
	struct totals totals;

	if (xstats != NULL && n >= count) {
		read_totals(port_of(dev), stats, &totals);
		for (unsigned int i = 0; i < count; i++)
			xstats[i] = (struct rte_eth_xstat){i, totals.counters[i]};
	}
	pthread_mutex_unlock(&lock);
	return (int)count;
}

int
xstats_get_names(struct rte_eth_dev *dev, struct rte_eth_xstat_name *names, unsigned int n)
{
	const struct port_stats *stats = lock_shown(dev);
	unsigned int count = stats->count;

	if (names != NULL && n >= count)
		memcpy(names, stats->names, count * sizeof(*names));
	pthread_mutex_unlock(&lock);
	return (int)count;
}
