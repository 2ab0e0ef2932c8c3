/* SPDX-License-Identifier: BSD-3-Clause */
/* The conformance cases run on two hosts, where each QP has a receive queue of its own. */
#ifndef TEST_DRIVER_CONFORMANCE_CASES_H
#define TEST_DRIVER_CONFORMANCE_CASES_H

#include "kit/contract/fixture.h"

#define SLOT 256U

/* A case that runs again with an SRQ, if the device has one. */
#define CASE_ON_BOTH(name) \
	static void name(void **state); \
	CASE_WITH(name, name, NULL) \
	CASE_WITH(name##_on_srq, name, "srq") \
	static void name(void **state __rte_unused)

/* Before any device is opened. */
void note_process_at_start(void);

#endif
