/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that begin connections: listen, connect, accept and reject. */
#include <rte_string_fns.h>

#include "msg/control/control.h"
#include "msg/sized.h"
#include "msg/worker.h"

/* Returns how many there are. */
static int
parse_addresses(const struct rdmsg_worker *w, const char *text, bool listening,
		char canonical[][RDMSG_ADDRESS_SIZE])
{
	char copy[2 * RDMSG_DIAL_ADDRESSES_MAX * RDMSG_ADDRESS_SIZE];
	int count = 0, rc = worker_check_alive(w);

	if (rc < 0)
		return rc;
	if (text == NULL)
		return rdmsg_fail(EINVAL, "The address is NULL: give one as text.");
	if (rte_strscpy(copy, text, sizeof(copy)) < 0)
		return rdmsg_fail(EINVAL, "The address '%.40s...' is too long: shorten it.", text);
	for (char *rest = copy; rest != NULL && rc >= 0; count++) {
		if (count == RDMSG_DIAL_ADDRESSES_MAX)
			return rdmsg_fail(EINVAL, "'%.100s' is too many addresses: give up to %d.",
					  text, RDMSG_DIAL_ADDRESSES_MAX);
		rc = w->ops->address_parse(w->engine->dev, strsep(&rest, ","), listening,
					   canonical[count]);
	}
	return rc < 0 ? rc : count;
}

int
rdmsg_listen(struct rdmsg_worker *w, const char *address, struct rdmsg_listener **opened)
{
	char canonical[RDMSG_DIAL_ADDRESSES_MAX][RDMSG_ADDRESS_SIZE];
	struct rdmsg_listener *listener;
	int count, tried = 0, rc;

	ASSERT_OWNER(w);
	count = parse_addresses(w, address, true, canonical);
	if (count < 0)
		return count;
	listener = calloc(1, sizeof(*listener));
	if (listener == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a listener: free some.");
	listener->worker = w;
	listener->number = ++w->listener_numbers;
	/* Behind one that is in use, it would wait while another listener got the dials. */
	do
		rc = control_listen(w->engine->control, w->id, listener->number, canonical[tried++],
				    listener->address);
	while (rc < 0 && rc != -EADDRINUSE && tried < count);
	if (rc < 0) {
		free(listener);
		return rc;
	}
	list_append(&w->listeners, &listener->link);
	if (opened != NULL)
		*opened = listener;
	return 0;
}

const char *
rdmsg_listener_address(const struct rdmsg_listener *listener)
{
	return listener->address;
}

/* The application has not seen it, and now never will. */
static void
withdraw_request(struct rdmsg_worker *w, struct conn *c)
{
	c->hidden = true;
	c->events = 0;
	list_remove(&c->event_link);
	conn_end(w, c, RDMSG_REASON_ABORTED, 0);
	event_settle(w, c);
}

void
rdmsg_listener_close(struct rdmsg_listener *listener)
{
	struct rdmsg_worker *w;

	if (listener == NULL)
		return;
	w = listener->worker;
	ASSERT_OWNER(w);
	control_unlisten(w->engine->control, w->id, listener->number);
	for (struct conn *c = w->conns; c < w->conns + w->limits.max_conns; c++) {
		if (c->state == CONN_FREE || c->setup.listener != listener)
			continue;
		c->setup.listener = NULL;
		if (c->events & (1 << RDMSG_EVENT_REQUEST))
			withdraw_request(w, c);
	}
	list_remove(&listener->link);
	free(listener);
}

static int
import_params(struct rdmsg_conn_params *params, const struct rdmsg_conn_params *theirs)
{
	int rc = SIZED_IMPORT(rdmsg_conn_params, params, theirs);

	if (rc < 0)
		return rc;
	if (params->data_length > RDMSG_PRIVATE_DATA_MAX)
		return rdmsg_fail(
			EMSGSIZE,
			"Private data of %u bytes is too long: keep it to %u, and send the "
			"rest as a message.",
			params->data_length, RDMSG_PRIVATE_DATA_MAX);
	if (params->data_length > 0 && params->data == NULL)
		return rdmsg_fail(
			EINVAL, "The private data is NULL but has a length: give both or neither.");
	return 0;
}

static void
keep_private_data(struct conn *c, const struct rdmsg_conn_params *params)
{
	c->setup.data_length = params->data_length;
	if (params->data_length > 0)
		memcpy(c->setup.data, params->data, params->data_length);
}

int
rdmsg_connect(struct rdmsg_worker *w, const char *address, const struct rdmsg_conn_params *theirs,
	      rdmsg_conn_t *conn)
{
	char canonical[RDMSG_DIAL_ADDRESSES_MAX][RDMSG_ADDRESS_SIZE] = {""};
	struct rdmsg_conn_params params;
	void *addresses;
	struct conn *c;
	int rc;

	ASSERT_OWNER(w);
	if (conn != NULL)
		*conn = 0;
	rc = import_params(&params, theirs);
	if (rc == 0)
		rc = parse_addresses(w, address, false, canonical);
	if (rc < 0)
		return rc;
	if (list_is_empty(&w->free_conns))
		return rdmsg_fail(
			ENOSPC,
			"The worker has all %u connections that it may, those that are closing "
			"included: close some, or raise max_conns.",
			w->limits.max_conns);
	addresses = malloc(rc * sizeof(canonical[0]));
	if (addresses == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a dial: free some.");
	c = conn_alloc(w);
	c->user = params.user;
	c->setup.dialled = true;
	c->setup.peer_worker = params.peer_worker;
	c->setup.address_count = rc;
	c->setup.addresses = memcpy(addresses, canonical, rc * sizeof(canonical[0]));
	memcpy(c->setup.peer, canonical[0], sizeof(c->setup.peer));
	keep_private_data(c, &params);
	conn_queue_step(w, c, CONN_TO_RESOLVE);
	history_note(w, c, STEP_DIALLED, 0);
	if (conn != NULL)
		*conn = c->handle;
	return 0;
}

static int
find_request(struct rdmsg_worker *w, rdmsg_conn_t conn, struct conn **found)
{
	struct conn *c = conn_find(w, conn);

	if (c == NULL)
		return -ESTALE;
	if (c->setup.dialled || c->setup.answered)
		return rdmsg_fail(EINVAL,
				  "The connection is not an unanswered request: answer each "
				  "REQUEST event once.");
	if (conn_has_ended(c))
		return rdmsg_fail(EPIPE, "The request has ended (%s): wait for its CLOSED event.",
				  rdmsg_reason_name(c->reason));
	*found = c;
	return 0;
}

int
rdmsg_accept(struct rdmsg_worker *w, rdmsg_conn_t conn, const struct rdmsg_conn_params *theirs)
{
	struct rdmsg_conn_params params;
	struct conn *c;
	int rc = import_params(&params, theirs);

	if (rc == 0)
		rc = find_request(w, conn, &c);
	if (rc != 0)
		return rc;
	if (params.user != 0)
		c->user = params.user;
	c->setup.answered = true;
	keep_private_data(c, &params);
	conn_queue_step(w, c, CONN_TO_CREATE);
	history_note(w, c, STEP_ACCEPTED, 0);
	return 0;
}

int
rdmsg_reject(struct rdmsg_worker *w, rdmsg_conn_t conn, uint32_t code)
{
	struct conn *c;
	int rc = find_request(w, conn, &c);

	if (rc != 0)
		return rc;
	c->setup.answered = true;
	c->setup.reject_code = code;
	conn_end(w, c, RDMSG_REASON_ABORTED, 0);
	return 0;
}
