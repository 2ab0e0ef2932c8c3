/* SPDX-License-Identifier: BSD-3-Clause */
/* A node of the kit on the stub device and virtual time, made anew for each input. */
#ifndef TEST_FUZZ_RIG_H
#define TEST_FUZZ_RIG_H

#include "fuzz.h"
#include "kit/node.h"
#include "peer.h"

#define RIG_BUFFER_SIZE 128
#define RIG_MAX_MESSAGE 1500
#define RIG_WORKER_ID 1

/* A connection: its far end, and what the application knows of it. */
struct rig_conn {
	struct peer peer;
	struct stub_link second_link; /* asks to resume while the engine still has the first */
	struct test_link *app; /* NULL if the application has not heard of it */
};

extern struct test_node *rig_node;

/* Two bytes of the input choose the options and the device's capabilities. */
void rig_open(struct input *input);

/* Winds down, or destroys the worker as it is, and checks that everything was given back. */
void rig_close(bool abruptly);

/* NULL after a few. */
struct rig_conn *rig_conn_new(const struct handshake *peer_terms);

/* Each goes as far as the engine will without another word from the peer. */
void rig_request(struct stub_link *link, const uint8_t *hello, size_t length);
void rig_dial(struct rig_conn *conn);
void rig_raise(struct rig_conn *conn, enum rdmsg_dev_event_type type, const uint8_t *data,
	       size_t length);

void rig_poll(unsigned int flags);
void rig_wait(uint64_t ns);
/* In full mbufs, or else in chains of any shape. */
void rig_send(struct rig_conn *conn, unsigned int count, uint32_t length, bool plain);
void rig_receive(unsigned int count);

/* That much registered memory. */
struct rdmsg_iov rig_piece(uint8_t length);

/* Takes every free mbuf of the receive pool, or gives them back. */
void rig_toggle_hoard(void);

#endif
