/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * RoCEv2 in software: what its three layers know of each other.
 *
 *   link        Frames. A wire is one lane's queue pair of the port. It checks what arrives,
 *               answers ARP and ping, and passes each packet to the lane that has its QP.
 *   transport   Reliable connections, on the lane's thread.
 *   management  Connection set-up on QP1, and the neighbour table, on the control thread. Wires
 *               copy its packets to it and send what it has queued, unless there is no wire.
 */
#ifndef RDMSG_ROCE_H
#define RDMSG_ROCE_H

#include <rte_byteorder.h>
#include <rte_ether.h>

#include "dev/dev.h"

#include "counters.h"
#include "options.h"
#include "packet.h"

/* A QP's number is its wire's index and then its own, which is at least 2. */
#define ROCE_QP_INDEX_BITS 17
#define ROCE_MAX_WIRES 128

#define ROCE_MAD_SIZE 256

extern int roce_log_type;
#define ROCE_LOG(level, ...) RDMSG_LOG(roce_log_type, level, __VA_ARGS__)

struct roce_dev {
	struct rdmsg_dev base; /* its event_fd is an epoll set */
	const struct roce_options *options;
	rte_be32_t ip;
	rte_be32_t netmask;
	rte_be32_t gateway; /* 0 for none */
	struct rte_ether_addr mac;
	uint32_t mtu; /* the largest path MTU that the port and the options allow, in bytes */
	struct roce_link *link;
	struct roce_lane *lanes[ROCE_MAX_WIRES]; /* by the index of their wires */
	struct roce_cm *cm;
	/* What the control thread has counted, until a wire moves it to its lane's counters. */
	bool control_counted;
	uint64_t control_counts[ROCE_COUNTER_COUNT];
};

/* Where packets for a peer go. */
struct roce_route {
	rte_be32_t ip;
	struct rte_ether_addr next_hop;
};

struct roce_peer_qp {
	rte_be32_t ip;
	uint32_t number;
};

/* A QP of this device, and the new way to its peer. */
struct roce_move {
	uint32_t qp_num;
	struct roce_route route;
};

/* What an rdmsg_endpoint holds. */
enum roce_endpoint_word {
	ROCE_ENDPOINT_USES_SRQ,
};

/* What an rdmsg_path holds. INIT needs none of it. */
struct roce_path {
	struct roce_route route;
	uint32_t mtu; /* bytes */
	uint32_t peer_qp_num;
	uint32_t receive_psn;
	uint32_t send_psn;
	uint8_t reads_in; /* READs that the QP serves at once */
	uint8_t reads_out;
	uint8_t traffic_class;
	uint8_t priority; /* in a VLAN tag */
};

static inline uint8_t
roce_priority_of(uint8_t traffic_class)
{
	return traffic_class >> 5;
}

#define ROCE_MAX_READS 16

static inline struct roce_dev *
roce_dev_of(struct rdmsg_dev *dev)
{
	return container_of(dev, struct roce_dev, base);
}

/*
 * The link, for the transport: see wire.h, which has a wire's life, its receive burst of parsed
 * packets, and the building and sending of frames.
 */

/* The link, for management. These run on the control thread. */

/* A management datagram that came to QP1. Its frame was sound; its bytes are unchecked. */
struct roce_mad {
	struct roce_route from;
	uint8_t bytes[ROCE_MAD_SIZE];
};

/* Takes in the ARP packets that wires have passed on, until it meets a datagram or none is left. */
bool roce_link_receive_mad(struct roce_dev *dev, struct roce_mad *mad);
/* Takes the next QP that a wire has reported as silent. */
bool roce_link_receive_silence(struct roce_dev *dev, struct roce_peer_qp *peer);
/* Queues it for whichever wire is polled next. With no room it is lost, like any packet. */
void roce_link_send_mad(struct roce_dev *dev, const struct roce_route *to, const void *bytes);
/*
 * Returns 0 with the route; or -EAGAIN, and then asks by ARP if told to; or -ENETUNREACH, with a
 * sentence. The caller decides how often to ask, and for how long.
 */
int roce_link_route(struct roce_dev *dev, rte_be32_t ip, bool ask, struct roce_route *route);
/* For a QP whose peer is silent: asks by ARP again. If the next hop has moved, both follow it. */
void roce_link_reroute(struct roce_dev *dev, uint32_t qp_num, struct roce_route *route);

static inline void
roce_control_count(struct roce_dev *dev, enum roce_counter counter)
{
	__atomic_fetch_add(&dev->control_counts[counter], 1, __ATOMIC_RELAXED);
	/* Releases the count to the wire that clears the flag. */
	__atomic_store_n(&dev->control_counted, true, __ATOMIC_RELEASE);
}

/* Management. */

/* Sets dev->cm and the cm_* operations, and adds its timer to the device's event_fd. */
int roce_cm_open(struct roce_dev *dev, struct rdmsg_dev_ops *ops);
int roce_cm_next_event(struct roce_dev *dev, struct rdmsg_dev_event *event);
/* What it queues as it closes is still sent, by the link as that closes. */
void roce_cm_close(struct roce_dev *dev);

/* The transport. */

/* Sets dev->keys, the capabilities, and the operations on memory, lanes and QPs. */
int roce_transport_open(struct roce_dev *dev, struct rdmsg_dev_ops *ops,
			struct rdmsg_queue_ops *queues);
void roce_transport_close(struct roce_dev *dev);

#endif
