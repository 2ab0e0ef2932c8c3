/* SPDX-License-Identifier: BSD-3-Clause */
/* What only the shm driver promises, tested on the conformance suite's two hosts. */
#ifndef TEST_SHM_CASES_H
#define TEST_SHM_CASES_H

#include "conformance/fixture.h"

/* Replaces both hosts until the test ends. */
void reopen(const char *client_spec, const char *server_spec);

/* Lines of /proc/self/maps that contain the text. */
unsigned int count_mappings(const char *text);

/* Each returns how many of its cases failed. */
int run_ring_cases(void);
int run_polling_cases(void);
int run_socket_cases(void);
int run_process_cases(void);

#endif
