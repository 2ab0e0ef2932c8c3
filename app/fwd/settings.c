/* SPDX-License-Identifier: BSD-3-Clause */
/* The options of rdmsg-fwd. */
#include <stdio.h>
#include <unistd.h>

#include <rte_ether.h>

#include "fwd/settings.h"

#define AT(field) offsetof(struct settings, field)
#define HOUR (3600 * RDMSG_SECOND)
/* With its headers, within the longest frame that DPDK knows. */
#define LARGEST_MTU 16000

static const char *const slow_choices[] = {[SLOW_HOLD] = "hold", [SLOW_DROP] = "drop", NULL};

static const struct rdmsg_option rows[] = {
	{"ports", RDMSG_OPTION_TEXT, AT(ports), "all", 0, 0,
	 "Ids, ranges or names, as in 0-1,net_tap0; by default all that --dev leaves"},
	{"portmask", RDMSG_OPTION_TEXT, AT(portmask), "", 0, 0,
	 "The ports as a hexadecimal mask, as in -p 0x3"},
	{"workers", RDMSG_OPTION_NUMBER, AT(workers), "auto", 1, RTE_MAX_LCORE,
	 "Graphs, each with a queue pair of every port; auto is EAL's -l, or else 1"},
	{"mtu", RDMSG_OPTION_NUMBER, AT(mtu), "auto", RTE_ETHER_MIN_MTU, LARGEST_MTU,
	 "Raise the ports' MTU, for jumbo frames"},
	{"slow", RDMSG_OPTION_CHOICE, AT(slow), "hold", 0, 0,
	 "When a peer or a port is slow: hold the source back, or drop and count", slow_choices},
	{"metadata", RDMSG_OPTION_SWITCH, AT(metadata), "off", 0, 0,
	 "Send each frame's port, hash, VLAN tag, time and original length; peers must agree"},
	{"linger", RDMSG_OPTION_TIME, AT(linger_ns), "5s", 0, HOUR,
	 "How long to go on delivering after Ctrl-C"},
	{"stats-period", RDMSG_OPTION_TIME, AT(stats_period_ns), "auto", 0, 24 * HOUR,
	 "How often to print statistics; auto is 1s on a terminal or with --json, or else 0"},
	{"json", RDMSG_OPTION_SWITCH, AT(json), "off", 0, 0,
	 "Print statistics as JSON, one object a line"},
};

static const struct rdmsg_option_table table = {rows, RTE_DIM(rows), sizeof(struct settings)};

const struct app_description fwd_description = {
	.name = "rdmsg-fwd",
	.synopsis = "[options] --listen ADDR | --connect ADDR...",
	.about = "Bridges Ethernet ports to peers, in both directions, until Ctrl-C. The first "
		 "port\n"
		 "here is joined to each peer's first, and so on. Flows are spread over the peers "
		 "by\n"
		 "hash: repeat --connect for each. Name ports in the EAL options, with -a or "
		 "--vdev.",
	.examples = "# Carry a capture, in two terminals\n"
		    "rdmsg-fwd --vdev net_pcap0,tx_pcap=out.pcap -- --listen demo --metadata\n"
		    "rdmsg-fwd --vdev net_pcap0,rx_pcap=in.pcap -- --connect demo --metadata\n"
		    "# Bridge a NIC to another host\n"
		    "rdmsg-fwd -l 2-3 -a 3b:00.0 -- --dev verbs --connect 198.18.0.1:7400\n",
	.options = &table,
	.main_options = (const char *const[]){"ports", "portmask", "mtu", "slow", "metadata", NULL},
	.letters = (const struct app_letter[]){{'p', "portmask"}, {0}},
	.dials_many = true,
};

void
settings_settle(struct settings *settings)
{
	if (settings->workers == RDMSG_OPTION_AUTO)
		settings->workers = rte_lcore_count();
	if (settings->mtu == RDMSG_OPTION_AUTO)
		settings->mtu = 0;
	if (settings->stats_period_ns == RDMSG_OPTION_AUTO)
		settings->stats_period_ns =
			settings->json || isatty(STDOUT_FILENO) ? RDMSG_SECOND : 0;
}

void
settings_for_link(const struct settings *settings, char *text, size_t size)
{
	snprintf(text, size, "slow=%s,metadata=%s", slow_choices[settings->slow],
		 settings->metadata ? "on" : "off");
}
