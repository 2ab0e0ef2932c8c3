/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of registered memory and the software keys under it, when nearly all are in use. */
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kit/cases.h"
#include "path/keys.h"
#include "path/region_index.h"

#define CAPACITY 65536
#define MANY 65000
#define ROUNDS 4

static struct rdmsg_keys *keys;
static struct region_table table;
static struct region_index worker_index;
static struct region *parent;
static uint64_t seed;
static uint8_t memory[2][CAPACITY];

static uint64_t
next_random(void *arg __rte_unused)
{
	return test_random(&seed);
}

/* With remote access, so that the process's mappings are not read. */
static int
toy_register(struct rdmsg_dev *dev, void *addr, size_t length, unsigned int access,
	     struct rdmsg_mr **mr)
{
	return rdmsg_keys_register(dev, addr, length, access | RDMSG_ACCESS_REMOTE_READ, mr);
}

static int
set_up(void **state __rte_unused)
{
	static const struct rdmsg_dev_ops ops = {toy_register, rdmsg_keys_deregister};
	static struct rdmsg_dev dev = {.ops = &ops, .caps.needs_lkey = true};

	dev.keys = keys = rdmsg_keys_create(&(struct rdmsg_dev_env){.random = next_random});
	assert_int_equal(region_table_init(&table, CAPACITY), 0);
	assert_int_equal(region_table_add_device(&table, 0, &dev), 0);
	assert_int_equal(
		region_add(&table, REGION_APP, table.all, memory[0], CAPACITY, 0, NULL, &parent),
		0);
	return region_index_init(&worker_index, &table, 0);
}

static int
tear_down(void **state __rte_unused)
{
	region_index_free(&worker_index);
	region_table_clear(&table);
	region_table_free(&table);
	rdmsg_keys_free(keys);
	return 0;
}

static struct region_export
export_byte(unsigned int offset)
{
	struct region *region;

	assert_int_equal(region_add(&table, REGION_EXPORT, table.all, memory[0] + offset, 1, 0,
				    parent, &region),
			 0);
	return (struct region_export){region->name.remote_addr, 1, region->name.rkey};
}

static void
export_and_revoke(void)
{
	const struct region_export export = export_byte(0);

	assert_int_equal(region_remove_export(parent, &export), 0);
}

static void
register_and_deregister(void)
{
	struct region *region;

	assert_int_equal(region_add(&table, REGION_APP, table.all, memory[1], 1, 0, NULL, &region),
			 0);
	assert_true(region_withdraw(region));
	assert_int_equal(region_remove_withdrawn(region), 0);
}

static void
rebuild_index(void)
{
	region_index_rebuild(&worker_index);
}

/* Single-steps some rounds of the work in a child. It gives up once the count passes `most`. */
static unsigned long
count_instructions(void (*work)(void), unsigned long most)
{
	unsigned long count = 0;
	pid_t child;
	int status;

	work(); /* so that its symbols are bound */
	child = fork();
	assert_return_code(child, errno);
	if (child == 0) {
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
			_exit(1);
		raise(SIGSTOP);
		for (unsigned int i = 0; i < ROUNDS; i++)
			work();
		raise(SIGSTOP);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	if (!WIFSTOPPED(status)) {
		print_message("Counting instructions needs ptrace.\n");
		skip();
	}
	do {
		assert_return_code(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL), errno);
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_true(WIFSTOPPED(status));
	} while (WSTOPSIG(status) == SIGTRAP && ++count <= most);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	assert_true(WSTOPSIG(status) == SIGSTOP || count > most);
	return count;
}

CASE(no_call_costs_more_among_many_exports)
{
	static void (*const works[])(void) = {export_and_revoke, register_and_deregister,
					      rebuild_index};
	unsigned long most[RTE_DIM(works)];

	for (unsigned int i = 0; i < RTE_DIM(works); i++) {
		unsigned long alone = count_instructions(works[i], CAPACITY);

		/* Nor does the room for them cost anything. */
		assert_in_range(alone, 1, CAPACITY);
		most[i] = alone * 5 / 4;
	}
	for (unsigned int i = 0; i < MANY; i++)
		export_byte(i);
	for (unsigned int i = 0; i < RTE_DIM(works); i++)
		assert_in_range(count_instructions(works[i], most[i]), 1, most[i]);
}

static uint8_t *
reach(const struct region_export *export)
{
	const struct rdmsg_target target = {export->remote_addr, export->rkey, 1};
	uint8_t *byte = rdmsg_keys_pin(keys, 0, &target, RDMSG_ACCESS_REMOTE_READ);

	rdmsg_keys_unpin(keys, 0);
	return byte;
}

CASE(a_full_table_keeps_every_export_apart)
{
	static struct region_export exports[CAPACITY];
	struct region *region;

	for (unsigned int i = 1; i < CAPACITY; i++)
		exports[i] = export_byte(i);
	assert_int_equal(region_add(&table, REGION_APP, table.all, memory[1], 1, 0, NULL, &region),
			 -ENOSPC);
	for (unsigned int i = 1; i < CAPACITY; i += 2) {
		assert_int_equal(region_remove_export(parent, &exports[i]), 0);
		assert_int_equal(region_remove_export(parent, &exports[i]), -ENOENT);
		export_byte(0);
	}
	for (unsigned int i = 1; i < CAPACITY; i++)
		assert_ptr_equal(reach(&exports[i]), i % 2 != 0 ? NULL : memory[0] + i);
	assert_int_equal(region_remove(parent), 0);
	for (unsigned int i = 1; i < CAPACITY; i++)
		assert_null(reach(&exports[i]));
}

int
main(void)
{
	return cases_run("region", NULL, set_up, tear_down);
}
