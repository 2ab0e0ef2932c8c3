/* SPDX-License-Identifier: BSD-3-Clause */
/* The command line that all apps share: NAME [EAL options --] [app options]. */
#ifndef RDMSG_APP_CLI_H
#define RDMSG_APP_CLI_H

#include <stdbool.h>

#include <rdmsg.h>

#include "util/option.h"

/* Bytes of a list of addresses, with commas between. */
#define APP_ADDRESSES_SIZE (RDMSG_DIAL_ADDRESSES_MAX * RDMSG_ADDRESS_MAX)
#define APP_PEERS_MAX 64

/* A short option: {'p', "portmask"} makes -p stand for --portmask. */
struct app_letter {
	char letter;
	const char *option;
};

/* From this, --help must come to at most 40 lines of 80 columns. */
struct app_description {
	const char *name;
	const char *synopsis; /* what follows the name and the EAL options */
	const char *about;
	const char *examples; /* lines for a shell, of up to 77 columns; # starts a comment */
	const struct rdmsg_option_table *options; /* the app's own; may be NULL */
	/* Those that --help explains, ended by NULL; it only names the rest. NULL is all. */
	const char *const *main_options;
	const struct app_letter *letters; /* ended by {0}; may be NULL */
	bool dials_many; /* --connect may repeat */
	bool offline; /* it takes no address and no EAL options */
};

enum app_role {
	APP_ROLE_NONE,
	APP_ROLE_LISTEN,
	APP_ROLE_CONNECT,
};

struct app_args {
	const char *program;
	char **eal_options;
	int eal_count;
	const char *dev; /* as typed */
	bool is_auto;
	bool has_choice; /* it is "auto", or has a "+" */
	bool uses_shm; /* a driver takes names and paths */
	bool uses_sockets; /* one takes any of the kernel's addresses, loopback too */
	bool uses_port; /* one runs on an Ethernet port, which the app must start */
	enum app_role role;
	/* One for each --listen or --connect, as the library takes it: a dial's may be a list. */
	char addresses[APP_PEERS_MAX][APP_ADDRESSES_SIZE];
	unsigned int address_count;
};

/* Returned by app_parse() after --help or --version. */
#define APP_ANSWERED 1

/* Fills in args, and the values of the app's own options. Needs no EAL. */
int app_parse(const struct app_description *app, int argc, char **argv, struct app_args *args,
	      void *values);

/* Copies --dev, with these keys before those of roce, if it has that. They start with a comma. */
void app_dev_add_for_roce(const struct app_args *args, const char *keys, char *spec, size_t size);

/* Copies what was typed for a key of --dev. Returns false, with `value` as it was, if nothing. */
bool app_dev_key(const struct app_args *args, const char *key, char value[RDMSG_OPTION_TEXT_SIZE]);

/* The number, size or time that was typed for a key of --dev, or else the fallback. */
uint64_t app_dev_number(const struct app_args *args, const char *key, enum rdmsg_option_type type,
			uint64_t fallback);

#endif
