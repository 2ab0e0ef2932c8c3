/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells the application what the tables hold: options, drivers, counters, reasons and stalls. */
#include <strings.h>

#include "msg/core/sized.h"
#include "msg/core/worker.h"

struct description {
	const char *name;
	const char *text;
};

static const struct description reasons[] = {
	[0] = {"unknown", "The connection closed for a reason that this release does not know."},
	[RDMSG_REASON_FINISHED] = {"finished", "Both ends finished, and every message was taken."},
	[RDMSG_REASON_ABORTED] = {"aborted", "This end aborted or rejected the connection."},
	[RDMSG_REASON_DISCONNECTED] = {"disconnected",
				       "The peer disconnected before both ends had finished: it "
				       "aborted or its process ended, so see its log."},
	[RDMSG_REASON_TIMEOUT] =
		{"timeout", "The peer was silent for longer than the timeout: check that it is "
			    "running, polling and reachable, or raise timeout."},
	[RDMSG_REASON_NO_LISTENER] =
		{"no_listener",
		 "Nobody is listening at that address: start the listener first, "
		 "check the address, and give both ends a driver in common, with the same cm=."},
	[RDMSG_REASON_UNREACHABLE] = {"unreachable",
				      "The peer could not be reached: check the address, the route "
				      "and the link."},
	[RDMSG_REASON_REJECTED] = {"rejected",
				   "The peer's application rejected the connection: see its code "
				   "and its log."},
	[RDMSG_REASON_EXPIRED] =
		{"expired", "Set-up did not finish in time: check that the listener polls and "
			    "answers requests, or raise connect_timeout."},
	[RDMSG_REASON_PEER_FULL] =
		{"peer_full", "The peer has all the connections that it may: try again later, "
			      "or raise its max_conns."},
	[RDMSG_REASON_NO_WORKER] =
		{"no_worker", "The worker that was asked for does not listen at that address: "
			      "ask for another, or for any."},
	[RDMSG_REASON_VERSION] = {"version",
				  "The peer speaks another version of the protocol: run matching "
				  "releases of rdmsg on both ends."},
	[RDMSG_REASON_PROTOCOL] =
		{"protocol", "The peer broke the protocol: check that it is an rdmsg endpoint, "
			     "and see the log."},
	[RDMSG_REASON_STALLED] = {"stalled", "Not used: a peer that answers is waited for."},
	[RDMSG_REASON_RETRY_EXCEEDED] =
		{"retry_exceeded",
		 "The device got no acknowledgement: the peer or a link is down, or the ends "
		 "differ in MTU, GID or traffic class, or the network drops packets, so check "
		 "each."},
	[RDMSG_REASON_QP_ERROR] =
		{"qp_error", "The queue pair failed: see the log for the device's status, and "
			     "check the peer, the firmware and the driver."},
	[RDMSG_REASON_BAD_COMPLETION] =
		{"bad_completion", "The device reported work that was never posted: check its "
				   "firmware and driver."},
	[RDMSG_REASON_SETUP_FAILED] = {"setup_failed",
				       "One end could not get the resources for a connection: see "
				       "the logs, and check the memlock and descriptor limits."},
	[RDMSG_REASON_DEVICE_FAILED] =
		{"device_failed",
		 "The device or one of its queues failed: see the kernel's log, "
		 "then open the engine again, or give it another device and resume=on."},
	[RDMSG_REASON_ACCESS_DENIED] =
		{"access_denied",
		 "A read or a write was refused: stop using a key before its owner "
		 "revokes it or deregisters its memory."},
	[RDMSG_REASON_GAVE_UP] =
		{"gave_up", "The connection could not be resumed in time: check the link, and that "
			    "the peer is running and still listening, or raise patience."},
	[RDMSG_REASON_PEER_RESTARTED] =
		{"peer_restarted",
		 "The peer has restarted, and knows nothing of this connection: dial again, and "
		 "decide what to do about the messages not known to be delivered."},
	[RDMSG_REASON_FORGOTTEN] = {"forgotten",
				    "The peer had closed the connection before it could be "
				    "resumed: see its log, or raise its patience."},
	[RDMSG_REASON_PORT_DOWN] = {"port_down",
				    "The device's port went down: check the cable and the switch."},
	[RDMSG_REASON_MOVING] = {"moving",
				 "A better path works, and the connection is moving to it."},
	[RDMSG_REASON_WRONG_PSK] =
		{"wrong_psk", "The two ends have no key in common: give both the same psk_file."},
	[RDMSG_REASON_NO_PSK] = {"no_psk", "Only one end has a key: give both the same psk_file."},
	[RDMSG_REASON_ENCRYPT_DIFFERS] =
		{"encrypt_differs",
		 "Only one end has encrypt=off: give it to both, or to neither."},
	[RDMSG_REASON_TAMPERED] = {"tampered", "What came from the peer was changed or replayed on "
					       "its way: check the network between the two ends."},
};

static const struct {
	struct description description;
	bool is_gauge;
} counters[] = {[COUNTER_POLLS] = {{"polls", "Calls of rdmsg_poll"}, false},
#define COUNTER_ROW(name, help) {{#name, help}, false},
#define GAUGE_ROW(name, help) {{#name, help}, true},
		RDMSG_COUNTER_TABLE(COUNTER_ROW, GAUGE_ROW)
#undef COUNTER_ROW
#undef GAUGE_ROW
};

const char *
rdmsg_version(void)
{
	return RDMSG_VERSION;
}

const char *
rdmsg_last_error(void)
{
	return rdmsg_error_text();
}

const char *
rdmsg_reason_name(unsigned int reason)
{
	return reasons[reason < RTE_DIM(reasons) ? reason : 0].name;
}

const char *
rdmsg_reason_text(unsigned int reason)
{
	return reasons[reason < RTE_DIM(reasons) ? reason : 0].text;
}

const char *
rdmsg_stall_name(unsigned int stall)
{
	static const char *const names[] = {
		[RDMSG_STALL_NONE] = "none",
		[RDMSG_STALL_CREDIT] = "credit",
		[RDMSG_STALL_SEND_QUEUE] = "send_queue",
		[RDMSG_STALL_POOL] = "pool",
		[RDMSG_STALL_GRANT] = "grant",
		[RDMSG_STALL_PAUSE] = "pause",
		[RDMSG_STALL_INTERRUPTED] = "interrupted",
	};

	return stall < RTE_DIM(names) ? names[stall] : "unknown";
}

bool
describe_option(const struct rdmsg_spec_part *part, unsigned int *index,
		struct rdmsg_option_info *theirs)
{
	const struct rdmsg_option *option;
	struct rdmsg_option_info info = {0};

	if (*index >= part->table->count) {
		*index -= part->table->count;
		return false;
	}
	option = &part->table->rows[*index];
	info.name = option->name;
	info.driver = part->driver != NULL ? part->driver->name : NULL;
	info.help = option->help;
	info.default_value = option->default_value;
	rdmsg_option_format_range(option, info.range, sizeof(info.range));
	if (part->values != NULL)
		rdmsg_option_format(option, part->values, info.value, sizeof(info.value));
	else
		snprintf(info.value, sizeof(info.value), "%s", option->default_value);
	SIZED_EXPORT(rdmsg_option_info, theirs, &info);
	return true;
}

static int
fail_past_last_option(void)
{
	return rdmsg_fail(ENOENT, "There are no more options: stop at the first -ENOENT.");
}

static int
describe_specs(const struct rdmsg_spec_list *list, unsigned int index,
	       struct rdmsg_option_info *info)
{
	for (const struct rdmsg_spec *spec = list->specs; spec < list->specs + list->count;
	     spec++) {
		for (unsigned int i = 0; i < spec->count; i++) {
			const struct rdmsg_spec_part *part = &spec->parts[i];

			/* Each spec has the engine's own. */
			if (part->active && (part->driver != NULL || spec == list->specs) &&
			    describe_option(part, &index, info))
				return 0;
		}
	}
	return fail_past_last_option();
}

int
rdmsg_option_describe(const struct rdmsg *engine, unsigned int index,
		      struct rdmsg_option_info *info)
{
	if (engine != NULL)
		return describe_specs(&engine->specs, index, info);
	if (describe_option(&(struct rdmsg_spec_part){NULL, &options_table}, &index, info))
		return 0;
	for (const struct rdmsg_driver *at = rdmsg_drivers(); at != NULL; at = at->next)
		if (describe_option(&(struct rdmsg_spec_part){at, &at->options}, &index, info))
			return 0;
	return fail_past_last_option();
}

int
rdmsg_spec_describe(const char *text, unsigned int index, struct rdmsg_option_info *info)
{
	struct rdmsg_spec_list specs;
	struct options options;
	int rc = options_parse(&specs, &options, text);

	if (rc != 0)
		return rc;
	rc = describe_specs(&specs, index, info);
	rdmsg_spec_list_free(&specs);
	return rc;
}

const char *
rdmsg_driver_describe(unsigned int index, const char **summary)
{
	const struct rdmsg_driver *driver = rdmsg_drivers();

	for (; driver != NULL && index > 0; index--)
		driver = driver->next;
	if (driver == NULL)
		return NULL;
	if (summary != NULL)
		*summary = driver->summary;
	return driver->name;
}

int
rdmsg_spec_check(const char *text)
{
	struct rdmsg_spec_list specs;
	struct options options;
	int rc = options_parse(&specs, &options, text);

	if (rc != 0)
		return rc;
	for (unsigned int i = 0; rc == 0 && i < specs.count; i++)
		rc = rdmsg_spec_validate(&specs.specs[i]);
	rdmsg_spec_list_free(&specs);
	return rc;
}

const char *
rdmsg_counter_describe(const struct rdmsg *engine, unsigned int index, const char **help)
{
	struct description found;

	if (index < RTE_DIM(counters)) {
		found = counters[index].description;
	} else {
		index -= RTE_DIM(counters);
		if (engine == NULL || index >= engine->counter_count)
			return NULL;
		found.name = engine->counters[index].name;
		found.text = engine->counters[index].help;
	}
	if (help != NULL)
		*help = found.text;
	return found.name;
}

/* Drivers keep only totals. */
bool
counter_is_gauge(unsigned int index)
{
	return index < RTE_DIM(counters) && counters[index].is_gauge;
}

uint64_t
counter_value(const struct rdmsg_worker *w, unsigned int index)
{
	const uint64_t *own = (const uint64_t *)&w->ctx.counters;

	if (index == COUNTER_POLLS)
		return __atomic_load_n(&w->ctx.counters.busy_polls, __ATOMIC_RELAXED) +
		       __atomic_load_n(&w->ctx.counters.idle_polls, __ATOMIC_RELAXED);
	if (index < RTE_DIM(counters))
		return __atomic_load_n(&own[index - 1], __ATOMIC_RELAXED);
	/* One of several groups may be freed at any time. */
	own = engine_has_choice(w->engine) ? w->device_counters : w->group->counters;
	return __atomic_load_n(&own[index - RTE_DIM(counters)], __ATOMIC_RELAXED);
}

unsigned int
rdmsg_counters_read(const struct rdmsg_worker *w, uint64_t *values, unsigned int n)
{
	unsigned int count = RTE_DIM(counters) + w->engine->counter_count;

	for (unsigned int i = 0; i < n && i < count; i++)
		values[i] = counter_value(w, i);
	return count;
}

int
rdmsg_counter_read(const struct rdmsg_worker *w, const char *name, uint64_t *value)
{
	const char *known;

	for (unsigned int i = 0; (known = rdmsg_counter_describe(w->engine, i, NULL)) != NULL;
	     i++) {
		if (strcasecmp(known, name) == 0) {
			*value = counter_value(w, i);
			return 0;
		}
	}
	return rdmsg_fail(
		ENOENT, "There is no counter '%.60s': rdmsg_counter_describe() lists them.", name);
}
