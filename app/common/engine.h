/* SPDX-License-Identifier: BSD-3-Clause */
/* An engine and its workers, set up and explained in the same way by every app. */
#ifndef RDMSG_APP_ENGINE_H
#define RDMSG_APP_ENGINE_H

#include "common/cli.h"

/* Pools are a worker's own, and apart, so that sending can never starve receiving. */
struct app_worker {
	struct rdmsg_worker *worker;
	struct rte_mempool *rx_pool;
	struct rte_mempool *tx_pool;
	struct rdmsg_iov area; /* for reads and writes, if it was given one */
};

struct app_worker_plan {
	uint16_t id;
	uint32_t workers; /* of the app, in all */
	uint32_t data_room;
	uint32_t cache_size;
	uint32_t tx_conns; /* connections that send */
	uint32_t tx_max_message; /* 0 for the engine's limit */
	uint32_t tx_held; /* mbufs that the app holds, ready to send */
	uint32_t rx_held; /* mbufs that it has received and not freed */
	bool shared; /* peers on shm may read the tx pool, and so copy from it directly */
};

/* Opens the user's device. `defaults` is "key=value,...", which the user's own keys override. */
int app_engine_open(const struct app_args *args, const char *defaults, struct rdmsg **engine);

/* The value in effect of one of the engine's numbers, sizes or times. */
uint64_t app_engine_option(const struct rdmsg *engine, const char *name,
			   enum rdmsg_option_type type);

/* Even after a failure, app_engine_close() must be given the worker. */
int app_worker_create(struct rdmsg *engine, const struct app_worker_plan *plan,
		      struct app_worker *worker);

/* Gives one of `workers` alike its registered area. */
int app_worker_add_area(struct rdmsg *engine, struct app_worker *worker, size_t bytes,
			unsigned int workers);

/* Frees the workers, some perhaps all zero, then engine and pools. Keeps an earlier failure, rc. */
int app_engine_close(struct rdmsg *engine, struct app_worker *workers, unsigned int count, int rc);

/* Adopts the failure of a call that took the user's address: a malformed one is bad usage. */
int app_fail_address(int rc);

void app_say_listening(const struct rdmsg *engine, const char *address);

/* What was last shown of a connection's path. */
struct app_path {
	char device[RDMSG_DEVICE_NAME_MAX]; /* empty if there is no choice */
	char psk_id[RTE_SIZEOF_FIELD(struct rdmsg_conn_info, psk_id)]; /* empty with no key */
	bool encrypted;
};

/* Shows the device and the key of the event's connection, where they differ from `shown`. */
void app_note_path(const struct rdmsg_worker *worker, const struct rdmsg_event *event,
		   struct app_path *shown);

/* Listens on the user's address, and says so. */
int app_listen(const struct app_args *args, const struct rdmsg *engine, struct rdmsg_worker *worker,
	       struct rdmsg_listener **listener);

/* Dials the user's address. `params` may be NULL. */
int app_connect(const struct app_args *args, struct rdmsg_worker *worker,
		const struct rdmsg_conn_params *params, rdmsg_conn_t *conn);

/* Whether it can be resumed, for which its listener must stay open. */
bool app_is_resumable(const struct rdmsg_worker *worker, rdmsg_conn_t conn);

/*
 * For an app that is about to exit: tells a peer that would otherwise wait for the connection to
 * resume that it never will. The worker's other events are dropped meanwhile.
 */
void app_hang_up(struct rdmsg_worker *worker, rdmsg_conn_t conn);

/* Fails with the sentence for a CLOSED or WORKER_FAILED event. */
int app_fail_closed(const struct rdmsg_event *event, const char *address, bool was_connected);

#endif
