/* SPDX-License-Identifier: BSD-3-Clause */
/* Device strings, against a driver and a wrapper that exist only here. */
#include <errno.h>

#include "kit/cases.h"
#include "kit/spec.h"

struct toy_options {
	uint64_t ring_size;
	uint64_t eager;
	char device[RDMSG_OPTION_TEXT_SIZE];
};

static const struct rdmsg_option toy_rows[] = {
	{"ring_size", RDMSG_OPTION_SIZE, offsetof(struct toy_options, ring_size), "4k", 1, 1 << 20},
	{"eager", RDMSG_OPTION_SWITCH, offsetof(struct toy_options, eager), "off"},
	{"dev", RDMSG_OPTION_TEXT, offsetof(struct toy_options, device), ""},
};
static const struct rdmsg_option wrapper_row = {"wrap_fails", RDMSG_OPTION_SWITCH, 0, "off"};
static const struct rdmsg_option own_row = {"patience", RDMSG_OPTION_TIME, 0, "2s", 1, UINT64_MAX};
static const struct rdmsg_option_table own_table = {&own_row, 1, sizeof(uint64_t)};

static unsigned int closes;

static void
toy_close(struct rdmsg_dev *dev __rte_unused)
{
	closes++;
}

static const struct rdmsg_dev_ops toy_ops = {.close = toy_close};
static struct rdmsg_dev toy_dev;
static const struct rdmsg_dev_ops wrapper_ops = {.close = toy_close};

static int
toy_open(const void *options __rte_unused, const struct rdmsg_dev_env *env __rte_unused,
	 struct rdmsg_dev **dev)
{
	toy_dev.ops = &toy_ops;
	*dev = &toy_dev;
	return 0;
}

static int
wrapper_wrap(const void *options, struct rdmsg_dev *dev)
{
	assert_ptr_equal(dev, &toy_dev);
	dev->ops = &wrapper_ops;
	return *(const uint64_t *)options ? -EIO : 0;
}

static struct rdmsg_driver toy = {
	.name = "toy",
	.options = {toy_rows, RTE_DIM(toy_rows), sizeof(struct toy_options)},
	.open = toy_open,
};
RDMSG_DRIVER_REGISTER(toy)

static struct rdmsg_driver wrapper = {
	.name = "around",
	.options = {&wrapper_row, 1, sizeof(uint64_t)},
	.wrap = wrapper_wrap,
};
RDMSG_DRIVER_REGISTER(wrapper)

CASE(strings_are_read_as_typed)
{
	static const struct {
		const char *typed;
		struct toy_options options;
		uint64_t patience_seconds;
	} rows[] = {
		{"toy", {4096, 0, ""}, 2},
		{" TOY ,", {4096, 0, ""}, 2},
		{"toy,ring_size=1k,patience=3,dev=Mlx5_0", {1024, 0, "Mlx5_0"}, 3},
		{"toy, Ring-Size = 2 KiB , dev = a b ,eager", {2048, 1, "a b"}, 2},
		{"toy,,eager, ,patience=1min,", {4096, 1, ""}, 60},
		{"toy,ring_size=1,eager,ring_size=2,eager=no", {2, 0, ""}, 2},
	};

	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		const struct toy_options *options;
		struct rdmsg_spec spec;
		uint64_t patience = 0;

		if (test_spec_parse(&spec, rows[i].typed, &own_table, &patience) != 0)
			fail_msg("%s", rdmsg_error_text());
		options = spec.parts[0].values;
		assert_ptr_equal(spec.parts[0].driver, &toy);
		assert_int_equal(options->ring_size, rows[i].options.ring_size);
		assert_int_equal(options->eager, rows[i].options.eager);
		assert_string_equal(options->device, rows[i].options.device);
		assert_int_equal(patience, rows[i].patience_seconds * RDMSG_SECOND);
		rdmsg_spec_free(&spec);
	}
}

static void
assert_refused(const char *typed, const char *cause, const char *remedy)
{
	struct rdmsg_spec spec;
	uint64_t patience;

	assert_int_equal(test_spec_parse(&spec, typed, &own_table, &patience), -EINVAL);
	assert_int_equal(spec.count, 0);
	assert_contains(rdmsg_error_text(), cause);
	assert_contains(rdmsg_error_text(), remedy);
}

CASE(a_wrong_string_names_cause_and_remedy)
{
	char long_text[2000] = "toy";

	assert_refused("", "no driver ''", "toy");
	assert_refused("tyo,eager", "no driver 'tyo'", "toy");
	assert_null(strstr(rdmsg_error_text(), wrapper.name));
	assert_refused("ring_size=4k", "no driver 'ring_size=4k'", "start the device string");
	assert_refused("around", "only wraps another", "wrap_fails");
	assert_refused("toy,ring=1", "no option 'ring' for toy", "ring_size, eager, dev, patience");
	assert_refused("toy,ring_sizes=1", "no option 'ring_sizes'", "ring_size");
	assert_refused("toy,=1", "no option ''", "ring_size");
	assert_refused("toy,ring_size", "needs a value", "1 to 1MiB");
	assert_refused("toy,ring_size=", "needs a value", "1 to 1MiB");
	assert_refused("toy,ring_size=2M", "cannot be '2M'", "1 to 1MiB");
	assert_refused("toy,dev=a eager=on", "cannot be read", "commas between");
	assert_refused("toy,dev=[a", "cannot be read", "no brackets");
	assert_refused("toy,\033[2J", "'?[2J'", "key=value");

	for (size_t at = 3; at < 3 + 6 * 40; at += 6)
		memcpy(long_text + at, ",eager", sizeof(",eager"));
	assert_refused(long_text, "cannot be read", "up to 32");
	memset(long_text, 'x', sizeof(long_text) - 1);
	assert_refused(long_text, "too long", "under 1024");
}

static int
parse_and_open(const char *typed, struct rdmsg_dev **dev)
{
	const struct rdmsg_dev_env env = {0};
	struct rdmsg_spec spec;
	int rc;

	assert_int_equal(test_spec_parse(&spec, typed, NULL, NULL), 0);
	rc = rdmsg_spec_open(&spec, &env, dev);
	rdmsg_spec_free(&spec);
	return rc;
}

CASE(a_wrapper_is_used_only_if_an_option_asks)
{
	struct rdmsg_dev *dev = NULL;

	assert_int_equal(parse_and_open("toy,eager", &dev), 0);
	assert_ptr_equal(dev->ops, &toy_ops);
	assert_int_equal(parse_and_open("toy,wrap_fails=off", &dev), 0);
	assert_ptr_equal(dev->ops, &wrapper_ops);
	assert_int_equal(closes, 0);
	assert_int_equal(parse_and_open("toy,wrap_fails", &dev), -EIO);
	assert_int_equal(closes, 1);
}

CASE(every_driver_has_help_and_defaults_that_parse)
{
	for (const struct rdmsg_driver *driver = rdmsg_drivers(); driver; driver = driver->next) {
		struct rdmsg_spec spec;

		if (driver->next != NULL)
			assert_true(strcmp(driver->name, driver->next->name) < 0);
		if (driver == &toy || driver->open == NULL)
			continue;
		assert_int_equal(test_spec_parse(&spec, driver->name, NULL, NULL), 0);
		for (unsigned int i = 0; i < driver->options.count; i++) {
			const struct rdmsg_option *option = &driver->options.rows[i];
			unsigned int part;

			assert_ptr_equal(rdmsg_spec_find(&spec, option->name, &part), option);
			assert_true(strlen(option->help) > 0);
		}
		rdmsg_spec_free(&spec);
	}
}

int
main(void)
{
	return cases_run("spec", NULL, NULL, NULL);
}
