/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes the two hosts, keeps them running, and collects what they report. */
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

#include "fixture.h"
#include "kit/ethernet/switch.h"
#include "kit/spec.h"

#define PATIENCE_NS (60 * RDMSG_SECOND)
#define A_WHILE_NS (RDMSG_SECOND / 50)
#define A_WHILE_ROUNDS 50
#define POLL_BURST 5

struct settings settings;
struct host client, server;

static unsigned int descriptors_before;

struct rdmsg_lane *
lane_create(struct host *host, bool srq)
{
	struct rdmsg_lane_conf conf = {
		.tag = 1,
		.socket_id = -1,
		.max_qps = MAX_ENDS,
		.send_cq_depth = CQ_DEPTH,
		.recv_cq_depth = CQ_DEPTH,
		.srq_depth = srq ? QUEUE_DEPTH : 0,
	};
	struct rdmsg_lane *lane = NULL;

	assert_ok(host->queues->lane_create(host->dev, &conf, &lane));
	return lane;
}

struct rdmsg_mr *
region_register(struct host *host, void *addr, size_t length, unsigned int access)
{
	unsigned int i = 0;

	while (i < MAX_REGIONS - 1 && host->regions[i] != NULL)
		i++;
	assert_null(host->regions[i]);
	assert_ok(host->ops->mr_register(host->dev, addr, length, access, &host->regions[i]));
	return host->regions[i];
}

void
region_deregister(struct host *host, struct rdmsg_mr *mr)
{
	for (unsigned int i = 0; i < MAX_REGIONS; i++)
		if (host->regions[i] == mr)
			host->regions[i] = NULL;
	assert_ok(host->ops->mr_deregister(host->dev, mr));
}

static struct rdmsg_cm_id **
id_place(struct host *host, const struct rdmsg_cm_id *id)
{
	for (unsigned int i = 0; i < MAX_IDS; i++)
		if (host->ids[i] == id)
			return &host->ids[i];
	fail_msg("the device named an id that is unknown or was released");
	abort();
}

void
id_adopt(struct host *host, struct rdmsg_cm_id *id)
{
	assert_ptr_equal(id->dev, host->dev);
	assert_null(id->owner);
	id->owner = host;
	*id_place(host, NULL) = id;
}

static const struct rdmsg_cm_id *
event_subject(const struct rdmsg_dev_event *event)
{
	if (event->type > RDMSG_DEV_DISCONNECTED)
		return NULL;
	return event->type == RDMSG_DEV_REQUEST ? event->listener : event->id;
}

static bool
take_event(struct host *host, const struct rdmsg_cm_id *id, struct rdmsg_dev_event *event)
{
	for (unsigned int i = 0; i < host->event_count; i++) {
		if (event_subject(&host->events[i]) != id)
			continue;
		*event = host->events[i];
		host->event_count--;
		memmove(&host->events[i], &host->events[i + 1],
			(host->event_count - i) * sizeof(*event));
		return true;
	}
	return false;
}

void
id_release(struct host *host, struct rdmsg_cm_id *id)
{
	struct rdmsg_dev_event unread;

	while (take_event(host, id, &unread))
		continue;
	*id_place(host, id) = NULL;
	host->ops->cm_release(id);
}

void
host_open(struct host *host, const char *spec)
{
	struct rdmsg_dev_env env = rdmsg_dev_env_real();
	char whole[512];

	snprintf(whole, sizeof(whole), "%s%s", spec, test_network_keys(spec, host == &client));
	memset(host, 0, sizeof(*host));
	assert_ok(test_spec_parse(&host->spec, whole, NULL, NULL));
	assert_ok(rdmsg_spec_open(&host->spec, &env, &host->dev));
	host->ops = host->dev->ops;
	host->queues = host->dev->queues;
	host->has_srq = settings.srq && host->dev->caps.max_srq_wr > 0;
	host->lane = lane_create(host, host->has_srq);
	host->memory =
		mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(host->memory, MAP_FAILED);
	host->mr = region_register(host, host->memory, MEMORY_SIZE,
				   RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_READ_TARGET);
}

void
host_close(struct host *host)
{
	if (host->dev == NULL)
		return;
	for (unsigned int i = 0; i < MAX_IDS; i++)
		if (host->ids[i] != NULL)
			id_release(host, host->ids[i]);
	for (unsigned int i = 0; i < MAX_ENDS; i++)
		if (host->ends[i].qp != NULL)
			end_destroy_qp(&host->ends[i]);
	if (host->lane != NULL)
		assert_ok(host->queues->lane_destroy(host->lane));
	for (unsigned int i = 0; i < MAX_REGIONS; i++)
		if (host->regions[i] != NULL)
			region_deregister(host, host->regions[i]);
	host->ops->close(host->dev);
	host->dev = NULL;
	rdmsg_spec_free(&host->spec);
	munmap(host->memory, MEMORY_SIZE);
}

static void
hosts_open(void)
{
	host_open(&server, settings.server_spec);
	host_open(&client, settings.client_spec);
}

static void
hosts_close(void)
{
	host_close(&client);
	host_close(&server);
}

int
fixture_setup(void **state __rte_unused)
{
	static bool warm;

	/* A device's library may open descriptors at first use and keep them: that is no leak. */
	if (!warm) {
		warm = true;
		hosts_open();
		link_up();
		hosts_close();
	}
	descriptors_before = test_open_descriptors();
	hosts_open();
	return 0;
}

int
fixture_teardown(void **state __rte_unused)
{
	hosts_close();
	assert_int_equal(test_open_descriptors(), descriptors_before);
	return 0;
}

/* Soft-RoCE in Linux 6.12 raises one for each post in ERR. */
static bool
repeats_last_wqe(const struct host *host, const struct rdmsg_dev_event *event)
{
	return event > host->events && event->type == RDMSG_DEV_LAST_WQE &&
	       event[-1].type == event->type && event[-1].tag == event->tag;
}

static void
collect_events(struct host *host)
{
	struct pollfd wanted = {.fd = rdmsg_dev_event_fd(host->dev), .events = POLLIN};

	if (host->ignores_events)
		return;
	/* One at a time, so that the descriptor has to stay readable while more are waiting. */
	while (!host->sleeps_on_event_fd || wanted.fd < 0 || poll(&wanted, 1, 0) == 1) {
		struct rdmsg_dev_event *event = &host->events[host->event_count];
		int got;

		assert_true(host->event_count < MAX_EVENTS);
		got = host->ops->next_event(host->dev, event);
		assert_in_range(got, 0, 1);
		if (got == 0)
			return;
		if (event_subject(event) != NULL)
			assert_ptr_equal((*id_place(host, event_subject(event)))->owner, host);
		if (event->type == RDMSG_DEV_REQUEST)
			id_adopt(host, event->id);
		host->event_count += !repeats_last_wqe(host, event);
	}
}

/* Returns how many of the new completions are successes. */
static unsigned int
collect_completions(struct host *host, struct completions *queue,
		    int (*poll_cq)(struct rdmsg_lane *, struct rdmsg_wc *, unsigned int))
{
	struct rdmsg_wc wcs[POLL_BURST] = {0};
	unsigned int successes = 0;
	int count;

	host->lane->now_ns = host->dev->env.now_ns(host->dev->env.arg);
	count = poll_cq(host->lane, wcs, POLL_BURST);
	assert_in_range(count, 0, POLL_BURST);
	for (int i = 0; i < count; i++) {
		assert_true(queue->tail - queue->head < CQ_DEPTH);
		queue->wcs[queue->tail++ % CQ_DEPTH] = wcs[i];
		successes += wcs[i].status == RDMSG_WC_SUCCESS;
	}
	return successes;
}

static void
collect_sends(struct host *host)
{
	unsigned int successes = collect_completions(host, &host->sends, host->queues->poll_send);

	if (successes > host->signalled_outstanding)
		fail_msg("an unsignalled request gave a successful completion");
	host->signalled_outstanding -= successes;
}

bool
host_lane_is_readable(struct host *host)
{
	struct pollfd wanted = {.fd = host->queues->lane_fd(host->lane), .events = POLLIN};

	assert_true(wanted.fd >= 0);
	return poll(&wanted, 1, 0) == 1;
}

void
host_arm_lane(struct host *host)
{
	unsigned int before = host->sends.tail + host->receives.tail;

	host->wake_ns = UINT64_MAX;
	host->lane->now_ns = host->dev->env.now_ns(host->dev->env.arg);
	assert_ok(host->queues->lane_arm(host->lane, &host->wake_ns));
	collect_completions(host, &host->receives, host->queues->poll_recv);
	collect_sends(host);
	if (host->sends.tail + host->receives.tail != before)
		host->wake_ns = 0;
}

static void
host_run(struct host *host)
{
	if (host->dev == NULL)
		return;
	collect_events(host);
	if (host->sleeps_on_lane && host->dev->env.now_ns(host->dev->env.arg) < host->wake_ns &&
	    !host_lane_is_readable(host))
		return;
	collect_completions(host, &host->receives, host->queues->poll_recv);
	if (host->sleeps_on_lane || host->signalled_outstanding > 0)
		collect_sends(host);
	if (host->sleeps_on_lane)
		host_arm_lane(host);
}

uint64_t
deadline_start(void)
{
	return test_now_ns() + PATIENCE_NS;
}

void
run_once(uint64_t deadline, const char *awaited)
{
	static unsigned int rounds;

	if (test_now_ns() > deadline)
		fail_msg("gave up waiting for %s", awaited);
	host_run(&client);
	host_run(&server);
	/* A device in the kernel may need this CPU. */
	if (++rounds % 64 == 0)
		sched_yield();
}

void
run_a_while(void)
{
	uint64_t end = test_now_ns() + A_WHILE_NS;

	for (unsigned int round = 0; round < A_WHILE_ROUNDS || test_now_ns() < end; round++)
		run_once(UINT64_MAX, "nothing");
}

struct rdmsg_dev_event
await_any_event(struct host *host, const struct rdmsg_cm_id *id)
{
	uint64_t deadline = deadline_start();
	struct rdmsg_dev_event event;

	while (!take_event(host, id, &event))
		run_once(deadline, host == &client ? "a client's event" : "a server's event");
	return event;
}

struct rdmsg_dev_event
await_event(struct host *host, const struct rdmsg_cm_id *id, enum rdmsg_dev_event_type type)
{
	struct rdmsg_dev_event event = await_any_event(host, id);

	if (event.type != type)
		fail_msg("event %d came in place of %d, with error %d: %s", event.type, type,
			 event.error, event.detail);
	return event;
}

struct rdmsg_wc
await_send(struct host *host)
{
	uint64_t deadline = deadline_start();

	while (host->sends.head == host->sends.tail) {
		run_once(deadline, "a send completion");
		if (!host->sleeps_on_lane)
			collect_sends(host);
	}
	return host->sends.wcs[host->sends.head++ % CQ_DEPTH];
}

struct rdmsg_wc
await_receive(struct host *host)
{
	run_until(host->receives.head != host->receives.tail);
	return host->receives.wcs[host->receives.head++ % CQ_DEPTH];
}

void
assert_no_completions(void)
{
	run_a_while();
	collect_sends(&client);
	collect_sends(&server);
	assert_int_equal(client.sends.tail - client.sends.head, 0);
	assert_int_equal(server.sends.tail - server.sends.head, 0);
	assert_int_equal(client.receives.tail - client.receives.head, 0);
	assert_int_equal(server.receives.tail - server.receives.head, 0);
}

void
assert_no_events(void)
{
	run_a_while();
	assert_int_equal(client.event_count + server.event_count, 0);
}
