/* SPDX-License-Identifier: BSD-3-Clause */
/* The answers to --help, made from the option tables. */
#ifndef RDMSG_APP_HELP_H
#define RDMSG_APP_HELP_H

#include "common/cli.h"

/* The topic is "all", "keys", a driver's name, or NULL for one screen. */
int app_help(const struct app_description *app, const char *topic);

#endif
