/* SPDX-License-Identifier: BSD-3-Clause */
/* Splits a device string into its devices, and finds those that it leaves open. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <rte_string_fns.h>

#include "path/spec_list.h"

static const char *const auto_drivers[] = {"shm", "verbs", "tcp"};

void
rdmsg_spec_list_free(struct rdmsg_spec_list *list)
{
	while (list->count > 0)
		rdmsg_spec_free(&list->specs[--list->count]);
}

static bool
starts_with_driver(const char *text)
{
	char word[RDMSG_DEV_NAME_SIZE];
	const char *name;

	snprintf(word, sizeof(word), "%.*s", (int)strcspn(text, ",+"), text);
	name = rdmsg_trim(word);
	return rdmsg_driver_find(name) != NULL || rdmsg_word_matches(name, "auto");
}

/* As strsep(). A value may have a plus sign of its own, so after one only a driver's name counts.
 */
static char *
next_device(char **rest)
{
	char *start = *rest, *plus = strchr(start, '+');
	const char *options = start + strcspn(start, ",");

	while (plus != NULL && plus > options && !starts_with_driver(plus + 1))
		plus = strchr(plus + 1, '+');
	*rest = plus != NULL ? plus + 1 : NULL;
	if (plus != NULL)
		*plus = '\0';
	return start;
}

static int
add(struct rdmsg_spec_list *list, const char *driver, const struct rdmsg_option_table *own_table,
    void *own_values)
{
	if (list->count == RDMSG_MAX_DEVICES)
		return rdmsg_fail(EINVAL, "That is too many devices for one engine: name up to %d.",
				  RDMSG_MAX_DEVICES);
	return rdmsg_spec_begin(&list->specs[list->count++], driver, own_table, own_values);
}

/* Empty if the driver has no such option. */
static const char *
value_of(const struct rdmsg_spec *spec, const char *key, char value[RDMSG_OPTION_TEXT_SIZE])
{
	unsigned int part;
	const struct rdmsg_option *option = rdmsg_spec_find(spec, key, &part);

	value[0] = '\0';
	if (option != NULL)
		rdmsg_option_format(option, spec->parts[part].values, value,
				    RDMSG_OPTION_TEXT_SIZE);
	return value;
}

static bool
agree_on(const struct rdmsg_spec *a, const struct rdmsg_spec *b, const char *key)
{
	char first[RDMSG_OPTION_TEXT_SIZE], second[RDMSG_OPTION_TEXT_SIZE];

	return strcmp(value_of(a, key, first), value_of(b, key, second)) == 0;
}

static bool
is_same_device(const struct rdmsg_spec *a, const struct rdmsg_spec *b)
{
	const struct rdmsg_driver *driver = rdmsg_spec_driver(a);
	char value[RDMSG_OPTION_TEXT_SIZE];
	unsigned int part;

	if (rdmsg_spec_find(a, "dev", &part) != NULL && rdmsg_spec_find(b, "dev", &part) != NULL)
		return agree_on(a, b, "dev") && agree_on(a, b, "port");
	if (driver != rdmsg_spec_driver(b))
		return false;
	if (value_of(a, "port", value)[0] != '\0')
		return agree_on(a, b, "port");
	return driver->rank != RDMSG_RANK_RDMA ||
	       memcmp(a->parts[0].values, b->parts[0].values, driver->options.values_size) == 0;
}

static int
check_distinct(const struct rdmsg_spec_list *list)
{
	char dev[RDMSG_OPTION_TEXT_SIZE];

	for (const struct rdmsg_spec *a = list->specs; a < list->specs + list->count; a++)
		for (const struct rdmsg_spec *b = list->specs; b < a; b++)
			if (is_same_device(a, b))
				return rdmsg_fail(
					EINVAL,
					"The device %.60s is named twice: leave one out, and "
					"give the other all of its options.",
					value_of(a, "dev", dev)[0] != '\0' ? dev : a->name);
	return 0;
}

static void
sort_by_rank(struct rdmsg_spec_list *list)
{
	for (unsigned int i = 1; i < list->count; i++) {
		struct rdmsg_spec moved = list->specs[i];
		unsigned int at = i;

		for (; at > 0 && rdmsg_spec_driver(&list->specs[at - 1])->rank >
					 rdmsg_spec_driver(&moved)->rank;
		     at--)
			list->specs[at] = list->specs[at - 1];
		list->specs[at] = moved;
	}
}

static void
write_name(struct rdmsg_spec_list *list)
{
	for (unsigned int i = 0; i < list->count; i++) {
		if (i > 0)
			rte_strlcat(list->name, "+", sizeof(list->name));
		rte_strlcat(list->name, list->specs[i].name, sizeof(list->name));
	}
	if (list->is_auto)
		rte_strlcpy(list->name, "auto", sizeof(list->name));
}

/* Says so if an option that the last device lacks is an earlier one's. */
static int
explain_misplaced(const struct rdmsg_spec_list *list, char *pairs, int rc)
{
	const struct rdmsg_spec *last = &list->specs[list->count - 1];
	unsigned int part;

	while (pairs != NULL) {
		char *pair = strsep(&pairs, ",");
		const char *key = rdmsg_trim(strsep(&pair, "="));

		for (const struct rdmsg_spec *spec = list->specs; spec < last; spec++)
			if (rdmsg_spec_find(last, key, &part) == NULL &&
			    rdmsg_spec_find(spec, key, &part) != NULL)
				return rdmsg_fail(
					EINVAL,
					"There is no option '%.40s' for %s: put it after %s, "
					"before the plus sign.",
					key, last->name, spec->name);
	}
	return rc;
}

static int
add_typed(struct rdmsg_spec_list *list, char *rest, const struct rdmsg_option_table *own_table,
	  void *own_values)
{
	int rc = 0;

	while (rc == 0 && rest != NULL) {
		char *pairs = next_device(&rest);
		const char *name = rdmsg_trim(strsep(&pairs, ","));
		unsigned int first = list->count;

		list->is_auto = rdmsg_word_matches(name, "auto");
		if (list->is_auto && (first > 0 || rest != NULL))
			return rdmsg_fail(EINVAL, "'auto' is every device already: give it alone, "
						  "or name each, as in shm+verbs+tcp.");
		if (!list->is_auto)
			rc = add(list, name, own_table, own_values);
		for (size_t i = 0; rc == 0 && list->is_auto && i < RTE_DIM(auto_drivers); i++)
			if (rdmsg_driver_find(auto_drivers[i]) != NULL)
				rc = add(list, auto_drivers[i], own_table, own_values);
		if (rc != 0)
			break;
		rc = rdmsg_spec_apply(&list->specs[first], list->count - first, pairs);
		if (rc != 0 && first > 0 && pairs != NULL)
			rc = explain_misplaced(list, pairs, rc);
	}
	return rc;
}

int
rdmsg_spec_list_parse(struct rdmsg_spec_list *list, const char *text,
		      const struct rdmsg_option_table *own_table, void *own_values)
{
	char copy[RDMSG_SPEC_MAX_SIZE];
	int rc = rdmsg_table_parse(own_table, "", NULL, own_values);

	*list = (struct rdmsg_spec_list){0};
	if (rte_strscpy(copy, text, sizeof(copy)) < 0)
		return rdmsg_fail(EINVAL,
				  "The device string is too long: keep it under %d characters.",
				  RDMSG_SPEC_MAX_SIZE);
	if (rc == 0)
		rc = add_typed(list, copy, own_table, own_values);
	if (rc == 0)
		rc = check_distinct(list);
	if (rc < 0) {
		rdmsg_spec_list_free(list);
		return rc;
	}
	sort_by_rank(list);
	write_name(list);
	return 0;
}

/* With `dev` NULL, just as it is. */
static int
add_copy(struct rdmsg_spec_list *list, const struct rdmsg_spec *from, const char *dev)
{
	struct rdmsg_spec *copy = &list->specs[list->count];
	int rc = add(list, from->name, from->parts[1].table, from->parts[1].values);
	const struct rdmsg_option *option;
	unsigned int part;

	for (part = 0; rc == 0 && part < from->count; part++) {
		copy->parts[part].active = from->parts[part].active;
		memmove(copy->parts[part].values, from->parts[part].values,
			from->parts[part].table->values_size);
	}
	if (rc != 0 || dev == NULL)
		return rc;
	list->optional |= RTE_BIT32(list->count - 1);
	option = rdmsg_spec_find(copy, "dev", &part);
	return rdmsg_option_parse(option, dev, copy->parts[part].values);
}

int
rdmsg_spec_list_expand(struct rdmsg_spec_list *list, const struct rdmsg_spec_list *typed)
{
	int rc = 0;

	*list = (struct rdmsg_spec_list){0};
	for (unsigned int i = 0; rc == 0 && i < typed->count; i++) {
		const struct rdmsg_spec *spec = &typed->specs[i];
		const struct rdmsg_driver *driver = rdmsg_spec_driver(spec);
		unsigned int room = RDMSG_MAX_DEVICES - list->count - (typed->count - 1 - i);
		char names[RDMSG_MAX_DEVICES][RDMSG_DEV_NAME_SIZE];
		int found = driver->list != NULL ? driver->list(spec->parts[0].values, names, room,
								typed->is_auto)
						 : -1;

		/* If there is none, opening it says why. */
		if (found < 0 || (found == 0 && !typed->is_auto))
			rc = add_copy(list, spec, NULL);
		for (int n = 0; rc == 0 && n < RTE_MIN(found, (int)room); n++)
			rc = add_copy(list, spec, names[n]);
	}
	return rc == 0 ? check_distinct(list) : rc;
}
