/* SPDX-License-Identifier: BSD-3-Clause */
/* Creates, polls and destroys a link. */
#include <rte_cycles.h>
#include <rte_errno.h>

#include "msg/core/sized.h"
#include "pkt/link.h"
#include "pkt/metadata.h"

#define EVENTS_PER_POLL 8
#define STRAYS_PER_TICK 64
#define TICKS_PER_SECOND 1000

RTE_LOG_REGISTER(pkt_logtype, rdmsg.pkt, NOTICE);

ENDS_WITH(rdmsg_pkt_conf, rx_mbufs);

void
link_note_failure(struct rdmsg_pkt *link, const char *address, const char *sentence)
{
	char failure[sizeof(link->failure)];

	snprintf(failure, sizeof(failure), "%s: %s", address, sentence);
	if (link->failed || strcmp(failure, link->failure) == 0)
		return;
	memcpy(link->failure, failure, strlen(failure) + 1);
	PKT_LOG(link, NOTICE, "lane %u: %s", link->terms.lane, failure);
}

static int
check_conf(const struct rdmsg_pkt_conf *conf)
{
	if (conf->direction > RDMSG_PKT_RECEIVE)
		return rdmsg_fail(EINVAL,
				  "There is no direction %u: use one of enum rdmsg_pkt_direction.",
				  conf->direction);
	if (conf->lanes > RDMSG_PKT_LANES_MAX || conf->lane >= conf->lanes)
		return rdmsg_fail(
			EINVAL, "There is no lane %u of %u: have up to %d, and number them from 0.",
			conf->lane, conf->lanes, RDMSG_PKT_LANES_MAX);
	if (conf->listen == NULL && conf->connect_count == 0)
		return rdmsg_fail(EINVAL, "The link has no address: give one to listen on, or one "
					  "to connect to.");
	for (unsigned int i = 0; i < conf->connect_count; i++)
		if (conf->connect == NULL || conf->connect[i] == NULL)
			return rdmsg_fail(
				EINVAL, "Address %u to connect to is NULL: give each as text.", i);
	if (conf->rx_pool == NULL)
		return rdmsg_fail(EINVAL, "The link has no rx_pool: give it an mbuf pool.");
	return 0;
}

static int
start(struct rdmsg_pkt *link, struct rdmsg *engine, const struct rdmsg_pkt_conf *conf)
{
	const struct rdmsg_worker_conf worker_conf = {
		.size = sizeof(worker_conf),
		.id = lane_worker_id(conf->lane, conf->direction == RDMSG_PKT_SEND),
		.rx_mbufs = conf->rx_mbufs,
		.rx_pool = conf->rx_pool,
		.tx_pool = conf->tx_pool,
	};
	int rc = pkt_options_parse(conf->options, &link->options);

	if (rc == 0 && link->options.metadata)
		rc = metadata_register();
	if (rc < 0)
		return rc;
	link->tx_pool = conf->tx_pool != NULL ? conf->tx_pool : conf->rx_pool;
	link->terms = (struct terms){
		.direction = conf->direction,
		.metadata = link->options.metadata,
		.lane = conf->lane,
		.lanes = conf->lanes,
	};
	link->worker = rdmsg_worker_create(engine, &worker_conf);
	if (link->worker == NULL)
		return -rte_errno;
	pkt_show_own_drops(link);
	if (conf->listen != NULL)
		rc = rdmsg_listen(link->worker, conf->listen, &link->listener);
	return rc < 0 ? rc : routes_create(link, conf->connect, conf->connect_count);
}

struct rdmsg_pkt *
rdmsg_pkt_create(struct rdmsg *engine, const struct rdmsg_pkt_conf *theirs)
{
	struct rdmsg_pkt_conf conf;
	struct rdmsg_pkt *link;
	int rc;

	if (SIZED_IMPORT(rdmsg_pkt_conf, &conf, theirs) < 0)
		return NULL;
	conf.lanes = RTE_MAX(conf.lanes, 1);
	if (check_conf(&conf) < 0)
		return NULL;
	link = aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_CACHE_LINE_ROUNDUP(sizeof(*link)));
	if (link == NULL) {
		rdmsg_error_set(ENOMEM, "There is no memory for a link: free some.");
		return NULL;
	}
	memset(link, 0, sizeof(*link));
	list_init(&link->channels);
	list_init(&link->dials);
	rc = start(link, engine, &conf);
	if (rc < 0) {
		rdmsg_pkt_destroy(link);
		rte_errno = -rc;
		return NULL;
	}
	return link;
}

void
rdmsg_pkt_destroy(struct rdmsg_pkt *link)
{
	struct channel *channel;

	if (link == NULL)
		return;
	if (link->worker != NULL)
		rdmsg_worker_destroy(link->worker);
	LIST_EACH(channel, &link->channels)
		channel_free(channel);
	routes_destroy(link);
	free(link);
}

/* Nobody receives on a send-only link, and unread messages would keep its connections open. */
static void
drop_strays(struct rdmsg_pkt *link)
{
	struct rte_mbuf *strays[STRAYS_PER_TICK];
	uint16_t n = rdmsg_rx_burst(link->worker, strays, RTE_DIM(strays));

	rte_pktmbuf_free_bulk(strays, n);
	PKT_COUNT(link, rx_dropped, n);
}

static __rte_noinline void
tick(struct rdmsg_pkt *link, uint64_t cycles)
{
	const uint64_t cycles_per_tick = rte_get_tsc_hz() / TICKS_PER_SECOND;
	struct channel *channel;

	link->tick_due_cycles = cycles + cycles_per_tick;
	link->now_ns = cycles / cycles_per_tick * (RDMSG_SECOND / TICKS_PER_SECOND);
	LIST_EACH(channel, &link->channels)
		channel_tick(link, channel, link->counters.rx_packets != link->rx_packets_at_tick);
	link->rx_packets_at_tick = link->counters.rx_packets;
	if (link->terms.direction == RDMSG_PKT_SEND)
		drop_strays(link);
	if (!link->finishing)
		routes_redial(link);
}

void
rdmsg_pkt_poll(struct rdmsg_pkt *link, unsigned int flags)
{
	struct rdmsg_event events[EVENTS_PER_POLL];
	unsigned int n = rdmsg_poll(link->worker, events, RTE_DIM(events), flags);
	uint64_t cycles = rte_rdtsc();

	if (unlikely(cycles >= link->tick_due_cycles))
		tick(link, cycles);
	for (unsigned int i = 0; i < n; i++)
		if (unlikely(events[i].type != RDMSG_EVENT_WRITABLE))
			channel_handle(link, &events[i]);
	if (unlikely(link->flows_stale))
		flows_assign(link);
}

void
rdmsg_pkt_finish(struct rdmsg_pkt *link)
{
	struct channel *channel;

	link->finishing = true;
	LIST_EACH(channel, &link->channels)
		channel_finish(link, channel);
}

struct rdmsg_worker *
rdmsg_pkt_worker(const struct rdmsg_pkt *link)
{
	return link->worker;
}

const char *
rdmsg_pkt_address(const struct rdmsg_pkt *link)
{
	return link->listener != NULL ? rdmsg_listener_address(link->listener) : NULL;
}

unsigned int
rdmsg_pkt_conns(const struct rdmsg_pkt *link)
{
	return __atomic_load_n(&link->counters.conns, __ATOMIC_ACQUIRE);
}

bool
rdmsg_pkt_failed(const struct rdmsg_pkt *link)
{
	return link->failed;
}

const char *
rdmsg_pkt_last_failure(const struct rdmsg_pkt *link)
{
	return link->failure;
}
