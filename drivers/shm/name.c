/* SPDX-License-Identifier: BSD-3-Clause */
/* Checking names, and binding them. The kernel frees one when its listener dies. */
#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ip.h"
#include "name.h"

#define MAX_NAME (RDMSG_ADDRESS_SIZE - 1)
#define FRESH_LENGTH 12 /* of the text that replaces the 0 */
#define FRESH_TRIES 16
#define FIRST_FRESH_PORT 49152

static bool
wants_fresh(const char *name)
{
	size_t length = strlen(name);

	return length >= 2 && strcmp(name + length - 2, ":0") == 0;
}

static bool
is_ip_host(const char *text)
{
	struct in6_addr address;

	return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;
}

static bool
looks_like_ip(const char *name)
{
	const char *colon = strrchr(name, ':');
	char host[RDMSG_ADDRESS_SIZE];

	if (is_ip_host(name) || (name[0] == '[' && colon != NULL))
		return true;
	if (colon == NULL || colon[1] == '\0' || colon[1 + strspn(colon + 1, "0123456789")] != '\0')
		return false;
	if (colon == name)
		return !wants_fresh(name);
	snprintf(host, sizeof(host), "%.*s", (int)(colon - name), name);
	return is_ip_host(host) || strcmp(host, "localhost") == 0;
}

bool
shm_name_as_ip(const char *name, struct sockaddr_storage *address)
{
	return looks_like_ip(name) && rdmsg_ip_parse(name, true, address) == 0;
}

static int
fail_ip(const char *text)
{
	return rdmsg_fail(
		EINVAL,
		"\"%s\" is an IP address, and the shm driver only dials this host's: pick "
		"an IP driver such as tcp, or a name such as \"demo\".",
		text);
}

int
shm_name_check(const struct shm_dev *dev, const char *name, bool listening)
{
	bool alone = dev == NULL || dev->base.env.siblings == NULL;
	struct sockaddr_storage address;
	int local;

	if (!shm_name_as_ip(name, &address))
		return 0;
	local = alone && listening ? 0 : shm_ip_is_local(&address);
	if (local != 0)
		return RTE_MIN(local, 0);
	if (alone)
		return fail_ip(name);
	if (listening)
		return rdmsg_fail(EADDRNOTAVAIL,
				  "The address %s is not one of this host's: listen on one that "
				  "'ip address' shows, or on :PORT.",
				  name);
	return rdmsg_fail(EHOSTUNREACH,
			  "The address %s is not this host's, so shm cannot reach it: use a device "
			  "such as tcp.",
			  name);
}

static int
parse_ip(const char *text, bool listening, char canonical[RDMSG_ADDRESS_SIZE])
{
	struct sockaddr_storage address;
	int rc = rdmsg_ip_parse(text, listening, &address);

	/* A listener's would be refused even if it were mended. */
	if (rc < 0)
		return listening ? fail_ip(text) : rc;
	rc = shm_name_check(NULL, text, listening);
	if (rc == 0)
		rdmsg_ip_format((struct sockaddr *)&address, canonical);
	return rc;
}

static int
parse_path(const char *text, char canonical[RDMSG_ADDRESS_SIZE])
{
	size_t length = strlen(text);

	if (length > MAX_NAME)
		return rdmsg_fail(ENAMETOOLONG,
				  "The path \"%.20s...\" is too long for a socket: use at most %d "
				  "bytes, or give it from its folder as ./NAME.",
				  text, MAX_NAME);
	if (text[length - 1] == '/')
		return rdmsg_fail(EINVAL, "\"%s\" is a folder: add a name for the socket file.",
				  text);
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)text[i] < ' ' || text[i] == '\x7f')
			return rdmsg_fail(EINVAL,
					  "The path \"%s\" has a control character: leave it out.",
					  text);
	memmove(canonical, text, length + 1);
	return 0;
}

int
shm_name_parse(const struct rdmsg_dev *dev __rte_unused, const char *text, bool listening,
	       char canonical[RDMSG_ADDRESS_SIZE])
{
	size_t length = text == NULL ? 0 : strlen(text);
	size_t limit;

	if (length == 0)
		return rdmsg_fail(EINVAL, "The address is empty: give a name, such as \"demo\".");
	if (rdmsg_address_is_path(text))
		return parse_path(text, canonical);
	limit = wants_fresh(text) ? MAX_NAME + 1 - FRESH_LENGTH : MAX_NAME;
	if (length > limit)
		return rdmsg_fail(EINVAL,
				  "The name \"%.20s...\" is too long: use at most %zu bytes.", text,
				  limit);
	for (size_t i = 0; i < length; i++)
		if (text[i] <= ' ' || text[i] > '~')
			return rdmsg_fail(EINVAL,
					  "\"%s\" is not a name: use ASCII letters, digits and "
					  "punctuation, with no space.",
					  text);
	if (looks_like_ip(text))
		return parse_ip(text, listening, canonical);
	if (!listening && wants_fresh(text))
		return rdmsg_fail(EINVAL,
				  "\"%s\" is only for listening: dial the name that the listener "
				  "reported.",
				  text);
	memmove(canonical, text, length + 1);
	return 0;
}

socklen_t
shm_name_address(const char *name, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	if (rdmsg_address_is_path(name)) {
		snprintf(address->sun_path, sizeof(address->sun_path), "%s", name);
		return sizeof(*address);
	}
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "rdmsg/%.*s",
			MAX_NAME, name);
}

int
shm_name_bind(const struct shm_dev *dev, int fd, const char *name, char bound[RDMSG_ADDRESS_SIZE])
{
	struct sockaddr_storage ip;
	bool fresh = wants_fresh(name), is_ip = shm_name_as_ip(name, &ip);

	for (int tries = fresh ? FRESH_TRIES : 1; tries > 0; tries--) {
		struct sockaddr_un address;
		socklen_t length;

		if (fresh && is_ip)
			snprintf(bound, RDMSG_ADDRESS_SIZE, "%.*s%u", (int)strlen(name) - 1, name,
				 (uint16_t)(FIRST_FRESH_PORT | shm_dev_random(dev)));
		else if (fresh)
			snprintf(bound, RDMSG_ADDRESS_SIZE, "%.*sx%011" PRIx64,
				 (int)strlen(name) - 1, name, shm_dev_random(dev) >> 20);
		else
			snprintf(bound, RDMSG_ADDRESS_SIZE, "%s", name);
		length = shm_name_address(bound, &address);
		if (bind(fd, (struct sockaddr *)&address, length) == 0)
			return 0;
		if (errno != EADDRINUSE)
			return shm_fail_system(errno, "listen");
	}
	if (is_ip)
		return rdmsg_fail(EADDRINUSE,
				  "The address %s is in use: stop what listens there ('ss -lxp' "
				  "names it), or pick another port.",
				  bound);
	return rdmsg_fail(EADDRINUSE,
			  "The name \"%s\" is already in use: stop its listener, or pick another.",
			  bound);
}
