/* SPDX-License-Identifier: BSD-3-Clause */
/* Which IP addresses are this host's, and which listeners each leads to. */
#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "ip.h"

/* Turns [::ffff:IPV4] into IPV4. */
static struct sockaddr_storage
unmapped(struct sockaddr_storage address)
{
	const struct sockaddr_in6 v6 = *(struct sockaddr_in6 *)&address;

	if (address.ss_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr))
		*(struct sockaddr_in *)&address =
			(struct sockaddr_in){AF_INET, v6.sin6_port, {v6.sin6_addr.s6_addr32[3]}};
	return address;
}

static bool
is_loopback_or_wildcard(const struct sockaddr_storage *address)
{
	const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
	uint32_t v4 = ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);

	if (address->ss_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(v6) || IN6_IS_ADDR_UNSPECIFIED(v6);
	return v4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || v4 == INADDR_ANY;
}

static bool
is_same_host(const struct sockaddr_storage *a, const struct sockaddr *b)
{
	const struct sockaddr_in6 *a6 = (const void *)a, *b6 = (const void *)b;
	const struct sockaddr_in *a4 = (const void *)a, *b4 = (const void *)b;

	if (b == NULL || a->ss_family != b->sa_family)
		return false;
	if (a->ss_family == AF_INET)
		return a4->sin_addr.s_addr == b4->sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&a6->sin6_addr, &b6->sin6_addr) &&
	       a6->sin6_scope_id == b6->sin6_scope_id;
}

/* That bind() works would prove nothing: with ip_nonlocal_bind it takes any address. */
int
shm_ip_is_local(const struct sockaddr_storage *address)
{
	const struct sockaddr_storage plain = unmapped(*address);
	struct ifaddrs *interfaces;
	bool found = false;

	if (is_loopback_or_wildcard(&plain))
		return 1;
	if (getifaddrs(&interfaces) < 0)
		return shm_fail_system(errno, "list this host's addresses");
	for (const struct ifaddrs *at = interfaces; at != NULL && !found; at = at->ifa_next)
		found = is_same_host(&plain, at->ifa_addr);
	freeifaddrs(interfaces);
	return found;
}

/* As net.ipv6.bindv6only says. */
static bool
ipv6_listeners_take_ipv4(void)
{
	int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0), only = 1;

	if (fd >= 0) {
		getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &only, &(socklen_t){sizeof(only)});
		close(fd);
	}
	return !only;
}

unsigned int
shm_ip_listeners(struct sockaddr_storage address, char names[SHM_IP_MAX_NAMES][RDMSG_ADDRESS_SIZE])
{
	/* Both families keep it in the same place. */
	unsigned int port = ntohs(((struct sockaddr_in *)&address)->sin_port), count = 0;

	address = unmapped(address);
	rdmsg_ip_format((struct sockaddr *)&address, names[count++]);
	if (address.ss_family == AF_INET)
		snprintf(names[count++], RDMSG_ADDRESS_SIZE, "0.0.0.0:%u", port);
	if (address.ss_family == AF_INET6 || ipv6_listeners_take_ipv4())
		snprintf(names[count++], RDMSG_ADDRESS_SIZE, "[::]:%u", port);
	return count;
}
