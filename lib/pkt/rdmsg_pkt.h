/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Packet links: a pipeline's packets to other processes, over connections that mend themselves.
 *
 * A *link* is one worker with its connections. It listens, or dials and redials, or both. It
 * spreads flows over its connections, and accounts for every packet that it was offered.
 *
 *     rdmsg_open
 *       rdmsg_pkt_create, for each lcore or queue
 *         loop: rdmsg_pkt_poll, rdmsg_pkt_rx_burst, rdmsg_pkt_tx_burst
 *         rdmsg_pkt_finish, and poll while rdmsg_pkt_conns() is not 0
 *       rdmsg_pkt_destroy
 *     rdmsg_close
 *
 * Lanes. An *end* is an engine whose links are numbered as lanes 0 to `lanes` - 1, all with the
 * same addresses. Two ends need not have equally many: lanes are joined if their numbers are equal
 * modulo the smaller count, so that each gets a connection. An end has either two-way links, or
 * one-way links, whose two directions are numbered separately.
 *
 * Threads and errors are as in rdmsg.h: a link's owner is the owner of its worker.
 */
#ifndef RDMSG_PKT_H
#define RDMSG_PKT_H

#include <stdbool.h>

#include <rdmsg.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RDMSG_PKT_LANES_MAX 511
#define RDMSG_PKT_METADATA_SIZE 32 /**< What `metadata=on` adds to each message. */

struct rdmsg_pkt;

enum rdmsg_pkt_direction {
	RDMSG_PKT_BOTH,
	RDMSG_PKT_SEND,
	RDMSG_PKT_RECEIVE,
};

struct rdmsg_pkt_conf {
	uint32_t size;
	uint32_t direction; /**< enum rdmsg_pkt_direction */
	uint16_t lane;
	uint16_t lanes; /**< By default 1. */
	uint32_t connect_count;
	const char *const *connect; /**< One address, as for rdmsg_connect(), for each peer. */
	const char *listen; /**< Where any number of peers may dial, or NULL. */
	const char *options; /**< Such as "slow=drop,metadata=on". */
	/** These three are as for a worker. Metadata takes one mbuf of tx_pool for each packet. */
	struct rte_mempool *rx_pool;
	struct rte_mempool *tx_pool;
	uint64_t rx_mbufs;
};

/** Creates a link and its worker, whose id follows from the lane. An engine call. */
RDMSG_API struct rdmsg_pkt *rdmsg_pkt_create(struct rdmsg *engine,
					     const struct rdmsg_pkt_conf *conf);

/** Aborts the link's connections and destroys its worker. An engine call. Takes NULL. */
RDMSG_API void rdmsg_pkt_destroy(struct rdmsg_pkt *link);

/** For rdmsg_worker_detach(), rdmsg_port_input() and the worker's counters. Any thread. */
RDMSG_API struct rdmsg_worker *rdmsg_pkt_worker(const struct rdmsg_pkt *link);

/** The address that it listens on, with the real port for ":0", or NULL. */
RDMSG_API const char *rdmsg_pkt_address(const struct rdmsg_pkt *link);

/** Describes one of the options of links, or returns -ENOENT past the last. `link` may be NULL. */
RDMSG_API int rdmsg_pkt_option_describe(const struct rdmsg_pkt *link, unsigned int index,
					struct rdmsg_option_info *info);

/** Checks a link's options without creating anything. Needs no EAL. */
RDMSG_API int rdmsg_pkt_options_check(const char *options);

/** Polls the worker, with rdmsg_poll()'s flags, and accepts, redials and keeps the ledger. */
RDMSG_API void rdmsg_pkt_poll(struct rdmsg_pkt *link, unsigned int flags);

/**
 * Sends packets, each flow in order, and writes to none of them. It never waits. A packet that can
 * never go is dropped and counted. With `slow=drop` so is one that cannot go now, and all are
 * taken.
 *
 * @return How many it took. The others stay the caller's, in their order, at the end of the array,
 * which is rearranged only if there are several connections. Offer those first next time.
 */
RDMSG_API uint16_t rdmsg_pkt_tx_burst(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n);

/** Frees packets that the link did not take, and counts them as offered and dropped. */
RDMSG_API void rdmsg_pkt_drop(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n);

/**
 * Takes up to n packets that rdmsg_pkt_poll() has received. With `metadata=on`, their `port`,
 * `hash.rss`, `vlan_tci`, `vlan_tci_outer` and Rx timestamp, with the flags, are the sender's.
 */
RDMSG_API uint16_t rdmsg_pkt_rx_burst(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n);

/**
 * Readies received packets for a NIC. One of under 19 bytes stops some, so it is padded with zeros
 * to Ethernet's 60, or dropped and counted if its mbuf has no room. Returns how many are left.
 */
RDMSG_API uint16_t rdmsg_pkt_pad(struct rdmsg_pkt *link, struct rte_mbuf **pkts, uint16_t n);

/** Stops dialling, accepting and taking packets. Connections close once all is delivered. */
RDMSG_API void rdmsg_pkt_finish(struct rdmsg_pkt *link);

/** How many connections it has: a link is up unless this is 0. Any thread. */
RDMSG_API unsigned int rdmsg_pkt_conns(const struct rdmsg_pkt *link);

/** Whether its worker has died, so that it stays down. Destroy it, and close the engine. */
RDMSG_API bool rdmsg_pkt_failed(const struct rdmsg_pkt *link);

/** Why a connection last failed or was refused, or "". Each new cause is also logged. */
RDMSG_API const char *rdmsg_pkt_last_failure(const struct rdmsg_pkt *link);

/** Notes how long a packet was before it was cut short. Write only to a clone of your own. */
RDMSG_API void rdmsg_pkt_set_original_length(struct rte_mbuf *pkt, uint32_t length);

/** That length, which travels with `metadata=on`, or else the packet's own. */
RDMSG_API uint32_t rdmsg_pkt_original_length(const struct rte_mbuf *pkt);

/**
 * Names one of a link's counters, or returns NULL past the last. `help` may be NULL. Across
 * reconnections, tx_offered = tx_delivered + tx_dropped + tx_in_doubt + tx_in_flight.
 */
RDMSG_API const char *rdmsg_pkt_counter_describe(unsigned int index, const char **help);

/** Reads up to n counters, which add up, and returns how many there are. Any thread. */
RDMSG_API unsigned int rdmsg_pkt_counters_read(const struct rdmsg_pkt *link, uint64_t *values,
					       unsigned int n);

/** Reads one by name. Any thread. */
RDMSG_API int rdmsg_pkt_counter_read(const struct rdmsg_pkt *link, const char *name,
				     uint64_t *value);

/**
 * Shows a drop counter of your own beside the link's, in telemetry and rdmsg-top. The reason is up
 * to 31 of a-z, 0-9 and _. Another thread reads the counter for as long as the link exists. A link
 * takes ten, from one thread at a time.
 */
RDMSG_API int rdmsg_pkt_show_drops(struct rdmsg_pkt *link, const char *reason,
				   const uint64_t *counter);

#ifdef __cplusplus
}
#endif

#endif
