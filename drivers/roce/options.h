/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver's options, as parsed. */
#ifndef RDMSG_ROCE_OPTIONS_H
#define RDMSG_ROCE_OPTIONS_H

#include "dev/dev.h"

enum roce_rx {
	ROCE_RX_DRIVER,
	ROCE_RX_APP,
};

enum roce_reset {
	ROCE_RESET_APP,
	ROCE_RESET_DRIVER,
};

struct roce_options {
	char port[RDMSG_OPTION_TEXT_SIZE];
	char ip[RDMSG_OPTION_TEXT_SIZE];
	char gateway[RDMSG_OPTION_TEXT_SIZE];
	uint64_t vlan; /* 0 for none */
	uint64_t dscp;
	uint64_t ecn;
	uint64_t mtu; /* 0 for auto, or InfiniBand's code: 128 << mtu bytes */
	uint64_t queue;
	uint64_t queues;
	uint64_t workers;
	uint64_t rx;
	uint64_t reset;
	uint64_t frames;
	uint64_t congestion;
	uint64_t max_unacked;
	uint64_t retry_timeout_ns;
};

/* The driver's check and open(), which options.c registers along with the table. */
int roce_check_options(const void *values);
int roce_open(const void *options, const struct rdmsg_dev_env *env, struct rdmsg_dev **result);

#endif
