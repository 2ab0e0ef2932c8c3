/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The wire: a file that every process of one on-model maps. Each QP has a port in it with a ring
 * of packets. The QP fills a packet, its peer answers in place, and the QP takes the answer.
 */
#ifndef MODEL_FABRIC_H
#define MODEL_FABRIC_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define FABRIC_QPS 4096
#define FABRIC_FIRST_QP_NUM 0x1000
#define FABRIC_WINDOW 32
#define FABRIC_PAYLOAD 16384

struct packet {
	uint8_t opcode;
	uint8_t syndrome; /* the answer; 0 is an acknowledgement */
	bool solicited;
	uint32_t immediate;
	uint32_t rkey;
	uint32_t source_qp_num; /* of a datagram */
	uint64_t remote_address;
	uint32_t message_length;
	uint32_t offset;
	uint32_t length;
	uint8_t payload[FABRIC_PAYLOAD];
};

static inline bool
packet_is_last(const struct packet *packet)
{
	return packet->offset + packet->length == packet->message_length;
}

/* What a QP's peer can learn of it. */
struct route {
	pid_t owner;
	bool live; /* in RTR or RTS, on a port that is up, by a GID that is routed */
	bool takes_datagrams;
	uint8_t mtu;
	uint8_t rnr_retry;
	uint32_t peer_qp_num;
	uint32_t send_psn;
	uint32_t receive_psn;
	uint32_t qkey;
};

struct port {
	pthread_mutex_t lock; /* held to change the route or restart the ring, and to answer */
	struct route route;
	uint32_t sent; /* released by the owner */
	uint32_t answered; /* released by the peer */
};

/* Returns an errno. */
int fabric_open(void);
void fabric_close(void);

/* The lowest free QP number, so that numbers come back as soon as they can. 0 if there is none. */
uint32_t fabric_claim(void);
void fabric_release(uint32_t qp_num);
bool fabric_is_claimed(uint32_t qp_num);

/* NULL for a number that no QP can have. */
struct port *fabric_port(uint32_t qp_num);
struct packet *fabric_packet(uint32_t qp_num, uint32_t count);
void fabric_lock(struct port *port);
bool fabric_try_lock(struct port *port);
void fabric_unlock(struct port *port);

/* Whether it is alive, and has the fabric open. */
bool fabric_has_process(pid_t pid);

/* rdma_cm's ids. The lock keeps out other processes, not other threads. */
struct cm_table *fabric_cm_table(void);
void fabric_lock_cm(void);
void fabric_unlock_cm(void);

/* A process's NIC sleeps until its bell has moved on from what it read before looking for work. */
uint32_t fabric_bell(void);
void fabric_sleep(uint32_t bell, uint64_t ns);
void fabric_wake(pid_t owner);

#endif
