/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses as people type them, made into what the library takes. */
#ifndef RDMSG_APP_ADDRESS_H
#define RDMSG_APP_ADDRESS_H

#include "common/cli.h"

/* Whether an entry of the list is an IP address, or ends in a port. */
bool app_address_has_ip(const char *text);

/* Adds an address or a list to args->addresses, with each host name replaced by its addresses. */
int app_address_resolve(const char *text, struct app_args *args);

/* Listens on an address that this same process can dial, whatever the driver. */
int app_listen_locally(const struct app_args *args, struct rdmsg_worker *worker,
		       struct rdmsg_listener **listener);

#endif
