/* SPDX-License-Identifier: BSD-3-Clause */
/* The first connection between two processes, on which the server learns the run. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <rte_errno.h>

#include "common/dev_port.h"
#include "common/engine.h"
#include "common/outage.h"
#include "perf/control_conn.h"
#include "perf/payload.h"

#define ENGINE_DEFAULTS "max_conns=16,max_message=2KiB,window=8,tx_cap=8,send_budget=16"
/* The first line of both messages. The number is that of the protocol in protocol.h. */
#define GREETING "rdmsg-perf 1\n"
#define AGREED "ok\n"
#define TEXT_SIZE 1024
#define IDLE_US 500

struct control_conn {
	struct session *session;
	struct rdmsg *engine;
	struct app_worker worker;
	struct rdmsg_listener *listener;
	uint64_t timeout_cycles;
};

/* One connection, which carries one message each way. */
struct exchange {
	rdmsg_conn_t conn;
	uint64_t deadline_cycles;
	bool connected;
	bool peer_finished;
	struct rdmsg_event closed; /* all zero until it comes */
	bool received;
	char text[TEXT_SIZE];
};

static int
control_conn_open(struct control_conn *control)
{
	const struct app_worker_plan plan = {
		.workers = 1,
		.data_room = RTE_MBUF_DEFAULT_BUF_SIZE,
		.tx_conns = 1,
		.rx_held = 1,
	};
	int rc = app_engine_open(&control->session->args, ENGINE_DEFAULTS, &control->engine);

	if (rc < 0)
		return rc;
	control->timeout_cycles = cycles_from_ns(
		app_engine_option(control->engine, "connect_timeout", RDMSG_OPTION_TIME));
	return app_worker_create(control->engine, &plan, &control->worker);
}

static int
control_conn_close(struct control_conn *control, int rc)
{
	if (control->engine != NULL)
		rc = app_engine_close(control->engine, &control->worker, 1, rc);
	return rc == -EINTR ? 1 : rc;
}

static void
on_event(struct control_conn *control, struct exchange *exchange, const struct rdmsg_event *event)
{
	struct rdmsg_worker *worker = control->worker.worker;

	app_outage_note(event);
	if (event->conn == exchange->conn)
		app_note_path(worker, event, &control->session->path);
	if (event->type == RDMSG_EVENT_REQUEST) {
		/* A dial for a trial comes too soon if the listener stayed open for resuming. */
		if (event->peer.length == sizeof(struct ticket))
			rdmsg_reject(worker, event->conn, REFUSAL_NOT_YET);
		else if (exchange->conn != 0)
			rdmsg_reject(worker, event->conn, REFUSAL_BUSY);
		else if (rdmsg_accept(worker, event->conn, NULL) == 0)
			exchange->conn = event->conn;
	} else if (event->conn != exchange->conn) {
		return;
	} else if (event->type == RDMSG_EVENT_CONNECTED) {
		exchange->connected = true;
		exchange->deadline_cycles = rte_rdtsc() + control->timeout_cycles;
	} else if (event->type == RDMSG_EVENT_FINISHED) {
		exchange->peer_finished = true;
	} else if (event->type == RDMSG_EVENT_CLOSED) {
		exchange->closed = *event;
	}
}

/* Polls until the condition holds or the connection has closed. Ctrl-C gives -EINTR. */
static int
wait_for(struct control_conn *control, struct exchange *exchange, const bool *condition)
{
	struct rdmsg_worker *worker = control->worker.worker;

	while ((condition == NULL || !*condition) && exchange->closed.type == 0) {
		struct rdmsg_event event;
		struct rte_mbuf *message;

		if (app_interrupted())
			return -EINTR;
		if (rdmsg_poll(worker, &event, 1, 0) == 0)
			usleep(IDLE_US);
		else if (event.type == RDMSG_EVENT_WORKER_FAILED)
			return app_fail_closed(&event, control->session->args.addresses[0], false);
		else
			on_event(control, exchange, &event);
		if (rdmsg_rx_burst(worker, &message, 1) > 0) {
			if (!exchange->received)
				payload_to_bytes(message, exchange->text,
						 sizeof(exchange->text) - 1);
			exchange->received = true;
			rte_pktmbuf_free(message);
		}
		if (exchange->connected && (rte_rdtsc() > exchange->deadline_cycles ||
					    (exchange->peer_finished && !exchange->received)))
			rdmsg_abort(worker, exchange->conn);
	}
	return 0;
}

/* Sends this end's one message, and half-closes. */
static int
send_text(struct control_conn *control, struct exchange *exchange, const char *body)
{
	struct rdmsg_worker *worker = control->worker.worker;
	char text[TEXT_SIZE];
	struct rte_mbuf *message;

	snprintf(text, sizeof(text), GREETING "%s", body);
	message = payload_from_bytes(control->worker.tx_pool, text, strlen(text));
	if (message != NULL && rdmsg_tx_burst(worker, exchange->conn, &message, 1) == 1) {
		rdmsg_finish(worker, exchange->conn);
		return 0;
	}
	rte_pktmbuf_free(message);
	if (rte_errno == EMSGSIZE)
		return rdmsg_fail(EMSGSIZE,
				  "The settings do not fit in a message: raise max_message "
				  "in --dev at both ends to 1k or more.");
	rdmsg_abort(worker, exchange->conn);
	return 0;
}

/* What follows the greeting, in printable ASCII, or NULL if the peer is something else. */
static char *
received_body(struct exchange *exchange)
{
	for (char *at = exchange->text; *at != '\0'; at++)
		if (*at != '\n' && (*at < ' ' || *at > '~'))
			*at = '?';
	if (strncmp(exchange->text, GREETING, strlen(GREETING)) != 0)
		return NULL;
	return exchange->text + strlen(GREETING);
}

static int
check_answer(struct exchange *exchange, const char *address)
{
	uint32_t reason = exchange->closed.closed.reason;
	char *answer = received_body(exchange);

	if (answer != NULL && strcmp(answer, AGREED) == 0)
		return 0;
	if (answer != NULL)
		return rdmsg_fail(EPROTO, "The server refused the run: %s", rdmsg_trim(answer));
	if (reason == RDMSG_REASON_REJECTED)
		return rdmsg_fail(EBUSY, "The server on %s has another client: start a new one.",
				  address);
	if (reason != RDMSG_REASON_FINISHED && reason != RDMSG_REASON_ABORTED)
		return app_fail_closed(&exchange->closed, address, exchange->connected);
	return rdmsg_fail(EPROTO,
			  "What listens on %s is not this version of rdmsg-perf: run the same "
			  "release at both ends.",
			  address);
}

/* So that no measured dial waits for a dead address. One that may resume needs them all. */
static void
keep_address_that_answered(const struct control_conn *control, const struct exchange *exchange)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};
	struct app_args *args = &control->session->args;

	if (strchr(args->addresses[0], ',') != NULL &&
	    rdmsg_conn_query(control->worker.worker, exchange->conn, &info) == 0 && !info.resumable)
		snprintf(args->addresses[0], sizeof(args->addresses[0]), "%s", info.peer_address);
}

int
control_conn_offer(struct session *session, const struct settings *settings)
{
	struct control_conn control = {.session = session};
	struct exchange exchange = {0};
	char text[TEXT_SIZE];
	int rc = control_conn_open(&control);

	settings_write(settings, text, sizeof(text));
	if (rc == 0) {
		session->token = rdmsg_incarnation(control.engine);
		rc = app_connect(&session->args, control.worker.worker, NULL, &exchange.conn);
	}
	if (rc == 0)
		rc = wait_for(&control, &exchange, &exchange.connected);
	if (rc == 0 && exchange.connected) {
		keep_address_that_answered(&control, &exchange);
		rc = send_text(&control, &exchange, text);
	}
	if (rc == 0)
		rc = wait_for(&control, &exchange, NULL);
	if (rc == 0)
		rc = check_answer(&exchange, session->args.addresses[0]);
	return control_conn_close(&control, rc);
}

static int
check_offer(struct exchange *exchange, struct schedule *schedule)
{
	char *text = received_body(exchange);
	struct settings settings;
	int rc;

	if (text == NULL)
		return rdmsg_fail(EPROTO, "The client is not this version of rdmsg-perf: run the "
					  "same release at both ends.");
	rc = settings_read(text, &settings);
	if (rc == 0)
		rc = app_dev_port_check(settings.workers);
	return rc < 0 ? rc : settings_schedule(&settings, schedule);
}

/* Returns 1 once a client's run is agreed, and 0 if this one left or was refused. */
static int
serve_client(struct control_conn *control, struct schedule *schedule)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};
	struct exchange exchange = {0};
	int rc = wait_for(control, &exchange, &exchange.received);
	bool agreed;

	if (rc < 0 || !exchange.received)
		return rc;
	rdmsg_conn_query(control->worker.worker, exchange.conn, &info);
	control->session->token = info.peer_incarnation;
	agreed = check_offer(&exchange, schedule) == 0;
	/* Closed before the answer, so that the client's first dial for a trial misses it. */
	if (agreed && !info.resumable)
		rdmsg_listener_close(control->listener);
	if (!agreed)
		app_say("refused a client: %s", rdmsg_error_text());
	rc = send_text(control, &exchange, agreed ? AGREED : rdmsg_error_text());
	if (rc == 0)
		rc = wait_for(control, &exchange, NULL);
	return rc < 0 ? rc : agreed;
}

int
control_conn_await(struct session *session, struct schedule *schedule)
{
	struct control_conn control = {.session = session};
	int rc = control_conn_open(&control);

	if (rc == 0)
		rc = app_listen(&session->args, control.engine, control.worker.worker,
				&control.listener);
	if (rc == 0)
		snprintf(session->args.addresses[0], sizeof(session->args.addresses[0]), "%s",
			 rdmsg_listener_address(control.listener));
	while (rc == 0)
		rc = serve_client(&control, schedule);
	return control_conn_close(&control, RTE_MIN(rc, 0));
}
