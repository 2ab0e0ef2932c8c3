/* SPDX-License-Identifier: BSD-3-Clause */
/* Follows the counts of lost frames. */
#include <errno.h>
#include <inttypes.h>

#include <rte_ethdev.h>

#include "common/engine.h"
#include "common/process.h"
#include "fwd/losses.h"
#include "fwd/port_stats.h"

int
losses_publish(struct bridge *bridge)
{
	for (unsigned int i = 0; i < bridge_lane_count(bridge); i++) {
		struct lane *lane = &bridge->lanes[i];

		if (rdmsg_pkt_show_drops(lane->link, "port_dropped_full",
					 &lane->egress.dropped_full) < 0 ||
		    rdmsg_pkt_show_drops(lane->link, "port_dropped_unfit",
					 &lane->egress.dropped_unfit) < 0 ||
		    rdmsg_pkt_show_drops(lane->link, "port_missed", &lane->port_missed) < 0 ||
		    rdmsg_pkt_show_drops(lane->link, "port_no_mbuf", &lane->port_no_mbuf) < 0 ||
		    rdmsg_pkt_show_drops(lane->link, "port_errors", &lane->port_errors) < 0)
			return app_fail_library(rte_errno);
	}
	return 0;
}

static bool
is_first_time(bool *said, bool happened)
{
	if (*said || !happened)
		return false;
	*said = true;
	return true;
}

static void
watch_lane(const struct bridge *bridge, struct lane *lane, struct said *said)
{
	const struct app_port *port = lane->egress.port;

	if (is_first_time(&said->unfit, READ(lane->egress.dropped_unfit) > 0))
		app_say("port %s: dropping frames that are not of %u to %u bytes%s", port->label,
			RTE_ETHER_HDR_LEN, egress_longest(&lane->egress),
			port->sends_chains ? "" : "; --mtu raises that");
	if (is_first_time(&said->full, READ(lane->egress.dropped_full) > 0))
		app_say("port %s: dropping frames that it does not take", port->label);
	for (unsigned int i = 0; i < lane->ingress.queue_count; i++) {
		const struct capture *capture = lane->ingress.queues[i].capture;

		if (capture == NULL)
			continue;
		if (is_first_time(&said->cut,
				  capture->has_cut_frames && !bridge->settings->metadata))
			app_say("%s was cut by a snap length: only --metadata, at both ends, "
				"carries the original lengths",
				capture->path);
		if (is_first_time(&said->unreadable, capture->failed))
			app_say("%s: the rest cannot be read: %s", capture->path, capture->error);
	}
}

/* A lane's counts do not tell its files apart, so a lost frame counts against each. */
static bool
is_delivered(const struct ingress *ingress)
{
	uint64_t frames = 0, delivered = 0, offered = 0;

	for (unsigned int i = 0; i < ingress->queue_count; i++) {
		const struct capture *capture = ingress->queues[i].capture;

		if (capture != NULL && (!capture->ended || capture->failed))
			return false;
		frames += capture != NULL ? capture->frames : 0;
	}
	rdmsg_pkt_counter_read(ingress->link, "tx_delivered", &delivered);
	rdmsg_pkt_counter_read(ingress->link, "tx_offered", &offered);
	return delivered >= frames && delivered == offered;
}

/* Returns the first input capture, of all or of those that are not wholly delivered, or NULL. */
static const struct capture *
find_input(const struct bridge *bridge, bool undelivered)
{
	for (unsigned int i = 0; i < bridge_lane_count(bridge); i++) {
		const struct ingress *ingress = &bridge->lanes[i].ingress;

		if (undelivered && is_delivered(ingress))
			continue;
		for (unsigned int queue = 0; queue < ingress->queue_count; queue++)
			if (ingress->queues[queue].capture != NULL)
				return ingress->queues[queue].capture;
	}
	return NULL;
}

static void
tell_of_completion(struct bridge *bridge)
{
	if (is_first_time(&bridge->said_complete,
			  find_input(bridge, false) != NULL && find_input(bridge, true) == NULL))
		app_say("every input capture has been read and delivered%s",
			bridge->stopping ? "" : "; Ctrl-C ends the run");
}

void
losses_watch(struct bridge *bridge)
{
	/* A port's own counts go with its first lane. */
	for (unsigned int i = 0; i < bridge->port_count; i++) {
		struct lane *lane = &bridge->lanes[bridge_lane_index(bridge, 0, i)];
		struct port_stats stats = port_stats_read(bridge->ports[i].id);

		WRITE(lane->port_missed, stats.missed);
		WRITE(lane->port_no_mbuf, stats.no_mbuf);
		WRITE(lane->port_errors, stats.errors);
		for (unsigned int worker = 0; worker < bridge->settings->workers; worker++)
			watch_lane(bridge, &bridge->lanes[bridge_lane_index(bridge, worker, i)],
				   &bridge->said[i]);
	}
	tell_of_completion(bridge);
}

static uint64_t
total(const struct bridge *bridge, const char *counter)
{
	uint64_t sum = 0;

	for (unsigned int i = 0; i < bridge_lane_count(bridge); i++) {
		uint64_t value = 0;

		rdmsg_pkt_counter_read(bridge->lanes[i].link, counter, &value);
		sum += value;
	}
	return sum;
}

static void
tell_of_unread(const struct ingress *ingress)
{
	for (unsigned int i = 0; i < ingress->queue_count; i++) {
		struct capture *capture = ingress->queues[i].capture;

		if (capture != NULL && capture_has_more(capture))
			app_say("%s was read only up to frame %" PRIu64, capture->path,
				(uint64_t)capture->frames);
	}
}

static int
check_files(const struct lane *lane)
{
	int rc = capture_check(lane->egress.capture);

	for (unsigned int i = 0; rc == 0 && i < lane->ingress.queue_count; i++)
		rc = capture_check(lane->ingress.queues[i].capture);
	return rc;
}

static int
check_lengths(const struct bridge *bridge)
{
	uint64_t too_long = total(bridge, "tx_dropped_too_long");
	uint64_t malformed = total(bridge, "tx_dropped_malformed");

	if (too_long > 0)
		return rdmsg_fail(
			EMSGSIZE,
			"%" PRIu64 " of the frames were dropped as too long: raise "
			"max_message in --dev, which is %" PRIu64 " here, at both ends.",
			too_long,
			app_engine_option(bridge->engine, "max_message", RDMSG_OPTION_SIZE));
	if (malformed > 0)
		return rdmsg_fail(
			EIO,
			"%" PRIu64 " of the frames came garbled from their port, and were "
			"dropped: net_pcap reads only 65535 bytes of one from a pipe or an "
			"interface, so give it a file.",
			malformed);
	return 0;
}

static int
check_delivery(const struct bridge *bridge)
{
	const struct capture *input = find_input(bridge, true);

	if (input == NULL || bridge->settings->slow == SLOW_DROP)
		return 0;
	return rdmsg_fail(EIO,
			  "%s was not wholly delivered: keep it, and run again until the forwarder "
			  "says that it has been.",
			  input->path);
}

int
losses_check(struct bridge *bridge)
{
	uint64_t dropped = total(bridge, "tx_dropped") + total(bridge, "rx_dropped");
	uint64_t in_doubt = total(bridge, "tx_in_doubt") + total(bridge, "tx_in_flight");
	int rc = 0;

	losses_watch(bridge);
	for (unsigned int i = 0; i < bridge_lane_count(bridge); i++) {
		const struct lane *lane = &bridge->lanes[i];

		dropped += lane->egress.dropped_full + lane->egress.dropped_unfit +
			   lane->port_missed + lane->port_errors;
		tell_of_unread(&lane->ingress);
		if (rc == 0)
			rc = check_files(lane);
	}
	if (dropped + in_doubt > 0)
		app_say("not every frame was carried: %" PRIu64 " dropped, %" PRIu64 " in doubt",
			dropped, in_doubt);
	if (rc == 0)
		rc = check_lengths(bridge);
	return rc < 0 ? rc : check_delivery(bridge);
}
