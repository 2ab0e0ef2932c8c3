/* SPDX-License-Identifier: BSD-3-Clause */
/* This end's reads and writes, which the peer's poll serves. */
#include "heat.h"
#include "link.h"

void
shm_requester_reset(struct shm_path *p)
{
	p->requester.requests = shm_link_writer(p->link, SHM_REQUESTS);
	p->requester.responses = shm_link_reader(p->link, SHM_RESPONSES);
}

/* A write is done once the peer's count of stored bytes has passed it. */
static void
refresh(struct shm_path *p)
{
	struct shm_requester *r = &p->requester;
	bool sound = shm_writer_refresh(&r->requests);
	uint32_t stored = shm_writer_count(&r->requests) - r->stored;

	if (!sound || stored > (r->opcode == RDMSG_OP_WRITE ? r->outstanding : 0)) {
		shm_fail_protocol(p, "an acknowledgement of writes that were not made");
		return;
	}
	r->stored += stored;
	r->outstanding -= stored;
	if (stored > 0)
		path_note_transferred(&p->base, stored);
}

static bool
reserve(struct shm_path *p, uint32_t length)
{
	if (!shm_writer_has_room(&p->requester.requests, length))
		refresh(p);
	return shm_writer_has_room(&p->requester.requests, length);
}

/* Each record names all that is left of the range, so the first one vouches for the whole. */
static uint32_t
request_write(struct shm_path *p, const struct path_transfer *transfer)
{
	struct shm_writer *requests = &p->requester.requests;
	struct rdmsg_target rest = {transfer->remote_addr, transfer->rkey};
	const struct rdmsg_sge *piece = transfer->pieces;
	uint32_t offset = 0, bytes = 0;

	for (unsigned int i = 0; i < transfer->count; i++)
		rest.length += transfer->pieces[i].length;
	while (rest.length > 0) {
		uint32_t length =
			RTE_MIN(rest.length, (uint32_t)(requests->max_payload - sizeof(rest)));
		uint8_t *to = shm_writer_payload(requests);

		if (!reserve(p, sizeof(rest) + length))
			break;
		memcpy(to, &rest, sizeof(rest));
		for (uint32_t done = 0, part; done < length; done += part) {
			part = RTE_MIN(length - done, piece->length - offset);
			memcpy(to + sizeof(rest) + done, sge_bytes(piece) + offset, part);
			offset += part;
			if (offset == piece->length) {
				piece++;
				offset = 0;
			}
		}
		shm_writer_commit(requests, SHM_RECORD_WRITE, sizeof(rest) + length);
		p->requester.outstanding += length;
		rest.addr += length;
		rest.length -= length;
		bytes += length;
	}
	return bytes;
}

static uint32_t
request_read(struct shm_path *p, const struct path_transfer *transfer)
{
	struct shm_requester *r = &p->requester;
	uint32_t bytes = 0;

	for (unsigned int i = 0; i < transfer->count && r->end - r->oldest < SHM_MAX_READS &&
				 reserve(p, sizeof(struct rdmsg_target));
	     i++) {
		const struct rdmsg_target target = {transfer->remote_addr + bytes, transfer->rkey,
						    transfer->pieces[i].length};

		r->reads[r->end++ % SHM_MAX_READS] = transfer->pieces[i];
		memcpy(shm_writer_payload(&r->requests), &target, sizeof(target));
		shm_writer_commit(&r->requests, SHM_RECORD_READ, sizeof(target));
		bytes += target.length;
	}
	r->outstanding += bytes;
	return bytes;
}

uint32_t
shm_transfer(struct path *path, const struct path_transfer *transfer)
{
	struct shm_path *p = shm_path_of(path);
	int direct =
		transfer->remote_addr & RDMSG_KEYS_MAPPABLE ? shm_direct_transfer(p, transfer) : -1;
	uint32_t bytes = 0;

	if (direct > 0) {
		path_set_stall(path, RDMSG_STALL_NONE, true);
		return direct;
	}
	if (p->requester.outstanding == 0)
		p->requester.opcode = transfer->opcode;
	shm_set_flags(p, SHM_HAS_REQUESTS, 0);
	if (direct < 0 && p->requester.opcode == transfer->opcode)
		bytes = transfer->opcode == RDMSG_OP_READ ? request_read(p, transfer)
							  : request_write(p, transfer);
	path_set_stall(path, bytes > 0 ? RDMSG_STALL_NONE : RDMSG_STALL_SEND_QUEUE, bytes > 0);
	shm_set_waiting(p, true);
	if (bytes > 0) {
		shm_warm(p);
		shm_announce(p);
	}
	return bytes;
}

static uint32_t
take_responses(struct shm_path *p, uint32_t most)
{
	struct shm_requester *r = &p->requester;
	enum shm_ring_result found;
	struct shm_record record;
	uint32_t bytes = 0;

	while (bytes < most && r->oldest != r->end &&
	       (found = shm_reader_peek(&r->responses, &record)) != SHM_RING_WAIT) {
		struct rdmsg_sge *read = &r->reads[r->oldest % SHM_MAX_READS];

		if (found != SHM_RING_READY || record.kind != SHM_RECORD_DATA ||
		    record.length - 1 >= read->length) {
			shm_fail_protocol(p, "data that no read asked for");
			break;
		}
		memcpy(sge_bytes(read), record.payload, record.length);
		read->addr += record.length;
		read->length -= record.length;
		r->oldest += read->length == 0;
		shm_reader_consume(&r->responses, &record);
		shm_reader_publish(&r->responses);
		bytes += record.length;
	}
	if (bytes > 0) {
		r->outstanding -= bytes;
		path_note_transferred(&p->base, bytes);
		shm_announce_progress(p);
	}
	return bytes;
}

uint32_t
shm_requester_turn(struct shm_path *p, uint32_t most)
{
	refresh(p);
	shm_direct_update(p);
	if (p->base.stall == RDMSG_STALL_SEND_QUEUE)
		path_wake_tx(&p->base);
	return take_responses(p, most);
}
