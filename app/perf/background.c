/* SPDX-License-Identifier: BSD-3-Clause */
/* A client's connections that are not measured: idle ones, a stream, and ones that come and go. */
#include "perf/client.h"
#include "perf/payload.h"

static bool
send_stream(struct end *end, struct background *background)
{
	struct link *link = background->stream;

	if (background->stream_message == NULL) {
		background->stream_message =
			payload_alloc(end->tx_pool, end->run->trial->background_stream);
		if (background->stream_message == NULL)
			return false;
		payload_fill(end->payload, background->stream_message,
			     link_payload_key(link, link->sent));
	}
	if (link->blocked)
		return false;
	if (rdmsg_tx_burst(end->worker, link->conn, &background->stream_message, 1) == 0) {
		link->blocked = true;
		end_check_refusal(end, background->stream_message->pkt_len);
		return false;
	}
	background->stream_message = NULL;
	link->sent++;
	return true;
}

static bool
work_beside_stream(struct end *end)
{
	struct background *background = &client_of(end)->background;
	bool busy = background->measured_work(end);

	return (background->running && send_stream(end, background)) || busy;
}

void
background_open(struct client *client)
{
	struct end *end = &client->end;
	const struct trial *trial = end->run->trial;

	client->background = (struct background){
		.measured_work = end->ops.work,
		.idle_to_dial = trial_share(trial, trial->idle, end->index),
		.stream_to_dial = trial->background_stream > 0,
		.churn_rate = trial_share(trial, trial->background_churn, end->index),
	};
	if (trial->background_stream > 0)
		end->ops.work = work_beside_stream;
}

void
background_close(struct background *background)
{
	rte_pktmbuf_free(background->stream_message);
}

static bool
dial(struct client *client, enum background_link kind)
{
	struct link *link = STAILQ_FIRST(&client->end.spare_background);

	return link != NULL && client_dial(client, link, kind);
}

bool
background_dial(struct client *client)
{
	struct background *background = &client->background;

	if (background->stream_to_dial && dial(client, LINK_STREAM))
		background->stream_to_dial = false;
	while (background->idle_to_dial > 0 && client->dials_pending < MAX_DIALS_PENDING &&
	       dial(client, LINK_IDLE))
		background->idle_to_dial--;
	return !background->stream_to_dial && background->idle_to_dial == 0;
}

void
background_start(struct background *background)
{
	background->running = true;
	background->start_cycles = rte_rdtsc();
}

void
background_stop(struct background *background)
{
	background->running = false;
}

/* One dial at most, so that those which fell behind do not come as a flood. */
void
background_tick(struct client *client, uint64_t now)
{
	struct background *background = &client->background;
	double seconds;

	if (background->churn_rate == 0 || !background->running ||
	    background->churn_open == MAX_BACKGROUND_CHURNING)
		return;
	seconds = (double)(now - background->start_cycles) / (double)rte_get_tsc_hz();
	if ((double)background->churn_dialled < seconds * (double)background->churn_rate &&
	    dial(client, LINK_CHURN)) {
		background->churn_dialled++;
		background->churn_open++;
	}
}

/* Either end may be full for a moment, of connections that have closed and are not yet gone. */
static bool
was_refused_as_full(const struct link *link, const struct rdmsg_event *event)
{
	return !link->connected && (event->closed.reason == RDMSG_REASON_PEER_FULL ||
				    (event->closed.reason == RDMSG_REASON_REJECTED &&
				     event->closed.code == REFUSAL_NOT_YET));
}

static void
on_closed(struct client *client, struct link *link, const struct rdmsg_event *event)
{
	struct background *background = &client->background;
	bool churned = link->id == LINK_CHURN;

	background->churn_open -= churned;
	if (churned && was_refused_as_full(link, event))
		background->churn_dialled--;
	else if (event->closed.reason != RDMSG_REASON_FINISHED)
		end_fail_closed(&client->end, link, event);
	else
		background->churn_closed += churned;
	end_link_closed(&client->end, link);
}

void
background_on_event(struct client *client, struct link *link, const struct rdmsg_event *event)
{
	struct end *end = &client->end;

	if (event->type == RDMSG_EVENT_CONNECTED) {
		end_link_connected(end, link);
		if (link->id == LINK_CHURN)
			rdmsg_finish(end->worker, link->conn);
		else
			client->dials_pending--;
		if (link->id == LINK_STREAM)
			client->background.stream = link;
	} else if (event->type == RDMSG_EVENT_FINISHED) {
		if (link->id != LINK_CHURN && client->state != CLIENT_CLOSING)
			end_fail_protocol(end);
	} else if (event->type == RDMSG_EVENT_CLOSED) {
		on_closed(client, link, event);
	}
}
