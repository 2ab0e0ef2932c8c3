/* SPDX-License-Identifier: BSD-3-Clause */
/* Two connection managers on a fake clock, joined by a stand-in for the link. */
#ifndef TEST_DRIVER_ROCE_CM_FIXTURE_H
#define TEST_DRIVER_ROCE_CM_FIXTURE_H

#include "kit/cases.h"
#include "kit/clock.h"
#include "roce/cm.h"

#define PORT 7400
#define QUEUE_SIZE 65536U
#define KINDS (MAD_DREP + 1)

struct host {
	struct roce_dev dev;
	struct rdmsg_dev_ops ops;
	struct roce_options options;
	uint32_t next_qp_num;
	struct rdmsg_dev_event event; /* that has yet to be taken */
	bool has_event;

	struct roce_mad *inbox;
	unsigned int head, tail;
	/* By kind: how many it has sent, the latest, and how many of the next are lost or doubled.
	 */
	unsigned int sent[KINDS], lose[KINDS], doubled[KINDS];
	struct mad_message latest[KINDS];
	unsigned int arp_requests, arp_requests_needed;
};

struct pair {
	struct rdmsg_cm_id *dialler, *acceptor;
	struct roce_path dialler_path, acceptor_path;
};

/* The server listens on PORT. */
extern struct host client, server;

void host_open(struct host *host, unsigned int number);
void host_close(struct host *host);
void inject_bytes(struct host *to, rte_be32_t from, const uint8_t *bytes);
void inject(struct host *to, rte_be32_t from, const struct mad_message *message);
/* Returns false if all that has arrived or is due yields no event. */
bool take_event(struct host *host, struct rdmsg_dev_event *event);
/* Lets time pass until the event comes. An event of the other host waits for its turn. */
struct rdmsg_dev_event await(struct host *host, enum rdmsg_dev_event_type type);
/* Lets time pass, in which no event may come. */
void pass(uint64_t ns);
unsigned int id_count(const struct host *host);
#define COUNTED(host, name) ((host).dev.control_counts[ROCE_COUNT_##name])

struct rdmsg_cm_id *resolve(void);
struct rdmsg_cm_id *dial(void);
void answer(struct rdmsg_cm_id *id);
struct pair connect_pair(void);

#endif
