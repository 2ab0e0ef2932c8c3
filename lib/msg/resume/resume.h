/* SPDX-License-Identifier: BSD-3-Clause */
/* Resuming and redialling: whether a connection gets another path after a loss, and where. */
#ifndef RDMSG_MSG_RESUME_H
#define RDMSG_MSG_RESUME_H

#include "msg/conn/conn.h"
#include "msg/control/mailbox.h"

/* A dial's addresses, which this takes over. */
void resume_set_addresses(struct conn *c, void *addresses, unsigned int count);
void resume_free(struct conn *c);
/* Adds those that follow the ticket of a first welcome. */
void resume_learn_addresses(struct conn *c, const uint8_t *bytes, size_t length);
void resume_use_address(struct conn *c, unsigned int index);
/* The peer has answered at the present address. */
void resume_note_met(struct conn *c);

/* Whether the connection goes on after losing its path for this reason. */
bool resume_allows(const struct rdmsg_worker *w, const struct conn *c, enum rdmsg_reason reason);
/* Whether it would, but for the peer's farewell. */
bool resume_peer_has_left(const struct rdmsg_worker *w, const struct conn *c,
			  enum rdmsg_reason reason);
/* Its path has been stopped, and it will go on. */
void resume_interrupt(struct rdmsg_worker *w, struct conn *c);
/* It will not after all. */
void resume_abandon(struct conn *c);
/* Its path is IDLE. */
void resume_wait(struct rdmsg_worker *w, struct conn *c);
/* Returns the reason to close with if its patience has run out, or else 0. */
int resume_check_patience(const struct rdmsg_worker *w, struct conn *c);
/* Starts the next attempt of a dialler that has waited, unless the worker is too busy. */
void resume_redial(struct rdmsg_worker *w, struct conn *c);

/* Both ends have offered it. The listening end makes the token. */
void resume_enable(struct rdmsg_worker *w, struct conn *c, const struct wire_ticket *ticket);
void resume_write_terms(const struct rdmsg_worker *w, struct conn *c, struct handshake *terms);
/*
 * Finds the connection that a hello asks to resume. Returns 0, or the reason to refuse with. If it
 * refuses and still finds one, that one has an old path, which must go.
 */
int resume_find(struct rdmsg_worker *w, const struct handshake *hello,
		const struct cm_event *request, struct conn **found);
/* Goes back to the first message that the peer lacks. Returns 0, or the reason to close with. */
int resume_rewind(struct rdmsg_worker *w, struct conn *c, const struct handshake *peer);
/* The new path is up. */
void resume_complete(struct rdmsg_worker *w, struct conn *c);

#endif
