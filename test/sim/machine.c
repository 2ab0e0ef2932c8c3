/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens nodes with several devices, and moves data between their memories. */
#include <stdio.h>

#include "sim/machine.h"

#define MAX_MACHINES 32
#define KEYS WORLD_SMALL ",connect_timeout=1s,drain_timeout=200ms,timeout=" RTE_STR(TIMEOUT_MS) "ms"

/* By the first NIC's host. Each has the two areas, and the same two of its own end's. */
static struct machine machines[MAX_MACHINES];
static uint8_t memories[MAX_MACHINES][4 * AREA];

static const char *
or_none(const char *keys)
{
	return keys != NULL ? keys : "";
}

struct machine *
add_configured_machine(struct machine_conf conf)
{
	unsigned int first = world_new_host();
	struct machine *machine = &machines[first];
	char spec[1000], any[16];

	assert_in_range(first, 1, MAX_MACHINES - 1);
	*machine = (struct machine){.nics = {first, world_new_host()}, .service = SERVICE + first};
	snprintf(spec, sizeof(spec),
		 "sim,sim_host=%u,%s," KEYS ",%s+sim,sim_host=%u,sim_net=%u,%s%s%s", first,
		 or_none(conf.nic_keys), or_none(conf.keys), machine->nics[1], !conf.one_network,
		 or_none(conf.nic_keys), conf.no_tcp ? "" : "+tcp,", or_none(conf.tcp_keys));
	machine->node = add_node(.spec = spec, .host = first);
	snprintf(any, sizeof(any), ":%u", machine->service);
	assert_int_equal(rdmsg_listen(machine->node->worker, any, NULL), 0);

	machine->bytes = memset(memories[first], 0, sizeof(memories[first]));
	test_message_fill(machine->bytes + AREA, 1, AREA);
	test_message_fill(machine->bytes + (size_t)2 * AREA, 2, AREA);
	machine->mem = register_memory(machine->node, machine->bytes, sizeof(memories[first]));
	machine->key = export_memory(machine->mem, machine->bytes, (size_t)2 * AREA,
				     RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE);
	return machine;
}

const char *
machine_address(const struct machine *machine, unsigned int nic)
{
	static char texts[MAX_MACHINES][NICS][RDMSG_ADDRESS_SIZE];
	char *text = texts[machine->nics[0]][nic];

	sim_address((struct sim_place){machine->nics[nic], 0}, machine->service, text);
	return text;
}

uint64_t
lose_data(struct sim_packet *packet, void *arg __rte_unused)
{
	return packet->type < SIM_CM_REQUEST ? SIM_NEVER : 0;
}

static struct machine *
machine_of(const struct test_link *link)
{
	return &machines[link->node->host];
}

bool
is_on(const struct test_link *link, unsigned int device)
{
	char name[RDMSG_DEVICE_NAME_MAX] = "tcp";

	assert_open(link);
	if (device != ON_TCP)
		snprintf(name, sizeof(name), "sim%u", machine_of(link)->nics[device]);
	return link->interruptions == link->resumes && strcmp(link->path.path.device, name) == 0 &&
	       query(link).state == RDMSG_CONN_ESTABLISHED && strcmp(query(link).device, name) == 0;
}

void
await_on(struct pair pair, unsigned int device)
{
	await(is_on(pair.a, device) && is_on(pair.b, device));
}

bool
start_transfers(struct test_link *link, const struct test_link *peer)
{
	const struct machine *own = machine_of(link);
	struct rdmsg_iov piece = {own->mem, own->bytes + (size_t)2 * AREA, AREA};
	struct rdmsg_op op = {.iov_count = 1, .iov = &piece, .key = &machine_of(peer)->key};

	if (test_link_write(link, op) != 0)
		return false;
	piece.addr = own->bytes + (size_t)3 * AREA;
	op.offset = AREA;
	return test_link_read(link, op) == 0;
}

static void
check_and_clear(uint8_t *area, uint64_t key)
{
	uint8_t wanted[AREA];

	test_message_fill(wanted, key, AREA);
	assert_memory_equal(area, wanted, AREA);
	memset(area, 0, AREA);
}

void
await_transfers(const struct test_link *link, const struct test_link *peer)
{
	await(link->ops_done == link->ops_started);
	assert_int_equal(link->ops_failed, 0);
	check_and_clear(machine_of(peer)->bytes, 2);
	check_and_clear(machine_of(link)->bytes + (size_t)3 * AREA, 1);
}

void
use_fully(struct pair pair)
{
	assert_true(start_transfers(pair.a, pair.b) && start_transfers(pair.b, pair.a));
	exchange(pair);
	await_transfers(pair.a, pair.b);
	await_transfers(pair.b, pair.a);
}
