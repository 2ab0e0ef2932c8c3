/* SPDX-License-Identifier: BSD-3-Clause */
/* An app as a process: its signals, limits, diagnostics and exit status. */
#ifndef RDMSG_APP_PROCESS_H
#define RDMSG_APP_PROCESS_H

#include <stdbool.h>

#include <rdmsg.h>

#include "util/error.h"

/*
 * Functions of the apps fail as the library's do, with a negative errno and a sentence. This one,
 * which no system call returns, marks a mistake on the command line.
 */
#define APP_EUSAGE 4096

#define app_fail_usage(...) rdmsg_fail(APP_EUSAGE, __VA_ARGS__)
/* Adopts the sentence of the library call that has just failed. */
#define app_fail_library(error) rdmsg_fail(error, "%s", rdmsg_last_error())

/* Comes first in main(). */
void app_process_init(const char *name);

/* The soft limit on a resource, such as RLIMIT_AS. */
uint64_t app_ulimit(int resource);

/* Whether SIGINT or SIGTERM came. Another, a second or more later, kills the process. */
bool app_interrupted(void);

/* Prints one line on standard error, after the app's name. */
void app_say(const char *format, ...) __rte_format_printf(1, 2);

int app_fail_output(int error);
int app_flush_output(void);

/* Prints the sentence of a failure, and returns what main() should. */
int app_exit_status(int rc);

#endif
