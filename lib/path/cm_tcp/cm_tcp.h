/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A connection manager on TCP. For a QP, each id has a socket for as long as it lives, and the end
 * of the stream is its disconnect. For a stream, the path takes a copy of the descriptor when it
 * joins, and the id lets go of its own at the next step, after which it has no events.
 *
 * Siblings listen with copies of one socket. Any of them takes a client, and passes it to the one
 * that suits its request.
 *
 * With a key, the socket speaks TLS from its first byte, up to the answer to the request.
 */
#ifndef RDMSG_PATH_CM_TCP_H
#define RDMSG_PATH_CM_TCP_H

#include <sys/queue.h>

#include "path/cm.h"
#include "path/cm_share.h"
#include "tls/tls.h"
#include "wire.h"

#define CM_TCP_MAX_GREETING 128
#define CM_TCP_MAX_PROVING 512 /* with those above, well within the usual 'ulimit -n' */
#define CM_TCP_GREETING_NS (5 * RDMSG_SECOND)

enum cm_tcp_state {
	CM_TCP_LISTENING,
	/* A dialler. */
	CM_TCP_RESOLVED, /* it has no socket yet */
	CM_TCP_DIALLING, /* its request waits for TCP's handshake */
	CM_TCP_PROVING, /* its request waits for TLS's handshake */
	CM_TCP_ASKING, /* the request has left */
	CM_TCP_ANSWERED, /* cm_establish() is next */
	/* A listener's child. */
	CM_TCP_GREETING, /* its request is not whole, and the caller does not know of it */
	CM_TCP_ASKED, /* cm_accept() or cm_reject() is next */
	CM_TCP_ACCEPTED, /* READY is next */
	/* Either. */
	CM_TCP_ESTABLISHED,
	CM_TCP_ENDED, /* its socket is shut down, or no longer its own */
};

/* This host's side of a path. */
struct cm_tcp_source {
	struct cm_tcp_offer offer;
	uint8_t port;
	uint8_t gid_index;
	uint16_t pkey_indexes[CM_TCP_MAX_PKEYS]; /* of those in the offer */
	unsigned int fit; /* of several devices, the one with the most is taken */
};

TAILQ_HEAD(cm_tcp_queue, cm_tcp_id);

struct cm_tcp_id {
	struct rdmsg_cm_id base;
	struct cm_tcp *cm;
	enum cm_tcp_state state;
	int fd; /* or -1 */
	struct sockaddr_storage local, peer;
	struct cm_tcp_source source;
	struct cm_share share; /* of a listener */
	struct cm_tcp_id *listener; /* while it greets */
	uint64_t deadline_ns; /* of its greeting */
	int dial_error; /* if connect() failed at once */
	uint8_t bytes[CM_TCP_MAX_MESSAGE]; /* the message that is arriving, or a waiting request */
	size_t length;
	struct tls *tls; /* or NULL */
	unsigned int psk; /* a dialler's, as in its endpoint */
	bool is_in_tls; /* its messages go in TLS records */
	size_t tls_bytes; /* received so far */
	struct cm_tcp_queue *queue; /* the one that it is in */
	TAILQ_ENTRY(cm_tcp_id) entry;
};

/* What the driver adds. */
struct cm_tcp_user {
	/*
	 * The socket itself will carry the data. The offer then has a window in place of a QP, no
	 * READY is sent, and the id reads nothing after the answer.
	 */
	bool is_stream;
	const int *log_type;
	const char *no_listener; /* the remedy, for cm_report_no_listener() */
	/* Sets id->source, to suit the peer if that is not NULL. ENOLINK is no partition. */
	int (*find_source)(struct cm_tcp_id *id, const struct cm_tcp_offer *peer);
	/* These two may be NULL. The first fails if no client could be served. */
	int (*check_listener)(const struct cm_tcp_id *id);
	int (*check_network)(const struct cm_tcp_offer *own, const struct cm_tcp_offer *peer);
	/* The peer's offer is NULL until it is known. */
	void (*make_route)(const struct cm_tcp_id *id, const struct cm_tcp_offer *peer,
			   struct rdmsg_route *route);
};

struct cm_tcp {
	struct rdmsg_dev *dev;
	const struct cm_tcp_user *user;
	/* Every id is in one of these, oldest first. */
	struct cm_tcp_queue due; /* diallers that resolved or failed at once; siblings' clients */
	struct cm_tcp_queue greeting;
	struct cm_tcp_queue proving; /* those of them whose TLS hello has been answered */
	struct cm_tcp_queue paused; /* listeners that wait for a free descriptor */
	struct cm_tcp_queue others;
	unsigned int greeting_count, proving_count;
	int due_fd; /* readable while that queue has any */
	int timer_fd; /* ticks while any id greets or is paused */
	bool ticking;
	uint64_t next_warning_ns;
};

/*
 * steps.c. Opening sets the calls that take an id, and has the device's event_fd, an epoll, watch
 * its descriptors. After a failure too it is to be closed.
 */
int cm_tcp_open(struct cm_tcp *cm, struct rdmsg_dev *dev, const struct cm_tcp_user *user,
		struct rdmsg_dev_ops *ops);
void cm_tcp_close(struct cm_tcp *cm);
int cm_tcp_resolve(struct cm_tcp *cm, const char *address, struct rdmsg_cm_id **resolving);

/* id.c */
int cm_tcp_fail(int error, const char *action);
/* Returns NULL if there is no memory. */
struct cm_tcp_id *cm_tcp_create(struct cm_tcp *cm, enum cm_tcp_state state);
void cm_tcp_free(struct cm_tcp_id *id);
void cm_tcp_move(struct cm_tcp_id *id, struct cm_tcp_queue *queue);
void cm_tcp_make_due(struct cm_tcp_id *id);
/* The operation is EPOLL_CTL_ADD or EPOLL_CTL_MOD. */
int cm_tcp_watch(struct cm_tcp_id *id, int operation, uint32_t events);
void cm_tcp_learn_local(struct cm_tcp_id *id, int fd);
/* A failure shows later, as the end of the stream. */
void cm_tcp_send(struct cm_tcp_id *id, const struct cm_tcp_message *message);
/* Returns 0 with a message, -EAGAIN, -EPIPE at the end of the stream, or as cm_tcp_decode(). */
int cm_tcp_receive(struct cm_tcp_id *id, struct cm_tcp_message *message);
void cm_tcp_unwatch(struct cm_tcp_id *id);
/* Shuts the connection down, for every holder of the socket. */
void cm_tcp_hang_up(struct cm_tcp_id *id);
/* Closes only the id's descriptor, so a path that has a copy keeps the connection. */
void cm_tcp_close_socket(struct cm_tcp_id *id);
/* Fails if the peer's offer is for the other kind of transport. */
int cm_tcp_check_transport(const struct cm_tcp_id *id, const struct cm_tcp_offer *peer);
int cm_tcp_fail_other_transport(const struct cm_tcp_id *id);
/* Fills in an event. With a message, that is its data, and its offer completes the path. */
void cm_tcp_describe(struct cm_tcp_id *id, enum rdmsg_dev_event_type type,
		     const struct cm_tcp_message *message, struct rdmsg_dev_event *event);

/* tls.c. Gives the id a new session: a listener's, or a dialler's with that key. */
int cm_tcp_tls_begin(struct cm_tcp_id *id, unsigned int key);
void cm_tcp_tls_hello(struct cm_tcp_id *id);
/* Takes the handshake as far as it can go. Fails as tls_handshake(), or with ENOKEY or EPIPE. */
int cm_tcp_tls_handshake(struct cm_tcp_id *id);
/* Returns the bytes, or -EAGAIN, -EPIPE or -EBADMSG. */
int cm_tcp_tls_read(struct cm_tcp_id *id, uint8_t *to, size_t size);
/* Sends the bytes as one record. With `is_last`, it calls the next function before they leave. */
void cm_tcp_tls_send(struct cm_tcp_id *id, const uint8_t *bytes, size_t length, bool is_last);
/* The request is answered, so the session is the path's, or of no more use. */
void cm_tcp_tls_end(struct cm_tcp_id *id);

/* listener.c. Those that return a bool say whether they have filled in the event. */
int cm_tcp_listen(struct cm_tcp *cm, const char *address, struct rdmsg_cm_id **listener,
		  char bound[RDMSG_ADDRESS_SIZE]);
bool cm_tcp_take_client(struct cm_tcp_id *listener, struct rdmsg_dev_event *event);
bool cm_tcp_hear_greeting(struct cm_tcp_id *id, struct rdmsg_dev_event *event);
bool cm_tcp_tick(struct cm_tcp *cm, struct rdmsg_dev_event *event);
void cm_tcp_drop_greeting_children(struct cm_tcp_id *listener);

/* events.c */
/* Opens a socket for the request that the id holds, and starts on its way with that key. */
int cm_tcp_dial(struct cm_tcp_id *id, unsigned int key);
int cm_tcp_next_event(struct cm_tcp *cm, struct rdmsg_dev_event *event);

#endif
