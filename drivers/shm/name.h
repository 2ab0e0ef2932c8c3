/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses: paths, and names or IP addresses in the abstract namespace of Unix sockets. */
#ifndef RDMSG_SHM_NAME_H
#define RDMSG_SHM_NAME_H

#include <sys/un.h>

#include "device.h"

int shm_name_parse(const struct rdmsg_dev *dev, const char *text, bool listening,
		   char canonical[RDMSG_ADDRESS_SIZE]);

/* These two take a canonical address. The check fails for an IP address that cannot be served. */
bool shm_name_as_ip(const char *name, struct sockaddr_storage *address);
int shm_name_check(const struct shm_dev *dev, const char *name, bool listening);

/* Returns the address's length. */
socklen_t shm_name_address(const char *name, struct sockaddr_un *address);

/* Binds the name, or a fresh one if it ends in ":0". */
int shm_name_bind(const struct shm_dev *dev, int fd, const char *name,
		  char bound[RDMSG_ADDRESS_SIZE]);

#endif
