/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A link's state, and the calls between its files.
 *
 * A *route* is a peer's address and a direction. It has a *dial* for each of the peer's lanes that
 * pairs with this link's. A *channel* is one connection, dialled or accepted, until its CLOSED
 * event.
 */
#ifndef RDMSG_PKT_LINK_H
#define RDMSG_PKT_LINK_H

#include "path/log.h"
#include "pkt/rdmsg_pkt.h"
#include "pkt/terms.h"
#include "util/list.h"

#define FLOW_BUCKETS 256

/* A counter whose help says "now" is a gauge. */
#define PKT_COUNTERS(X) \
	X(tx_offered, "Packets taken from the application, to be sent or dropped") \
	X(tx_packets, "Packets that a connection accepted") \
	X(tx_bytes, "Bytes of those, without metadata") \
	X(tx_delivered, "Packets that a peer is known to have taken") \
	X(tx_in_flight, "Packets on a connection now, and not known to be delivered") \
	X(tx_in_doubt, "Packets not known to be delivered when their connection closed") \
	X(tx_dropped, "Packets dropped, for any of the next five reasons") \
	X(tx_dropped_slow, "Their connection held all that it may") \
	X(tx_dropped_down, "They had no connection") \
	X(tx_dropped_too_long, "They were longer than the agreed max_message") \
	X(tx_dropped_malformed, "Their pkt_len or nb_segs did not match their chain") \
	X(tx_dropped_no_mbuf, "The pool had no mbuf for their metadata") \
	X(rx_packets, "Packets handed out") \
	X(rx_bytes, "Bytes of those, without metadata") \
	X(rx_dropped, \
	  "Messages with bad metadata, left unread by a dead peer, sent to a sender, or unfit " \
	  "for a NIC") \
	X(conns, "Connections that are up now") \
	X(connects, "Connections that came up") \
	X(disconnects, "Connections that closed after that") \
	X(dials, "Dials started") \
	X(refusals, "Connections that either end refused for their terms")

struct pkt_counters {
#define COUNTER_FIELD(name, help) uint64_t name;
	PKT_COUNTERS(COUNTER_FIELD)
#undef COUNTER_FIELD
};

/* Release: a reader that sees a packet as delivered must also see it as accepted. */
#define PKT_COUNT(link, name, n) \
	__atomic_store_n(&(link)->counters.name, (link)->counters.name + (n), __ATOMIC_RELEASE)

enum slow_mode {
	SLOW_HOLD,
	SLOW_DROP,
};

struct pkt_options {
	uint64_t slow;
	uint64_t metadata;
	uint64_t redial_ns;
};

struct route {
	char *address; /* shared by the two routes to one peer */
	uint8_t direction;
	bool to_send_only; /* the kind of link to ask for; a guess, like the next */
	uint16_t peer_lanes;
	unsigned int up;
};

struct dial {
	struct list node;
	struct route *route;
	uint16_t peer_lane;
	bool busy; /* it has a channel */
	uint64_t due_ns;
	uint64_t back_off_ns;
};

enum channel_state {
	CHANNEL_OPENING,
	CHANNEL_UP,
	CHANNEL_ENDING, /* it was up, and takes no more packets */
};

struct channel {
	struct list node;
	rdmsg_conn_t conn;
	enum channel_state state;
	bool sends; /* from when it is up */
	bool paused;
	bool limit_logged;
	bool closing; /* as of the last refresh */
	uint64_t discard_due_ns; /* 0 until a tick finds it closing */
	struct dial *dial; /* NULL if the peer dialled */
	struct terms peer;
	uint64_t incarnation;
	uint64_t accepted;
	uint64_t delivered;
	uint64_t refreshed_in; /* the last burst that asked what was delivered */
	uint64_t refused_in; /* the last burst of which it refused a packet, and why */
	int refused_for;
	char address[RDMSG_ADDRESS_MAX];
};

/* Flows of one hash. They move home once all that they sent on their present channel is delivered.
 */
struct bucket {
	struct channel *channel;
	struct channel *home;
	uint64_t sent_until; /* in that channel's count of accepted packets */
};

struct rdmsg_pkt {
	struct rdmsg_worker *worker;
	struct channel *only; /* while just one channel sends, the buckets are unused */
	uint64_t tick_due_cycles;
	uint64_t bursts;
	struct rte_mempool *tx_pool;
	struct pkt_options options;
	struct pkt_counters counters;

	struct terms terms;
	bool finishing;
	bool failed;
	bool flows_stale;
	uint32_t keys_logged; /* a bit for each key, encrypted or not */
	uint64_t now_ns; /* as of the last tick */
	uint64_t flows_assigned_ns;
	uint64_t rx_packets_at_tick;
	struct rdmsg_listener *listener;
	struct list channels;
	struct list dials;
	struct route *routes; /* two for each peer; the second is used once the first is one-way */
	unsigned int route_count;
	struct log_limit log_limit;
	char failure[RDMSG_ERROR_SIZE];
	struct bucket buckets[FLOW_BUCKETS];
};

extern int pkt_logtype;

#define PKT_LOG(link, level, ...) \
	do { \
		if (rte_log_can_log(pkt_logtype, RTE_LOG_##level) && \
		    log_limit_allows(&(link)->log_limit, (link)->now_ns)) \
			RDMSG_LOG(pkt_logtype, level, __VA_ARGS__); \
	} while (0)

/* link.c */
void link_note_failure(struct rdmsg_pkt *link, const char *address, const char *sentence);

/* tables.c */
int pkt_options_parse(const char *text, struct pkt_options *options);
void pkt_show_own_drops(struct rdmsg_pkt *link);

/* route.c */
int routes_create(struct rdmsg_pkt *link, const char *const *addresses, unsigned int count);
void routes_destroy(struct rdmsg_pkt *link);
void routes_redial(struct rdmsg_pkt *link);
void dial_connected(struct rdmsg_pkt *link, struct dial *dial, uint16_t peer_lanes);
/* Returns false if it only showed that a guess about the peer was wrong, which is no failure. */
bool dial_closed(struct rdmsg_pkt *link, struct dial *dial, const struct rdmsg_event *closed,
		 bool was_up);

/* channel.c */
int channel_dial(struct rdmsg_pkt *link, struct dial *dial);
void channel_handle(struct rdmsg_pkt *link, const struct rdmsg_event *event);
void channel_refresh(struct rdmsg_pkt *link, struct channel *channel);
void channel_tick(struct rdmsg_pkt *link, struct channel *channel, bool application_receives);
void channel_finish(struct rdmsg_pkt *link, struct channel *channel);
void channel_free(struct channel *channel);

/* flow.c */
void flows_assign(struct rdmsg_pkt *link);
void flows_forget(struct rdmsg_pkt *link, const struct channel *channel);
/* The packet's bucket, whose channel may be NULL; or NULL if its flow is to wait. */
struct bucket *flow_bucket(struct rdmsg_pkt *link, const struct rte_mbuf *pkt);

#endif
