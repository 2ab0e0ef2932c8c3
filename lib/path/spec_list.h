/* SPDX-License-Identifier: BSD-3-Clause */
/* A device string that may name several devices: "auto,key=value", or specs with "+" between. */
#ifndef RDMSG_PATH_SPEC_LIST_H
#define RDMSG_PATH_SPEC_LIST_H

#include "path/spec.h"

struct rdmsg_spec_list {
	struct rdmsg_spec specs[RDMSG_MAX_DEVICES]; /* by rank, and then as they were typed */
	unsigned int count;
	uint32_t optional; /* a bit for each that was found, and not named */
	bool is_auto;
	char name[64]; /* "auto", or the drivers' with "+" between */
};

/* The caller's own keys may stand beside any device's. Nothing is kept on failure. */
int rdmsg_spec_list_parse(struct rdmsg_spec_list *list, const char *text,
			  const struct rdmsg_option_table *own_table, void *own_values);

/*
 * A copy, with the devices that are there now in place of each spec that leaves its device open.
 * Free it after a failure too.
 */
int rdmsg_spec_list_expand(struct rdmsg_spec_list *list, const struct rdmsg_spec_list *typed);

void rdmsg_spec_list_free(struct rdmsg_spec_list *list);

static inline const struct rdmsg_driver *
rdmsg_spec_driver(const struct rdmsg_spec *spec)
{
	return spec->parts[0].driver;
}

#endif
