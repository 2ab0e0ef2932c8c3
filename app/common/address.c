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
#include "util/address.h"

#define LIST_MAX (APP_ADDRESSES_SIZE / RDMSG_ADDRESS_MAX)
#define RANKS 4

/* Returns what follows the last colon, if that is a number. */
static const char *
port_of(const char *text)
{
	const char *colon = strrchr(text, ':');

	if (colon == NULL || colon[1] == '\0' || colon[1 + strspn(colon + 1, "0123456789")] != '\0')
		return NULL;
	return colon + 1;
}

static bool
is_ip(const char *text)
{
	struct in6_addr ip;

	return !rdmsg_address_is_path(text) &&
	       (port_of(text) != NULL || inet_pton(AF_INET, text, &ip) == 1 ||
		inet_pton(AF_INET6, text, &ip) == 1);
}

/* Copies an entry of a list, and steps past it and its comma. */
static const char *
take_entry(const char **next, char entry[NI_MAXHOST])
{
	int length = (int)strcspn(*next, ",");

	snprintf(entry, NI_MAXHOST, "%.*s", length, *next);
	*next += length + ((*next)[length] == ',');
	return rdmsg_trim(entry);
}

bool
app_address_has_ip(const char *text)
{
	char entry[NI_MAXHOST];

	while (*text != '\0')
		if (is_ip(take_entry(&text, entry)))
			return true;
	return false;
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

/* What one --listen or --connect comes to. */
struct address_list {
	const struct app_args *args;
	char addresses[LIST_MAX][RDMSG_ADDRESS_MAX];
	unsigned int count;
	unsigned int limit; /* which keeps a place for each entry that is still to come */
};

/* Returns false if there is no room for it. */
static bool
add_once(struct address_list *list, const char *address)
{
	for (unsigned int i = 0; i < list->count; i++)
		if (strcmp(list->addresses[i], address) == 0)
			return true;
	if (list->count == list->limit)
		return false;
	rte_strscpy(list->addresses[list->count++], address, RDMSG_ADDRESS_MAX);
	return true;
}

static bool
is_loopback(const struct sockaddr *ip)
{
	if (ip->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)ip)->sin6_addr);
	return ntohl(((const struct sockaddr_in *)ip)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
	       IN_LOOPBACKNET;
}

/* IPv4 comes first, since ":PORT" listens there. A listener's loopback addresses come last. */
static int
rank_of(const struct sockaddr *ip, enum app_role role)
{
	return (ip->sa_family == AF_INET6) + 2 * (role == APP_ROLE_LISTEN && is_loopback(ip));
}

static int
add_host(struct address_list *list, const char *host, const char *port)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	const struct app_args *args = list->args;
	bool only_ipv4 = args->uses_port && !args->has_choice, usable = false;
	struct addrinfo *found;
	int rc = getaddrinfo(host, NULL, &hints, &found);

	if (rc != 0)
		return rdmsg_fail(ENOENT,
				  "The host '%s' cannot be resolved (%s): check the name, or give "
				  "an IP address.",
				  host, gai_strerror(rc));
	for (const struct addrinfo *at = found; at != NULL; at = at->ai_next)
		usable |= at->ai_family == AF_INET || !only_ipv4;
	for (int rank = 0; usable && rank < RANKS; rank++) {
		for (const struct addrinfo *at = found; at != NULL; at = at->ai_next) {
			char address[RDMSG_ADDRESS_MAX];

			if (rank_of(at->ai_addr, args->role) != rank ||
			    !format_ip(at->ai_addr, port, address))
				continue;
			if (at->ai_family != AF_INET && only_ipv4)
				app_say("not trying %s of '%s': roce is IPv4 only", address, host);
			else if (!add_once(list, address))
				app_say("not trying %s of '%s': the limit is %d addresses in all",
					address, host, LIST_MAX);
		}
	}
	freeaddrinfo(found);
	if (!usable)
		return rdmsg_fail(
			ENOENT,
			"The host '%s' has only IPv6 addresses, which roce does not speak: "
			"give one with IPv4.",
			host);
	return 0;
}

/* Fails with ENOENT if it is a host with no address to use. */
static int
add_entry(struct address_list *list, const char *text)
{
	if (!list->args->uses_shm || (list->args->has_choice && is_ip(text))) {
		const char *port = port_of(text);
		char host[NI_MAXHOST];

		if (rdmsg_address_is_path(text))
			return app_fail_usage("'%.80s' is a path, which only the shm driver takes: "
					      "leave out --dev, or write HOST:PORT.",
					      text);
		if (port == NULL || strtoul(port, NULL, 10) > UINT16_MAX)
			return app_fail_usage("The address '%.80s' has no valid port: write "
					      "HOST:PORT or [IPV6]:PORT, with a port up to 65535.",
					      text);
		snprintf(host, sizeof(host), "%.*s", (int)(port - 1 - text), text);
		if (host[0] != '[' && strchr(host, ':') != NULL)
			return app_fail_usage(
				"The address '%.80s' is ambiguous: write [IPV6]:PORT.", text);
		if (host[0] != '[' && host[0] != '\0')
			return add_host(list, host, port);
	}
	if (strlen(text) >= RDMSG_ADDRESS_MAX)
		return app_fail_usage(
			"The address '%.40s...' is too long%s: shorten it to %d bytes.", text,
			rdmsg_address_is_path(text) ? " for a socket's path" : "",
			RDMSG_ADDRESS_MAX - 1);
	add_once(list, text);
	return 0;
}

int
app_address_resolve(const char *text, struct app_args *args)
{
	struct address_list list = {.args = args};
	char *joined = args->addresses[args->address_count++];
	const char *next = text;
	int entries = 1, used = 0;

	for (const char *at = text; *at != '\0'; at++)
		entries += *at == ',';
	if (args->role == APP_ROLE_LISTEN && entries > 1)
		return app_fail_usage("'%.80s' is a list, but --listen takes one address: give "
				      "one, or :PORT for all of this host's.",
				      text);
	if (entries > RDMSG_DIAL_ADDRESSES_MAX)
		return app_fail_usage("There are too many addresses: give --connect up to %d.",
				      RDMSG_DIAL_ADDRESSES_MAX);
	while (entries-- > 0) {
		char typed[NI_MAXHOST];
		const char *trimmed = take_entry(&next, typed);
		int rc;

		if (trimmed[0] == '\0')
			return app_fail_usage("'%.80s' has an empty address: write ADDR, or for "
					      "--connect ADDR,ADDR.",
					      text);
		list.limit = LIST_MAX - entries;
		rc = add_entry(&list, trimmed);
		if (rc == -ENOENT && (entries > 0 || list.count > 0))
			app_say("not trying %s. %s", trimmed, rdmsg_error_text());
		else if (rc < 0)
			return rc;
	}
	for (unsigned int i = 0; i < list.count; i++)
		used += snprintf(joined + used, APP_ADDRESSES_SIZE - used, "%s%s", i > 0 ? "," : "",
				 list.addresses[i]);
	return 0;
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

	if (args->uses_shm && !args->has_choice)
		snprintf(address, sizeof(address), "%s-%" PRIx64, args->program, rte_rand());
	else if (args->uses_sockets)
		snprintf(address, sizeof(address), "127.0.0.1:0");
	else if (args->uses_port && app_dev_key(args, "ip", ip))
		snprintf(address, sizeof(address), "%.*s:0", (int)strcspn(ip, "/"), ip);
	else if (listen_on_an_interface(worker, AF_INET, listener) ||
		 listen_on_an_interface(worker, AF_INET6, listener))
		return 0;
	rc = rdmsg_listen(worker, address, listener);
	return rc < 0 ? app_fail_library(-rc) : 0;
}
