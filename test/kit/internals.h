/* SPDX-License-Identifier: BSD-3-Clause */
/* What tests need of the engine's private structures. Prefer the public API. */
#ifndef TEST_KIT_INTERNALS_H
#define TEST_KIT_INTERNALS_H

#include "kit/node.h"
#include "path/device.h"

struct rdmsg_dev *engine_device(const struct rdmsg *engine);
unsigned int engine_id(const struct test_node *node); /* as telemetry names it */
uint32_t engine_min_window(const struct rdmsg *engine); /* as its options asked */

uint32_t worker_min_window(const struct rdmsg_worker *w); /* as its pool allows */
uint64_t worker_polled_ns(const struct rdmsg_worker *w); /* on the clock of its deadlines */
uint64_t worker_sends(const struct rdmsg_worker *w); /* the counter tx_sends; 0 for NULL */
int worker_timer_fd(const struct rdmsg_worker *w); /* once it has been armed */
bool worker_has_messages(const struct rdmsg_worker *w); /* for rdmsg_rx_burst() */
void worker_lose_device(struct rdmsg_worker *w);

/* For the simulation's cases that look inside. The connection must exist. */
struct conn *conn_of(const struct test_link *link);
struct path *carrier_of(const struct test_link *link); /* its path, below any encryption */
size_t conn_struct_size(void);

/* Gives both ends this address, and shows that to telemetry. */
void conn_rename(const struct test_link *link, const char *address);

/* The rest is for a device with queues. */

/* On an encrypted QP, these are the inner path and its group. */
struct rc_path *rc_of(const struct test_link *link);
struct rc_group *worker_rc_group(const struct rdmsg_worker *w);

enum send_slots {
	SEND_SLOTS_OWN, /* the few that every connection has */
	SEND_SLOTS_FULL, /* a ring of send_queue, lent by the worker */
};

enum send_slots conn_send_slots(const struct test_link *link);
uint32_t conn_sends_outstanding(const struct test_link *link);
unsigned int worker_free_send_rings(const struct rdmsg_worker *w);

/* Keeps a retiring QP on the epoch list for one more poll, as a busy CQ would. */
void conn_delay_retirement(const struct test_link *link);

#endif
