/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's own options, as options.c declares them. */
#ifndef RDMSG_MSG_OPTIONS_H
#define RDMSG_MSG_OPTIONS_H

#include "path/spec_list.h"

#define MIN_TIMEOUT_NS (10 * RDMSG_MILLISECOND)
#define MAX_TIMEOUT_NS (RDMSG_SECOND * 24 * 3600)
#define MIN_QUIET_NS (MIN_TIMEOUT_NS / 2)

enum copy_mode {
	COPY_AUTO,
	COPY_ALWAYS,
};

enum encrypt_mode {
	ENCRYPT_AUTO,
	ENCRYPT_ON,
	ENCRYPT_OFF,
};

struct options {
	uint64_t max_conns;
	uint64_t max_message;
	uint64_t max_regions;
	uint64_t window;
	uint64_t min_window;
	uint64_t rx_budget;
	uint64_t tx_cap;
	uint64_t send_queue;
	uint64_t send_budget;
	uint64_t op_budget;
	uint64_t coalesce;
	uint64_t copy;
	uint64_t srq;
	uint64_t keepalive_ns;
	uint64_t timeout_ns;
	uint64_t quiet_ns;
	uint64_t connect_timeout_ns;
	uint64_t drain_timeout_ns;
	uint64_t resume;
	uint64_t patience_ns;
	char psk_file[RDMSG_OPTION_TEXT_SIZE];
	uint64_t encrypt;
	bool timeout_is_given; /* by the device string */
};

static inline bool
options_have_key(const struct options *options)
{
	return options->psk_file[0] != '\0';
}

static inline bool
options_encrypt(const struct options *options)
{
	return options_have_key(options) && options->encrypt != ENCRYPT_OFF;
}

/* Parses a device string, and checks the engine's options against each other. */
int options_parse(struct rdmsg_spec_list *specs, struct options *options, const char *text);

struct rdmsg_option_info;

/* Describes the part's option at *index, or else counts the index down past the part. */
bool describe_option(const struct rdmsg_spec_part *part, unsigned int *index,
		     struct rdmsg_option_info *theirs);

extern const struct rdmsg_option_table options_table;

#endif
