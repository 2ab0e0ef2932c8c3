/* SPDX-License-Identifier: BSD-3-Clause */
/* Numeric IP addresses as text. */
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include <rte_string_fns.h>

#include "util/address.h"
#include "util/error.h"
#include "util/option.h"

static int
parse_port(const char *text, const char *whole, bool listening)
{
	unsigned long port;
	char *end;

	port = strtoul(text, &end, 10);
	if (!isdigit((unsigned char)text[0]) || *end != '\0' || port > UINT16_MAX ||
	    (port == 0 && !listening))
		return rdmsg_fail(EINVAL, "The address '%s' has no valid port: give %d to 65535.",
				  whole, listening ? 0 : 1);
	return (int)port;
}

static bool
parse_ipv6(const char *host, int port, struct sockaddr_in6 *address)
{
	/* Unlike inet_pton(), this knows zones. With these flags it asks no name server. */
	const struct addrinfo hints = {.ai_family = AF_INET6, .ai_flags = AI_NUMERICHOST};
	struct addrinfo *found;

	if (getaddrinfo(host, NULL, &hints, &found) != 0)
		return false;
	memcpy(address, found->ai_addr, sizeof(*address));
	address->sin6_port = htons(port);
	freeaddrinfo(found);
	return true;
}

static bool
parse_ipv4(const char *host, int port, struct sockaddr_in *address)
{
	address->sin_family = AF_INET;
	address->sin_port = htons(port);
	return host[0] == '\0' || inet_pton(AF_INET, host, &address->sin_addr) == 1;
}

int
rdmsg_ip_parse(const char *text, bool listening, struct sockaddr_storage *address)
{
	char copy[2 * RDMSG_ADDRESS_SIZE];
	char *host, *colon;
	bool valid;
	int port;

	if (rte_strscpy(copy, text, sizeof(copy)) < 0)
		return rdmsg_fail(EINVAL, "The address '%.40s...' is too long: write IP:PORT.",
				  text);
	host = rdmsg_trim(copy);
	colon = strrchr(host, ':');
	if (colon == NULL || strchr(colon, ']') != NULL)
		return rdmsg_fail(EINVAL,
				  "The address '%s' has no port: write IPV4:PORT or [IPV6]:PORT.",
				  text);
	*colon = '\0';
	if (host[0] != '[' && strchr(host, ':') != NULL)
		return rdmsg_fail(EINVAL,
				  "The address '%s' has several colons: put an IPv6 address in "
				  "brackets, as [IPV6]:PORT.",
				  text);
	port = parse_port(colon + 1, text, listening);
	if (port < 0)
		return port;
	if (host[0] == '\0' && !listening)
		return rdmsg_fail(EINVAL, "The address '%s' names no host to dial: write IP:PORT.",
				  text);

	memset(address, 0, sizeof(*address));
	if (host[0] == '[' && colon[-1] == ']') {
		colon[-1] = '\0';
		valid = parse_ipv6(host + 1, port, (struct sockaddr_in6 *)address);
	} else {
		valid = parse_ipv4(host, port, (struct sockaddr_in *)address);
	}
	if (!valid && strchr(host, '%') != NULL)
		return rdmsg_fail(EINVAL,
				  "The address '%s' or its zone is wrong: write [IPV6%%ZONE]:PORT, "
				  "with a link-local address and an interface of this host.",
				  text);
	if (!valid)
		return rdmsg_fail(
			EINVAL,
			"The address '%s' is not numeric: resolve a name first, and write "
			"IPV4:PORT or [IPV6]:PORT.",
			text);
	return 0;
}

void
rdmsg_ip_format(const struct sockaddr *address, char text[RDMSG_ADDRESS_SIZE])
{
	bool v6 = address->sa_family == AF_INET6;
	socklen_t size = v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
	char host[64], port[8];

	if (getnameinfo(address, size, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		snprintf(text, RDMSG_ADDRESS_SIZE, "unknown");
	else
		snprintf(text, RDMSG_ADDRESS_SIZE, v6 ? "[%s]:%s" : "%s:%s", host, port);
}

bool
rdmsg_address_is_ip(const char *text)
{
	const char *colon = strrchr(text, ':');
	char host[RDMSG_ADDRESS_SIZE];

	if (colon == NULL)
		return false;
	snprintf(host, sizeof(host), "%.*s", (int)(colon - text), text);
	return host[0] == '[' || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
}

bool
rdmsg_ip_is_any(const struct sockaddr_storage *address)
{
	if (address->ss_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr);
	return ((const struct sockaddr_in *)address)->sin_addr.s_addr == htonl(INADDR_ANY);
}

bool
rdmsg_ip_is_of_no_host(const struct sockaddr_storage *address)
{
	const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
	uint32_t v4 = ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);

	if (address->ss_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(v6) || IN6_IS_ADDR_LOOPBACK(v6) ||
		       IN6_IS_ADDR_LINKLOCAL(v6) || IN6_IS_ADDR_MULTICAST(v6) ||
		       IN6_IS_ADDR_V4MAPPED(v6);
	return v4 == INADDR_ANY || v4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || IN_MULTICAST(v4) ||
	       v4 == INADDR_BROADCAST;
}
