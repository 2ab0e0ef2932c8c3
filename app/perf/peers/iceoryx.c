/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The job over iceoryx, with no copy: a message is written in a loaned chunk, and read there.
 * A full queue holds the publisher up, so that nothing is lost.
 */
#include <stdio.h>
#include <unistd.h>

#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>

#include "perf/peers/peer.h"

#define SERVICE "rdmsg-compare"
#define NAP_US 1000

static iox_pub_t publisher;
static iox_sub_t subscriber;

bool
transport_send(void)
{
	void *chunk;

	if (iox_pub_loan_aligned_chunk(publisher, &chunk, self.size, JOB_BLOCK) !=
	    AllocationResult_SUCCESS)
		peer_fail("iceoryx has no chunk of %u bytes to lend.", self.size);
	peer_fill(chunk, self.sent);
	iox_pub_publish_chunk(publisher, chunk);
	return true;
}

/* A chunk is released at the next poll, so that this never delays a reply. */
void
transport_poll(void)
{
	static const void *held;
	const void *chunk;

	if (held != NULL)
		iox_sub_release_chunk(subscriber, held);
	held = NULL;
	if (iox_sub_take_chunk(subscriber, &chunk) == ChunkReceiveResult_SUCCESS) {
		peer_check(chunk, peer_size(self.received), self.received);
		self.received++;
		held = chunk;
	}
}

/* Several runs use one RouDi, and each has names of its own. */
void
transport_open(struct peer_card *own)
{
	static iox_pub_storage_t storage;
	iox_pub_options_t options;

	snprintf(own->address, sizeof(own->address), "end-%d", getpid());
	iox_set_loglevel(Iceoryx_LogLevel_Warn);
	iox_runtime_init(own->address);
	iox_pub_options_init(&options);
	options.subscriberTooSlowPolicy = ConsumerTooSlowPolicy_WAIT_FOR_CONSUMER;
	publisher = iox_pub_init(&storage, SERVICE, own->address, "data", &options);
}

void
transport_connect(const struct peer_card *other)
{
	static iox_sub_storage_t storage;
	iox_sub_options_t options;

	iox_sub_options_init(&options);
	options.queueCapacity = self.window;
	options.queueFullPolicy = QueueFullPolicy_BLOCK_PRODUCER;
	subscriber = iox_sub_init(&storage, SERVICE, other->address, "data", &options);
	while (!iox_pub_has_subscribers(publisher))
		usleep(NAP_US);
}

/* The C binding does not know it. */
const char *
transport_version(void)
{
	return ICEORYX_VERSION;
}
