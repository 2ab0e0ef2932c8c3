/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A link is a cm_id: a socket and, for a connection, the shared memory. It lasts until it has been
 * released and its path has let go of it.
 */
#ifndef RDMSG_SHM_LINK_H
#define RDMSG_SHM_LINK_H

#include <sys/stat.h>

#include "device.h"
#include "ring.h"

#define SHM_MAX_FDS 2

enum shm_link_state {
	SHM_LINK_LISTENING,
	SHM_LINK_GREETING, /* accepted from the kernel; the caller does not know of it yet */
	SHM_LINK_REQUESTED, /* the caller is to accept or reject */
	SHM_LINK_ACCEPTING, /* ACCEPT has yet to be sent */
	SHM_LINK_ACCEPTED,
	SHM_LINK_RESOLVED,
	SHM_LINK_DIALLING, /* the listener's backlog has yet to take it */
	SHM_LINK_CONNECTING, /* CONNECT has yet to be sent */
	SHM_LINK_CONNECTED, /* it awaits the answer */
	SHM_LINK_RESPONDED,
	SHM_LINK_ESTABLISHED,
	SHM_LINK_ENDED, /* the caller hears no more of it */
};

/* What a worker has the control thread do for a link, in this order. */
enum shm_cmd {
	SHM_CMD_ARENA = 1 << 0,
	SHM_CMD_ROOM = 1 << 1, /* an arena that was past max_arenas may now be had */
	SHM_CMD_MAP = 1 << 2,
	SHM_CMD_DETACH = 1 << 3, /* the worker has let go of it */
};

struct shm_link {
	struct rdmsg_cm_id base;

	/* Fixed before a route names the link, and read by the worker. */
	enum shm_side side;
	void *rings;
	size_t rings_size;
	uint32_t ring_size;
	struct shm_peer_bells *peer_bells;
	struct shm_end peer;
	int fd; /* from then on it is shut down, and not closed, until the link is freed */

	/* Each is set at most once, by the control thread, and read by the worker. */
	struct shm_peer_share *peer_shares[SHM_MAX_SHARES];
	struct shm_arena *arena, *peer_arena;

	/* The control thread's too, and read by the worker: what waits for max_arenas. */
	bool arena_waits;
	int peer_arena_fd; /* or -1 */

	/* Set by the worker, and cleared by the control thread. */
	bool attached;
	uint32_t cmds;
	struct shm_link *next_cmd;

	/* While it is `asking`, the next two are the control thread's, and otherwise the worker's.
	 */
	bool asking;
	struct shm_grant question;
	struct shm_mappings *mappings;

	struct shm_grants *grants; /* area.c */

	/* The control thread's own. */
	enum shm_link_state state;
	struct shm_end own;
	bool watched, released, is_ready, is_waiting;
	TAILQ_ENTRY(shm_link) entry, ready_entry, waiting_entry;
	unsigned int messages; /* received so far */
	unsigned int offers_seen;
	bool arena_seen, awaits_grant;
	pid_t peer_pid;
	uint64_t since_ns; /* of its wait */
	struct shm_link *listener; /* while GREETING */
	unsigned int greeting_count; /* of a listener */
	int folder_fd; /* of its socket file, or -1 */
	struct stat file;
	char name[RDMSG_ADDRESS_SIZE];
	struct shm_message outgoing; /* CONNECT or ACCEPT, kept for retries */
	enum rdmsg_dev_event_type ready_type;
	int ready_error;
	char ready_detail[RTE_SIZEOF_FIELD(struct rdmsg_dev_event, detail)];
};

static inline struct shm_link *
shm_link_of(struct rdmsg_cm_id *id)
{
	return (struct shm_link *)id;
}

static inline struct shm_link *
shm_link_of_route(const struct rdmsg_route *route)
{
	return (struct shm_link *)(uintptr_t)route->driver_data[0];
}

static inline enum shm_side
shm_link_peer_side(const struct shm_link *link)
{
	return link->side == SHM_DIALLER ? SHM_LISTENER : SHM_DIALLER;
}

static inline struct shm_ring *
shm_link_ring(const struct shm_link *link, enum shm_side writer, enum shm_stream stream)
{
	return shm_ring_at(link->rings, link->ring_size, writer, stream);
}

/* The slots of either end's arena. */
static inline uint32_t
shm_link_slots(const struct shm_link *link)
{
	return RTE_MIN(shm_dev_slots(shm_dev_of(link->base.dev)), link->peer.slots);
}

/* link.c. Only the first, and shm_link_send(), are for workers. */
void shm_link_send_cmd(struct shm_link *link, enum shm_cmd cmd);
struct shm_link *shm_link_create(struct shm_dev *dev, enum shm_link_state state, const char *name);
int shm_link_watch(struct shm_link *link, bool watched);
/* Puts it on the list that the timer visits, or takes it off. */
void shm_link_wait(struct shm_link *link, bool waiting);
void shm_link_set_ready(struct shm_link *link, bool ready);
void shm_link_end_greeting(struct shm_link *link);
/* Ends the socket. */
void shm_link_hang_up(struct shm_link *link);
/* Queues the link's last event. With an error, the thread's sentence becomes its detail. */
void shm_link_end(struct shm_link *link, enum rdmsg_dev_event_type type, int error);
/* Fills in the magic and version. Leaves no sentence. */
int shm_link_send(struct shm_link *link, struct shm_message *message, const int *fds,
		  unsigned int fd_count);
/* The same for ASK or GRANT, with a descriptor unless that is -1. Returns whether it went. */
bool shm_link_send_grant(struct shm_link *link, enum shm_message_type type,
			 const struct shm_grant *grant, int fd);
/* Returns 0, -EAGAIN, -EPIPE at the end, or a failure. The caller closes each fd that is not -1. */
int shm_link_receive(struct shm_link *link, struct shm_message *message, int fds[SHM_MAX_FDS]);
void shm_timer_arm(struct shm_dev *dev);

/* Has the link's worker look at its path, even if that is cold or the worker asleep. */
void shm_link_wake(const struct shm_link *link, bool ring);

/* release.c */
void shm_link_free(struct shm_link *link);

/* admit.c. Fails with EACCES for a stranger, and with EOVERFLOW for a peer that may be one. */
int shm_link_admit(struct shm_link *link);

/* cm.c */
int shm_cm_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id,
		  char bound[RDMSG_ADDRESS_SIZE]);
int shm_cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id);
int shm_cm_connect(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
		   size_t length);
int shm_cm_accept(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
		  size_t length);
int shm_cm_reject(struct rdmsg_cm_id *id, const void *data, size_t length);
int shm_cm_establish(struct rdmsg_cm_id *id);
void shm_cm_release(struct rdmsg_cm_id *id);
/* Takes a DIALLING, CONNECTING or ACCEPTING link further. False: the kernel has no room yet. */
bool shm_cm_advance(struct shm_link *link);

/* events.c */
int shm_next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event);

static inline struct shm_reader
shm_link_reader(const struct shm_link *link, enum shm_stream stream)
{
	return shm_reader_make(shm_link_ring(link, shm_link_peer_side(link), stream),
			       link->ring_size);
}

static inline struct shm_writer
shm_link_writer(const struct shm_link *link, enum shm_stream stream)
{
	return shm_writer_make(shm_link_ring(link, link->side, stream), link->ring_size);
}

/* Tells the peer which of its shares are mapped, if the rings' places are known yet. */
void shm_link_tell_mapped(const struct shm_link *link);

#endif
