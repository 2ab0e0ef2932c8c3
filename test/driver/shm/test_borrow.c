/* SPDX-License-Identifier: BSD-3-Clause */
/* The single copy's guards: bad offers and references, and what a borrower can do to a share. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cases.h"
#include "shm/borrow.h"

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL)

static const struct shm_peer_share *
borrowed(struct link link, unsigned int number)
{
	return shm_link_of(link.server->id)->peer_shares[number];
}

static void
a_bad_reference_costs_only_its_qp(void **state __rte_unused)
{
	static const struct {
		struct shm_piece piece;
		uint32_t length;
	} forgeries[] = {
		{{SHARE_SIZE - 7, 8, 0}, 16},
		{{SHARE_SIZE + 1, 0, 0}, 16},
		{{UINT64_MAX - 3, 8, 0}, 16},
		{{8, UINT32_MAX, 0}, 16},
		{{0, SHM_MAX_SHARED_SEND + 1, 0}, 16},
		{{0, 8, 1}, 16}, /* never offered */
		{{0, 8, SHM_MAX_SHARES}, 16},
		{{0, 9, SHM_PIECE_INLINE}, 24},
		{{0, 8, 0}, 15},
		{{0, 8, 0}, 17},
	};
	const struct rdmsg_share *share = share_open(&client);
	struct link healthy = link_lending(share);

	for (unsigned int i = 0; i < RTE_DIM(forgeries); i++) {
		struct link link = link_lending(share);
		struct shm_writer *writer = &shm_qp_of(link.client->qp)->requests_out;

		post_receive(link.server, 0, MIB);
		memcpy(shm_writer_payload(writer), &forgeries[i].piece, sizeof(struct shm_piece));
		shm_writer_commit(writer, SHM_RECORD_SEND_SHARED, forgeries[i].length);
		assert_int_equal(await_event(&server, NULL, RDMSG_DEV_QP_FATAL).tag,
				 link.server->tag);
		post_shared(healthy.client, i, share, 2 * KIB);
		assert_pattern(expect_message(healthy.server, 2 * KIB), 2 * KIB, i);
		expect_success(healthy.client, i, RDMSG_OP_SEND);
		link_down(link);
	}
}

static void
an_impossible_tail_fails_the_lender(void **state __rte_unused)
{
	const struct rdmsg_share *share = share_open(&client);
	struct link link = link_lending(share);

	shm_qp_of(link.server->qp)->requests_in.ring->tail = UINT64_C(1) << 40;
	post_shared(link.client, 1, share, 2 * KIB);
	expect_failure(link.client, 1, RDMSG_WC_BAD_RESPONSE);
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
offer(struct link link, int fd)
{
	struct shm_message message = {.type = SHM_MESSAGE_SHARE};

	assert_ok(shm_link_send(shm_link_of(link.client->id), &message, &fd, fd >= 0));
	if (fd >= 0)
		close(fd);
}

static void
bad_offers_are_not_mapped_and_too_many_end_the_link(void **state __rte_unused)
{
	const int files[SHM_MAX_SHARES] = {
		make_file(SHM_PAGE, SHM_PAGE, SEALS & ~F_SEAL_FUTURE_WRITE),
		make_file(SHM_PAGE, SHM_PAGE, SEALS & ~F_SEAL_SHRINK),
		make_file(0, 0, SEALS),
		make_file((off_t)MIB, SHM_PAGE, SEALS),
		make_file((off_t)1 << 60, 0, SEALS),
		open("/dev/null", O_RDONLY | O_CLOEXEC),
		-1,
		make_file(1, 1, SEALS),
	};
	struct link link = link_up();

	for (unsigned int i = 0; i < RTE_DIM(files); i++)
		offer(link, files[i]);
	run_a_while();
	assert_int_equal(shm_qp_of(link.client->qp)->requests_out.ring->mapped,
			 RTE_BIT32(SHM_MAX_SHARES - 1));
	assert_int_equal(borrowed(link, SHM_MAX_SHARES - 1)->size, 1);
	assert_carries(link.client, link.server);
	offer(link, make_file(SHM_PAGE, SHM_PAGE, SEALS));
	assert_int_equal(await_event(&server, link.server->id, RDMSG_DEV_DISCONNECTED).error,
			 EPROTO);
	assert_int_equal(count_mappings("rdmsg-pool"), 1);
}

static void
a_receiver_out_of_descriptors_is_sent_copies(void **state __rte_unused)
{
	const struct rdmsg_share *share = share_open(&client);
	struct link link = link_up();
	struct rlimit limit;
	bool lent;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	leave_descriptors(0);
	lent = is_lent_once_offered(link, share);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_false(lent);
	assert_int_equal(server.event_count, 0);
}

static void
a_borrower_cannot_change_a_share(void **state __rte_unused)
{
	const struct rdmsg_share *share = share_open(&client);
	void *mapping = (void *)(uintptr_t)borrowed(link_lending(share), 0)->bytes;

	assert_int_equal(mprotect(mapping, SHM_PAGE, PROT_READ | PROT_WRITE), -1);
	assert_int_equal(madvise(mapping, SHM_PAGE, MADV_REMOVE), -1);
	assert_ptr_equal(mmap(NULL, SHM_PAGE, PROT_WRITE, MAP_SHARED, share->fd, 0), MAP_FAILED);
	assert_int_equal(pwrite(share->fd, "x", 1, 0), -1);
	assert_int_equal(ftruncate(share->fd, 0), -1);
	assert_int_equal(ftruncate(share->fd, (off_t)2 * SHARE_SIZE), -1);
	assert_int_equal(fallocate(share->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1),
			 -1);
	/* No header or pointer is in it: only the one message that was written. */
	assert_zeros(mapping, SHARE_SIZE - 4 * KIB);
}

static struct {
	struct rdmsg_qp *qp;
	void *page;
} race;

/* The copy has reached a page that it cannot read yet. */
static void
revoke_in_mid_copy(int number __rte_unused)
{
	client.queues->qp_modify(race.qp, RDMSG_QP_ERR, NULL);
	mprotect(race.page, SHM_PAGE, PROT_READ);
}

static void
a_loan_revoked_during_its_copy_is_not_delivered(void **state __rte_unused)
{
	const struct sigaction action = {.sa_handler = revoke_in_mid_copy};
	const struct rdmsg_share *share = share_open(&client);
	struct link link = link_lending(share);
	struct sigaction before;

	race.qp = link.client->qp;
	race.page = (void *)(uintptr_t)(borrowed(link, 0)->bytes + SHARE_SIZE - SHM_PAGE);
	assert_int_equal(mprotect(race.page, SHM_PAGE, PROT_NONE), 0);
	assert_int_equal(sigaction(SIGSEGV, &action, &before), 0);
	post_receive(link.server, 0, 16 * KIB);
	post_shared(link.client, 1, share, 16 * KIB);
	expect_failure(link.client, 1, RDMSG_WC_FLUSH);
	assert_int_equal(sigaction(SIGSEGV, &before, NULL), 0);
	run_a_while();
	assert_no_completions();
}

int
run_borrow_cases(void)
{
	const struct CMUnitTest cases[] = {
		SHARE_CASE(a_bad_reference_costs_only_its_qp),
		SHARE_CASE(an_impossible_tail_fails_the_lender),
		SHARE_CASE(bad_offers_are_not_mapped_and_too_many_end_the_link),
		SHARE_CASE(a_receiver_out_of_descriptors_is_sent_copies),
		SHARE_CASE(a_borrower_cannot_change_a_share),
		SHARE_CASE(a_loan_revoked_during_its_copy_is_not_delivered),
	};

	return cmocka_run_group_tests(cases, NULL, NULL);
}
