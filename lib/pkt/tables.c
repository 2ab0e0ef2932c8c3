/* SPDX-License-Identifier: BSD-3-Clause */
/* A link's options and counters, by name. */
#include <strings.h>

#include "msg/core/options.h"
#include "msg/watch/drops.h"
#include "pkt/link.h"

static const char *const slow_modes[] = {[SLOW_HOLD] = "hold", [SLOW_DROP] = "drop", NULL};

static const struct rdmsg_option option_rows[] = {
	{"slow", RDMSG_OPTION_CHOICE, offsetof(struct pkt_options, slow), "hold", 0, 0,
	 "When a peer is slow or away: hold the source back, or drop and count", slow_modes},
	{"metadata", RDMSG_OPTION_SWITCH, offsetof(struct pkt_options, metadata), "off", 0, 0,
	 "Carry input port, RSS hash, VLAN tags, timestamp and original length; the same at both "
	 "ends"},
	{"redial", RDMSG_OPTION_TIME, offsetof(struct pkt_options, redial_ns), "1s",
	 RDMSG_MILLISECOND, 3600 * RDMSG_SECOND,
	 "The longest wait between dials, which starts at 10ms and doubles, and for a dead peer's "
	 "packets to be received"},
};

static const struct rdmsg_option_table option_table = {option_rows, RTE_DIM(option_rows),
						       sizeof(struct pkt_options)};

static const struct {
	const char *name;
	const char *help;
} counter_rows[] = {
#define COUNTER_ROW(name, help) {#name, help},
	PKT_COUNTERS(COUNTER_ROW)
#undef COUNTER_ROW
};

int
pkt_options_parse(const char *text, struct pkt_options *options)
{
	return rdmsg_table_parse(&option_table, "a packet link", text, options);
}

int
rdmsg_pkt_options_check(const char *text)
{
	struct pkt_options options;

	return pkt_options_parse(text, &options);
}

int
rdmsg_pkt_option_describe(const struct rdmsg_pkt *link, unsigned int index,
			  struct rdmsg_option_info *info)
{
	struct rdmsg_spec_part part = {
		.table = &option_table,
		.values = link != NULL ? (void *)&link->options : NULL,
	};

	if (describe_option(&part, &index, info))
		return 0;
	return rdmsg_fail(ENOENT, "There are no more options: stop at the first -ENOENT.");
}

const char *
rdmsg_pkt_counter_describe(unsigned int index, const char **help)
{
	if (index >= RTE_DIM(counter_rows))
		return NULL;
	if (help != NULL)
		*help = counter_rows[index].help;
	return counter_rows[index].name;
}

int
rdmsg_pkt_show_drops(struct rdmsg_pkt *link, const char *reason, const uint64_t *counter)
{
	return worker_show_drops(link->worker, reason, counter);
}

void
pkt_show_own_drops(struct rdmsg_pkt *link)
{
#define SHOW(name) rdmsg_pkt_show_drops(link, #name, &link->counters.name)
	SHOW(tx_dropped_slow);
	SHOW(tx_dropped_down);
	SHOW(tx_dropped_too_long);
	SHOW(tx_dropped_malformed);
	SHOW(tx_dropped_no_mbuf);
	SHOW(tx_in_doubt);
	SHOW(rx_dropped);
#undef SHOW
}

/* The sums are made here, so that the data path counts each packet once and a reading adds up. */
static void
read_counters(const struct rdmsg_pkt *link, struct pkt_counters *now)
{
	/* Backwards, so that tx_packets is read after its parts. Pairs with PKT_COUNT. */
	for (unsigned int i = RTE_DIM(counter_rows); i-- > 0;)
		((uint64_t *)now)[i] =
			__atomic_load_n((const uint64_t *)&link->counters + i, __ATOMIC_ACQUIRE);
	now->tx_dropped = now->tx_dropped_slow + now->tx_dropped_down + now->tx_dropped_too_long +
			  now->tx_dropped_malformed + now->tx_dropped_no_mbuf;
	now->tx_offered = now->tx_packets + now->tx_dropped;
	now->tx_in_flight = now->tx_packets - now->tx_delivered - now->tx_in_doubt;
	if (link->options.metadata)
		return;
	rdmsg_counter_read(link->worker, "tx_bytes", &now->tx_bytes);
	if (link->terms.direction != RDMSG_PKT_SEND)
		rdmsg_counter_read(link->worker, "rx_bytes", &now->rx_bytes);
}

unsigned int
rdmsg_pkt_counters_read(const struct rdmsg_pkt *link, uint64_t *values, unsigned int n)
{
	struct pkt_counters now;

	if (n > 0) {
		read_counters(link, &now);
		memcpy(values, &now, RTE_MIN(n * sizeof(*values), sizeof(now)));
	}
	return RTE_DIM(counter_rows);
}

int
rdmsg_pkt_counter_read(const struct rdmsg_pkt *link, const char *name, uint64_t *value)
{
	uint64_t values[RTE_DIM(counter_rows)];

	rdmsg_pkt_counters_read(link, values, RTE_DIM(values));
	for (unsigned int i = 0; i < RTE_DIM(values); i++) {
		if (strcasecmp(counter_rows[i].name, name) == 0) {
			*value = values[i];
			return 0;
		}
	}
	return rdmsg_fail(ENOENT,
			  "There is no counter '%.60s': rdmsg_pkt_counter_describe() lists them.",
			  name);
}
