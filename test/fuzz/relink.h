/* SPDX-License-Identifier: BSD-3-Clause */
/* The peer's part in resuming a connection. */
#ifndef TEST_FUZZ_RELINK_H
#define TEST_FUZZ_RELINK_H

#include "rig.h"

/*
 * Makes one attempt, or answers one of the engine's. The handshake starts out right, and the input
 * may then spoil it: with no input left, the peer is honest.
 */
void relink(struct rig_conn *conn, struct input *input);

/* Breaks the link, and waits until the engine has let go of it. */
void relink_break(struct rig_conn *conn);

#endif
