/* SPDX-License-Identifier: BSD-3-Clause */
/* A device string, "DRIVER,key=value,...", parsed against every table that applies to it. */
#ifndef RDMSG_PATH_SPEC_H
#define RDMSG_PATH_SPEC_H

#include "path/device.h"

#define RDMSG_SPEC_MAX_PARTS 6
#define RDMSG_SPEC_MAX_SIZE 1024

struct rdmsg_spec_part {
	const struct rdmsg_driver *driver; /* NULL for the caller's own table */
	const struct rdmsg_option_table *table;
	void *values;
	uint64_t given; /* a bit for each row that the device string set */
	bool active; /* a wrapping driver is so only if one of its options was given */
};

/* The named driver comes first, then the caller's own table, then the drivers that wrap. */
struct rdmsg_spec {
	struct rdmsg_spec_part parts[RDMSG_SPEC_MAX_PARTS];
	unsigned int count;
	const char *name; /* of what the options are for */
};

/* Gives the drivers' options their defaults. The caller's own values stay as they are. */
int rdmsg_spec_begin(struct rdmsg_spec *spec, const char *name,
		     const struct rdmsg_option_table *own_table, void *own_values);
/* Gives each of "key=value,...", or NULL, to all the specs that have the key. One must. */
int rdmsg_spec_apply(struct rdmsg_spec *specs, unsigned int count, const char *text);

/* Parses "key=value,...", or NULL, against one table alone. The name is for its sentences. */
int rdmsg_table_parse(const struct rdmsg_option_table *table, const char *name, const char *text,
		      void *values);

/* Runs each table's check. */
int rdmsg_spec_validate(const struct rdmsg_spec *spec);

/* Validates first. The spec must outlive the device. */
int rdmsg_spec_open(const struct rdmsg_spec *spec, const struct rdmsg_dev_env *env,
		    struct rdmsg_dev **dev);

/* Returns the option of that name and its part's index, or NULL. */
const struct rdmsg_option *rdmsg_spec_find(const struct rdmsg_spec *spec, const char *name,
					   unsigned int *part);

bool rdmsg_spec_is_given(const struct rdmsg_spec *spec, const char *name);

void rdmsg_spec_free(struct rdmsg_spec *spec);

#endif
