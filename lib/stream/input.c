/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads frames, however the stream is cut. The rest of a long one can go straight to its place. */
#include <errno.h>

#include "stream/stream.h"

#define LEAST_DIRECT (8u << 10)

static bool
take_report(struct stream_path *p, const struct stream_header *header)
{
	struct path *path = &p->base;

	if (!stream_tx_acknowledge(p, rte_le_to_cpu_32(header->taken),
				   rte_le_to_cpu_32(header->consumed)) ||
	    !stream_writes_acknowledge(p, rte_le_to_cpu_32(header->stored)))
		return false;
	if (path->state == PATH_JOINED)
		path_set_up(path);
	if (header->flags & PATH_FINISH)
		stream_rx_finish(p);
	path_note_flags(path, header->flags & (PATH_FINISH_ACK | PATH_FINISH_SEEN | PATH_FAREWELL));
	if (likely(!(header->flags & STREAM_DENIED)))
		return true;
	if (!stream_awaits_reads(p) && p->transfers.written == p->transfers.peer_stored)
		return stream_fail_protocol(p, "a denial of nothing");
	path->denied = true;
	path_fail(path, RDMSG_REASON_ACCESS_DENIED, 0);
	return false;
}

/* Returns whether a payload is to follow. */
static bool
begin_frame(struct stream_path *p, const struct rdmsg_target *target)
{
	const struct stream_header *header = &p->in.header;

	if (header->kind >= STREAM_KINDS || target->length > STREAM_MAX_PAYLOAD ||
	    (target->length == 0) != (header->kind == STREAM_CONTROL))
		return stream_fail_protocol(p, "an impossible frame");
	if (!take_report(p, header))
		return false;
	if (header->kind != STREAM_CONTROL)
		stream_note_active(p->base.group);
	switch (header->kind) {
	case STREAM_MESSAGES:
		return stream_rx_expect(p, target->length);
	case STREAM_WRITE:
		return true;
	case STREAM_READ:
		stream_read_accept(p, target);
		return false;
	case STREAM_RESPONSE:
		return stream_response_expect(p, target->length);
	default:
		COUNT(path_ctx(&p->base), rx_control, 1);
		if (unlikely(p->tx.window == 0) && target->rkey != 0)
			stream_tx_take_terms(p, target->rkey, target->addr);
		return false;
	}
}

static uint32_t
take_header(struct stream_path *p, const uint8_t *bytes, uint32_t length)
{
	struct stream_input *in = &p->in;
	uint32_t part = RTE_MIN(length, (uint32_t)sizeof(in->header) - in->header_length);
	struct rdmsg_target target;

	memcpy((uint8_t *)&in->header + in->header_length, bytes, part);
	in->header_length = (in->header_length + part) % sizeof(in->header);
	if (in->header_length != 0)
		return part;
	target = (struct rdmsg_target){rte_le_to_cpu_64(in->header.addr),
				       rte_le_to_cpu_32(in->header.rkey),
				       rte_le_to_cpu_32(in->header.length)};
	if (begin_frame(p, &target))
		in->rest = target;
	return part;
}

/* Where the payload's next bytes go, or NULL if the path has failed. It may lower *length. */
static uint8_t *
place(struct stream_path *p, uint32_t *length)
{
	*length = RTE_MIN(*length, p->in.rest.length);
	if (p->in.header.kind == STREAM_MESSAGES)
		return stream_rx_place(p, length);
	return p->in.header.kind == STREAM_WRITE ? stream_write_place(p, &p->in.rest)
						 : stream_response_place(p);
}

void
stream_placed(struct stream_path *p, uint32_t length)
{
	p->in.rest.addr += length;
	p->in.rest.length -= length;
	if (p->in.header.kind == STREAM_MESSAGES)
		stream_rx_placed(p, length);
	else if (p->in.header.kind == STREAM_WRITE)
		stream_write_placed(p, length);
	else
		stream_response_placed(p, length);
}

static void
parse(struct stream_path *p, const uint8_t *bytes, uint32_t length)
{
	for (uint32_t part; length > 0 && path_is_live(&p->base); bytes += part, length -= part) {
		uint8_t *to;

		part = length;
		if (p->in.rest.length == 0) {
			part = take_header(p, bytes, length);
		} else if ((to = place(p, &part)) != NULL) {
			memcpy(to, bytes, part);
			stream_placed(p, part);
		}
	}
}

uint8_t *
stream_direct_place(struct stream_path *p, uint32_t *length)
{
	uint8_t *to;

	*length = p->in.rest.length;
	to = *length >= LEAST_DIRECT ? place(p, length) : NULL;
	if (to == NULL)
		*length = 0;
	return to;
}

void
stream_end_input(struct stream_path *p)
{
	p->in.has_ended = true;
}

void
stream_log_tampering(const struct stream_path *p)
{
	COUNT(path_ctx(&p->base), tampered, 1);
	WORKER_LOG(path_ctx(&p->base), WARNING,
		   "Data from %s was changed on its way (tampered), and is dropped with its "
		   "path: check the network between the two.",
		   p->base.terms.peer);
}

/* Nothing of a record is given out before all of it has been checked. */
static __rte_noinline void
open_records(struct stream_path *p, const uint8_t *bytes, uint32_t length)
{
	struct tls_io io = {bytes, length};
	uint8_t plain[TLS_MAX_RECORD];
	int got = tls_is_handed_over(p->tls) ? 1 : -EBADMSG;

	while (got > 0 && path_is_live(&p->base)) {
		uint32_t direct;
		uint8_t *to = stream_direct_place(p, &direct);

		got = tls_read(p->tls, &io, to != NULL ? to : plain,
			       to != NULL ? direct : sizeof(plain));
		if (to != NULL)
			stream_placed(p, RTE_MAX(got, 0));
		else if (got > 0)
			parse(p, plain, got);
	}
	if (got >= 0 || !path_is_live(&p->base))
		return;
	stream_end_input(p);
	if (got == -EBADMSG)
		stream_log_tampering(p);
	path_fail(&p->base, got == -EBADMSG ? RDMSG_REASON_TAMPERED : RDMSG_REASON_DISCONNECTED, 0);
}

void
stream_input(struct stream_path *p, const uint8_t *bytes, uint32_t length)
{
	if (unlikely(p->tls != NULL))
		open_records(p, bytes, length);
	else
		parse(p, bytes, length);
}
