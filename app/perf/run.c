/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs one trial: opens an engine that fits it, shares its ends out among lcores, and loops. */
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>

#include "common/lcores.h"
#include "perf/client.h"
#include "perf/report.h"
#include "perf/server.h"
#include "util/apart.h"

#define WORK_PER_TICK 64
/* An lcore with nothing to do for this many ticks may be keeping its peer off the CPU. */
#define IDLE_TICKS 16
/* For connections that are being refused, or are closed and not yet gone. */
#define SPARE_CONNS 8
/* Large mbufs get fewer credits, so that the buffers in use stay in the CPU's cache. */
#define WINDOW_BYTES (1 << 20)
#define MIN_WINDOW 16
#define BUSY_CONNS 8
#define MIN_SHARED_SIZE 1024
#define RETRY_TIGHT 2
/* The peer may take this long to map, fill and register each MiB of its areas. */
#define AREA_NS_PER_MIB (50 * RDMSG_MILLISECOND)

static unsigned int
conns_per_worker(const struct trial *trial)
{
	return 1 + trial_share(trial, trial->conns, 0);
}

static uint64_t
area_setup_ns(const struct trial *trial)
{
	uint64_t slots =
		trial_has_slots(trial) ? (uint64_t)trial->conns * trial->window : trial->workers;
	uint64_t call_bytes =
		(uint64_t)trial->background_window * 2 * trial->background_call_size +
		(trial->bulk ? (uint64_t)trial->window * (trial->size + trial->reply_size) : 0);

	if (trial->test == TEST_CALL)
		return (trial->conns * call_bytes >> 20) * AREA_NS_PER_MIB;
	return test_is_one_sided(trial->test) ? (slots * trial->size >> 20) * AREA_NS_PER_MIB : 0;
}

/* The control connection has shown the path. Without one, both ends are in this process. */
static bool
is_on_shm(const struct run *run)
{
	const char *device = run->session->path.device;

	return run->session->args.uses_shm && (device[0] == '\0' || strcmp(device, "shm") == 0);
}

bool
run_shares(const struct run *run, uint32_t tx_size)
{
	const struct trial *trial = run->trial;

	if (trial->share != SHARE_AUTO)
		return trial->share == SHARE_ON;
	return is_on_shm(run) && (trial_has_bulk_calls(trial) ||
				  RTE_MAX(tx_size, trial->background_stream) >= MIN_SHARED_SIZE);
}

static int
check_descriptors(const struct run *run, unsigned int conns_per_end)
{
	uint64_t needed = (uint64_t)conns_per_end * run_end_total(run);
	struct rlimit limit;

	if (!is_on_shm(run) || getrlimit(RLIMIT_NOFILE, &limit) < 0 || needed < limit.rlim_cur)
		return 0;
	return rdmsg_fail(EMFILE,
			  "These shm connections need %" PRIu64
			  " descriptors, and the limit is %" PRIu64 ": raise \"ulimit -n\"%s.",
			  needed, (uint64_t)limit.rlim_cur,
			  run->session->args.role == APP_ROLE_NONE
				  ? ", or give each end a process with --listen and --connect"
				  : "");
}

static bool
has_large_mbufs(const struct trial *trial)
{
	return trial_segment(trial) > RTE_MBUF_DEFAULT_DATAROOM;
}

static void
add_key(struct run *run, const char *name, uint64_t value)
{
	size_t used = strlen(run->keys);

	snprintf(run->keys + used, sizeof(run->keys) - used, "%s%s=%" PRIu64, used > 0 ? "," : "",
		 name, value);
}

static void
set_limit(struct run *run, const char *name, enum rdmsg_option_type type, uint64_t needed)
{
	if (run->tight || needed > app_engine_option(NULL, name, type))
		add_key(run, name, needed);
}

static void
choose_keys(struct run *run)
{
	const struct trial *trial = run->trial;
	unsigned int conns = conns_per_worker(trial);
	uint32_t window = RTE_MAX(WINDOW_BYTES / trial_segment(trial), (uint32_t)MIN_WINDOW);

	set_limit(run, "max_conns", RDMSG_OPTION_NUMBER,
		  (trial->test == TEST_CHURN ? 2 * conns : conns) +
			  trial_background_links(trial, 0) + SPARE_CONNS);
	set_limit(run, "max_message", RDMSG_OPTION_SIZE,
		  RTE_MAX(trial_longest_message(trial), trial_has_bulk_calls(trial)
								? CALL_FRAME_BYTES
								: RTE_MBUF_DEFAULT_DATAROOM));
	if (!has_large_mbufs(trial))
		return;
	add_key(run, "window", window);
	add_key(run, "rx_budget",
		window * RTE_MIN(conns + (trial->background_stream > 0), (unsigned int)BUSY_CONNS));
	add_key(run, "tx_cap", window);
	add_key(run, "send_budget", 2 * window);
}

static int
open_engine(struct run *run)
{
	const struct trial *trial = run->trial;
	unsigned int conns = conns_per_worker(trial);
	unsigned int background = trial_background_links(trial, 0);
	uint64_t max_conns;
	int rc;

	choose_keys(run);
	rc = app_engine_open(&run->session->args, run->keys, &run->engine);
	if (rc < 0)
		return rc;
	max_conns = app_engine_option(run->engine, "max_conns", RDMSG_OPTION_NUMBER);
	if (max_conns < conns + background)
		return rdmsg_fail(ENOSPC,
				  "A worker needs %u connections, one of them for control, and "
				  "max_conns is %" PRIu64 ": raise it, or lower --conns or --idle.",
				  conns + background, max_conns);
	run->start_timeout_cycles = cycles_from_ns(
		app_engine_option(run->engine, "connect_timeout", RDMSG_OPTION_TIME) +
		area_setup_ns(trial));
	return check_descriptors(run, conns + background);
}

/* In one process, ends alternate, so that a pair's are neighbours. */
static int
open_ends(struct run *run, struct app_worker *workers)
{
	enum app_role role = run->session->args.role;
	unsigned int count = run->trial->workers;
	int rc = 0;

	if (role != APP_ROLE_CONNECT)
		run->servers = rdmsg_calloc_apart(count, sizeof(*run->servers));
	if (role != APP_ROLE_LISTEN)
		run->clients = rdmsg_calloc_apart(count, sizeof(*run->clients));
	if ((role != APP_ROLE_CONNECT && run->servers == NULL) ||
	    (role != APP_ROLE_LISTEN && run->clients == NULL))
		return rdmsg_fail(ENOMEM, "There is no memory for the workers: lower --workers.");
	for (unsigned int i = 0; rc == 0 && i < count; i++) {
		if (run->clients != NULL) {
			rc = client_open(&run->clients[i], run, i, &workers[run->end_count]);
			run->ends[run->end_count++] = &run->clients[i].end;
		}
		if (rc == 0 && run->servers != NULL) {
			rc = server_open(&run->servers[i], run, i, &workers[run->end_count]);
			run->ends[run->end_count++] = &run->servers[i].end;
		}
	}
	return rc;
}

static void
close_ends(struct run *run)
{
	for (unsigned int i = 0; i < run->trial->workers; i++) {
		if (run->clients != NULL)
			client_close(&run->clients[i]);
		if (run->servers != NULL)
			end_close(&run->servers[i].end);
	}
	free(run->clients);
	free(run->servers);
}

/* A server sees nothing of plain reads and writes. */
static bool
servers_count(const struct run *run)
{
	return run->servers != NULL && trial_has_requests(run->trial);
}

static uint64_t
messages_so_far(const struct run *run)
{
	uint64_t total = 0;

	for (unsigned int i = 0; i < run->trial->workers; i++)
		total += servers_count(run) ? run->servers[i].end.progress
					    : run->clients[i].end.progress;
	return total;
}

/* How many neighbouring ends go to the same lcore. */
static unsigned int
ends_together(const struct run *run)
{
	return run->trial->paired && run->session->args.role == APP_ROLE_NONE ? 2 : 1;
}

static bool
work_a_while(struct end **ends, unsigned int count)
{
	bool busy = false;

	for (int turn = 0; turn < WORK_PER_TICK; turn++)
		for (unsigned int i = 0; i < count; i++)
			busy |= ends[i]->ops.work(ends[i]);
	return busy;
}

static void
lcore_loop(unsigned int lcore, void *arg)
{
	struct run *run = arg;
	struct end *ends[RTE_DIM(run->ends)];
	struct progress progress;
	unsigned int count = 0, idle_ticks = 0;
	bool counted = false;

	for (unsigned int i = 0; i < run->end_count; i++)
		if (i / ends_together(run) % run->lcores == lcore)
			ends[count++] = run->ends[i];
	progress_start(&progress, lcore == 0 && (run->clients != NULL || servers_count(run)));
	/* One that is done polls on, since its queue of a port may get another worker's packets. */
	while (!(counted && run->lcores_done == run->lcores) &&
	       !atomic_load_explicit(&run->failed, memory_order_relaxed)) {
		bool busy = work_a_while(ends, count), done = true;
		uint64_t now = rte_rdtsc();

		for (unsigned int i = 0; i < count; i++) {
			end_flush_notes(ends[i]);
			ends[i]->ops.tick(ends[i], now);
			done &= ends[i]->done;
		}
		if (done && !counted) {
			run->lcores_done++;
			counted = true;
		}
		if (now >= progress.due_cycles)
			progress_show(&progress, run->trial, messages_so_far(run));
		idle_ticks = busy ? 0 : idle_ticks + 1;
		if (idle_ticks >= IDLE_TICKS)
			sched_yield();
	}
	progress_clear(&progress);
	for (unsigned int i = 0; i < count; i++) {
		if (ends[i]->links[0].connected)
			app_hang_up(ends[i]->worker, ends[i]->links[0].conn);
		rdmsg_worker_detach(ends[i]->worker);
	}
}

static int
measure(struct run *run)
{
	const uint64_t *result = run->result;
	uint64_t errors;
	int rc = 0;

	run->lcores = RTE_MIN(rte_lcore_count(), run->end_count / ends_together(run));
	run->start_cycles = rte_rdtsc();
	app_lcores_run(run->lcores, lcore_loop, run);
	if (run->failed)
		return rdmsg_fail(EIO, "%s", run->failure);
	if (!run->has_result)
		return rdmsg_fail(EPROTO, "The client left without a result: see what it printed.");
	errors = result[FIGURE_ERRORS];
	if (result[FIGURE_MESSAGES] > 0 || !result[FIGURE_INTERRUPTED])
		rc = report_result(run);
	if (rc == 0 && errors > 0 && run->trial->test == TEST_CALL)
		return rdmsg_fail(EBADMSG,
				  "%" PRIu64 " of the calls had wrong bytes, ran twice, or had "
				  "their buffers touched after they ended: report this.",
				  errors);
	if (rc == 0 && errors > 0)
		return rdmsg_fail(EBADMSG,
				  "%" PRIu64 " of the %s arrived changed or out of order: check "
				  "the device and its memory, and report this.",
				  errors,
				  test_is_one_sided(run->trial->test) ? "operations" : "messages");
	return rc < 0 ? rc : result[FIGURE_INTERRUPTED] != 0;
}

static int
attempt(struct session *session, const struct trial *trial, bool tight)
{
	struct run run = {.session = session, .trial = trial, .tight = tight};
	struct app_worker workers[RTE_DIM(run.ends)];
	int rc;

	memcpy(run.address, session->args.addresses[0], sizeof(run.address));
	memset(workers, 0, sizeof(workers));
	rc = open_engine(&run);
	if (rc == 0)
		rc = open_ends(&run, workers);
	if (rc == 0)
		rc = measure(&run);
	else if (!tight)
		rc = RETRY_TIGHT;
	close_ends(&run);
	return run.engine != NULL ? app_engine_close(run.engine, workers, run.end_count, rc) : rc;
}

/*
 * The library's default limits take larger pools, and so are part of what is measured. They may be
 * too much for the memory or the device.
 */
int
run_trial(struct session *session, const struct trial *trial)
{
	int rc = attempt(session, trial,
			 has_large_mbufs(trial) || trial->payload == PAYLOAD_VERIFIED);

	return rc == RETRY_TIGHT ? attempt(session, trial, true) : rc;
}
