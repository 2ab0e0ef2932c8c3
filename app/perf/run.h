/* SPDX-License-Identifier: BSD-3-Clause */
/* One trial in progress: an engine of its own, and the ends that this process runs on it. */
#ifndef RDMSG_PERF_RUN_H
#define RDMSG_PERF_RUN_H

#include <stdatomic.h>

#include <rte_cycles.h>

#include "common/engine.h"
#include "common/process.h"
#include "perf/protocol.h"
#include "perf/settings.h"

struct result {
	const struct trial *trial;
	uint64_t figures[FIGURE_COUNT];
};

/* What lasts from one trial to the next. */
struct session {
	struct app_args args;
	uint64_t token;
	struct app_path path;
	bool json;
	unsigned int result_count;
	struct result results[MAX_TRIALS]; /* those that were printed */
};

struct run {
	struct session *session;
	const struct trial *trial;
	struct rdmsg *engine;
	bool tight; /* the engine's limits are no higher than the trial needs, to save memory */
	char keys[256]; /* for the device string, where the library's defaults do not fit */
	char address[APP_ADDRESSES_SIZE];
	/* How long one end waits for the other to start the trial. */
	uint64_t start_timeout_cycles;
	uint64_t start_cycles;
	unsigned int lcores;
	unsigned int end_count;
	struct end *ends[2 * MAX_WORKERS];
	struct client *clients; /* one for each worker, or NULL at a --listen end */
	struct server *servers; /* one for each worker, or NULL at a --connect end */

	atomic_uint arrivals; /* at the clients' barriers */
	atomic_uint lcores_done;
	atomic_bool stopped; /* by the server */
	atomic_bool failed;
	char failure[RDMSG_ERROR_SIZE];

	bool has_result;
	uint64_t result[FIGURE_COUNT];
};

/* Runs a trial, and prints its result. Returns 1 if either end was interrupted. */
int run_trial(struct session *session, const struct trial *trial);

/* Ends the run on every lcore, with the calling thread's sentence unless another was first. */
static inline void
run_fail(struct run *run)
{
	if (!atomic_exchange(&run->failed, true))
		snprintf(run->failure, sizeof(run->failure), "%s", rdmsg_error_text());
}

/* How many ends this process runs, once all are open. */
static inline unsigned int
run_end_total(const struct run *run)
{
	return run->trial->workers * (run->session->args.role == APP_ROLE_NONE ? 2 : 1);
}

/* Whether an end that sends measured messages of this size takes them from a shared pool. */
bool run_shares(const struct run *run, uint32_t tx_size);

static inline uint64_t
cycles_from_ns(uint64_t ns)
{
	return (uint64_t)((unsigned __int128)ns * rte_get_tsc_hz() / RDMSG_SECOND);
}

#endif
