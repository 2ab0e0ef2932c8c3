/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The network that joins the devices of the driver `sim`, and what a test can do to it. It lives in
 * memory, and runs on the clock of its devices. A device works by itself, as a NIC
 * does, whether or not anybody polls it.
 *
 * A host has a number from 1, at most one open device, and two ports with an address each. A work
 * request is one packet. A QP that gets no acknowledgement sends again seven times, and gives up
 * after sim_retry_time. The connection manager's packets are sent again too, and keep no order with
 * data. The driver's options are in device.c.
 *
 * An engine with several NICs is as many hosts.
 *
 * The calls below are for one thread. With sim_threads=on any thread may use the devices, and a
 * listener on every address reports that of the first port, so that it can be dialled.
 */
#ifndef TEST_KIT_DEVICE_NET_H
#define TEST_KIT_DEVICE_NET_H

#include "dev/dev.h"

#define SIM_MAX_HOSTS 1024
#define SIM_PORTS 2
#define SIM_NEVER UINT64_MAX

enum sim_packet_type {
	SIM_SEND,
	SIM_WRITE,
	SIM_READ,
	SIM_ACK, /* or a READ's response */
	SIM_NOT_READY,
	SIM_NAK,
	SIM_CM_REQUEST,
	SIM_CM_RESPONSE,
	SIM_CM_ESTABLISH,
	SIM_CM_REJECT,
	SIM_CM_DISCONNECT,
	SIM_FRAME, /* on the Ethernet of ether.h */
};

struct sim_place {
	uint16_t host;
	uint16_t port;
};

struct sim_packet {
	enum sim_packet_type type;
	struct sim_place from, to;
	uint32_t length;
	uint8_t *data; /* a frame, or private data; a filter may change it */
};

/*
 * Sees each packet as it leaves, and returns how much longer it is to take, or SIM_NEVER to lose
 * it. A QP's later packets wait behind a delayed one. It may cut links, but must not close devices.
 */
typedef uint64_t sim_filter(struct sim_packet *packet, void *arg);
void sim_net_set_filter(sim_filter *filter, void *arg);

/* Each of these loses packets that leave from now on. Host 0 stands for every host. */
void sim_net_block(unsigned int from, unsigned int to); /* one way */
void sim_net_cut(unsigned int a, unsigned int b); /* both ways */
void sim_net_cut_after(unsigned int a, unsigned int b, uint64_t packets); /* between the two */
void sim_net_heal(unsigned int a, unsigned int b); /* both ways */

/* Its device gets PORT_DOWN or PORT_UP. A dial leaves by the port that it aims at. */
void sim_port_set(unsigned int host, unsigned int port, bool up);

/* Nothing leaves the host or reaches it, until a device is opened on it again. */
void sim_host_power_off(unsigned int host);

/* Pulls the host's device out. Its user is told, and cannot open it until it is back. */
void sim_host_unplug(unsigned int host, bool out);

/* Queues an event on the host's device, which does nothing else about it. */
void sim_host_raise(unsigned int host, enum rdmsg_dev_event_type type, uint64_t tag);

/* Writes "IP:service" of one of the host's ports. */
void sim_address(struct sim_place place, uint16_t service, char text[RDMSG_ADDRESS_SIZE]);

struct sim_stats {
	uint64_t packets, lost, resent, not_ready, polled;
	uint64_t qps, keys, ids; /* that exist now */
	/* Signs of a device's misuse. */
	uint64_t stale_cqes; /* polled after their QP was destroyed */
	uint64_t cq_overruns;
	uint64_t key_errors; /* local buffers outside their lkey's range */
	uint64_t leftovers; /* QPs, lanes, keys and ids that a device was closed with */
	uint64_t trace; /* a hash of every packet and its time */
};

const struct sim_stats *sim_net_stats(void);

/* For whoever owns the clock. */
void sim_net_reset(uint64_t seed, uint64_t now_ns); /* forgets devices that are still open */
void sim_net_run(uint64_t until_ns);
uint64_t sim_net_next_ns(void); /* when it next has work, or SIM_NEVER */

#endif
