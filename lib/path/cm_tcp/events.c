/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up over TCP: what the sockets have to say, turned into the contract's events. */
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "cm_tcp.h"

#define MAX_STEPS 256 /* in one call; event_fd stays readable if there is more */

/* Sends the request, or TLS's hello, if TCP's handshake is over. Returns a positive errno, or 0. */
static int
ask(struct cm_tcp_id *id)
{
	/* The hello cannot be made twice, so an empty send first asks whether it could go. */
	size_t length = id->is_in_tls ? 0 : id->length;
	ssize_t sent = send(id->fd, id->bytes, length, MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN ? 0 : errno;
	if ((size_t)sent < length)
		return ENOBUFS;
	id->length -= length;
	id->state = id->is_in_tls ? CM_TCP_PROVING : CM_TCP_ASKING;
	cm_tcp_learn_local(id, id->fd);
	if (id->is_in_tls)
		cm_tcp_tls_hello(id);
	return -cm_tcp_watch(id, EPOLL_CTL_MOD, EPOLLIN);
}

int
cm_tcp_dial(struct cm_tcp_id *id, unsigned int key)
{
	int rc;

	id->fd = socket(id->peer.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (id->fd < 0)
		return cm_tcp_fail(errno, "open a socket");
	rc = cm_tcp_watch(id, EPOLL_CTL_ADD, EPOLLOUT);
	if (rc == 0 && id->base.dev->env.tls != NULL)
		rc = cm_tcp_tls_begin(id, key);
	if (rc < 0) {
		cm_tcp_hang_up(id);
		return rc;
	}
	id->state = CM_TCP_DIALLING;
	if (connect(id->fd, (struct sockaddr *)&id->peer, sizeof(id->peer)) < 0 &&
	    errno != EINPROGRESS)
		id->dial_error = errno;
	else
		id->dial_error = ask(id);
	if (id->dial_error != 0) {
		cm_tcp_hang_up(id);
		cm_tcp_make_due(id);
	}
	return 0;
}

static void
end(struct cm_tcp_id *id, struct rdmsg_dev_event *event)
{
	*event = (struct rdmsg_dev_event){.type = RDMSG_DEV_DISCONNECTED, .id = &id->base};
	cm_tcp_hang_up(id);
}

static void
report_failed_dial(struct cm_tcp_id *id, int error, struct rdmsg_dev_event *event)
{
	char peer[RDMSG_ADDRESS_SIZE];

	end(id, event);
	if (error == ECONNREFUSED) {
		cm_report_no_listener((struct sockaddr *)&id->peer, id->cm->user->no_listener,
				      event);
		return;
	}
	rdmsg_ip_format((struct sockaddr *)&id->peer, peer);
	if (cm_is_shortage(error))
		cm_tcp_fail(error, "dial over TCP");
	else
		rdmsg_error_set(
			error,
			"TCP could not connect to %s (%s): check that the host is up, and that no "
			"firewall closes the port.",
			peer, strerror(error));
	cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
}

static bool
finish_dialling(struct cm_tcp_id *id, struct rdmsg_dev_event *event)
{
	int error = ask(id);

	if (error != 0)
		report_failed_dial(id, error, event);
	return error != 0;
}

static int
fail_refused(const struct cm_tcp_id *id, uint8_t refusal)
{
	switch (refusal) {
	case CM_TCP_NO_GID:
		return rdmsg_fail(ECONNREFUSED,
				  "The peer has no routable RoCE v2 GID of this end's IP version: "
				  "give its interface such an address, or both ends a gid=.");
	case CM_TCP_OTHER_NETWORK:
		return rdmsg_fail(ECONNREFUSED,
				  "The peer is on another kind of RDMA network, which its log "
				  "names: change dev=, port= or gid= at one end.");
	case CM_TCP_NO_PARTITION:
		return rdmsg_fail(
			ECONNREFUSED,
			"The peer shares no InfiniBand partition with this end in which one "
			"is a full member: see the subnet manager, and pkey= at both ends.");
	case CM_TCP_OTHER_TRANSPORT:
		return cm_tcp_fail_other_transport(id);
	case CM_TCP_ONE_KEY:
		return cm_fail_one_key(false);
	case CM_TCP_TOO_SLOW:
		return rdmsg_fail(ETIMEDOUT,
				  "The peer stopped waiting for this end's request: dial again.");
	case CM_TCP_NO_DESCRIPTOR:
		return rdmsg_fail(ECONNREFUSED,
				  "The peer is out of file descriptors: raise its 'ulimit -n'.");
	default:
		return rdmsg_fail(ECONNREFUSED,
				  "The peer refused the set-up, with reason %u: see its log.",
				  refusal);
	}
}

static int
fail_out_of_turn(void)
{
	return rdmsg_fail(EPROTO, "The peer sent a set-up message out of turn: check that it is an "
				  "rdmsg program.");
}

static int
take_answer(struct cm_tcp_id *id, const struct cm_tcp_message *answer,
	    struct rdmsg_dev_event *event)
{
	const struct cm_tcp_user *user = id->cm->user;
	int rc;

	switch (answer->kind) {
	case CM_TCP_ACCEPT:
		rc = cm_tcp_check_transport(id, &answer->offer);
		if (rc == 0 && user->check_network != NULL)
			rc = user->check_network(&id->source.offer, &answer->offer);
		if (rc < 0)
			return rc;
		/* Whatever follows is for the path. */
		if (user->is_stream)
			cm_tcp_watch(id, EPOLL_CTL_MOD, EPOLLRDHUP);
		id->state = CM_TCP_ANSWERED;
		cm_tcp_describe(id, RDMSG_DEV_RESPONSE, answer, event);
		if (id->is_in_tls)
			cm_tcp_tls_end(id);
		return 0;
	case CM_TCP_REJECT:
		cm_tcp_hang_up(id);
		cm_tcp_describe(id, RDMSG_DEV_REJECTED, answer, event);
		return 0;
	case CM_TCP_REFUSE:
		return fail_refused(id, answer->refusal);
	default:
		return fail_out_of_turn();
	}
}

static int
take_message(struct cm_tcp_id *id, const struct cm_tcp_message *message,
	     struct rdmsg_dev_event *event)
{
	if (id->state == CM_TCP_ASKING)
		return take_answer(id, message, event);
	if (id->state != CM_TCP_ACCEPTED || message->kind != CM_TCP_READY)
		return fail_out_of_turn();
	id->state = CM_TCP_ESTABLISHED;
	cm_tcp_describe(id, RDMSG_DEV_ESTABLISHED, NULL, event);
	return 0;
}

static bool
hear_peer(struct cm_tcp_id *id, struct rdmsg_dev_event *event)
{
	bool asking = id->state == CM_TCP_ASKING;
	struct cm_tcp_message message;
	int rc = cm_tcp_receive(id, &message);

	if (rc == 0)
		rc = take_message(id, &message, event);
	if (rc == 0 || rc == -EAGAIN)
		return rc == 0;
	end(id, event);
	if (asking && rc == -EPIPE)
		rdmsg_error_set(ECONNRESET,
				"The peer hung up without answering: check that an "
				"rdmsg program with the same driver still listens there.");
	if (asking || rc != -EPIPE)
		cm_report_failure(event, asking ? RDMSG_DEV_UNREACHABLE : RDMSG_DEV_DISCONNECTED);
	return true;
}

/* A key that the listener lacks costs a socket, and the next key gets another. */
static bool
continue_tls(struct cm_tcp_id *id, struct rdmsg_dev_event *event)
{
	int rc = cm_tcp_tls_handshake(id);

	if (rc == 0) {
		cm_tcp_tls_send(id, id->bytes, id->length, false);
		id->length = 0;
		id->state = CM_TCP_ASKING;
	} else if (rc == -EKEYREJECTED && cm_has_next_key(id->base.dev, id->tls, id->psk)) {
		cm_tcp_hang_up(id);
		cm_tcp_close_socket(id);
		rc = cm_tcp_dial(id, tls_key(id->tls) + 1);
	}
	if (rc == 0 || rc == -EAGAIN)
		return false;
	end(id, event);
	if (rc == -EPIPE)
		rdmsg_error_set(ECONNRESET,
				"The peer hung up within TLS's handshake: check that an rdmsg "
				"program still listens there, and that its release has psk_file.");
	cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
	return true;
}

/* The path may have come up by now, and then reads the peer's final frames itself. */
static bool
hear_hang_up(struct cm_tcp_id *id, struct rdmsg_dev_event *event)
{
	cm_tcp_unwatch(id);
	if (recv(id->fd, &(char){0}, 1, MSG_PEEK) > 0)
		return false;
	end(id, event);
	return true;
}

static bool
serve_socket(struct cm_tcp_id *id, struct rdmsg_dev_event *event)
{
	switch (id->state) {
	case CM_TCP_LISTENING:
		return cm_tcp_take_client(id, event);
	case CM_TCP_GREETING:
		return cm_tcp_hear_greeting(id, event);
	case CM_TCP_DIALLING:
		return finish_dialling(id, event);
	case CM_TCP_PROVING:
		return continue_tls(id, event);
	case CM_TCP_ANSWERED:
		return (id->cm->user->is_stream ? hear_hang_up : hear_peer)(id, event);
	default:
		return hear_peer(id, event);
	}
}

static bool
take_due(struct cm_tcp *cm, struct rdmsg_dev_event *event)
{
	struct cm_tcp_id *id = TAILQ_FIRST(&cm->due);
	eventfd_t count;

	if (id != NULL && id->state == CM_TCP_GREETING)
		return cm_tcp_hear_greeting(id, event);
	if (id != NULL) {
		cm_tcp_move(id, &cm->others);
		if (id->dial_error != 0)
			report_failed_dial(id, id->dial_error, event);
		else
			cm_tcp_describe(id, RDMSG_DEV_RESOLVED, NULL, event);
	}
	if (TAILQ_EMPTY(&cm->due))
		eventfd_read(cm->due_fd, &count);
	return id != NULL;
}

/* One source at a time, since serving it may free another. The kernel takes them in turn. */
int
cm_tcp_next_event(struct cm_tcp *cm, struct rdmsg_dev_event *event)
{
	bool found = false;

	for (unsigned int step = 0; step < MAX_STEPS && !found; step++) {
		struct epoll_event source;

		/* The device's own events have no pointer, and the next call starts with them. */
		if (epoll_wait(cm->dev->event_fd, &source, 1, 0) != 1 || source.data.ptr == NULL)
			break;
		if (source.data.ptr == &cm->due_fd)
			found = take_due(cm, event);
		else if (source.data.ptr == &cm->timer_fd)
			found = cm_tcp_tick(cm, event);
		else
			found = serve_socket(source.data.ptr, event);
	}
	return found;
}
