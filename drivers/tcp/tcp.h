/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tcp transport: a path is one socket, which the worker itself reads and writes.
 *
 * An end reads whatever comes, so that nothing waits behind a message that the application has not
 * taken. Such messages lie in the path's ring, and the peer sends no more than that has room for.
 */
#ifndef RDMSG_TCP_TCP_H
#define RDMSG_TCP_TCP_H

#include <sys/uio.h>

#include "path/assembly.h"
#include "path/cm_tcp/cm_tcp.h"
#include "path/keys.h"
#include "wire.h"

#define TCP_STAGE_SIZE (64u << 10)
#define TCP_MAX_IOV 256
/* A longest frame, and the last words behind it. */
#define TCP_BACKLOG_SIZE (TCP_MAX_PAYLOAD + 2 * sizeof(struct tcp_header))

enum tcp_counter {
	TCP_COUNT_RECEIVES,
	TCP_COUNT_BACKLOGS,
	TCP_COUNTERS,
};

struct tcp_options {
	uint64_t ring_size;
	uint64_t retry_timeout_ns;
};

/* links.c */
struct tcp_links {
	int fd; /* or -1 */
	struct ifaddrs *before, *now;
	const struct ifaddrs *next; /* of those before: the first that is yet to be looked for */
};

struct tcp_dev {
	struct rdmsg_dev base;
	struct rdmsg_dev_ops ops;
	struct tcp_options options;
	struct cm_tcp cm;
	struct tcp_links links;
	bool lanes[RDMSG_KEYS_MAX_LANES]; /* those of the keys that a group has */
};

struct tcp_route {
	int fd;
	uint32_t window; /* these two are the peer's */
	uint32_t ring_size;
};

/* socket.c */
struct tcp_socket {
	int fd; /* or -1 */
	uint8_t *memory; /* the ring, and then the backlog; it may outlast the socket */
	uint64_t used_ns; /* when its far pages last were; 0 if they have been given back */
	uint64_t linger_ns; /* until when it may */
};

/* What a header says of the end that sends it. */
struct tcp_report {
	uint32_t taken, consumed, stored;
	uint8_t flags;
};

/* output.c */
struct tcp_output {
	uint32_t start,
		end; /* of the backlog: the rest of a frame that the socket had no room for */
	uint8_t last_kind;
	bool is_broken; /* nothing goes out, and the input will soon end too */
	bool owes_control;
	uint64_t sent_ns; /* on the clock tick_ns */
	struct tcp_report told;
};

/* input.c */
struct tcp_input {
	struct tcp_header header;
	uint32_t header_length; /* so far */
	struct rdmsg_target rest; /* of the frame; only a write has more than a length */
	bool has_ended;
};

/* tx.c */
struct tcp_tx {
	uint32_t window, ring_size; /* the peer's */
	uint32_t first; /* path->sent, as of joining */
	uint32_t queued, consumed; /* bytes of the stream: so far, and by the peer */
	uint32_t left; /* of the message that is part sent */
	struct cursor cursor;
};

/* rx.c */
struct tcp_rx {
	uint32_t start, used; /* of the ring */
	uint32_t consumed, taken; /* since joining */
	uint32_t polled; /* of those taken: as of the last poll */
	uint32_t length; /* of the next message, if has_length */
	bool has_length;
	bool is_finished; /* the peer has said so */
	bool has_ended; /* nothing more is handed out */
	struct assembly message;
};

/* transfer.c */
struct tcp_transfers {
	uint32_t written, peer_stored; /* bytes of this end's writes */
	uint32_t stored; /* of the peer's */
	uint32_t oldest, end; /* of this end's reads */
	uint32_t served, asked; /* the peer's */
	bool denies;
	struct rdmsg_sge reads[TCP_MAX_READS]; /* what each has yet to get */
	struct rdmsg_target requests[TCP_MAX_READS];
};

struct tcp_path {
	struct path base;
	struct tcp_socket socket;
	struct list ready_link;
	struct list untold_link;
	/* From here on it is cleared for each socket. */
	struct tcp_output out;
	struct tcp_input in;
	struct tcp_tx tx;
	struct tcp_rx rx;
	struct tcp_transfers transfers;
} __rte_cache_aligned;

/* The frame that is being put together. Its header and short pieces are copied to the stage. */
struct tcp_frame {
	uint32_t length; /* of the payload */
	uint32_t staged;
	unsigned int count;
	struct iovec pieces[TCP_MAX_IOV];
	uint8_t stage[TCP_STAGE_SIZE];
};

struct tcp_group {
	struct path_group base;
	int epoll_fd;
	int lane; /* or -1 */
	struct list ready; /* paths that are due a turn */
	struct list untold; /* those whose messages were taken since the last poll */
	struct tcp_path *latest; /* to have input, unless others had too */
	uint64_t latest_ns;
	uint64_t active_ns; /* when any but a control frame last came or went */
	uint32_t guesses;
	struct tcp_path *paths;
	uint64_t counters[TCP_COUNTERS];
	struct tcp_frame frame;
	uint8_t read_ahead[TCP_STAGE_SIZE];
};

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

static inline uint32_t
tcp_ring_size(const struct tcp_path *p)
{
	return tcp_dev_of(p->base.group->dev)->options.ring_size;
}

static inline void
tcp_note_active(struct path_group *group)
{
	tcp_group_of(group)->active_ns = group->ctx->now_ns;
	group->due_ns = 0;
}

static inline bool
tcp_has_backlog(const struct tcp_path *p)
{
	return p->out.start != p->out.end;
}

static inline bool
tcp_awaits_reads(const struct tcp_path *p)
{
	return p->transfers.oldest != p->transfers.end;
}

static inline bool
tcp_owes_responses(const struct tcp_path *p)
{
	return p->transfers.served != p->transfers.asked;
}

/* links.c */
void tcp_links_open(struct tcp_links *links, int epoll_fd);
void tcp_links_close(struct tcp_links *links);
bool tcp_links_next_event(struct tcp_links *links, struct rdmsg_dev_event *event);

/* socket.c */
int tcp_socket_open(struct tcp_path *p, int fd);
void tcp_socket_watch(struct tcp_path *p, bool for_room);
/* Whether the peer's kernel, and not only its process, has been silent for retry_timeout. */
bool tcp_socket_is_unanswered(const struct tcp_path *p, uint64_t silent_ns);
void tcp_socket_close(struct tcp_path *p);
/* More than the first pages of its memory are in use. */
void tcp_socket_note_used(struct tcp_path *p);
/* Gives those back if it has been a while. They must hold nothing. */
void tcp_socket_trim(struct tcp_path *p);
/* Once it is closed. */
void tcp_socket_unmap(struct tcp_path *p);
void tcp_socket_begin_linger(struct tcp_path *p);
/* Ends its output, once the backlog is out. Returns whether the peer can have no more of it. */
bool tcp_socket_linger(struct tcp_path *p);
/* Returns false. */
bool tcp_fail_protocol(struct tcp_path *p, const char *what);

/* output.c. A frame is made in the group's, and sent at once, only while there is no backlog. */
struct tcp_frame *tcp_frame_begin(const struct tcp_path *p);
/* Whether it has room for two more pieces, which must stay in place until it is sent. */
bool tcp_frame_has_room(const struct tcp_frame *frame);
void tcp_frame_add(struct tcp_frame *frame, const void *bytes, uint32_t length);
/* The target is NULL unless it is a read or a write. */
void tcp_frame_send(struct tcp_path *p, enum tcp_kind kind, const struct rdmsg_target *target);
/* Now, or else after the backlog. */
void tcp_send_control(struct tcp_path *p);
void tcp_send_last_words(struct tcp_path *p, uint8_t flags);
/* Whether the peer is waiting to hear something; or with `any`, whether there is any news. */
bool tcp_has_news(const struct tcp_path *p, bool any);
/* Returns whether the backlog is out. */
bool tcp_flush(struct tcp_path *p);

/* tx.c */
void tcp_tx_reset(struct tcp_path *p, const struct tcp_route *route);
uint32_t tcp_tx(struct path *path, struct rte_mbuf *const *msgs, uint32_t n);
/* Returns false for what the peer cannot have done. */
bool tcp_tx_acknowledge(struct tcp_path *p, uint32_t taken, uint32_t consumed);

/* rx.c */
/* Returns false if the peer may not send so many bytes. */
bool tcp_rx_expect(struct tcp_path *p, uint32_t length);
/* Where the next bytes go. It may lower *length. */
uint8_t *tcp_rx_place(const struct tcp_path *p, uint32_t *length);
void tcp_rx_placed(struct tcp_path *p, uint32_t length);
void tcp_rx_finish(struct tcp_path *p);
/* Looks for a message, and passes on the peer's FINISH once there is none. */
void tcp_rx_look(struct tcp_path *p);
uint32_t tcp_rx(struct path *path, struct rte_mbuf **msgs, uint32_t n, uint64_t *bytes);
/* Only a poll tells the peer what was taken, so a program that could not use it can stop first. */
void tcp_rx_note_polled(struct tcp_path *p);
void tcp_update_rx(struct path *path);
/* Empties the ring, and returns how many whole messages it had. */
uint32_t tcp_rx_drop(struct tcp_path *p);

/* transfer.c. Those that return a bool or a place fail the path if they refuse. */
uint32_t tcp_transfer(struct path *path, const struct path_transfer *transfer);
bool tcp_writes_acknowledge(struct tcp_path *p, uint32_t stored);
bool tcp_response_expect(struct tcp_path *p, uint32_t length);
uint8_t *tcp_response_place(const struct tcp_path *p);
void tcp_response_placed(struct tcp_path *p, uint32_t length);
bool tcp_read_accept(struct tcp_path *p, const struct rdmsg_target *target);
/* Returns the bytes that it has sent. */
uint32_t tcp_reads_serve(struct tcp_path *p);
/* The target stays registered until it is said how much was placed. */
uint8_t *tcp_write_place(struct tcp_path *p, const struct rdmsg_target *target);
void tcp_write_placed(struct tcp_path *p, uint32_t length);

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
void tcp_tell(struct path *path);
bool tcp_visit(struct path *path, uint64_t period_ns);
void tcp_query(struct path *path, struct path_info *info);
void tcp_stop(struct path *path, bool farewell);
void tcp_close(struct path *path);
void tcp_discard(struct path *path);

#endif
