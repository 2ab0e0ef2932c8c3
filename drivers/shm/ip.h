/* SPDX-License-Identifier: BSD-3-Clause */
/* IP addresses, under which an engine with several devices is reached from its own host. */
#ifndef RDMSG_SHM_IP_H
#define RDMSG_SHM_IP_H

#include "device.h"

#define SHM_IP_MAX_NAMES 3

/* Returns 1 if the address is this network namespace's own or a wildcard, 0 if not, or fails. */
int shm_ip_is_local(const struct sockaddr_storage *address);

/* Writes the addresses of listeners that TCP would reach there, best first. Returns how many. */
unsigned int shm_ip_listeners(struct sockaddr_storage address,
			      char names[SHM_IP_MAX_NAMES][RDMSG_ADDRESS_SIZE]);

#endif
