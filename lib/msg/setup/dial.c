/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that begin connections: listen, connect, accept and reject. */
#include <rte_string_fns.h>

#include "msg/core/sized.h"
#include "msg/setup/setup.h"
#include "path/cm.h"

/* HOST:PORT would pass for a name, and then reach nobody. */
static bool
has_port(const char *text)
{
	const char *colon = strrchr(text, ':');
	char *end;

	return !rdmsg_address_is_path(text) && colon != NULL && strtoul(colon + 1, &end, 10) > 0 &&
	       end[strspn(end, " \t")] == '\0';
}

static int
parse_address(const struct rdmsg *engine, const char *text, bool listening,
	      char canonical[RDMSG_ADDRESS_SIZE])
{
	const struct rdmsg_dev *dev;
	int rc;

	if (!engine_has_choice(engine)) {
		dev = engine->regions.devs[0];
		return dev->ops->address_parse(dev, text, listening, canonical);
	}
	rc = cm_parse_ip(NULL, text, listening, canonical);
	if (rc == 0 || engine->parse_name == NULL || has_port(text) || rdmsg_address_is_ip(text) ||
	    (!rdmsg_address_is_path(text) && text[strspn(text, "0123456789.")] == '\0'))
		return rc;
	return engine->parse_name(NULL, text, listening, canonical);
}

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
		rc = parse_address(w->engine, strsep(&rest, ","), listening, canonical[count]);
	}
	return rc < 0 ? rc : count;
}

int
rdmsg_listen(struct rdmsg_worker *w, const char *address, struct rdmsg_listener **opened)
{
	char canonical[RDMSG_DIAL_ADDRESSES_MAX][RDMSG_ADDRESS_SIZE];
	struct rdmsg_listener *listener;
	int count, tried = 0, rc;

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
		rc = control_listen(w->engine->control, w->ctx.id, listener->number,
				    canonical[tried++], listener->address);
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

/* An event in the application's hands may name it, so a later poll frees it. */
void
rdmsg_listener_close(struct rdmsg_listener *listener)
{
	struct rdmsg_worker *w = listener != NULL ? listener->worker : NULL;

	if (w == NULL || worker_check_owner(w) != 0 || listener->number == 0)
		return;
	control_unlisten(w->engine->control, w->ctx.id, listener->number);
	setup_forget_listener(w, listener);
	listener->number = 0;
	list_remove(&listener->link);
	list_append(&w->closed_listeners, &listener->link);
}

void
listeners_free(struct list *listeners)
{
	for (struct list *at = listeners->next, *next; at != listeners; at = next) {
		next = at->next;
		free(LIST_MEMBER(at, struct rdmsg_listener, link));
	}
	list_init(listeners);
}

static int
check_times(const struct options *options, const struct rdmsg_conn_params *params)
{
	uint64_t timeout_ns = params->timeout_ms * RDMSG_MILLISECOND;
	uint64_t quiet_ns = params->quiet_ms * RDMSG_MILLISECOND;

	if (timeout_ns == 0)
		timeout_ns = options->timeout_ns;
	if (timeout_ns < MIN_TIMEOUT_NS || timeout_ns > MAX_TIMEOUT_NS)
		return rdmsg_fail(EINVAL,
				  "A timeout_ms of %u is out of range: give 10 ms to 24 hours, or "
				  "0 for the engine's.",
				  params->timeout_ms);
	if (quiet_ns != 0 && (quiet_ns < MIN_QUIET_NS || quiet_ns >= timeout_ns))
		return rdmsg_fail(EINVAL,
				  "A quiet_ms of %u is out of range: give at least 5 and less than "
				  "the timeout of %u ms, or 0 for the default.",
				  params->quiet_ms, (unsigned int)(timeout_ns / RDMSG_MILLISECOND));
	return 0;
}

int
setup_import_params(const struct rdmsg_worker *w, struct rdmsg_conn_params *params,
		    const struct rdmsg_conn_params *theirs)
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
	if ((params->flags & ~RDMSG_CONN_RX_IN_PLACE) != 0)
		return rdmsg_fail(
			EINVAL,
			"A connection's flags are unknown: give 0 or RDMSG_CONN_RX_IN_PLACE.");
	return check_times(&w->engine->options, params);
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

	if (conn != NULL)
		*conn = 0;
	rc = setup_import_params(w, &params, theirs);
	if (rc == 0)
		rc = parse_addresses(w, address, false, canonical);
	if (rc < 0)
		return rc;
	if (w->free_count == 0)
		return rdmsg_fail(
			ENOSPC,
			"The worker has all %u connections that it may, those that are closing "
			"included: close some, or raise max_conns.",
			(unsigned int)w->engine->options.max_conns);
	addresses = malloc(rc * sizeof(canonical[0]));
	if (addresses == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a dial: free some.");
	memcpy(addresses, canonical, rc * sizeof(canonical[0]));
	c = setup_dial(w, addresses, rc, &params);
	if (conn != NULL)
		*conn = c->handle;
	return 0;
}

static int
find_request(struct rdmsg_worker *w, rdmsg_conn_t conn, struct conn **found)
{
	struct conn *c;
	int rc = conn_find(w, conn, &c);

	if (rc != 0)
		return rc;
	if (c->setup.dialled || c->setup.answered)
		return rdmsg_fail(EINVAL,
				  "The connection is not an unanswered request: answer each "
				  "REQUEST event once.");
	if (conn_has_ended(c))
		return rdmsg_fail(EPIPE, "The request has ended (%s): wait for its CLOSED event.",
				  rdmsg_reason_name(c->close.reason));
	*found = c;
	return 0;
}

int
rdmsg_accept(struct rdmsg_worker *w, rdmsg_conn_t conn, const struct rdmsg_conn_params *theirs)
{
	struct rdmsg_conn_params params;
	struct conn *c;
	int rc = setup_import_params(w, &params, theirs);

	if (rc == 0)
		rc = find_request(w, conn, &c);
	if (rc == 0)
		setup_accept(w, c, &params);
	return rc;
}

int
rdmsg_reject(struct rdmsg_worker *w, rdmsg_conn_t conn, uint32_t code)
{
	struct conn *c;
	int rc = find_request(w, conn, &c);

	if (rc == 0)
		setup_reject(w, c, code);
	return rc;
}
