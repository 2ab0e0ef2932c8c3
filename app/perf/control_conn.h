/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The first connection between two processes, on which the server learns the run. The client sends
 * its settings as text, and the server answers "ok" or a sentence. Each trial then gets an engine
 * that is sized for it, on the same address.
 */
#ifndef RDMSG_PERF_CONTROL_CONN_H
#define RDMSG_PERF_CONTROL_CONN_H

#include "perf/run.h"

/* Both set session->token. They return 1 if they were interrupted. */
int control_conn_offer(struct session *session, const struct settings *settings);

/* Waits for a client with sound settings, and makes session's address the one that was bound. */
int control_conn_await(struct session *session, struct schedule *schedule);

#endif
