/* SPDX-License-Identifier: BSD-3-Clause */
/* rdmsg-size: prints the memory that a configuration takes, without its device. */
#include <stdio.h>
#include <string.h>

#include <jansson.h>

#include "common/process.h"
#include "size/measure.h"

#define AT(field) offsetof(struct usage, field)

static const struct rdmsg_option rows[] = {
	{"workers", RDMSG_OPTION_NUMBER, AT(workers), "1", 1, 1024, "Workers in the process"},
	{"data-room", RDMSG_OPTION_SIZE, AT(data_room), "2176", 512, UINT16_MAX,
	 "Bytes of each mbuf's buffer, headroom included"},
	{"cache", RDMSG_OPTION_NUMBER, AT(cache), "256", 0, RTE_MEMPOOL_CACHE_MAX_SIZE,
	 "Mbufs in each lcore's cache of a pool"},
	{"senders", RDMSG_OPTION_NUMBER, AT(senders), "1", 0, 1 << 18,
	 "Connections of a worker that send at full speed at once"},
	{"held", RDMSG_OPTION_NUMBER, AT(held), "256", 0, 1 << 30,
	 "Mbufs that the program itself holds, for each worker"},
	{"stalled", RDMSG_OPTION_NUMBER, AT(stalled), "0", 0, 1 << 18,
	 "Connections of a worker that may be paused or slow, and delay no other"},
};

static const struct rdmsg_option_table usage_table = {rows, RTE_DIM(rows), sizeof(struct usage)};

static const struct app_description description = {
	.name = "rdmsg-size",
	.synopsis = "[--dev SPEC] [options]",
	.about = "Prints as JSON the memory that a configuration takes. It does not open the "
		 "device.\nrdmsg-doctor and rdmsg-hugepages run it.",
	.examples = "rdmsg-size --dev shm --senders 16\n"
		    "rdmsg-size --dev verbs,max_conns=1000 --workers 2\n",
	.options = &usage_table,
	.offline = true,
};

static bool
is_device_driver(const char *name)
{
	return name != NULL && strcmp(name, "fault") != 0 && strcmp(name, "capture") != 0;
}

/* Each with its driver's options, which come together. NULL on failure. */
static json_t *
list_devices(const char *spec, char *drivers, size_t size)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};
	json_t *devices = json_array(), *options = NULL;
	const char *driver = "";
	int rc = 0, used = 0;

	for (unsigned int i = 0; rc == 0 && rdmsg_spec_describe(spec, i, &info) == 0; i++) {
		if (!is_device_driver(info.driver))
			continue;
		if (strcmp(info.driver, driver) != 0 || json_object_get(options, info.name)) {
			driver = info.driver;
			used += snprintf(drivers + used, size - used, "%s%s", used > 0 ? "+" : "",
					 driver);
			options = json_object();
			rc = json_array_append_new(devices, json_pack("{ss so}", "driver", driver,
								      "options", options));
		}
		if (rc == 0)
			rc = json_object_set_new(options, info.name, json_string(info.value));
	}
	if (rc == 0)
		return devices;
	json_decref(devices);
	return NULL;
}

static int
print(const struct app_args *args, const struct usage *usage, const struct footprint *footprint,
      const struct key_check *key)
{
	char drivers[256];
	json_t *devices = list_devices(args->dev, drivers, sizeof(drivers));
	json_t *object = json_pack(
		"{ss sO so sI sI sI sI sI sI sI ss sb ss}", "driver",
		args->is_auto ? "auto" : drivers, "options",
		json_object_get(json_array_get(devices, 0), "options"), "devices", devices,
		"workers", (json_int_t)usage->workers, "mbufs", (json_int_t)footprint->mbufs,
		"pool_bytes", (json_int_t)footprint->pool_bytes, "frame_bytes",
		(json_int_t)footprint->frame_bytes, "queue_bytes",
		(json_int_t)footprint->queue_bytes, "heap_bytes", (json_int_t)footprint->heap_bytes,
		"hugepage_bytes", (json_int_t)footprint->hugepage_bytes, "psk_file", key->file,
		"encrypt", key->encrypt, "psk_problem", key->problem);

	if (object == NULL)
		return app_fail_usage(
			"The device string cannot be put in JSON: write it in UTF-8.");
	json_dumpf(object, stdout, 0);
	putchar('\n');
	json_decref(object);
	return app_flush_output();
}

int
main(int argc, char **argv)
{
	struct footprint footprint = {0};
	struct key_check key = {0};
	static struct app_args args;
	struct usage usage;
	int rc;

	app_process_init(description.name);
	rc = app_parse(&description, argc, argv, &args, &usage);
	if (rc == 0 && (args.role != APP_ROLE_NONE || args.eal_count > 0))
		rc = app_fail_usage("Sizing takes no address and no EAL options: leave them out.");
	if (rc == 0)
		rc = measure(&args, &usage, &footprint, &key);
	if (rc == 0)
		rc = print(&args, &usage, &footprint, &key);
	return app_exit_status(rc);
}
