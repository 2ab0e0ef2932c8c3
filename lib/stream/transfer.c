/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads and writes: this end's, and the peer's, which are checked against their keys. */
#include "stream/stream.h"

_Static_assert(PATH_TRANSFER_BYTES <= STREAM_MAX_PAYLOAD, "a transfer is one frame");

static uint32_t
send_read(struct stream_path *p, const struct path_transfer *transfer)
{
	struct stream_transfers *t = &p->transfers;
	const struct rdmsg_target target = {transfer->remote_addr, transfer->rkey,
					    transfer->pieces[0].length};

	if (t->end - t->oldest == STREAM_MAX_READS)
		return 0;
	t->reads[t->end++ % STREAM_MAX_READS] = transfer->pieces[0];
	stream_frame_begin(p);
	stream_frame_send(p, STREAM_READ, &target);
	return target.length;
}

static uint32_t
send_write(struct stream_path *p, const struct path_transfer *transfer)
{
	struct rdmsg_target target = {transfer->remote_addr, transfer->rkey};
	struct stream_frame *frame = stream_frame_begin(p);

	if (stream_awaits_reads(p))
		return 0;
	for (unsigned int i = 0; i < transfer->count; i++)
		stream_frame_add(frame, sge_bytes(&transfer->pieces[i]),
				 transfer->pieces[i].length);
	target.length = frame->length;
	p->transfers.written += target.length;
	stream_frame_send(p, STREAM_WRITE, &target);
	return target.length;
}

uint32_t
stream_transfer(struct path *path, const struct path_transfer *transfer)
{
	struct stream_path *p = stream_path_of(path);
	uint32_t bytes = 0;

	if (!stream_has_backlog(p))
		bytes = (transfer->opcode == RDMSG_OP_READ ? send_read : send_write)(p, transfer);
	path_set_stall(path, bytes > 0 ? RDMSG_STALL_NONE : RDMSG_STALL_SEND_QUEUE, bytes > 0);
	return bytes;
}

bool
stream_writes_acknowledge(struct stream_path *p, uint32_t stored)
{
	struct stream_transfers *t = &p->transfers;

	if (stored - t->peer_stored > t->written - t->peer_stored)
		return stream_fail_protocol(p, "an acknowledgement of writes that were not made");
	if (stored != t->peer_stored)
		path_note_transferred(&p->base, stored - t->peer_stored);
	t->peer_stored = stored;
	return true;
}

/* Every write that is outstanding came before the read. */
bool
stream_response_expect(struct stream_path *p, uint32_t length)
{
	const struct stream_transfers *t = &p->transfers;

	return (stream_awaits_reads(p) && t->peer_stored == t->written &&
		length == t->reads[t->oldest % STREAM_MAX_READS].length) ||
	       stream_fail_protocol(p, "data that no read asked for");
}

uint8_t *
stream_response_place(const struct stream_path *p)
{
	return sge_bytes(&p->transfers.reads[p->transfers.oldest % STREAM_MAX_READS]);
}

void
stream_response_placed(struct stream_path *p, uint32_t length)
{
	struct stream_transfers *t = &p->transfers;
	struct rdmsg_sge *read = &t->reads[t->oldest % STREAM_MAX_READS];

	/* An empty recv() must not count as hearing from the peer. */
	if (length == 0)
		return;
	read->addr += length;
	read->length -= length;
	path_note_transferred(&p->base, length);
	if (read->length > 0)
		return;
	t->oldest++;
	if (p->base.stall == RDMSG_STALL_SEND_QUEUE)
		path_wake_tx(&p->base);
}

static uint8_t *
pin(struct stream_path *p, const struct rdmsg_target *target, unsigned int access)
{
	const struct stream_group *g = stream_group_of(p->base.group);
	uint8_t *bytes = rdmsg_keys_pin(g->keys, g->lane, target, access);

	if (bytes == NULL) {
		p->transfers.denies = true;
		path_fail(&p->base, RDMSG_REASON_ACCESS_DENIED, 0);
	}
	return bytes;
}

static void
unpin(const struct stream_path *p)
{
	const struct stream_group *g = stream_group_of(p->base.group);

	rdmsg_keys_unpin(g->keys, g->lane);
}

void
stream_read_accept(struct stream_path *p, const struct rdmsg_target *target)
{
	struct stream_transfers *t = &p->transfers;

	if (t->asked - t->served == STREAM_MAX_READS)
		stream_fail_protocol(p, "more reads than it may have outstanding");
	else
		t->requests[t->asked++ % STREAM_MAX_READS] = *target;
}

uint32_t
stream_reads_serve(struct stream_path *p)
{
	struct stream_transfers *t = &p->transfers;
	uint32_t bytes = 0;

	while (stream_owes_responses(p) && bytes < STREAM_MAX_PAYLOAD && !stream_has_backlog(p)) {
		const struct rdmsg_target *target = &t->requests[t->served++ % STREAM_MAX_READS];
		const uint8_t *from = pin(p, target, RDMSG_ACCESS_REMOTE_READ);

		if (from == NULL)
			break;
		stream_frame_add(stream_frame_begin(p), from, target->length);
		stream_frame_send(p, STREAM_RESPONSE, NULL);
		unpin(p);
		bytes += target->length;
	}
	return bytes;
}

/* The target is all that is left of the frame, so the first check vouches for the whole. */
uint8_t *
stream_write_place(struct stream_path *p, const struct rdmsg_target *target)
{
	if (stream_owes_responses(p)) {
		stream_fail_protocol(p, "a write that overtook a read");
		return NULL;
	}
	return pin(p, target, RDMSG_ACCESS_REMOTE_WRITE);
}

void
stream_write_placed(struct stream_path *p, uint32_t length)
{
	unpin(p);
	p->transfers.stored += length;
}
