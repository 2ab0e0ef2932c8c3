/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A raw peer: a device with queues and no engine, which says whatever the test wants. The fixture
 * steps it and closes it. It sends no heartbeat and no credit by itself, and never lacks a buffer.
 */
#ifndef TEST_KIT_RAW_H
#define TEST_KIT_RAW_H

#include "dev/dev.h"
#include "msg/core/options.h"
#include "path/spec.h"
#include "path/wire.h"

#define RAW_BUFFER 2048 /* the longest frame that it can receive */
#define RAW_MAX_SEND 8192
#define RAW_MAX_CONNS 16

enum raw_step {
	RAW_RESOLVING,
	RAW_REQUESTED, /* a dialler has sent the request; an acceptor has it */
	RAW_ANSWERED, /* an acceptor has sent the response */
	RAW_ESTABLISHED,
};

struct raw_frame {
	uint32_t length;
	union {
		struct wire_header header;
		struct wire_control control;
		uint8_t bytes[RAW_BUFFER];
	};
};

struct raw_conn {
	struct raw_peer *peer;
	bool dialled;
	enum raw_step step;
	struct rdmsg_cm_id *id; /* NULL once released */
	struct rdmsg_qp *qp; /* NULL once closed, when the next connection may have its place */
	uint8_t data[RDMSG_CM_REPLY_DATA]; /* private data to send */
	size_t data_length;

	/* What it has seen. */
	struct handshake theirs; /* the hello, welcome or refusal; kind 0 until then */
	bool ended; /* REJECTED, UNREACHABLE or DISCONNECTED came */
	struct raw_frame *frames; /* every frame received; the array moves as it grows */
	unsigned int frame_count;
	unsigned int posted, completed; /* sends */
};

struct raw_peer {
	unsigned int host; /* in a simulated world */
	struct rdmsg_dev *dev;
	struct rdmsg_lane *lane;
	struct raw_conn conns[RAW_MAX_CONNS]; /* in the order dialled or requested */
	unsigned int conn_count;

	/* How it answers requests. By default with raw_handshake(WIRE_WELCOME), all the way. */
	uint8_t answer[RDMSG_CM_REPLY_DATA];
	size_t answer_length;
	bool rejects; /* with the answer as its data */
	enum raw_step last_step; /* with RAW_REQUESTED it gives no answer */

	/* Its own. */
	struct raw_peer *next;
	struct rdmsg_spec spec;
	struct options options; /* an engine's, which a device string may have, and it ignores */
	uint32_t send_depth;
	struct rdmsg_cm_id *listener;
	char address[RDMSG_ADDRESS_SIZE];
	struct raw_buffers *buffers;
};

struct raw_peer *raw_open_device(const char *spec, const struct rdmsg_dev_env *env);

/* A valid hello or welcome, for a test to spoil and then wire_handshake_encode(). */
struct handshake raw_handshake(enum wire_kind kind);

/* Returns what to dial. */
const char *raw_listen_on(struct raw_peer *peer, const char *address);

/* Starts a dial with this private data, or with NULL a valid hello that is unlike any other. */
struct raw_conn *raw_dial(struct raw_peer *peer, const char *address, const void *data,
			  size_t length);

/* A header that the engine accepts: its tag, the first credits again, and nothing taken. */
struct wire_header raw_header(const struct raw_conn *conn, enum wire_type type, uint32_t length);

/* A control frame that changes nothing: a heartbeat. */
struct wire_control raw_control(const struct raw_conn *conn);

/* Posts any bytes as one signalled SEND. Up to 64 may be outstanding. It gives no lkey. */
void raw_send(struct raw_conn *conn, const void *bytes, size_t length);

/* Releases the id, so that the other end is rejected or disconnected. The QP works on. */
void raw_release(struct raw_conn *conn);

/* A bare peer only sets connections up. Its user posts, polls, hands it events, and closes it. */
struct raw_peer *raw_open_bare(const char *spec, const struct rdmsg_dev_env *env,
			       const struct rdmsg_lane_conf *conf);
/* Takes the step that the event of an id calls for. Returns its connection. */
struct raw_conn *raw_follow(struct raw_peer *peer, const struct rdmsg_dev_event *event);
void raw_close_conn(struct raw_conn *conn);
void raw_close(struct raw_peer *peer);

/* The fixture's. */
bool raw_peers_step(void);
void raw_peers_close(void);
void raw_peers_forget(void);

#endif
