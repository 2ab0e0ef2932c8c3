/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's device arguments, sorted by whom they are for. */
#ifndef RDMSG_NET_DEVARGS_H
#define RDMSG_NET_DEVARGS_H

#include <stdbool.h>

#include <rte_ether.h>

#define DEVARGS_MAX 768
#define SPEC_MAX (3 * DEVARGS_MAX)
#define NET_FRAME_MAX 16384

struct devargs {
	bool listens;
	struct rte_ether_addr mac;
	char address[DEVARGS_MAX];
	char link_options[DEVARGS_MAX];
	char via[DEVARGS_MAX];
	char engine_options[DEVARGS_MAX];
};

/* Defaults of the engine that depend on how the port is configured. */
struct queue_limits {
	uint32_t max_conns;
	uint32_t tx_cap;
	uint32_t workers;
	bool owns_underlay; /* so roce may reset it */
};

/* Logs what is wrong, under the port's name, and then returns -EINVAL. */
int devargs_parse(struct devargs *args, const char *name, const char *text);

void devargs_write_spec(const struct devargs *args, struct queue_limits limits,
			char spec[SPEC_MAX]);

bool devargs_is_via(const struct devargs *args, const char *driver);

/* Copies what was given for an option of the engine. Returns false, and leaves `value`, if none. */
bool devargs_engine_key(const struct devargs *args, const char *key, char value[DEVARGS_MAX]);

#endif
