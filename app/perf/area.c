/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory of the read and write tests: its size, its key, and what its slots hold. */
#include <string.h>

#include "perf/area.h"
#include "perf/payload.h"

_Static_assert(sizeof(struct rdmsg_key) <= RDMSG_PRIVATE_DATA_MAX, "an accept carries the key");

static uint64_t
area_bytes(const struct end *end)
{
	const struct trial *trial = end->run->trial;
	uint64_t slots =
		trial_has_slots(trial) ? (uint64_t)trial->window * (end->link_count - 1) : 1;

	return slots * RTE_MAX(trial->size, 1U);
}

int
area_open(struct end *end, bool server, struct app_worker *worker)
{
	bool reads = end->run->trial->test == TEST_READ;
	bool direct = server && end->run->trial->in_place != IN_PLACE_OFF;
	unsigned int access = reads ? RDMSG_EXPORT_READ : RDMSG_EXPORT_WRITE;
	uint64_t bytes = area_bytes(end);
	int rc;

	if (direct) {
		/* Closing the engine frees it. */
		access |= RDMSG_EXPORT_READ;
		rc = rdmsg_mem_alloc(end->run->engine, bytes, access, &end->area.addr,
				     &end->area.mem);
		if (rc < 0)
			return app_fail_library(-rc);
	} else {
		rc = app_worker_add_area(end->run->engine, worker, bytes, run_end_total(end->run));
		if (rc < 0)
			return rc;
		end->area = worker->area;
	}
	/* EAL's heap may hand out pages that have not been faulted in yet. */
	memset(end->area.addr, 0, bytes);
	if (server)
		rc = rdmsg_mem_export(end->area.mem, end->area.addr, bytes, access, &end->key);
	return rc < 0 ? app_fail_library(-rc) : 0;
}

void
area_take_key(struct end *end, const struct rdmsg_event *event)
{
	memcpy(&end->key, event->peer.data, sizeof(end->key));
	if (event->peer.length != sizeof(end->key) ||
	    rdmsg_key_length(&end->key) != area_bytes(end))
		end_fail_protocol(end);
}

static void *
slot(const struct end *end, const struct link *link, uint64_t sequence)
{
	return (char *)end->area.addr + area_offset(end, link, sequence);
}

void
area_fill(const struct end *end, const struct link *link, uint64_t sequence)
{
	payload_fill_bytes(end->payload, slot(end, link, sequence), end->run->trial->size,
			   link_payload_key(link, sequence), 0);
}

bool
area_is_intact(const struct end *end, const struct link *link, uint64_t sequence)
{
	return payload_bytes_match(end->payload, slot(end, link, sequence), end->run->trial->size,
				   link_payload_key(link, sequence));
}
