/* SPDX-License-Identifier: BSD-3-Clause */
/* The steps of a connection's life. Each is a trace point, and the last few are kept. */
#ifndef RDMSG_MSG_HISTORY_H
#define RDMSG_MSG_HISTORY_H

#include <stdbool.h>
#include <stdint.h>

#define HISTORY_LENGTH 12

/* What a step's detail is. ROUTINE ones have none, and are not kept for each attempt to resume. */
#define HISTORY_STEPS(X) \
	X(DIALLED, dialled, PEER) \
	X(REQUESTED, requested, PEER) \
	X(ACCEPTED, accepted, NONE) \
	X(RESOLVED, resolved, ROUTINE) \
	X(QP_CREATED, qp_created, ROUTINE) \
	X(HANDSHAKE_SENT, handshake_sent, ROUTINE) \
	X(ESTABLISHED, established, NONE) \
	X(STALLED, stalled, STALL) \
	X(FLOWING, flowing, NONE) \
	X(QUIET, quiet, NONE) \
	X(BACK, back, NONE) \
	X(FINISHING, finishing, NONE) \
	X(PEER_FINISHED, peer_finished, NONE) \
	X(COMPLETION_FAILED, completion_failed, STATUS) \
	X(FAULTED, faulted, REASON) \
	X(INTERRUPTED, interrupted, REASON) \
	X(ATTEMPT_FAILED, attempt_failed, REASON) \
	X(RESUMED, resumed, NONE) \
	X(PATH, path, DEVICE) \
	X(ENDING, ending, REASON) \
	X(DRAINED, drained, ROUTINE) \
	X(CLOSED, closed, REASON)

enum step {
#define STEP_ID(id, name, detail) STEP_##id,
	HISTORY_STEPS(STEP_ID)
#undef STEP_ID
};

/* Any thread may read it while the worker writes. Each record is one word, and so is whole. */
struct history {
	uint64_t count;
	uint64_t records[HISTORY_LENGTH];
};

struct history_entry {
	uint64_t serial;
	uint64_t age_ns; /* of the last time */
	unsigned int times; /* in a row */
	const char *name;
	const char *detail; /* may be empty */
};

struct rdmsg_worker;
struct conn;

/* Call it once the connection is in its new state, which this also publishes. */
void history_note(struct rdmsg_worker *w, struct conn *c, enum step step, unsigned int detail);
/* Publishes the connection's figures, and notes the start or the end of a long stall. */
void history_visit(struct rdmsg_worker *w, struct conn *c);
/* Notes the path's latest error, if it has had any more. */
void history_note_errors(struct rdmsg_worker *w, struct conn *c);
void history_log_failure(struct rdmsg_worker *w, const struct conn *c);

/* Any thread. Returns how many entries there are, oldest first. */
unsigned int history_read(const struct rdmsg_worker *w, const struct history *history,
			  uint64_t now_ns, struct history_entry entries[HISTORY_LENGTH]);

#endif
