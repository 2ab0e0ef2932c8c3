/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses as people type them, made into what the library takes. */
#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include <rte_random.h>
#include <rte_string_fns.h>

#include "common/address.h"
#include "common/process.h"

/* Returns what follows the last colon, if that is a number. */
static const char *
port_of(const char *text)
{
	const char *colon = strrchr(text, ':');

	if (colon == NULL || colon[1] == '\0' || colon[1 + strspn(colon + 1, "0123456789")] != '\0')
		return NULL;
	return colon + 1;
}

bool
app_address_is_ip(const char *text)
{
	struct in6_addr ip;

	return port_of(text) != NULL || inet_pton(AF_INET, text, &ip) == 1 ||
	       inet_pton(AF_INET6, text, &ip) == 1;
}

static bool
format_ip(const struct sockaddr *ip, const char *port, char text[RDMSG_ADDRESS_MAX])
{
	bool v6 = ip->sa_family == AF_INET6;
	socklen_t size = v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
	char host[64];

	if (getnameinfo(ip, size, host, sizeof(host), NULL, 0, NI_NUMERICHOST) != 0)
		return false;
	snprintf(text, RDMSG_ADDRESS_MAX, v6 ? "[%s]:%s" : "%s:%s", host, port);
	return true;
}

static int
resolve_host(const char *host, const char *port, char text[RDMSG_ADDRESS_MAX])
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found, *chosen;
	int rc = getaddrinfo(host, NULL, &hints, &found);

	if (rc != 0)
		return rdmsg_fail(ENOENT,
				  "The host '%s' cannot be resolved (%s): check the name, or give "
				  "an IP address.",
				  host, gai_strerror(rc));
	/* IPv4 comes first, since ":PORT" listens there. */
	chosen = found;
	while (chosen->ai_family != AF_INET && chosen->ai_next != NULL)
		chosen = chosen->ai_next;
	if (!format_ip((chosen->ai_family == AF_INET ? chosen : found)->ai_addr, port, text))
		rc = rdmsg_fail(ENOENT, "The host '%s' has no IP address: give one.", host);
	freeaddrinfo(found);
	return rc;
}

static int
resolve_one(const char *text, bool named, char address[RDMSG_ADDRESS_MAX])
{
	if (!named) {
		const char *port = port_of(text);
		char host[NI_MAXHOST];

		if (port == NULL || strtoul(port, NULL, 10) > UINT16_MAX)
			return app_fail_usage("The address '%.80s' has no valid port: write "
					      "HOST:PORT or [IPV6]:PORT, with a port up to 65535.",
					      text);
		snprintf(host, sizeof(host), "%.*s", (int)(port - 1 - text), text);
		if (host[0] != '[' && strchr(host, ':') != NULL)
			return app_fail_usage(
				"The address '%.80s' is ambiguous: write [IPV6]:PORT.", text);
		if (host[0] != '[' && host[0] != '\0')
			return resolve_host(host, port, address);
	}
	if (rte_strscpy(address, text, RDMSG_ADDRESS_MAX) < 0)
		return app_fail_usage("The address '%.40s...' is too long: shorten it.", text);
	return 0;
}

int
app_address_resolve(const char *text, struct app_args *args)
{
	char *list = args->addresses[args->address_count++];
	const char *next = text;
	int used = 0;

	if (args->role == APP_ROLE_LISTEN && strchr(text, ',') != NULL)
		return app_fail_usage("'%.80s' is a list, but --listen takes one address: give "
				      "one, or :PORT for all of this host's.",
				      text);
	for (int i = 0; i < RDMSG_DIAL_ADDRESSES_MAX; i++) {
		int length = (int)strcspn(next, ","), rc;
		char typed[NI_MAXHOST], address[RDMSG_ADDRESS_MAX];
		const char *trimmed;

		snprintf(typed, sizeof(typed), "%.*s", length, next);
		trimmed = rdmsg_trim(typed);
		if (trimmed[0] == '\0')
			return app_fail_usage("'%.80s' has an empty address: write ADDR, or for "
					      "--connect ADDR,ADDR.",
					      text);
		rc = resolve_one(trimmed, args->named_addresses, address);
		if (rc < 0)
			return rc;
		used += snprintf(list + used, APP_ADDRESSES_SIZE - used, "%s%s", i > 0 ? "," : "",
				 address);
		if (next[length] == '\0')
			return 0;
		next += length + 1;
	}
	return app_fail_usage("There are too many addresses: give --connect up to %d.",
			      RDMSG_DIAL_ADDRESSES_MAX);
}

/* Only an address of the RDMA device can be bound, so the first that binds is one. */
static bool
listen_on_an_interface(struct rdmsg_worker *worker, int family, struct rdmsg_listener **listener)
{
	char address[RDMSG_ADDRESS_MAX];
	struct ifaddrs *interfaces;
	bool bound = false;

	if (getifaddrs(&interfaces) < 0)
		return false;
	for (const struct ifaddrs *at = interfaces; at != NULL && !bound; at = at->ifa_next)
		bound = at->ifa_addr != NULL && at->ifa_addr->sa_family == family &&
			(at->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP &&
			format_ip(at->ifa_addr, "0", address) &&
			rdmsg_listen(worker, address, listener) == 0;
	freeifaddrs(interfaces);
	return bound;
}

int
app_listen_locally(const struct app_args *args, struct rdmsg_worker *worker,
		   struct rdmsg_listener **listener)
{
	char address[RDMSG_ADDRESS_MAX] = ":0";
	char ip[RDMSG_OPTION_TEXT_SIZE];
	int rc;

	if (args->named_addresses)
		snprintf(address, sizeof(address), "%s-%" PRIx64, args->program, rte_rand());
	else if (args->uses_port && app_dev_key(args, "ip", ip))
		snprintf(address, sizeof(address), "%.*s:0", (int)strcspn(ip, "/"), ip);
	else if (listen_on_an_interface(worker, AF_INET, listener) ||
		 listen_on_an_interface(worker, AF_INET6, listener))
		return 0;
	rc = rdmsg_listen(worker, address, listener);
	return rc < 0 ? app_fail_library(-rc) : 0;
}
