/* SPDX-License-Identifier: BSD-3-Clause */
/* Sorts and checks device arguments. rte_kvargs would take an IPv6 address for a list. */
#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#include <rte_errno.h>
#include <rte_string_fns.h>

#include <rdmsg_pkt.h>

#include "devargs.h"
#include "log.h"

/* A queue has few connections and short messages, and lives on an ordinary application's pool. */
#define ENGINE_DEFAULTS "max_message=17KiB,min_window=8,send_budget=256,op_budget=0"
/* A large ring is faster: cache lines that the reader has evicted are cheaper to write. */
#define SHM_DEFAULTS ",ring=2MiB"

static const struct {
	const char *key;
	const char *takes;
} own_keys[] = {
	{"listen", "ADDRESS"},
	{"connect", "ADDRESS"},
	{"via", "DRIVER"},
	{"mac", "XX:XX:XX:XX:XX:XX"},
};

static char *
without_spaces(char *text)
{
	size_t length = strlen(text);

	while (length > 0 && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, " \t");
}

/* No list can overflow, since each is a part of the arguments. */
static void
append_pair(char list[DEVARGS_MAX], const char *key, const char *value)
{
	size_t used = strlen(list);

	snprintf(list + used, DEVARGS_MAX - used, "%s%s%s%s", used > 0 ? "," : "", key,
		 value != NULL ? "=" : "", value != NULL ? value : "");
}

static bool
is_link_option(const char *key)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};

	for (unsigned int i = 0; rdmsg_pkt_option_describe(NULL, i, &info) == 0; i++)
		if (strcasecmp(key, info.name) == 0)
			return true;
	return false;
}

static int
take_own(struct devargs *args, const char *name, const char *key, const char *value)
{
	if (strcasecmp(key, "via") == 0) {
		rte_strscpy(args->via, value, sizeof(args->via));
	} else if (strcasecmp(key, "mac") == 0) {
		if (rte_ether_unformat_addr(value, &args->mac) < 0 ||
		    !rte_is_valid_assigned_ether_addr(&args->mac))
			return net_fail(EINVAL, name,
					"%s cannot be '%.40s': give a unicast address, such as "
					"02:00:00:00:00:01.",
					key, value);
	} else if (args->address[0] == '\0') {
		args->listens = strcasecmp(key, "listen") == 0;
		rte_strscpy(args->address, value, sizeof(args->address));
	} else {
		return net_fail(EINVAL, name,
				"A port has one address: give either listen or connect, once.");
	}
	return 0;
}

static int
take_pair(struct devargs *args, const char *name, char *pair)
{
	const char *key = without_spaces(strsep(&pair, "="));
	const char *value = pair != NULL ? without_spaces(pair) : NULL;

	for (size_t i = 0; i < RTE_DIM(own_keys); i++) {
		if (strcasecmp(key, own_keys[i].key) != 0)
			continue;
		if (value == NULL || value[0] == '\0')
			return net_fail(EINVAL, name, "%s has no value: write %s=%s.", key, key,
					own_keys[i].takes);
		return take_own(args, name, key, value);
	}
	if (key[0] != '\0' || value != NULL)
		append_pair(is_link_option(key) ? args->link_options : args->engine_options, key,
			    value);
	return 0;
}

static int
fail_in_engine(const char *name)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};
	char keys[DEVARGS_MAX] = "", sentence[RDMSG_ERROR_SIZE];

	rte_strscpy(sentence, rdmsg_last_error(), sizeof(sentence));
	for (size_t i = 0; i < RTE_DIM(own_keys); i++)
		append_pair(keys, own_keys[i].key, NULL);
	for (unsigned int i = 0; rdmsg_pkt_option_describe(NULL, i, &info) == 0; i++)
		append_pair(keys, info.name, NULL);
	return net_fail(EINVAL, name, "%s The port's own keys are %s.", sentence, keys);
}

bool
devargs_is_via(const struct devargs *args, const char *driver)
{
	char copy[DEVARGS_MAX];

	rte_strscpy(copy, args->via, sizeof(copy));
	for (char *rest = copy; rest != NULL;)
		if (strcasecmp(without_spaces(strsep(&rest, "+")), driver) == 0)
			return true;
	return false;
}

bool
devargs_engine_key(const struct devargs *args, const char *key, char value[DEVARGS_MAX])
{
	char copy[DEVARGS_MAX];
	bool found = false;

	rte_strscpy(copy, args->engine_options, sizeof(copy));
	for (char *rest = copy; rest != NULL;) {
		char *pair = strsep(&rest, ",");

		if (strcasecmp(strsep(&pair, "="), key) == 0 && pair != NULL) {
			rte_strscpy(value, strsep(&pair, "+"), DEVARGS_MAX);
			found = true;
		}
	}
	return found;
}

/* Each driver of `via` gets its defaults. The user's keys go to the last. */
void
devargs_write_spec(const struct devargs *args, struct queue_limits limits, char spec[SPEC_MAX])
{
	char copy[DEVARGS_MAX], for_roce[48], keys[2 * DEVARGS_MAX];

	spec[0] = '\0';
	snprintf(for_roce, sizeof(for_roce), ",workers=%u%s", limits.workers,
		 limits.owns_underlay ? ",reset=driver" : "");
	rte_strscpy(copy, args->via, sizeof(copy));
	for (char *rest = copy; rest != NULL;) {
		const char *driver = without_spaces(strsep(&rest, "+"));

		rte_strlcat(spec, driver, SPEC_MAX);
		if (strcasecmp(driver, "shm") == 0 || strcasecmp(driver, "auto") == 0)
			rte_strlcat(spec, SHM_DEFAULTS, SPEC_MAX);
		else if (strcasecmp(driver, "roce") == 0)
			rte_strlcat(spec, for_roce, SPEC_MAX);
		rte_strlcat(spec, rest != NULL ? "+" : "", SPEC_MAX);
	}
	snprintf(keys, sizeof(keys), "," ENGINE_DEFAULTS ",max_conns=%u,tx_cap=%u,%s",
		 limits.max_conns, limits.tx_cap, args->engine_options);
	rte_strlcat(spec, keys, SPEC_MAX);
}

/* IPV4:PORT, [IPV6]:PORT or :PORT. */
static bool
is_ip(const char *address)
{
	const char *colon = strrchr(address, ':');
	char host[DEVARGS_MAX];
	struct in_addr ip;

	if (colon == NULL || !isdigit((unsigned char)colon[1]))
		return false;
	snprintf(host, sizeof(host), "%.*s", (int)(colon - address), address);
	return host[0] == '\0' || host[0] == '[' || inet_pton(AF_INET, host, &ip) == 1;
}

int
devargs_parse(struct devargs *args, const char *name, const char *text)
{
	char copy[DEVARGS_MAX], spec[SPEC_MAX];

	*args = (struct devargs){0};
	rte_eth_random_addr(args->mac.addr_bytes);
	if (rte_strscpy(copy, text != NULL ? text : "", sizeof(copy)) < 0)
		return net_fail(EINVAL, name,
				"The arguments are too long: keep them under %d characters.",
				DEVARGS_MAX);
	for (char *rest = copy; rest != NULL;)
		if (take_pair(args, name, strsep(&rest, ",")) < 0)
			return -EINVAL;
	if (args->via[0] == '\0')
		rte_strscpy(args->via, is_ip(args->address) ? "auto" : "shm", sizeof(args->via));
	devargs_write_spec(args, (struct queue_limits){1, 1, 1}, spec);
	if (rdmsg_spec_check(spec) < 0)
		return fail_in_engine(name);
	if (rdmsg_pkt_options_check(args->link_options) < 0)
		return net_fail_as_library(name);
	if (args->address[0] == '\0')
		return net_fail(EINVAL, name,
				"The port has no address: give listen=ADDRESS at one end, and "
				"connect=ADDRESS at the other.");
	return 0;
}
