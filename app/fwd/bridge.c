/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes the ports, the engine, and the lanes' pools and links. */
#include <errno.h>
#include <stdio.h>

#include <rte_errno.h>
#include <rte_ethdev.h>

#include "common/dev_port.h"
#include "common/engine.h"
#include "common/pool.h"
#include "common/process.h"
#include "fwd/bridge.h"
#include "fwd/files.h"
#include "fwd/losses.h"
#include "fwd/ports.h"

#define LONGEST_MESSAGE (CAPTURE_MAX_FRAME + RDMSG_PKT_METADATA_SIZE)
#define CACHE_SIZE 256
/* A burst of jumbo frames, in mbufs of the usual size. */
#define BURST_MBUFS \
	(RTE_GRAPH_BURST_SIZE * (RTE_ETHER_MAX_JUMBO_FRAME_LEN / RTE_MBUF_DEFAULT_DATAROOM + 1))
/* Beyond the headroom and the frame, for the engine's header and the metadata. */
#define MESSAGE_OVERHEAD 128

static int
open_engine(struct bridge *bridge)
{
	unsigned int lanes = bridge_lane_count(bridge);
	char defaults[96];
	int rc;

	if (lanes > RDMSG_PKT_LANES_MAX)
		return app_fail_usage(
			"The ports and workers make %u lanes, and there can be %d: use "
			"fewer of either.",
			lanes, RDMSG_PKT_LANES_MAX);
	snprintf(defaults, sizeof(defaults), "max_conns=%u,max_message=%d,rx_budget=2048",
		 bridge_default_max_conns(bridge->args), LONGEST_MESSAGE);
	rc = app_dev_port_open(bridge->args, lanes, lanes);
	return rc < 0 ? rc : app_engine_open(bridge->args, defaults, &bridge->engine);
}

static struct rdmsg_pool_plan
plan_sending(const struct bridge *bridge)
{
	return (struct rdmsg_pool_plan){
		.size = sizeof(struct rdmsg_pool_plan),
		.tx_conns = app_engine_option(bridge->engine, "max_conns", RDMSG_OPTION_NUMBER),
		.max_message = app_engine_option(bridge->engine, "max_message", RDMSG_OPTION_SIZE),
		.data_room = RTE_MBUF_DEFAULT_BUF_SIZE,
		.cache_size = CACHE_SIZE,
		.lcores = 2, /* the one that sets it up, and the one that runs it */
	};
}

static int
open_port(struct bridge *bridge, struct app_port *port, struct port_reset *reset)
{
	const struct rdmsg_pool_plan sending = plan_sending(bridge);
	int pinned = rdmsg_mbufs_needed(bridge->engine, &sending), rc;
	const struct app_port_plan plan = {
		.queues = bridge->settings->workers,
		.mtu = bridge->settings->mtu,
		.held = pinned + BURST_MBUFS,
		.promiscuous = true,
	};

	if (pinned < 0)
		return app_fail_library(-pinned);
	rc = app_port_open(port->id, &plan, port);
	if (rc == 0)
		rc = reset_listen(port->id, reset);
	if (rc < 0)
		return rc;
	rc = rdmsg_pool_register(bridge->engine, port->pool);
	return rc < 0 ? app_fail_library(-rc) : app_port_start(port, APP_PORT_FOREVER);
}

static int
create_pools(const struct bridge *bridge, const struct app_port *port, struct lane *lane)
{
	struct rdmsg_pool_plan tx = plan_sending(bridge), rx = tx;
	unsigned int pools = 2 * bridge_lane_count(bridge);
	int rc;

	rx.workers = 1;
	rx.tx_conns = 0;
	/* A frame that the port could have received fits one mbuf. */
	rx.data_room = rte_pktmbuf_data_room_size(port->pool) + MESSAGE_OVERHEAD;
	rx.held = port->ring_mbufs + BURST_MBUFS;
	tx.tx_workers = 1;
	/* Only metadata and copies are sent from it. */
	if (!bridge->settings->metadata)
		tx.tx_conns = 0;
	rc = app_pool_create(bridge->engine, &rx, pools, &lane->rx_pool);
	return rc < 0 ? rc : app_pool_create(bridge->engine, &tx, pools, &lane->tx_pool);
}

static int
open_queues(const struct bridge *bridge, struct lane *lane, unsigned int worker,
	    const struct app_port *port)
{
	snprintf(lane->pair, sizeof(lane->pair), "%u-%hu", port->id, (uint16_t)worker);
	lane->ingress = (struct ingress){.port = port, .link = lane->link, .pair = lane->pair};
	lane->egress = (struct egress){
		.port = port,
		.link = lane->link,
		.pair = lane->pair,
		.queue = worker,
		.holds = bridge->settings->slow == SLOW_HOLD,
	};
	return ingress_open(&lane->ingress, worker, bridge->settings->workers);
}

static int
open_lane(struct bridge *bridge, unsigned int worker, unsigned int port)
{
	const struct app_args *args = bridge->args;
	unsigned int index = bridge_lane_index(bridge, worker, port);
	struct lane *lane = &bridge->lanes[index];
	const char *peers[APP_PEERS_MAX];
	char options[64];
	struct rdmsg_pkt_conf conf = {
		.size = sizeof(conf),
		.lane = index,
		.lanes = bridge_lane_count(bridge),
		.connect = peers,
		.options = options,
	};
	int rc = create_pools(bridge, &bridge->ports[port], lane);

	if (rc < 0)
		return rc;
	lane->reset = &bridge->resets[port];
	conf.rx_pool = lane->rx_pool;
	conf.tx_pool = lane->tx_pool;
	settings_for_link(bridge->settings, options, sizeof(options));
	for (unsigned int i = 0; i < args->address_count; i++)
		peers[i] = args->addresses[i];
	if (args->role == APP_ROLE_CONNECT)
		conf.connect_count = args->address_count;
	else /* The first lane turns ":0" into a port. */
		conf.listen = index == 0 ? peers[0] : rdmsg_pkt_address(bridge->lanes[0].link);
	lane->link = rdmsg_pkt_create(bridge->engine, &conf);
	return lane->link == NULL ? app_fail_address(-rte_errno)
				  : open_queues(bridge, lane, worker, &bridge->ports[port]);
}

int
bridge_open(struct bridge *bridge)
{
	int rc = ports_choose(bridge);

	if (rc == 0)
		rc = open_engine(bridge);
	for (unsigned int i = 0; rc == 0 && i < bridge->port_count; i++)
		rc = open_port(bridge, &bridge->ports[i], &bridge->resets[i]);
	for (unsigned int worker = 0; worker < bridge->settings->workers; worker++)
		for (unsigned int i = 0; rc == 0 && i < bridge->port_count; i++)
			rc = open_lane(bridge, worker, i);
	return rc < 0 ? rc : losses_publish(bridge);
}

int
bridge_open_outputs(struct bridge *bridge)
{
	int rc = files_start();

	for (unsigned int i = 0; rc == 0 && i < bridge_lane_count(bridge); i++) {
		struct egress *egress = &bridge->lanes[i].egress;

		rc = capture_open_writer(egress->port, egress->queue, &egress->capture);
	}
	return rc;
}

int
bridge_start_thread(pthread_t *thread, void *(*run)(void *), void *arg)
{
	int error = pthread_create(thread, NULL, run, arg);

	if (error != 0)
		return rdmsg_fail(error, "A thread cannot be started (%s): raise ulimit -u.",
				  strerror(error));
	return 0;
}

int
bridge_close(struct bridge *bridge, int rc)
{
	for (unsigned int i = 0; i < RTE_DIM(bridge->lanes); i++) {
		rdmsg_pkt_destroy(bridge->lanes[i].link);
		ingress_close(&bridge->lanes[i].ingress);
		capture_close(bridge->lanes[i].egress.capture);
	}
	if (bridge->engine != NULL)
		rc = app_engine_close(bridge->engine, NULL, 0, rc);
	/* A port keeps what it has sent, which is of the lanes' pools, until it stops. */
	for (unsigned int i = 0; i < bridge->port_count; i++)
		app_port_close(&bridge->ports[i]);
	for (unsigned int i = 0; i < RTE_DIM(bridge->lanes); i++) {
		rte_mempool_free(bridge->lanes[i].rx_pool);
		rte_mempool_free(bridge->lanes[i].tx_pool);
	}
	app_dev_port_close();
	return rc;
}
