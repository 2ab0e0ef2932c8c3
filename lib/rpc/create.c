/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts calls on a worker, and takes them off again. */
#include "msg/core/sized.h"
#include "msg/setup/setup.h"
#include "rpc/link.h"

#define DEFAULT_MAX_CALLS 1024
#define DEFAULT_WINDOW 256
#define DEFAULT_TIMEOUT_MS 30000

ENDS_WITH(rdmsg_rpc_conf, conn_flags);

static int
import_conf(const struct rdmsg_worker *w, struct rdmsg_rpc_conf *conf,
	    const struct rdmsg_rpc_conf *theirs)
{
	const struct options *options = &w->engine->options;
	int rc = SIZED_IMPORT(rdmsg_rpc_conf, conf, theirs);

	if (rc != 0)
		return rc;
	if ((conf->flags & ~RDMSG_RPC_PLAIN) != 0)
		return rdmsg_fail(EINVAL, "The flags %#x are unknown: give 0 or RDMSG_RPC_PLAIN.",
				  conf->flags);
	if (conf->window > RDMSG_RPC_WINDOW_MAX)
		return rdmsg_fail(EINVAL, "A window of %u requests is too large: give up to %d.",
				  conf->window, RDMSG_RPC_WINDOW_MAX);
	if (rte_pktmbuf_data_room_size(w->ctx.tx_pool) < RTE_PKTMBUF_HEADROOM + RPC_MIN_MESSAGE)
		return rdmsg_fail(EINVAL, "The worker's tx_pool is too small for a call's header: "
					  "give its mbufs 64 bytes beside the headroom.");
	conf->max_calls = conf->max_calls != 0 ? conf->max_calls : DEFAULT_MAX_CALLS;
	conf->window = conf->window != 0 ? conf->window : DEFAULT_WINDOW;
	/* With resume=on, it is the timeout that starts a failover, and patience bears a stall. */
	if (conf->timeout_ms == 0 && !options->timeout_is_given && !options->resume)
		conf->timeout_ms = DEFAULT_TIMEOUT_MS;
	return setup_import_params(
		w, &(struct rdmsg_conn_params){0},
		&(struct rdmsg_conn_params){.size = sizeof(struct rdmsg_conn_params),
					    .flags = conf->conn_flags,
					    .timeout_ms = conf->timeout_ms,
					    .quiet_ms = conf->quiet_ms});
}

static void
rpc_free(struct rdmsg_rpc *rpc)
{
	free(rpc->rides);
	free(rpc->by_conn);
	free(rpc->links.items);
	free(rpc->peers.items);
	free(rpc);
}

static bool
open_parts(struct rdmsg_rpc *rpc)
{
	uint32_t conns = rpc_ctx(rpc)->limits.max_conns;
	/* A peer may be between two connections, and a link outlive its own. */
	uint32_t places = 2 * rpc->w->engine->options.max_conns;

	rpc->peers = (struct table){calloc(places, sizeof(void *)), places};
	rpc->links = (struct table){calloc(places, sizeof(void *)), places};
	rpc->by_conn = calloc(conns, sizeof(struct peer *));
	rpc->rides = malloc(RIDES * sizeof(*rpc->rides));
	list_init(&rpc->busy);
	list_init(&rpc->bulky);
	list_init(&rpc->starved);
	list_init(&rpc->stuck);
	list_init(&rpc->completed);
	list_init(&rpc->returning);
	list_init(&rpc->eventful);
	list_init(&rpc->queues);
	list_init(&rpc->soon);
	rpc->soonest_ns = NO_DEADLINE;
	queue_wake_on(rpc, -1);
	for (unsigned int i = 0; i < NAME_BUCKETS; i++)
		list_init(&rpc->names[i]);
	rpc->drained_ns = engine_now_ns(rpc->w->engine);
	wheel_init(&rpc->deadlines, rpc->drained_ns);
	wheel_init(&rpc->redials, rpc->drained_ns);
	return rpc->peers.items != NULL && rpc->links.items != NULL && rpc->by_conn != NULL &&
	       rpc->rides != NULL;
}

struct rdmsg_rpc *
rdmsg_rpc_create(struct rdmsg_worker *w, const struct rdmsg_rpc_conf *theirs)
{
	struct rdmsg_rpc_conf conf;
	struct rdmsg_rpc *rpc;

	if (w == NULL) {
		rdmsg_error_set(EINVAL, "The worker is NULL: create one first.");
		return NULL;
	}
	if (worker_check_alive(w) != 0 || import_conf(w, &conf, theirs) != 0)
		return NULL;
	if (w->has_rpc) {
		rdmsg_error_set(EBUSY, "The worker has calls already: use those, or destroy them.");
		return NULL;
	}
	rpc = rdmsg_calloc_apart(1, sizeof(*rpc));
	if (rpc != NULL) {
		rpc->w = w;
		rpc->conf = conf;
		w->has_rpc = open_parts(rpc);
		if (w->has_rpc)
			return rpc;
		rpc_free(rpc);
	}
	rdmsg_error_set(ENOMEM, "There is no memory for calls: free some, or lower max_conns.");
	return NULL;
}

int
rdmsg_rpc_destroy(struct rdmsg_rpc *rpc)
{
	void *owner;

	if (rpc == NULL)
		return 0;
	if (__atomic_load_n(&rpc->inbox.queue_count, __ATOMIC_ACQUIRE) > 0)
		return rdmsg_fail(EBUSY, "The calls still have queues: destroy those first.");
	/* The worker's lcore may have ended without giving it up. */
	owner = __atomic_exchange_n(&rpc->w->owner, NULL, __ATOMIC_ACQUIRE);
	for (uint32_t i = 0; i < rpc->peers.size; i++)
		if (rpc->peers.items[i] != NULL)
			peer_destroy(rpc, rpc->peers.items[i]);
	rpc->w->has_rpc = false;
	__atomic_store_n(&rpc->w->owner, owner, __ATOMIC_RELEASE);
	for (struct list *at = rpc->completed.next; at != &rpc->completed; at = at->next)
		call_of(CALL_AT(at, node))->self = NULL;
	/* Their requests were all cancelled, and so hold no mbufs. */
	for (uint32_t i = 0; i < rpc->links.size; i++)
		free(rpc->links.items[i]);
	rpc_free(rpc);
	return 0;
}
