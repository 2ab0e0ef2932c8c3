/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds telemetry replies, and counts their size: DPDK silently drops what does not fit. */
#ifndef RDMSG_MSG_REPLY_H
#define RDMSG_MSG_REPLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_telemetry.h>

#define REPLY_HEX_SIZE sizeof("0x0123456789abcdef")

struct reply {
	size_t length; /* as JSON, at most */
	bool failed; /* for want of memory */
};

/* Its data is NULL if there was no memory, and then additions do nothing. */
struct dict {
	struct reply *reply;
	struct rte_tel_data *data;
};

/* Whether another item of a page is sure to fit. */
bool reply_has_room(const struct reply *reply);

/* Returns its text. */
const char *reply_hex(char text[REPLY_HEX_SIZE], uint64_t value);

struct dict dict_start(struct reply *reply, struct rte_tel_data *data);
void dict_add_number(struct dict dict, const char *name, uint64_t value);
void dict_add_text(struct dict dict, const char *name, const char *text);
/* The parent owns what these return. The array is of int, and may be NULL. */
struct dict dict_add_dict(struct dict parent, const char *name);
struct rte_tel_data *dict_add_array(struct dict parent, const char *name);

#endif
