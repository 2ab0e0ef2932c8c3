/* SPDX-License-Identifier: BSD-3-Clause */
/* Records the steps of a connection's life, and logs the last few if it fails. */
#include <inttypes.h>

#include "msg/watch/trace.h"
#include "msg/watch/view.h"

RTE_LOG_REGISTER(history_logtype, rdmsg.history, NOTICE);

/* Shorter ones are what flow control does all the time, and would crowd out everything else. */
#define LONG_STALL_NS (100 * RDMSG_MILLISECOND)
#define LOGGED_POOL_STALL_NS RDMSG_SECOND
#define LOGGED_STALL_NS (5 * RDMSG_SECOND)
#define TICK_BITS 36
#define TICK_MASK ((UINT64_C(1) << TICK_BITS) - 1)
#define ENTRY_TEXT_SIZE 80

union record {
	uint64_t word;
	struct {
		uint64_t tick : TICK_BITS;
		uint64_t serial : 8; /* tells a reader that the record was overwritten */
		uint64_t step : 6;
		uint64_t detail : 6;
		uint64_t times : 8;
	};
};

enum detail {
	DETAIL_NONE,
	DETAIL_ROUTINE,
	DETAIL_PEER,
	DETAIL_STALL,
	DETAIL_STATUS,
	DETAIL_REASON,
	DETAIL_DEVICE,
};

static const struct {
	const char *name;
	enum detail detail;
} steps[] = {
#define STEP_ROW(id, name, detail) {#name, DETAIL_##detail},
	HISTORY_STEPS(STEP_ROW)
#undef STEP_ROW
};

static const char *
detail_name(const struct rdmsg_worker *w, enum step step, unsigned int detail)
{
	switch (steps[step].detail) {
	case DETAIL_DEVICE:
		return w->engine->devices[detail].facts.name;
	case DETAIL_STALL:
		return rdmsg_stall_name(detail);
	case DETAIL_STATUS:
		return queue_transport->error_name(detail);
	case DETAIL_REASON:
		return rdmsg_reason_name(detail);
	default:
		return "";
	}
}

static void
trace_step(const struct rdmsg_worker *w, const struct conn *c, enum step step, unsigned int detail)
{
	const char *text =
		steps[step].detail == DETAIL_PEER ? c->setup.peer : detail_name(w, step, detail);

	switch (step) {
#define STEP_CASE(upper, name, kind) \
	case STEP_##upper: \
		rdmsg_trace_##name(w->engine->id, c->handle, c->path->endpoint.qp_num, w->ctx.id, \
				   text); \
		break;
		HISTORY_STEPS(STEP_CASE)
#undef STEP_CASE
	}
}

static void
keep(struct history *history, enum step step, unsigned int detail, uint64_t at_ns)
{
	uint64_t serial = history->count;
	union record last = {history->records[(serial + HISTORY_LENGTH - 1) % HISTORY_LENGTH]};
	union record record = {.tick = at_ns >> TICK_SHIFT, .step = step, .detail = detail};

	if (serial > 0 && last.step == record.step && last.detail == record.detail) {
		serial--;
		record.times = last.times;
	}
	record.serial = serial;
	record.times += record.times < UINT8_MAX;
	/* Pairs with history_read(), which must find the record that the count speaks of. */
	__atomic_store_n(&history->records[serial % HISTORY_LENGTH], record.word, __ATOMIC_RELEASE);
	__atomic_store_n(&history->count, serial + 1, __ATOMIC_RELEASE);
}

static void
note_at(struct rdmsg_worker *w, struct conn *c, enum step step, unsigned int detail, uint64_t at_ns)
{
	trace_step(w, c, step, detail);
	if (c->resume.interrupted &&
	    (steps[step].detail == DETAIL_ROUTINE || steps[step].detail == DETAIL_PEER))
		return;
	c->noted.at_ns = RTE_MAX(c->noted.at_ns, at_ns);
	keep(&view_of(w, c)->history, step, detail, c->noted.at_ns);
}

void
history_note(struct rdmsg_worker *w, struct conn *c, enum step step, unsigned int detail)
{
	if (c->probe.is_probe)
		return;
	view_identify(w, c);
	view_sample(w, c);
	note_at(w, c, step, detail, w->ctx.tick_ns);
}

void
history_note_errors(struct rdmsg_worker *w, struct conn *c)
{
	for (; c->noted.errors != c->path->errors; c->noted.errors++)
		history_note(w, c, STEP_COMPLETION_FAILED, c->path->last_error);
}

/* Nothing closes a connection for these, so they must not pass in silence. */
static bool
log_stall(struct rdmsg_worker *w, const struct conn *c, struct stall stall)
{
	const struct path *path = c->path;
	struct worker_ctx *ctx = &w->ctx;
	bool receiving = list_is_linked(&path->rx_wait.link) || path->starved;
	bool silent = ctx->polled_ns - path->heard_ns > stall.ns / 2;
	char peer[RDMSG_ADDRESS_SIZE];

	if (stall.cause == RDMSG_STALL_PAUSE ||
	    stall.ns < (stall.cause == RDMSG_STALL_POOL ? LOGGED_POOL_STALL_NS : LOGGED_STALL_NS))
		return false;
	/* The next visit tries again. These lines must not crowd out those of failures. */
	if (!log_limit_allows(&w->stall_log_limit, ctx->tick_ns))
		return false;
	view_plain_text(peer, sizeof(peer), c->setup.peer);
	if (stall.cause == RDMSG_STALL_POOL)
		MSG_LOG(WARNING,
			"Worker %u: Pool '%s' has no room for a message %s %s, which needs %u "
			"mbufs beside those planned for the application: free some, or raise the "
			"plan's stalled_conns, max_message or held.",
			ctx->id, receiving ? ctx->rx.pool->name : ctx->tx_pool->name,
			receiving ? "from" : "to", peer,
			list_is_linked(&path->rx_wait.link) ? path->rx_wait.mbufs : 1);
	else
		MSG_LOG(NOTICE,
			"Worker %u: Connection %#" PRIx64 " has waited %" PRIu64
			" s for %s to take more (%s): %s.",
			ctx->id, c->handle, stall.ns / RDMSG_SECOND, peer,
			rdmsg_stall_name(stall.cause),
			silent ? "it has been silent, so check that it is running and polling"
			       : "check that it does, and that no paused connections wait for each "
				 "other in a circle");
	return true;
}

void
history_visit(struct rdmsg_worker *w, struct conn *c)
{
	struct stall stall = view_sample(w, c);

	if (c->state != CONN_ESTABLISHED || c->probe.is_probe) {
		c->noted.stall = RDMSG_STALL_NONE;
		return;
	}
	if (stall.ns < LONG_STALL_NS)
		stall.cause = RDMSG_STALL_NONE;
	if (likely(stall.cause == c->noted.stall)) {
		if (stall.cause != RDMSG_STALL_NONE && !c->noted.stall_logged)
			c->noted.stall_logged = log_stall(w, c, stall);
		return;
	}
	c->noted.stall = stall.cause;
	c->noted.stall_logged = false;
	if (stall.cause == RDMSG_STALL_NONE)
		note_at(w, c, STEP_FLOWING, 0, w->ctx.tick_ns);
	else
		note_at(w, c, STEP_STALLED, stall.cause, w->ctx.tick_ns - stall.ns);
}

unsigned int
history_read(const struct rdmsg_worker *w, const struct history *history, uint64_t now_ns,
	     struct history_entry entries[HISTORY_LENGTH])
{
	uint64_t count = __atomic_load_n(&history->count, __ATOMIC_ACQUIRE);
	unsigned int n = 0;

	for (uint64_t serial = count - RTE_MIN(count, (uint64_t)HISTORY_LENGTH); serial < count;
	     serial++) {
		union record record = {__atomic_load_n(&history->records[serial % HISTORY_LENGTH],
						       __ATOMIC_ACQUIRE)};
		uint64_t ticks = ((now_ns >> TICK_SHIFT) - (uint64_t)record.tick) & TICK_MASK;

		if (record.serial != (uint8_t)serial)
			continue;
		entries[n++] = (struct history_entry){
			.serial = serial,
			/* It may be later than the caller's reading of the clock. */
			.age_ns = ticks <= TICK_MASK / 2 ? ticks << TICK_SHIFT : 0,
			.times = record.times,
			.name = steps[record.step].name,
			.detail = detail_name(w, record.step, record.detail),
		};
	}
	return n;
}

/* As in "-1.204s attempt_failed (no_listener) x3". */
static void
append_entry(char *list, size_t size, const struct history_entry *entry)
{
	uint64_t age_ms = entry->age_ns / RDMSG_MILLISECOND;
	char text[ENTRY_TEXT_SIZE], detail[ENTRY_TEXT_SIZE] = "", times[16] = "";

	if (entry->detail[0] != '\0')
		snprintf(detail, sizeof(detail), " (%s)", entry->detail);
	if (entry->times > 1)
		snprintf(times, sizeof(times), " x%u", entry->times);
	snprintf(text, sizeof(text), "-%" PRIu64 ".%03" PRIu64 "s %s%s%s", age_ms / 1000,
		 age_ms % 1000, entry->name, detail, times);
	rdmsg_list_append(list, size, text);
}

/* A peer that leaves, or turns a dial down, is an everyday matter whose story is in its own log. */
static uint32_t
log_level_of(enum rdmsg_reason reason)
{
	switch (reason) {
	case RDMSG_REASON_DISCONNECTED:
	case RDMSG_REASON_NO_LISTENER:
	case RDMSG_REASON_REJECTED:
	case RDMSG_REASON_PEER_FULL:
	case RDMSG_REASON_NO_WORKER:
		return RTE_LOG_INFO;
	default:
		return reason_is_psk_mismatch(reason) ? RTE_LOG_INFO : RTE_LOG_NOTICE;
	}
}

void
history_log_failure(struct rdmsg_worker *w, const struct conn *c)
{
	uint32_t level = log_level_of(c->close.reason);
	char list[HISTORY_LENGTH * ENTRY_TEXT_SIZE] = "", omitted[64] = "";
	struct history_entry entries[HISTORY_LENGTH];
	struct conn_snapshot snapshot;
	unsigned int n;

	if (!rte_log_can_log(history_logtype, level))
		return;
	if (!log_limit_allows(&w->history_log_limit, w->ctx.tick_ns)) {
		w->unlogged_failures++;
		return;
	}
	if (w->unlogged_failures > 0)
		snprintf(omitted, sizeof(omitted), " %u earlier failures were not logged.",
			 w->unlogged_failures);
	w->unlogged_failures = 0;
	view_read(view_of(w, c), &snapshot);
	n = history_read(w, &view_of(w, c)->history, w->ctx.tick_ns, entries);
	for (unsigned int i = 0; i < n; i++)
		append_entry(list, sizeof(list), &entries[i]);
	rte_log(level, history_logtype,
		"rdmsg: Worker %u: Connection %#" PRIx64 " with %s failed (%s). %s "
		"Its last events: %s.%s\n",
		w->ctx.id, c->handle, snapshot.identity.peer, rdmsg_reason_name(c->close.reason),
		rdmsg_reason_text(c->close.reason), list, omitted);
}
