/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager's events: what peers, workers and the timer have to say. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "area.h"
#include "arena.h"
#include "borrow.h"
#include "mappings.h"
#include "memory.h"

#define MAX_STEPS 256 /* in one call; event_fd stays readable if there is more */
#define MAX_MESSAGES 3 /* that a sound peer ever sends, beside WAKEs and those about memory */
#define MAX_GREETING 64 /* clients of one listener that have yet to speak */
#define GREETING_NS (5 * RDMSG_SECOND)
#define CROWDED_GREETING_NS (250 * RDMSG_MILLISECOND)
#define WARNING_NS (10 * RDMSG_SECOND)

/* Logs the thread's sentence, for failures that have no cm_id to be reported on. */
static void
warn(const struct shm_link *link)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);
	uint64_t now = shm_dev_now(dev);

	if (now < dev->next_warning_ns)
		return;
	dev->next_warning_ns = now + WARNING_NS;
	SHM_LOG(WARNING, "The listener \"%s\" could not take a client. %s", link->name,
		rdmsg_error_text());
}

static void
refuse(struct shm_link *link, int error)
{
	struct shm_message message = {.type = SHM_MESSAGE_REFUSE, .error = error};

	warn(link);
	shm_link_send(link, &message, NULL, 0);
	shm_link_free(link);
}

/* Clients stay in the kernel's backlog until the timer finds room for them. */
static void
pause_listener(struct shm_link *listener)
{
	shm_link_watch(listener, false);
	shm_link_wait(listener, true);
}

static void
take_client(struct shm_link *listener)
{
	struct shm_link *link;
	int fd, rc;

	if (listener->greeting_count >= MAX_GREETING) {
		pause_listener(listener);
		return;
	}
	fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED))
		return;
	link = fd < 0 ? NULL
		      : shm_link_create(shm_dev_of(listener->base.dev), SHM_LINK_GREETING,
					listener->name);
	if (link == NULL) {
		shm_fail_system(errno, "accept");
		warn(listener);
		pause_listener(listener);
		if (fd >= 0)
			close(fd);
		return;
	}
	link->fd = fd;
	link->listener = listener;
	listener->greeting_count++;
	rc = shm_link_admit(link);
	if (rc == 0)
		rc = shm_link_watch(link, true);
	if (rc < 0)
		refuse(link, -rc);
	else
		shm_link_wait(link, true);
}

static void
tick(struct shm_dev *dev)
{
	struct shm_link *link, *next;
	uint64_t now = shm_dev_now(dev);
	const struct shm_link *stuck = NULL;
	uint64_t expiries;

	if (read(dev->timer_fd, &expiries, sizeof(expiries)) < 0)
		return;
	dev->timer_armed = false;
	for (link = TAILQ_FIRST(&dev->waiting); link != NULL; link = next) {
		next = TAILQ_NEXT(link, waiting_entry);
		if (link->state == SHM_LINK_LISTENING) {
			shm_link_wait(link, shm_link_watch(link, true) < 0);
		} else if (link->state == SHM_LINK_GREETING) {
			bool crowded = link->listener->greeting_count >= MAX_GREETING;
			char byte;

			/* One that has spoken is only waiting for this thread. */
			if (now - link->since_ns >= (crowded ? CROWDED_GREETING_NS : GREETING_NS) &&
			    recv(link->fd, &byte, 1, MSG_PEEK) <= 0)
				shm_link_free(link);
		} else if (stuck == NULL || stuck->state != link->state ||
			   strcmp(stuck->name, link->name) != 0) {
			/* Those behind one that is stuck would meet the same obstacle. */
			if (!shm_cm_advance(link))
				stuck = link;
		}
	}
	if (!TAILQ_EMPTY(&dev->waiting))
		shm_timer_arm(dev);
}

static void
describe(struct shm_link *link, enum rdmsg_dev_event_type type, struct rdmsg_dev_event *event)
{
	bool dialler = link->side == SHM_DIALLER;

	*event = (struct rdmsg_dev_event){.type = type, .id = &link->base};
	if (type == RDMSG_DEV_REQUEST || type == RDMSG_DEV_RESPONSE)
		event->path.driver_data[0] = (uintptr_t)link;
	memcpy(dialler ? event->peer : event->local, link->name, RDMSG_ADDRESS_SIZE);
	snprintf(dialler ? event->local : event->peer, RDMSG_ADDRESS_SIZE, "pid:%d",
		 dialler ? getpid() : link->peer_pid);
}

static int
report(struct shm_link *link, enum shm_link_state state, enum rdmsg_dev_event_type type,
       const struct shm_message *message, struct rdmsg_dev_event *event)
{
	link->state = state;
	describe(link, type, event);
	event->data_length = message->data_length;
	memcpy(event->data, message->data, message->data_length);
	return 1;
}

static int
fail_protocol(void)
{
	return rdmsg_fail(EPROTO, "The peer broke the shm set-up protocol: check that it is an "
				  "rdmsg program.");
}

/* Takes in what CONNECT or ACCEPT says of the peer's end. */
static int
learn_peer(struct shm_link *link, const struct shm_message *message, const int *fds)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);
	bool dialler = link->side == SHM_DIALLER;
	int rc;

	if (fds[0] < 0 || (fds[1] < 0) != dialler || message->end.group >= SHM_MAX_GROUPS ||
	    message->end.path >= SHM_MAX_PATHS || message->end.window - 1 >= SHM_MAX_WINDOW ||
	    message->end.slots % SHM_WORD_SLOTS != 0 || !rte_is_power_of_2(message->ring_size) ||
	    message->ring_size < SHM_MIN_RING ||
	    (dialler ? message->ring_size > link->ring_size
		     : message->data_length > RDMSG_CM_CONNECT_DATA))
		return fail_protocol();
	link->ring_size = RTE_MIN(message->ring_size, dev->options.ring_size);
	link->peer = message->end;
	if (!dialler) {
		link->rings_size = shm_rings_size(link->ring_size);
		rc = shm_memory_map(fds[1], link->rings_size, &link->rings);
		if (rc < 0)
			return rc;
	}
	/* Takes the first page faults here, to spare the lcore. */
	for (enum shm_side side = SHM_DIALLER; side <= SHM_LISTENER; side++)
		__atomic_fetch_or(&shm_link_ring(link, side, SHM_MESSAGES)->flags, 0,
				  __ATOMIC_RELAXED);
	return shm_peer_bells_get(dev, fds[0], &link->peer_bells);
}

static int
fail_refused(uint32_t error)
{
	switch (error) {
	case EACCES:
		return rdmsg_fail(EACCES, "The listener does not admit this user: run both as one "
					  "user, or give both admit=group or admit=any.");
	case EOVERFLOW:
		return rdmsg_fail(EACCES,
				  "The listener's user namespace cannot tell this user from "
				  "others: run the listener under another id, or give it "
				  "admit=any.");
	case EMFILE:
		return rdmsg_fail(EMFILE, "The listener is out of file descriptors: raise its "
					  "\"ulimit -n\".");
	default:
		return rdmsg_fail(ECONNABORTED,
				  "The listener could not set the connection up: see its log.");
	}
}

static int
fail_left(void)
{
	return rdmsg_fail(ECONNRESET,
			  "The listener went away without answering: check that it is running.");
}

static bool
awaits_answer(const struct shm_link *link)
{
	return link->state == SHM_LINK_CONNECTING || link->state == SHM_LINK_CONNECTED;
}

/* Those that a connection sends any number of. Returns false for one that is out of turn. */
static bool
handle_memory_message(struct shm_link *link, const struct shm_message *message, int fd)
{
	struct shm_grant grant;

	memcpy(&grant, message->data, sizeof(grant));
	switch (message->type) {
	case SHM_MESSAGE_SHARE:
		return shm_borrow_consider(link, fd);
	case SHM_MESSAGE_ARENA:
		return link->peer_bells != NULL && shm_arena_consider(link, fd);
	case SHM_MESSAGE_ASK:
		return link->peer_bells != NULL && shm_area_answer(link, grant);
	case SHM_MESSAGE_GRANT:
		return shm_mappings_take_grant(link, &grant, fd);
	default:
		return false;
	}
}

/* Returns 1 with an event, 0 without, or a failure that ends the link. */
static int
handle_message(struct shm_link *link, const struct shm_message *message, const int *fds,
	       struct rdmsg_dev_event *event)
{
	int rc;

	if (message->type == SHM_MESSAGE_WAKE && link->peer_bells != NULL) {
		shm_link_wake(link, false);
		return 0;
	}
	if (message->type >= SHM_MESSAGE_SHARE && link->rings != NULL) {
		if (!handle_memory_message(link, message, fds[0]))
			return fail_protocol();
		shm_link_tell_mapped(link);
		return 0;
	}
	if (++link->messages > MAX_MESSAGES)
		return fail_protocol();
	if (link->state == SHM_LINK_ENDED)
		return 0;
	switch (message->type) {
	case SHM_MESSAGE_CONNECT:
		rc = link->state == SHM_LINK_GREETING ? learn_peer(link, message, fds)
						      : fail_protocol();
		if (rc < 0)
			return rc;
		report(link, SHM_LINK_REQUESTED, RDMSG_DEV_REQUEST, message, event);
		event->listener = &link->listener->base;
		shm_link_end_greeting(link);
		return 1;
	case SHM_MESSAGE_ACCEPT:
		rc = link->state == SHM_LINK_CONNECTED ? learn_peer(link, message, fds)
						       : fail_protocol();
		if (rc < 0)
			return rc;
		shm_link_tell_mapped(link);
		return report(link, SHM_LINK_RESPONDED, RDMSG_DEV_RESPONSE, message, event);
	case SHM_MESSAGE_REJECT:
		if (link->state != SHM_LINK_CONNECTED)
			return fail_protocol();
		shm_link_hang_up(link);
		return report(link, SHM_LINK_ENDED, RDMSG_DEV_REJECTED, message, event);
	case SHM_MESSAGE_REFUSE:
		return awaits_answer(link) ? fail_refused(message->error) : fail_protocol();
	case SHM_MESSAGE_ESTABLISH:
		if (link->state != SHM_LINK_ACCEPTED)
			return fail_protocol();
		return report(link, SHM_LINK_ESTABLISHED, RDMSG_DEV_ESTABLISHED, message, event);
	case SHM_MESSAGE_DISCONNECT:
		if (link->state == SHM_LINK_GREETING || awaits_answer(link))
			return -EPIPE;
		shm_link_wait(link, false);
		return report(link, SHM_LINK_ENDED, RDMSG_DEV_DISCONNECTED, message, event);
	default:
		return fail_protocol();
	}
}

static int
read_socket(struct shm_link *link, struct rdmsg_dev_event *event)
{
	struct shm_message message;
	int fds[SHM_MAX_FDS];
	int rc = shm_link_receive(link, &message, fds);

	if (rc == 0)
		rc = handle_message(link, &message, fds, event);
	for (unsigned int i = 0; i < SHM_MAX_FDS; i++)
		if (fds[i] >= 0)
			close(fds[i]);
	if (rc >= 0 || rc == -EAGAIN)
		return rc > 0;

	if (link->state == SHM_LINK_GREETING) {
		if (rc == -EPIPE)
			shm_link_free(link);
		else
			refuse(link, -rc);
		return 0;
	}
	if (awaits_answer(link))
		shm_link_end(link, RDMSG_DEV_UNREACHABLE, rc == -EPIPE ? -fail_left() : -rc);
	else
		shm_link_end(link, RDMSG_DEV_DISCONNECTED, rc == -EPIPE ? 0 : -rc);
	shm_link_hang_up(link);
	return 0;
}

static int
take_ready(struct shm_link *link, struct rdmsg_dev_event *event)
{
	shm_link_set_ready(link, false);
	describe(link, link->ready_type, event);
	event->error = link->ready_error;
	memcpy(event->detail, link->ready_detail, sizeof(event->detail));
	return 1;
}

static void
run_cmds(struct shm_dev *dev)
{
	struct shm_link *link = dev->cmd_batch;
	uint32_t cmds;

	/* The worker may push it again once it has none. */
	dev->cmd_batch = link->next_cmd;
	cmds = __atomic_exchange_n(&link->cmds, 0, __ATOMIC_ACQ_REL);
	if (cmds & SHM_CMD_ARENA)
		shm_arena_offer(link);
	if (cmds & SHM_CMD_ROOM)
		shm_arena_retry(link);
	if (cmds & SHM_CMD_MAP)
		shm_mappings_ask(link);
	if (!(cmds & SHM_CMD_DETACH))
		return;
	if (link->released)
		shm_link_free(link);
	else
		__atomic_store_n(&link->attached, false, __ATOMIC_RELEASE);
}

/* The wake-up is cleared only once both lists are empty, so event_fd never hides their work. */
static void
wake(struct shm_dev *dev)
{
	eventfd_t count;

	if (__atomic_load_n(&dev->cmds, __ATOMIC_RELAXED) != NULL) {
		dev->cmd_batch = __atomic_exchange_n(&dev->cmds, NULL, __ATOMIC_ACQUIRE);
		return;
	}
	eventfd_read(dev->wake_fd, &count);
	if (__atomic_load_n(&dev->cmds, __ATOMIC_SEQ_CST) != NULL)
		eventfd_write(dev->wake_fd, 1);
}

int
shm_next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event)
{
	struct shm_dev *dev = shm_dev_of(base);
	int found = 0;

	for (unsigned int step = 0; step < MAX_STEPS && found == 0; step++) {
		struct epoll_event source;

		if (!TAILQ_EMPTY(&dev->ready))
			found = take_ready(TAILQ_FIRST(&dev->ready), event);
		else if (dev->cmd_batch != NULL)
			run_cmds(dev);
		else if (epoll_wait(base->event_fd, &source, 1, 0) != 1)
			break;
		else if (source.data.ptr == &dev->wake_fd)
			wake(dev);
		else if (source.data.ptr == &dev->timer_fd)
			tick(dev);
		else if (shm_link_of(source.data.ptr)->state == SHM_LINK_LISTENING)
			take_client(source.data.ptr);
		else
			found = read_socket(source.data.ptr, event);
	}
	return found;
}
