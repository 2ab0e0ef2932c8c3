/* SPDX-License-Identifier: BSD-3-Clause */
/* A server worker: it accepts, counts and replies. */
#include <errno.h>
#include <string.h>

#include "common/address.h"
#include "perf/area.h"
#include "perf/calls.h"
#include "perf/server.h"

static struct server *
server_of(struct end *end)
{
	return container_of(end, struct server, end);
}

static void
acknowledge(struct server *server)
{
	struct end *end = &server->end;
	struct note ack = {
		.type = NOTE_ACK,
		.figures[FIGURE_ERRORS] =
			end->errors + (end->received - RTE_MIN(end->received, server->sync_at)),
		.figures[FIGURE_BACKGROUND_MESSAGES] = end->background_received,
	};

	rdmsg_counter_read(end->worker, "in_flight_updates",
			   &ack.figures[FIGURE_IN_FLIGHT_UPDATES]);
	server->sync_at = UNLIMITED;
	end_send_note(end, &ack);
}

static void
serve_slot(struct end *end, struct link *link)
{
	if (end->run->trial->test == TEST_READ)
		area_fill(end, link, link->replies);
	else
		end->errors += !area_is_intact(end, link, link->replies);
	link->replies++;
}

static __rte_always_inline bool
work(struct end *end, bool replies, bool has_slots)
{
	struct rte_mbuf *messages[RX_BURST];
	unsigned int events = end_poll(end), count = end_receive(end, messages), sent = 0;

	for (unsigned int i = 0; has_slots && i < count; i++)
		serve_slot(end, end_message_link(end, messages[i]));
	if (replies) {
		for (unsigned int i = 0; i < count; i++)
			end_add_due(end, end_message_link(end, messages[i]), 1);
		sent = end_send_due(end, false);
	}
	end_free(end, messages, count);
	if (unlikely(end->received >= server_of(end)->sync_at))
		acknowledge(server_of(end));
	return events + count + sent > 0;
}

static bool
work_as_sink(struct end *end)
{
	return work(end, false, false);
}

static bool
work_with_replies(struct end *end)
{
	return work(end, true, false);
}

static bool
work_with_slots(struct end *end)
{
	return work(end, true, true);
}

/* Finds the link for a dial's ticket. Returns 0 or an enum refusal. */
static int
read_ticket(struct end *end, const struct rdmsg_event *event, struct link **link, uint32_t *id)
{
	struct ticket ticket;
	bool background;

	memcpy(&ticket, event->peer.data, sizeof(ticket));
	if (event->peer.length != sizeof(ticket) ||
	    rte_le_to_cpu_64(ticket.token) != end->run->session->token)
		return REFUSAL_BUSY;
	*id = rte_le_to_cpu_32(ticket.link);
	background = *id >= LINK_IDLE && *id <= LINK_CHURN;
	*link = *id == 0 ? end->links
			 : STAILQ_FIRST(background ? &end->spare_background : &end->spare);
	if (rte_le_to_cpu_32(ticket.trial) != end->run->trial->index || *link == NULL ||
	    (*link)->conn != 0)
		return REFUSAL_NOT_YET;
	return !background && *id >= end->link_count ? REFUSAL_BUSY : 0;
}

void
server_admit_peer(struct end *end, const struct rdmsg_rpc_event *event)
{
	struct link *link;
	uint32_t id;

	if (read_ticket(end, event->engine, &link, &id) != 0 || id == 0 || id >= end->link_count) {
		rdmsg_rpc_disconnect(end->rpc, event->peer);
		return;
	}
	rdmsg_peer_set_user(end->rpc, event->peer, end_link_user(end, link));
	link->peer = event->peer;
	link->id = id;
	end_link_opened(end, link, event->engine->conn);
}

static void
on_request(struct end *end, const struct rdmsg_event *event)
{
	struct rdmsg_conn_params params = {.size = sizeof(params),
					   .flags = trial_conn_flags(end->run->trial)};
	struct link *link;
	uint32_t id;
	int refusal = read_ticket(end, event, &link, &id);

	if (refusal != 0) {
		rdmsg_reject(end->worker, event->conn, refusal);
		return;
	}
	if (test_is_one_sided(end->run->trial->test)) {
		params.data = &end->key;
		params.data_length = sizeof(end->key);
	}
	params.user = end_link_user(end, link);
	if (rdmsg_accept(end->worker, event->conn, &params) == 0) {
		link->id = id;
		end_link_opened(end, link, event->conn);
	}
}

/*
 * The listener goes first, so that the client's dial for the next trial cannot land on it. If it is
 * needed for resuming, that dial is told to try again.
 */
static void
on_finished(struct server *server, const struct link *link)
{
	if (link == server->end.links && server->listener != NULL &&
	    !app_is_resumable(server->end.worker, link->conn)) {
		rdmsg_listener_close(server->listener);
		server->listener = NULL;
	}
	rdmsg_finish(server->end.worker, link->conn);
}

static void
on_event(struct end *end, const struct rdmsg_event *event)
{
	struct link *link = end_event_link(end, event);

	if (event->type == RDMSG_EVENT_REQUEST)
		on_request(end, event);
	if (link == NULL || link->conn != event->conn)
		return;
	if (event->type == RDMSG_EVENT_CONNECTED) {
		server_of(end)->was_connected = true;
		end_link_connected(end, link);
	} else if (event->type == RDMSG_EVENT_FINISHED) {
		on_finished(server_of(end), link);
	} else if (event->type == RDMSG_EVENT_CLOSED) {
		if (link->connected && event->closed.reason != RDMSG_REASON_FINISHED)
			end_fail_closed(end, link, event);
		end_link_closed(end, link);
	}
}

static void
on_note(struct end *end, const struct note *note)
{
	struct run *run = end->run;

	if (note->type == NOTE_SYNC) {
		server_of(end)->sync_at = note->figures[FIGURE_MESSAGES];
	} else if (note->type != NOTE_RESULT || end->index != 0) {
		end_fail_protocol(end);
	} else if (run->clients == NULL) {
		memcpy(run->result, note->figures, sizeof(run->result));
		run->has_result = true;
	}
}

static void
tick(struct end *end, uint64_t now)
{
	const struct note stop = {.type = NOTE_STOP};
	struct server *server = server_of(end);
	struct run *run = end->run;

	atomic_store_explicit(&end->progress, end->received, memory_order_relaxed);
	/* Every call has completed, and those that ended early may never come. */
	if (end->rpc != NULL && server->sync_at != UNLIMITED && !callee_is_busy(end))
		acknowledge(server);
	if (app_interrupted() && end->links[0].connected && !server->stop_sent) {
		end_send_note(end, &stop);
		server->stop_sent = true;
	}
	if (!server->was_connected && now > run->start_cycles + run->start_timeout_cycles) {
		rdmsg_error_set(ETIMEDOUT, "The client did not start the next test: see what it "
					   "printed, or raise connect_timeout in --dev.");
		run_fail(run);
	}
	end->done = server->was_connected && end->links_open == 0;
}

static int
start_listening(struct end *end, struct rdmsg_listener **listener)
{
	struct run *run = end->run;
	int rc;

	if (run->address[0] != '\0') {
		rc = rdmsg_listen(end->worker, run->address, listener);
		return rc < 0 ? app_fail_library(-rc) : 0;
	}
	rc = app_listen_locally(&run->session->args, end->worker, listener);
	if (rc == 0)
		snprintf(run->address, sizeof(run->address), "%s",
			 rdmsg_listener_address(*listener));
	return rc;
}

int
server_open(struct server *server, struct run *run, unsigned int index, struct app_worker *worker)
{
	const struct trial *trial = run->trial;
	unsigned int data_links = trial_share(trial, trial->conns, index);
	struct end *end = &server->end;
	int rc;

	end->ops = (struct end_ops){trial_has_latency(trial) ? work_with_replies : work_as_sink,
				    tick, on_event, on_note};
	if (test_is_one_sided(trial->test))
		end->ops.work = trial_has_slots(trial) ? work_with_slots : work_as_sink;
	end->run = run;
	end->index = index;
	end->tx_size = trial_reply_message(trial);
	end->rx_size = trial->request_size;
	end->quota = UNLIMITED;
	server->sync_at = UNLIMITED;
	/* In churn, the next dial can come before this end has seen the last one close. */
	rc = end_open(end, 1 + index, trial->test == TEST_CHURN ? 2 * data_links + 1 : data_links,
		      worker);
	if (rc == 0 && test_is_one_sided(trial->test))
		rc = area_open(end, true, worker);
	if (rc == 0 && trial->test == TEST_CALL)
		rc = callee_open(end, worker);
	return rc < 0 ? rc : start_listening(end, &server->listener);
}
