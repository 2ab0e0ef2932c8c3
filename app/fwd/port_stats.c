/* SPDX-License-Identifier: BSD-3-Clause */
/* Adds up what each port has counted since it was last asked. */
#include <pthread.h>

#include <rte_ethdev.h>

#include "fwd/port_stats.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tally {
	struct port_stats last, total;
	bool frozen;
} tallies[RTE_MAX_ETHPORTS];

/* These count an error for each frame that a burst leaves, which is then offered again. */
static bool
counts_refusals(uint16_t port)
{
	struct rte_eth_dev_info info;

	return rte_eth_dev_info_get(port, &info) == 0 &&
	       (strcmp(info.driver_name, "net_tap") == 0 ||
		strcmp(info.driver_name, "net_vhost") == 0);
}

/* After a reset, some drivers count on and others start again. */
static void
follow(uint64_t *total, uint64_t *last, uint64_t now)
{
	*total += now >= *last ? now - *last : now;
	*last = now;
}

static void
update(uint16_t port)
{
	struct port_stats *total = &tallies[port].total, *last = &tallies[port].last;
	struct rte_eth_stats now;

	if (tallies[port].frozen || rte_eth_stats_get(port, &now) != 0)
		return;
	follow(&total->received, &last->received, now.ipackets);
	follow(&total->missed, &last->missed, now.imissed + now.ierrors);
	follow(&total->no_mbuf, &last->no_mbuf, now.rx_nombuf);
	follow(&total->sent, &last->sent, now.opackets);
	if (now.oerrors != last->errors && !counts_refusals(port))
		follow(&total->errors, &last->errors, now.oerrors);
}

struct port_stats
port_stats_read(uint16_t port)
{
	struct port_stats total;

	pthread_mutex_lock(&lock);
	update(port);
	total = tallies[port].total;
	pthread_mutex_unlock(&lock);
	return total;
}

void
port_stats_freeze(uint16_t port, bool frozen)
{
	pthread_mutex_lock(&lock);
	tallies[port].frozen = false;
	update(port);
	tallies[port].frozen = frozen;
	pthread_mutex_unlock(&lock);
}
