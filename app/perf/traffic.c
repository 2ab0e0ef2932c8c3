/* SPDX-License-Identifier: BSD-3-Clause */
/* The client's hot loop for each test. */
#include <errno.h>

#include "perf/area.h"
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

/* For tests in which the server should send nothing else. */
static __rte_always_inline void
take_notes(struct end *end)
{
	struct rte_mbuf *strays[RX_BURST];
	unsigned int count = end_receive(end, strays);

	if (unlikely(count > 0)) {
		end->errors += count;
		end_free(end, strays, count);
	}
}

bool
client_work_rate(struct end *end)
{
	unsigned int events = end_poll(end);

	take_notes(end);
	return events + end_send_due(end, false) > 0;
}

/* Times a link's oldest request or operation, and frees its place in the window. */
static __rte_always_inline void
complete(struct end *end, struct link *link, uint64_t now)
{
	histogram_add(&client_of(end)->latency,
		      now - link->start_cycles[link->replies++ & end->window_mask]);
	end_add_due(end, link, 1);
}

bool
client_work_rpc(struct end *end)
{
	struct rte_mbuf *replies[RX_BURST];
	unsigned int events = end_poll(end), count = end_receive(end, replies), sent;
	uint64_t now = count > 0 ? rte_rdtsc() : 0;

	for (unsigned int i = 0; i < count; i++)
		complete(end, end_message_link(end, replies[i]), now);
	sent = end_send_due(end, true);
	end_free(end, replies, count);
	return events + count + sent > 0;
}

/* Starts a link's next operation. If it cannot, WRITABLE or CLOSED follows. */
static __rte_always_inline bool
start_operation(struct end *end, struct link *link, bool reads)
{
	uint64_t offset = area_offset(end, link, link->started);
	const struct rdmsg_iov local = {
		.mem = end->area.mem,
		.addr = (char *)end->area.addr + offset,
		.length = end->run->trial->size,
	};
	const struct rdmsg_op op = {
		.size = sizeof(op),
		.iov_count = 1,
		.iov = &local,
		.key = &end->key,
		.offset = offset,
		.cookie = link->started,
	};
	int rc = reads ? rdmsg_read(end->worker, link->conn, &op)
		       : rdmsg_write(end->worker, link->conn, &op);

	if (unlikely(rc != 0 && rc != -EAGAIN && rc != -EPIPE)) {
		rdmsg_error_set(-rc, "%s", rdmsg_last_error());
		run_fail(end->run);
	}
	link->started += rc == 0;
	return rc == 0;
}

/* The same for the link whose turn it is, which is timed from now, or else set aside. */
static __rte_always_inline bool
start_in_turn(struct end *end, struct link *link, bool reads)
{
	link->start_cycles[link->started & end->window_mask] = rte_rdtsc();
	if (likely(start_operation(end, link, reads)))
		return true;
	end_count_sent(end, link, 0, true);
	return false;
}

/* A write's slot is free once the server has checked it and DONE has come, in either order. */
static void
complete_writes(struct end *end, struct link *link, uint64_t now)
{
	for (; link->replies < RTE_MIN(link->writes_done, link->writes_checked); end->received++)
		complete(end, link, now);
}

/* An operation that failed is not counted: CLOSED follows, and says why. */
static __rte_always_inline unsigned int
poll_operations(struct end *end, bool slot_writes)
{
	struct rdmsg_event events[TX_PER_POLL];
	unsigned int count = rdmsg_poll(end->worker, events, RTE_DIM(events), 0);
	uint64_t now = count > 0 ? rte_rdtsc() : 0;

	for (const struct rdmsg_event *event = events; event < events + count; event++) {
		struct link *link;

		if (unlikely(event->type != RDMSG_EVENT_DONE || event->done.status != 0)) {
			end_dispatch(end, event, 1);
			continue;
		}
		link = end_event_link(end, event);
		if (slot_writes) {
			link->writes_done++;
			complete_writes(end, link, now);
			continue;
		}
		if (end->payload != PAYLOAD_UNTOUCHED)
			end->errors += event->done.cookie != link->replies ||
				       !area_is_intact(end, link, link->replies);
		end->received++;
		complete(end, link, now);
	}
	return count;
}

static __rte_always_inline bool
work_one_sided(struct end *end, bool reads)
{
	unsigned int events = poll_operations(end, false), started = 0;
	struct link *link;

	take_notes(end);
	while (started < TX_PER_POLL && (link = STAILQ_FIRST(&end->ready)) != NULL &&
	       end->quota > 0 && start_in_turn(end, link, reads)) {
		end_count_sent(end, link, 1, false);
		started++;
	}
	return events + started > 0;
}

bool
client_work_read(struct end *end)
{
	return work_one_sided(end, true);
}

bool
client_work_write(struct end *end)
{
	return work_one_sided(end, false);
}

/* The server fills a slot for each request, and its reply says that the slot may be read. */
bool
client_work_slot_read(struct end *end)
{
	struct rte_mbuf *replies[RX_BURST];
	unsigned int events = poll_operations(end, false), count = end_receive(end, replies);
	struct link *link;

	/* It is DONE that ends a read. */
	end->received -= count;
	for (unsigned int i = 0; i < count; i++) {
		link = end_message_link(end, replies[i]);
		if (link->slots_ready++ == link->started)
			STAILQ_INSERT_TAIL(&end->readable, link, readable_entry);
	}
	for (bool started = true; started && (link = STAILQ_FIRST(&end->readable)) != NULL;) {
		STAILQ_REMOVE_HEAD(&end->readable, readable_entry);
		started = start_operation(end, link, true);
		if (link->started < link->slots_ready)
			STAILQ_INSERT_TAIL(&end->readable, link, readable_entry);
	}
	end_free(end, replies, count);
	return events + count + end_send_due(end, true) > 0;
}

static bool
write_slot(struct end *end, struct link *link)
{
	if (link->slots_ready == link->started)
		area_fill(end, link, link->slots_ready++);
	return start_in_turn(end, link, false);
}

/* A request goes right behind each write, and must not reach the server before the data does. */
bool
client_work_slot_write(struct end *end)
{
	struct rte_mbuf *replies[RX_BURST];
	unsigned int events = poll_operations(end, true), count = end_receive(end, replies),
		     sent = 0;
	struct link *link;

	end->received -= count;
	for (unsigned int i = 0; i < count; i++) {
		link = end_message_link(end, replies[i]);
		link->writes_checked++;
		complete_writes(end, link, rte_rdtsc());
	}
	while (sent < TX_PER_POLL && (link = STAILQ_FIRST(&end->ready)) != NULL && end->quota > 0) {
		if ((link->started == link->sent && !write_slot(end, link)) ||
		    end_send_burst(end, link) == 0)
			break;
		sent++;
	}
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
