/* SPDX-License-Identifier: BSD-3-Clause */
/* Serves the peer's reads and writes, in order. */
#include "heat.h"
#include "link.h"

void
shm_responder_reset(struct shm_path *p)
{
	p->responder.requests = shm_link_reader(p->link, SHM_REQUESTS);
	p->responder.responses = shm_link_writer(p->link, SHM_RESPONSES);
}

/* The flag releases what was served before. */
static bool
deny(struct shm_path *p)
{
	shm_reader_publish(&p->responder.requests);
	shm_set_flags(p, SHM_DENIED, 0);
	shm_set_failed(p, RDMSG_REASON_ACCESS_DENIED, 0);
	return false;
}

/* Returns whether the record is done with. */
static bool
serve_write(struct shm_path *p, const struct rdmsg_target *target, const uint8_t *data,
	    uint32_t length)
{
	const struct shm_group *g = shm_group_of(p->base.group);
	struct rdmsg_keys *keys = g->base.dev->keys;
	uint8_t *to = rdmsg_keys_pin(keys, g->index, target, RDMSG_ACCESS_REMOTE_WRITE);

	if (to == NULL)
		return deny(p);
	memcpy(to, data, length);
	rdmsg_keys_unpin(keys, g->index);
	p->responder.requests.count += length;
	return true;
}

/* The request stays in the ring until it is answered, and is checked anew for each record. */
static bool
serve_read(struct shm_path *p, const struct rdmsg_target *target, uint32_t *moved)
{
	const struct shm_group *g = shm_group_of(p->base.group);
	struct rdmsg_keys *keys = g->base.dev->keys;
	struct shm_responder *r = &p->responder;
	uint32_t length = RTE_MIN(target->length - r->served, r->responses.max_payload);
	const uint8_t *from;

	if (!shm_writer_has_room(&r->responses, length) && !shm_writer_refresh(&r->responses))
		shm_fail_protocol(p, "an acknowledgement of data that was not sent");
	r->is_full = !shm_writer_has_room(&r->responses, length);
	if (r->is_full)
		return false;
	from = rdmsg_keys_pin(keys, g->index, target, RDMSG_ACCESS_REMOTE_READ);
	if (from == NULL)
		return deny(p);
	memcpy(shm_writer_payload(&r->responses), from + r->served, length);
	rdmsg_keys_unpin(keys, g->index);
	shm_writer_commit(&r->responses, SHM_RECORD_DATA, length);
	*moved += length;
	r->served = r->served + length == target->length ? 0 : r->served + length;
	return r->served == 0;
}

static bool
serve(struct shm_path *p, const struct shm_record *record, uint32_t *moved)
{
	uint32_t length = record->length - sizeof(struct rdmsg_target);
	struct rdmsg_target target;

	memcpy(&target, record->payload, sizeof(target));
	/* The compiler must not go back to the shared copy. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (record->kind == SHM_RECORD_WRITE && length - 1 < target.length)
		return serve_write(p, &target, record->payload + sizeof(target), length);
	if (record->kind == SHM_RECORD_READ && p->responder.served < target.length)
		return serve_read(p, &target, moved);
	shm_fail_protocol(p, "an impossible read or write");
	return false;
}

uint32_t
shm_responder_turn(struct shm_path *p)
{
	struct shm_responder *r = &p->responder;
	enum shm_ring_result found;
	struct shm_record record;
	uint32_t moved = 0;

	r->is_full = false;
	while (moved < SHM_TURN_BYTES && !r->is_full && shm_is_live(p) &&
	       (found = shm_reader_peek(&r->requests, &record)) != SHM_RING_WAIT) {
		if (found != SHM_RING_READY || record.length < sizeof(struct rdmsg_target)) {
			shm_fail_protocol(p, "an impossible read or write");
		} else if (serve(p, &record, &moved)) {
			shm_reader_consume(&r->requests, &record);
			shm_reader_publish(&r->requests);
			moved += shm_span(record.length);
		}
	}
	if (moved > 0)
		shm_announce_progress(p);
	return moved;
}
