/* SPDX-License-Identifier: BSD-3-Clause */
/* Splits a transcript into steps, and makes or compares the bytes that a step records. */
#include <stdio.h>

#include <rte_common.h>

#include "system/released/transcript.h"
#include "util/option.h"

#define MAX_FILE 16384
#define MAX_NAMES 16
#define SPACE " \t\n"

struct names {
	unsigned int count;
	struct name {
		char text[32];
		uint8_t data[32];
	} known[MAX_NAMES];
};

static struct names names;
static char place[128];

const char *
transcript_place(void)
{
	return place;
}

static void
append(struct bytes *bytes, const void *data, size_t length)
{
	assert_in_range(bytes->length + length, 0, sizeof(bytes->data));
	memcpy(bytes->data + bytes->length, data, length);
	bytes->length += length;
}

/* A new name takes the bytes that stand in its place in what was seen. */
static const struct name *
name_get(const char *text, size_t size, const struct bytes *seen, size_t offset)
{
	struct name *name;

	for (name = names.known; name < names.known + names.count; name++)
		if (strcmp(name->text, text) == 0)
			return name;
	if (seen == NULL)
		fail_msg("%s: the engine has not given <%s> yet", place, text);
	assert_in_range(names.count++, 0, MAX_NAMES - 1);
	assert_in_range(offset + size, 0, sizeof(seen->data));
	snprintf(name->text, sizeof(name->text), "%s", text);
	memcpy(name->data, seen->data + offset, size);
	return name;
}

/* Returns how many characters the item has. */
static size_t
append_item(struct bytes *bytes, const char *at, const struct bytes *seen)
{
	char text[TRANSCRIPT_MAX_BYTES];
	int used = 0;
	size_t count;

	if (sscanf(at, "\"%1023[^\"]\"%n", text, &used) == 1 && used > 0) {
		append(bytes, text, strlen(text));
	} else if (sscanf(at, "<%31[a-z_]:%n", text, &used) == 1 && used > 0) {
		count = strtoul(at + used, NULL, 10);
		assert_in_range(count, 1, sizeof(names.known->data));
		append(bytes, name_get(text, count, seen, bytes->length)->data, count);
		used += (int)strcspn(at + used, SPACE);
	} else if (sscanf(at, "%2[0-9a-f]%n", text, &used) == 1 && used == 2) {
		uint8_t byte = (uint8_t)strtoul(text, NULL, 16);

		count = 1;
		if (at[used] == '*') {
			count = strtoul(at + used + 1, NULL, 10);
			used += (int)strcspn(at + used, SPACE);
		}
		while (count-- > 0)
			append(bytes, &byte, 1);
	} else {
		fail_msg("%s: '%.20s' stands for no bytes", place, at);
	}
	return (size_t)used;
}

static struct bytes
parse(const char *recorded, const struct bytes *seen)
{
	struct bytes bytes = {0};

	while (*(recorded += strspn(recorded, SPACE)) != '\0')
		recorded += append_item(&bytes, recorded, seen);
	return bytes;
}

struct bytes
bytes_make(const char *recorded)
{
	return parse(recorded, NULL);
}

bool
bytes_match(const char *recorded, const void *data, size_t length)
{
	unsigned int names_before = names.count;
	struct bytes seen = {0}, wanted;

	append(&seen, data, length);
	wanted = parse(recorded, &seen);
	if (wanted.length == length && memcmp(wanted.data, data, length) == 0)
		return true;
	names.count = names_before;
	return false;
}

void
bytes_print(const void *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		print_error("%02x%s", ((const uint8_t *)data)[i], i % 4 == 3 ? " " : "");
	print_error("\n");
}

void
bytes_expect(const char *recorded, const void *data, size_t length)
{
	if (bytes_match(recorded, data, length))
		return;
	bytes_print(data, length);
	fail_msg("%s: the bytes above are not the recorded ones: %s", place, recorded);
}

static void
take_step(char *text, const struct step *steps)
{
	const char *action = rdmsg_trim(strsep(&text, ":"));
	char nothing[] = "";

	if (action[0] == '\0')
		return;
	while (steps->action != NULL && strcmp(steps->action, action) != 0)
		steps++;
	if (steps->action != NULL)
		steps->take(text != NULL ? rdmsg_trim(text) : nothing);
	else
		fail_msg("%s: there is no step '%s'", place, action);
}

static void
read_without_comments(const char *name, char text[MAX_FILE])
{
	char path[4096];
	size_t length;
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", getenv("RDMSG_TEST_WIRE"), name);
	file = fopen(path, "r");
	assert_non_null(file);
	length = fread(text, 1, MAX_FILE, file);
	fclose(file);
	assert_in_range(length, 1, MAX_FILE - 1);
	text[length] = '\0';
	while ((text = strchr(text, '#')) != NULL)
		memset(text, ' ', strcspn(text, "\n"));
}

void
transcript_play(const char *name, const struct step *steps)
{
	static char text[MAX_FILE];
	unsigned int line = 1;
	char *start = text;

	read_without_comments(name, text);
	names.count = 0;
	snprintf(place, sizeof(place), "%s:1", name);
	for (char *end = text; (end = strchr(end, '\n')) != NULL; end++) {
		line++;
		if (end[1] == '\t')
			continue;
		*end = '\0';
		take_step(start, steps);
		start = end + 1;
		snprintf(place, sizeof(place), "%s:%u", name, line);
	}
	take_step(start, steps);
}
