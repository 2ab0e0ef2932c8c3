/* SPDX-License-Identifier: BSD-3-Clause */
/* A pcapng file of records. One thread uses it at a time. */
#ifndef RDMSG_CAPTURE_FILE_H
#define RDMSG_CAPTURE_FILE_H

#include <errno.h>
#include <string.h>

#include "record.h"

struct capture_file;

static inline int
capture_fail_memory(void)
{
	return rdmsg_fail(ENOMEM, "There is no memory for the capture: lower capture_buffer.");
}

static inline int
capture_fail_descriptor(int error)
{
	return rdmsg_fail(error, "The capture has no descriptor (%s): raise ulimit -n.",
			  strerror(error));
}

/* Takes the first of PATH, and then of PATH with -2, -3 and so on, that does not exist. */
int capture_file_create(const char *path, uint64_t limit, const char *device,
			struct capture_file **created);

/* Returns where to put record->kept bytes of body. A file that has stopped only counts them. */
void *capture_file_add(struct capture_file *file, const struct record *record);

/* Counts records that never came this far. */
void capture_file_count_dropped(struct capture_file *file, uint64_t count);

void capture_file_flush(struct capture_file *file);
void capture_file_close(struct capture_file *file);

#endif
