/* SPDX-License-Identifier: BSD-3-Clause */
/* What a connection carries: messages each way, and reads and writes. */
#ifndef RDMSG_MSG_DATA_H
#define RDMSG_MSG_DATA_H

#include "msg/conn/conn.h"

/* tx.c */
void tx_init(struct rdmsg_worker *w, struct conn *c);
void tx_open(const struct rdmsg_worker *w, struct conn *c);
/* It takes no more. With `wake`, a sender that waits for room is told to try, and so finds out. */
void tx_shut(struct rdmsg_worker *w, struct conn *c, bool wake);
/* Gives the path a turn's worth of messages, reads and writes, in their order. */
void tx_pump(struct rdmsg_worker *w, struct conn *c);
/* Frees the messages that neither the path nor a replay can need. */
void tx_release_sent(struct rdmsg_worker *w, struct conn *c);
void tx_release_all(struct rdmsg_worker *w, struct conn *c);
/* Returns whether it holds nothing. */
bool tx_visit(struct rdmsg_worker *w, struct conn *c);

/* rx.c */
void rx_init(struct conn *c);
/* The application has seen CONNECTED. */
void rx_announce(struct conn *c);
/* Takes the messages off the path of a connection that has closed. Returns whether that was all. */
bool rx_evacuate(struct conn *c);
/* Drops what has arrived. The path has been stopped. */
void rx_discard(struct rdmsg_worker *w, struct conn *c);

/* op.c */
uint32_t op_record_count(const struct limits *limits);
void op_init_records(struct rdmsg_worker *w);
void op_free_records(struct rdmsg_worker *w);
/* Checks a request, and queues it behind the connection's messages. */
int op_submit(struct rdmsg_worker *w, struct conn *c, const struct rdmsg_op *theirs,
	      enum rdmsg_opcode opcode);
/* Gives the path the next part of the first unposted one. Returns its bytes, or -EAGAIN. */
int op_post(struct conn *c);
/* Finishes those whose bytes have all moved. */
void op_update(struct rdmsg_worker *w, struct conn *c);
/* Fails all that are unfinished, once the path is IDLE. */
void op_cancel_all(struct rdmsg_worker *w, struct conn *c);
/* For a new path, to a peer that has received the messages before `arrived`. */
void op_rewind(struct rdmsg_worker *w, struct conn *c, uint32_t arrived);
/* Writes the oldest DONE event, and returns whether another waits. */
bool op_take_event(struct rdmsg_worker *w, struct conn *c, struct rdmsg_event *event);

#endif
