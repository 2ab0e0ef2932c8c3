/* SPDX-License-Identifier: BSD-3-Clause */
/* How connections begin: listening, dialling, and the handshake. */
#ifndef RDMSG_MSG_SETUP_H
#define RDMSG_MSG_SETUP_H

#include "msg/conn/conn.h"
#include "msg/control/control.h"
#include "msg/resume/health.h"

/* handshake.c. A slot must be free. It takes over the addresses. */
struct conn *setup_dial(struct rdmsg_worker *w, void *addresses, unsigned int count,
			const struct rdmsg_conn_params *params);
void setup_accept(struct rdmsg_worker *w, struct conn *c, const struct rdmsg_conn_params *params);
void setup_reject(struct rdmsg_worker *w, struct conn *c, uint32_t code);
void setup_forget_listener(struct rdmsg_worker *w, const struct rdmsg_listener *listener);
void setup_on_request(struct rdmsg_worker *w, const struct cm_event *event);
void setup_on_event(struct rdmsg_worker *w, struct conn *c, const struct cm_event *event);
/* The slow step, before ESTABLISHED. */
void setup_step(struct rdmsg_worker *w, struct conn *c);
/* From ACCEPTED, once the peer has confirmed or sent. */
void setup_complete(struct rdmsg_worker *w, struct conn *c);

/* create.c. A slot of its kind must be free. */
struct conn *setup_create(struct rdmsg_worker *w, unsigned int device, bool is_probe);

/* probe.c */
enum probe_kind {
	PROBE_ANSWER,
	PROBE_URGENT, /* a connection waits for it */
	PROBE_BACKGROUND,
};

/* Returns false if the worker has no room for it. */
bool probe_start(struct rdmsg_worker *w, enum probe_kind kind, const struct conn *for_conn,
		 const char *address, unsigned int device);
/* Returns NULL if the worker has too many. */
struct conn *probe_answer(struct rdmsg_worker *w, unsigned int device);
/* Notes the verdict, once there is one. */
void probe_update(struct rdmsg_worker *w, struct conn *c);
/* Closes one that has taken too long. */
void probe_visit(struct rdmsg_worker *w, struct conn *c);
/* Why its attempt failed, as far as that tells what to mend. */
enum rdmsg_reason probe_failure(const struct conn *c);
uint64_t probe_limit_ns(const struct rdmsg_worker *w);
/* Of that way to the connection's peer, or before it has one to anybody. */
struct health *probe_health(struct rdmsg_worker *w, const struct conn *c, const char *address,
			    unsigned int device);

/* choice.c, for an engine with several devices. */
void choice_init(struct rdmsg_worker *w, struct conn *c);
/* While DIALLING. Returns true with an address and a path to try. Otherwise it waits, or closes. */
bool choice_pick(struct rdmsg_worker *w, struct conn *c);
/* Its path has come up. */
void choice_note_up(struct rdmsg_worker *w, struct conn *c);
void choice_report(struct rdmsg_worker *w, const struct conn *c, struct rdmsg_event *event);

/* failback.c. At each visit to a connection that is up and can be resumed. */
void failback_look(struct rdmsg_worker *w, struct conn *c);

/* dial.c */
int setup_import_params(const struct rdmsg_worker *w, struct rdmsg_conn_params *params,
			const struct rdmsg_conn_params *theirs);
void listeners_free(struct list *listeners);

#endif
