/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver `sim`: its options, and a device's life, keys and events. */
#include <stdio.h>

#include "kit/device/device.h"

#define AT(field) offsetof(struct sim_options, field)
#define MINUTE (60 * RDMSG_SECOND)
#define KEY_INDEX_MASK 0xffffu

struct sim_region {
	struct rdmsg_mr base;
	char *start;
	size_t length;
	unsigned int access;
};

static const struct rdmsg_option rows[] = {
	{"sim_host", RDMSG_OPTION_NUMBER, AT(host), "auto", 1, SIM_MAX_HOSTS - 1,
	 "The host that the device is in"},
	{"sim_net", RDMSG_OPTION_NUMBER, AT(network), "0", 0, UINT8_MAX,
	 "Its network; hosts on different ones have no route to each other"},
	{"sim_apart", RDMSG_OPTION_SWITCH, AT(apart), "off", 0, 0,
	 "Whether it says that set-up goes another way than data, as with cm=tcp"},
	{"sim_first_qp", RDMSG_OPTION_NUMBER, AT(first_qp), "auto", 1, 1 << 20,
	 "The lowest QP number; by default each host has its own"},
	{"sim_latency", RDMSG_OPTION_TIME, AT(latency_ns), "5us", 0, MINUTE,
	 "From a post to its arrival; the data is read half way"},
	{"sim_jitter", RDMSG_OPTION_TIME, AT(jitter_ns), "0", 0, MINUTE,
	 "Up to this much is added to every delay"},
	{"sim_cm_latency", RDMSG_OPTION_TIME, AT(cm_latency_ns), "50us", 0, MINUTE,
	 "Of the connection manager's packets"},
	{"sim_loss", RDMSG_OPTION_NUMBER, AT(loss), "0", 0, 1000,
	 "Packets that are lost, of each thousand that the host sends"},
	{"sim_retry_time", RDMSG_OPTION_TIME, AT(retry_time_ns), "500ms", RDMSG_MICROSECOND,
	 60 * MINUTE, "How long a QP tries before it reports retry exceeded"},
	{"sim_flush_delay", RDMSG_OPTION_TIME, AT(flush_delay_ns), "20us", 0, MINUTE,
	 "How late flushes and the last-WQE event come"},
	{"sim_last_wqe", RDMSG_OPTION_SWITCH, AT(last_wqe), "on", 0, 0,
	 "Whether the device has the last-WQE event"},
	{"sim_inline", RDMSG_OPTION_SIZE, AT(max_inline), "64", 0, SIM_MAX_INLINE,
	 "Bytes that can be sent inline"},
	{"sim_sge", RDMSG_OPTION_NUMBER, AT(max_sge), "4", 1, RDMSG_DEV_MAX_SGE,
	 "Entries of a gather list"},
	{"sim_lkey", RDMSG_OPTION_SWITCH, AT(lkey), "on", 0, 0, "Whether local buffers need keys"},
	{"sim_threads", RDMSG_OPTION_SWITCH, AT(threads), "off", 0, 0,
	 "Whether real threads use the device, and may sleep on it"},
};

uint32_t
table_add(struct sim_table *table, void *item)
{
	uint32_t index = 0;

	while (index < table->size && table->items[index] != NULL)
		index++;
	if (index == table->size)
		table->items = test_resize(table->items, ++table->size * sizeof(void *));
	table->items[index] = item;
	return index;
}

void *
table_get(const struct sim_table *table, uint32_t index)
{
	return index < table->size ? table->items[index] : NULL;
}

static int
mr_register(struct rdmsg_dev *base, void *addr, size_t length, unsigned int access,
	    struct rdmsg_mr **mr)
{
	struct sim_dev *dev = (struct sim_dev *)base;
	struct sim_region *region = test_zeroed(sizeof(*region));
	uint32_t index = table_add(&dev->regions, region);

	*region = (struct sim_region){.start = addr, .length = length, .access = access};
	region->base.lkey = net_new_serial() << 16 | index;
	region->base.rkey = ((uint32_t)net_random() & ~KEY_INDEX_MASK) | index;
	region->base.remote_addr = net_random() >> 8;
	sim_stats.keys++;
	*mr = &region->base;
	return 0;
}

static int
mr_deregister(struct rdmsg_dev *base, struct rdmsg_mr *mr)
{
	((struct sim_dev *)base)->regions.items[mr->lkey & KEY_INDEX_MASK] = NULL;
	sim_stats.keys--;
	free(mr);
	return 0;
}

static void *
within(const struct sim_region *region, uint64_t offset, uint32_t length, unsigned int access)
{
	if ((region->access & access) != access || offset > region->length ||
	    length > region->length - offset)
		return NULL;
	return region->start + offset;
}

void *
memory_local(const struct sim_dev *dev, const struct rdmsg_sge *sge, unsigned int access)
{
	const struct sim_region *region = table_get(&dev->regions, sge->lkey & KEY_INDEX_MASK);

	if (!dev->base.caps.needs_lkey ||
	    (region != NULL && region->base.lkey == sge->lkey &&
	     within(region, sge->addr - (uintptr_t)region->start, sge->length, access) != NULL))
		return (void *)(uintptr_t)sge->addr;
	sim_stats.key_errors++;
	return NULL;
}

void *
memory_remote(const struct sim_dev *dev, uint32_t rkey, uint64_t addr, uint32_t length,
	      unsigned int access)
{
	const struct sim_region *region = table_get(&dev->regions, rkey & KEY_INDEX_MASK);

	if (region == NULL || region->base.rkey != rkey)
		return NULL;
	return within(region, addr - region->base.remote_addr, length, access);
}

struct rdmsg_dev_event *
device_raise(struct sim_dev *dev, enum rdmsg_dev_event_type type, uint64_t tag)
{
	struct sim_event *queued = test_zeroed(sizeof(*queued));

	queued->event.type = type;
	queued->event.tag = tag;
	TAILQ_INSERT_TAIL(&dev->events, queued, in_queue);
	return &queued->event;
}

/* On a real clock nobody else runs the network. */
void
device_catch_up(const struct sim_dev *dev)
{
	sim_net_run(dev->base.env.now_ns(dev->base.env.arg));
}

static int
next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event)
{
	struct sim_dev *dev = (struct sim_dev *)base;
	struct sim_event *queued;

	device_catch_up(dev);
	queued = TAILQ_FIRST(&dev->events);
	if (queued == NULL)
		return 0;
	TAILQ_REMOVE(&dev->events, queued, in_queue);
	*event = queued->event;
	free(queued);
	return 1;
}

/* Returns the item, if there is one, as something that the device's user left behind. */
static void *
leftover(const struct sim_table *table, uint32_t index)
{
	sim_stats.leftovers += table->items[index] != NULL;
	return table->items[index];
}

static void
device_close(struct rdmsg_dev *base)
{
	struct sim_dev *dev = (struct sim_dev *)base;

	for (uint32_t i = 0; i < dev->ids.size; i++)
		if (leftover(&dev->ids, i) != NULL)
			sim_ops.cm_release(dev->ids.items[i]);
	for (uint32_t i = 0; i < dev->qps.size; i++)
		if (leftover(&dev->qps, i) != NULL)
			sim_queues.qp_destroy(dev->qps.items[i]);
	for (uint32_t i = 0; i < dev->lanes.size; i++)
		if (leftover(&dev->lanes, i) != NULL)
			sim_queues.lane_destroy(dev->lanes.items[i]);
	for (uint32_t i = 0; i < dev->regions.size; i++)
		if (leftover(&dev->regions, i) != NULL)
			mr_deregister(base, dev->regions.items[i]);
	for (struct sim_event *at = TAILQ_FIRST(&dev->events), *next; at != NULL; at = next) {
		next = TAILQ_NEXT(at, in_queue);
		free(at);
	}
	net_detach(dev);
	free(dev->ids.items);
	free(dev->qps.items);
	free(dev->lanes.items);
	free(dev->regions.items);
	free(dev);
}

struct rdmsg_dev_ops sim_ops = {
	.mr_register = mr_register,
	.mr_deregister = mr_deregister,
	.next_event = next_event,
	.close = device_close,
};

struct rdmsg_queue_ops sim_queues;

RTE_INIT(fill_ops)
{
	queues_fill_ops(&sim_queues);
	cm_fill_ops(&sim_ops);
}

static int
device_create(const struct sim_options *options, const struct rdmsg_dev_env *env,
	      struct rdmsg_dev **opened)
{
	struct sim_dev *dev = test_zeroed(sizeof(*dev));
	int rc;

	dev->options = options;
	TAILQ_INIT(&dev->events);
	dev->base = (struct rdmsg_dev){
		.ops = &sim_ops, .queues = &sim_queues, .env = *env, .event_fd = -1};
	dev->base.caps = (struct rdmsg_dev_caps){
		.max_qps = 1 << 16,
		.max_cqe = 1 << 20,
		.max_qp_wr = 1 << 14,
		.max_srq_wr = 1 << 20,
		.max_sge = options->max_sge,
		.max_inline = options->max_inline,
		.max_transfer = 1 << 20,
		.needs_lkey = options->lkey,
		.last_wqe_event = options->last_wqe,
		.flushes_receives = true,
		.sets_up_apart = options->apart,
	};
	rc = net_attach(dev);
	if (rc == 0 && options->threads && (rc = threads_adopt(dev)) < 0)
		net_detach(dev);
	if (rc < 0) {
		free(dev);
		return rc;
	}
	snprintf(dev->base.name, sizeof(dev->base.name), "sim%u", dev->host);
	device_catch_up(dev);
	*opened = &dev->base;
	return 0;
}

static int
device_open(const void *values, const struct rdmsg_dev_env *env, struct rdmsg_dev **opened)
{
	const struct sim_options *options = values;

	if (!options->threads)
		return device_create(options, env, opened);
	threads_enter(env);
	return threads_leave(device_create(options, env, opened));
}

static struct rdmsg_driver sim_driver = {
	.name = "sim",
	.summary = "A NIC and its network, simulated in memory",
	.options = {rows, RTE_DIM(rows), sizeof(struct sim_options)},
	.open = device_open,
};

RDMSG_DRIVER_REGISTER(sim_driver)
