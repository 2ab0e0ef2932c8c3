/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Other threads' calls. Each queue has a ring to the worker, for calls and cancels, and one back.
 * Both have room for all that can be outstanding. No thread ever waits for another: a queue that
 * gets its first entry is pushed on a stack, which the worker takes whole.
 */
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_errno.h>
#include <rte_ring.h>

#include "dpdk_compat.h"
#include "rpc/rpc.h"

#define CANCEL_BIT 1 /* in a pointer to a call */
#define TAKEN_PER_POLL 32u
#define MAX_SIZE (1u << 20)

/* Whichever of these comes second decides who hands the call back. */
enum race {
	CANCEL_POSTED = 1 << 0,
	CALL_OVER = 1 << 1,
};

struct rdmsg_rpc_queue {
	struct waker waker;
	struct inbox *inbox;
	const struct rdmsg *engine;
	struct rte_ring *submitted;
	struct rte_ring *completed;
	uint32_t size;
	int fd;
	uint32_t outstanding;

	/* While it has entries, their calls are outstanding, so it cannot be destroyed. */
	uint32_t entries __rte_aligned(RDMSG_APART); /* that the worker has yet to take */
	struct rdmsg_rpc_queue *below; /* on the stack */
	struct list node;
	bool is_being_filled; /* by the worker */
};

/* These two exchange the same word, so either the writer finds the fd or the reader the entry. */
static void
waker_wake(struct waker *waker)
{
	int fd = __atomic_exchange_n(&waker->fd, -1, __ATOMIC_ACQ_REL);

	if (fd >= 0)
		eventfd_write(fd, 1);
}

static void
waker_set(struct waker *waker, int fd)
{
	__atomic_exchange_n(&waker->fd, fd, __ATOMIC_ACQ_REL);
}

/* The worker's side. */

void
queue_wake_on(struct rdmsg_rpc *rpc, int fd)
{
	waker_set(&rpc->inbox.waker, fd);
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

static void
take_entry(struct rdmsg_rpc *rpc, void *entry)
{
	int rc;

	if ((uintptr_t)entry & CANCEL_BIT) {
		take_cancel(rpc, RTE_PTR_SUB(entry, CANCEL_BIT));
		return;
	}
	rc = submit_queued(rpc, entry);
	if (rc != 0)
		call_refuse(rpc, entry, -rc);
}

void
queue_take_in(struct rdmsg_rpc *rpc)
{
	struct rdmsg_rpc_queue *queue =
		__atomic_exchange_n(&rpc->inbox.top, NULL, __ATOMIC_ACQUIRE);
	void *entries[TAKEN_PER_POLL];
	unsigned int n = 0;

	for (; queue != NULL; queue = queue->below)
		list_append(&rpc->queues, &queue->node);
	while (n < TAKEN_PER_POLL && !list_is_empty(&rpc->queues)) {
		uint32_t count;

		queue = LIST_FRONT(&rpc->queues, struct rdmsg_rpc_queue, node);
		count = __atomic_load_n(&queue->entries, __ATOMIC_ACQUIRE);
		count = rte_ring_sc_dequeue_burst(queue->submitted, entries + n,
						  RTE_MIN(count, TAKEN_PER_POLL - n), NULL);
		n += count;
		list_remove(&queue->node);
		/* At 0 it is its thread's to push again. */
		if (__atomic_sub_fetch(&queue->entries, count, __ATOMIC_ACQ_REL) > 0)
			list_append(&rpc->queues, &queue->node);
	}
	for (unsigned int i = 0; i < n; i++)
		take_entry(rpc, entries[i]);
}

static void
end_filling(struct rdmsg_rpc_queue *queue)
{
	if (queue == NULL)
		return;
	waker_wake(&queue->waker);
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
		if (queue == NULL || own->queue != queue) {
			end_filling(queue);
			queue = own->queue;
			__atomic_store_n(&queue->is_being_filled, true, __ATOMIC_RELAXED);
		}
		rte_ring_sp_enqueue(queue->completed, call);
	}
	end_filling(queue);
}

/* The other threads' side. */

static struct rte_ring *
ring_create(uint32_t capacity)
{
	struct rte_ring *ring =
		rdmsg_malloc_apart(rte_ring_get_memsize(rte_align32pow2(capacity + 1)));

	if (ring != NULL)
		rte_ring_init(ring, "rdmsg_rpc", capacity,
			      RING_F_SP_ENQ | RING_F_SC_DEQ | RING_F_EXACT_SZ);
	return ring;
}

static void
queue_free(struct rdmsg_rpc_queue *queue)
{
	if (queue == NULL)
		return;
	if (queue->fd >= 0)
		close(queue->fd);
	free(queue->submitted);
	free(queue->completed);
	free(queue);
}

struct rdmsg_rpc_queue *
rdmsg_rpc_queue_create(struct rdmsg_rpc *rpc, uint32_t size)
{
	struct rdmsg_rpc_queue *queue;

	if (size == 0 || size > MAX_SIZE) {
		rdmsg_error_set(EINVAL, "A queue cannot be for %u calls: give 1 to %u.", size,
				MAX_SIZE);
		return NULL;
	}
	queue = rdmsg_malloc_apart(sizeof(*queue));
	if (queue != NULL)
		*queue = (struct rdmsg_rpc_queue){.waker.fd = -1,
						  .inbox = &rpc->inbox,
						  .engine = rpc->w->engine,
						  .submitted = ring_create(2 * size),
						  .completed = ring_create(size),
						  .size = size,
						  .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
	if (queue == NULL || queue->submitted == NULL || queue->completed == NULL ||
	    queue->fd < 0) {
		rdmsg_error_set(errno,
				"A queue cannot be made (%s): free memory, or raise ulimit -n.",
				strerror(errno));
		queue_free(queue);
		return NULL;
	}
	__atomic_fetch_add(&rpc->inbox.queue_count, 1, __ATOMIC_RELAXED);
	return queue;
}

int
rdmsg_rpc_queue_destroy(struct rdmsg_rpc_queue *queue)
{
	if (queue == NULL)
		return 0;
	if (queue->outstanding > 0)
		return rdmsg_fail(EBUSY, "The queue has calls outstanding: cancel them, and take "
					 "them back.");
	/* The worker still uses the queue, to wake it, after it has handed the last call back. */
	while (__atomic_load_n(&queue->is_being_filled, __ATOMIC_ACQUIRE))
		sched_yield();
	__atomic_fetch_sub(&queue->inbox->queue_count, 1, __ATOMIC_RELEASE);
	queue_free(queue);
	return 0;
}

static void
post(struct rdmsg_rpc_queue *queue, void *const *entries, unsigned int n)
{
	struct inbox *inbox = queue->inbox;

	rte_ring_sp_enqueue_bulk(queue->submitted, entries, n, NULL);
	if (__atomic_fetch_add(&queue->entries, n, __ATOMIC_ACQ_REL) > 0)
		return;
	queue->below = __atomic_load_n(&inbox->top, __ATOMIC_RELAXED);
	while (!__atomic_compare_exchange_n(&inbox->top, &queue->below, queue, true,
					    __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		;
	waker_wake(&inbox->waker);
}

uint16_t
rdmsg_rpc_queue_submit(struct rdmsg_rpc_queue *queue, struct rdmsg_call *const *calls, uint16_t n)
{
	uint64_t now_ns = engine_now_ns(queue->engine);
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
		*call_of(call) =
			(struct call){.queue = queue, .deadline_ns = call_deadline(call, now_ns)};
		if (submit_take_buffers(queue->engine, call) != 0)
			break;
		call_of(call)->self = call;
	}
	if (i > 0)
		post(queue, (void *const *)calls, i);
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
		post(queue, &(void *){RTE_PTR_ADD(call, CANCEL_BIT)}, 1);
	else if (own->self != call || (race & CALL_OVER))
		return rdmsg_fail(EALREADY, "The call is over already: take it back.");
	return 0;
}

int
rdmsg_rpc_queue_arm(struct rdmsg_rpc_queue *queue)
{
	eventfd_t count;

	eventfd_read(queue->fd, &count);
	waker_set(&queue->waker, queue->fd);
	if (compat_ring_has_entries(queue->completed))
		return rdmsg_fail(EAGAIN, "A call has completed: take it back first.");
	return queue->fd;
}

/* It loops, since the wake-up for an earlier call may come late. */
static void
await_completion(struct rdmsg_rpc_queue *queue, int timeout_ms)
{
	struct pollfd wanted = {.fd = queue->fd, .events = POLLIN};

	while (!compat_ring_has_entries(queue->completed) && rdmsg_rpc_queue_arm(queue) >= 0 &&
	       poll(&wanted, 1, timeout_ms) > 0)
		;
}

uint16_t
rdmsg_rpc_queue_take(struct rdmsg_rpc_queue *queue, struct rdmsg_call **calls, uint16_t n,
		     int timeout_ms)
{
	if (timeout_ms != 0 && queue->outstanding > 0)
		await_completion(queue, timeout_ms);
	n = rte_ring_sc_dequeue_burst(queue->completed, (void **)calls, n, NULL);
	for (uint16_t i = 0; i < n; i++)
		call_of(calls[i])->self = NULL;
	queue->outstanding -= n;
	return n;
}
