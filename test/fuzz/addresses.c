/* SPDX-License-Identifier: BSD-3-Clause */
/* Fuzzes IP addresses, shm names and paths. The canonical form of one parses back to itself. */
#include <ctype.h>
#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "fuzz.h"
#include "shm/ip.h"
#include "shm/name.h"

static bool
try_ip(const char *text, bool listening)
{
	char canonical[RDMSG_ADDRESS_SIZE], again[RDMSG_ADDRESS_SIZE];
	struct sockaddr_storage first, second;
	int rc = rdmsg_ip_parse(text, listening, &first);

	if (rc != 0) {
		check_refusal(rc);
		return false;
	}
	CHECK(first.ss_family == AF_INET || first.ss_family == AF_INET6);
	/* Both families have the port in the same place. */
	CHECK(listening || ((struct sockaddr_in *)&first)->sin_port != 0);
	rdmsg_ip_format((struct sockaddr *)&first, canonical);
	CHECK(rdmsg_ip_parse(canonical, listening, &second) == 0);
	CHECK(memcmp(&first, &second, sizeof(first)) == 0);
	rdmsg_ip_format((struct sockaddr *)&second, again);
	CHECK(strcmp(canonical, again) == 0);
	return true;
}

static bool
try_name(const char *text, bool listening)
{
	char canonical[RDMSG_ADDRESS_SIZE], again[RDMSG_ADDRESS_SIZE];
	int rc = shm_name_parse(NULL, text, listening, canonical);
	bool is_path = rdmsg_address_is_path(text);
	struct sockaddr_storage ip;
	struct sockaddr_un address;
	size_t length;

	if (rc != 0) {
		check_refusal(is_path && rc == -ENAMETOOLONG ? -EINVAL : rc);
		return false;
	}
	CHECK(shm_name_parse(NULL, canonical, listening, again) == 0);
	CHECK(strcmp(canonical, again) == 0);
	for (const char *at = canonical; *at != '\0'; at++)
		CHECK(is_path ? !iscntrl((unsigned char)*at) : isgraph((unsigned char)*at));
	if (shm_name_as_ip(canonical, &ip))
		return true;
	/* A name that was cut short would reach another's listener. */
	length = shm_name_address(canonical, &address);
	CHECK(length <= sizeof(address));
	CHECK(is_path ? strcmp(address.sun_path, text) == 0
		      : memcmp((char *)&address + length - strlen(text), text, strlen(text)) == 0);
	return true;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_copy(data, size);
	bool dials_ip = try_ip(text, false), listens_ip = try_ip(text, true);
	bool dials_name = try_name(text, false), listens_name = try_name(text, true);
	struct sockaddr_storage ip;

	CHECK(listens_ip || !dials_ip);
	CHECK(listens_name || !dials_name || dials_ip);
	/* An IP address that is given to shm is pointed out, unless it can be dialled. */
	CHECK(!dials_ip || !listens_name);
	CHECK(!dials_ip || !dials_name || (shm_name_as_ip(text, &ip) && shm_ip_is_local(&ip) == 1));
	free(text);
	return 0;
}
