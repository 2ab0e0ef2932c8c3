/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads and writes: this end's, and the peer's, which are checked against their keys. */
#include "tcp.h"

_Static_assert(PATH_TRANSFER_BYTES <= TCP_MAX_PAYLOAD, "a transfer is one frame");

static uint32_t
send_read(struct tcp_path *p, const struct path_transfer *transfer)
{
	struct tcp_transfers *t = &p->transfers;
	const struct rdmsg_target target = {transfer->remote_addr, transfer->rkey,
					    transfer->pieces[0].length};

	if (t->end - t->oldest == TCP_MAX_READS)
		return 0;
	t->reads[t->end++ % TCP_MAX_READS] = transfer->pieces[0];
	tcp_frame_begin(p);
	tcp_frame_send(p, TCP_READ, &target);
	return target.length;
}

static uint32_t
send_write(struct tcp_path *p, const struct path_transfer *transfer)
{
	struct rdmsg_target target = {transfer->remote_addr, transfer->rkey};
	struct tcp_frame *frame = tcp_frame_begin(p);

	if (tcp_awaits_reads(p))
		return 0;
	for (unsigned int i = 0; i < transfer->count; i++)
		tcp_frame_add(frame, sge_bytes(&transfer->pieces[i]), transfer->pieces[i].length);
	target.length = frame->length;
	p->transfers.written += target.length;
	tcp_frame_send(p, TCP_WRITE, &target);
	return target.length;
}

uint32_t
tcp_transfer(struct path *path, const struct path_transfer *transfer)
{
	struct tcp_path *p = tcp_path_of(path);
	uint32_t bytes = 0;

	if (!tcp_has_backlog(p))
		bytes = (transfer->opcode == RDMSG_OP_READ ? send_read : send_write)(p, transfer);
	path_set_stall(path, bytes > 0 ? RDMSG_STALL_NONE : RDMSG_STALL_SEND_QUEUE, bytes > 0);
	return bytes;
}

bool
tcp_writes_acknowledge(struct tcp_path *p, uint32_t stored)
{
	struct tcp_transfers *t = &p->transfers;

	if (stored - t->peer_stored > t->written - t->peer_stored)
		return tcp_fail_protocol(p, "an acknowledgement of writes that were not made");
	if (stored != t->peer_stored)
		path_note_transferred(&p->base, stored - t->peer_stored);
	t->peer_stored = stored;
	return true;
}

/* Every write that is outstanding came before the read. */
bool
tcp_response_expect(struct tcp_path *p, uint32_t length)
{
	const struct tcp_transfers *t = &p->transfers;

	return (tcp_awaits_reads(p) && t->peer_stored == t->written &&
		length == t->reads[t->oldest % TCP_MAX_READS].length) ||
	       tcp_fail_protocol(p, "data that no read asked for");
}

uint8_t *
tcp_response_place(const struct tcp_path *p)
{
	return sge_bytes(&p->transfers.reads[p->transfers.oldest % TCP_MAX_READS]);
}

void
tcp_response_placed(struct tcp_path *p, uint32_t length)
{
	struct tcp_transfers *t = &p->transfers;
	struct rdmsg_sge *read = &t->reads[t->oldest % TCP_MAX_READS];

	/* A call that found nothing is no sign of life. */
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
pin(struct tcp_path *p, const struct rdmsg_target *target, unsigned int access)
{
	uint8_t *bytes = rdmsg_keys_pin(p->base.group->dev->keys, tcp_group_of(p->base.group)->lane,
					target, access);

	if (bytes == NULL) {
		p->transfers.denies = true;
		path_fail(&p->base, RDMSG_REASON_ACCESS_DENIED, 0);
	}
	return bytes;
}

static void
unpin(const struct tcp_path *p)
{
	rdmsg_keys_unpin(p->base.group->dev->keys, tcp_group_of(p->base.group)->lane);
}

bool
tcp_read_accept(struct tcp_path *p, const struct rdmsg_target *target)
{
	struct tcp_transfers *t = &p->transfers;

	if (t->asked - t->served == TCP_MAX_READS)
		return tcp_fail_protocol(p, "more reads than it may have outstanding");
	t->requests[t->asked++ % TCP_MAX_READS] = *target;
	return true;
}

uint32_t
tcp_reads_serve(struct tcp_path *p)
{
	struct tcp_transfers *t = &p->transfers;
	uint32_t bytes = 0;

	while (tcp_owes_responses(p) && bytes < TCP_MAX_PAYLOAD && !tcp_has_backlog(p)) {
		const struct rdmsg_target *target = &t->requests[t->served++ % TCP_MAX_READS];
		const uint8_t *from = pin(p, target, RDMSG_ACCESS_REMOTE_READ);

		if (from == NULL)
			break;
		tcp_frame_add(tcp_frame_begin(p), from, target->length);
		tcp_frame_send(p, TCP_RESPONSE, NULL);
		unpin(p);
		bytes += target->length;
	}
	return bytes;
}

/* The target is all that is left of the frame, so the first check vouches for the whole. */
uint8_t *
tcp_write_place(struct tcp_path *p, const struct rdmsg_target *target)
{
	if (tcp_owes_responses(p)) {
		tcp_fail_protocol(p, "a write that overtook a read");
		return NULL;
	}
	return pin(p, target, RDMSG_ACCESS_REMOTE_WRITE);
}

void
tcp_write_placed(struct tcp_path *p, uint32_t length)
{
	unpin(p);
	p->transfers.stored += length;
}
