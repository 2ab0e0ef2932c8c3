/* SPDX-License-Identifier: BSD-3-Clause */
/* A thread that reads or writes one descriptor for the poll loop. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "cat/io_thread.h"
#include "common/process.h"

static ssize_t
transfer(struct io_thread *io, const struct iovec *buffers, int count)
{
	for (;;) {
		ssize_t bytes = io->file.events == POLLIN ? readv(io->file.fd, buffers, count)
							  : writev(io->file.fd, buffers, count);

		if (bytes >= 0)
			return bytes;
		if (errno == EAGAIN)
			poll(&io->file, 1, -1);
		else if (errno != EINTR)
			return -errno;
	}
}

static ssize_t
write_all(struct io_thread *io)
{
	struct iovec *next = io->buffers, *end = next + io->count;
	ssize_t total = 0;

	while (next < end) {
		ssize_t bytes = transfer(io, next, (int)(end - next));

		if (bytes < 0)
			return bytes;
		total += bytes;
		for (; next < end && (size_t)bytes >= next->iov_len; next++)
			bytes -= (ssize_t)next->iov_len;
		if (next < end) {
			next->iov_base = (char *)next->iov_base + bytes;
			next->iov_len -= bytes;
		}
	}
	return total;
}

/* Leaves /dev/null in its place, so that nothing else gets the number. */
static ssize_t
sync_and_close(int fd)
{
	int null;

	/* A write can fail as late as these, and dup2() would hide it. Pipes give EINVAL. */
	if ((fdatasync(fd) < 0 && errno != EINVAL) || close(dup(fd)) < 0)
		return -errno;
	null = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (null >= 0) {
		dup2(null, fd);
		close(null);
	}
	return 0;
}

static void *
serve_jobs(void *arg)
{
	struct io_thread *io = arg;

	for (;;) {
		if (sem_wait(&io->submitted) < 0)
			continue;
		if (io->count == 0)
			io->result = sync_and_close(io->file.fd);
		else if (io->file.events == POLLIN)
			io->result = transfer(io, io->buffers, io->count);
		else
			io->result = write_all(io);
		/* Publishes the result and the bytes read to io_thread_collect(). */
		atomic_store_explicit(&io->done, true, memory_order_release);
		eventfd_write(io->wake_fd, 1);
	}
	return NULL;
}

int
io_thread_start(struct io_thread *io, int fd, short direction, int wake_fd)
{
	int error;

	io->file = (struct pollfd){.fd = fd, .events = direction};
	io->wake_fd = wake_fd;
	sem_init(&io->submitted, 0, 0);
	error = pthread_create(&io->id, NULL, serve_jobs, io);
	if (error != 0)
		return rdmsg_fail(error, "A thread cannot be started (%s): raise ulimit -u.",
				  strerror(error));
	io->started = true;
	return 0;
}

void
io_thread_stop(struct io_thread *io)
{
	if (!io->started)
		return;
	pthread_cancel(io->id);
	pthread_join(io->id, NULL);
	sem_destroy(&io->submitted);
	io->started = false;
}

void
io_thread_submit(struct io_thread *io, int count)
{
	io->count = count;
	io->busy = true;
	sem_post(&io->submitted);
}

void
io_thread_submit_close(struct io_thread *io)
{
	io_thread_submit(io, 0);
}

bool
io_thread_collect(struct io_thread *io)
{
	if (!atomic_load_explicit(&io->done, memory_order_acquire))
		return false;
	atomic_store_explicit(&io->done, false, memory_order_relaxed);
	io->busy = false;
	return true;
}
