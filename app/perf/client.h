/* SPDX-License-Identifier: BSD-3-Clause */
/* A client worker: it dials, sends and measures. */
#ifndef RDMSG_PERF_CLIENT_H
#define RDMSG_PERF_CLIENT_H

#include "perf/background.h"
#include "perf/histogram.h"

/* Few enough for a listener's backlog. */
#define MAX_DIALS_PENDING 32

/* SENDING to WAITING is one round. The first round is the warm-up. */
enum client_state {
	CLIENT_DIALLING,
	CLIENT_SENDING, /* until the time or the count is up */
	CLIENT_DRAINING, /* until every reply is in */
	CLIENT_SYNCING, /* until the server has got everything */
	CLIENT_WAITING, /* for the other clients */
	CLIENT_CLOSING,
};

/* Counts, as of the start of a round until it is over, and then of the round itself. */
struct tally {
	uint64_t messages;
	uint64_t tx_messages;
	uint64_t tx_bytes;
	uint64_t tx_sends;
	uint64_t in_flight_updates; /* at both ends */
	uint64_t background_conns;
	uint64_t background_messages;
	uint64_t cancelled;
	uint64_t timed_out;
};

struct client {
	struct end end;
	enum client_state state;
	unsigned int rounds; /* begun so far */
	bool finished; /* it has half-closed the control connection */
	unsigned int dials_pending; /* without the background's churn */
	uint64_t dials_left; /* of measured connections; in churn, of this round */
	uint64_t next_dial_cycles;
	uint64_t deadline_cycles;
	uint64_t first_cycles; /* of the round */
	uint64_t last_cycles;
	uint64_t ping_cycles; /* when the ping that is under way began */
	uint64_t setup_cycles; /* when set-up began, and later how long it took */
	uint64_t cancelled; /* calls so far */
	uint64_t timed_out;
	uint64_t never_ran; /* of both */
	struct note ack; /* the last */
	uint64_t *start_cycles; /* shared out among the links */
	struct tally tally;
	struct background background;
	struct histogram latency;
};

int client_open(struct client *client, struct run *run, unsigned int index,
		struct app_worker *worker);
void client_close(struct client *client);

/* Dials on the first of a queue of spare links. Returns false if it must be tried again. */
bool client_dial(struct client *client, struct link *link, uint32_t id);

/* The hot loop of each test, in traffic.c. */
bool client_work_lat(struct end *end);
bool client_work_rate(struct end *end);
bool client_work_rpc(struct end *end);
bool client_work_read(struct end *end);
bool client_work_write(struct end *end);
bool client_work_slot_read(struct end *end);
bool client_work_slot_write(struct end *end);
bool client_work_churn(struct end *end);

static inline struct client *
client_of(struct end *end)
{
	return container_of(end, struct client, end);
}

#endif
