/* SPDX-License-Identifier: BSD-3-Clause */
/* The first connection between two processes, on which the server learns the run. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <rte_errno.h>

#include "common/dev_port.h"
#include "common/engine.h"
#include "common/outage.h"
#include "perf/lobby.h"
#include "perf/payload.h"

#define ENGINE_DEFAULTS "max_conns=16,max_message=2KiB,window=8,tx_cap=8,send_budget=16"
/* The first line of both messages. The number is that of the protocol in protocol.h. */
#define GREETING "rdmsg-perf 1\n"
#define AGREED "ok\n"
#define TEXT_SIZE 1024
#define NAP_US 500

struct lobby {
	struct session *session;
	struct rdmsg *engine;
	struct app_worker worker;
	struct rdmsg_listener *listener;
	uint64_t patience_cycles;
};

/* One connection, which carries one message each way. */
struct visit {
	rdmsg_conn_t conn;
	uint64_t deadline_cycles;
	bool connected;
	bool peer_finished;
	struct rdmsg_event closed; /* all zero until it comes */
	bool heard;
	char text[TEXT_SIZE];
};

static int
lobby_open(struct lobby *lobby)
{
	const struct app_worker_plan plan = {
		.workers = 1,
		.data_room = RTE_MBUF_DEFAULT_BUF_SIZE,
		.tx_conns = 1,
		.rx_held = 1,
	};
	int rc = app_engine_open(&lobby->session->args, ENGINE_DEFAULTS, &lobby->engine);

	if (rc < 0)
		return rc;
	lobby->patience_cycles = cycles_from_ns(
		app_engine_option(lobby->engine, "connect_timeout", RDMSG_OPTION_TIME));
	return app_worker_create(lobby->engine, &plan, &lobby->worker);
}

static int
lobby_close(struct lobby *lobby, int rc)
{
	if (lobby->engine != NULL)
		rc = app_engine_close(lobby->engine, &lobby->worker, 1, rc);
	return rc == -EINTR ? 1 : rc;
}

static void
on_event(struct lobby *lobby, struct visit *visit, const struct rdmsg_event *event)
{
	struct rdmsg_worker *worker = lobby->worker.worker;

	app_outage_note(event);
	if (event->type == RDMSG_EVENT_REQUEST) {
		/* A dial for a trial comes too soon if the listener stayed open for resuming. */
		if (event->peer.length == sizeof(struct ticket))
			rdmsg_reject(worker, event->conn, REFUSAL_NOT_YET);
		else if (visit->conn != 0)
			rdmsg_reject(worker, event->conn, REFUSAL_BUSY);
		else if (rdmsg_accept(worker, event->conn, NULL) == 0)
			visit->conn = event->conn;
	} else if (event->conn != visit->conn) {
		return;
	} else if (event->type == RDMSG_EVENT_CONNECTED) {
		visit->connected = true;
		visit->deadline_cycles = rte_rdtsc() + lobby->patience_cycles;
	} else if (event->type == RDMSG_EVENT_FINISHED) {
		visit->peer_finished = true;
	} else if (event->type == RDMSG_EVENT_CLOSED) {
		visit->closed = *event;
	}
}

/* Polls until the condition holds or the connection has closed. Ctrl-C gives -EINTR. */
static int
wait_for(struct lobby *lobby, struct visit *visit, const bool *condition)
{
	struct rdmsg_worker *worker = lobby->worker.worker;

	while ((condition == NULL || !*condition) && visit->closed.type == 0) {
		struct rdmsg_event event;
		struct rte_mbuf *message;

		if (app_interrupted())
			return -EINTR;
		if (rdmsg_poll(worker, &event, 1, 0) == 0)
			usleep(NAP_US);
		else if (event.type == RDMSG_EVENT_WORKER_FAILED)
			return app_fail_closed(&event, lobby->session->args.addresses[0], false);
		else
			on_event(lobby, visit, &event);
		if (rdmsg_rx_burst(worker, &message, 1) > 0) {
			if (!visit->heard)
				payload_to_bytes(message, visit->text, sizeof(visit->text) - 1);
			visit->heard = true;
			rte_pktmbuf_free(message);
		}
		if (visit->connected && (rte_rdtsc() > visit->deadline_cycles ||
					 (visit->peer_finished && !visit->heard)))
			rdmsg_abort(worker, visit->conn);
	}
	return 0;
}

/* Says this end's one message, and half-closes. */
static int
say(struct lobby *lobby, struct visit *visit, const char *body)
{
	struct rdmsg_worker *worker = lobby->worker.worker;
	char text[TEXT_SIZE];
	struct rte_mbuf *message;

	snprintf(text, sizeof(text), GREETING "%s", body);
	message = payload_from_bytes(lobby->worker.tx_pool, text, strlen(text));
	if (message != NULL && rdmsg_tx_burst(worker, visit->conn, &message, 1) == 1) {
		rdmsg_finish(worker, visit->conn);
		return 0;
	}
	rte_pktmbuf_free(message);
	if (rte_errno == EMSGSIZE)
		return rdmsg_fail(EMSGSIZE,
				  "The settings do not fit in a message: raise max_message "
				  "in --dev at both ends to 1k or more.");
	rdmsg_abort(worker, visit->conn);
	return 0;
}

/* What follows the greeting, in printable ASCII, or NULL if the peer is something else. */
static char *
heard_body(struct visit *visit)
{
	for (char *at = visit->text; *at != '\0'; at++)
		if (*at != '\n' && (*at < ' ' || *at > '~'))
			*at = '?';
	if (strncmp(visit->text, GREETING, strlen(GREETING)) != 0)
		return NULL;
	return visit->text + strlen(GREETING);
}

static int
judge_answer(struct visit *visit, const char *address)
{
	uint32_t reason = visit->closed.closed.reason;
	char *answer = heard_body(visit);

	if (answer != NULL && strcmp(answer, AGREED) == 0)
		return 0;
	if (answer != NULL)
		return rdmsg_fail(EPROTO, "The server refused the run: %s", rdmsg_trim(answer));
	if (reason == RDMSG_REASON_REJECTED)
		return rdmsg_fail(EBUSY, "The server on %s has another client: start a new one.",
				  address);
	if (reason != RDMSG_REASON_FINISHED && reason != RDMSG_REASON_ABORTED)
		return app_fail_closed(&visit->closed, address, visit->connected);
	return rdmsg_fail(EPROTO,
			  "What listens on %s is not this version of rdmsg-perf: run the same "
			  "release at both ends.",
			  address);
}

/* So that no measured dial waits for a dead address. One that may resume needs them all. */
static void
keep_address_that_answered(const struct lobby *lobby, const struct visit *visit)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};
	struct app_args *args = &lobby->session->args;

	if (strchr(args->addresses[0], ',') != NULL &&
	    rdmsg_conn_query(lobby->worker.worker, visit->conn, &info) == 0 && !info.resumable)
		snprintf(args->addresses[0], sizeof(args->addresses[0]), "%s", info.peer_address);
}

int
lobby_offer(struct session *session, const struct settings *settings)
{
	struct lobby lobby = {.session = session};
	struct visit visit = {0};
	char text[TEXT_SIZE];
	int rc = lobby_open(&lobby);

	settings_write(settings, text, sizeof(text));
	if (rc == 0) {
		session->token = rdmsg_incarnation(lobby.engine);
		rc = app_connect(&session->args, lobby.worker.worker, &visit.conn);
	}
	if (rc == 0)
		rc = wait_for(&lobby, &visit, &visit.connected);
	if (rc == 0 && visit.connected) {
		keep_address_that_answered(&lobby, &visit);
		rc = say(&lobby, &visit, text);
	}
	if (rc == 0)
		rc = wait_for(&lobby, &visit, NULL);
	if (rc == 0)
		rc = judge_answer(&visit, session->args.addresses[0]);
	return lobby_close(&lobby, rc);
}

static int
judge_offer(struct visit *visit, struct schedule *schedule)
{
	char *text = heard_body(visit);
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

/* Returns 1 once a client's run is agreed, and 0 if this visitor came to nothing. */
static int
receive_visitor(struct lobby *lobby, struct schedule *schedule)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};
	struct visit visit = {0};
	int rc = wait_for(lobby, &visit, &visit.heard);
	bool agreed;

	if (rc < 0 || !visit.heard)
		return rc;
	rdmsg_conn_query(lobby->worker.worker, visit.conn, &info);
	lobby->session->token = info.peer_incarnation;
	agreed = judge_offer(&visit, schedule) == 0;
	/* Closed before the answer, so that the client's first dial for a trial misses it. */
	if (agreed && !info.resumable)
		rdmsg_listener_close(lobby->listener);
	if (!agreed)
		app_say("refused a client: %s", rdmsg_error_text());
	rc = say(lobby, &visit, agreed ? AGREED : rdmsg_error_text());
	if (rc == 0)
		rc = wait_for(lobby, &visit, NULL);
	return rc < 0 ? rc : agreed;
}

int
lobby_await(struct session *session, struct schedule *schedule)
{
	struct lobby lobby = {.session = session};
	int rc = lobby_open(&lobby);

	if (rc == 0)
		rc = app_listen(&session->args, lobby.engine, lobby.worker.worker, &lobby.listener);
	if (rc == 0)
		snprintf(session->args.addresses[0], sizeof(session->args.addresses[0]), "%s",
			 rdmsg_listener_address(lobby.listener));
	while (rc == 0)
		rc = receive_visitor(&lobby, schedule);
	return lobby_close(&lobby, RTE_MIN(rc, 0));
}
