/* SPDX-License-Identifier: BSD-3-Clause */
/* An engine and its workers, set up and explained in the same way by every app. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <rte_errno.h>

#include "common/engine.h"
#include "common/pool.h"
#include "common/process.h"
#include "util/mbufs.h"

#define HANG_UP_NAP_US 200

int
app_engine_open(const struct app_args *args, const char *defaults, struct rdmsg **engine)
{
	int driver_length = (int)strcspn(args->dev, ",+");
	char dev[2048], spec[2 * sizeof(dev)];

	/* Nothing but the engine uses an app's port. */
	app_dev_add_for_roce(args, ",reset=driver", dev, sizeof(dev));
	snprintf(spec, sizeof(spec), "%.*s,%s%s", driver_length, dev, defaults,
		 dev + driver_length);
	*engine = rdmsg_open(spec);
	return *engine == NULL ? app_fail_library(rte_errno) : 0;
}

uint64_t
app_engine_option(const struct rdmsg *engine, const char *name, enum rdmsg_option_type type)
{
	const struct rdmsg_option parser = {name, type, 0, "0", 0, UINT64_MAX};
	struct rdmsg_option_info info = {.size = sizeof(info)};
	uint64_t value = 0;

	for (unsigned int i = 0; rdmsg_option_describe(engine, i, &info) == 0; i++)
		if (info.driver == NULL && strcmp(info.name, name) == 0)
			rdmsg_option_parse(&parser, info.value, &value);
	return value;
}

int
app_worker_create(struct rdmsg *engine, const struct app_worker_plan *plan,
		  struct app_worker *worker)
{
	struct rdmsg_worker_conf conf = {.size = sizeof(conf), .id = plan->id};
	struct rdmsg_pool_plan rx = {
		.size = sizeof(rx),
		.data_room = plan->data_room,
		.cache_size = plan->cache_size,
		.lcores = 2, /* the one that sets it up, and the one that runs it */
	};
	struct rdmsg_pool_plan tx = rx;
	int rc;

	rx.workers = 1;
	rx.held = plan->rx_held;
	tx.tx_conns = plan->tx_conns;
	tx.max_message = plan->tx_max_message;
	tx.held = plan->tx_held;
	*worker = (struct app_worker){0};
	rc = app_pool_create(engine, &rx, 2 * plan->workers, &worker->rx_pool);
	if (rc == 0)
		rc = (plan->shared ? app_pool_create_shared : app_pool_create)(
			engine, &tx, 2 * plan->workers, &worker->tx_pool);
	if (rc < 0)
		return rc;
	rc = rdmsg_pool_register(engine, worker->tx_pool);
	if (rc < 0)
		return app_fail_library(-rc);

	conf.rx_pool = worker->rx_pool;
	worker->worker = rdmsg_worker_create(engine, &conf);
	return worker->worker == NULL ? app_fail_library(rte_errno) : 0;
}

static size_t
pool_bytes(struct rte_mempool *pool)
{
	bool external = rdmsg_pool_is_pinned(pool);

	return (size_t)pool->size *
	       (pool->elt_size + (external ? rte_pktmbuf_data_room_size(pool) : 0));
}

int
app_worker_add_area(struct rdmsg *engine, struct app_worker *worker, size_t bytes,
		    unsigned int workers)
{
	size_t pooled = pool_bytes(worker->rx_pool) + pool_bytes(worker->tx_pool);
	struct rdmsg_iov *area = &worker->area;
	int rc = app_area_alloc(bytes, pooled, workers, &area->addr);

	if (rc < 0)
		return rc;
	area->length = bytes;
	rc = rdmsg_mem_register(engine, area->addr, bytes, 0, &area->mem);
	return rc < 0 ? app_fail_library(-rc) : 0;
}

int
app_engine_close(struct rdmsg *engine, struct app_worker *workers, unsigned int count, int rc)
{
	int closed;

	for (unsigned int i = 0; i < count; i++)
		if (workers[i].worker != NULL)
			rdmsg_worker_destroy(workers[i].worker);
	for (unsigned int i = 0; i < count; i++)
		if (workers[i].area.mem != NULL)
			rdmsg_mem_deregister(workers[i].area.mem);
	closed = rdmsg_close(engine);
	for (unsigned int i = 0; i < count; i++) {
		rte_mempool_free(workers[i].rx_pool);
		rte_mempool_free(workers[i].tx_pool);
		app_area_free(workers[i].area.addr, workers[i].area.length);
	}
	return rc >= 0 && closed < 0 ? app_fail_library(-closed) : rc;
}

int
app_fail_address(int rc)
{
	return app_fail_library(rc == -EINVAL || rc == -ENAMETOOLONG ? APP_EUSAGE : -rc);
}

void
app_say_listening(const struct rdmsg *engine, const char *address)
{
	app_say("listening on %s (%s)", address, rdmsg_driver(engine));
}

void
app_note_path(const struct rdmsg_worker *worker, const struct rdmsg_event *event,
	      struct app_path *shown)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};

	if (event->type != RDMSG_EVENT_CONNECTED && event->type != RDMSG_EVENT_RESUMED &&
	    event->type != RDMSG_EVENT_PATH)
		return;
	rdmsg_conn_query(worker, event->conn, &info);
	if (event->type == RDMSG_EVENT_PATH && strcmp(event->path.device, shown->device) != 0) {
		app_say(info.why[0] != '\0' ? "%s %s (%s)" : "%s %s",
			shown->device[0] == '\0' ? "connected over" : "now over",
			event->path.device, info.why);
		memcpy(shown->device, event->path.device, sizeof(shown->device));
	}
	if (info.psk != 0 &&
	    (strcmp(info.psk_id, shown->psk_id) != 0 || info.encrypted != shown->encrypted)) {
		app_say("authenticated with key %s, %sencrypted", info.psk_id,
			info.encrypted ? "" : "not ");
		memcpy(shown->psk_id, info.psk_id, sizeof(shown->psk_id));
		shown->encrypted = info.encrypted;
	}
}

int
app_listen(const struct app_args *args, const struct rdmsg *engine, struct rdmsg_worker *worker,
	   struct rdmsg_listener **listener)
{
	int rc = rdmsg_listen(worker, args->addresses[0], listener);

	if (rc < 0)
		return app_fail_address(rc);
	app_say_listening(engine, rdmsg_listener_address(*listener));
	return 0;
}

int
app_connect(const struct app_args *args, struct rdmsg_worker *worker,
	    const struct rdmsg_conn_params *params, rdmsg_conn_t *conn)
{
	int rc = rdmsg_connect(worker, args->addresses[0], params, conn);

	return rc < 0 ? app_fail_address(rc) : 0;
}

bool
app_is_resumable(const struct rdmsg_worker *worker, rdmsg_conn_t conn)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};

	return rdmsg_conn_query(worker, conn, &info) == 0 && info.resumable;
}

void
app_hang_up(struct rdmsg_worker *worker, rdmsg_conn_t conn)
{
	struct rdmsg_event event = {0};

	if (!app_is_resumable(worker, conn) || rdmsg_abort(worker, conn) < 0)
		return;
	while (event.type != RDMSG_EVENT_CLOSED || event.conn != conn)
		if (rdmsg_poll(worker, &event, 1, 0) == 0)
			usleep(HANG_UP_NAP_US);
}

int
app_fail_closed(const struct rdmsg_event *event, const char *address, bool was_connected)
{
	if (event->type == RDMSG_EVENT_WORKER_FAILED)
		return rdmsg_fail(EIO, "A worker has failed (%s): %s",
				  rdmsg_reason_name(event->closed.reason),
				  rdmsg_reason_text(event->closed.reason));
	return rdmsg_fail(ECONNRESET,
			  was_connected ? "The connection on %.200s ended (%s): %s"
					: "Cannot connect to %.200s (%s): %s",
			  address, rdmsg_reason_name(event->closed.reason),
			  rdmsg_reason_text(event->closed.reason));
}
