/* SPDX-License-Identifier: BSD-3-Clause */
/* What tcp, shm, the capture and the model of a ConnectX do as devices of one engine. */
#include <stdio.h>
#include <unistd.h>

#include "fixture.h"

#define ROCE_V2 "mlx5,cm=tcp"
#define ROCE_V1 "verbs,cm=tcp,gid=2"
#define ELSEWHERE "198.18.0.77:7400"

static unsigned int descriptors_before;

CASE(whichever_takes_a_client_the_device_that_suits_it_reports_it)
{
	static const char *const kinds[] = {"tcp", ROCE_V2, ROCE_V1 ",fault=none"};
	struct rdmsg_cm_id *listeners[RTE_DIM(kinds)];
	char address[RDMSG_ADDRESS_SIZE] = "127.0.0.1:0";

	for (unsigned int i = 0; i < RTE_DIM(kinds); i++)
		listeners[i] = listen_at(sibling_open(kinds[i]), address);
	for (unsigned int kind = 0; kind < RTE_DIM(kinds); kind++) {
		struct rdmsg_dev *peer = standalone_open(kinds[kind]);

		for (unsigned int taker = 0; taker < RTE_DIM(kinds); taker++) {
			struct rdmsg_cm_id *dialler = dial_from(peer, address);

			if (taker != kind)
				await_quiet_work(listeners[taker]->dev);
			assert_served(dialler, listeners[kind]);
		}
	}
}

CASE(a_port_lasts_until_its_last_device_lets_go)
{
	struct rdmsg_dev *first = sibling_open(ROCE_V2), *peer = standalone_open("tcp");
	char address[RDMSG_ADDRESS_SIZE] = "127.0.0.1:0";
	struct rdmsg_cm_id *stream, *rdma;

	listen_at(first, address);
	stream = listen_at(sibling_open("tcp"), address);
	assert_fails(try_listen(first, address), EADDRINUSE, "in use");
	assert_fails(try_listen(peer, address), EADDRINUSE, "in use");
	device_close(first);
	assert_served(dial_from(peer, address), stream);
	rdma = listen_at(sibling_open(ROCE_V2), address);
	stream->dev->ops->cm_release(stream);
	assert_served(dial_from(standalone_open(ROCE_V2), address), rdma);
	rdma->dev->ops->cm_release(rdma);
	assert_ok(try_listen(peer, address));
}

CASE(a_client_that_no_device_suits_hears_the_nearest_reason)
{
	struct rdmsg_dev *tcp = sibling_open("tcp"), *nic = sibling_open(ROCE_V2);
	struct rdmsg_dev *peer = standalone_open(ROCE_V1);
	char address[RDMSG_ADDRESS_SIZE] = "127.0.0.1:0";
	struct rdmsg_cm_id *listener;

	listen_at(tcp, address);
	listener = listen_at(nic, address);
	dial_from(peer, address);
	await_quiet_work(tcp);
	await_quiet_work(nic);
	assert_contains(await_from(peer, RDMSG_DEV_UNREACHABLE).detail, "another kind of RDMA");

	/* One that was passed on goes with the listener. */
	dial_from(peer, address);
	await_quiet_work(tcp);
	nic->ops->cm_release(listener);
	assert_contains(await_from(peer, RDMSG_DEV_UNREACHABLE).detail, "hung up");
	await_quiet_work(nic);
}

CASE(a_nic_is_listed_and_has_an_address)
{
	struct rdmsg_dev *nic = sibling_open(ROCE_V2);
	char names[RDMSG_DEV_NAME_SIZE];

	assert_int_equal(list_devices("mlx5", names), 1);
	assert_string_equal(names, "mlx5_0");
	assert_int_equal(list_devices("verbs,port=1", names), 1);
	assert_int_equal(list_devices("verbs,port=2", names), 0);
	assert_int_equal(list_devices("verbs,dev=mlx5_0", names), -1);
	assert_int_equal(list_devices("verbs,gid=3", names), -1);
	assert_string_equal(own_address_of(nic, AF_INET), "127.0.0.1:0");
	assert_string_equal(own_address_of(nic, AF_INET6), "none");
	assert_string_equal(own_address_of(sibling_open("verbs,cm=tcp,gid=1"), AF_INET6), "none");
}

CASE(shm_is_reached_where_tcp_would_be)
{
	static const char *const hosts[][2] = {
		{"127.0.0.1", "127.0.0.1"}, {"127.0.0.1", "[::ffff:127.0.0.1]"},
		{"0.0.0.0", "127.0.0.9"},   {"0.0.0.0", "0.0.0.0"},
		{"[::1]", "[::1]"},	    {"[::]", "[::1]"},
	};
	struct rdmsg_dev *shm = sibling_open("shm"), *peer = standalone_open("shm");
	char address[RDMSG_ADDRESS_SIZE], dialled[RDMSG_ADDRESS_SIZE];

	for (unsigned int i = 0; i < RTE_DIM(hosts); i++) {
		struct rdmsg_cm_id *listener;

		snprintf(address, sizeof(address), "%s:0", hosts[i][0]);
		listener = listen_at(shm, address);
		assert_ok(peer->ops->address_parse(NULL, with_port(hosts[i][1], address), false,
						   dialled));
		assert_served(dial_from(peer, dialled), listener);
		assert_fails(try_listen(shm, address), EADDRINUSE, "another port");
		shm->ops->cm_release(listener);
	}
}

CASE(shm_prefers_the_exact_address_and_keeps_to_its_family)
{
	struct rdmsg_dev *shm = sibling_open("shm"), *peer = standalone_open("shm");
	char any[RDMSG_ADDRESS_SIZE] = "0.0.0.0:0", exact[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *listener;

	listen_at(shm, any);
	snprintf(exact, sizeof(exact), "%s", with_port("127.0.0.2", any));
	listener = listen_at(shm, exact);
	assert_served(dial_from(peer, exact), listener);
	dial_from(peer, with_port("[::1]", any));
	assert_contains(await_from(peer, RDMSG_DEV_REJECTED).detail, "through shared memory");
}

CASE(shm_refuses_what_is_not_its_own_at_once)
{
	struct rdmsg_dev *shm = sibling_open("shm"), *alone = standalone_open("shm");

	assert_fails(try_listen(shm, ELSEWHERE), EADDRNOTAVAIL, "not one of this host's");
	assert_fails(try_resolve(shm, ELSEWHERE), EHOSTUNREACH, "not this host's");
	assert_fails(try_resolve(shm, "[2001:db8::77]:1"), EHOSTUNREACH, "not this host's");
	assert_fails(try_resolve(alone, ELSEWHERE), EINVAL, "IP driver");
	assert_fails(try_listen(alone, "127.0.0.1:7400"), EINVAL, "IP driver");
}

/* Leaves one record, which names the address. */
static void
abandon_dial(struct rdmsg_dev *dev, const char *address)
{
	struct rdmsg_cm_id *id = NULL;

	assert_ok(dev->ops->cm_resolve(dev, address, &id));
	dev->ops->cm_release(id);
}

CASE(one_capture_has_every_device_and_outlasts_each)
{
	static const char *const dialled[] = {"127.0.0.1:1", "first", "127.0.0.1:2", "127.0.0.1:3"};
	char folder[] = "/tmp/rdmsg-siblings-XXXXXX", bytes[4096], *at = bytes;
	struct rdmsg_dev *nic, *shm;
	size_t length;
	FILE *file;

	assert_non_null(mkdtemp(folder));
	assert_return_code(chdir(folder), errno);
	nic = sibling_open(ROCE_V2 ",capture=on");
	shm = sibling_open("shm,capture=rdmsg.pcapng");
	sibling_open("tcp,capture=other");
	abandon_dial(nic, dialled[0]);
	abandon_dial(shm, dialled[1]);
	abandon_dial(nic, dialled[2]);
	device_close(nic);
	await_quiet_work(shm);
	nic = sibling_open(ROCE_V2 ",capture=on");
	device_close(shm);
	abandon_dial(nic, dialled[3]);
	device_close(nic);

	file = fopen("rdmsg.pcapng", "re");
	assert_non_null(file);
	length = fread(bytes, 1, sizeof(bytes), file);
	fclose(file);
	assert_int_equal(unlink("rdmsg.pcapng") | unlink("other") | chdir("/") | rmdir(folder), 0);
	for (unsigned int i = 0; i < RTE_DIM(dialled); i++) {
		at = memmem(at, bytes + length - at, dialled[i], strlen(dialled[i]));
		assert_non_null(at);
	}
}

/* What the model opens at its first use is no case's leak. */
static int
warm_up(void **state __rte_unused)
{
	device_close(standalone_open(ROCE_V2));
	return 0;
}

static int
setup(void **state __rte_unused)
{
	descriptors_before = test_open_descriptors();
	return 0;
}

static int
audit(void **state)
{
	devices_teardown(state);
	assert_int_equal(test_open_descriptors(), descriptors_before);
	return 0;
}

int
main(void)
{
	return cases_main("siblings", warm_up, setup, audit);
}
