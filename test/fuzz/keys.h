/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads and writes with keys that a peer may have got wrong. */
#ifndef TEST_FUZZ_KEYS_H
#define TEST_FUZZ_KEYS_H

#include "rig.h"

/* Starts one, and checks that it is taken only if the key allows it. */
void keys_try(struct rig_conn *conn, bool reading, struct input *input);

#endif
