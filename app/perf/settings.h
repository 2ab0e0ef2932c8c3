/* SPDX-License-Identifier: BSD-3-Clause */
/* What the user asked for, and the list of trials that it comes to. */
#ifndef RDMSG_PERF_SETTINGS_H
#define RDMSG_PERF_SETTINGS_H

#include <stdbool.h>

#include <rdmsg_rpc.h>

#include "util/option.h"

#define MAX_BURST 1024
#define MAX_WINDOW 65536
#define MAX_WORKERS 256
#define MAX_TRIALS 256
/* Connections of --background-churn that a worker has open at once. */
#define MAX_BACKGROUND_CHURNING 16
/* A call with more bytes than this, either way, has them in bulk buffers. */
#define MAX_CALL_MESSAGE 4096
/* What lib/rpc adds to a small call at most, and the longest message that it makes of bulk data. */
#define CALL_HEADER_BYTES 24u
#define CALL_FRAME_BYTES (32u << 10)
#define UNLIMITED UINT64_MAX

enum test {
	TEST_LAT,
	TEST_RATE,
	TEST_RPC,
	TEST_CALL,
	TEST_READ,
	TEST_WRITE,
	TEST_CHURN,
	TEST_TOUR, /* each of the others in turn */
};

enum share {
	SHARE_AUTO,
	SHARE_ON,
	SHARE_OFF,
};

enum in_place {
	IN_PLACE_OFF,
	IN_PLACE_TX = 1 << 0,
	IN_PLACE_RX = 1 << 1,
	IN_PLACE_ON = IN_PLACE_TX | IN_PLACE_RX,
};

/* What the ends do with a message's bytes. */
enum payload {
	PAYLOAD_SUMMED, /* the job of job.h */
	PAYLOAD_UNTOUCHED,
	PAYLOAD_VERIFIED, /* a pattern, of which every byte is compared */
};

extern const char *const test_names[];
extern const char *const payload_names[];
extern const char *const in_place_names[];

/* The values of settings_table's rows. */
struct settings {
	uint64_t test;
	char size[RDMSG_OPTION_TEXT_SIZE];
	uint64_t burst;
	uint64_t conns;
	uint64_t idle;
	uint64_t background_churn;
	uint64_t background_stream;
	uint64_t workers;
	uint64_t paired;
	uint64_t window;
	uint64_t reply_size;
	uint64_t bulk;
	uint64_t cancel_percent;
	uint64_t deadline_ns;
	uint64_t duration_ns;
	uint64_t count;
	uint64_t warmup_ns;
	uint64_t data_room;
	uint64_t share;
	uint64_t in_place;
	uint64_t mixed;
	uint64_t payload;
	uint64_t verify;
	uint64_t json;
	uint64_t chart;
};

extern const struct rdmsg_option_table settings_table;

/* One measurement, with nothing left to defaults. */
struct trial {
	unsigned int index;
	enum test test;
	uint32_t size; /* of a message or an operation */
	uint32_t request_size; /* of the client's messages */
	uint32_t reply_size;
	uint32_t burst;
	uint32_t conns; /* of all workers together */
	uint32_t idle; /* likewise */
	uint32_t background_churn; /* connections a second, likewise */
	uint32_t background_stream; /* bytes of each message; 0 for no stream */
	uint32_t background_call_size; /* what takes the stream's place beside calls */
	uint32_t background_window; /* those calls, on each connection */
	uint32_t cancel_percent;
	uint64_t deadline_ns; /* 0 for none */
	uint32_t workers; /* at each end */
	uint32_t window;
	uint32_t data_room;
	uint64_t duration_ns; /* may be UNLIMITED */
	uint64_t count; /* may be UNLIMITED */
	uint64_t warmup_ns;
	enum payload payload;
	bool bulk; /* the measured calls have their bytes in a source and a sink */
	bool paired;
	bool mixed;
	enum share share;
	enum in_place in_place;
};

struct schedule {
	struct trial trials[MAX_TRIALS];
	unsigned int count;
};

/* Checks the settings against each other. Both ends get the same schedule from them. */
int settings_schedule(const struct settings *settings, struct schedule *schedule);

/* The settings as lines of "key=value", and back. Text that is read is checked like options. */
void settings_write(const struct settings *settings, char *text, size_t size);
int settings_read(char *text, struct settings *settings);

/* Fails if any is set that only a client can choose. */
int settings_check_for_server(const struct settings *settings);

static inline bool
test_is_one_sided(enum test test)
{
	return test == TEST_READ || test == TEST_WRITE;
}

/* Whether the client learns of the end of each message or operation, and so can time it. */
static inline bool
trial_has_latency(const struct trial *trial)
{
	return trial->test != TEST_RATE;
}

/* Whether each read or write has a slot, and an empty request has the server fill or check it. */
static inline bool
trial_has_slots(const struct trial *trial)
{
	return test_is_one_sided(trial->test) && trial->payload != PAYLOAD_UNTOUCHED;
}

/* Whether the server gets messages, other than notes. */
static inline bool
trial_has_requests(const struct trial *trial)
{
	return !test_is_one_sided(trial->test) || trial_has_slots(trial);
}

static inline bool
trial_has_bulk_calls(const struct trial *trial)
{
	return trial->bulk || trial->background_window > 0;
}

static inline bool
trial_ends_calls_early(const struct trial *trial)
{
	return trial->cancel_percent > 0 || trial->deadline_ns > 0;
}

/* The most calls of one connection that its server holds. */
static inline uint32_t
trial_requests_held(const struct trial *trial)
{
	return RTE_MIN(trial->window + trial->background_window, (uint32_t)RDMSG_RPC_WINDOW_MAX);
}

/* Of the server's messages. */
static inline uint32_t
trial_reply_message(const struct trial *trial)
{
	return trial->bulk ? 0 : trial->reply_size;
}

/* One worker's part of a total. */
static inline uint64_t
trial_share(const struct trial *trial, uint64_t total, unsigned int worker)
{
	if (total == UNLIMITED)
		return UNLIMITED;
	return total / trial->workers + (worker < total % trial->workers);
}

/* The most unmeasured connections that a worker has. One that closed may linger beside the next. */
static inline unsigned int
trial_background_links(const struct trial *trial, unsigned int worker)
{
	return trial_share(trial, trial->idle, worker) + (trial->background_stream > 0) +
	       (trial->background_churn > 0 ? 2 * MAX_BACKGROUND_CHURNING : 0);
}

/* For rdmsg_conn_params. */
static inline uint64_t
trial_conn_flags(const struct trial *trial)
{
	return trial->in_place & IN_PLACE_RX ? RDMSG_CONN_RX_IN_PLACE : 0;
}

/* That is to be expected of a message or an operation. */
double trial_mean_size(const struct trial *trial);

/* The bytes that one mbuf holds. */
static inline uint32_t
trial_segment(const struct trial *trial)
{
	return trial->data_room - RTE_PKTMBUF_HEADROOM;
}

/* The longest message, in either direction. */
static inline uint32_t
trial_longest_message(const struct trial *trial)
{
	uint32_t measured = RTE_MAX(trial->request_size, trial_reply_message(trial));

	if (trial->test == TEST_CALL)
		return measured + CALL_HEADER_BYTES;
	return RTE_MAX(measured, trial->background_stream);
}

#endif
