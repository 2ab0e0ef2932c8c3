/* SPDX-License-Identifier: BSD-3-Clause */
/* What gives a connection another QP when one is lost: resuming it, or dialling its next address.
 */
#ifndef RDMSG_MSG_RESUME_H
#define RDMSG_MSG_RESUME_H

#include "msg/worker.h"

/* Whether the connection goes on after losing its QP for this reason. */
bool resume_allows(const struct rdmsg_worker *w, const struct conn *c, enum rdmsg_reason reason);
/* It is losing its QP, and will go on. */
void resume_interrupt(struct rdmsg_worker *w, struct conn *c);
/* Its QP is gone. */
void resume_wait(struct rdmsg_worker *w, struct conn *c);
/* Runs its deadlines. Returns false if that changed its state. */
bool resume_visit(struct rdmsg_worker *w, struct conn *c);

/* Both ends have offered it. The listening end makes the token. */
void resume_enable(struct rdmsg_worker *w, struct conn *c, const struct wire_ticket *ticket);
void resume_write_terms(const struct rdmsg_worker *w, struct conn *c, struct handshake *terms);
/* Finds the connection that a hello asks to resume. Returns 0, or the reason to refuse with. */
int resume_find(struct rdmsg_worker *w, const struct handshake *hello, struct conn **found);
/* Goes back to the first message that the peer lacks. Returns 0, or the reason to end with. */
int resume_rewind(struct rdmsg_worker *w, struct conn *c, const struct handshake *peer);
/* The new QP is established. */
void resume_complete(struct rdmsg_worker *w, struct conn *c);

#endif
