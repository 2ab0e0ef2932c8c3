/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the parts of the TCP connection manager share. Each id has a socket for as long as it
 * lives, and the end of the stream is its disconnect.
 */
#ifndef RDMSG_VERBS_CM_TCP_H
#define RDMSG_VERBS_CM_TCP_H

#include <sys/queue.h>

#include "cm_tcp_wire.h"
#include "verbs.h"

#define CM_TCP_MAX_GREETING 128
#define CM_TCP_GREETING_NS (5 * RDMSG_SECOND)

enum cm_tcp_state {
	CM_TCP_LISTENING,
	/* A dialler. */
	CM_TCP_RESOLVED, /* it has no socket yet */
	CM_TCP_DIALLING, /* its request waits for TCP's handshake */
	CM_TCP_ASKING, /* the request has left */
	CM_TCP_ANSWERED, /* cm_establish() is next */
	/* A listener's child. */
	CM_TCP_GREETING, /* its request is not whole, and the caller does not know of it */
	CM_TCP_ASKED, /* cm_accept() or cm_reject() is next */
	CM_TCP_ACCEPTED, /* READY is next */
	/* Either. */
	CM_TCP_ESTABLISHED,
	CM_TCP_ENDED, /* it has no socket any more */
};

/* This host's side of a path. */
struct cm_tcp_source {
	struct cm_tcp_offer offer;
	uint8_t port;
	uint8_t gid_index;
};

TAILQ_HEAD(cm_tcp_queue, cm_tcp_id);

struct cm_tcp_id {
	struct rdmsg_cm_id base;
	enum cm_tcp_state state;
	int fd; /* or -1 */
	struct sockaddr_storage local, peer;
	struct cm_tcp_source source;
	struct cm_tcp_id *listener; /* while it greets */
	uint64_t deadline_ns; /* of its greeting */
	int dial_error; /* if connect() failed at once */
	uint8_t bytes[CM_TCP_MAX_MESSAGE]; /* the message that is arriving, or a waiting request */
	size_t length;
	struct cm_tcp_queue *queue; /* the one that it is in */
	TAILQ_ENTRY(cm_tcp_id) entry;
};

struct cm_tcp {
	/* Every id is in one of these, oldest first. */
	struct cm_tcp_queue due; /* diallers that have just resolved, or failed at once */
	struct cm_tcp_queue greeting;
	struct cm_tcp_queue paused; /* listeners that wait for a free descriptor */
	struct cm_tcp_queue others;
	unsigned int greeting_count;
	int due_fd; /* readable while that queue has any */
	int timer_fd; /* ticks while any id greets or is paused */
	bool ticking;
	uint64_t next_warning_ns;
};

static inline struct verbs_dev *
cm_tcp_dev(const struct cm_tcp_id *id)
{
	return verbs_dev_of(id->base.dev);
}

static inline struct cm_tcp *
cm_tcp_of(const struct cm_tcp_id *id)
{
	return cm_tcp_dev(id)->cm_state;
}

/* cm_tcp_id.c */
/* Returns NULL if there is no memory. */
struct cm_tcp_id *cm_tcp_create(struct verbs_dev *dev, enum cm_tcp_state state);
void cm_tcp_free(struct cm_tcp_id *id);
void cm_tcp_move(struct cm_tcp_id *id, struct cm_tcp_queue *queue);
/* The operation is EPOLL_CTL_ADD or EPOLL_CTL_MOD. */
int cm_tcp_watch(struct cm_tcp_id *id, int operation, uint32_t events);
void cm_tcp_learn_local(struct cm_tcp_id *id, int fd);
/* A failure shows later, as the end of the stream. */
void cm_tcp_send(struct cm_tcp_id *id, const struct cm_tcp_message *message);
/* Returns 0 with a message, -EAGAIN, -EPIPE at the end of the stream, or as cm_tcp_decode(). */
int cm_tcp_receive(struct cm_tcp_id *id, struct cm_tcp_message *message);
void cm_tcp_hang_up(struct cm_tcp_id *id);
/* Fills in an event. With a message, that is its data, and its offer completes the path. */
void cm_tcp_describe(struct cm_tcp_id *id, enum rdmsg_dev_event_type type,
		     const struct cm_tcp_message *message, struct rdmsg_dev_event *event);

/* cm_tcp_route.c */
/* Picks the port and GID for a socket's local address, to suit the peer if that is not NULL. */
int cm_tcp_find_source(const struct verbs_dev *dev, const struct sockaddr_storage *local,
		       const struct cm_tcp_offer *peer, struct cm_tcp_source *source);
/* Fails if no client could be served. */
int cm_tcp_check_any_source(const struct verbs_dev *dev, const struct sockaddr_storage *local);
int cm_tcp_check_network(const struct cm_tcp_offer *own, const struct cm_tcp_offer *peer);
struct verbs_path cm_tcp_agree(const struct cm_tcp_source *source, const struct cm_tcp_offer *peer);

/* cm_tcp_listener.c. Those that return a bool say whether they have filled in the event. */
int cm_tcp_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **listener,
		  char bound[RDMSG_ADDRESS_SIZE]);
bool cm_tcp_take_client(struct cm_tcp_id *listener, struct rdmsg_dev_event *event);
bool cm_tcp_hear_greeting(struct cm_tcp_id *id, struct rdmsg_dev_event *event);
bool cm_tcp_tick(struct verbs_dev *dev, struct rdmsg_dev_event *event);
void cm_tcp_drop_greeting_children(struct cm_tcp_id *listener);

/* cm_tcp_events.c */
/* Sends a dialler's request, if TCP's handshake is over. Returns a positive errno, or 0. */
int cm_tcp_ask(struct cm_tcp_id *id);
int cm_tcp_next_event(struct verbs_dev *dev, struct rdmsg_dev_event *event);

#endif
