/* SPDX-License-Identifier: BSD-3-Clause */
/* The tcp transport: a path is a stream on one socket, which the worker itself reads and writes. */
#ifndef RDMSG_TCP_TCP_H
#define RDMSG_TCP_TCP_H

#include "path/cm_tcp/cm_tcp.h"
#include "stream/stream.h"

#define TCP_READ_AHEAD_SIZE (64u << 10)

struct tcp_options {
	uint64_t ring_size;
	uint64_t retry_timeout_ns;
};

/* links.c */
struct tcp_links {
	int fd; /* or -1 */
	int retry_fd; /* a timer that runs while has_failed; or -1 */
	struct ifaddrs *before, *now;
	const struct ifaddrs *next; /* the first in `before` that is yet to be looked up in `now` */
	bool has_failed; /* the latest read of the list did, and that has been logged */
};

struct tcp_dev {
	struct rdmsg_dev base;
	struct rdmsg_dev_ops ops;
	struct tcp_options options;
	struct cm_tcp cm;
	struct tcp_links links;
};

struct tcp_route {
	int fd;
	uint32_t window; /* these two are the peer's */
	uint32_t ring_size;
};

/* socket.c */
struct tcp_socket {
	int fd; /* or -1 */
	bool is_broken; /* nothing goes out, and the input will soon end too */
	uint64_t linger_ns; /* when lingering ends */
};

struct tcp_path {
	struct stream_path stream;
	struct tcp_socket socket;
} __rte_cache_aligned;

struct tcp_group {
	struct stream_group stream;
	int epoll_fd;
	struct tcp_path *latest; /* the last path with input; NULL if several had some */
	uint64_t latest_ns;
	uint32_t speculations;
	struct tcp_path *paths;
	uint8_t read_ahead[TCP_READ_AHEAD_SIZE];
};

extern int tcp_log_type;
extern const struct path_ops tcp_transport;

static inline struct tcp_dev *
tcp_dev_of(struct rdmsg_dev *dev)
{
	return (struct tcp_dev *)dev;
}

static inline struct tcp_group *
tcp_group_of(struct path_group *group)
{
	return (struct tcp_group *)group;
}

static inline struct tcp_path *
tcp_path_of(struct path *path)
{
	return (struct tcp_path *)path;
}

/* links.c */
void tcp_links_open(struct tcp_links *links, int epoll_fd);
void tcp_links_close(struct tcp_links *links);
bool tcp_links_next_event(struct tcp_links *links, struct rdmsg_dev_event *event);

/* socket.c */
int tcp_socket_open(struct tcp_path *p, int fd);
/* These two are the carrier's calls. */
size_t tcp_socket_write(struct stream_path *stream, struct iovec *pieces, size_t count,
			size_t length);
void tcp_socket_watch(struct stream_path *stream, bool for_room);
/* Whether the peer's kernel, and not only its process, has been silent for retry_timeout. */
bool tcp_socket_is_unanswered(const struct tcp_path *p, uint64_t silent_ns);
void tcp_socket_close(struct tcp_path *p);
void tcp_socket_begin_linger(struct tcp_path *p);
/* Ends its output, once the backlog is out. Returns whether the peer can have no more of it. */
bool tcp_socket_linger(struct tcp_path *p);

/* input.c. Reads up to a turn's worth, and returns how much. */
uint32_t tcp_receive(struct tcp_path *p);

/* poll.c */
/* Returns the bytes that it has moved. */
uint32_t tcp_turn(struct tcp_path *p);
bool tcp_poll(struct path_group *group);
uint64_t tcp_arm(struct path_group *group);

/* path.c */
struct path *tcp_attach(struct path_group *group, uint32_t index);
int tcp_join(struct path *path);
void tcp_start(struct path *path);
bool tcp_visit(struct path *path, uint64_t period_ns);
void tcp_stop(struct path *path, bool farewell);
void tcp_close(struct path *path);

#endif
