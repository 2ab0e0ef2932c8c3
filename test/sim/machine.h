/* SPDX-License-Identifier: BSD-3-Clause */
/* A node with several devices: a simulated NIC on each of two networks, and tcp. */
#ifndef TEST_SIM_MACHINE_H
#define TEST_SIM_MACHINE_H

#include "sim/resume.h"

#define NICS 2
#define ON_TCP NICS
#define AREA 3000
#define APART "sim_apart=on" /* for nic_keys */

struct machine_conf {
	const char *keys; /* the engine's */
	const char *nic_keys;
	const char *tcp_keys;
	bool no_tcp;
	bool one_network;
};

struct machine {
	struct test_node *node;
	unsigned int nics[NICS]; /* each is a host of the network */
	uint16_t service; /* on which it listens, at every address */
	struct rdmsg_mem *mem;
	struct rdmsg_key key;
	uint8_t *bytes; /* two areas: for peers to write, and to read */
};

#define add_machine(...) add_configured_machine((struct machine_conf){__VA_ARGS__})
struct machine *add_configured_machine(struct machine_conf conf);

/* Good until the test ends. */
const char *machine_address(const struct machine *machine, unsigned int nic);

/* A filter, for a network that takes handshakes and nothing else. */
uint64_t lose_data(struct sim_packet *packet, void *arg);

/* Whether the link is established on that NIC of its machine, or ON_TCP, and has been told so. */
bool is_on(const struct test_link *link, unsigned int device);
void await_on(struct pair pair, unsigned int device);

/* Starts a write to the peer's first area and a read of its second. False if there is no room. */
bool start_transfers(struct test_link *link, const struct test_link *peer);
/* Waits for them, and checks the bytes. */
void await_transfers(const struct test_link *link, const struct test_link *peer);

/* Messages, a write and a read each way. */
void use_fully(struct pair pair);

#endif
