/* SPDX-License-Identifier: BSD-3-Clause */
/* Adds values to a telemetry reply. */
#include <inttypes.h>
#include <stdio.h>

#include "dpdk_compat.h"
#include "msg/watch/reply.h"
#include "msg/watch/view.h"

/* Of DPDK's 16 KiB, this leaves room for the longest item and for what surrounds the page. */
#define PAGE_LENGTH 14336

bool
reply_has_room(const struct reply *reply)
{
	return reply->length < PAGE_LENGTH;
}

const char *
reply_hex(char text[REPLY_HEX_SIZE], uint64_t value)
{
	snprintf(text, REPLY_HEX_SIZE, "%#" PRIx64, value);
	return text;
}

static bool
make_entry(struct dict dict, const char *name, size_t value_length)
{
	dict.reply->length += strlen(name) + strlen("\"\":,") + value_length;
	return dict.data != NULL;
}

struct dict
dict_start(struct reply *reply, struct rte_tel_data *data)
{
	rte_tel_data_start_dict(data);
	return (struct dict){reply, data};
}

void
dict_add_number(struct dict dict, const char *name, uint64_t value)
{
	if (make_entry(dict, name, snprintf(NULL, 0, "%" PRIu64, value)))
		COMPAT_TEL_ADD_DICT_UINT(dict.data, name, value);
}

void
dict_add_text(struct dict dict, const char *name, const char *text)
{
	char plain[RTE_TEL_MAX_STRING_LEN];

	/* DPDK passes on bytes that are not UTF-8, which would spoil the whole reply. */
	view_plain_text(plain, sizeof(plain), text);
	if (make_entry(dict, name, strlen(plain) + strlen("\"\"")))
		rte_tel_data_add_dict_string(dict.data, name, plain);
}

static struct rte_tel_data *
add_container(struct dict parent, const char *name, bool is_dict)
{
	struct rte_tel_data *child =
		make_entry(parent, name, strlen("{}")) ? rte_tel_data_alloc() : NULL;

	if (child != NULL) {
		if (is_dict)
			rte_tel_data_start_dict(child);
		else
			rte_tel_data_start_array(child, RTE_TEL_INT_VAL);
		if (rte_tel_data_add_dict_container(parent.data, name, child, 0) == 0)
			return child;
		rte_tel_data_free(child);
	}
	parent.reply->failed = true;
	return NULL;
}

struct dict
dict_add_dict(struct dict parent, const char *name)
{
	return (struct dict){parent.reply, add_container(parent, name, true)};
}

struct rte_tel_data *
dict_add_array(struct dict parent, const char *name)
{
	return add_container(parent, name, false);
}
