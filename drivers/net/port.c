/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts and stops a port: its engine, and a link for each queue. */
#include <rte_cycles.h>

#include "port.h"

#define FINISH_MS 250
#define FINISH_PAUSE_US 100
#define CONNS_MIN 16u
#define RX_MBUFS_PER_CONN 32

/* A program sizes its pools by the descriptors, so the engine's limits follow those. */
static struct queue_limits
fit_limits(const struct port *port)
{
	const struct rte_eth_dev_data *data = port->dev->data;
	struct queue_limits limits = {.max_conns = QUEUES_MAX, .tx_cap = UINT16_MAX};

	limits.workers = data->nb_rx_queues + data->nb_tx_queues;
	limits.owns_underlay = port->underlay.started;
	for (uint16_t i = 0; i < data->nb_rx_queues; i++)
		limits.max_conns =
			RTE_MIN(limits.max_conns,
				pools_rx_mbufs(port, data->rx_queues[i]) / RX_MBUFS_PER_CONN);
	limits.max_conns = RTE_MAX(limits.max_conns, CONNS_MIN);
	for (uint16_t i = 0; i < data->nb_tx_queues; i++)
		limits.tx_cap = RTE_MIN(limits.tx_cap,
					half_of(((struct queue *)data->tx_queues[i])->descriptors));
	if (data->nb_tx_queues == 0)
		limits.tx_cap = 1;
	return limits;
}

static int
start_queue(struct port *port, struct queue *queue, uint16_t lane, uint16_t lanes)
{
	const char *address = port->args.address;
	bool receives = queue->pool != NULL;
	struct rte_mempool *rx_pool = queue->bounce_pool != NULL ? queue->bounce_pool : queue->pool;
	struct rdmsg_pkt_conf conf = {
		.size = sizeof(conf),
		.direction = receives ? RDMSG_PKT_RECEIVE : RDMSG_PKT_SEND,
		.lane = lane,
		.lanes = lanes,
		.options = port->args.link_options,
		.rx_pool = receives ? rx_pool : port->credit_pool,
		.tx_pool = port->copy_pool,
		.rx_mbufs = receives ? pools_rx_mbufs(port, queue) : CREDIT_MBUFS,
	};
	struct rdmsg_pkt *link;

	if (!port->args.listens) {
		conf.connect = &address;
		conf.connect_count = 1;
	} else {
		conf.listen = port->running_count > 0 ? rdmsg_pkt_address(port->running[0]->link)
						      : address;
	}
	link = rdmsg_pkt_create(port->engine, &conf);
	if (link == NULL)
		return net_fail(rte_errno, port->name, "%s queue %u: %s", receives ? "Rx" : "Tx",
				lane, rdmsg_last_error());
	queue->scatters = port->dev->data->scattered_rx;
	queue_attach(queue, link);
	port->running[port->running_count++] = queue;
	return 0;
}

static int
start_queues(struct port *port, void **queues, uint16_t count)
{
	int rc = 0;

	for (uint16_t i = 0; rc == 0 && i < count; i++)
		rc = start_queue(port, queues[i], i, count);
	return rc;
}

static int
check_set_up(const struct port *port, const char *kind, void **queues, uint16_t count)
{
	for (uint16_t i = 0; i < count; i++)
		if (queues[i] == NULL)
			return net_fail(EINVAL, port->name,
					"%s queue %u is not set up: set up every queue first.",
					kind, i);
	return 0;
}

static void
set_queue_states(struct rte_eth_dev_data *data, uint8_t state)
{
	memset(data->rx_queue_state, state, data->nb_rx_queues);
	memset(data->tx_queue_state, state, data->nb_tx_queues);
}

static void
take_down(struct port *port)
{
	registration_end(port);
	stats_retire(port);
	while (port->running_count > 0)
		rdmsg_pkt_destroy(port->running[--port->running_count]->link);
	if (rdmsg_close(port->engine) < 0)
		NET_LOG(ERR, port->name, "%s", rdmsg_last_error());
	port->engine = NULL;
	pools_free(port);
}

int
port_start(struct rte_eth_dev *dev)
{
	struct rte_eth_dev_data *data = dev->data;
	struct port *port = port_of(dev);
	char spec[SPEC_MAX];
	int rc;

	if (check_set_up(port, "Rx", data->rx_queues, data->nb_rx_queues) < 0 ||
	    check_set_up(port, "Tx", data->tx_queues, data->nb_tx_queues) < 0)
		return -EINVAL;
	rc = underlay_start(port);
	if (rc < 0)
		return rc;
	devargs_write_spec(&port->args, fit_limits(port), spec);
	port->engine = rdmsg_open(spec);
	if (port->engine == NULL)
		return net_fail_as_library(port->name);
	stats_name_counters(port);
	rc = pools_create(port);
	if (rc == 0)
		rc = start_queues(port, data->rx_queues, data->nb_rx_queues);
	if (rc == 0)
		rc = start_queues(port, data->tx_queues, data->nb_tx_queues);
	if (rc == 0)
		rc = registration_begin(port);
	if (rc == 0)
		rc = service_thread_start(port);
	if (rc < 0) {
		take_down(port);
		return rc;
	}
	stats_go_live(port);
	if (port->args.listens)
		NET_LOG(NOTICE, port->name, "Listening on %s (%s).",
			rdmsg_pkt_address(port->running[0]->link), rdmsg_driver(port->engine));
	set_queue_states(data, RTE_ETH_QUEUE_STATE_STARTED);
	return 0;
}

/* Closes cleanly if the peer answers in time, so that no packet is counted as in doubt. */
static void
finish_queues(struct port *port)
{
	uint64_t deadline = rte_get_timer_cycles() + rte_get_timer_hz() * FINISH_MS / MS_PER_S;
	unsigned int conns;

	do {
		conns = 0;
		for (unsigned int i = 0; i < port->running_count; i++) {
			port->stats.offset.rx_missed += queue_drain(port->running[i]);
			conns += rdmsg_pkt_conns(port->running[i]->link);
		}
		rte_delay_us_sleep(FINISH_PAUSE_US);
	} while (conns > 0 && rte_get_timer_cycles() < deadline);
	for (unsigned int i = 0; i < port->running_count; i++)
		queue_pass_backlog(port->running[i], true);
}

int
port_stop(struct rte_eth_dev *dev)
{
	struct port *port = port_of(dev);

	service_thread_stop(port);
	stats_hold(port);
	finish_queues(port);
	take_down(port);
	set_queue_states(dev->data, RTE_ETH_QUEUE_STATE_STOPPED);
	return 0;
}
