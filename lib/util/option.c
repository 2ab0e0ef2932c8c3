/* SPDX-License-Identifier: BSD-3-Clause */
/* One option's value: parsed as people type it, and written back. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include <rte_string_fns.h>

#include "util/error.h"
#include "util/option.h"

#define MAX_SPELLINGS 8

/* Largest first, with the printed spelling first. Those after the scale of 1 are only read. */
struct unit {
	uint64_t scale;
	const char *spellings[MAX_SPELLINGS];
};

static const struct unit number_units[] = {
	{1 << 30, {"g", "gb", "gi", "gib"}},
	{1 << 20, {"m", "mb", "mi", "mib"}},
	{1 << 10, {"k", "kb", "ki", "kib"}},
	{1, {""}},
	{0},
};

static const struct unit size_units[] = {
	{1 << 30, {"GiB", "g", "gb", "gi"}},	       {1 << 20, {"MiB", "m", "mb", "mi"}},
	{1 << 10, {"KiB", "k", "kb", "ki"}},	       {1, {"", "b", "byte", "bytes"}},
	{UINT64_C(1) << 40, {"TiB", "t", "tb", "ti"}}, {0},
};

static const struct unit time_units[] = {
	{3600 * RDMSG_SECOND, {"h", "hr", "hrs", "hour", "hours"}},
	{60 * RDMSG_SECOND, {"min", "m", "mins", "minute", "minutes"}},
	{RDMSG_SECOND, {"s", "", "sec", "secs", "second", "seconds"}},
	{RDMSG_MILLISECOND, {"ms", "msec", "msecs", "millisecond", "milliseconds"}},
	{RDMSG_MICROSECOND,
	 {"us", "usec", "usecs", "microsecond", "microseconds", "\xc2\xb5s", "\xce\xbcs"}},
	{1, {"ns", "nsec", "nsecs", "nanosecond", "nanoseconds"}},
	{24 * 3600 * RDMSG_SECOND, {"d", "day", "days"}},
	{0},
};

/* In pairs, off before on. */
static const char *const switch_words[] = {"off",      "on",	  "no", "yes",	   "false",
					   "true",     "0",	  "1",	"disable", "enable",
					   "disabled", "enabled", NULL};

bool
rdmsg_word_matches(const char *typed, const char *word)
{
	for (; *word != '\0'; typed++, word++)
		if (tolower((unsigned char)*typed) != *word && (*typed != '-' || *word != '_'))
			return false;
	return *typed == '\0';
}

char *
rdmsg_trim(char *text)
{
	size_t length;

	while (isspace((unsigned char)*text))
		text++;
	length = strlen(text);
	while (length > 0 && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text;
}

void
rdmsg_list_append(char *list, size_t size, const char *item)
{
	size_t used = strlen(list);

	snprintf(list + used, size - used, "%s%s", used > 0 ? ", " : "", item);
}

static const struct unit *
units_of(const struct rdmsg_option *option)
{
	if (option->type == RDMSG_OPTION_TIME)
		return time_units;
	return option->type == RDMSG_OPTION_SIZE ? size_units : number_units;
}

static bool
may_be_auto(const struct rdmsg_option *option)
{
	return strcmp(option->default_value, "auto") == 0;
}

static uint64_t
unit_scale(const struct unit *unit, const char *text)
{
	for (; unit->scale != 0; unit++)
		for (int i = 0; i < MAX_SPELLINGS && unit->spellings[i] != NULL; i++)
			if (strcasecmp(text, unit->spellings[i]) == 0)
				return unit->scale;
	return 0;
}

/* Done in integers, since strtod() rounds and follows the locale. */
static bool
parse_quantity(const char *text, const struct unit *units, uint64_t *value)
{
	bool hex = strncasecmp(text, "0x", 2) == 0;
	uint64_t whole = 0, fraction = 0, divisor = 1, scale;
	unsigned __int128 total;
	const char *at = text;

	if (isdigit((unsigned char)at[0])) {
		char *end;

		errno = 0;
		whole = strtoull(text, &end, hex ? 16 : 10);
		if (errno != 0)
			return false;
		at = end;
	} else if (at[0] != '.' || !isdigit((unsigned char)at[1])) {
		return false;
	}
	if (*at == '.' && !hex) {
		for (at++; isdigit((unsigned char)*at); at++) {
			if (divisor > UINT64_MAX / 10)
				continue;
			fraction = fraction * 10 + (*at - '0');
			divisor *= 10;
		}
	}
	while (isspace((unsigned char)*at))
		at++;
	scale = unit_scale(units, at);
	total = (unsigned __int128)whole * scale + (unsigned __int128)fraction * scale / divisor;
	*value = (uint64_t)total;
	return scale != 0 && total <= UINT64_MAX && (scale > 1 || fraction == 0);
}

static void
format_quantity(const struct rdmsg_option *option, uint64_t value, char *text, size_t size)
{
	const struct unit *unit = units_of(option);

	if (value == 0 || option->type == RDMSG_OPTION_NUMBER) {
		snprintf(text, size, "%" PRIu64, value);
		return;
	}
	while (value % unit->scale != 0)
		unit++;
	snprintf(text, size, "%" PRIu64 "%s", value / unit->scale, unit->spellings[0]);
}

static bool
parse_word(const char *text, const char *const *words, uint64_t *index)
{
	for (*index = 0; words[*index] != NULL; (*index)++)
		if (rdmsg_word_matches(text, words[*index]))
			return true;
	return false;
}

int
rdmsg_switch_parse(const char *text)
{
	uint64_t index;

	return parse_word(text, switch_words, &index) ? (int)(index % 2) : -1;
}

/* A choice that is a size or a switch can be typed as any other size or switch can. */
static bool
parse_choice(const char *text, const char *const *choices, uint64_t *index)
{
	int on = rdmsg_switch_parse(text);
	uint64_t typed, listed;

	if (parse_word(text, choices, index) ||
	    (on >= 0 && parse_word(switch_words[on], choices, index)))
		return true;
	if (!parse_quantity(text, size_units, &typed))
		return false;
	for (*index = 0; choices[*index] != NULL; (*index)++)
		if (parse_quantity(choices[*index], size_units, &listed) && listed == typed)
			return true;
	return false;
}

static bool
parse_value(const struct rdmsg_option *option, const char *typed, uint64_t *value)
{
	char copy[RDMSG_OPTION_TEXT_SIZE];
	const char *text;

	if (rte_strscpy(copy, typed, sizeof(copy)) < 0)
		return false;
	text = rdmsg_trim(copy);
	if (option->type == RDMSG_OPTION_CHOICE)
		return parse_choice(text, option->choices, value);
	if (option->type == RDMSG_OPTION_SWITCH) {
		bool known = parse_word(text, switch_words, value);

		*value %= 2;
		return known;
	}
	if (may_be_auto(option) && strcasecmp(text, "auto") == 0) {
		*value = RDMSG_OPTION_AUTO;
		return true;
	}
	if (option->min == 0 && strcasecmp(text, "off") == 0)
		text = "0";
	return parse_quantity(text, units_of(option), value) && *value >= option->min &&
	       *value <= option->max;
}

int
rdmsg_option_parse(const struct rdmsg_option *option, const char *text, void *values)
{
	char *place = (char *)values + option->offset;
	char range[160];
	uint64_t value = 0;

	if (text == NULL &&
	    (option->type == RDMSG_OPTION_SWITCH ||
	     (option->type == RDMSG_OPTION_CHOICE && parse_word("on", option->choices, &value))))
		text = "on";
	if (text != NULL && option->type == RDMSG_OPTION_TEXT) {
		if (strlen(text) < RDMSG_OPTION_TEXT_SIZE) {
			memcpy(place, text, strlen(text) + 1);
			return 0;
		}
	} else if (text != NULL && parse_value(option, text, &value)) {
		memcpy(place, &value, sizeof(value));
		return 0;
	}
	rdmsg_option_format_range(option, range, sizeof(range));
	if (text == NULL || text[0] == '\0')
		return rdmsg_fail(EINVAL, "Option '%s' needs a value: give %s.", option->name,
				  range);
	return rdmsg_fail(EINVAL, "Option '%s' cannot be '%.80s': give %s.", option->name, text,
			  range);
}

void
rdmsg_option_format(const struct rdmsg_option *option, const void *values, char *text, size_t size)
{
	const char *place = (const char *)values + option->offset;
	uint64_t value;

	if (option->type == RDMSG_OPTION_TEXT) {
		snprintf(text, size, "%s", place);
		return;
	}
	memcpy(&value, place, sizeof(value));
	if (option->type == RDMSG_OPTION_SWITCH)
		snprintf(text, size, "%s", switch_words[value]);
	else if (option->type == RDMSG_OPTION_CHOICE)
		snprintf(text, size, "%s", option->choices[value]);
	else if (value == RDMSG_OPTION_AUTO && may_be_auto(option))
		snprintf(text, size, "auto");
	else
		format_quantity(option, value, text, size);
}

void
rdmsg_option_format_range(const struct rdmsg_option *option, char *text, size_t size)
{
	char min[32], max[32], choices[160] = "";

	switch (option->type) {
	case RDMSG_OPTION_SWITCH:
		snprintf(text, size, "on or off");
		break;
	case RDMSG_OPTION_TEXT:
		snprintf(text, size, "text of up to %d characters", RDMSG_OPTION_TEXT_SIZE - 1);
		break;
	case RDMSG_OPTION_CHOICE:
		for (const char *const *choice = option->choices; *choice != NULL; choice++)
			rdmsg_list_append(choices, sizeof(choices), *choice);
		snprintf(text, size, "one of %s", choices);
		break;
	default:
		format_quantity(option, option->min, min, sizeof(min));
		format_quantity(option, option->max, max, sizeof(max));
		snprintf(text, size, "%s to %s%s", min, max,
			 may_be_auto(option) ? ", or auto" : "");
		break;
	}
}
