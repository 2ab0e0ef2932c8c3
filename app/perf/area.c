/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory of the read and write tests: its size, its key, and what --verify expects in it. */
#include <string.h>

#include "perf/area.h"
#include "perf/payload.h"

_Static_assert(SOURCE_PLACES > MAX_WINDOW, "a slot would get the same bytes twice running");
_Static_assert(sizeof(struct rdmsg_key) <= RDMSG_PRIVATE_DATA_MAX, "an accept carries the key");

static bool
holds_source(const struct end *end, bool server)
{
	return server == (end->run->trial->test == TEST_READ);
}

static uint64_t
area_bytes(const struct end *end, bool server)
{
	const struct trial *trial = end->run->trial;
	uint64_t bytes = RTE_MAX(trial->size, 1U);

	if (!end->verify)
		return bytes;
	if (holds_source(end, server))
		return bytes + SOURCE_PLACES;
	return bytes * trial->window * (end->link_count - 1);
}

static uint64_t
source_pattern(const struct end *end)
{
	return end->index + 1;
}

int
area_open(struct end *end, bool server, struct app_worker *worker)
{
	bool source = holds_source(end, server);
	uint64_t bytes = area_bytes(end, server);
	int rc = app_worker_add_area(end->run->engine, worker, bytes, run_end_total(end->run));

	if (rc < 0)
		return rc;
	end->area = worker->area;
	if (source && end->verify)
		payload_fill_bytes(end->area.addr, bytes, source_pattern(end));
	if (server)
		rc = rdmsg_mem_export(end->area.mem, end->area.addr, bytes,
				      source ? RDMSG_EXPORT_READ : RDMSG_EXPORT_WRITE, &end->key);
	return rc < 0 ? app_fail_library(-rc) : 0;
}

void
area_take_key(struct end *end, const struct rdmsg_event *event)
{
	memcpy(&end->key, event->peer.data, sizeof(end->key));
	if (event->peer.length != sizeof(end->key) ||
	    rdmsg_key_length(&end->key) != area_bytes(end, true))
		end_fail_protocol(end);
}

bool
area_is_intact(const struct end *end, const struct link *link, uint64_t sequence)
{
	const char *slot = (const char *)end->area.addr + area_target_offset(end, link, sequence);

	return payload_bytes_match(slot, end->run->trial->size, source_pattern(end),
				   area_source_offset(end, link, sequence));
}
