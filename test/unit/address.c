/* SPDX-License-Identifier: BSD-3-Clause */
/* IP addresses as text. Nothing here opens a connection. */
#include <errno.h>
#include <netinet/in.h>

#include "kit/cases.h"
#include "util/address.h"
#include "util/error.h"

CASE(addresses_come_back_canonical)
{
	static const struct {
		const char *typed, *canonical;
		bool listening;
	} rows[] = {
		{"198.18.0.1:7400", "198.18.0.1:7400"},
		{" 198.18.0.1:00080\n", "198.18.0.1:80"},
		{"127.0.0.1:65535", "127.0.0.1:65535"},
		{"[2001:DB8:0:0::0001]:1", "[2001:db8::1]:1"},
		{"[fe80::1%lo]:7400", "[fe80::1%lo]:7400"},
		{"[::ffff:198.18.0.1]:9", "[::ffff:198.18.0.1]:9"},
		{":7400", "0.0.0.0:7400", true},
		{"[::]:0", "[::]:0", true},
	};

	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		struct sockaddr_storage address, again;
		char text[RDMSG_ADDRESS_SIZE];

		assert_int_equal(rdmsg_ip_parse(rows[i].typed, rows[i].listening, &address), 0);
		rdmsg_ip_format((const struct sockaddr *)&address, text);
		assert_string_equal(text, rows[i].canonical);
		assert_int_equal(rdmsg_ip_parse(text, rows[i].listening, &again), 0);
		assert_memory_equal(&again, &address, sizeof(address));
	}
}

CASE(the_bytes_are_in_network_order)
{
	struct sockaddr_storage storage;
	struct sockaddr_in address;

	assert_int_equal(rdmsg_ip_parse("198.18.0.1:258", false, &storage), 0);
	memcpy(&address, &storage, sizeof(address));
	assert_int_equal(address.sin_family, AF_INET);
	assert_memory_equal(&address.sin_addr, "\xc6\x12\x00\x01", 4);
	assert_memory_equal(&address.sin_port, "\x01\x02", 2);
}

CASE(a_wrong_address_names_its_cause)
{
	static const char *const rows[][2] = {
		{"", "has no port"},
		{"198.18.0.1", "has no port"},
		{"[::1]", "has no port"},
		{"198.18.0.1:", "give 1 to 65535"},
		{"198.18.0.1:0", "give 1 to 65535"},
		{"198.18.0.1:65536", "give 1 to 65535"},
		{"198.18.0.1:18446744073709551617", "give 1 to 65535"},
		{"198.18.0.1:-1", "no valid port"},
		{"198.18.0.1:http", "no valid port"},
		{"198.18.0.1:80x", "no valid port"},
		{":7400", "names no host"},
		{"localhost:7400", "not numeric"},
		{"198.18.1:7400", "not numeric"},
		{"198.18.0.256:7400", "not numeric"},
		{"[]:7400", "not numeric"},
		{"[:7400", "not numeric"},
		{"[198.18.0.1]:7400", "not numeric"},
		{"::1", "in brackets"},
		{"2001:db8::1:7400", "in brackets"},
		{"2001:db8::a", "in brackets"},
		{"[fe80::1%no-such-link]:7400", "interface"},
	};
	struct sockaddr_storage address;
	char too_long[1000] = "";

	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		assert_int_equal(rdmsg_ip_parse(rows[i][0], false, &address), -EINVAL);
		assert_contains(rdmsg_error_text(), rows[i][0]);
		assert_contains(rdmsg_error_text(), rows[i][1]);
	}
	memset(too_long, '1', sizeof(too_long) - 1);
	assert_int_equal(rdmsg_ip_parse(too_long, true, &address), -EINVAL);
	assert_contains(rdmsg_error_text(), "too long");
}

CASE(another_family_is_written_as_unknown)
{
	const struct sockaddr_storage none = {0};
	char text[RDMSG_ADDRESS_SIZE];

	rdmsg_ip_format((const struct sockaddr *)&none, text);
	assert_string_equal(text, "unknown");
}

int
main(void)
{
	return cases_run("address", NULL, NULL, NULL);
}
