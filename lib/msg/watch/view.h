/* SPDX-License-Identifier: BSD-3-Clause */
/* What a worker publishes of each connection. Other threads read nothing else of one. */
#ifndef RDMSG_MSG_VIEW_H
#define RDMSG_MSG_VIEW_H

#include "msg/core/worker.h"
#include "msg/watch/history.h"
#include <rdmsg.h>

#define VIEW_FIGURES(X) \
	X(uint64_t, sampled_ns) \
	X(uint64_t, silent_ns) \
	X(uint64_t, timeout_ns) \
	X(uint64_t, quiet_ns) \
	X(uint64_t, tx_messages) \
	X(uint64_t, tx_bytes) \
	X(uint64_t, tx_delivered) \
	X(uint32_t, qp) \
	X(uint32_t, rx_window) \
	X(uint32_t, tx_mbufs) \
	X(uint32_t, tx_credits) \
	X(uint64_t, rx_messages) \
	X(uint64_t, rx_bytes) \
	X(uint64_t, rx_held) \
	X(uint32_t, ops) \
	X(uint16_t, psk) \
	X(uint16_t, encrypted)

union conn_identity {
	struct {
		rdmsg_conn_t handle; /* 0 while the slot is free */
		uint64_t opened_ns;
		char local[RDMSG_ADDRESS_SIZE]; /* both made plain with view_plain_text() */
		char peer[RDMSG_ADDRESS_SIZE];
	};
	uint64_t words[2 + 2 * (RDMSG_ADDRESS_SIZE / sizeof(uint64_t))];
};

/* One word, so that a stall's time is never taken for another's. */
union conn_status {
	uint64_t word;
	struct {
		uint64_t stall_ns : 55;
		uint64_t quiet : 1;
		uint64_t stall : 4;
		uint64_t state : 3;
		uint64_t dialled : 1;
	};
};

struct conn_snapshot {
	union conn_identity identity;
	union conn_status status;
#define FIGURE_FIELD(type, name) type name;
	VIEW_FIGURES(FIGURE_FIELD)
#undef FIGURE_FIELD
};

struct conn_view {
	uint64_t sequence; /* odd while the identity changes */
	struct conn_snapshot snapshot;
	struct history history;
};

static inline struct conn_view *
view_of(const struct rdmsg_worker *w, const struct conn *c)
{
	return &w->views[c - w->conns];
}

/* The owner's calls. This one opens the view, or brings its addresses up to date. */
void view_identify(struct rdmsg_worker *w, const struct conn *c);
/* Publishes the figures, and returns the stall among them. */
struct stall view_sample(struct rdmsg_worker *w, const struct conn *c);
void view_close(struct rdmsg_worker *w, const struct conn *c);

/* Any thread, without waiting. False if the slot is free, or is just changing hands. */
bool view_read(const struct conn_view *view, struct conn_snapshot *snapshot);
/* Whether what was read since view_read() is still of that connection. */
bool view_is_still(const struct conn_view *view, rdmsg_conn_t handle);

/* Copies text, with '?' for each byte that JSON or a terminal might take for more than text. */
void view_plain_text(char *plain, size_t size, const char *text);

#endif
