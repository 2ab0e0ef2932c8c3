/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager's calls: the steps of set-up that this end takes. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ip.h"
#include "link.h"
#include "memory.h"
#include "name.h"
#include "path/cm.h"
#include "socket_file.h"

static int
open_socket(struct shm_link *link)
{
	link->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return link->fd < 0 ? shm_fail_system(errno, "open a socket") : 0;
}

static int
listen_by_name(struct shm_link *link, const char *name)
{
	int rc = shm_name_bind(shm_dev_of(link->base.dev), link->fd, name, link->name);

	return rc < 0 || listen(link->fd, SOMAXCONN) == 0 ? rc : shm_fail_system(errno, "listen");
}

int
shm_cm_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id,
	      char bound[RDMSG_ADDRESS_SIZE])
{
	struct shm_link *link = shm_link_create(shm_dev_of(base), SHM_LINK_LISTENING, address);
	int rc;

	if (link == NULL)
		return shm_fail_system(ENOMEM, "listen");
	rc = shm_name_check(shm_dev_of(base), address, true);
	if (rc == 0)
		rc = open_socket(link);
	if (rc == 0)
		rc = rdmsg_address_is_path(address) ? shm_socket_file_listen(link)
						    : listen_by_name(link, address);
	if (rc == 0)
		rc = shm_link_watch(link, true);
	if (rc < 0) {
		shm_link_free(link);
		return rc;
	}
	memcpy(bound, link->name, RDMSG_ADDRESS_SIZE);
	*id = &link->base;
	return 0;
}

int
shm_cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id)
{
	int rc = shm_name_check(shm_dev_of(base), address, false);
	struct shm_link *link;

	if (rc < 0)
		return rc;
	link = shm_link_create(shm_dev_of(base), SHM_LINK_RESOLVED, address);
	if (link == NULL)
		return shm_fail_system(ENOMEM, "dial");
	link->ready_type = RDMSG_DEV_RESOLVED;
	shm_link_set_ready(link, true);
	*id = &link->base;
	return 0;
}

/* Returns a positive errno, or 0. */
static int
connect_to(const struct shm_link *link, const char *name)
{
	struct sockaddr_un address;
	socklen_t length = shm_name_address(name, &address);

	return connect(link->fd, (struct sockaddr *)&address, length) < 0 ? errno : 0;
}

static int
connect_by_ip(const struct shm_link *link, const struct sockaddr_storage *address)
{
	char names[SHM_IP_MAX_NAMES][RDMSG_ADDRESS_SIZE];
	unsigned int count = shm_ip_listeners(*address, names);
	int error = ECONNREFUSED;

	for (unsigned int i = 0; i < count && error == ECONNREFUSED; i++)
		error = connect_to(link, names[i]);
	return error;
}

static int
fail_dial(int error, const char *name, bool is_ip)
{
	if (rdmsg_address_is_path(name))
		return shm_socket_file_fail_dial(error, name);
	if (error != ECONNREFUSED)
		return shm_fail_system(error, "dial");
	if (is_ip)
		return rdmsg_fail(error,
				  "Nobody listens on %s through shared memory: start the listener, "
				  "with shm among its devices.",
				  name);
	return rdmsg_fail(error,
			  "Nobody is listening on \"%s\": start the listener first, in this "
			  "network namespace.",
			  name);
}

static int
dial(struct shm_link *link)
{
	struct sockaddr_storage ip;
	bool is_ip = shm_name_as_ip(link->name, &ip);
	int rc = is_ip ? connect_by_ip(link, &ip) : connect_to(link, link->name);

	if (rc != 0)
		return rc == EAGAIN ? -EAGAIN : fail_dial(rc, link->name, is_ip);
	link->state = SHM_LINK_CONNECTING;
	rc = shm_link_admit(link);
	if (rc < 0)
		return rc == -EOVERFLOW ? -EACCES : rc;
	return shm_link_watch(link, true);
}

/* A user may have only so many descriptors in flight, and receivers will soon take some. */
static int
send_outgoing(struct shm_link *link, const int *fds, unsigned int fd_count,
	      enum shm_link_state next)
{
	int rc = shm_link_send(link, &link->outgoing, fds, fd_count);

	if (rc == -ETOOMANYREFS || rc == -EAGAIN)
		return -EAGAIN;
	if (rc < 0)
		return shm_fail_system(-rc, "send shared memory to the peer");
	link->state = next;
	return 0;
}

/* The rings are made anew for each try, so that a waiting dial holds no second descriptor. */
static int
send_connect(struct shm_link *link)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);
	int fds[] = {dev->bells_fd, -1};
	int rc;

	link->rings_size = shm_rings_size(link->ring_size);
	fds[1] = shm_memory_create("rdmsg-rings", link->rings_size, true, &link->rings);
	if (fds[1] < 0)
		return fds[1];
	rc = send_outgoing(link, fds, RTE_DIM(fds), SHM_LINK_CONNECTED);
	close(fds[1]);
	if (rc < 0) {
		munmap(link->rings, link->rings_size);
		link->rings = NULL;
	}
	return rc;
}

bool
shm_cm_advance(struct shm_link *link)
{
	int rc = 0;

	if (link->state == SHM_LINK_DIALLING)
		rc = dial(link);
	if (rc == 0 && link->state == SHM_LINK_CONNECTING)
		rc = send_connect(link);
	if (link->state == SHM_LINK_ACCEPTING)
		rc = send_outgoing(link, &shm_dev_of(link->base.dev)->bells_fd, 1,
				   SHM_LINK_ACCEPTED);
	shm_link_wait(link, rc == -EAGAIN);
	if (rc < 0 && rc != -EAGAIN) {
		shm_link_end(link, rc == -ECONNREFUSED ? RDMSG_DEV_REJECTED : RDMSG_DEV_UNREACHABLE,
			     -rc);
		shm_link_hang_up(link);
	}
	return rc != -EAGAIN;
}

/* A link that has ended passes: the caller has an event that says so, or will have. */
static int
check_step(const struct shm_link *link, enum shm_link_state expected, size_t length, size_t limit)
{
	if (link->state != expected && link->state != SHM_LINK_ENDED)
		return rdmsg_fail(EINVAL, "That step of connection set-up is out of order.");
	return cm_check_data_length(length, limit);
}

static void
compose(struct shm_link *link, enum shm_message_type type, const struct rdmsg_endpoint *endpoint,
	const void *data, size_t length)
{
	if (endpoint != NULL)
		memcpy(&link->own, endpoint->driver_data, sizeof(link->own));
	link->outgoing = (struct shm_message){
		.type = type,
		.ring_size = link->ring_size,
		.end = link->own,
		.data_length = length,
	};
	if (length != 0)
		memcpy(link->outgoing.data, data, length);
}

static void
tell(struct shm_link *link, enum shm_message_type type, const void *data, size_t length)
{
	compose(link, type, NULL, data, length);
	/* The end of the socket then reaches the peer instead. */
	if (shm_link_send(link, &link->outgoing, NULL, 0) < 0)
		shutdown(link->fd, SHUT_RDWR);
}

int
shm_cm_connect(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
	       size_t length)
{
	struct shm_link *link = shm_link_of(id);
	int rc = check_step(link, SHM_LINK_RESOLVED, length, RDMSG_CM_CONNECT_DATA);

	if (rc < 0 || link->state == SHM_LINK_ENDED)
		return rc;
	rc = open_socket(link);
	if (rc < 0)
		return rc;
	link->ring_size = shm_dev_of(id->dev)->options.ring_size;
	compose(link, SHM_MESSAGE_CONNECT, endpoint, data, length);
	link->state = SHM_LINK_DIALLING;
	shm_cm_advance(link);
	return 0;
}

int
shm_cm_accept(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
	      size_t length)
{
	struct shm_link *link = shm_link_of(id);
	int rc = check_step(link, SHM_LINK_REQUESTED, length, RDMSG_CM_REPLY_DATA);

	if (rc < 0 || link->state == SHM_LINK_ENDED)
		return rc;
	compose(link, SHM_MESSAGE_ACCEPT, endpoint, data, length);
	link->state = SHM_LINK_ACCEPTING;
	shm_cm_advance(link);
	return 0;
}

int
shm_cm_reject(struct rdmsg_cm_id *id, const void *data, size_t length)
{
	struct shm_link *link = shm_link_of(id);
	int rc = check_step(link, SHM_LINK_REQUESTED, length, RDMSG_CM_REPLY_DATA);

	if (rc < 0 || link->state == SHM_LINK_ENDED)
		return rc;
	tell(link, SHM_MESSAGE_REJECT, data, length);
	link->state = SHM_LINK_ENDED;
	shm_link_hang_up(link);
	return 0;
}

int
shm_cm_establish(struct rdmsg_cm_id *id)
{
	struct shm_link *link = shm_link_of(id);
	int rc = check_step(link, SHM_LINK_RESPONDED, 0, 0);

	if (rc < 0 || link->state == SHM_LINK_ENDED)
		return rc;
	tell(link, SHM_MESSAGE_ESTABLISH, NULL, 0);
	link->state = SHM_LINK_ESTABLISHED;
	return 0;
}

static void
drop_greeting_children(struct shm_link *listener)
{
	struct shm_link *link = TAILQ_FIRST(&shm_dev_of(listener->base.dev)->waiting);

	while (link != NULL) {
		struct shm_link *next = TAILQ_NEXT(link, waiting_entry);

		if (link->listener == listener)
			shm_link_free(link);
		link = next;
	}
}

void
shm_cm_release(struct rdmsg_cm_id *id)
{
	struct shm_link *link = shm_link_of(id);

	if (link->state == SHM_LINK_LISTENING)
		drop_greeting_children(link);
	if (!__atomic_load_n(&link->attached, __ATOMIC_ACQUIRE)) {
		shm_link_free(link);
		return;
	}
	if (link->state != SHM_LINK_ENDED)
		tell(link, SHM_MESSAGE_DISCONNECT, NULL, 0);
	link->state = SHM_LINK_ENDED;
	link->released = true;
	shm_link_wait(link, false);
	shm_link_set_ready(link, false);
}
