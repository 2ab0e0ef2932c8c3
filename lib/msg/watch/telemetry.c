/* SPDX-License-Identifier: BSD-3-Clause */
/* The /rdmsg/ endpoints. They run on DPDK's telemetry threads, and read only what is published. */
#include <ctype.h>
#include <inttypes.h>

#include "msg/watch/drops.h"
#include "msg/watch/registry.h"
#include "msg/watch/reply.h"
#include "msg/watch/view.h"

#define MAX_PARAMS 3
#define STOPPED_AFTER_NS RDMSG_SECOND

struct request {
	const struct rdmsg *engine;
	const struct rdmsg_worker *worker;
	uint64_t last; /* the parameter after those two: FROM or ID */
	uint64_t now_ns;
};

struct endpoint {
	const char *path;
	const char *subject;
	const char *usage;
	unsigned int objects; /* leading parameters: an engine, and then a worker */
	unsigned int least, most;
	void (*answer)(const struct request *request, struct dict dict);
};

static __rte_format_printf(2, 3) void refuse(struct dict dict, const char *format, ...)
{
	char text[RTE_TEL_MAX_STRING_LEN];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	dict_add_text(dict, "error", text);
}

/* The other thread may have read the clock later. */
static uint64_t
age_of(const struct request *request, uint64_t then_ns)
{
	return request->now_ns - RTE_MIN(request->now_ns, then_ns);
}

static void
answer_engines(const struct request *request, struct dict dict)
{
	uint64_t id = registry_next_engine(request->last);

	rte_tel_data_start_array(dict.data, RTE_TEL_INT_VAL);
	while (id != 0 && rte_tel_data_add_array_int(dict.data, (int)id) == 0)
		id = registry_next_engine(id + 1);
}

static void
answer_engine(const struct request *request, struct dict dict)
{
	const struct rdmsg *engine = request->engine;
	unsigned int id = registry_next_worker(engine, request->last);
	int64_t in_flight = rdmsg_tx_in_flight(engine);
	struct rte_tel_data *workers;
	char hex[REPLY_HEX_SIZE], devices[RTE_TEL_MAX_STRING_LEN] = "";

	dict_add_number(dict, "id", engine->id);
	dict_add_text(dict, "driver", rdmsg_driver(engine));
	FOR_EACH_DEVICE(d, engine)
		rdmsg_list_append(devices, sizeof(devices), engine->devices[d].facts.name);
	dict_add_text(dict, "device", devices);
	dict_add_text(dict, "version", rdmsg_version());
	dict_add_text(dict, "incarnation", reply_hex(hex, engine->incarnation));
	dict_add_number(dict, "tx_in_flight", in_flight);
	dict_add_number(dict, "now_ns", request->now_ns);
	dict_add_number(dict, "timeout_ns", engine->options.timeout_ns);
	workers = dict_add_array(dict, "workers");
	while (workers != NULL && id != 0 && rte_tel_data_add_array_int(workers, (int)id) == 0)
		id = registry_next_worker(engine, id + 1);
	if (id != 0)
		dict_add_number(dict, "next", id);
}

static void
answer_counters(const struct request *request, struct dict dict)
{
	struct dict page = dict_add_dict(dict, "counters");
	unsigned int index = RTE_MIN(request->last, (uint64_t)UINT16_MAX);
	const char *name, *help;

	for (; (name = rdmsg_counter_describe(request->engine, index, &help)) != NULL; index++) {
		struct dict counter;

		if (!reply_has_room(dict.reply)) {
			dict_add_number(dict, "next", index);
			return;
		}
		counter = dict_add_dict(page, name);
		dict_add_text(counter, "kind", counter_is_gauge(index) ? "gauge" : "counter");
		dict_add_text(counter, "help", help);
	}
}

static const char *
worker_state(const struct rdmsg_worker *w, uint64_t since_poll_ns)
{
	if (__atomic_load_n(&w->failure, __ATOMIC_RELAXED) != 0)
		return "failed";
	if (since_poll_ns >= STOPPED_AFTER_NS || counter_value(w, COUNTER_POLLS) == 0)
		return "stopped";
	return "polling";
}

int
worker_show_drops(struct rdmsg_worker *w, const char *reason, const uint64_t *counter)
{
	unsigned int count = w->drop_reason_count;
	size_t length =
		reason != NULL ? strspn(reason, "abcdefghijklmnopqrstuvwxyz0123456789_") : 0;

	if (length == 0 || reason[length] != '\0' || length >= sizeof(w->drop_reasons->name) ||
	    counter == NULL)
		return rdmsg_fail(EINVAL, "Drops need a counter and a reason: give 1 to 31 of a-z, "
					  "0-9 and _.");
	for (unsigned int i = 0; i < count; i++)
		if (strcmp(w->drop_reasons[i].name, reason) == 0)
			return rdmsg_fail(EEXIST, "The link shows '%s' already: use another name.",
					  reason);
	if (count == MAX_DROP_REASONS)
		return rdmsg_fail(ENOSPC, "The link shows %d reasons already: merge some of yours.",
				  MAX_DROP_REASONS);
	memcpy(w->drop_reasons[count].name, reason, length + 1);
	w->drop_reasons[count].count = counter;
	__atomic_store_n(&w->drop_reason_count, count + 1, __ATOMIC_RELEASE);
	return 0;
}

static void
describe_drops(const struct rdmsg_worker *w, struct dict parent)
{
	unsigned int count = __atomic_load_n(&w->drop_reason_count, __ATOMIC_ACQUIRE);
	struct dict dict;

	if (count == 0)
		return;
	dict = dict_add_dict(parent, "drops");
	for (const struct drop_reason *at = w->drop_reasons; at < w->drop_reasons + count; at++)
		dict_add_number(dict, at->name, __atomic_load_n(at->count, __ATOMIC_RELAXED));
}

static void
answer_worker(const struct request *request, struct dict dict)
{
	const struct rdmsg_worker *w = request->worker;
	uint64_t since_poll_ns =
		age_of(request, __atomic_load_n(&w->ctx.tick_ns, __ATOMIC_RELAXED));
	const char *name;

	dict_add_number(dict, "id", w->ctx.id);
	dict_add_text(dict, "state", worker_state(w, since_poll_ns));
	dict_add_number(dict, "since_poll_ns", since_poll_ns);
	dict_add_number(dict, "now_ns", request->now_ns);
	dict_add_number(dict, "max_conns", w->engine->options.max_conns);
	for (unsigned int i = 0; (name = rdmsg_counter_describe(w->engine, i, NULL)) != NULL; i++)
		dict_add_number(dict, name, counter_value(w, i));
	describe_drops(w, dict);
}

static void
describe_conn(const struct request *request, struct dict dict, const struct conn_snapshot *conn)
{
	static const char *const states[] = {
		[RDMSG_CONN_CONNECTING] = "connecting",
		[RDMSG_CONN_ESTABLISHED] = "established",
		[RDMSG_CONN_CLOSING] = "closing",
		[RDMSG_CONN_INTERRUPTED] = "interrupted",
	};
	char hex[REPLY_HEX_SIZE], device[RDMSG_DEVICE_NAME_MAX], why[RTE_TEL_MAX_STRING_LEN];
	uint32_t index = conn->identity.handle & TAG_INDEX_MASK;

	conn_describe_device(request->worker, index, device);
	conn_describe_why(request->worker, index, why, sizeof(why));
	dict_add_text(dict, "id", reply_hex(hex, conn->identity.handle));
	dict_add_text(dict, "state", states[conn->status.state]);
	dict_add_text(dict, "local", conn->identity.local);
	dict_add_text(dict, "peer", conn->identity.peer);
	dict_add_text(dict, "device", device);
	dict_add_text(dict, "why", why);
	dict_add_text(dict, "psk_id", engine_psk_id(request->engine, conn->psk));
	dict_add_number(dict, "dialled", conn->status.dialled);
	dict_add_number(dict, "quiet", conn->status.quiet);
	dict_add_text(dict, "stall", rdmsg_stall_name(conn->status.stall));
	dict_add_number(dict, "stall_ns", conn->status.stall_ns);
	dict_add_number(dict, "age_ns", age_of(request, conn->identity.opened_ns));
#define ADD_FIGURE(type, name) dict_add_number(dict, #name, conn->name);
	VIEW_FIGURES(ADD_FIGURE)
#undef ADD_FIGURE
}

static void
answer_conns(const struct request *request, struct dict dict)
{
	const struct rdmsg_worker *w = request->worker;
	struct dict page = dict_add_dict(dict, "conns");
	struct conn_snapshot conn;
	char hex[REPLY_HEX_SIZE];

	for (uint64_t index = request->last; index < w->ctx.limits.max_conns; index++) {
		if (!view_read(&w->views[index], &conn))
			continue;
		if (!reply_has_room(dict.reply)) {
			dict_add_number(dict, "next", index);
			return;
		}
		describe_conn(request, dict_add_dict(page, reply_hex(hex, conn.identity.handle)),
			      &conn);
	}
}

static void
describe_history(struct dict dict, const struct history_entry *entries, unsigned int n)
{
	for (const struct history_entry *entry = entries; entry < entries + n; entry++) {
		char serial[sizeof("18446744073709551615")];
		struct dict event;

		snprintf(serial, sizeof(serial), "%" PRIu64, entry->serial);
		event = dict_add_dict(dict, serial);
		dict_add_text(event, "event", entry->name);
		dict_add_text(event, "detail", entry->detail);
		dict_add_number(event, "count", entry->times);
		dict_add_number(event, "age_ns", entry->age_ns);
	}
}

static void
answer_conn(const struct request *request, struct dict dict)
{
	const struct rdmsg_worker *w = request->worker;
	rdmsg_conn_t handle = request->last;
	const struct conn_view *view =
		&w->views[(handle & TAG_INDEX_MASK) % w->ctx.limits.max_conns];
	struct history_entry entries[HISTORY_LENGTH];
	struct conn_snapshot conn;

	if (view_read(view, &conn) && conn.identity.handle == handle) {
		unsigned int n = history_read(w, &view->history, request->now_ns, entries);

		if (view_is_still(view, handle)) {
			describe_conn(request, dict, &conn);
			describe_history(dict_add_dict(dict, "events"), entries, n);
			return;
		}
	}
	refuse(dict, "Worker %u has no connection %#" PRIx64 ": /rdmsg/conns lists them.",
	       w->ctx.id, handle);
}

static const struct endpoint endpoints[] = {
	{"/rdmsg/engines", "The ids of the engines", "[FROM]", 0, 0, 1, answer_engines},
	{"/rdmsg/engine", "An engine, and its workers' ids", "ENGINE[,FROM]", 1, 1, 2,
	 answer_engine},
	{"/rdmsg/counters", "What each counter means", "ENGINE[,FROM]", 1, 1, 2, answer_counters},
	{"/rdmsg/worker", "A worker's state and counters", "ENGINE,WORKER", 2, 2, 2, answer_worker},
	{"/rdmsg/conns", "A page of connections", "ENGINE,WORKER[,FROM]", 2, 2, 3, answer_conns},
	{"/rdmsg/conn", "A connection and its last events", "ENGINE,WORKER,ID", 2, 3, 3,
	 answer_conn},
};

static const char *
skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* Returns how many numbers there are, decimal or 0x hexadecimal, or -1 for any other text. */
static int
parse_numbers(const char *text, uint64_t numbers[MAX_PARAMS])
{
	if (text == NULL || *skip_spaces(text) == '\0')
		return 0;
	for (int n = 0; n < MAX_PARAMS; n++) {
		char *end;

		text = skip_spaces(text);
		if (!isdigit((unsigned char)*text))
			return -1;
		errno = 0;
		numbers[n] = strtoull(text, &end, text[1] == 'x' || text[1] == 'X' ? 16 : 10);
		if (errno != 0)
			return -1;
		text = skip_spaces(end);
		if (*text == '\0')
			return n + 1;
		if (*text++ != ',')
			return -1;
	}
	return -1;
}

static void
answer_for_worker(const struct endpoint *endpoint, struct request *request, uint64_t id,
		  struct dict dict)
{
	request->worker = registry_find_worker(request->engine, id);
	if (request->worker == NULL) {
		refuse(dict,
		       "Engine %" PRIu64 " has no worker %" PRIu64 ": /rdmsg/engine lists them.",
		       request->engine->id, id);
		return;
	}
	endpoint->answer(request, dict);
}

static void
answer(const struct endpoint *endpoint, const char *params, struct dict dict)
{
	uint64_t numbers[MAX_PARAMS] = {0};
	int count = parse_numbers(params, numbers);
	struct request request = {.last = numbers[endpoint->objects]};

	if (count < (int)endpoint->least || count > (int)endpoint->most) {
		refuse(dict, "The parameters are wrong: give whole numbers, as in %s,%s.",
		       endpoint->path, endpoint->usage);
		return;
	}
	if (endpoint->objects == 0) {
		endpoint->answer(&request, dict);
		return;
	}
	request.engine = registry_find_engine(numbers[0]);
	if (request.engine == NULL) {
		refuse(dict, "There is no engine %" PRIu64 ": /rdmsg/engines lists them.",
		       numbers[0]);
		return;
	}
	request.now_ns = engine_now_ns(request.engine);
	if (endpoint->objects == 1)
		endpoint->answer(&request, dict);
	else
		answer_for_worker(endpoint, &request, numbers[1], dict);
}

/* It always returns 0: for anything else DPDK answers only null, and leaks what was added. */
static int
handle_command(const char *path, const char *params, struct rte_tel_data *data)
{
	struct reply reply = {0};
	struct dict dict = dict_start(&reply, data);

	registry_lock();
	for (size_t i = 0; i < RTE_DIM(endpoints); i++)
		if (strcmp(path, endpoints[i].path) == 0)
			answer(&endpoints[i], params, dict);
	registry_unlock();
	if (reply.failed)
		refuse(dict, "There was no memory for the whole reply: free some, and ask again.");
	return 0;
}

RTE_INIT(register_endpoints)
{
	for (size_t i = 0; i < RTE_DIM(endpoints); i++) {
		char help[RTE_TEL_MAX_STRING_LEN];

		snprintf(help, sizeof(help), "%s. Parameters: %s", endpoints[i].subject,
			 endpoints[i].usage);
		rte_telemetry_register_cmd(endpoints[i].path, handle_command, help);
	}
}
