/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiving side of a QP: carries out its peer's packets, and answers each. */
#include "model.h"

#define RNR_FOREVER 7
#define LATE_WRITE_NS (20 * NS_PER_MS)
#define NOT_READY 0xff /* in place of a syndrome: the packet stays unanswered */

bool
routes_meet(const struct route *from, uint32_t from_num, const struct route *to, uint32_t to_num)
{
	return from->live && to->live && from->peer_qp_num == to_num &&
	       to->peer_qp_num == from_num && from->send_psn == to->receive_psn;
}

/* The specification's table doubles every second step, and 0 comes after 31. */
static uint64_t
rnr_timer_ns(uint8_t code)
{
	unsigned int step = code == 0 ? 32 : code;

	return (step % 2 == 0 ? UINT64_C(10000) : UINT64_C(15000)) << step / 2;
}

static uint8_t
starve(struct qp *qp, const struct route *peer)
{
	if (qp->rq.starved_since == 0)
		qp->rq.starved_since = nic.now;
	if (peer->rnr_retry == RNR_FOREVER ||
	    nic.now - qp->rq.starved_since < peer->rnr_retry * rnr_timer_ns(qp->attr.min_rnr_timer))
		return NOT_READY;
	return MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR;
}

/* A lax NIC has acknowledged this packet of a WRITE, and has yet to store it. */
static struct {
	uint8_t *to;
	uint64_t due;
	struct packet packet;
} late;

void
late_write_land(void)
{
	if (late.to != NULL)
		memcpy(late.to, late.packet.payload, late.packet.length);
	late.to = NULL;
}

void
late_write_land_if_due(void)
{
	if (nic.now >= late.due)
		late_write_land();
}

/* Here and below, the result is the syndrome for the peer. */
static uint8_t
access_memory(struct qp *qp, struct packet *packet)
{
	bool is_read = packet->opcode == MLX5_OPCODE_RDMA_READ;
	uint32_t access = is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	bool is_lax = qp->base.context->is_lax;
	uint8_t *memory;

	if (is_read && qp->attr.max_dest_rd_atomic == 0)
		return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
	if (!(qp->attr.qp_access_flags & access))
		return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
	if (packet->message_length == 0)
		return 0;
	memory = memory_at(qp->pd, packet->rkey, packet->remote_address,
			   is_lax ? packet->offset + packet->length : packet->message_length,
			   access);
	if (memory == NULL)
		return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
	if (is_read) {
		memcpy(packet->payload, memory + packet->offset, packet->length);
	} else if (is_lax && packet->opcode == MLX5_OPCODE_RDMA_WRITE) {
		late.to = memory + packet->offset;
		late.due = nic.now + LATE_WRITE_NS;
		late.packet = *packet;
	} else {
		memcpy(memory + packet->offset, packet->payload, packet->length);
	}
	return 0;
}

uint8_t
responder_receive(struct qp *qp, const struct packet *packet)
{
	struct injection *injection = &qp->rq.injection;
	struct completion completion = {
		.opcode = MLX5_CQE_RESP_WR_IMM,
		.solicited = packet->solicited,
		.length = packet->message_length,
		.source_qp_num = packet->source_qp_num,
		.immediate = packet->opcode == MLX5_OPCODE_SEND ? 0 : packet->immediate,
	};
	struct buffers buffers;

	if (injection->syndrome != 0 && injection->after == 0) {
		completion.syndrome = injection->syndrome;
	} else if (packet->opcode != MLX5_OPCODE_RDMA_WRITE_IMM) {
		bool in_cqe = qp->scatters_receives &&
			      cq_has_room_for_payload(qp->receive_cq, packet->message_length);

		completion.opcode = packet->opcode == MLX5_OPCODE_SEND ? MLX5_CQE_RESP_SEND
								       : MLX5_CQE_RESP_SEND_IMM;
		receive_buffers(qp, &buffers);
		if (packet->message_length > buffers.length &&
		    !(in_cqe && qp->base.context->is_lax))
			completion.syndrome = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
		else if (!buffers_scatter(qp, &buffers, packet, in_cqe))
			completion.syndrome = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
		else if (in_cqe)
			completion.payload = packet->payload;
	}
	if (completion.syndrome == 0 && !packet_is_last(packet))
		return 0;
	injection->after -= injection->after > 0;
	receive_complete(qp, completion);
	if (completion.syndrome == 0)
		return 0;
	return completion.syndrome == MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR
		       ? MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR
		       : MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
}

static uint8_t
carry_out(struct qp *qp, const struct route *peer, struct packet *packet)
{
	bool is_send = packet->opcode == MLX5_OPCODE_SEND || packet->opcode == MLX5_OPCODE_SEND_IMM;
	bool needs_receive =
		is_send || (packet->opcode == MLX5_OPCODE_RDMA_WRITE_IMM && packet_is_last(packet));
	uint8_t syndrome;

	if (peer->mtu != qp->attr.path_mtu)
		violation("QP %#x has a path MTU of %u, and its peer one of %u: they must agree.",
			  qp->num, 128U << qp->attr.path_mtu, 128U << peer->mtu);
	late_write_land();
	if (needs_receive && !receive_take(qp))
		return starve(qp, peer);
	qp->rq.starved_since = 0;
	syndrome = is_send ? 0 : access_memory(qp, packet);
	if (syndrome != 0) {
		channel_raise(qp->base.context->async, &qp->base,
			      syndrome == MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR
				      ? IBV_EVENT_QP_ACCESS_ERR
				      : IBV_EVENT_QP_REQ_ERR);
		return syndrome;
	}
	return needs_receive ? responder_receive(qp, packet) : 0;
}

bool
responder_run(struct qp *qp)
{
	uint32_t peer_num = qp->attr.dest_qp_num, before = qp->rq.packets;
	struct port *peer = fabric_port(peer_num);
	uint8_t syndrome = 0;
	pid_t peer_owner;

	if (peer == NULL || __atomic_load_n(&peer->sent, __ATOMIC_RELAXED) == qp->rq.packets ||
	    qp->rq.peer_gave_up || !fabric_try_lock(peer))
		return false;
	while (syndrome == 0 && peer->answered == qp->rq.packets &&
	       __atomic_load_n(&peer->sent, __ATOMIC_ACQUIRE) != qp->rq.packets &&
	       routes_meet(&peer->route, peer_num, &qp->port->route, qp->num)) {
		struct packet *packet = fabric_packet(peer_num, qp->rq.packets);

		syndrome = carry_out(qp, &peer->route, packet);
		if (syndrome == NOT_READY)
			break;
		packet->syndrome = syndrome;
		__atomic_store_n(&peer->answered, ++qp->rq.packets, __ATOMIC_RELEASE);
	}
	peer_owner = peer->route.owner;
	fabric_unlock(peer);
	if (qp->rq.packets == before)
		return false;
	/* Running out of RNR retries is the sender's failure alone. */
	if (syndrome == MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR)
		qp->rq.peer_gave_up = true;
	else if (syndrome != 0 && syndrome != NOT_READY)
		qp_fail(qp);
	nic_wake(peer_owner);
	return true;
}
