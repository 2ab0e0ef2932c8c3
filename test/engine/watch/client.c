/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts EAL with a telemetry socket in a folder of the test's own, and puts questions to it. */
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_eal.h>

#include "engine/watch/client.h"

#define MAX_REPLY 16384

static char folder[] = "/tmp/rdmsg-watch-XXXXXX";
static char received[MAX_REPLY];
static json_t *reply;
static int fd;

static int
remove_entry(const char *path, const struct stat *status __rte_unused, int type __rte_unused,
	     struct FTW *place __rte_unused)
{
	return remove(path);
}

static void
clean_up(void)
{
	json_decref(reply);
	nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static bool
connect_and_be_greeted(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/dpdk_telemetry.v2",
		 rte_eal_get_runtime_dir());
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	       recv(fd, received, sizeof(received), 0) > 0;
}

/* The linker's --wrap gives these their names. */
int real_eal_init(int argc, char **argv) __asm__("__real_rte_eal_init");
int eal_init_with_telemetry(int argc, char **argv) __asm__("__wrap_rte_eal_init");

int
eal_init_with_telemetry(int argc, char **argv)
{
	static char on[] = "--telemetry";

	for (int i = 0; i < argc; i++)
		if (strcmp(argv[i], "--no-telemetry") == 0)
			argv[i] = on;
	if (mkdtemp(folder) == NULL)
		return -1;
	atexit(clean_up);
	setenv("RUNTIME_DIRECTORY", folder, 1);
	return real_eal_init(argc, argv) >= 0 && connect_and_be_greeted() ? 0 : -1;
}

json_t *
ask(const char *format, ...)
{
	char question[256];
	json_error_t error;
	va_list args;
	ssize_t length;

	va_start(args, format);
	length = vsnprintf(question, sizeof(question), format, args);
	va_end(args);
	assert_int_equal(send(fd, question, length, 0), length);
	length = recv(fd, received, sizeof(received), 0);
	assert_true(length > 0);
	json_decref(reply);
	reply = json_loadb(received, length, JSON_REJECT_DUPLICATES, &error);
	if (reply == NULL)
		fail_msg("The reply to %s is not JSON: %s", question, error.text);
	question[strcspn(question, ",")] = '\0';
	assert_non_null(json_object_get(reply, question));
	return json_object_get(reply, question);
}

json_t *
ask_worker(const struct test_node *node)
{
	return ask("/rdmsg/worker,%u,%u", engine_id(node), rdmsg_worker_id(node->worker));
}

json_t *
ask_conn(const struct test_link *link)
{
	return ask("/rdmsg/conn,%u,%u,%#" PRIx64, engine_id(link->node),
		   rdmsg_worker_id(link->node->worker), link->conn);
}

uint64_t
number_of(const json_t *dict, const char *key)
{
	if (!json_is_integer(json_object_get(dict, key)))
		fail_msg("There is no number %s in %s", key, json_dumps(dict, JSON_ENCODE_ANY));
	return json_integer_value(json_object_get(dict, key));
}

const char *
text_of(const json_t *dict, const char *key)
{
	if (!json_is_string(json_object_get(dict, key)))
		fail_msg("There is no text %s in %s", key, json_dumps(dict, JSON_ENCODE_ANY));
	return json_string_value(json_object_get(dict, key));
}

const char *
events_of(const struct test_link *link)
{
	static char text[1024];
	json_t *events = json_object_get(ask_conn(link), "events"), *event;
	const char *serial;
	int used = 0;

	assert_non_null(events);
	json_object_foreach(events, serial, event)
	{
		used += sprintf(text + used, "%s%s", used > 0 ? " " : "", text_of(event, "event"));
		if (text_of(event, "detail")[0] != '\0')
			used += sprintf(text + used, "(%s)", text_of(event, "detail"));
		if (number_of(event, "count") > 1)
			used += sprintf(text + used, "x%" PRIu64, number_of(event, "count"));
	}
	text[used] = '\0';
	return text;
}
