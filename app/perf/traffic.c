/* SPDX-License-Identifier: BSD-3-Clause */
/* The client's hot loop for each test. */
#include "perf/client.h"

/*
 * The next ping leaves first, and the rest is done while it travels. The clock is read at the same
 * point of every round trip, so that the samples add up to the whole run.
 */
bool
client_work_lat(struct end *end)
{
	struct client *client = client_of(end);
	struct rte_mbuf *pongs[RX_BURST];
	unsigned int events = end_poll(end), count = end_receive(end, pongs);
	struct link *link;
	uint64_t now;

	if (count == 0)
		return events + end_send_due(end, false) > 0;
	link = end_message_link(end, pongs[0]) + 1;
	end_add_due(end, link < end->links + end->link_count ? link : &end->links[1], 1);
	end_send_due(end, false);
	now = rte_rdtsc();
	histogram_add(&client->latency, now - client->ping_cycles);
	client->ping_cycles = now;
	end_free(end, pongs, count);
	return true;
}

bool
client_work_rate(struct end *end)
{
	struct rte_mbuf *strays[RX_BURST];
	unsigned int events = end_poll(end), count = end_receive(end, strays);

	if (unlikely(count > 0)) {
		end->errors += count;
		end_free(end, strays, count);
	}
	return events + end_send_due(end, false) > 0;
}

bool
client_work_rpc(struct end *end)
{
	struct histogram *latency = &client_of(end)->latency;
	struct rte_mbuf *replies[RX_BURST];
	unsigned int events = end_poll(end), count = end_receive(end, replies), sent;
	uint64_t now = count > 0 ? rte_rdtsc() : 0;

	for (unsigned int i = 0; i < count; i++) {
		struct link *link = end_message_link(end, replies[i]);

		histogram_add(latency,
			      now - link->start_cycles[link->replies++ & end->window_mask]);
		end_add_due(end, link, 1);
	}
	sent = end_send_due(end, true);
	end_free(end, replies, count);
	return events + count + sent > 0;
}

/* Each connection carries one message each way. Its events dial the next, and time it. */
bool
client_work_churn(struct end *end)
{
	struct rte_mbuf *replies[RX_BURST];
	unsigned int events = end_poll(end), count = end_receive(end, replies);

	for (unsigned int i = 0; i < count; i++)
		rdmsg_finish(end->worker, rdmsg_mbuf_conn(replies[i]));
	end_free(end, replies, count);
	return events + count + end_send_due(end, false) > 0;
}
