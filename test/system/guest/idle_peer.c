/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One end of many idle connections, with an engine for each device string. It prints "connected"
 * once all are up, then a line for each that closes, and runs until it is killed.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kit/node.h"
#include "kit/test.h"

#define FIRST_PORT 7400
#define MAX_ENGINES 8
#define NAP_US 5000
#define SMALL "max_conns=64,max_message=4k,window=8,rx_budget=8,send_budget=8,tx_cap=8"

static struct engine {
	const char *spec;
	char address[RDMSG_ADDRESS_MAX];
	struct test_node *node;
	unsigned int connected;
} engines[MAX_ENGINES];

static void
on_event(struct test_link *link, const struct rdmsg_event *event)
{
	struct engine *engine = engines;

	while (engine->node != link->node)
		engine++;
	engine->connected += event->type == RDMSG_EVENT_CONNECTED;
	if (event->type == RDMSG_EVENT_CLOSED)
		printf("closed on %s: %s\n", engine->spec, rdmsg_reason_name(event->closed.reason));
}

static void
start(unsigned int index, const char *spec, const char *host, bool listens)
{
	struct engine *engine = &engines[index];
	struct rdmsg_listener *listener;
	char keys[256];

	snprintf(keys, sizeof(keys), "%s," SMALL, spec);
	snprintf(engine->address, sizeof(engine->address), "%s:%u", host, FIRST_PORT + index);
	engine->spec = spec;
	engine->node = test_node_open(&(struct test_node_conf){
		.spec = keys, .seed = 2 * index + listens, .source_mbufs = 16});
	engine->node->on_event = on_event;
	if (listens && rdmsg_listen(engine->node->worker, engine->address, &listener) != 0)
		fail_msg("%s", rdmsg_last_error());
}

int
main(int argc, char **argv)
{
	unsigned int count = argc - 4, conns;
	bool listens, announced = false;

	if (argc < 5 || count > MAX_ENGINES) {
		fputs("usage: idle_peer listen|dial HOST CONNECTIONS SPEC...\n", stderr);
		return 2;
	}
	listens = strcmp(argv[1], "listen") == 0;
	conns = strtoul(argv[3], NULL, 10);
	setvbuf(stdout, NULL, _IOLBF, 0);
	test_eal_init(128);
	for (unsigned int i = 0; i < count; i++)
		start(i, argv[4 + i], argv[2], listens);
	if (listens)
		fprintf(stderr, "listening on %s\n", argv[2]);
	for (;;) {
		bool all_up = true;

		for (struct engine *engine = engines; engine < engines + count; engine++) {
			struct test_node *node = engine->node;

			/* One at a time, since an emulated guest takes long over each. */
			if (!listens && node->link_count == engine->connected &&
			    node->link_count < conns)
				test_link_dial(node, engine->address,
					       (struct rdmsg_conn_params){0});
			test_node_step(node);
			all_up &= engine->connected == conns;
		}
		if (all_up && !announced)
			puts("connected");
		announced = all_up;
		usleep(NAP_US);
	}
}
