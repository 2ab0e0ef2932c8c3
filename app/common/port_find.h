/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds a port by its name, and reads its device arguments. */
#ifndef RDMSG_APP_PORT_FIND_H
#define RDMSG_APP_PORT_FIND_H

#include "common/cli.h"

/* `name` is an id or a device's name. */
int app_port_find(const struct app_args *args, const char *name, uint16_t *id);

/* For sentences: "0 (net_memif0)". */
void app_port_label(uint16_t id, char *label, size_t size);

/* Copies the index'th value of a key in the port's device arguments, if there is one. */
bool app_port_argument(uint16_t id, const char *key, unsigned int index, char *value, size_t size);
bool app_port_has_argument(uint16_t id, const char *key, const char *wanted);

/* Finds a bond's index'th member, if there is one. */
bool app_port_member(uint16_t bond, unsigned int index, uint16_t *member);
bool app_port_is_in_a_bond(uint16_t id);

#endif
