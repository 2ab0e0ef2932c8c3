/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Encrypted RDMA. The connection's path is a stream, whose TLS records are the messages of an
 * *inner* path of lib/rc, a fragment at a time. So flags, counts, reads and writes are all within
 * TLS, and the inner path only brings its QP's flow control, heartbeats and teardown.
 *
 * lib/rc puts its paths on the worker's lists, so each call into it is followed by
 * secure_collect().
 */
#ifndef RDMSG_SECURE_GROUP_H
#define RDMSG_SECURE_GROUP_H

#include "stream/stream.h"

#define SECURE_RING_SIZE (4u << 20)
#define SECURE_CHUNKS 16 /* for one doorbell */

/* carrier.c: the start of the backlog, as messages. The inner path may have begun the first. */
struct secure_chunks {
	uint8_t first, end;
	struct rte_mbuf mbufs[SECURE_CHUNKS];
};

struct secure_path {
	struct stream_path stream;
	struct path *inner;
	uint64_t linger_ns; /* when a stopping path gives up its backlog and stops the inner one */
	uint8_t inner_errors; /* as last seen */
	bool owes_terms;
	struct secure_chunks chunks;
};

struct secure_group {
	struct stream_group stream;
	struct path_group *inner;
	struct secure_path paths[];
};

extern const struct path_ops secure_transport;

static inline struct secure_group *
secure_group_of(struct path_group *group)
{
	return (struct secure_group *)group;
}

static inline struct secure_path *
secure_path_of(struct path *path)
{
	return (struct secure_path *)path;
}

/* carrier.c. Takes inner paths off the worker's lists, and has their own paths do what is due. */
void secure_collect(struct path_group *group);
void secure_forget_chunks(struct secure_path *p);
size_t secure_write(struct stream_path *stream, struct iovec *pieces, size_t count, size_t length);
/* Takes up to a turn's worth, and returns how much. A path that is not live drops it. */
uint32_t secure_receive(struct secure_path *p);

/* path.c */
struct path *secure_attach(struct path_group *group, uint32_t index);
int secure_open(struct path *path);
int secure_join(struct path *path);
void secure_start(struct path *path);
/* Returns the bytes that it has moved. */
uint32_t secure_turn(struct secure_path *p);
bool secure_visit(struct path *path, uint64_t period_ns);
void secure_fail(struct path *path, enum rdmsg_reason reason, uint32_t code);
void secure_stop(struct path *path, bool farewell);
void secure_close(struct path *path);
void secure_close_now(struct path *path);

#endif
