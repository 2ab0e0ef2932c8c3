/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A listener's table of handshakes. An unproven peer has a *greeting*, and no id, QP or connection.
 * Those whose TLS hello has been answered are in a queue of their own, which takes a key or a
 * recording to enter.
 */
#ifndef RDMSG_SECURE_GREETINGS_H
#define RDMSG_SECURE_GREETINGS_H

#include "secure/piece.h"
#include "util/list.h"

#define SECURE_MAX_GREETINGS 1024 /* in each queue */

struct greeting {
	struct list node;
	struct greeting_queue *queue;
	struct tls *tls; /* or NULL */
	uint64_t since_ns; /* in that queue */
	uint32_t cookie; /* one higher in each answer */
	uint16_t slot;
	uint16_t rounds;
	uint16_t hello_length;
	uint8_t hello[TLS_MAX_FLIGHT];
	uint8_t answer[RDMSG_CM_REPLY_DATA]; /* the latest */
	struct flight flight;
};

struct greeting_queue {
	struct list list; /* oldest first */
	unsigned int count;
};

struct greetings {
	struct greeting_queue strangers, answered;
	unsigned int next_slot;
	struct greeting *by_slot[2 * SECURE_MAX_GREETINGS];
};

void greetings_init(struct greetings *table);
/* The oldest stranger makes room. Returns NULL if there is no memory. */
struct greeting *greetings_add(struct greetings *table, uint64_t now_ns);
/* Returns NULL if the slot is free, or there is no such slot. */
struct greeting *greetings_find(const struct greetings *table, unsigned int slot);
/* Moves it among the answered. Returns false if they have no room. */
bool greetings_promote(struct greetings *table, struct greeting *greeting, uint64_t now_ns);
void greetings_forget(struct greetings *table, struct greeting *greeting);
/* At RDMSG_NEVER, all have expired. */
void greetings_expire(struct greetings *table, uint64_t now_ns);

#endif
