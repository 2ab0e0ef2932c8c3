/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses as text: numeric IP ones, and paths. */
#ifndef RDMSG_UTIL_ADDRESS_H
#define RDMSG_UTIL_ADDRESS_H

#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>

#define RDMSG_ADDRESS_SIZE 80

/*
 * Takes IPV4:PORT or [IPV6]:PORT, where the latter may have a %zone. A listener may also give
 * :PORT for every address, and port 0 for any.
 */
int rdmsg_ip_parse(const char *text, bool listening, struct sockaddr_storage *address);

void rdmsg_ip_format(const struct sockaddr *address, char text[RDMSG_ADDRESS_SIZE]);

/* Of a canonical address: whether it is an IP one, and not a name or a path. */
bool rdmsg_address_is_ip(const char *text);

bool rdmsg_ip_is_any(const struct sockaddr_storage *address);
/* Whether it cannot name another host: a wildcard, loopback, link-local or multicast address. */
bool rdmsg_ip_is_of_no_host(const struct sockaddr_storage *address);

static inline bool
rdmsg_address_is_path(const char *text)
{
	return text[0] == '/' || strncmp(text, "./", 2) == 0 || strncmp(text, "../", 3) == 0;
}

#endif
