/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A thread that reads or writes one descriptor for the poll loop, which must never block.
 * O_NONBLOCK would not do: files ignore it, and other processes share a pipe's or a terminal's.
 */
#ifndef RDMSG_CAT_IO_THREAD_H
#define RDMSG_CAT_IO_THREAD_H

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/uio.h>

/* Buffers in one read or write. */
#define IO_BATCH 16

struct io_thread {
	struct pollfd file; /* POLLIN to read it, POLLOUT to write it */
	int wake_fd; /* an eventfd, raised when a job is done */
	pthread_t id;
	sem_t submitted;
	atomic_bool done;
	bool started;
	bool busy; /* while set, the job below is the thread's */

	struct iovec buffers[IO_BATCH];
	int count; /* 0 to close */
	ssize_t result; /* bytes, or -errno */
};

int io_thread_start(struct io_thread *io, int fd, short direction, int wake_fd);

/* Abandons a job that is under way. Does nothing if the thread never started. */
void io_thread_stop(struct io_thread *io);

/* Starts to read once into the first `count` buffers, or to write all of them. */
void io_thread_submit(struct io_thread *io, int count);

/* Starts to close the descriptor, once what was written to it is stored. */
void io_thread_submit_close(struct io_thread *io);

/* Returns true once for each job, when its result is there. */
bool io_thread_collect(struct io_thread *io);

#endif
