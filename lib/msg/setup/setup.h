/* SPDX-License-Identifier: BSD-3-Clause */
/* How connections begin: listening, dialling, and the handshake. */
#ifndef RDMSG_MSG_SETUP_H
#define RDMSG_MSG_SETUP_H

#include "msg/conn/conn.h"
#include "msg/control/control.h"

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

/* dial.c */
void listeners_free(struct list *listeners);

#endif
