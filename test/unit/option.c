/* SPDX-License-Identifier: BSD-3-Clause */
/* One option's value, as people type it and as it is written back. */
#include <errno.h>
#include <inttypes.h>

#include "kit/cases.h"
#include "util/error.h"
#include "util/option.h"

#define UNTOUCHED UINT64_C(0x5a5a5a5a5a5a5a5a)

static const char *const colours[] = {"red", "green", NULL};

static const struct rdmsg_option depth = {"depth", RDMSG_OPTION_NUMBER, 0, "8", 2, 1 << 20};
static const struct rdmsg_option seed = {"seed", RDMSG_OPTION_NUMBER, 0, "0", 0, UINT64_MAX};
static const struct rdmsg_option size = {"size", RDMSG_OPTION_SIZE, 0, "auto", 0, 4ULL << 30};
static const struct rdmsg_option wait = {
	"wait", RDMSG_OPTION_TIME, 0, "1s", RDMSG_MICROSECOND, 7200 * RDMSG_SECOND,
};
static const struct rdmsg_option fast = {"fast", RDMSG_OPTION_SWITCH, 0, "off"};
static const struct rdmsg_option colour = {"colour", RDMSG_OPTION_CHOICE, 0, "red",
					   .choices = colours};
static const char *const mtus[] = {"auto", "1024", "4096", NULL};
static const struct rdmsg_option mtu = {"mtu", RDMSG_OPTION_CHOICE, 0, "auto", .choices = mtus};
static const char *const modes[] = {"auto", "on", "off", "now_and_then", NULL};
static const struct rdmsg_option mode = {"mode", RDMSG_OPTION_CHOICE, 0, "auto", .choices = modes};
static const struct rdmsg_option label = {"label", RDMSG_OPTION_TEXT, 0, ""};

CASE(values_are_read_as_typed_and_written_back)
{
	static const struct {
		const struct rdmsg_option *option;
		const char *typed;
		uint64_t value;
		const char *written;
	} rows[] = {
		{&depth, "2", 2, "2"},
		{&depth, "010", 10, "10"},
		{&depth, "0X1f", 31, "31"},
		{&depth, "4K", 4096, "4096"},
		{&depth, "1m", 1 << 20, "1048576"},
		{&depth, "16.0", 16, "16"},
		{&depth, " 16\t", 16, "16"},
		{&seed, "18446744073709551615", UINT64_MAX, "18446744073709551615"},
		{&size, "0", 0, "0"},
		{&size, "Off", 0, "0"},
		{&size, "1025 bytes", 1025, "1025"},
		{&size, "1 byte", 1, "1"},
		{&size, "4096", 4096, "4KiB"},
		{&size, "4kib", 4096, "4KiB"},
		{&size, "4 KB", 4096, "4KiB"},
		{&size, "4Ki", 4096, "4KiB"},
		{&size, ".5k", 512, "512"},
		{&size, "1.5 MB", 3 << 19, "1536KiB"},
		{&size, "4G", 4ULL << 30, "4GiB"},
		{&size, "AUTO", RDMSG_OPTION_AUTO, "auto"},
		{&size, " auto ", RDMSG_OPTION_AUTO, "auto"},
		{&wait, "3", 3 * RDMSG_SECOND, "3s"},
		{&wait, "0.1", 100 * RDMSG_MILLISECOND, "100ms"},
		{&wait, "0.3333333333333333", 333333333, "333333333ns"},
		{&wait, "250 MS", 250 * RDMSG_MILLISECOND, "250ms"},
		{&wait, "10 secs", 10 * RDMSG_SECOND, "10s"},
		{&wait, "1.5min", 90 * RDMSG_SECOND, "90s"},
		{&wait, "5 mins", 300 * RDMSG_SECOND, "5min"},
		{&wait, "2 hours", 7200 * RDMSG_SECOND, "2h"},
		{&wait, "1000ns", RDMSG_MICROSECOND, "1us"},
		{&wait, "7\xc2\xb5s", 7 * RDMSG_MICROSECOND, "7us"},
		{&wait, "7\xce\xbcs", 7 * RDMSG_MICROSECOND, "7us"},
		{&fast, NULL, 1, "on"},
		{&fast, "ON", 1, "on"},
		{&fast, "yes ", 1, "on"},
		{&fast, "True", 1, "on"},
		{&fast, "1", 1, "on"},
		{&fast, "off", 0, "off"},
		{&fast, "No", 0, "off"},
		{&fast, "false", 0, "off"},
		{&fast, "0", 0, "off"},
		{&colour, "red", 0, "red"},
		{&colour, "Green", 1, "green"},
		{&fast, "enabled", 1, "on"},
		{&fast, "Disable", 0, "off"},
		{&depth, "9KiB", 9216, "9216"},
		{&seed, "1G", 1 << 30, "1073741824"},
		{&size, "0.00390625 TiB", 4ULL << 30, "4GiB"},
		{&wait, "0.0625 days", 5400 * RDMSG_SECOND, "90min"},
		{&wait, "5 milliseconds", 5 * RDMSG_MILLISECOND, "5ms"},
		{&mtu, "4k", 2, "4096"},
		{&mtu, "1 KiB", 1, "1024"},
		{&mtu, "0x400", 1, "1024"},
		{&mode, "yes", 1, "on"},
		{&mode, "0", 2, "off"},
		{&mode, NULL, 1, "on"},
		{&mode, "Now-and-then", 3, "now_and_then"},
	};

	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		uint64_t value = UNTOUCHED;
		char written[64];

		if (rdmsg_option_parse(rows[i].option, rows[i].typed, &value) != 0)
			fail_msg("%s", rdmsg_error_text());
		assert_int_equal(value, rows[i].value);
		rdmsg_option_format(rows[i].option, &value, written, sizeof(written));
		assert_string_equal(written, rows[i].written);
	}
}

CASE(a_wrong_value_is_refused_with_the_range)
{
	static const struct {
		const struct rdmsg_option *option;
		const char *range;
		const char *typed[16];
	} rows[] = {
		{&depth,
		 "give 2 to 1048576.",
		 {"1", "1048577", "-4", "2.5", "off", "auto", "4x", "4 4", "k", "0x", "0x1.8",
		  "1e3", "4kk"}},
		/* The last two would wrap around to 0, which is in range. */
		{&size,
		 "give 0 to 4GiB, or auto.",
		 {"4097M", "1.5", "4s", ".", "nan", "18446744073709551616", "17179869184G"}},
		{&wait, "give 1us to 2h.", {"0", "999ns", "121min", "3k", "1.5ns", "-1s", "never"}},
		{&fast, "give on or off.", {"2", "maybe", "o"}},
		{&colour, "give one of red, green.", {"blue", "0", "re"}},
		{&mtu, "give one of auto, 1024, 4096.", {"3k", "1500", "0", "1", "off", "4s"}},
	};

	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		for (const char *const *typed = rows[i].typed; *typed != NULL; typed++) {
			uint64_t value = UNTOUCHED;

			if (rdmsg_option_parse(rows[i].option, *typed, &value) != -EINVAL)
				fail_msg("'%s' was taken as %" PRIu64, *typed, value);
			assert_int_equal(value, UNTOUCHED);
			assert_contains(rdmsg_error_text(), rows[i].option->name);
			assert_contains(rdmsg_error_text(), *typed);
			assert_contains(rdmsg_error_text(), rows[i].range);
		}
	}
}

CASE(a_missing_value_is_asked_for)
{
	uint64_t value;

	assert_int_equal(rdmsg_option_parse(&wait, NULL, &value), -EINVAL);
	assert_string_equal(rdmsg_error_text(), "Option 'wait' needs a value: give 1us to 2h.");
	assert_int_equal(rdmsg_option_parse(&fast, "", &value), -EINVAL);
	assert_string_equal(rdmsg_error_text(), "Option 'fast' needs a value: give on or off.");
}

CASE(any_quantity_survives_a_round_trip)
{
	const struct rdmsg_option *options[] = {&depth, &seed, &size, &wait};
	static const uint64_t steps[] = {1, 1000, 1024, 1 << 20, RDMSG_SECOND, 60 * RDMSG_SECOND};
	uint64_t random = 1;

	for (unsigned int i = 0; i < 10000; i++) {
		const struct rdmsg_option *option = options[i % RTE_DIM(options)];
		uint64_t value = test_random(&random) % option->max, again = UNTOUCHED;
		char written[64];

		value -= value % steps[test_random(&random) % RTE_DIM(steps)];
		value = RTE_MAX(value, option->min);
		rdmsg_option_format(option, &value, written, sizeof(written));
		assert_int_equal(rdmsg_option_parse(option, written, &again), 0);
		assert_int_equal(again, value);
	}
}

CASE(text_is_kept_whole_or_refused)
{
	char typed[RDMSG_OPTION_TEXT_SIZE + 1] = "", value[RDMSG_OPTION_TEXT_SIZE];
	char written[RDMSG_OPTION_TEXT_SIZE];

	memset(typed, 'X', RDMSG_OPTION_TEXT_SIZE - 1);
	assert_int_equal(rdmsg_option_parse(&label, typed, value), 0);
	rdmsg_option_format(&label, value, written, sizeof(written));
	assert_string_equal(written, typed);

	memset(typed, 'y', RDMSG_OPTION_TEXT_SIZE);
	assert_int_equal(rdmsg_option_parse(&label, typed, value), -EINVAL);
	assert_contains(rdmsg_error_text(), "up to 255 characters");
	assert_string_equal(value, written);
	assert_int_equal(rdmsg_option_parse(&label, NULL, value), -EINVAL);
}

CASE(a_list_stops_at_the_end_of_its_buffer)
{
	char list[10] = "";

	rdmsg_list_append(list, sizeof(list), "one");
	rdmsg_list_append(list, sizeof(list), "three");
	rdmsg_list_append(list, sizeof(list), "four");
	assert_string_equal(list, "one, thre");
}

int
main(void)
{
	return cases_run("option", NULL, NULL, NULL);
}
