/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Set-up over TCP: a listener, and its clients until they have made a whole request.
 *
 * The kernel holds a client back until it has spoken, and a real one says all in one segment, so it
 * is heard as it is accepted. Only strangers and stalled clients wait in the greeting queue, whose
 * oldest makes room whenever room is needed. With a key, a real client then waits for a round trip,
 * in a queue that strangers cannot enter.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cm_tcp.h"

#define HOLD_BACK_SECONDS 3
#define TICK_NS (100 * RDMSG_MILLISECOND)
/* One that is proving gives way only after this. A full backlog then passes within 3 s. */
#define GRACE_NS (250 * RDMSG_MILLISECOND)
#define WARNING_NS (10 * RDMSG_SECOND)

static uint64_t
now_ns(const struct cm_tcp *cm)
{
	return cm->dev->env.now_ns(cm->dev->env.arg);
}

static int
fail_listen(int error, const char *address)
{
	switch (error) {
	case EADDRINUSE:
		return rdmsg_fail(error,
				  "The address %s is in use: stop what listens there ('ss -ltp' "
				  "names it), or pick another port.",
				  address);
	case EADDRNOTAVAIL:
	case EAFNOSUPPORT:
	case EINVAL:
		return rdmsg_fail(EADDRNOTAVAIL,
				  "The address %s is not one of this host's: listen on one that "
				  "'ip address' shows, with its %%ZONE if link-local, or on :PORT.",
				  address);
	case EACCES:
		return cm_fail_privileged_port(address);
	default:
		return cm_tcp_fail(error, "listen");
	}
}

static int
set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int
open_port(struct cm_tcp_id *id, const char *address)
{
	int rc = rdmsg_ip_parse(address, true, &id->local);

	if (rc < 0)
		return rc;
	id->fd = socket(id->local.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (id->fd < 0 || set_option(id->fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
	    bind(id->fd, (struct sockaddr *)&id->local, sizeof(id->local)) < 0 ||
	    listen(id->fd, SOMAXCONN) < 0)
		return fail_listen(errno, address);
	/* Without it the greeting queue does all the work. */
	set_option(id->fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, HOLD_BACK_SECONDS);
	return 0;
}

static struct cm_tcp_id *
listener_of(struct cm_share *share)
{
	return container_of(share, struct cm_tcp_id, share);
}

static int
copy_port(struct cm_tcp_id *id, const struct cm_tcp_id *sibling)
{
	id->fd = fcntl(sibling->fd, F_DUPFD_CLOEXEC, 0);
	return id->fd < 0 ? cm_tcp_fail(errno, "listen") : 0;
}

static int
start_listening(struct cm_tcp_id *id, const char *address)
{
	struct cm_share *found = cm_share_find(id->base.dev, CM_PORTS_TCP, address);
	int rc = found != NULL ? copy_port(id, listener_of(found)) : open_port(id, address);

	if (rc < 0)
		return rc;
	cm_tcp_learn_local(id, id->fd);
	cm_share_join(&id->share, found, id->base.dev, CM_PORTS_TCP, (struct sockaddr *)&id->local);
	if (id->cm->user->check_listener != NULL)
		rc = id->cm->user->check_listener(id);
	return rc < 0 ? rc : cm_tcp_watch(id, EPOLL_CTL_ADD, EPOLLIN);
}

int
cm_tcp_listen(struct cm_tcp *cm, const char *address, struct rdmsg_cm_id **listener,
	      char bound[RDMSG_ADDRESS_SIZE])
{
	struct cm_tcp_id *id = cm_tcp_create(cm, CM_TCP_LISTENING);
	int rc;

	if (id == NULL)
		return cm_tcp_fail(ENOMEM, "listen");
	rc = start_listening(id, address);
	if (rc < 0) {
		cm_tcp_free(id);
		return rc;
	}
	rdmsg_ip_format((struct sockaddr *)&id->local, bound);
	*listener = &id->base;
	return 0;
}

/* Logs the thread's sentence. Peers decide how often this is called, so few are warnings. */
static void
warn(const struct cm_tcp_id *id, const char *what, const struct sockaddr_storage *where)
{
	uint64_t now = now_ns(id->cm);
	struct cm_tcp *cm = id->cm;
	char address[RDMSG_ADDRESS_SIZE];

	rdmsg_ip_format((const struct sockaddr *)where, address);
	if (now < cm->next_warning_ns) {
		RDMSG_LOG(*cm->user->log_type, DEBUG, "%s %s. %s", what, address,
			  rdmsg_error_text());
		return;
	}
	cm->next_warning_ns = now + WARNING_NS;
	RDMSG_LOG(*cm->user->log_type, WARNING, "%s %s. %s", what, address, rdmsg_error_text());
}

static void
send_refusal(struct cm_tcp_id *id, enum cm_tcp_refusal refusal)
{
	uint8_t unread[TLS_MAX_FLIGHT];

	/* A close with bytes unread is a reset, after which a lost refusal is not sent again. */
	recv(id->fd, unread, sizeof(unread), 0);
	cm_tcp_send(id, &(struct cm_tcp_message){.kind = CM_TCP_REFUSE, .refusal = refusal});
}

static void
turn_away(struct cm_tcp_id *id, enum cm_tcp_refusal refusal)
{
	/* Within TLS's handshake, the client would take a refusal for something else. */
	if (!id->is_in_tls || tls_is_proven(id->tls))
		send_refusal(id, refusal);
	cm_tcp_free(id);
}

static bool
refuse(struct cm_tcp_id *id, enum cm_tcp_refusal refusal)
{
	warn(id, "Refused", &id->peer);
	turn_away(id, refusal);
	return false;
}

/* The oldest client in a TLS handshake, once it has had GRACE_NS for its round trip; or NULL. */
static struct cm_tcp_id *
overdue_prover(const struct cm_tcp *cm)
{
	struct cm_tcp_id *id = TAILQ_FIRST(&cm->proving);

	return id != NULL && now_ns(cm) >= id->deadline_ns - CM_TCP_GREETING_NS + GRACE_NS ? id
											   : NULL;
}

/* The client to drop when descriptors run out, or NULL. */
static struct cm_tcp_id *
next_to_evict(const struct cm_tcp *cm)
{
	return TAILQ_EMPTY(&cm->greeting) ? overdue_prover(cm) : TAILQ_FIRST(&cm->greeting);
}

/* Where libibverbs reads GIDs from sysfs, that takes a descriptor. */
static int
find_source_making_room(struct cm_tcp_id *id, const struct cm_tcp_offer *peer)
{
	int rc = id->cm->user->find_source(id, peer);

	if (rc != -EMFILE || next_to_evict(id->cm) == NULL)
		return rc;
	turn_away(next_to_evict(id->cm), CM_TCP_NO_DESCRIPTOR);
	return id->cm->user->find_source(id, peer);
}

/* A device of the right transport that cannot serve it is still the best to say why not. */
static unsigned int
rate(const struct cm_tcp_id *listener, const struct cm_tcp_id *client,
     const struct cm_tcp_offer *peer)
{
	struct cm_tcp_id trial = {{listener->base.dev}, listener->cm, .local = client->local};
	const struct cm_tcp_user *user = listener->cm->user;

	if (cm_tcp_check_transport(&trial, peer) < 0)
		return 0;
	if (user->find_source(&trial, peer) < 0 ||
	    (user->check_network != NULL && user->check_network(&trial.source.offer, peer) < 0))
		return 1;
	return 2 + trial.source.fit;
}

static struct cm_tcp_id *
choose_listener(const struct cm_tcp_id *id, const struct cm_tcp_offer *peer)
{
	const struct cm_share *own = &id->listener->share;
	struct cm_tcp_id *best = id->listener;
	unsigned int most;

	/* One that is due has been passed on already. */
	if (own->next == NULL || own->next == own || id->queue == &id->cm->due)
		return best;
	most = rate(best, id, peer);
	for (struct cm_share *other = own->next; other != own; other = other->next) {
		unsigned int rating = rate(listener_of(other), id, peer);

		if (rating > most) {
			most = rating;
			best = listener_of(other);
		}
	}
	return best;
}

/* The sibling then hears the request as if it had just arrived. */
static void
pass_on(struct cm_tcp_id *id, struct cm_tcp_id *listener, const struct cm_tcp_message *request)
{
	cm_tcp_unwatch(id);
	cm_tcp_move(id, NULL);
	id->base.dev = listener->base.dev;
	id->cm = listener->cm;
	id->listener = listener;
	id->length = cm_tcp_encode(request, id->bytes);
	cm_tcp_make_due(id);
	if (cm_tcp_watch(id, EPOLL_CTL_ADD, EPOLLIN) < 0)
		refuse(id, CM_TCP_NO_DESCRIPTOR);
}

static bool
admit(struct cm_tcp_id *id, const struct cm_tcp_message *request, struct rdmsg_dev_event *event)
{
	const struct cm_tcp_user *user = id->cm->user;
	struct cm_tcp_id *listener = choose_listener(id, &request->offer);
	int rc;

	if (listener != id->listener) {
		pass_on(id, listener, request);
		return false;
	}
	cm_tcp_move(id, &id->cm->others);
	if (cm_tcp_check_transport(id, &request->offer) < 0) {
		if (id->base.dev->env.siblings != NULL)
			rdmsg_error_set(ECONNREFUSED,
					"The peer uses %s, and no such device listens here now: "
					"add one, or see the log for why it failed.",
					user->is_stream ? "RDMA with cm=tcp" : "tcp");
		return refuse(id, CM_TCP_OTHER_TRANSPORT);
	}
	rc = find_source_making_room(id, &request->offer);
	if (rc == -ENOLINK)
		return refuse(id, CM_TCP_NO_PARTITION);
	if (rc < 0)
		return refuse(id, rc == -EMFILE ? CM_TCP_NO_DESCRIPTOR : CM_TCP_NO_GID);
	if (user->check_network != NULL &&
	    user->check_network(&id->source.offer, &request->offer) < 0)
		return refuse(id, CM_TCP_OTHER_NETWORK);
	cm_tcp_describe(id, RDMSG_DEV_REQUEST, request, event);
	event->listener = &id->listener->base;
	id->listener = NULL;
	id->state = CM_TCP_ASKED;
	return true;
}

/* The caller counts it and logs it, as it does for every transport. */
static bool
report_unproven(struct cm_tcp_id *id, int error, struct rdmsg_dev_event *event)
{
	*event = (struct rdmsg_dev_event){.id = &id->base, .listener = &id->listener->base};
	rdmsg_ip_format((struct sockaddr *)&id->peer, event->peer);
	cm_report_failure(event, RDMSG_DEV_REQUEST);
	if (error == ENOKEY)
		send_refusal(id, CM_TCP_ONE_KEY);
	cm_tcp_hang_up(id);
	cm_tcp_move(id, &id->cm->others);
	id->listener = NULL;
	return true;
}

static int
receive_request(struct cm_tcp_id *id, struct cm_tcp_message *message)
{
	struct cm_tcp *cm = id->cm;
	int rc = id->is_in_tls ? cm_tcp_tls_handshake(id) : 0;

	if (id->is_in_tls && id->queue == &cm->greeting && tls_has_answered(id->tls)) {
		cm_tcp_move(id, &cm->proving);
		id->deadline_ns = now_ns(cm) + CM_TCP_GREETING_NS;
	}
	return rc == 0 ? cm_tcp_receive(id, message) : rc;
}

/* On its last chance, a client leaves the greeting queue one way or the other. */
static bool
hear(struct cm_tcp_id *id, bool last_chance, struct rdmsg_dev_event *event)
{
	struct cm_tcp_message message;
	int rc = receive_request(id, &message);

	if (rc == 0 && message.kind == CM_TCP_REQUEST)
		return admit(id, &message, event);
	if (rc == -EPROTONOSUPPORT)
		return refuse(id, CM_TCP_OTHER_VERSION);
	if (rc == -ENOKEY || rc == -EKEYREJECTED || rc == -EBADMSG)
		return report_unproven(id, -rc, event);
	if (rc != -EAGAIN)
		cm_tcp_free(id);
	else if (last_chance)
		turn_away(id, CM_TCP_TOO_SLOW);
	return false;
}

bool
cm_tcp_hear_greeting(struct cm_tcp_id *id, struct rdmsg_dev_event *event)
{
	return hear(id, false, event);
}

static void
set_ticking(struct cm_tcp *cm, bool ticking)
{
	const struct timespec period = {.tv_nsec = ticking ? TICK_NS : 0};

	if (cm->ticking != ticking)
		timerfd_settime(cm->timer_fd, 0, &(struct itimerspec){period, period}, NULL);
	cm->ticking = ticking;
}

/* Clients stay in the kernel's backlog until the next tick. */
static void
pause_listener(struct cm_tcp_id *listener)
{
	struct cm_tcp *cm = listener->cm;

	warn(listener, "Clients wait on", &listener->local);
	cm_tcp_watch(listener, EPOLL_CTL_MOD, 0);
	cm_tcp_move(listener, &cm->paused);
	set_ticking(cm, true);
}

static bool
greet(struct cm_tcp_id *listener, int fd, const struct sockaddr_storage *peer,
      struct rdmsg_dev_event *event)
{
	struct cm_tcp_id *id = cm_tcp_create(listener->cm, CM_TCP_GREETING);
	struct cm_tcp *cm = listener->cm;

	if (id == NULL) {
		close(fd);
		cm_tcp_fail(ENOMEM, "take a client");
		pause_listener(listener);
		return false;
	}
	id->fd = fd;
	id->peer = *peer;
	id->listener = listener;
	id->deadline_ns = now_ns(id->cm) + CM_TCP_GREETING_NS;
	cm_tcp_learn_local(id, fd);
	if (cm_tcp_watch(id, EPOLL_CTL_ADD, EPOLLIN) < 0 ||
	    (cm->dev->env.tls != NULL && cm_tcp_tls_begin(id, 0) < 0)) {
		warn(id, "Dropped", peer);
		cm_tcp_free(id);
		return false;
	}
	cm_tcp_move(id, &cm->greeting);
	set_ticking(cm, true);
	return hear(id, false, event);
}

static bool
make_room_to_prove(struct cm_tcp_id *listener, struct rdmsg_dev_event *event)
{
	struct cm_tcp_id *oldest = overdue_prover(listener->cm);

	if (oldest != NULL)
		return hear(oldest, true, event);
	rdmsg_error_set(EBUSY, "%u others are within their TLS handshakes.", CM_TCP_MAX_PROVING);
	pause_listener(listener);
	return false;
}

bool
cm_tcp_take_client(struct cm_tcp_id *listener, struct rdmsg_dev_event *event)
{
	struct cm_tcp *cm = listener->cm;
	struct sockaddr_storage peer;
	socklen_t size = sizeof(peer);
	int fd;

	if (cm->greeting_count >= CM_TCP_MAX_GREETING)
		return hear(TAILQ_FIRST(&cm->greeting), true, event);
	if (cm->proving_count >= CM_TCP_MAX_PROVING)
		return make_room_to_prove(listener, event);
	fd = accept4(listener->fd, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd >= 0)
		return greet(listener, fd, &peer, event);
	if (errno == EAGAIN || errno == ECONNABORTED)
		return false;
	if ((errno == EMFILE || errno == ENFILE) && next_to_evict(cm) != NULL)
		return hear(next_to_evict(cm), true, event);
	cm_tcp_fail(errno, "take a client");
	pause_listener(listener);
	return false;
}

/* The tick is read last, so that the timer stays readable if an event cuts the work short. */
bool
cm_tcp_tick(struct cm_tcp *cm, struct rdmsg_dev_event *event)
{
	uint64_t now = now_ns(cm), ticks;
	struct cm_tcp_id *id;

	while ((id = TAILQ_FIRST(&cm->greeting)) != NULL && id->deadline_ns <= now)
		if (hear(id, true, event))
			return true;
	while ((id = TAILQ_FIRST(&cm->proving)) != NULL && id->deadline_ns <= now)
		if (hear(id, true, event))
			return true;
	while ((id = TAILQ_FIRST(&cm->paused)) != NULL) {
		cm_tcp_watch(id, EPOLL_CTL_MOD, EPOLLIN);
		cm_tcp_move(id, &cm->others);
	}
	if (read(cm->timer_fd, &ticks, sizeof(ticks)) > 0)
		set_ticking(cm, cm->greeting_count + cm->proving_count > 0);
	return false;
}

static void
drop_children(const struct cm_tcp_id *listener, struct cm_tcp_queue *queue)
{
	struct cm_tcp_id *id, *next;

	for (id = TAILQ_FIRST(queue); id != NULL; id = next) {
		next = TAILQ_NEXT(id, entry);
		if (id->listener == listener)
			cm_tcp_free(id);
	}
}

void
cm_tcp_drop_greeting_children(struct cm_tcp_id *listener)
{
	drop_children(listener, &listener->cm->greeting);
	drop_children(listener, &listener->cm->proving);
	drop_children(listener, &listener->cm->due);
}
