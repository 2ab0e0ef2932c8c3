/* SPDX-License-Identifier: BSD-3-Clause */
/* Merges the rings into the file, on the control thread, whenever its timer is due. */
#ifndef RDMSG_CAPTURE_WRITER_H
#define RDMSG_CAPTURE_WRITER_H

#include "file.h"
#include "ring.h"

struct capture_writer {
	int timer_fd; /* readable when capture_writer_step() has work */
	bool awake; /* the timer is set. Any thread's, like the next. */
	struct capture_ring *arrivals;
	struct capture_ring *rings;
	struct capture_file *file;

	/* The control thread's, for all the devices that share it. */
	struct capture_ring *setup_ring;
	uint32_t attempts;
	unsigned int users;
};

/* It has one user. */
int capture_writer_open(const char *path, uint64_t limit, const char *device,
			struct capture_writer **opened);

/* Any thread. The writer frees the ring, once it is retired and empty or at the close. */
void capture_writer_adopt(struct capture_writer *writer, struct capture_ring *ring);
void capture_writer_retire(struct capture_writer *writer, struct capture_ring *ring);

/* Any thread, after it has put or lost records. */
void capture_writer_wake(struct capture_writer *writer);

void capture_writer_step(struct capture_writer *writer);

/* For each user. The last one's writes what is left, and closes the file. */
void capture_writer_close(struct capture_writer *writer);

#endif
