/* SPDX-License-Identifier: BSD-3-Clause */
/* A client of the test's own telemetry socket, for one thread at a time. */
#ifndef TEST_ENGINE_WATCH_CLIENT_H
#define TEST_ENGINE_WATCH_CLIENT_H

#include <jansson.h>

#include "kit/internals.h"
#include "kit/scenario.h"

/* Returns the reply's value, which must be sound JSON, and lasts until the next question. */
json_t *ask(const char *format, ...) __rte_format_printf(1, 2);
json_t *ask_worker(const struct test_node *node);
json_t *ask_conn(const struct test_link *link);

/* Both fail unless the key is there, with that type. */
uint64_t number_of(const json_t *dict, const char *key);
const char *text_of(const json_t *dict, const char *key);

/* A connection's events, as in "dialled ... attempt_failed(timeout)x3". Good until called again. */
const char *events_of(const struct test_link *link);

#endif
