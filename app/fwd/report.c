/* SPDX-License-Identifier: BSD-3-Clause */
/* Gathers the counters into a JSON object, and prints that, or a text that is made from it. */
#include <stdio.h>

#include "common/process.h"
#include "fwd/port_stats.h"
#include "fwd/report.h"

#define MAX_LINK_COUNTERS 64

static const struct {
	const char *key, *counter;
	double scale;
} rates[] = {
	{"tx_pps", "tx_packets", 1},
	{"tx_bps", "tx_bytes", 8},
	{"rx_pps", "rx_packets", 1},
	{"rx_bps", "rx_bytes", 8},
};

static json_int_t
get(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void
add(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_integer((json_int_t)(get(object, key) + value)));
}

static void
add_lane(json_t *object, const struct lane *lane, bool final)
{
	uint64_t values[MAX_LINK_COUNTERS], copies = 0;
	unsigned int count = rdmsg_pkt_counters_read(lane->link, values, RTE_DIM(values));

	for (unsigned int i = 0; i < RTE_MIN(count, RTE_DIM(values)); i++)
		add(object, rdmsg_pkt_counter_describe(i, NULL), values[i]);
	if (final) {
		add(object, "tx_in_doubt", get(object, "tx_in_flight"));
		json_object_set_new(object, "tx_in_flight", json_integer(0));
	}
	rdmsg_counter_read(rdmsg_pkt_worker(lane->link), "tx_copies", &copies);
	add(object, "tx_copies", copies);
	add(object, "port_waits", READ(lane->egress.waits));
	add(object, "port_dropped_full", READ(lane->egress.dropped_full));
	add(object, "port_dropped_unfit", READ(lane->egress.dropped_unfit));
	if (lane->egress.capture != NULL)
		add(object, "port_sent", lane->egress.capture->frames);
	for (unsigned int i = 0; i < lane->ingress.queue_count; i++)
		if (lane->ingress.queues[i].capture != NULL)
			add(object, "port_received", lane->ingress.queues[i].capture->frames);
}

static json_t *
count_port(const struct bridge *bridge, unsigned int index, bool final)
{
	struct port_stats stats = port_stats_read(bridge->ports[index].id);
	json_t *object = json_object();

	add(object, "port_received", stats.received);
	add(object, "port_missed", stats.missed);
	add(object, "port_no_mbuf", stats.no_mbuf);
	add(object, "port_sent", stats.sent);
	add(object, "port_errors", stats.errors);
	for (unsigned int worker = 0; worker < bridge->settings->workers; worker++)
		add_lane(object, &bridge->lanes[bridge_lane_index(bridge, worker, index)], final);
	return object;
}

static void
add_rates(json_t *object, const json_t *before, double seconds)
{
	for (unsigned int i = 0; i < RTE_DIM(rates); i++) {
		json_int_t gain = get(object, rates[i].counter) - get(before, rates[i].counter);

		add(object, rates[i].key, (uint64_t)((double)gain * rates[i].scale / seconds));
	}
}

static json_t *
gather(const struct bridge *bridge, const json_t *previous, double seconds, bool final)
{
	double period = seconds - json_real_value(json_object_get(previous, "seconds"));
	json_t *all = json_pack("{s:b, s:f, s:s, s:s, s:I}", "final", final, "seconds", seconds,
				"driver", rdmsg_driver(bridge->engine), "version", rdmsg_version(),
				"workers", (json_int_t)bridge->settings->workers);
	json_t *ports = json_array(), *value;
	const char *key;

	for (unsigned int i = 0; i < bridge->port_count; i++) {
		json_t *port = count_port(bridge, i, final);

		add_rates(port, json_array_get(json_object_get(previous, "ports"), i), period);
		json_object_foreach(port, key, value)
		{
			add(all, key, json_integer_value(value));
		}
		add(port, "port", bridge->ports[i].id);
		json_array_append_new(ports, port);
	}
	json_object_set_new(all, "ports", ports);
	return all;
}

static void
print_row(const json_t *port, const char *title, const char *const cells[6])
{
	printf("  %-11s", title);
	for (int i = 0; i < 6; i += 2)
		printf(" %10s %-*lld", cells[i], i < 4 ? 12 : 0, get(port, cells[i + 1]));
	printf("\n");
}

#define ROW(port, title, ...) print_row(port, title, (const char *const[]){__VA_ARGS__})

static void
print_port(const json_t *port, const char *label, double seconds)
{
	json_int_t conns = get(port, "conns");

	printf("\n  ######## Port %s at %.1f s: %lld connection%s ########\n", label, seconds,
	       conns, conns == 1 ? "" : "s");
	ROW(port, "From port", "packets:", "port_received", "missed:", "port_missed",
	    "no mbuf:", "port_no_mbuf");
	ROW(port, "To peers", "packets:", "tx_packets", "pps:", "tx_pps", "bps:", "tx_bps");
	ROW(port, "", "delivered:", "tx_delivered", "dropped:", "tx_dropped",
	    "in doubt:", "tx_in_doubt");
	ROW(port, "From peers", "packets:", "rx_packets", "pps:", "rx_pps", "bps:", "rx_bps");
	ROW(port, "To port", "packets:", "port_sent", "full:", "port_dropped_full",
	    "unfit:", "port_dropped_unfit");
}

static void
print_ledger(json_t *all)
{
	static const char reason[] = "tx_dropped_";
	const char *key;
	json_t *value;

	printf("\nreceived %lld from peers, and gave %lld to ports\n", get(all, "rx_packets"),
	       get(all, "port_sent"));
	printf("sent %lld = delivered %lld + dropped %lld + in doubt %lld\n",
	       get(all, "tx_offered"), get(all, "tx_delivered"), get(all, "tx_dropped"),
	       get(all, "tx_in_doubt"));
	json_object_foreach(all, key, value)
	{
		if (strncmp(key, reason, strlen(reason)) == 0 && json_integer_value(value) > 0)
			printf("  dropped (%s): %lld\n", key + strlen(reason),
			       json_integer_value(value));
	}
}

static int
print(const struct bridge *bridge, json_t *all, double seconds)
{
	if (bridge->settings->json) {
		json_dumpf(all, stdout, JSON_REAL_PRECISION(9));
		printf("\n");
		return app_flush_output();
	}
	for (unsigned int i = 0; i < bridge->port_count; i++)
		print_port(json_array_get(json_object_get(all, "ports"), i), bridge->ports[i].label,
			   seconds);
	if (json_is_true(json_object_get(all, "final")))
		print_ledger(all);
	return app_flush_output();
}

int
report_period(struct report *report, const struct bridge *bridge, double seconds)
{
	json_t *all = gather(bridge, report->previous, seconds, false);

	json_decref(report->previous);
	report->previous = all;
	return print(bridge, all, seconds);
}

int
report_final(struct report *report, const struct bridge *bridge, double seconds)
{
	json_t *all = gather(bridge, NULL, seconds, true);
	int rc = print(bridge, all, seconds);

	json_decref(all);
	json_decref(report->previous);
	return rc;
}
