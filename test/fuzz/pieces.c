/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes the TLS handshake in pieces, from the network between a dialler and a listener. The input
 * is a byte of options, and then what becomes of each packet.
 */
#include "fuzz.h"
#include "kit/clock.h"
#include "kit/device/net.h"
#include "kit/psk.h"
#include "kit/spec.h"
#include "kit/test.h"
#include "msg/core/options.h"
#include "secure/device.h"
#include "secure/secure.h"

#define KEPT 32
#define MOST_STEPS 2000

static const uint8_t hello[RDMSG_CM_CONNECT_DATA] = "hello", answer[WIRE_HANDSHAKE_SIZE] = "answer";
static const struct rdmsg_endpoint endpoint = {1};

struct end {
	struct rdmsg_spec spec;
	struct options options;
	struct rdmsg_dev *dev;
};

static struct play {
	struct input input;
	bool rejects, has_common_key, was_changed, was_answered, has_ended;
	struct rdmsg_cm_id *request;
	unsigned int packets;
	uint8_t kept[KEPT][RDMSG_CM_REPLY_DATA];
} play;

static uint64_t
spoil(struct sim_packet *packet, void *arg __rte_unused)
{
	unsigned int choice = input_choice(&play.input, 16);
	unsigned int at = choice > 9 ? input_choice(&play.input, packet->length + 1) : 0;

	memcpy(play.kept[play.packets++ % KEPT], packet->data, packet->length);
	play.was_changed |= choice > 9;
	if (choice == 10 && at < packet->length)
		packet->data[at] ^= input_number(&play.input, 1);
	for (; choice == 11 && at < packet->length; at++)
		packet->data[at] = input_number(&play.input, 1);
	if (choice == 12)
		memcpy(packet->data, play.kept[at % KEPT], packet->length);
	if (choice == 13)
		packet->length = at;
	if (choice == 14 && packet->type == SIM_CM_REJECT)
		packet->type = SIM_CM_RESPONSE;
	return choice == 15 ? at * RDMSG_SECOND / 8 : 0;
}

static void
open_end(struct end *end, const char *spec, const char *keys, bool encrypts)
{
	struct rdmsg_dev_env env = {test_clock_read, test_clock_random, .encrypts = encrypts};

	CHECK(tls_context_open(test_psk_file(keys), &env.tls) == 0);
	CHECK(test_spec_parse(&end->spec, spec, &options_table, &end->options) == 0);
	CHECK(rdmsg_spec_open(&end->spec, &env, &end->dev) == 0 && secure_wrap(end->dev) == 0);
}

static void
close_end(struct end *end)
{
	struct tls_context *context = end->dev->env.tls;

	end->dev->ops->close(end->dev);
	rdmsg_spec_free(&end->spec);
	tls_context_close(context);
}

static void
check_data(const struct rdmsg_dev_event *event, const uint8_t *data, size_t length)
{
	CHECK(play.has_common_key && event->data_length == length);
	CHECK(memcmp(event->data, data, length) == 0);
}

static void
on_request(const struct rdmsg_dev_event *event)
{
	const struct rdmsg_dev_ops *ops = event->id->dev->ops;

	if (event->error != 0) {
		CHECK(wire_unproven_reason(event->error) != 0);
		ops->cm_release(event->id);
		return;
	}
	check_data(event, hello, sizeof(hello));
	CHECK(play.request == NULL && event->path.psk == 1);
	play.request = event->id;
	if (play.rejects)
		CHECK(ops->cm_reject(event->id, answer, sizeof(answer)) == 0);
	else
		CHECK(ops->cm_accept(event->id, &endpoint, answer, sizeof(answer)) == 0);
}

/* An answer is the listener's own, or says nothing. */
static void
on_dial_event(const struct rdmsg_dev_event *event)
{
	static const uint8_t nothing[sizeof(event->data)];

	if (event->type == RDMSG_DEV_RESOLVED) {
		CHECK(event->id->dev->ops->cm_connect(event->id, &endpoint, hello, sizeof(hello)) ==
		      0);
		return;
	}
	play.has_ended = true;
	if (event->type == RDMSG_DEV_RESPONSE ||
	    (event->type == RDMSG_DEV_REJECTED &&
	     memcmp(event->data, nothing, event->data_length) != 0)) {
		CHECK(play.request != NULL && !play.was_answered);
		check_data(event, answer, sizeof(answer));
		play.was_answered = true;
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const key_lists[] = {"a", "ba", "a", "b"};
	char address[RDMSG_ADDRESS_SIZE], bound[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *listening, *dialling;
	struct end dialler, listener;
	struct rdmsg_dev_event event;
	unsigned int options;

	fuzz_start_eal(64);
	play = (struct play){{data, size}};
	options = input_number(&play.input, 1);
	play.has_common_key = options % 4 != 3;
	play.rejects = options & 4;
	test_clock_reset();
	sim_net_reset(1, test_clock_ns);
	sim_net_set_filter(spoil, NULL);
	open_end(&dialler, "sim,sim_host=1", key_lists[options % 4], options & 8);
	open_end(&listener, "sim,sim_host=2", "a", options & 8);
	sim_address((struct sim_place){2}, 7400, address);
	CHECK(listener.dev->ops->cm_listen(listener.dev, address, &listening, bound) == 0);
	CHECK(dialler.dev->ops->cm_resolve(dialler.dev, address, &dialling) == 0);
	for (unsigned int i = 0; i < MOST_STEPS && sim_net_next_ns() != SIM_NEVER; i++) {
		test_clock_ns = sim_net_next_ns();
		sim_net_run(test_clock_ns);
		while (listener.dev->ops->next_event(listener.dev, &event) == 1)
			if (event.type == RDMSG_DEV_REQUEST)
				on_request(&event);
		while (dialler.dev->ops->next_event(dialler.dev, &event) == 1) {
			CHECK(event.id == dialling);
			on_dial_event(&event);
		}
	}
	CHECK(play.was_changed || (play.has_ended && play.was_answered == play.has_common_key));
	dialler.dev->ops->cm_release(dialling);
	if (play.request != NULL)
		listener.dev->ops->cm_release(play.request);
	listener.dev->ops->cm_release(listening);
	close_end(&dialler);
	close_end(&listener);
	CHECK(sim_net_stats()->leftovers == 0);
	return 0;
}
