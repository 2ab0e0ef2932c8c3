/* SPDX-License-Identifier: BSD-3-Clause */
/* One worker's side of a trial, as far as clients and servers are alike. The hot paths are here. */
#ifndef RDMSG_PERF_END_H
#define RDMSG_PERF_END_H

#include <sys/queue.h>

#include <rte_errno.h>

#include "common/engine.h"
#include "perf/payload.h"
#include "perf/run.h"

#define RX_BURST 64
#define MAX_EVENTS 16
#define MAX_NOTES 4
/* Messages offered between two polls, unless one burst is longer. */
#define TX_PER_POLL 32

/* A connection. Its user context is its place in end->links, plus one. */
struct link {
	rdmsg_conn_t conn;
	rdmsg_peer_t peer; /* if it carries calls */
	uint64_t due; /* messages that it should send, or operations that it should start */
	uint64_t sent;
	uint64_t replies; /* at a client, also DONE events; at a server, slots served */
	uint64_t checked; /* messages */
	uint64_t slots_ready; /* a client's operations whose source has been filled */
	uint64_t started; /* of its operations */
	uint64_t writes_done;
	uint64_t writes_checked; /* by the server */
	uint64_t last_keys[2]; /* a server's: of the measured bulk calls, and the background's */
	uint32_t id; /* the same at both ends */
	bool connected;
	bool waiting; /* in the ready queue, or for WRITABLE */
	bool blocked; /* for WRITABLE */
	STAILQ_ENTRY(link) ready_entry;
	STAILQ_ENTRY(link) spare_entry;
	STAILQ_ENTRY(link) readable_entry;
	uint64_t *start_cycles; /* a client's: of each request in its window */
};

STAILQ_HEAD(link_queue, link);

struct end;

struct end_ops {
	/* Polls, receives and sends once. Returns whether anything happened. */
	bool (*work)(struct end *end);
	/* Runs after every few dozen calls of work(), for all that needs a clock. */
	void (*tick)(struct end *end, uint64_t now);
	void (*on_event)(struct end *end, const struct rdmsg_event *event);
	void (*on_note)(struct end *end, const struct note *note);
};

struct end {
	struct end_ops ops;
	struct rdmsg_worker *worker;
	struct rte_mempool *rx_pool;
	struct rte_mempool *tx_pool;
	struct run *run;
	unsigned int index; /* among the clients, or among the servers */
	enum payload payload;
	bool needs_classify; /* checking a message takes more than its length and its sum */
	bool needs_fill; /* a message to send must be made ready for its link */
	bool allocs_per_message; /* since its size or its place depends on the link */
	bool mixed;
	bool has_gaps; /* some calls end early, and the other end may never see them */
	bool done;
	uint32_t tx_size;
	uint32_t rx_size;
	uint32_t window_mask; /* for link->start_cycles */
	uint64_t quota; /* messages that it may still send */
	uint64_t sent;
	uint64_t received;
	uint64_t errors;

	struct link *links; /* the control connection, the measured ones, and the background's */
	unsigned int link_count; /* without the background's */
	unsigned int link_total;
	unsigned int links_open;
	unsigned int background_open; /* of those */
	struct link *recent_link;
	struct link_queue ready; /* those with messages due */
	struct link_queue readable; /* those with a filled slot that no read has been started on */
	struct link_queue spare; /* measured ones with no connection */
	struct link_queue spare_background;
	uint64_t background_received;

	struct rdmsg_iov area; /* for reads, writes and bulk calls */
	struct rdmsg_key key; /* to the server's area */

	struct rdmsg_rpc *rpc; /* in the test `call`, as is its state below */
	union {
		void *calls;
		struct caller *caller;
		struct callee *callee;
	};

	struct rte_mbuf *notes[MAX_NOTES];
	unsigned int note_count;
	_Atomic uint64_t progress; /* messages so far, for the main lcore to show */

	/* Messages that are allocated and ready to go, from stock_next up to stock_end. */
	unsigned int burst;
	unsigned int stock_next;
	unsigned int stock_end;
	unsigned int stock_capacity;
	unsigned int stock_filled; /* how many of them, from the first, hold a payload */
	uint64_t stock_key; /* the first one's */
	bool chains;
	struct rte_mbuf *stock[MAX_BURST];
} __rte_cache_aligned;

/* Makes the worker and the links, once the caller has set run, index, ops and the two sizes. */
int end_open(struct end *end, uint16_t worker_id, unsigned int data_links,
	     struct app_worker *worker);
/* Frees what it holds, other than the worker. It may be all zero. */
void end_close(struct end *end);

/* The link of an event, or NULL for a connection that was refused. */
struct link *end_event_link(struct end *end, const struct rdmsg_event *event);
/* The user context for its connection. */
uint64_t end_link_user(const struct end *end, const struct link *link);
void end_link_opened(struct end *end, struct link *link, rdmsg_conn_t conn);
/* Checks the agreed message limit, and fails the run if the trial does not fit it. */
void end_link_connected(struct end *end, struct link *link);
void end_link_closed(struct end *end, struct link *link);
void end_fail_closed(struct end *end, const struct link *link, const struct rdmsg_event *event);
void end_fail_protocol(struct end *end);

void end_send_note(struct end *end, const struct note *note);
void end_flush_notes(struct end *end);

/* The longer halves of the functions below. */
void end_dispatch(struct end *end, const struct rdmsg_event *events, unsigned int count);
unsigned int end_classify(struct end *end, struct rte_mbuf **messages, unsigned int count);
void end_restock(struct end *end);
/* Returns how many of those are ready. */
unsigned int end_fill_stock(struct end *end, const struct link *link, unsigned int count);
void end_check_refusal(struct end *end, uint32_t size);

/* The key of a message's or an operation's bytes. */
static inline uint64_t
link_payload_key(const struct link *link, uint64_t sequence)
{
	return ((uint64_t)link->id << 40) + sequence + 1;
}

static inline bool
end_is_background(const struct end *end, const struct link *link)
{
	return link >= end->links + end->link_count;
}

static __rte_always_inline unsigned int
end_poll(struct end *end)
{
	struct rdmsg_event events[MAX_EVENTS];
	unsigned int count = rdmsg_poll(end->worker, events, MAX_EVENTS, 0);

	if (unlikely(count > 0))
		end_dispatch(end, events, count);
	return count;
}

static __rte_always_inline struct link *
end_message_link(struct end *end, const struct rte_mbuf *message)
{
	rdmsg_conn_t conn = rdmsg_mbuf_conn(message);

	if (unlikely(conn != end->recent_link->conn))
		end->recent_link = &end->links[rdmsg_conn_user(end->worker, conn) - 1];
	return end->recent_link;
}

/* Takes up to RX_BURST measured messages, all checked. Others are dealt with on the way. */
static __rte_always_inline unsigned int
end_receive(struct end *end, struct rte_mbuf **messages)
{
	unsigned int count = rdmsg_rx_burst(end->worker, messages, RX_BURST);

	for (unsigned int i = 0; i < count; i++) {
		if (end->needs_classify || messages[i]->pkt_len != end->rx_size ||
		    rdmsg_mbuf_conn(messages[i]) == end->links[0].conn) {
			count = i + end_classify(end, messages + i, count - i);
			break;
		}
		if (end->payload == PAYLOAD_SUMMED) {
			struct link *link = end_message_link(end, messages[i]);

			end->errors += !payload_matches(PAYLOAD_SUMMED, messages[i],
							link_payload_key(link, link->checked++));
		}
	}
	end->received += count;
	return count;
}

static __rte_always_inline void
end_add_due(struct end *end, struct link *link, uint64_t messages)
{
	link->due += messages;
	if (!link->waiting && link->due > 0) {
		link->waiting = true;
		STAILQ_INSERT_TAIL(&end->ready, link, ready_entry);
	}
}

/* The usual message, one plain mbuf of the worker's pool, needs only putting back. */
static __rte_always_inline void
end_free(struct end *end, struct rte_mbuf **messages, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		const struct rte_mbuf *message = messages[i];

		if (message->next != NULL || message->pool != end->rx_pool ||
		    !RTE_MBUF_DIRECT(message) || rte_mbuf_refcnt_read(message) != 1) {
			rte_pktmbuf_free_bulk(messages, count);
			return;
		}
	}
	if (count > 0)
		rte_mempool_put_bulk(end->rx_pool, (void **)messages, count);
}

/* Counts what the link whose turn it is has sent, and passes the turn on. */
static __rte_always_inline void
end_count_sent(struct end *end, struct link *link, unsigned int sent, bool refused)
{
	link->due -= sent;
	link->sent += sent;
	end->quota -= sent;
	end->sent += sent;

	if (unlikely(refused)) {
		/* WRITABLE follows, or else CLOSED with the reason. */
		STAILQ_REMOVE_HEAD(&end->ready, ready_entry);
		link->blocked = true;
	} else if (link->due == 0 || STAILQ_NEXT(link, ready_entry) != NULL) {
		STAILQ_REMOVE_HEAD(&end->ready, ready_entry);
		link->waiting = false;
		end_add_due(end, link, 0);
	}
}

/* Sends one burst on the link whose turn it is. Returns how many messages that was. */
static __rte_always_inline unsigned int
end_send_burst(struct end *end, struct link *link)
{
	unsigned int count = end->allocs_per_message
				     ? end->burst
				     : RTE_MIN(end->burst, end->stock_end - end->stock_next),
		     sent;

	count = RTE_MIN(count, link->due);
	count = RTE_MIN(count, end->quota);
	if (count == 1 && end->payload == PAYLOAD_SUMMED && !end->allocs_per_message &&
	    !end->mixed && end->stock_filled == 0) {
		/* The general call would add a tenth to a ping's time. */
		end->stock_key = link_payload_key(link, link->sent);
		end->stock_filled = 1;
		payload_fill(PAYLOAD_SUMMED, end->stock[end->stock_next], end->stock_key);
	} else if (end->needs_fill) {
		count = end_fill_stock(end, link, count);
	}
	sent = rdmsg_tx_burst(end->worker, link->conn, end->stock + end->stock_next, count);
	end->stock_next += sent;
	end->stock_filled -= RTE_MIN(sent, end->stock_filled);
	end->stock_key += sent;
	end_count_sent(end, link, sent, sent < count);
	if (unlikely(sent < count))
		end_check_refusal(end, end->tx_size);
	if (end->stock_end - end->stock_next < end->burst)
		end_restock(end);
	return sent;
}

/* Sends what is due, the links taking turns. If `timed`, it notes when each message left. */
static __rte_always_inline unsigned int
end_send_due(struct end *end, bool timed)
{
	unsigned int total = 0, sent;
	struct link *link;

	while (total < TX_PER_POLL && (link = STAILQ_FIRST(&end->ready)) != NULL &&
	       end->quota > 0) {
		uint64_t now = timed ? rte_rdtsc() : 0;

		sent = end_send_burst(end, link);
		if (sent == 0)
			break;
		for (uint64_t i = link->sent - sent; timed && i < link->sent; i++)
			link->start_cycles[i & end->window_mask] = now;
		total += sent;
	}
	return total;
}

#endif
