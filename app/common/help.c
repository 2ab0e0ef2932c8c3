/* SPDX-License-Identifier: BSD-3-Clause */
/* The answers to --help, made from the option tables. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/help.h"
#include "common/process.h"

#define WIDTH 80
#define INDENT 24
#define AUTO_SUMMARY \
	"shm, every active RDMA device and tcp, with the keys of all three. A connection takes " \
	"the first that works, and with resume=on moves among them"

/* Fills lines with the words, starting at a column that the caller has already reached. */
static void
print_wrapped(int indent, const char *text)
{
	for (int column = indent; *(text += strspn(text, " \n")) != '\0';) {
		int length = (int)strcspn(text, " \n");

		if (column > indent && column + 1 + length >= WIDTH)
			column = printf("\n%*s", indent, "") - 1;
		column += printf("%s%.*s", column > indent ? " " : "", length, text);
		text += length;
	}
	putchar('\n');
}

static void
print_entry(const char *term, const char *help)
{
	if (strlen(term) + 4 > INDENT)
		printf("  %s\n%*s", term, INDENT, "");
	else
		printf("  %-*s", INDENT - 2, term);
	print_wrapped(INDENT, help);
}

static void
print_range(const char *range, const char *default_value)
{
	char text[2 * RDMSG_OPTION_TEXT_SIZE];

	snprintf(text, sizeof(text), "(%s%s%s)", range, default_value[0] ? "; default " : "",
		 default_value);
	printf("%*s", INDENT, "");
	print_wrapped(INDENT, text);
}

static void
print_own_option(const struct app_description *app, const struct rdmsg_option *option, bool all)
{
	bool flag = option->type == RDMSG_OPTION_SWITCH;
	char letter[sizeof("-x VALUE, ")] = "", term[64], range[160];

	for (const struct app_letter *at = app->letters; at != NULL && at->letter != '\0'; at++)
		if (strcmp(at->option, option->name) == 0)
			snprintf(letter, sizeof(letter), "-%c%s, ", at->letter,
				 flag ? "" : " VALUE");
	snprintf(term, sizeof(term), "%s--%s%s", letter, option->name, flag ? "" : " VALUE");
	print_entry(term, option->help);
	if (option->type == RDMSG_OPTION_CHOICE ||
	    (all && !flag && option->type != RDMSG_OPTION_TEXT)) {
		rdmsg_option_format_range(option, range, sizeof(range));
		print_range(range, option->default_value);
	}
}

static bool
is_main_option(const struct app_description *app, const char *name)
{
	for (const char *const *at = app->main_options; at != NULL && *at != NULL; at++)
		if (strcmp(*at, name) == 0)
			return true;
	return app->main_options == NULL;
}

static void
print_options(const struct app_description *app, bool all)
{
	char others[1024] = "", term[64];

	printf("\nOptions:\n");
	print_entry("--dev SPEC",
		    app->offline ? "auto, or DRIVER[,key=value...][+...]; shm by default"
				 : "DRIVER[,key=value...][+...]; auto for a PORT, else shm");
	if (!app->offline) {
		print_entry("--listen ADDR",
			    "Wait on HOST:PORT, [IPV6]:PORT, :PORT or an shm name");
		print_entry("--connect ADDR", "Dial a peer; with A,B each is tried in turn");
	}
	for (unsigned int i = 0; app->options != NULL && i < app->options->count; i++) {
		const struct rdmsg_option *option = &app->options->rows[i];

		snprintf(term, sizeof(term), "--%s", option->name);
		if (all || is_main_option(app, option->name))
			print_own_option(app, option, all);
		else
			rdmsg_list_append(others, sizeof(others), term);
	}
	if (all)
		print_entry("--help, --version", "Print one screen of help, or the release");
	if (others[0] != '\0') {
		printf("  Also: ");
		print_wrapped(8, others);
	}
}

static void
print_examples(const char *lines)
{
	printf("\nExamples:\n");
	while (*lines != '\0') {
		int length = (int)strcspn(lines, "\n");

		printf("  %.*s\n", length, lines);
		lines += length + (lines[length] == '\n');
	}
}

static void
list_drivers(char *list, size_t size)
{
	const char *name, *summary;

	list[0] = '\0';
	for (unsigned int i = 0; (name = rdmsg_driver_describe(i, &summary)) != NULL; i++)
		rdmsg_list_append(list, size, name);
}

static void
print_usage(const struct app_description *app, bool all)
{
	char drivers[128], text[256];

	printf("Usage: %s %s%s\n\n", app->name, app->offline ? "" : "[EAL options --] ",
	       app->synopsis);
	print_wrapped(0, app->about);
	if (app->examples != NULL)
		print_examples(app->examples);
	print_options(app, all);

	list_drivers(drivers, sizeof(drivers));
	snprintf(text, sizeof(text), "Those of %s", drivers);
	printf("\nMore help:\n");
	print_entry("--help all", "Every option, with its range and default");
	print_entry("--help keys", "The drivers, and the keys for --dev, such as psk_file");
	print_entry("--help DRIVER", text);
	if (all)
		printf("\n%sExit status: 0 done, 1 failed, 2 bad usage.\n",
		       app->offline ? ""
				    : "Unless EAL options or a PCI port call for them, it needs no "
				      "hugepages.\n");
}

/* NULL stands for the engine. */
static void
print_keys_of(const char *driver)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};

	if (driver != NULL)
		printf("\nKeys for --dev, of %s:\n", driver);
	else
		printf("\nKeys for --dev, of every driver (the app fits some defaults to its "
		       "needs):\n");
	for (unsigned int i = 0; rdmsg_option_describe(NULL, i, &info) == 0; i++) {
		if (strcmp(info.driver != NULL ? info.driver : "", driver != NULL ? driver : "") !=
		    0)
			continue;
		print_entry(info.name, info.help);
		print_range(info.range, info.default_value);
	}
}

/* The fault driver is for tests, and has more keys than any other. */
static void
print_keys(void)
{
	const char *name, *summary;

	printf("Drivers:\n");
	print_entry("auto", AUTO_SUMMARY);
	print_entry("DRIVER+DRIVER",
		    "Just those, each with its own keys, as in verbs,dev=mlx5_0+tcp");
	for (unsigned int i = 0; (name = rdmsg_driver_describe(i, &summary)) != NULL; i++)
		print_entry(name, summary);
	print_keys_of(NULL);
	for (unsigned int i = 0; (name = rdmsg_driver_describe(i, &summary)) != NULL; i++)
		if (strcmp(name, "fault") != 0)
			print_keys_of(name);
}

static int
print_driver(const char *topic)
{
	const char *name, *summary;
	char drivers[128];

	if (strcasecmp(topic, "auto") == 0) {
		print_wrapped(0, AUTO_SUMMARY);
		return 0;
	}
	for (unsigned int i = 0; (name = rdmsg_driver_describe(i, &summary)) != NULL; i++) {
		if (strcasecmp(name, topic) == 0) {
			print_wrapped(0, summary);
			print_keys_of(name);
			printf("\nThe keys that every driver takes are in --help keys.\n");
			return 0;
		}
	}
	list_drivers(drivers, sizeof(drivers));
	return app_fail_usage("There is no help on '%.40s': ask for one of all, keys, auto, %s.",
			      topic, drivers);
}

int
app_help(const struct app_description *app, const char *topic)
{
	if (topic == NULL) {
		print_usage(app, false);
	} else if (strcasecmp(topic, "all") == 0) {
		print_usage(app, true);
		putchar('\n');
		print_keys();
	} else if (strcasecmp(topic, "keys") == 0) {
		print_keys();
	} else {
		return print_driver(topic);
	}
	return 0;
}
