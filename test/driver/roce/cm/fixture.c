/* SPDX-License-Identifier: BSD-3-Clause */
/* Two connection managers on a fake clock, joined by a stand-in for the link. */
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <rte_ip.h>

#include "fixture.h"

#define TICK_NS RDMSG_MILLISECOND
#define PATIENCE_NS (100 * RDMSG_SECOND)

struct host client, server;

static struct host *
host_of(struct roce_dev *dev)
{
	return container_of(dev, struct host, dev);
}

void
inject_bytes(struct host *to, rte_be32_t from, const uint8_t *bytes)
{
	struct roce_mad *mad = &to->inbox[to->tail % QUEUE_SIZE];

	assert_true(to->tail++ - to->head < QUEUE_SIZE);
	mad->from = (struct roce_route){.ip = from};
	memcpy(mad->bytes, bytes, ROCE_MAD_SIZE);
}

void
inject(struct host *to, rte_be32_t from, const struct mad_message *message)
{
	uint8_t bytes[ROCE_MAD_SIZE];

	roce_mad_build(message, bytes);
	inject_bytes(to, from, bytes);
}

bool
roce_link_receive_silence(struct roce_dev *dev __rte_unused, struct roce_peer_qp *peer __rte_unused)
{
	return false;
}

bool
roce_link_receive_mad(struct roce_dev *dev, struct roce_mad *mad)
{
	struct host *host = host_of(dev);

	if (host->head == host->tail)
		return false;
	*mad = host->inbox[host->head++ % QUEUE_SIZE];
	return true;
}

void
roce_link_send_mad(struct roce_dev *dev, const struct roce_route *to, const void *bytes)
{
	struct host *host = host_of(dev), *other = host == &client ? &server : &client;
	struct mad_message message;
	unsigned int copies = 1;

	if (roce_mad_parse(bytes, &message) == MAD_SOUND) {
		host->sent[message.kind]++;
		host->latest[message.kind] = message;
		if (host->lose[message.kind] > 0) {
			host->lose[message.kind]--;
			copies = 0;
		} else if (host->doubled[message.kind] > 0) {
			host->doubled[message.kind]--;
			copies = 2;
		}
	}
	while (copies-- > 0 && to->ip == other->dev.ip && other->inbox != NULL)
		inject_bytes(other, dev->ip, bytes);
}

int
roce_link_route(struct roce_dev *dev, rte_be32_t ip, bool ask, struct roce_route *route)
{
	struct host *host = host_of(dev);

	if (host->arp_requests >= host->arp_requests_needed) {
		*route = (struct roce_route){.ip = ip};
		return 0;
	}
	host->arp_requests += ask;
	return -EAGAIN;
}

void
roce_link_reroute(struct roce_dev *dev __rte_unused, uint32_t qp_num __rte_unused,
		  struct roce_route *route __rte_unused)
{
}

void
host_open(struct host *host, unsigned int number)
{
	*host = (struct host){.next_qp_num = 1000 * number};
	host->inbox = test_zeroed(QUEUE_SIZE * sizeof(*host->inbox));
	host->dev.base.env = (struct rdmsg_dev_env){test_clock_read, test_clock_random};
	host->dev.base.event_fd = epoll_create1(EPOLL_CLOEXEC);
	host->dev.options = &host->options;
	host->dev.ip = rte_cpu_to_be_32(RTE_IPV4(198U, 18, 0, number));
	host->dev.mtu = 1024;
	assert_int_equal(roce_cm_open(&host->dev, &host->ops), 0);
}

void
host_close(struct host *host)
{
	if (host->inbox == NULL)
		return;
	roce_cm_close(&host->dev);
	close(host->dev.base.event_fd);
	free(host->inbox);
	host->inbox = NULL;
}

static int
cm_setup(void **state __rte_unused)
{
	char bound[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *listener;

	test_clock_reset();
	test_clock_ns = 1;
	host_open(&client, 1);
	host_open(&server, 2);
	return server.ops.cm_listen(&server.dev.base, ":" RTE_STR(PORT), &listener, bound);
}

static int
cm_teardown(void **state __rte_unused)
{
	host_close(&client);
	host_close(&server);
	return 0;
}

/* Runs the host until it has an event, which it then holds. */
static bool
run(struct host *host)
{
	while (!host->has_event && host->inbox != NULL) {
		host->has_event = roce_cm_next_event(&host->dev, &host->event) == 1;
		if (host->head == host->tail && host->dev.cm->armed_for_ns > test_clock_ns)
			break;
	}
	return host->has_event;
}

bool
take_event(struct host *host, struct rdmsg_dev_event *event)
{
	if (!run(host))
		return false;
	*event = host->event;
	host->has_event = false;
	return true;
}

struct rdmsg_dev_event
await(struct host *host, enum rdmsg_dev_event_type type)
{
	uint64_t deadline = test_clock_ns + PATIENCE_NS;
	struct rdmsg_dev_event event;

	for (; !take_event(host, &event); test_clock_ns += host->head == host->tail ? TICK_NS : 0) {
		run(host == &client ? &server : &client);
		assert_true(test_clock_ns < deadline);
	}
	assert_int_equal(event.type, type);
	return event;
}

void
pass(uint64_t ns)
{
	for (uint64_t end = test_clock_ns + ns; test_clock_ns <= end; test_clock_ns += TICK_NS) {
		assert_false(run(&client));
		assert_false(run(&server));
	}
}

unsigned int
id_count(const struct host *host)
{
	unsigned int count = 0;

	for (unsigned int state = 0; state < CM_STATE_COUNT; state++)
		count += state != CM_LISTENING ? host->dev.cm->state_counts[state] : 0;
	return count;
}

struct rdmsg_cm_id *
resolve(void)
{
	struct rdmsg_cm_id *id = NULL;

	assert_int_equal(client.ops.cm_resolve(&client.dev.base, "198.18.0.2:" RTE_STR(PORT), &id),
			 0);
	return id;
}

struct rdmsg_cm_id *
dial(void)
{
	struct rdmsg_endpoint endpoint = {.qp_num = client.next_qp_num++};
	struct rdmsg_cm_id *id = resolve();

	assert_ptr_equal(await(&client, RDMSG_DEV_RESOLVED).id, id);
	assert_int_equal(client.ops.cm_connect(id, &endpoint, "hello", 5), 0);
	return id;
}

void
answer(struct rdmsg_cm_id *id)
{
	struct rdmsg_endpoint endpoint = {.qp_num = server.next_qp_num++};

	assert_int_equal(server.ops.cm_accept(id, &endpoint, "welcome", 7), 0);
}

struct pair
connect_pair(void)
{
	struct pair pair = {.dialler = dial()};
	struct rdmsg_dev_event event = await(&server, RDMSG_DEV_REQUEST);

	assert_string_equal(event.data, "hello");
	memcpy(&pair.acceptor_path, &event.path, sizeof(pair.acceptor_path));
	pair.acceptor = event.id;
	answer(pair.acceptor);
	event = await(&client, RDMSG_DEV_RESPONSE);
	assert_string_equal(event.data, "welcome");
	memcpy(&pair.dialler_path, &event.path, sizeof(pair.dialler_path));
	assert_int_equal(client.ops.cm_establish(pair.dialler), 0);
	assert_ptr_equal(await(&server, RDMSG_DEV_ESTABLISHED).id, pair.acceptor);
	return pair;
}

int
main(void)
{
	return cases_run("cm", NULL, cm_setup, cm_teardown);
}
