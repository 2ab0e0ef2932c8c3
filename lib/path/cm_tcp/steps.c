/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up over TCP: the steps that this end takes. */
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cm_tcp.h"

static struct cm_tcp_id *
id_of(struct rdmsg_cm_id *base)
{
	return container_of(base, struct cm_tcp_id, base);
}

/*
 * Connecting a datagram socket asks the routing table and sends nothing. TCP is left until there is
 * a request to send, so that the listener never waits for this end to make its QP.
 */
static int
find_local_address(struct cm_tcp_id *id, const char *address)
{
	int fd = socket(id->peer.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int error = 0;

	if (fd < 0 && errno != EAFNOSUPPORT)
		return cm_tcp_fail(errno, "open a socket");
	if (fd < 0 || connect(fd, (struct sockaddr *)&id->peer, sizeof(id->peer)) < 0)
		error = errno;
	else
		cm_tcp_learn_local(id, fd);
	if (fd >= 0)
		close(fd);
	if (cm_is_shortage(error))
		return cm_tcp_fail(error, "find a route");
	if (error != 0)
		return rdmsg_fail(
			error,
			"This host has no route to %s (%s): check the address against 'ip "
			"route', and give a link-local one its %%ZONE.",
			address, strerror(error));
	/* That port was not TCP's. Both families keep it in the same place. */
	((struct sockaddr_in *)&id->local)->sin_port = 0;
	return 0;
}

int
cm_tcp_resolve(struct cm_tcp *cm, const char *address, struct rdmsg_cm_id **resolving)
{
	struct cm_tcp_id *id = cm_tcp_create(cm, CM_TCP_RESOLVED);
	int rc;

	if (id == NULL)
		return cm_tcp_fail(ENOMEM, "dial");
	rc = rdmsg_ip_parse(address, false, &id->peer);
	if (rc == 0)
		rc = find_local_address(id, address);
	if (rc == 0)
		rc = cm->user->find_source(id, NULL);
	if (rc < 0) {
		cm_tcp_free(id);
		return rc;
	}
	cm_tcp_make_due(id);
	*resolving = &id->base;
	return 0;
}

/* An id that has ended passes: the caller has an event that says so, or will have. */
static int
check_step(const struct cm_tcp_id *id, enum cm_tcp_state expected, size_t length, size_t limit)
{
	if (id->state != expected && id->state != CM_TCP_ENDED)
		return rdmsg_fail(EINVAL, "That step of connection set-up is out of order: wait "
					  "for the event that comes before it.");
	return cm_check_data_length(length, limit);
}

static struct cm_tcp_message
compose(const struct cm_tcp_id *id, enum cm_tcp_kind kind, const struct rdmsg_endpoint *endpoint,
	const void *data, size_t length)
{
	struct cm_tcp_message message = {id->source.offer, kind, .data_length = length};

	if (endpoint != NULL && id->cm->user->is_stream)
		message.offer.window = endpoint->driver_data[0];
	else if (endpoint != NULL)
		message.offer.qp_num = endpoint->qp_num;
	if (length != 0)
		memcpy(message.data, data, length);
	return message;
}

static int
cm_connect(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	   size_t length)
{
	struct cm_tcp_id *id = id_of(base);
	int rc = check_step(id, CM_TCP_RESOLVED, length, RDMSG_CM_CONNECT_DATA);
	struct cm_tcp_message request;

	if (rc < 0 || id->state == CM_TCP_ENDED)
		return rc;
	request = compose(id, CM_TCP_REQUEST, endpoint, data, length);
	id->length = cm_tcp_encode(&request, id->bytes);
	id->psk = endpoint->psk;
	return cm_tcp_dial(id, cm_first_key(id->psk));
}

static int
reply(struct cm_tcp_id *id, enum cm_tcp_kind kind, const struct rdmsg_endpoint *endpoint,
      const void *data, size_t length)
{
	int rc = check_step(id, kind == CM_TCP_READY ? CM_TCP_ANSWERED : CM_TCP_ASKED, length,
			    RDMSG_CM_REPLY_DATA);
	struct cm_tcp_message message;

	if (rc < 0 || id->state == CM_TCP_ENDED)
		return rc;
	message = compose(id, kind, endpoint, data, length);
	/* A stream's first frame says that it is ready, and may have left already. */
	if (kind != CM_TCP_READY || !id->cm->user->is_stream)
		cm_tcp_send(id, &message);
	if (kind == CM_TCP_REJECT) {
		cm_tcp_hang_up(id);
	} else if (id->cm->user->is_stream) {
		cm_tcp_unwatch(id);
		cm_tcp_close_socket(id);
	} else {
		id->state = kind == CM_TCP_READY ? CM_TCP_ESTABLISHED : CM_TCP_ACCEPTED;
	}
	return 0;
}

static int
cm_accept(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	  size_t length)
{
	return reply(id_of(base), CM_TCP_ACCEPT, endpoint, data, length);
}

static int
cm_reject(struct rdmsg_cm_id *base, const void *data, size_t length)
{
	return reply(id_of(base), CM_TCP_REJECT, NULL, data, length);
}

static int
cm_establish(struct rdmsg_cm_id *base)
{
	return reply(id_of(base), CM_TCP_READY, NULL, NULL, 0);
}

static void
cm_release(struct rdmsg_cm_id *base)
{
	struct cm_tcp_id *id = id_of(base);

	if (id->state == CM_TCP_LISTENING)
		cm_tcp_drop_greeting_children(id);
	cm_tcp_free(id);
}

/* Takes what the call that made the descriptor returned. Its events point to where it is kept. */
static int
keep_descriptor(const struct rdmsg_dev *dev, int fd, int *kept)
{
	struct epoll_event readable = {.events = EPOLLIN, .data.ptr = kept};

	*kept = fd;
	if (fd < 0 || epoll_ctl(dev->event_fd, EPOLL_CTL_ADD, fd, &readable) < 0)
		return cm_tcp_fail(errno, "start set-up over TCP");
	return 0;
}

int
cm_tcp_open(struct cm_tcp *cm, struct rdmsg_dev *dev, const struct cm_tcp_user *user,
	    struct rdmsg_dev_ops *ops)
{
	int rc;

	*cm = (struct cm_tcp){dev, user, .timer_fd = -1};
	TAILQ_INIT(&cm->due);
	TAILQ_INIT(&cm->greeting);
	TAILQ_INIT(&cm->proving);
	TAILQ_INIT(&cm->paused);
	TAILQ_INIT(&cm->others);
	dev->speaks_tls = true;
	ops->cm_connect = cm_connect;
	ops->cm_accept = cm_accept;
	ops->cm_reject = cm_reject;
	ops->cm_establish = cm_establish;
	ops->cm_release = cm_release;
	rc = keep_descriptor(dev, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), &cm->due_fd);
	if (rc < 0)
		return rc;
	return keep_descriptor(dev, timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
			       &cm->timer_fd);
}

void
cm_tcp_close(struct cm_tcp *cm)
{
	struct cm_tcp_queue *queues[] = {&cm->due, &cm->greeting, &cm->proving, &cm->paused,
					 &cm->others};

	for (unsigned int i = 0; i < RTE_DIM(queues); i++)
		while (!TAILQ_EMPTY(queues[i]))
			cm_tcp_free(TAILQ_FIRST(queues[i]));
	if (cm->due_fd >= 0)
		close(cm->due_fd);
	if (cm->timer_fd >= 0)
		close(cm->timer_fd);
}
