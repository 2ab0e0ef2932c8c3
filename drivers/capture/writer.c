/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * While records come, the writer sets its own timer again. A turn that finds none lets it rest, and
 * the next producer sets it. So a busy lcore makes no system call, and an idle engine is not woken.
 */
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "writer.h"

#define PERIOD_NS RDMSG_MILLISECOND
#define SETUP_RING_SIZE (256 * 1024)

static void
writer_free(struct capture_writer *writer)
{
	if (writer->rings != NULL)
		capture_ring_free(writer->rings);
	if (writer->timer_fd >= 0)
		close(writer->timer_fd);
	free(writer);
}

int
capture_writer_open(const char *path, uint64_t limit, const char *device,
		    struct capture_writer **opened)
{
	struct capture_writer *writer = calloc(1, sizeof(*writer));
	int rc;

	if (writer == NULL)
		return capture_fail_memory();
	writer->users = 1;
	writer->rings = writer->setup_ring = capture_ring_create(SETUP_RING_SIZE, 0);
	writer->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (writer->timer_fd < 0)
		rc = capture_fail_descriptor(errno);
	else if (writer->setup_ring == NULL)
		rc = capture_fail_memory();
	else
		rc = capture_file_create(path, limit, device, &writer->file);
	if (rc < 0)
		writer_free(writer);
	else
		*opened = writer;
	return rc;
}

static void
set_timer(const struct capture_writer *writer)
{
	timerfd_settime(writer->timer_fd, 0, &(struct itimerspec){.it_value.tv_nsec = PERIOD_NS},
			NULL);
}

void
capture_writer_wake(struct capture_writer *writer)
{
	/* Pairs with capture_writer_step(): it sees the records, or this sees that it rests. */
	if (!__atomic_load_n(&writer->awake, __ATOMIC_SEQ_CST) &&
	    !__atomic_exchange_n(&writer->awake, true, __ATOMIC_SEQ_CST))
		set_timer(writer);
}

void
capture_writer_adopt(struct capture_writer *writer, struct capture_ring *ring)
{
	ring->next = NULL;
	/* Pairs with admit_arrivals(). */
	while (!__atomic_compare_exchange_n(&writer->arrivals, &ring->next, ring, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
		continue;
}

void
capture_writer_retire(struct capture_writer *writer, struct capture_ring *ring)
{
	/* Pairs with sweep(): the producer has done with the ring and its owner. */
	__atomic_store_n(&ring->retired, true, __ATOMIC_SEQ_CST);
	capture_writer_wake(writer);
}

static void
admit_arrivals(struct capture_writer *writer)
{
	struct capture_ring **end = &writer->rings;

	while (*end != NULL)
		end = &(*end)->next;
	*end = __atomic_exchange_n(&writer->arrivals, NULL, __ATOMIC_SEQ_CST);
}

static struct capture_ring *
oldest_front(const struct capture_writer *writer)
{
	struct capture_ring *oldest = NULL;

	for (struct capture_ring *ring = writer->rings; ring != NULL; ring = ring->next)
		if (capture_ring_has_front(ring) &&
		    (oldest == NULL || ring->front.time_ns < oldest->front.time_ns))
			oldest = ring;
	return oldest;
}

static void
write_front(struct capture_writer *writer, struct capture_ring *ring)
{
	bool is_loss = ring->front.kind == RECORD_LOSS;
	void *body = capture_file_add(writer->file, &ring->front);
	rte_le64_t lost;

	capture_ring_take(ring, body);
	if (is_loss) {
		memcpy(&lost, body, sizeof(lost));
		capture_file_count_dropped(writer->file, rte_le_to_cpu_64(lost));
	}
}

/* Of a loss that no later record has brought with it. */
static void
write_last_loss(struct capture_writer *writer, struct capture_ring *ring)
{
	uint64_t lost = capture_ring_claim_lost(ring);
	rte_le64_t body = rte_cpu_to_le_64(lost);
	struct record loss;

	if (lost == 0)
		return;
	loss = capture_ring_loss(ring, record_now_ns());
	memcpy(capture_file_add(writer->file, &loss), &body, sizeof(body));
	capture_file_count_dropped(writer->file, lost);
}

/* Attends to the rings that are empty, and returns whether all are. */
static bool
sweep(struct capture_writer *writer)
{
	bool all_empty = true;

	for (struct capture_ring **place = &writer->rings, *ring; (ring = *place) != NULL;) {
		bool retired = __atomic_load_n(&ring->retired, __ATOMIC_SEQ_CST);
		bool empty = !capture_ring_look(ring);

		all_empty &= empty;
		if (empty)
			write_last_loss(writer, ring);
		if (empty && retired) {
			*place = ring->next;
			capture_ring_free(ring);
		} else {
			place = &ring->next;
		}
	}
	return all_empty;
}

/* Writes only what was there at the start, so that the turn ends. Returns whether there was any. */
static bool
take_turn(struct capture_writer *writer)
{
	struct capture_ring *ring;
	bool busy;

	admit_arrivals(writer);
	busy = !sweep(writer);
	while ((ring = oldest_front(writer)) != NULL)
		write_front(writer, ring);
	capture_file_flush(writer->file);
	return busy;
}

void
capture_writer_step(struct capture_writer *writer)
{
	uint64_t expiries;

	if (!__atomic_load_n(&writer->awake, __ATOMIC_SEQ_CST) ||
	    read(writer->timer_fd, &expiries, sizeof(expiries)) < 0)
		return;
	if (take_turn(writer)) {
		set_timer(writer);
		return;
	}
	__atomic_store_n(&writer->awake, false, __ATOMIC_SEQ_CST);
	if (take_turn(writer))
		capture_writer_wake(writer);
}

void
capture_writer_close(struct capture_writer *writer)
{
	if (--writer->users > 0)
		return;
	admit_arrivals(writer);
	for (struct capture_ring *ring = writer->rings; ring != NULL; ring = ring->next)
		ring->retired = true;
	while (writer->rings != NULL)
		take_turn(writer);
	capture_file_close(writer->file);
	writer_free(writer);
}
