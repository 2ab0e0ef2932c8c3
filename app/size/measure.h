/* SPDX-License-Identifier: BSD-3-Clause */
/* Adds DPDK's own memory to the library's figures for a configuration. */
#ifndef RDMSG_SIZE_MEASURE_H
#define RDMSG_SIZE_MEASURE_H

#include "common/cli.h"
#include "util/error.h"

/* What the program does with its engine. All but the first are for each worker. */
struct usage {
	uint64_t workers;
	uint64_t data_room;
	uint64_t cache;
	uint64_t senders;
	uint64_t held;
	uint64_t stalled;
};

/* For all workers together. */
struct footprint {
	uint64_t mbufs;
	uint64_t pool_bytes;
	uint64_t frame_bytes; /* the part of the workers that a device reads control frames from */
	uint64_t queue_bytes; /* of a NIC's queues, with every connection open */
	uint64_t heap_bytes; /* of EAL's memory, pools included; enough for -m with --no-huge */
	uint64_t hugepage_bytes; /* the same on hugepages, where mbufs lie closer */
};

/* As the library reads the device string. */
struct key_check {
	char file[RDMSG_OPTION_TEXT_SIZE]; /* empty if there is none */
	bool encrypt;
	char problem[RDMSG_ERROR_SIZE]; /* why rdmsg_open() would refuse it, or empty */
};

/* Starts and stops EAL. */
int measure(const struct app_args *args, const struct usage *usage, struct footprint *footprint,
	    struct key_check *key);

#endif
