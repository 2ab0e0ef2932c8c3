/* SPDX-License-Identifier: BSD-3-Clause */
/* Fuzzes device strings. Whatever is accepted is in range, and survives being written back. */
#include <stdio.h>
#include <string.h>

#include "fuzz.h"
#include "kit/spec.h"
#include "msg/core/options.h"
#include <rdmsg.h>

#define PICKS_OPTION 0x80

static void
check_range(const struct rdmsg_option *option, const void *values)
{
	const char *place = (const char *)values + option->offset;
	uint64_t value;

	memcpy(&value, place, sizeof(value));
	if (option->type == RDMSG_OPTION_TEXT)
		CHECK(memchr(place, '\0', RDMSG_OPTION_TEXT_SIZE) != NULL);
	else if (option->type == RDMSG_OPTION_SWITCH)
		CHECK(value <= 1);
	else if (option->type == RDMSG_OPTION_CHOICE)
		for (uint64_t i = 0; i <= value; i++)
			CHECK(option->choices[i] != NULL);
	else if (value != RDMSG_OPTION_AUTO || strcmp(option->default_value, "auto") != 0)
		CHECK(value >= option->min && value <= option->max);
}

static void
check_round_trip(const char *driver, const struct rdmsg_option *option, const void *values)
{
	const char *before = (const char *)values + option->offset, *after;
	char value[RDMSG_OPTION_TEXT_SIZE], text[3 * RDMSG_OPTION_TEXT_SIZE];
	struct options options;
	struct rdmsg_spec spec;
	unsigned int part;

	rdmsg_option_format(option, values, value, sizeof(value));
	if (strcmp(value, option->default_value) == 0)
		return;
	snprintf(text, sizeof(text), "%s,%s=%s", driver, option->name, value);
	CHECK(test_spec_parse(&spec, text, &options_table, &options) == 0);
	CHECK(rdmsg_spec_find(&spec, option->name, &part) == option);
	after = (const char *)spec.parts[part].values + option->offset;
	if (option->type == RDMSG_OPTION_TEXT)
		CHECK(strcmp(before, after) == 0);
	else
		CHECK(memcmp(before, after, sizeof(uint64_t)) == 0);
	rdmsg_spec_free(&spec);
}

static void
check_spec(const struct rdmsg_spec *spec)
{
	for (const struct rdmsg_spec_part *part = spec->parts; part < spec->parts + spec->count;
	     part++) {
		for (unsigned int i = 0; part->active && i < part->table->count; i++) {
			check_range(&part->table->rows[i], part->values);
			check_round_trip(spec->name, &part->table->rows[i], part->values);
		}
	}
}

static void
try_string(const char *text)
{
	struct options options;
	struct rdmsg_spec_list list;
	int rc = options_parse(&list, &options, text);

	if (rc != 0) {
		check_refusal(rc);
		return;
	}
	CHECK(list.count >= 1 && list.count <= RDMSG_MAX_DEVICES);
	for (unsigned int i = 0; i < list.count; i++)
		check_spec(&list.specs[i]);
	rdmsg_spec_list_free(&list);
}

/* So that an option is fuzzed from the day that it is added, with no name to be guessed. */
static void
try_value(unsigned int index, const char *value)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};
	const char *driver = "shm";
	char *text;

	if (rdmsg_option_describe(NULL, index, &info) != 0)
		return;
	if (info.driver != NULL && rdmsg_driver_find(info.driver)->open != NULL)
		driver = info.driver;
	CHECK(asprintf(&text, "%s,%s=%s", driver, info.name, value) > 0);
	try_string(text);
	free(text);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_copy(data, size);

	try_string(text);
	if (size > 0 && data[0] >= PICKS_OPTION)
		try_value(data[0] - PICKS_OPTION, text + 1);
	free(text);
	return 0;
}
