/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Other threads' calls. They all reach the worker through one ring, as do their cancels, and each
 * queue has a ring for the way back. Room for both is set aside with the queue, so neither fills.
 */
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_errno.h>
#include <rte_ring.h>

#include "rpc/rpc.h"
#include "util/apart.h"

#define CANCEL_BIT 1 /* in a pointer to a call */
#define TAKEN_PER_POLL 32

/* Whichever of these comes second decides who hands the call back. */
enum race {
	CANCEL_POSTED = 1 << 0,
	CALL_OVER = 1 << 1,
};

/* The eventfd of a ring's reader while that may be asleep, and otherwise -1. */
struct bell {
	int fd;
} __rte_aligned(RDMSG_APART);

struct inbox {
	struct bell bell;
	const struct rdmsg *engine;
	struct rte_ring *ring;
	uint32_t reserved; /* the sizes of the queues */
};

struct rdmsg_rpc_queue {
	struct bell bell;
	struct inbox *inbox;
	struct rte_ring *ring;
	uint32_t size;
	int fd;
	bool is_being_filled; /* by the worker */
	uint32_t outstanding __rte_aligned(RDMSG_APART);
};

static struct rte_ring *
ring_create(uint32_t capacity, unsigned int flags)
{
	struct rte_ring *ring =
		rdmsg_malloc_apart(rte_ring_get_memsize(rte_align32pow2(capacity + 1)));

	if (ring != NULL)
		rte_ring_init(ring, "rdmsg_rpc", capacity, flags | RING_F_SC_DEQ | RING_F_EXACT_SZ);
	return ring;
}

/* These two exchange the same word, so either the writer finds the fd or the reader the entry. */
static void
bell_ring(struct bell *bell)
{
	int fd = __atomic_exchange_n(&bell->fd, -1, __ATOMIC_ACQ_REL);

	if (fd >= 0)
		eventfd_write(fd, 1);
}

static bool
bell_set(struct bell *bell, int fd, const struct rte_ring *ring)
{
	__atomic_exchange_n(&bell->fd, fd, __ATOMIC_ACQ_REL);
	return compat_ring_has_entries(ring);
}

/* The worker's side. */

int
queue_open_inbox(struct rdmsg_rpc *rpc)
{
	rpc->inbox = rdmsg_calloc_apart(1, sizeof(*rpc->inbox));
	rpc->submitted = ring_create(2 * RDMSG_RPC_QUEUED_MAX, COMPAT_RING_F_PREEMPTIBLE_ENQ);
	if (rpc->inbox == NULL || rpc->submitted == NULL)
		return -ENOMEM;
	*rpc->inbox = (struct inbox){{-1}, rpc->w->engine, rpc->submitted};
	return 0;
}

bool
queue_any_exists(const struct rdmsg_rpc *rpc)
{
	return __atomic_load_n(&rpc->inbox->reserved, __ATOMIC_ACQUIRE) > 0;
}

void
queue_close_inbox(struct rdmsg_rpc *rpc)
{
	free(rpc->submitted);
	free(rpc->inbox);
}

bool
queue_wake_on(struct rdmsg_rpc *rpc, int fd)
{
	return bell_set(&rpc->inbox->bell, fd, rpc->submitted);
}

static void
take_cancel(struct rdmsg_rpc *rpc, struct rdmsg_call *call)
{
	struct call *own = call_of(call);

	own->cancel_seen = true;
	if (own->peer != NULL)
		call_fail(rpc, call, ECANCELED, 0);
	else
		list_append(&rpc->returning, &own->node);
}

void
queue_take_in(struct rdmsg_rpc *rpc)
{
	void *entries[TAKEN_PER_POLL];
	unsigned int n = rte_ring_sc_dequeue_burst(rpc->submitted, entries, TAKEN_PER_POLL, NULL);

	for (unsigned int i = 0; i < n; i++) {
		int rc;

		if ((uintptr_t)entries[i] & CANCEL_BIT) {
			take_cancel(rpc, RTE_PTR_SUB(entries[i], CANCEL_BIT));
			continue;
		}
		rc = submit_queued(rpc, entries[i]);
		if (rc != 0)
			call_refuse(rpc, entries[i], -rc);
	}
}

static void
end_filling(struct rdmsg_rpc_queue *queue)
{
	if (queue == NULL)
		return;
	bell_ring(&queue->bell);
	__atomic_store_n(&queue->is_being_filled, false, __ATOMIC_RELEASE);
}

void
queue_hand_back(struct rdmsg_rpc *rpc)
{
	struct rdmsg_rpc_queue *queue = NULL;

	while (!list_is_empty(&rpc->returning)) {
		struct rdmsg_call *call = CALL_AT(rpc->returning.next, node);
		struct call *own = call_of(call);

		list_remove(&own->node);
		/* A cancel in the ring points to the call, which must stay until that has come. */
		if ((__atomic_fetch_or(&own->race, CALL_OVER, __ATOMIC_RELAXED) & CANCEL_POSTED) &&
		    !own->cancel_seen)
			continue;
		if (own->queue != queue) {
			end_filling(queue);
			queue = own->queue;
			__atomic_store_n(&queue->is_being_filled, true, __ATOMIC_RELAXED);
		}
		rte_ring_sp_enqueue(queue->ring, call);
	}
	end_filling(queue);
}

/* The other threads' side. */

static void
queue_free(struct rdmsg_rpc_queue *queue)
{
	if (queue->fd >= 0)
		close(queue->fd);
	free(queue->ring);
	free(queue);
}

static bool
reserve(struct inbox *inbox, uint32_t size)
{
	uint32_t before = __atomic_load_n(&inbox->reserved, __ATOMIC_RELAXED);

	do
		if (before + size > RDMSG_RPC_QUEUED_MAX)
			return false;
	while (!__atomic_compare_exchange_n(&inbox->reserved, &before, before + size, true,
					    __ATOMIC_ACQUIRE, __ATOMIC_RELAXED));
	return true;
}

struct rdmsg_rpc_queue *
rdmsg_rpc_queue_create(struct rdmsg_rpc *rpc, uint32_t size)
{
	struct rdmsg_rpc_queue *queue;

	if (size == 0 || size > RDMSG_RPC_QUEUED_MAX) {
		rdmsg_error_set(EINVAL, "A queue cannot be for %u calls: give 1 to %d.", size,
				RDMSG_RPC_QUEUED_MAX);
		return NULL;
	}
	queue = rdmsg_calloc_apart(1, sizeof(*queue));
	if (queue == NULL) {
		rdmsg_error_set(ENOMEM, "There is no memory for a queue: free some.");
		return NULL;
	}
	*queue = (struct rdmsg_rpc_queue){{-1},
					  rpc->inbox,
					  ring_create(size, RING_F_SP_ENQ),
					  size,
					  eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
	if (queue->ring == NULL || queue->fd < 0)
		rdmsg_error_set(errno,
				"A queue cannot be made (%s): free memory, or raise ulimit -n.",
				strerror(errno));
	else if (!reserve(rpc->inbox, size))
		rdmsg_error_set(ENOSPC,
				"A worker's queues may be for %d calls in all: make them smaller.",
				RDMSG_RPC_QUEUED_MAX);
	else
		return queue;
	queue_free(queue);
	return NULL;
}

int
rdmsg_rpc_queue_destroy(struct rdmsg_rpc_queue *queue)
{
	if (queue == NULL)
		return 0;
	if (queue->outstanding > 0)
		return rdmsg_fail(EBUSY, "The queue has calls outstanding: cancel them, and take "
					 "them back.");
	/* The worker rings after it has handed the last call back. */
	while (__atomic_load_n(&queue->is_being_filled, __ATOMIC_ACQUIRE))
		sched_yield();
	__atomic_fetch_sub(&queue->inbox->reserved, queue->size, __ATOMIC_RELEASE);
	queue_free(queue);
	return 0;
}

static void
post(struct inbox *inbox, void *const *entries, unsigned int n)
{
	rte_ring_enqueue_bulk(inbox->ring, entries, n, NULL);
	bell_ring(&inbox->bell);
}

uint16_t
rdmsg_rpc_queue_submit(struct rdmsg_rpc_queue *queue, struct rdmsg_call *const *calls, uint16_t n)
{
	uint64_t now_ns = engine_now_ns(queue->inbox->engine);
	uint16_t i;

	for (i = 0; i < n; i++, queue->outstanding++) {
		struct rdmsg_call *call = calls[i];

		if (call_of(call)->self == call) {
			submit_fail_busy();
			break;
		}
		if (queue->outstanding == queue->size) {
			rdmsg_error_set(EAGAIN, "The queue is full: take a completed call back.");
			break;
		}
		*call_of(call) = (struct call){
			.self = call,
			.queue = queue,
			.deadline_ns = call->timeout_ns != 0
					       ? deadline_after(now_ns, call->timeout_ns)
					       : NO_DEADLINE,
		};
	}
	if (i > 0)
		post(queue->inbox, (void *const *)calls, i);
	return i;
}

int
rdmsg_rpc_queue_cancel(struct rdmsg_rpc_queue *queue, struct rdmsg_call *call)
{
	struct call *own = call_of(call);
	uint8_t race = 0;

	if (own->self == call && own->queue != queue)
		return rdmsg_fail(EINVAL, "The call is not this queue's: cancel it where it was "
					  "submitted.");
	if (own->self == call &&
	    __atomic_compare_exchange_n(&own->race, &race, CANCEL_POSTED, false, __ATOMIC_RELAXED,
					__ATOMIC_RELAXED))
		post(queue->inbox, &(void *){RTE_PTR_ADD(call, CANCEL_BIT)}, 1);
	else if (own->self != call || (race & CALL_OVER))
		return rdmsg_fail(EALREADY, "The call is over already: take it back.");
	return 0;
}

int
rdmsg_rpc_queue_arm(struct rdmsg_rpc_queue *queue)
{
	eventfd_t count;

	eventfd_read(queue->fd, &count);
	if (bell_set(&queue->bell, queue->fd, queue->ring))
		return rdmsg_fail(EAGAIN, "A call has completed: take it back first.");
	return queue->fd;
}

/* A ring that came late for the last call wakes it for nothing, so it goes round. */
static void
await_completion(struct rdmsg_rpc_queue *queue, int timeout_ms)
{
	struct pollfd wanted = {.fd = queue->fd, .events = POLLIN};

	while (!compat_ring_has_entries(queue->ring) && rdmsg_rpc_queue_arm(queue) >= 0 &&
	       poll(&wanted, 1, timeout_ms) > 0)
		;
}

uint16_t
rdmsg_rpc_queue_take(struct rdmsg_rpc_queue *queue, struct rdmsg_call **calls, uint16_t n,
		     int timeout_ms)
{
	if (timeout_ms != 0 && queue->outstanding > 0)
		await_completion(queue, timeout_ms);
	n = rte_ring_sc_dequeue_burst(queue->ring, (void **)calls, n, NULL);
	for (uint16_t i = 0; i < n; i++)
		call_of(calls[i])->self = NULL;
	queue->outstanding -= n;
	return n;
}
