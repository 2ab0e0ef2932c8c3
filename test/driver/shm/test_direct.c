/* SPDX-License-Identifier: BSD-3-Clause */
/* Direct reads and writes: what a peer gets to map, and what is left to it after a revoke. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"
#include "msg/memory/key.h"
#include "shm/mappings.h"

#define LENGTH (300 * (size_t)KIB + 5)
#define READ_WRITE (RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE)

/* Memory of b's, and as much of a's. */
struct target {
	struct pair pair;
	uint8_t *bytes;
	struct rdmsg_mem *mem;
	struct rdmsg_key key;
	struct rdmsg_iov local;
};

static struct target
target_on(struct pair pair, unsigned int access)
{
	static uint8_t local[LENGTH];
	struct target t = {pair,
			   .local = {register_memory(pair.a->node, local, LENGTH), local, LENGTH}};

	assert_int_equal(
		rdmsg_mem_alloc(pair.b->node->engine, LENGTH, access, (void **)&t.bytes, &t.mem),
		0);
	t.key = export_memory(t.mem, t.bytes, LENGTH, access);
	return t;
}

static uint32_t
await_status(const struct test_link *link)
{
	await(link->ops_done == link->ops_started);
	return link->ops[link->ops_done - 1].status;
}

static void
start(const struct target *t, bool writes)
{
	const struct rdmsg_op op = {.iov_count = 1, &t->local, &t->key};

	assert_int_equal((writes ? test_link_write : test_link_read)(t->pair.a, op), 0);
}

/* Returns whether it was copied directly. */
static bool
move(const struct target *t, bool writes)
{
	uint64_t before = counted(t->pair.a, "shm_direct_bytes");

	test_message_fill(writes ? t->local.addr : t->bytes, t->pair.a->ops_started,
			  t->local.length);
	start(t, writes);
	assert_int_equal(await_status(t->pair.a), 0);
	assert_memory_equal(t->local.addr, t->bytes, t->local.length);
	return counted(t->pair.a, "shm_direct_bytes") - before == t->local.length;
}

static uint8_t *
peers_mapping(const struct target *t)
{
	return shm_of(t->pair.a)->direct.mappings->entries[0].share->bytes;
}

CASE(the_target_need_not_poll)
{
	struct target t = target_on(connect_new_nodes(NULL), READ_WRITE);

	memset(t.local.addr, 1, LENGTH);
	start(&t, true);
	t.pair.b->node->frozen = true;
	await((rdmsg_control_step(t.pair.b->node->engine), t.pair.a->ops_done == 1));
	assert_memory_equal(t.local.addr, t.bytes, LENGTH);
	assert_true(move(&t, false));
	assert_true(move(&t, true));
}

CASE(an_initiator_that_has_gone_cold_or_to_sleep_hears_of_its_mapping)
{
	struct target t = target_on(connect_new_nodes(NULL), READ_WRITE);
	struct shm_path *p = shm_of(t.pair.a);
	eventfd_t wakes;

	t.pair.b->node->frozen = true;
	start(&t, true);
	await(p->polling.heat == SHM_HEAT_COLD);
	shm_arm(p->base.group);
	rdmsg_control_step(t.pair.b->node->engine);
	rdmsg_control_step(t.pair.a->node->engine);
	assert_int_equal(eventfd_read(shm_fd(p->base.group), &wakes), 0);
	test_node_step(t.pair.a->node);
	assert_true(counted(t.pair.a, "shm_direct_bytes") > 0);
}

CASE(a_peer_with_a_key_to_read_cannot_write)
{
	struct target t = target_on(connect_new_nodes(NULL), RDMSG_EXPORT_READ);
	struct key key;

	assert_true(move(&t, false));
	assert_ptr_equal(find_mapping("rdmsg-area", " r--s "), peers_mapping(&t));
	assert_int_equal(mprotect(peers_mapping(&t), SHM_PAGE, PROT_READ | PROT_WRITE), -1);
	assert_int_equal(key_decode(&t.key, &key), 0);
	key.access = READ_WRITE;
	key_encode(&key, &t.key);
	start(&t, true);
	assert_int_equal(await_status(t.pair.a), EACCES);
}

CASE(a_key_to_less_than_the_mapping_would_give_is_served_by_the_target)
{
	static const struct {
		size_t length;
		unsigned int access;
	} keys[] = {{LENGTH - 1, READ_WRITE},
		    {LENGTH, RDMSG_EXPORT_READ},
		    {LENGTH, RDMSG_EXPORT_WRITE}};
	struct target t = target_on(connect_new_nodes(NULL), READ_WRITE);

	for (unsigned int i = 0; i < RTE_DIM(keys); i++) {
		struct shm_message message;
		int fds[SHM_MAX_FDS];
		struct key key;

		t.key = export_memory(t.mem, t.bytes, t.local.length = keys[i].length,
				      keys[i].access);
		assert_false(move(&t, keys[i].access & RDMSG_EXPORT_WRITE));
		/* Nor does it help to ask. */
		assert_int_equal(key_decode(&t.key, &key), 0);
		assert_true(shm_link_send_grant(
			shm_of(t.pair.a)->link, SHM_MESSAGE_ASK,
			&(struct shm_grant){key.remote_addr, .rkey = key.rkey}, -1));
		rdmsg_control_step(t.pair.b->node->engine);
		assert_int_equal(shm_link_receive(shm_of(t.pair.a)->link, &message, fds), 0);
		assert_int_equal(message.type, SHM_MESSAGE_GRANT);
		assert_int_equal(fds[0], -1);
	}
	assert_int_equal(count_mappings("rdmsg-area"), 1);
	assert_logged("only a part");
}

CASE(a_forged_key_maps_nothing_and_reaches_no_further)
{
	struct target t = target_on(connect_new_nodes(NULL), READ_WRITE);
	struct key real;

	assert_int_equal(key_decode(&t.key, &real), 0);
	for (int forgery = 0; forgery < 3; forgery++, t.pair = redial(t.pair)) {
		struct key key = real;

		key.rkey ^= forgery == 0 ? 1u << 31 : 0;
		key.remote_addr += forgery == 1 ? LENGTH : forgery == 2 ? LENGTH - 1 : 0;
		key_encode(&key, &t.key);
		memset(t.local.addr, 1, t.local.length = 2);
		start(&t, true);
		assert_int_equal(await_status(t.pair.a), EACCES);
		assert_zeros(t.bytes, LENGTH + 1);
	}
	assert_int_equal(counted(t.pair.a, "shm_direct_bytes"), 0);
}

CASE(after_a_revoke_a_peers_mapping_is_not_the_owners_memory)
{
	struct target t = target_on(connect_new_nodes(NULL), READ_WRITE);
	uint8_t *mapping;

	assert_true(move(&t, true));
	mapping = peers_mapping(&t);
	assert_int_equal(rdmsg_mem_revoke(t.mem, &t.key), 0);
	memset(mapping, 0, LENGTH);
	assert_memory_equal(t.bytes, t.local.addr, LENGTH);
	assert_int_equal(madvise(mapping, LENGTH, MADV_REMOVE), 0);
	assert_memory_equal(t.bytes, t.local.addr, LENGTH);
	memset(t.bytes, 2, LENGTH);
	assert_zeros(mapping, LENGTH);

	/* It lets go without another operation, and one then changes nothing. */
	await(count_mappings("rdmsg-area") == 1);
	memset(t.local.addr, 0, LENGTH);
	start(&t, false);
	assert_int_equal(await_status(t.pair.a), EACCES);
	assert_zeros(t.local.addr, LENGTH);
}

static struct target race;
static struct rdmsg_key other_key;
static int race_ending;

enum {
	REVOKE,
	REVOKE_ANOTHER,
	FREE,
	ABORT
};

/* The initiator is frozen within its copy, at a page that it cannot touch yet. */
static void
end_in_mid_copy(int number __rte_unused)
{
	if (race_ending == ABORT)
		test_link_abort(race.pair.b);
	else if (race_ending == FREE)
		assert_int_equal(rdmsg_mem_deregister(race.mem), 0);
	else
		assert_int_equal(
			rdmsg_mem_revoke(race.mem, race_ending == REVOKE ? &race.key : &other_key),
			0);
	if (race_ending != FREE)
		memset(race.bytes, 0, LENGTH);
	mprotect(peers_mapping(&race), LENGTH, PROT_READ | PROT_WRITE);
}

/* Returns the status of a write that is frozen in its last page. */
static uint32_t
write_while_frozen(int ending)
{
	const struct sigaction action = {.sa_handler = end_in_mid_copy};
	struct sigaction before;
	struct target other;
	uint32_t status;

	race_ending = ending;
	other = race = target_on(connect_new_nodes(NULL), READ_WRITE);
	assert_true(move(&race, true));
	other_key = other.key = export_memory(race.mem, race.bytes, LENGTH, READ_WRITE);
	assert_true(move(&other, false));
	memset(race.local.addr, 3, race.local.length = 2 * (size_t)SHM_PAGE);
	assert_int_equal(mprotect(peers_mapping(&race) + SHM_PAGE, SHM_PAGE, PROT_NONE), 0);
	assert_int_equal(sigaction(SIGSEGV, &action, &before), 0);
	start(&race, true);
	status = await_status(race.pair.a);
	assert_int_equal(sigaction(SIGSEGV, &before, NULL), 0);
	return status;
}

CASE(a_peer_that_is_frozen_within_a_write_touches_nothing_after_a_revoke)
{
	assert_int_equal(write_while_frozen(REVOKE), EACCES);
	assert_zeros(race.bytes, LENGTH);
}

CASE(a_write_that_meets_the_revoke_of_another_key_is_not_lost)
{
	assert_int_equal(write_while_frozen(REVOKE_ANOTHER), 0);
	assert_memory_equal(race.bytes, race.local.addr, race.local.length);
	assert_logged("left to its polls");
}

CASE(a_write_that_meets_the_memorys_end_or_the_connections_has_not_succeeded)
{
	assert_int_equal(write_while_frozen(FREE), EACCES);
	assert_int_equal(write_while_frozen(ABORT), ECONNABORTED);
}

static atomic_bool counting;

/* Adds one to a word of every page, again and again. */
static void *
count_in_pages(void *bytes)
{
	do {
		for (size_t at = 0; at < LENGTH - sizeof(uint64_t); at += SHM_PAGE)
			++*(volatile uint64_t *)RTE_PTR_ADD(bytes, at);
	} while (atomic_load(&counting));
	return NULL;
}

CASE(a_revoke_loses_nothing_that_another_thread_writes)
{
	struct pair pair = connect_new_nodes(NULL);

	for (int round = 0; round < 20; round++) {
		struct target t = target_on(pair, RDMSG_EXPORT_READ);
		const volatile uint64_t *first = (void *)t.bytes;
		pthread_t thread;

		assert_true(move(&t, false));
		memset(t.bytes, 0, LENGTH);
		atomic_store(&counting, true);
		thread = test_thread_start(count_in_pages, t.bytes);
		while (*first == 0)
			sched_yield();
		assert_int_equal(rdmsg_mem_revoke(t.mem, &t.key), 0);
		atomic_store(&counting, false);
		test_thread_join(thread);
		for (size_t at = 0; at < LENGTH - sizeof(uint64_t); at += SHM_PAGE)
			assert_int_equal(*(uint64_t *)RTE_PTR_ADD(t.bytes, at), *first);
	}
}

CASE(only_the_revoke_of_a_key_that_was_used_ends_direct_copies)
{
	struct target t = target_on(connect_new_nodes(NULL), READ_WRITE),
		      beside = target_on(t.pair, READ_WRITE);

	assert_true(move(&beside, true));
	assert_int_equal(rdmsg_mem_revoke(t.mem, &t.key), 0);
	t.key = export_memory(t.mem, t.bytes, LENGTH, READ_WRITE);
	assert_true(move(&t, true));
	assert_int_equal(rdmsg_mem_revoke(t.mem, &t.key), 0);
	t.key = export_memory(t.mem, t.bytes, LENGTH, READ_WRITE);
	assert_false(move(&t, true));
	assert_logged("after a revoke");
	assert_true(move(&beside, false));
}

CASE(keys_past_a_connections_limit_are_served_by_the_target_until_one_goes)
{
	struct target t = target_on(connect_new_nodes(NULL), READ_WRITE),
		      first = target_on(t.pair, READ_WRITE);

	assert_true(move(&first, true));
	t.local.length = 8;
	for (unsigned int i = 1; i <= SHM_MAX_MAPPINGS; i++) {
		t.key = export_memory(t.mem, t.bytes, LENGTH, READ_WRITE);
		assert_int_equal(move(&t, true), i < SHM_MAX_MAPPINGS);
	}
	assert_logged("left to its polls");
	assert_counter(t.pair.a->node, "shm_not_direct", 1);
	assert_int_equal(rdmsg_mem_deregister(first.mem), 0);
	assert_true(move(&t, true));
}

CASE(an_initiator_that_cannot_map_is_served_by_the_target)
{
	struct target t = target_on(connect_nodes("max_mapped=4k", NULL), READ_WRITE);

	assert_false(move(&t, true));
	assert_logged("check max_mapped");
	t = target_on(connect_new_nodes(NULL), READ_WRITE);
	leave_descriptors(0);
	assert_false(move(&t, false));
}

CASE(a_key_is_direct_again_once_there_is_room)
{
	struct target first = target_on(connect_nodes("max_mapped=400k", NULL), READ_WRITE);
	struct target second = target_on(first.pair, READ_WRITE);

	assert_true(move(&first, true));
	assert_false(move(&second, true));
	assert_int_equal(rdmsg_mem_deregister(first.mem), 0);
	test_clock_ns += RDMSG_SECOND;
	run_a_while();
	assert_int_equal(count_mappings("rdmsg-area"), 1);
	assert_true(move(&second, true));
}

CASE(an_initiator_that_seldom_polls_gets_past_a_refusal)
{
	struct target t = target_on(connect_nodes("max_mapped=4k", NULL), READ_WRITE);

	t.local.length = 8;
	start(&t, true);
	for (int polls = 0; t.pair.a->ops_done == 0; polls++) {
		assert_true(polls < 10);
		test_clock_ns += 2 * RDMSG_SECOND;
		rdmsg_control_step(t.pair.a->node->engine);
		step_node(t.pair.b->node);
		step_node(t.pair.a->node);
	}
	assert_int_equal(t.pair.a->ops_failed, 0);
}

CASE(a_direct_read_does_not_overtake_a_write_in_the_ring)
{
	struct target t = target_on(connect_new_nodes(NULL), READ_WRITE), slow = t;
	uint8_t one = 1;

	assert_true(move(&t, false));
	slow.key = export_memory(t.mem, t.bytes, 1, READ_WRITE);
	slow.local = (struct rdmsg_iov){register_memory(t.pair.a->node, &one, 1), &one, 1};
	t.bytes[0] = 0;
	start(&slow, true);
	start(&t, false);
	assert_int_equal(await_status(t.pair.a), 0);
	assert_int_equal(*(uint8_t *)t.local.addr, 1);
}

CASE(a_grant_out_of_turn_or_an_impossible_question_ends_the_connection)
{
	struct pair pair = connect_new_nodes(NULL);

	assert_true(shm_link_send_grant(shm_of(pair.a)->link, SHM_MESSAGE_GRANT,
					&(struct shm_grant){0}, -1));
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
	pair = redial(pair);
	assert_true(shm_link_send_grant(shm_of(pair.a)->link, SHM_MESSAGE_ASK,
					&(struct shm_grant){.index = SHM_MAX_MAPPINGS}, -1));
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
}
