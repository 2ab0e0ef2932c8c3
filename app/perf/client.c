/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a client worker through a trial: dialling, the warm-up, the measurement and the result. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "perf/area.h"
#include "perf/calls.h"
#include "perf/client.h"
#include "util/apart.h"

#define REDIAL_NS (2 * RDMSG_MILLISECOND)
#define MEASURED_ROUND 2

static bool
churns(const struct client *client)
{
	return client->end.run->trial->test == TEST_CHURN;
}

bool
client_dial(struct client *client, struct link *link, uint32_t id)
{
	struct end *end = &client->end;
	const struct ticket ticket = {
		.token = rte_cpu_to_le_64(end->run->session->token),
		.trial = rte_cpu_to_le_32(end->run->trial->index),
		.link = rte_cpu_to_le_32(id),
	};
	const struct rdmsg_conn_params params = {
		.size = sizeof(params),
		.peer_worker = end->index + 1,
		.data_length = sizeof(ticket),
		.data = &ticket,
		.user = end_link_user(end, link),
		.flags = trial_conn_flags(end->run->trial),
	};
	rdmsg_conn_t conn = 0;
	int rc;

	link->start_cycles[0] = rte_rdtsc();
	if (end->rpc != NULL && link != end->links && !end_is_background(end, link))
		rc = rdmsg_rpc_connect(end->rpc, end->run->address, &params, &link->peer);
	else
		rc = rdmsg_connect(end->worker, end->run->address, &params, &conn);
	if (rc == 0) {
		link->id = id;
		end_link_opened(end, link, conn);
		client->dials_pending += id != LINK_CHURN;
	} else if (rc != -ENOSPC) {
		/* ENOSPC is transient: it ends once closed connections have been freed. */
		rdmsg_error_set(-rc, "%s", rdmsg_last_error());
		run_fail(end->run);
	}
	return rc == 0;
}

static void
dial_data_links(struct client *client)
{
	struct link *link;

	while (client->dials_left > 0 && client->dials_pending < MAX_DIALS_PENDING &&
	       (link = STAILQ_FIRST(&client->end.spare)) != NULL &&
	       client_dial(client, link, link - client->end.links))
		client->dials_left--;
}

/* The server sets up each trial afresh, so the first dial can come too soon. */
static bool
may_redial(const struct client *client, const struct link *link, const struct rdmsg_event *event)
{
	bool control = link == client->end.links;

	switch (event->closed.reason) {
	case RDMSG_REASON_REJECTED:
		return event->closed.code == REFUSAL_NOT_YET;
	case RDMSG_REASON_PEER_FULL:
		return control || churns(client);
	case RDMSG_REASON_NO_LISTENER:
	case RDMSG_REASON_UNREACHABLE:
	case RDMSG_REASON_NO_WORKER:
	case RDMSG_REASON_DISCONNECTED:
		return control;
	default:
		return false;
	}
}

static void
on_closed(struct client *client, struct link *link, const struct rdmsg_event *event)
{
	struct end *end = &client->end;
	bool control = link == end->links;
	uint64_t now = rte_rdtsc();

	if (!link->connected && may_redial(client, link, event)) {
		client->dials_pending--;
		client->dials_left += !control;
		client->next_dial_cycles = now + cycles_from_ns(REDIAL_NS);
	} else if (event->closed.reason != RDMSG_REASON_FINISHED) {
		end_fail_closed(end, link, event);
	} else if (churns(client) && !control) {
		histogram_add(&client->latency, now - link->start_cycles[0]);
	}
	end_link_closed(end, link);
}

static void
on_event(struct end *end, const struct rdmsg_event *event)
{
	struct client *client = client_of(end);
	struct link *link = end_event_link(end, event);
	bool churning = churns(client) && link != end->links;

	if (end_is_background(end, link)) {
		background_on_event(client, link, event);
	} else if (event->type == RDMSG_EVENT_CONNECTED) {
		client->dials_pending--;
		end_link_connected(end, link);
		if (link == end->links && test_is_one_sided(end->run->trial->test))
			area_take_key(end, event);
		if (link == end->links)
			client->setup_cycles = rte_rdtsc();
		if (churning)
			end_add_due(end, link, 1);
	} else if (event->type == RDMSG_EVENT_FINISHED) {
		if (!churning && client->state != CLIENT_CLOSING)
			end_fail_protocol(end);
	} else if (event->type == RDMSG_EVENT_CLOSED) {
		on_closed(client, link, event);
	}
	if (end->links[0].connected) {
		dial_data_links(client);
		background_dial(client);
	}
}

static struct tally
read_tally(const struct client *client)
{
	const struct end *end = &client->end;
	struct tally tally = {
		.messages = end->sent,
		.background_conns = client->background.churn_closed,
		.background_messages = client->ack.figures[FIGURE_BACKGROUND_MESSAGES],
		.cancelled = client->cancelled,
		.timed_out = client->timed_out,
	};

	rdmsg_counter_read(end->worker, "tx_messages", &tally.tx_messages);
	rdmsg_counter_read(end->worker, "tx_bytes", &tally.tx_bytes);
	rdmsg_counter_read(end->worker, "tx_sends", &tally.tx_sends);
	rdmsg_counter_read(end->worker, "in_flight_updates", &tally.in_flight_updates);
	tally.in_flight_updates += client->ack.figures[FIGURE_IN_FLIGHT_UPDATES];
	return tally;
}

/* A link stays due from one round to the next. */
static void
make_links_due(struct end *end)
{
	const struct trial *trial = end->run->trial;
	unsigned int last = trial->test == TEST_LAT ? 1 : end->link_count - 1;

	for (unsigned int i = 1; i <= last; i++)
		end_add_due(end, &end->links[i],
			    trial->test == TEST_RATE ? UNLIMITED : trial->window);
}

static bool
must_stop(const struct run *run)
{
	return app_interrupted() || atomic_load_explicit(&run->stopped, memory_order_relaxed);
}

static void
begin_round(struct client *client)
{
	struct end *end = &client->end;
	const struct trial *trial = end->run->trial;
	bool measured = ++client->rounds == MEASURED_ROUND;
	uint64_t duration_ns = measured ? trial->duration_ns : trial->warmup_ns;
	uint64_t count = measured ? trial_share(trial, trial->count, end->index) : UNLIMITED;

	if (duration_ns == 0 || must_stop(end->run))
		count = 0;
	if (churns(client)) {
		client->dials_left = count;
	} else {
		end->quota = count;
		if (!measured)
			make_links_due(end);
	}
	if (!measured)
		background_start(&client->background);
	histogram_reset(&client->latency);
	client->tally = read_tally(client);
	client->state = CLIENT_SENDING;
	client->first_cycles = rte_rdtsc();
	client->ping_cycles = client->first_cycles;
	client->deadline_cycles = duration_ns == UNLIMITED
					  ? UINT64_MAX
					  : client->first_cycles + cycles_from_ns(duration_ns);
	dial_data_links(client);
}

static void
arrive(struct client *client)
{
	client->state = CLIENT_WAITING;
	client->end.run->arrivals++;
}

static void
end_round(struct client *client)
{
	struct tally now;

	client->last_cycles = rte_rdtsc();
	now = read_tally(client);
	/* The SYNC note was a message and a SEND too. */
	client->tally = (struct tally){
		.messages = now.messages - client->tally.messages,
		.tx_messages = now.tx_messages - client->tally.tx_messages - 1,
		.tx_bytes = now.tx_bytes - client->tally.tx_bytes - sizeof(struct note),
		.tx_sends = now.tx_sends - client->tally.tx_sends - 1,
		.in_flight_updates = now.in_flight_updates - client->tally.in_flight_updates,
		.background_conns = now.background_conns - client->tally.background_conns,
		.background_messages = now.background_messages - client->tally.background_messages,
		.cancelled = now.cancelled - client->tally.cancelled,
		.timed_out = now.timed_out - client->tally.timed_out,
	};
	arrive(client);
}

static void
on_note(struct end *end, const struct note *note)
{
	struct client *client = client_of(end);

	if (note->type == NOTE_STOP) {
		end->run->stopped = true;
	} else if (note->type == NOTE_ACK && client->state == CLIENT_SYNCING) {
		client->ack = *note;
		end_round(client);
	} else {
		end_fail_protocol(end);
	}
}

static uint64_t
picoseconds(uint64_t cycles, uint64_t samples)
{
	return (uint64_t)((double)cycles / (double)samples * 1e12 / (double)rte_get_tsc_hz());
}

/* Returns 0 without /proc. */
static uint64_t
resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	const char *resident = NULL;
	char line[128];

	if (file == NULL)
		return 0;
	if (fgets(line, sizeof(line), file) != NULL)
		resident = strchr(line, ' ');
	fclose(file);
	return resident != NULL ? strtoull(resident, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

/* The first client does this, once the others have written their last. */
static void
gather_result(struct run *run)
{
	struct histogram *latency = &run->clients[0].latency;
	uint64_t first = UINT64_MAX, last = 0, setup = 0, *result = run->result;

	for (unsigned int i = 0; i < run->trial->workers; i++) {
		const struct client *client = &run->clients[i];
		uint64_t whole =
			client->tally.messages - client->tally.cancelled - client->tally.timed_out;

		first = RTE_MIN(first, client->first_cycles);
		last = RTE_MAX(last, client->last_cycles);
		result[FIGURE_MESSAGES] += client->tally.messages;
		result[FIGURE_BYTES] +=
			run->trial->mixed ? client->tally.tx_bytes : whole * run->trial->size;
		result[FIGURE_CANCELLED] += client->tally.cancelled;
		result[FIGURE_TIMED_OUT] += client->tally.timed_out;
		result[FIGURE_TX_MESSAGES] += client->tally.tx_messages;
		result[FIGURE_TX_SENDS] += client->tally.tx_sends;
		result[FIGURE_ERRORS] += client->end.errors + client->ack.figures[FIGURE_ERRORS];
		result[FIGURE_IN_FLIGHT_UPDATES] += client->tally.in_flight_updates;
		result[FIGURE_BACKGROUND_CONNS] += client->tally.background_conns;
		result[FIGURE_BACKGROUND_MESSAGES] += client->tally.background_messages;
		setup = RTE_MAX(setup, client->setup_cycles);
		if (i > 0)
			histogram_merge(latency, &client->latency);
	}
	result[FIGURE_NANOSECONDS] = picoseconds(last - first, 1000);
	result[FIGURE_SETUP_NANOSECONDS] = picoseconds(setup, 1000);
	result[FIGURE_MEMORY_BYTES] = resident_bytes();
	result[FIGURE_INTERRUPTED] = must_stop(run);
	if (latency->count > 0) {
		result[FIGURE_MIN] = picoseconds(latency->min, 1);
		result[FIGURE_AVG] = picoseconds(latency->sum, latency->count);
		result[FIGURE_P50] = picoseconds(histogram_quantile(latency, 500), 1);
		result[FIGURE_P99] = picoseconds(histogram_quantile(latency, 990), 1);
		result[FIGURE_P999] = picoseconds(histogram_quantile(latency, 999), 1);
		result[FIGURE_MAX] = picoseconds(latency->max, 1);
		histogram_count_bands(latency, histogram_quantile(latency, 999),
				      &result[FIGURE_BANDS]);
	}
	run->has_result = true;
}

static void
begin_closing(struct client *client)
{
	struct end *end = &client->end;
	struct note note = {.type = NOTE_RESULT};

	if (end->index == 0) {
		gather_result(end->run);
		memcpy(note.figures, end->run->result, sizeof(note.figures));
		end_send_note(end, &note);
	}
	background_stop(&client->background);
	for (unsigned int i = 1; i < end->link_total; i++)
		if (end->links[i].peer != 0)
			rdmsg_rpc_disconnect(end->rpc, end->links[i].peer);
		else if (end->links[i].conn != 0 && end->links[i].id != LINK_CHURN)
			rdmsg_finish(end->worker, end->links[i].conn);
	client->state = CLIENT_CLOSING;
}

static void
tick_dialling(struct client *client, uint64_t now)
{
	struct end *end = &client->end;
	struct run *run = end->run;

	if (end->links[0].connected) {
		dial_data_links(client);
		if (background_dial(client) && client->dials_left == 0 &&
		    client->dials_pending == 0) {
			client->setup_cycles = now - client->setup_cycles;
			arrive(client);
		}
	} else if (now > run->start_cycles + run->start_timeout_cycles) {
		rdmsg_error_set(
			ETIMEDOUT,
			"The server on %s did not start the next test: see what it printed, "
			"or raise connect_timeout in --dev.",
			run->address);
		run_fail(run);
	} else if (end->links[0].conn == 0 && now >= client->next_dial_cycles) {
		client_dial(client, end->links, 0);
	}
}

static void
tick_sending(struct client *client, uint64_t now)
{
	uint64_t *left = churns(client) ? &client->dials_left : &client->end.quota;

	if (now >= client->deadline_cycles || must_stop(client->end.run))
		*left = 0;
	dial_data_links(client);
	if (*left == 0 && client->dials_pending == 0)
		client->state = CLIENT_DRAINING;
}

static void
tick_draining(struct client *client)
{
	struct end *end = &client->end;
	const struct note sync = {
		.type = NOTE_SYNC,
		.figures[FIGURE_MESSAGES] =
			trial_has_requests(end->run->trial) ? end->sent - client->never_ran : 0,
	};

	if (churns(client) ? end->links_open > 1 + end->background_open
			   : trial_has_latency(end->run->trial) && end->received < end->sent)
		return;
	end_send_note(end, &sync);
	client->state = CLIENT_SYNCING;
}

static void
tick(struct end *end, uint64_t now)
{
	struct client *client = client_of(end);

	atomic_store_explicit(&end->progress, end->sent, memory_order_relaxed);
	background_tick(client, now);
	switch (client->state) {
	case CLIENT_DIALLING:
		tick_dialling(client, now);
		break;
	case CLIENT_SENDING:
		tick_sending(client, now);
		break;
	case CLIENT_DRAINING:
		tick_draining(client);
		break;
	case CLIENT_SYNCING:
		break;
	case CLIENT_WAITING:
		if (end->run->arrivals < (client->rounds + 1) * end->run->trial->workers)
			break;
		if (client->rounds < MEASURED_ROUND)
			begin_round(client);
		else
			begin_closing(client);
		break;
	case CLIENT_CLOSING:
		if (end->links_open == 1 && end->note_count == 0 && !client->finished)
			client->finished = rdmsg_finish(end->worker, end->links[0].conn) == 0;
		end->done = end->links_open == 0;
		break;
	}
}

int
client_open(struct client *client, struct run *run, unsigned int index, struct app_worker *worker)
{
	static bool (*const work[])(struct end * end) = {
		[TEST_LAT] = client_work_lat,	  [TEST_RATE] = client_work_rate,
		[TEST_RPC] = client_work_rpc,	  [TEST_READ] = client_work_read,
		[TEST_WRITE] = client_work_write, [TEST_CHURN] = client_work_churn,
	};
	const struct trial *trial = run->trial;
	unsigned int data_links = trial_share(trial, trial->conns, index);
	size_t slots = rte_align32pow2(trial->window);
	struct end *end = &client->end;
	int rc;

	end->ops = (struct end_ops){work[trial->test], tick, on_event, on_note};
	if (trial_has_slots(trial))
		end->ops.work =
			trial->test == TEST_READ ? client_work_slot_read : client_work_slot_write;
	end->run = run;
	end->index = index;
	end->tx_size = trial->request_size;
	end->rx_size = trial_reply_message(trial);
	end->window_mask = slots - 1;
	if (churns(client))
		end->quota = UNLIMITED;
	else
		client->dials_left = data_links;
	rc = end_open(end, MAX_WORKERS + 1 + index, data_links, worker);
	if (rc == 0 && test_is_one_sided(trial->test))
		rc = area_open(end, false, worker);
	if (rc == 0 && trial->test == TEST_CALL)
		rc = caller_open(end, worker);
	if (rc < 0)
		return rc;
	client->start_cycles = rdmsg_calloc_apart(end->link_count * slots, sizeof(uint64_t));
	if (client->start_cycles == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for the window: lower --window.");
	/* Those that are never timed all have the control connection's. */
	for (unsigned int i = 0; i < end->link_total; i++)
		end->links[i].start_cycles =
			client->start_cycles + (i < end->link_count ? i * slots : 0);
	background_open(client);
	return 0;
}

void
client_close(struct client *client)
{
	background_close(&client->background);
	end_close(&client->end);
	free(client->start_cycles);
}
