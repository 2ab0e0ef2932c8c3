/* SPDX-License-Identifier: BSD-3-Clause */
/* Traffic that goes on while a case changes the guest's devices. */
#ifndef TEST_SYSTEM_GUEST_LOAD_H
#define TEST_SYSTEM_GUEST_LOAD_H

#include "engine/fixture.h"

/* The nodes keep running meanwhile. */
void run_command(const char *command);

/* Gives both ends messages without end. */
struct pair loaded(struct pair pair);
void await_progress(struct pair pair);
/* Ends the load, with a clean close. */
void assert_survived(struct pair pair);

#endif
