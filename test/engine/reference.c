/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints doc/reference.md from what the library says of itself. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdmsg_pkt.h>

static void
print_option(const struct rdmsg_option_info *info)
{
	printf("| `%s` | %s | %s | %s |\n", info->name, info->default_value, info->range,
	       info->help);
}

static void
print_options(const char *driver)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};

	printf("| Option | Default | Takes | Meaning |\n|---|---|---|---|\n");
	for (unsigned int i = 0; rdmsg_option_describe(NULL, i, &info) == 0; i++)
		if (strcmp(info.driver != NULL ? info.driver : "", driver) == 0)
			print_option(&info);
}

static void
print_reasons(void)
{
	printf("\n## Close reasons\n\n"
	       "A closed event carries `RDMSG_REASON_` and one of these names, in capitals.\n\n"
	       "| Reason | Cause and remedy |\n|---|---|\n");
	for (unsigned int i = 1; strcmp(rdmsg_reason_name(i), rdmsg_reason_name(0)) != 0; i++)
		printf("| `%s` | %s |\n", rdmsg_reason_name(i), rdmsg_reason_text(i));
}

static void
print_counters(void)
{
	const char *name, *help;

	printf("\n## Counters\n\n"
	       "Every worker keeps these, and any thread can read them with "
	       "`rdmsg_counter_read()`. Those that\nsay \"now\" are gauges. A driver may add its "
	       "own, which `rdmsg_counter_describe()` lists.\n\n"
	       "| Counter | Meaning |\n|---|---|\n");
	for (unsigned int i = 0; (name = rdmsg_counter_describe(NULL, i, &help)) != NULL; i++)
		printf("| `%s` | %s |\n", name, help);
}

static void
print_packet_links(void)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};
	const char *name, *help;

	printf("\n## Packet links\n\n| Option | Default | Takes | Meaning |\n|---|---|---|---|\n");
	for (unsigned int i = 0; rdmsg_pkt_option_describe(NULL, i, &info) == 0; i++)
		print_option(&info);
	printf("\n| Counter | Meaning |\n|---|---|\n");
	for (unsigned int i = 0; (name = rdmsg_pkt_counter_describe(i, &help)) != NULL; i++)
		printf("| `%s` | %s |\n", name, help);
}

int
main(void)
{
	const char *driver, *summary;

	printf("# Reference\n\n"
	       "These tables come from the library itself. `ninja -C build update-reference` "
	       "rewrites this page.\n\n"
	       "## Options\n\n"
	       "A device string is a driver's name and then `key=value` pairs, such as "
	       "`shm,window=64,timeout=3s`.\nA plus sign, or `auto`, gives [several "
	       "devices](devices.md). A later key overrides an earlier one. Sizes take "
	       "binary units (`4k`, `16MiB`), and times take\n`us`, `ms`, `s`, `min` or `h`.\n\n"
	       "### Every driver\n\n");
	print_options("");
	for (unsigned int i = 0; (driver = rdmsg_driver_describe(i, &summary)) != NULL; i++) {
		printf("\n### `%s`\n\n%s\n\n", driver, summary);
		print_options(driver);
	}
	print_reasons();
	print_counters();
	print_packet_links();
	return EXIT_SUCCESS;
}
