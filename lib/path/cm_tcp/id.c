/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up over TCP: one id, and the messages on its socket. */
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "cm_tcp.h"

int
cm_tcp_fail(int error, const char *action)
{
	const char *remedy = "check the process's limits and sandbox";

	if (error == EMFILE || error == ENFILE)
		remedy = "raise the limit on open files with 'ulimit -n'";
	else if (cm_is_shortage(error))
		remedy = "free some memory, raise 'ulimit -v', or use fewer connections";
	return rdmsg_fail(error, "Cannot %s (%s): %s.", action, strerror(error), remedy);
}

struct cm_tcp_id *
cm_tcp_create(struct cm_tcp *cm, enum cm_tcp_state state)
{
	struct cm_tcp_id *id = calloc(1, sizeof(*id));

	if (id == NULL)
		return NULL;
	id->base.dev = cm->dev;
	id->cm = cm;
	id->state = state;
	id->fd = -1;
	cm_tcp_move(id, &cm->others);
	return id;
}

void
cm_tcp_move(struct cm_tcp_id *id, struct cm_tcp_queue *queue)
{
	struct cm_tcp *cm = id->cm;

	cm->greeting_count += (queue == &cm->greeting) - (id->queue == &cm->greeting);
	cm->proving_count += (queue == &cm->proving) - (id->queue == &cm->proving);
	if (id->queue != NULL)
		TAILQ_REMOVE(id->queue, id, entry);
	id->queue = queue;
	if (queue != NULL)
		TAILQ_INSERT_TAIL(queue, id, entry);
}

void
cm_tcp_make_due(struct cm_tcp_id *id)
{
	cm_tcp_move(id, &id->cm->due);
	eventfd_write(id->cm->due_fd, 1);
}

void
cm_tcp_unwatch(struct cm_tcp_id *id)
{
	epoll_ctl(id->base.dev->event_fd, EPOLL_CTL_DEL, id->fd, NULL);
}

void
cm_tcp_close_socket(struct cm_tcp_id *id)
{
	if (id->fd >= 0)
		close(id->fd);
	id->fd = -1;
	id->state = CM_TCP_ENDED;
}

/* A forked child may hold the socket too, so closing alone would neither end nor unwatch it. */
void
cm_tcp_hang_up(struct cm_tcp_id *id)
{
	if (id->fd >= 0) {
		cm_tcp_unwatch(id);
		if (!cm_share_leave(&id->share))
			shutdown(id->fd, SHUT_RDWR);
	}
	id->state = CM_TCP_ENDED;
	/* A stream's route names the descriptor, and is good until the id is released. */
	if (!id->cm->user->is_stream)
		cm_tcp_close_socket(id);
}

void
cm_tcp_free(struct cm_tcp_id *id)
{
	cm_tcp_hang_up(id);
	cm_tcp_close_socket(id);
	cm_tcp_move(id, NULL);
	tls_release(id->tls);
	free(id);
}

int
cm_tcp_fail_other_transport(const struct cm_tcp_id *id)
{
	bool is_stream = id->cm->user->is_stream;

	return rdmsg_fail(ECONNREFUSED,
			  "The peer uses %s and this end %s, so they have no transport in common: "
			  "give both the same driver.",
			  is_stream ? "RDMA" : "tcp", is_stream ? "tcp" : "RDMA");
}

int
cm_tcp_check_transport(const struct cm_tcp_id *id, const struct cm_tcp_offer *peer)
{
	return (peer->network == CM_TCP_STREAM) == id->cm->user->is_stream
		       ? 0
		       : cm_tcp_fail_other_transport(id);
}

int
cm_tcp_watch(struct cm_tcp_id *id, int operation, uint32_t events)
{
	struct epoll_event interest = {.events = events, .data.ptr = id};

	if (epoll_ctl(id->base.dev->event_fd, operation, id->fd, &interest) < 0)
		return cm_tcp_fail(errno, "have a socket watched");
	return 0;
}

void
cm_tcp_learn_local(struct cm_tcp_id *id, int fd)
{
	socklen_t size = sizeof(id->local);

	getsockname(fd, (struct sockaddr *)&id->local, &size);
}

/* All that an end ever sends fits the smallest socket buffer, so there is nothing to wait for. */
void
cm_tcp_send(struct cm_tcp_id *id, const struct cm_tcp_message *message)
{
	uint8_t bytes[CM_TCP_MAX_MESSAGE];
	size_t length = cm_tcp_encode(message, bytes);

	/* To a client that has no key, the refusal goes in the clear. */
	if (id->is_in_tls && tls_is_proven(id->tls))
		cm_tcp_tls_send(id, bytes, length, message->kind == CM_TCP_ACCEPT);
	else if (send(id->fd, bytes, length, MSG_NOSIGNAL) != (ssize_t)length)
		shutdown(id->fd, SHUT_RDWR);
}

static int
read_more(struct cm_tcp_id *id, size_t size)
{
	ssize_t got;

	if (id->is_in_tls)
		return cm_tcp_tls_read(id, id->bytes + id->length, size);
	got = recv(id->fd, id->bytes + id->length, size, 0);
	if (got > 0)
		return (int)got;
	return got < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
}

int
cm_tcp_receive(struct cm_tcp_id *id, struct cm_tcp_message *message)
{
	int missing;

	while ((missing = cm_tcp_decode(id->bytes, id->length, message)) > 0) {
		int got = read_more(id, missing);

		if (got < 0)
			return got;
		id->length += got;
	}
	id->length = 0;
	return missing;
}

void
cm_tcp_describe(struct cm_tcp_id *id, enum rdmsg_dev_event_type type,
		const struct cm_tcp_message *message, struct rdmsg_dev_event *event)
{
	bool has_offer = type == RDMSG_DEV_REQUEST || type == RDMSG_DEV_RESPONSE;

	*event = (struct rdmsg_dev_event){.type = type, .id = &id->base};
	id->cm->user->make_route(id, has_offer ? &message->offer : NULL, &event->path);
	if (has_offer && id->tls != NULL)
		cm_report_proof(id->tls, id->base.dev->env.encrypts, event);
	rdmsg_ip_format((struct sockaddr *)&id->local, event->local);
	rdmsg_ip_format((struct sockaddr *)&id->peer, event->peer);
	if (message != NULL) {
		event->data_length = message->data_length;
		memcpy(event->data, message->data, message->data_length);
	}
}
