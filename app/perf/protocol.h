/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the two ends say to each other during a trial. Numbers are little-endian.
 *
 * Each client worker dials its server worker: first a control connection, for notes, and then its
 * share of the others. After the warm-up, and again after the measurement, it sends SYNC,
 * and its clock runs until ACK says that everything arrived. Then it sends RESULT and closes.
 * For reads and writes, the server's key is the private data with which it accepts a dial.
 * An empty request then has it fill the next slot for a read, or check it after a write, and reply.
 */
#ifndef RDMSG_PERF_PROTOCOL_H
#define RDMSG_PERF_PROTOCOL_H

#include <rte_byteorder.h>

#include "perf/histogram.h"

/* The private data of a trial's dials. */
struct ticket {
	rte_le64_t token; /* agreed before the first trial, to tell the client from strangers */
	rte_le32_t trial;
	rte_le32_t link; /* 0 for the control connection, a measured one's number, or as below */
};

enum background_link {
	LINK_IDLE = 1 << 23,
	LINK_STREAM,
	LINK_CHURN,
};

/* Codes for rdmsg_reject(). */
enum refusal {
	REFUSAL_NOT_YET = 1,
	REFUSAL_BUSY,
};

/* A result is an array of these. Times are whole round trips, in picoseconds. */
enum figure {
	FIGURE_MESSAGES,
	FIGURE_BYTES,
	FIGURE_ERRORS,
	FIGURE_NANOSECONDS,
	FIGURE_TX_MESSAGES,
	FIGURE_TX_SENDS,
	FIGURE_IN_FLIGHT_UPDATES,
	FIGURE_BACKGROUND_CONNS,
	FIGURE_BACKGROUND_MESSAGES,
	FIGURE_SETUP_NANOSECONDS,
	FIGURE_MEMORY_BYTES,
	FIGURE_INTERRUPTED,
	FIGURE_CANCELLED,
	FIGURE_TIMED_OUT,
	FIGURE_MIN,
	FIGURE_AVG,
	FIGURE_P50,
	FIGURE_P99,
	FIGURE_P999,
	FIGURE_MAX,
	FIGURE_BANDS, /* and on: the samples in each band from FIGURE_MIN to FIGURE_P999 */
	FIGURE_COUNT = FIGURE_BANDS + HISTOGRAM_BANDS,
};

enum note_type {
	NOTE_SYNC = 1, /* from the client: its messages so far, or calls that may have run */
	NOTE_ACK, /* from the server, once it has that many: its own counts so far */
	NOTE_STOP, /* from the server: it was interrupted */
	NOTE_RESULT, /* from the first client worker: every figure */
};

struct note {
	uint64_t type;
	uint64_t figures[FIGURE_COUNT];
};

#endif
