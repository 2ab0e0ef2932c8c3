/* SPDX-License-Identifier: BSD-3-Clause */
/* The options of rdmsg-fwd. */
#ifndef RDMSG_FWD_SETTINGS_H
#define RDMSG_FWD_SETTINGS_H

#include "common/cli.h"

enum slow {
	SLOW_HOLD,
	SLOW_DROP,
};

struct settings {
	char ports[RDMSG_OPTION_TEXT_SIZE];
	char portmask[RDMSG_OPTION_TEXT_SIZE];
	uint64_t workers;
	uint64_t mtu; /* 0 keeps each port's */
	uint64_t slow;
	uint64_t metadata;
	uint64_t linger_ns;
	uint64_t stats_period_ns; /* 0 for never */
	uint64_t json;
};

extern const struct app_description fwd_description;

/* Decides what was left at auto. EAL must have started. */
void settings_settle(struct settings *settings);

/* Writes those that a link takes, as its option string. */
void settings_for_link(const struct settings *settings, char *text, size_t size);

#endif
