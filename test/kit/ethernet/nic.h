/* SPDX-License-Identifier: BSD-3-Clause */
/* The wire's side of each host's NIC. DPDK has few ports, so several hosts share one by queue. */
#ifndef TEST_KIT_ETHERNET_NIC_H
#define TEST_KIT_ETHERNET_NIC_H

#include <stdbool.h>

#include <rte_ether.h>

#include "kit/ethernet/ether.h"

#define NIC_MTU 4200
#define NIC_MAX_FRAME (RTE_ETHER_HDR_LEN + NIC_MTU)

struct nic_place {
	uint16_t port, first_queue;
};

/* Makes the port if need be, and empties the host's rings. */
struct nic_place nic_start(unsigned int host);

/* Returns the length of the next frame that the host has sent on that queue of its own, or 0. */
uint32_t nic_take_sent(unsigned int host, unsigned int queue, uint8_t bytes[NIC_MAX_FRAME]);

/* Returns whether the ring had room. */
bool nic_receive(unsigned int host, unsigned int queue, const void *bytes, uint32_t length);

/* Once every device is closed: empties all rings, and then no mbuf may be missing anywhere. */
void nics_audit(void);
/* Before EAL ends. No NIC may be used afterwards. */
void nics_close(void);

#endif
