/* SPDX-License-Identifier: BSD-3-Clause */
/* Parses the command line against the option tables. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include <rte_debug.h>
#include <rte_version.h>

#include "common/address.h"
#include "common/cli.h"
#include "common/help.h"
#include "common/process.h"

#define MAX_OWN_OPTIONS 32
#define SHARED_LETTERS "+:hV"

enum {
	KEY_HELP = 'h',
	KEY_VERSION = 'V',
	KEY_DEV = 256,
	KEY_LISTEN,
	KEY_CONNECT,
	KEY_OWN, /* plus the row */
};

struct typed_addresses {
	const char *texts[APP_PEERS_MAX];
	unsigned int count;
};

static const struct option shared_options[] = {
	{"help", optional_argument, NULL, KEY_HELP},
	{"version", no_argument, NULL, KEY_VERSION},
	{"dev", required_argument, NULL, KEY_DEV},
	{"listen", required_argument, NULL, KEY_LISTEN},
	{"connect", required_argument, NULL, KEY_CONNECT},
};

static unsigned int
own_count(const struct app_description *app)
{
	return app->options != NULL ? app->options->count : 0;
}

static int
prepare_options(const struct app_description *app, struct option *known, void *values)
{
	int rc = 0;

	RDMSG_ASSERT(own_count(app) <= MAX_OWN_OPTIONS);
	memcpy(known, shared_options, sizeof(shared_options));
	for (unsigned int i = 0; rc == 0 && i < own_count(app); i++) {
		const struct rdmsg_option *row = &app->options->rows[i];
		bool flag = row->type == RDMSG_OPTION_SWITCH;

		known[RTE_DIM(shared_options) + i] = (struct option){
			.name = row->name,
			.has_arg = flag ? optional_argument : required_argument,
			.val = KEY_OWN + (int)i,
		};
		rc = rdmsg_option_parse(row, row->default_value, values);
	}
	return rc;
}

static const struct rdmsg_option *
own_option(const struct app_description *app, int key)
{
	if (key >= KEY_OWN)
		return &app->options->rows[key - KEY_OWN];
	for (const struct app_letter *at = app->letters; at != NULL && at->letter != '\0'; at++)
		for (unsigned int i = 0; at->letter == key && i < own_count(app); i++)
			if (strcmp(app->options->rows[i].name, at->option) == 0)
				return &app->options->rows[i];
	rte_panic("-%c stands for no option\n", key);
}

/* Appends the app's own to getopt's list. */
static void
list_letters(const struct app_description *app, char *list)
{
	list += strlen(list);
	for (const struct app_letter *at = app->letters; at != NULL && at->letter != '\0'; at++) {
		*list++ = at->letter;
		if (own_option(app, at->letter)->type != RDMSG_OPTION_SWITCH)
			*list++ = ':';
	}
}

/* Sets the EAL options aside, and returns the index of the word before the app's first. */
static int
split_off_eal(int argc, char **argv, struct app_args *args)
{
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--") == 0) {
			args->eal_options = argv + 1;
			args->eal_count = i - 1;
			return i;
		}
	}
	return 0;
}

/* Returns what follows the name of that driver in a device string, or NULL. */
static const char *
find_driver(const char *spec, const char *name)
{
	for (const char *at = spec;; at++) {
		int length = (int)strcspn(at, ",+");
		char driver[16];

		snprintf(driver, sizeof(driver), "%.*s", length, at);
		if (strcasecmp(rdmsg_trim(driver), name) == 0)
			return at + length;
		at = strchr(at, '+');
		if (at == NULL)
			return NULL;
	}
}

void
app_dev_add_for_roce(const struct app_args *args, const char *keys, char *spec, size_t size)
{
	const char *rest = args->uses_port ? find_driver(args->dev, "roce") : args->dev;

	snprintf(spec, size, "%.*s%s%s", (int)(rest - args->dev), args->dev,
		 args->uses_port ? keys : "", rest);
}

/* Memory can be sized, and a host examined, before roce's address is chosen. */
static int
check_device(const struct app_description *app, const struct app_args *args)
{
	char spec[2048], text[RDMSG_OPTION_TEXT_SIZE];
	bool lacks_ip = app->offline && args->uses_port && !app_dev_key(args, "ip", text);

	app_dev_add_for_roce(args, lacks_ip ? ",ip=198.18.0.1/0" : "", spec, sizeof(spec));
	return rdmsg_spec_check(spec) < 0 ? app_fail_library(APP_EUSAGE) : 0;
}

static bool
has_second_driver(const char *spec)
{
	const char *plus = strchr(spec, '+'), *name, *summary;

	for (unsigned int i = 0; plus != NULL && (name = rdmsg_driver_describe(i, &summary)); i++)
		if (find_driver(plus + 1, name) != NULL)
			return true;
	return false;
}

static int
settle_device(const struct app_description *app, struct app_args *args,
	      const struct typed_addresses *typed)
{
	int rc;

	for (unsigned int i = 0; i < typed->count; i++)
		if (args->dev == NULL && app_address_has_ip(typed->texts[i]))
			args->dev = "auto";
	if (args->dev == NULL)
		args->dev = "shm";
	args->is_auto = find_driver(args->dev, "auto") != NULL;
	args->has_choice = args->is_auto || has_second_driver(args->dev);
	args->uses_shm = args->is_auto || find_driver(args->dev, "shm") != NULL;
	args->uses_sockets = args->is_auto || find_driver(args->dev, "tcp") != NULL;
	args->uses_port = find_driver(args->dev, "roce") != NULL;
	rc = check_device(app, args);
	for (unsigned int i = 0; rc == 0 && i < typed->count; i++)
		rc = app_address_resolve(typed->texts[i], args);
	return rc;
}

static int
add_address(const struct app_description *app, enum app_role role, const char *text,
	    struct app_args *args, struct typed_addresses *typed)
{
	bool may_repeat = app->dials_many && role == APP_ROLE_CONNECT && args->role == role;

	if (typed->count > 0 && !may_repeat)
		return app_fail_usage(
			"There are two addresses: give one --listen or one --connect%s.",
			app->dials_many ? " for each peer" : "");
	if (typed->count == APP_PEERS_MAX)
		return app_fail_usage("There are too many peers: give --connect up to %d times.",
				      APP_PEERS_MAX);
	args->role = role;
	typed->texts[typed->count++] = text;
	return 0;
}

int
app_parse(const struct app_description *app, int argc, char **argv, struct app_args *args,
	  void *values)
{
	struct option known[RTE_DIM(shared_options) + MAX_OWN_OPTIONS + 1] = {0};
	char letters[sizeof(SHARED_LETTERS) + MAX_OWN_OPTIONS * sizeof("x:")] = SHARED_LETTERS;
	struct typed_addresses typed = {0};
	int skipped, rc;

	*args = (struct app_args){.program = app->name};
	skipped = split_off_eal(argc, argv, args);
	argc -= skipped;
	argv += skipped;
	rc = prepare_options(app, known, values);
	if (rc < 0)
		return rc;
	list_letters(app, letters);

	for (;;) {
		const char *word = argv[optind];
		int key = getopt_long(argc, argv, letters, known, NULL);

		switch (key) {
		case -1:
			if (optind == argc)
				return settle_device(app, args, &typed);
			return app_fail_usage("'%.80s' is not an option: see --help, and put "
					      "--listen or --connect before an address.",
					      argv[optind]);
		case ':':
			return app_fail_usage("Option '%.80s' needs a value: see --help.", word);
		case '?':
			return app_fail_usage("There is no option '%.80s': see --help, and end any "
					      "EAL options with '--'.",
					      word);
		case KEY_HELP:
			if (optarg == NULL && optind < argc && argv[optind][0] != '-')
				optarg = argv[optind];
			rc = app_help(app, optarg);
			return rc < 0 ? rc : APP_ANSWERED;
		case KEY_VERSION:
			printf("%s %s (%s)\n", app->name, rdmsg_version(), rte_version());
			return APP_ANSWERED;
		case KEY_DEV:
			args->dev = optarg;
			break;
		case KEY_LISTEN:
		case KEY_CONNECT:
			rc = add_address(app,
					 key == KEY_LISTEN ? APP_ROLE_LISTEN : APP_ROLE_CONNECT,
					 optarg, args, &typed);
			if (rc < 0)
				return rc;
			break;
		default:
			if (rdmsg_option_parse(own_option(app, key), optarg, values) < 0)
				return -APP_EUSAGE;
			break;
		}
	}
}

bool
app_dev_key(const struct app_args *args, const char *key, char value[RDMSG_OPTION_TEXT_SIZE])
{
	/* An app wants roce's, and verbs has these two as well. */
	bool is_ambiguous = args->uses_port && args->has_choice &&
			    (strcmp(key, "port") == 0 || strcmp(key, "mtu") == 0);
	const char *at = is_ambiguous ? find_driver(args->dev, "roce") : args->dev;
	const char *end = at + strcspn(at, is_ambiguous ? "+" : "");
	bool found = false;

	for (at += strcspn(at, ","); at < end; at += 1 + strcspn(at + 1, ",")) {
		char pair[4 * RDMSG_OPTION_TEXT_SIZE], *rest = pair, *typed;

		snprintf(pair, sizeof(pair), "%.*s", (int)strcspn(at + 1, ",+"), at + 1);
		typed = rdmsg_trim(strsep(&rest, "="));
		for (char *dash = strchr(typed, '-'); dash != NULL; dash = strchr(dash, '-'))
			*dash = '_';
		if (rest != NULL && strcasecmp(typed, key) == 0) {
			snprintf(value, RDMSG_OPTION_TEXT_SIZE, "%s", rdmsg_trim(rest));
			found = true;
		}
	}
	return found;
}

/* The library has checked the key, so what is no number here is "auto". */
uint64_t
app_dev_number(const struct app_args *args, const char *key, enum rdmsg_option_type type,
	       uint64_t fallback)
{
	const struct rdmsg_option parser = {key, type, 0, "0", 0, UINT64_MAX};
	char text[RDMSG_OPTION_TEXT_SIZE];

	if (app_dev_key(args, key, text))
		rdmsg_option_parse(&parser, text, &fallback);
	return fallback;
}
