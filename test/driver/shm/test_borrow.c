/* SPDX-License-Identifier: BSD-3-Clause */
/* The single copy's guards: bad offers and references, and what a borrower can do to a share. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"
#include "msg/memory/shared_pool.h"

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL)

static const struct shm_peer_share *
borrowed(struct pair pair, unsigned int number)
{
	return shm_of(pair.b)->link->peer_shares[number];
}

CASE(a_bad_reference_costs_only_its_connection)
{
	static const struct {
		struct shm_piece piece;
		uint32_t length;
	} forgeries[] = {
		{{SHARE_SIZE - 7, 8, 0}, 16},
		{{SHARE_SIZE + 1, 0, 0}, 16},
		{{UINT64_MAX - 3, 8, 0}, 16},
		{{8, UINT32_MAX, 0}, 16},
		{{0, SHM_MAX_PART + 1, 0}, 16},
		{{0, 8, 1}, 16}, /* never offered */
		{{0, 8, SHM_MAX_SHARES}, 16},
		{{0, 9, SHM_PIECE_INLINE}, 24},
		{{0, 8, 0}, 15},
		{{0, 8, 0}, 17},
	};
	struct pair healthy = connect_lender(NULL, NULL);

	for (unsigned int i = 0; i < RTE_DIM(forgeries); i++) {
		struct pair pair = redial(healthy);
		const struct {
			uint64_t length;
			struct shm_piece piece;
		} part = {LONGEST, forgeries[i].piece};

		assert_true(is_lent_once_offered(pair));
		forge(&shm_of(pair.a)->out, SHM_RECORD_PART,
		      sizeof(part.length) + forgeries[i].length, &part, sizeof(part));
		await_closed(pair.b, RDMSG_REASON_PROTOCOL);
		assert_true(carry(healthy, 2 * KIB));
	}
}

CASE(an_impossible_tail_fails_the_lender)
{
	struct pair pair = connect_lender(NULL, NULL);

	pair.b->node->frozen = true;
	shm_of(pair.b)->in.ring->tail += UINT64_C(1) << 40;
	send_one(pair.a, 2 * KIB);
	await_closed(pair.a, RDMSG_REASON_PROTOCOL);
}

static int
make_file(off_t size, off_t filled, int seals)
{
	int fd = memfd_create("rdmsg-pool-forged", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	assert_int_equal(ftruncate(fd, size), 0);
	assert_true(filled == 0 || fallocate(fd, 0, 0, filled) == 0);
	assert_int_equal(fcntl(fd, F_ADD_SEALS, seals), 0);
	return fd;
}

/* Closes the descriptor. */
static void
offer(struct pair pair, int fd)
{
	struct shm_message message = {.type = SHM_MESSAGE_SHARE};

	assert_int_equal(shm_link_send(shm_of(pair.a)->link, &message, &fd, fd >= 0), 0);
	if (fd >= 0)
		close(fd);
}

CASE(bad_offers_are_not_mapped_and_too_many_end_the_connection)
{
	const int files[SHM_MAX_SHARES] = {
		make_file(SHM_PAGE, SHM_PAGE, SEALS & ~F_SEAL_FUTURE_WRITE),
		make_file(SHM_PAGE, SHM_PAGE, SEALS & ~F_SEAL_SHRINK),
		make_file(0, 0, SEALS),
		make_file((off_t)SHARE_SIZE, SHM_PAGE, SEALS),
		make_file((off_t)1 << 60, 0, SEALS),
		open("/dev/null", O_RDONLY | O_CLOEXEC),
		-1,
		make_file(1, 1, SEALS),
	};
	struct pair pair = connect_new_nodes(NULL);

	for (unsigned int i = 0; i < RTE_DIM(files); i++)
		offer(pair, files[i]);
	run_a_while();
	assert_int_equal(shm_of(pair.a)->out.ring->mapped, RTE_BIT32(SHM_MAX_SHARES - 1));
	assert_int_equal(borrowed(pair, SHM_MAX_SHARES - 1)->size, 1);
	assert_int_equal(count_mappings("rdmsg-pool"), 1);
	exchange(pair);
	offer(pair, make_file(SHM_PAGE, SHM_PAGE, SEALS));
	/* The closed event has no code for this, so the link is asked before its worker lets go. */
	rdmsg_control_step(pair.b->node->engine);
	assert_int_equal(shm_of(pair.b)->link->ready_error, EPROTO);
	assert_int_equal(count_mappings("rdmsg-pool"), 1);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
}

CASE(a_receiver_out_of_descriptors_is_sent_copies)
{
	struct test_node *lender = add_lender(NULL);
	struct pair pair = connect_to(lender, listen_on(add_node()));

	leave_descriptors(0);
	assert_false(is_lent_once_offered(pair));
	assert_open(pair.b);
}

CASE(a_borrower_cannot_change_a_share)
{
	struct pair pair = connect_lender(NULL, NULL);
	int fd = shared_pool_memory(pair.a->node->source.pool)->fd;
	uint8_t *mapping = (uint8_t *)(uintptr_t)borrowed(pair, 0)->bytes;
	unsigned int written = 0;

	assert_int_equal(mprotect(mapping, SHM_PAGE, PROT_READ | PROT_WRITE), -1);
	assert_int_equal(madvise(mapping, SHM_PAGE, MADV_REMOVE), -1);
	assert_ptr_equal(mmap(NULL, SHM_PAGE, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);
	assert_int_equal(pwrite(fd, "x", 1, 0), -1);
	assert_int_equal(ftruncate(fd, 0), -1);
	assert_int_equal(ftruncate(fd, (off_t)2 * SHARE_SIZE), -1);
	assert_int_equal(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1), -1);
	/* No header or pointer is in it: only the two messages that were written. */
	for (size_t at = 0; at < SHARE_SIZE; at += SHARE_ROOM) {
		uint8_t *data = mapping + at + RTE_PKTMBUF_HEADROOM;
		size_t length = memcmp(data, data + 1, 64) != 0 ? 4 * KIB : 0;

		written += length != 0;
		assert_zeros(mapping + at, RTE_PKTMBUF_HEADROOM);
		assert_zeros(data + length, SHARE_ROOM - RTE_PKTMBUF_HEADROOM - length);
	}
	assert_in_range(written, 1, 2);
}

static struct pair race;

static int
protect_share(int protection)
{
	return mprotect((void *)(uintptr_t)borrowed(race, 0)->bytes, SHARE_SIZE, protection);
}

/* The copy has reached a page that it cannot read yet. */
static void
revoke_in_mid_copy(int number __rte_unused)
{
	test_link_abort(race.a);
	protect_share(PROT_READ);
}

CASE(a_loan_revoked_during_its_copy_is_not_delivered)
{
	const struct sigaction action = {.sa_handler = revoke_in_mid_copy};
	struct sigaction before;

	race = connect_lender(NULL, NULL);
	assert_int_equal(protect_share(PROT_NONE), 0);
	assert_int_equal(sigaction(SIGSEGV, &action, &before), 0);
	send_one(race.a, 16 * KIB);
	await_closed(race.b, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(sigaction(SIGSEGV, &before, NULL), 0);
	assert_int_equal(race.b->received, 2);
}

CASE(a_lender_cannot_take_back_that_it_has_closed)
{
	struct pair pair = connect_lender(NULL, NULL);
	struct rte_mbuf *msg;

	pair.b->node->deaf = true;
	send_one(pair.a, 2 * KIB);
	run_a_while();
	shm_set_flags(shm_of(pair.a), SHM_CLOSED, 0);
	assert_int_equal(rdmsg_rx_burst(pair.b->node->worker, &msg, 1), 0);
	shm_set_flags(shm_of(pair.a), 0, SHM_CLOSED);
	run_a_while();
	assert_int_equal(pair.b->closed.closed.reason, RDMSG_REASON_DISCONNECTED);
}
