/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of the engine's own options. */
#include <errno.h>

#include "msg/core/options.h"

#define AT(field) offsetof(struct options, field)
#define HOUR (3600 * RDMSG_SECOND)

static const char *const copy_modes[] = {[COPY_AUTO] = "auto", [COPY_ALWAYS] = "always", NULL};

static const char *const encrypt_modes[] = {
	[ENCRYPT_AUTO] = "auto", [ENCRYPT_ON] = "on", [ENCRYPT_OFF] = "off", NULL};

static const struct rdmsg_option rows[] = {
	{"max_conns", RDMSG_OPTION_NUMBER, AT(max_conns), "1024", 1, 1 << 18,
	 "Connections per worker, those in set-up and teardown included"},
	{"max_message", RDMSG_OPTION_SIZE, AT(max_message), "16MiB", 1, 1 << 30,
	 "The longest message; the two ends agree on the smaller limit"},
	{"max_regions", RDMSG_OPTION_NUMBER, AT(max_regions), "1024", 1, 1 << 16,
	 "Ranges of memory that can be registered or exported at once"},
	{"window", RDMSG_OPTION_NUMBER, AT(window), "512", 1, 16384,
	 "Credits that a busy connection gets at most"},
	{"min_window", RDMSG_OPTION_NUMBER, AT(min_window), "2", 1, 255,
	 "Credits that every connection keeps"},
	{"rx_budget", RDMSG_OPTION_NUMBER, AT(rx_budget), "2048", 0, 1 << 22,
	 "Credits that a worker's busy connections share"},
	{"tx_cap", RDMSG_OPTION_NUMBER, AT(tx_cap), "256", 1, 1 << 16,
	 "Tx mbufs that a connection may hold; one message is always admitted"},
	{"send_queue", RDMSG_OPTION_NUMBER, AT(send_queue), "128", 4, 8192,
	 "Depth of a connection's send queue"},
	{"send_budget", RDMSG_OPTION_NUMBER, AT(send_budget), "1024", 0, 1 << 20,
	 "Outstanding sends that a worker's connections share; each can always have an equal "
	 "share"},
	{"op_budget", RDMSG_OPTION_NUMBER, AT(op_budget), "512", 0, 1 << 20,
	 "Outstanding reads and writes that a worker's connections share; each can always have "
	 "an equal share"},
	{"coalesce", RDMSG_OPTION_SIZE, AT(coalesce), "256", 0, 32768,
	 "Messages up to this long may share a SEND; 0 turns that off"},
	{"copy", RDMSG_OPTION_CHOICE, AT(copy), "auto", 0, 0,
	 "With always, messages are copied and freed at once, so that a slow peer pins none",
	 copy_modes},
	{"srq", RDMSG_OPTION_SWITCH, AT(srq), "on", 0, 0,
	 "Use a shared receive queue if the device has one, and otherwise one per QP"},
	{"keepalive", RDMSG_OPTION_TIME, AT(keepalive_ns), "1s", RDMSG_MILLISECOND, 24 * HOUR,
	 "How often an idle connection speaks; more often if the peer needs it"},
	{"timeout", RDMSG_OPTION_TIME, AT(timeout_ns), "5s", MIN_TIMEOUT_NS, MAX_TIMEOUT_NS,
	 "How long a peer may be silent"},
	{"quiet", RDMSG_OPTION_TIME, AT(quiet_ns), "3s", MIN_QUIET_NS, MAX_TIMEOUT_NS,
	 "After how much silence a peer is reported as quiet; at most two thirds of the timeout"},
	{"connect_timeout", RDMSG_OPTION_TIME, AT(connect_timeout_ns), "10s",
	 10 * RDMSG_MILLISECOND, 24 * HOUR, "How long a dial, or an unanswered request, may last"},
	{"drain_timeout", RDMSG_OPTION_TIME, AT(drain_timeout_ns), "2s", RDMSG_MILLISECOND, HOUR,
	 "How long a closing QP may take to flush before it is destroyed anyway"},
	{"resume", RDMSG_OPTION_SWITCH, AT(resume), "off", 0, 0,
	 "Reconnect and replay when a link breaks, or move to another device, if the peer has this "
	 "on too"},
	{"patience", RDMSG_OPTION_TIME, AT(patience_ns), "30s", 10 * RDMSG_MILLISECOND, 24 * HOUR,
	 "How long an interrupted connection may take to resume"},
	{"psk_file", RDMSG_OPTION_TEXT, AT(psk_file), "", 0, 0,
	 "A file of shared keys, one of which every peer must prove that it holds"},
	{"encrypt", RDMSG_OPTION_CHOICE, AT(encrypt), "auto", 0, 0,
	 "Encrypt all that crosses a network, which auto does if there is a psk_file",
	 encrypt_modes},
};

const struct rdmsg_option_table options_table = {rows, RTE_DIM(rows), sizeof(struct options)};

static bool
is_given(const struct rdmsg_spec_list *specs, const char *name)
{
	for (unsigned int i = 0; i < specs->count; i++)
		if (rdmsg_spec_is_given(&specs->specs[i], name))
			return true;
	return false;
}

/* An empty psk_file, as from an unset shell variable, must not turn authentication off. */
static int
check_key(const struct rdmsg_spec_list *specs, const struct options *options)
{
	size_t length = strlen(options->psk_file);

	if (length >= 32 && strspn(options->psk_file, "0123456789abcdefABCDEFxX:'\" ") == length)
		return rdmsg_fail(EINVAL,
				  "psk_file looks like a key, which others may now have seen: "
				  "put a new one in a file, and give the file's path.");
	if (options_have_key(options))
		return 0;
	if (is_given(specs, "psk_file"))
		return rdmsg_fail(EINVAL, "psk_file is empty: name a key file, or leave it out.");
	if (options->encrypt == ENCRYPT_ON)
		return rdmsg_fail(EINVAL, "encrypt=on needs a key: give psk_file=PATH too.");
	return 0;
}

int
options_parse(struct rdmsg_spec_list *specs, struct options *options, const char *text)
{
	int rc;

	if (text == NULL)
		return rdmsg_fail(EINVAL,
				  "The device string is NULL: name a driver, such as \"shm\".");
	rc = rdmsg_spec_list_parse(specs, text, &options_table, options);
	if (rc != 0)
		return rc;
	options->min_window = RTE_MIN(options->min_window, options->window);
	options->timeout_is_given = is_given(specs, "timeout");
	rc = check_key(specs, options);
	if (rc != 0)
		rdmsg_spec_list_free(specs);
	return rc;
}
