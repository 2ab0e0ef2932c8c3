/* SPDX-License-Identifier: BSD-3-Clause */
/* How connections end: cleanly, by both ends' finish, or for any other reason. */
#ifndef RDMSG_MSG_CLOSE_H
#define RDMSG_MSG_CLOSE_H

#include "msg/conn/conn.h"

/* close.c. Stops the connection's path, whatever its state. It may then get another. */
void conn_close(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason, uint32_t code);
/* The connection manager says that the peer is gone. Its last messages may still arrive. */
void close_peer_gone(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason,
		     uint32_t code);
/* Drops the messages that wait in it too. */
void close_discarding(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason);
void close_rejecting(struct rdmsg_worker *w, struct conn *c, uint32_t code);
/* If this dial fails, that is not logged again. */
void close_mark_redial(struct conn *c);
/* For a request that the application has not seen, and now never will. */
void close_unseen(struct rdmsg_worker *w, struct conn *c);
/* Acts on the path's state, and raises CLOSED once nothing else is left. */
void close_update(struct rdmsg_worker *w, struct conn *c);
/* The slow step, while CLOSING. */
void close_step(struct rdmsg_worker *w, struct conn *c);
/* Writes the CLOSED event, and frees the connection. */
void close_report(struct rdmsg_worker *w, struct conn *c, struct rdmsg_event *event);
/* These devices can touch its buffers no more. It may be free. */
void close_end_quarantine(struct rdmsg_worker *w, struct conn *c, uint32_t devices);
/* For a worker that will never poll again. */
void close_now(struct rdmsg_worker *w, struct conn *c);

/* finish.c. Brings the flags that the path tells the peer up to date. */
void finish_update_flags(struct conn *c);
/* For a new connection that is to carry nothing. */
void finish_at_once(struct conn *c);
/* Acts on the peer's flags too, and closes the connection once both ends are done. */
void finish_update(struct rdmsg_worker *w, struct conn *c);

#endif
