/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two verbs devices of one engine. It needs the guest's: rxe0 with 198.18.0.2 and 2001:db8::2, and
 * rxe1 with 198.19.0.2 on the interface "second".
 */
#include <stdio.h>

#include "driver/siblings/fixture.h"

#define ANY "0.0.0.0:0"

static const char *const hosts[] = {"198.18.0.2", "198.19.0.2"};

static void
run(const char *command)
{
	assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
}

static const char *
nic(unsigned int number, const char *cm)
{
	static char spec[64];

	snprintf(spec, sizeof(spec), "verbs,dev=rxe%u,cm=%s", number, cm);
	return spec;
}

static void
share_a_wildcard(void **state)
{
	const char *cm = *state;
	char address[RDMSG_ADDRESS_SIZE] = ANY;
	struct rdmsg_cm_id *listeners[2];
	struct rdmsg_dev *peers[2];
	FILE *deleting;

	for (unsigned int i = 0; i < 2; i++) {
		listeners[i] = listen_at(sibling_open(nic(i, cm)), address);
		peers[i] = standalone_open(nic(i, cm));
	}
	assert_fails(try_listen(listeners[1]->dev, address), EADDRINUSE, "in use");
	for (unsigned int i = 0; i < 4; i++) {
		unsigned int suited = i / 2, taker = i % 2;
		struct rdmsg_cm_id *id =
			dial_from(peers[suited], with_port(hosts[suited], address));

		if (taker != suited)
			await_quiet_work(listeners[taker]->dev);
		assert_served(id, listeners[suited]);
	}

	device_close(listeners[0]->dev);
	assert_served(dial_from(peers[1], with_port(hosts[1], address)), listeners[1]);
	listeners[0] = listen_at(sibling_open(nic(0, cm)), address);

	device_close(peers[1]);
	/* It ends only when this process has let go of the device. */
	deleting = popen("rdma link delete rxe1", "re"); /* NOLINT(cert-env33-c) */
	assert_non_null(deleting);
	assert_contains(await_from(listeners[1]->dev, RDMSG_DEV_DEVICE_FATAL).detail,
			"use it again");
	device_close(listeners[1]->dev);
	assert_int_equal(pclose(deleting), 0);
	assert_served(dial_from(peers[0], with_port(hosts[0], address)), listeners[0]);
	run("rdma link add rxe1 type rxe netdev second");
	listeners[1] = listen_at(sibling_open(nic(1, cm)), address);
	assert_served(dial_from(standalone_open(nic(1, cm)), with_port(hosts[1], address)),
		      listeners[1]);
}

/* This comes first, since librdmacm keeps a device open once it has been used. */
CASE_WITH(cm_tcp_shares_a_wildcard_with_a_device_that_comes_and_goes, share_a_wildcard, "tcp")
CASE_WITH(rdma_cm_shares_a_wildcard_with_a_device_that_comes_and_goes, share_a_wildcard, "rdma")

CASE(a_request_that_was_passed_on_goes_with_its_listener)
{
	struct rdmsg_dev *first = sibling_open(nic(0, "rdma")),
			 *peer = standalone_open(nic(1, "rdma"));
	char address[RDMSG_ADDRESS_SIZE] = ANY;
	struct rdmsg_cm_id *second;

	listen_at(first, address);
	second = listen_at(sibling_open(nic(1, "rdma")), address);
	dial_from(peer, with_port(hosts[1], address));
	await_quiet_work(first);
	second->dev->ops->cm_release(second);
	await_from(peer, RDMSG_DEV_REJECTED);
}

CASE(a_siblings_address_is_not_available)
{
	char address[RDMSG_ADDRESS_SIZE] = "198.19.0.2:0";
	struct rdmsg_dev *first = sibling_open(nic(0, "rdma"));

	listen_at(sibling_open(nic(1, "rdma")), address);
	assert_fails(try_listen(first, address), EADDRNOTAVAIL, "of rxe1");
	assert_fails(try_resolve(first, address), EHOSTUNREACH, "through rxe1");
	assert_fails(try_resolve(sibling_open(nic(0, "tcp")), address), EHOSTUNREACH,
		     "through rxe1");
	assert_ok(try_listen(sibling_open("shm"), address));
}

CASE(with_cm_tcp_the_peers_network_counts_before_the_sockets_address)
{
	char address[RDMSG_ADDRESS_SIZE] = "198.18.0.2:0";
	struct rdmsg_cm_id *second;

	listen_at(sibling_open(nic(0, "tcp")), address);
	second = listen_at(sibling_open(nic(1, "tcp")), address);
	assert_served(dial_from(standalone_open(nic(1, "tcp")), address), second);
}

CASE(two_nics_on_one_subnet_each_dial_from_their_own_address)
{
	struct rdmsg_dev *second = sibling_open(nic(1, "rdma"));

	sibling_open(nic(0, "rdma"));
	run("ip address add 198.18.0.12/24 dev second");
	await_quiet_work(second);
	assert_ok(try_resolve(second, "198.18.0.77:7400"));
	assert_contains(await_from(second, RDMSG_DEV_RESOLVED).local, "198.18.0.12:");
	run("ip address delete 198.18.0.12/24 dev second");
}

CASE(only_active_devices_are_listed_and_used)
{
	struct rdmsg_dev *first = sibling_open(nic(0, "tcp")),
			 *second = sibling_open(nic(1, "tcp"));
	char names[RDMSG_DEV_NAME_SIZE];

	assert_int_equal(list_devices("verbs", names), 2);
	assert_int_equal(list_devices("mlx5", names), 0);
	assert_string_equal(own_address_of(first, AF_INET6), "[2001:db8::2]:0");
	assert_string_equal(own_address_of(second, AF_INET), "198.19.0.2:0");
	run("ip link set second down");
	assert_int_equal(await_from(second, RDMSG_DEV_PORT_DOWN).tag, 0);
	list_devices("verbs", names);
	assert_string_equal(names, "rxe0");
	assert_fails(try_resolve(second, "198.18.0.2:7400"), EADDRNOTAVAIL, "is down");
	run("ip link set second up");
}

int
main(void)
{
	return cases_main("siblings", NULL, NULL, devices_teardown);
}
