/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A lane that sleeps. It marks its QPs, so that peers ring its doorbell, and its doorbell, so that
 * they also send WAKE on the connection's socket. The control thread then raises the lane's
 * eventfd, which no peer holds, so none can block on it or take another's wake-up.
 */
#include <errno.h>
#include <sys/eventfd.h>

#include "lane.h"
#include "link.h"

/* A peer does not fence, so it can miss a new mark while its record is still on the way. */
#define GRACE_NS (200 * RDMSG_MICROSECOND)
/* Nobody rings to say that a peer's QP is gone. */
#define STUCK_NS (20 * RDMSG_MILLISECOND)

int
shm_lane_fd(struct rdmsg_lane *base)
{
	int *place = &shm_dev_of(base->dev)->lane_fds[shm_lane_of(base)->index];

	if (*place < 0) {
		int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

		if (fd < 0)
			return shm_fail_system(errno, "let a worker sleep");
		__atomic_store_n(place, fd, __ATOMIC_RELEASE);
	}
	return *place;
}

void
shm_wake_lane(const struct shm_link *link)
{
	int fd = __atomic_load_n(&shm_dev_of(link->base.dev)->lane_fds[link->lane],
				 __ATOMIC_ACQUIRE);

	if (fd >= 0)
		eventfd_write(fd, 1);
}

void
shm_ring_bell(struct shm_qp *qp)
{
	uint64_t *counters = shm_lane_of(qp->base.lane)->counters;
	struct shm_bell *bell = qp->peer_bell;
	uint32_t index = qp->peer_qp_num - 1;
	uint32_t word = index / 64;
	uint64_t sleeps;

	__atomic_fetch_or(&bell->words[word], UINT64_C(1) << index % 64, __ATOMIC_RELEASE);
	__atomic_fetch_or(&bell->summary, UINT64_C(1) << word % 64, __ATOMIC_SEQ_CST);
	rdmsg_count(&counters[SHM_COUNT_BELLS], 1);
	sleeps = __atomic_load_n(&bell->sleeps, __ATOMIC_SEQ_CST);
	if (sleeps == qp->peer_sleeps)
		return;
	/* A full socket has a WAKE in it already. */
	if (shm_link_send(qp->link, &(struct shm_message){.type = SHM_MESSAGE_WAKE}, NULL, 0) == 0)
		qp->peer_sleeps = sleeps;
	rdmsg_count(&counters[SHM_COUNT_ALARMS], 1);
}

/* Returns whether any of the marks is new. */
static bool
mark(struct shm_qp *qp)
{
	uint8_t marks = SHM_RING_ASLEEP | (qp->busy || qp->cannot_respond ? SHM_RING_STUCK : 0);

	if ((marks & ~qp->marks) == 0)
		return false;
	qp->marks |= marks;
	__atomic_fetch_or(&qp->requests_in.ring->flags, marks, __ATOMIC_SEQ_CST);
	return true;
}

/* Returns how long the QP can do without a turn. */
static uint64_t
put_to_sleep(struct shm_qp *qp)
{
	bool newly_marked;

	if (qp->state == RDMSG_QP_ERR)
		return 0;
	newly_marked = mark(qp);
	if (shm_responder_can_go_on(qp) || (qp->busy && shm_requester_turn(qp) != 0) ||
	    qp->state == RDMSG_QP_ERR)
		return 0;
	if (newly_marked)
		return GRACE_NS;
	return qp->busy ? STUCK_NS : RDMSG_SECOND;
}

int
shm_lane_arm(struct rdmsg_lane *base, uint64_t *wake_ns)
{
	struct shm_lane *lane = shm_lane_of(base);
	int fd = shm_lane_fd(base);
	eventfd_t count;

	if (fd < 0)
		return fd;
	eventfd_read(fd, &count);
	__atomic_fetch_add(&lane->bell->sleeps, 1, __ATOMIC_SEQ_CST);
	/* An answer takes a QP's marks away, so rings that came with no WAKE go first. */
	if (!shm_lane_answer_all(lane))
		*wake_ns = base->now_ns;
	for (uint32_t i = 0; i<lane->hot_count && * wake_ns> base->now_ns; i++) {
		uint64_t due_ns = base->now_ns + put_to_sleep(lane->hot[i]);

		*wake_ns = RTE_MIN(*wake_ns, due_ns);
	}
	return 0;
}
