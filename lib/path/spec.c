/* SPDX-License-Identifier: BSD-3-Clause */
/* Parses a device string, and opens the drivers that it names. */
#include <errno.h>
#include <string.h>

#include <rte_kvargs.h>

#include "path/spec.h"

const struct rdmsg_option *
rdmsg_spec_find(const struct rdmsg_spec *spec, const char *name, unsigned int *part)
{
	for (*part = 0; *part < spec->count; (*part)++) {
		const struct rdmsg_option_table *table = spec->parts[*part].table;

		for (unsigned int i = 0; i < table->count; i++)
			if (rdmsg_word_matches(name, table->rows[i].name))
				return &table->rows[i];
	}
	return NULL;
}

static uint64_t
row_bit(const struct rdmsg_spec_part *part, const struct rdmsg_option *option)
{
	return UINT64_C(1) << (option - part->table->rows);
}

bool
rdmsg_spec_is_given(const struct rdmsg_spec *spec, const char *name)
{
	unsigned int part;
	const struct rdmsg_option *option = rdmsg_spec_find(spec, name, &part);

	return option != NULL && (spec->parts[part].given & row_bit(&spec->parts[part], option));
}

static int
set_defaults(const struct rdmsg_option_table *table, void *values)
{
	int rc = 0;

	for (unsigned int i = 0; rc == 0 && i < table->count; i++)
		rc = rdmsg_option_parse(&table->rows[i], table->rows[i].default_value, values);
	return rc;
}

static int
add_part(struct rdmsg_spec *spec, const struct rdmsg_driver *driver,
	 const struct rdmsg_option_table *table, void *values)
{
	RDMSG_ASSERT(spec->count < RDMSG_SPEC_MAX_PARTS && table->count <= 64);
	if (driver != NULL)
		values = calloc(1, table->values_size + 1);
	if (values == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for the options: free some.");
	spec->parts[spec->count++] = (struct rdmsg_spec_part){
		.driver = driver,
		.table = table,
		.values = values,
		.active = driver == NULL || driver->wrap == NULL,
	};
	return driver != NULL ? set_defaults(table, values) : 0;
}

static int
fail_unknown_driver(const char *name)
{
	const struct rdmsg_driver *driver = rdmsg_driver_find(name);
	char known[128] = "auto";

	if (driver != NULL)
		return rdmsg_fail(EINVAL,
				  "The %s driver only wraps another: name that one first, and add "
				  "options such as '%s'.",
				  driver->name, driver->options.rows[0].name);
	for (driver = rdmsg_drivers(); driver != NULL; driver = driver->next)
		if (driver->open != NULL)
			rdmsg_list_append(known, sizeof(known), driver->name);
	return rdmsg_fail(EINVAL,
			  "There is no driver '%.40s': start the device string with one of %s.",
			  name, known);
}

static int
fail_unknown_option(const struct rdmsg_spec *specs, unsigned int count, const char *key)
{
	const struct rdmsg_driver *driver = rdmsg_driver_find(key);
	char known[400] = "";

	if (driver != NULL && driver->open != NULL)
		return rdmsg_fail(
			EINVAL,
			"'%s' is a driver, and no option: put a plus sign before it, as in "
			"shm+tcp.",
			driver->name);
	for (const struct rdmsg_spec *spec = specs; spec < specs + count; spec++) {
		for (unsigned int i = 0; i < spec->count; i++) {
			const struct rdmsg_spec_part *part = &spec->parts[i];
			bool is_listed = part->active && (spec == specs || i == 0);

			for (unsigned int row = 0; is_listed && row < part->table->count; row++) {
				const char *name = part->table->rows[row].name;
				unsigned int other;

				if (spec == specs || rdmsg_spec_find(specs, name, &other) == NULL)
					rdmsg_list_append(known, sizeof(known), name);
			}
		}
	}
	return rdmsg_fail(EINVAL, "There is no option '%.40s' for %s: use one of %s.", key,
			  count == 1 ? specs->name : "auto", known);
}

static int
apply_pair(struct rdmsg_spec *specs, unsigned int count, const struct rte_kvargs_pair *pair)
{
	const char *key = rdmsg_trim(pair->key);
	const char *value = pair->value != NULL ? rdmsg_trim(pair->value) : NULL;
	bool is_known = key[0] == '\0' && value == NULL;
	int rc = 0;

	for (struct rdmsg_spec *spec = specs; rc == 0 && spec < specs + count; spec++) {
		unsigned int part;
		const struct rdmsg_option *option = rdmsg_spec_find(spec, key, &part);

		if (option == NULL)
			continue;
		is_known = spec->parts[part].active = true;
		spec->parts[part].given |= row_bit(&spec->parts[part], option);
		rc = rdmsg_option_parse(option, value, spec->parts[part].values);
	}
	return is_known ? rc : fail_unknown_option(specs, count, key);
}

/* rte_kvargs would read past a list that is not closed, and would take a=b=c as b=c. */
static bool
is_plain_pairs(const char *text)
{
	for (const char *at = strchr(text, '='); at != NULL; at = strchr(at + 1, '='))
		if (at[1 + strcspn(at + 1, ",=")] == '=')
			return false;
	return strchr(text, '[') == NULL;
}

int
rdmsg_spec_apply(struct rdmsg_spec *specs, unsigned int count, const char *text)
{
	struct rte_kvargs *pairs;
	int rc = 0;

	if (text == NULL)
		return 0;
	pairs = is_plain_pairs(text) ? rte_kvargs_parse(text, NULL) : NULL;
	if (pairs == NULL)
		return rdmsg_fail(
			EINVAL,
			"The options '%.80s' cannot be read: write up to %d of key=value, "
			"with commas between and no brackets.",
			text, RTE_KVARGS_MAX);
	for (unsigned int i = 0; rc == 0 && i < pairs->count; i++)
		rc = apply_pair(specs, count, &pairs->pairs[i]);
	rte_kvargs_free(pairs);
	return rc;
}

int
rdmsg_spec_begin(struct rdmsg_spec *spec, const char *name,
		 const struct rdmsg_option_table *own_table, void *own_values)
{
	const struct rdmsg_driver *driver = rdmsg_driver_find(name);
	int rc;

	spec->count = 0;
	if (driver == NULL || driver->open == NULL)
		return fail_unknown_driver(name);
	spec->name = driver->name;
	rc = add_part(spec, driver, &driver->options, NULL);
	if (rc == 0 && own_table != NULL)
		rc = add_part(spec, NULL, own_table, own_values);
	for (driver = rdmsg_drivers(); rc == 0 && driver != NULL; driver = driver->next)
		if (driver->wrap != NULL)
			rc = add_part(spec, driver, &driver->options, NULL);
	return rc;
}

int
rdmsg_table_parse(const struct rdmsg_option_table *table, const char *name, const char *text,
		  void *values)
{
	struct rdmsg_spec spec = {.name = name};
	int rc = add_part(&spec, NULL, table, values);

	if (rc == 0)
		rc = set_defaults(table, values);
	return rc == 0 ? rdmsg_spec_apply(&spec, 1, text) : rc;
}

int
rdmsg_spec_validate(const struct rdmsg_spec *spec)
{
	int rc = 0;

	for (unsigned int i = 0; rc == 0 && i < spec->count; i++) {
		const struct rdmsg_spec_part *part = &spec->parts[i];

		if (!part->active)
			continue;
		if (part->table->check != NULL)
			rc = part->table->check(part->values);
		if (rc == 0 && part->driver != NULL && part->driver->check_inner != NULL)
			rc = part->driver->check_inner(part->values, spec->parts[0].driver);
	}
	return rc;
}

int
rdmsg_spec_open(const struct rdmsg_spec *spec, const struct rdmsg_dev_env *env,
		struct rdmsg_dev **dev)
{
	int rc = rdmsg_spec_validate(spec);

	if (rc == 0)
		rc = spec->parts[0].driver->open(spec->parts[0].values, env, dev);
	for (unsigned int i = 1; rc == 0 && i < spec->count; i++) {
		const struct rdmsg_spec_part *part = &spec->parts[i];

		if (part->driver == NULL || !part->active)
			continue;
		rc = part->driver->wrap(part->values, *dev);
		if (rc < 0)
			(*dev)->ops->close(*dev);
	}
	return rc;
}

void
rdmsg_spec_free(struct rdmsg_spec *spec)
{
	for (unsigned int i = 0; i < spec->count; i++)
		if (spec->parts[i].driver != NULL)
			free(spec->parts[i].values);
	spec->count = 0;
}
