/* SPDX-License-Identifier: BSD-3-Clause */
/* The sending side of a QP: WQEs become packets, and their answers become completions. */
#include "model.h"

/* Hardware keeps trying for as long as the QP's attributes say. Tests need not wait that long. */
#define LONGEST_RETRY_NS (100 * NS_PER_MS)

/* Ends the oldest WQE. One that fails is reported even if it asked for no completion. */
static void
retire(struct qp *qp, const struct send_wqe *wqe, uint8_t syndrome, const uint8_t *payload)
{
	struct completion completion = {
		.opcode = syndrome != 0 ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ,
		.wqe_opcode = wqe->opcode,
		.syndrome = syndrome,
		.wqe_index = qp->sq.retired,
		.length = wqe->buffers.length,
		.payload = payload,
	};

	qp->sq.retired += wqe->blocks;
	if (syndrome != 0 && qp->state != IBV_QPS_ERR)
		qp_fail(qp);
	if (syndrome != 0 || (wqe->flags & MLX5_WQE_CTRL_CQ_UPDATE)) {
		qp->sq.reported = qp->sq.retired;
		cq_complete(qp->send_cq, qp, &completion);
	}
}

static void
fail_oldest(struct qp *qp, uint8_t syndrome)
{
	struct send_wqe wqe;

	send_wqe_read(qp, qp->sq.retired, &wqe);
	retire(qp, &wqe, syndrome, NULL);
}

bool
requester_flush(struct qp *qp)
{
	bool progress = qp->sq.retired != qp->sq.announced;

	while (qp->sq.retired != qp->sq.announced)
		fail_oldest(qp, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	return progress;
}

static void
take_answer(struct qp *qp, const struct packet *packet)
{
	uint8_t syndrome = packet->syndrome;
	bool in_cqe = false;
	struct send_wqe wqe;

	send_wqe_read(qp, qp->sq.retired, &wqe);
	if (syndrome == 0 && packet->opcode == MLX5_OPCODE_RDMA_READ) {
		in_cqe = qp->scatters_reads && (wqe.flags & MLX5_WQE_CTRL_CQ_UPDATE) &&
			 cq_has_room_for_payload(qp->send_cq, packet->message_length);
		if (!buffers_scatter(qp, &wqe.buffers, packet, in_cqe))
			syndrome = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
		qp->sq.reads_in_flight -= packet_is_last(packet);
	}
	if (syndrome != 0 || packet_is_last(packet))
		retire(qp, &wqe, syndrome, in_cqe && syndrome == 0 ? packet->payload : NULL);
}

/* Returns a syndrome. */
static uint8_t
fill(struct qp *qp, const struct send_wqe *wqe, struct packet *packet)
{
	const struct injection *injection = &qp->sq.injection;

	if (injection->syndrome != 0 && injection->after == 0)
		return injection->syndrome;
	if (wqe->buffers.length > MAX_MESSAGE_BYTES)
		return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
	packet->opcode = wqe->opcode;
	packet->solicited = wqe->flags & MLX5_WQE_CTRL_SOLICITED;
	packet->immediate = wqe->immediate;
	packet->rkey = wqe->rkey;
	packet->remote_address = wqe->remote_address;
	packet->message_length = wqe->buffers.length;
	packet->offset = qp->sq.offset;
	packet->length = MIN(packet->message_length - packet->offset, FABRIC_PAYLOAD);
	if (wqe->opcode == MLX5_OPCODE_RDMA_READ)
		return qp->attr.max_rd_atomic == 0 ? MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR : 0;
	return buffers_gather(qp, &wqe->buffers, packet) ? 0 : MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
}

/* Without a fence, a WQE's buffers are read before an earlier READ has filled them. */
static bool
transmit(struct qp *qp)
{
	struct send_queue *sq = &qp->sq;
	uint32_t sent = qp->port->sent;
	struct packet *packet = fabric_packet(qp->num, sent);
	struct send_wqe wqe;

	if (sq->transmitted == sq->announced || sent - sq->answers_taken == FABRIC_WINDOW)
		return false;
	send_wqe_read(qp, sq->transmitted, &wqe);
	if ((wqe.flags & MLX5_WQE_CTRL_FENCE) && sq->reads_in_flight > 0)
		return false;
	if (sq->fault == 0)
		sq->fault = fill(qp, &wqe, packet);
	if (sq->fault != 0 || wqe.opcode == MLX5_OPCODE_NOP) {
		/* It sends nothing, but completions keep their order: it waits for those before. */
		if (sent != sq->answers_taken)
			return false;
		sq->transmitted += wqe.blocks;
		retire(qp, &wqe, sq->fault, NULL);
		return true;
	}
	sq->offset += packet->length;
	if (packet_is_last(packet)) {
		sq->transmitted += wqe.blocks;
		sq->offset = 0;
		sq->reads_in_flight += wqe.opcode == MLX5_OPCODE_RDMA_READ;
		sq->injection.after -= sq->injection.after > 0;
	}
	__atomic_store_n(&qp->port->sent, sent + 1, __ATOMIC_RELEASE);
	return true;
}

/* A datagram is done with as soon as it has left. */
static bool
transmit_datagram(struct qp *qp)
{
	struct send_wqe wqe;
	struct packet packet;
	uint8_t syndrome;

	if (qp->sq.retired == qp->sq.announced)
		return false;
	send_wqe_read(qp, qp->sq.retired, &wqe);
	syndrome = fill(qp, &wqe, &packet);
	if (syndrome == 0 && !datagram_send(qp, &wqe.av, &packet))
		return false;
	qp->sq.injection.after -= qp->sq.injection.after > 0;
	retire(qp, &wqe, syndrome, NULL);
	return true;
}

/* A peer that is only slow, or has no receive posted, is waited for. */
static bool
peer_is_there(const struct qp *qp)
{
	uint32_t peer_num = qp->attr.dest_qp_num;
	struct port *peer = fabric_port(peer_num);
	bool there;

	if (peer == NULL || !fabric_is_claimed(peer_num))
		return false;
	if (!fabric_try_lock(peer))
		return true;
	there = routes_meet(&qp->port->route, qp->num, &peer->route, peer_num);
	fabric_unlock(peer);
	return there;
}

static bool
has_given_up(struct qp *qp)
{
	uint64_t retry_ns = (UINT64_C(4096) << qp->attr.timeout) * (qp->attr.retry_cnt + 1);
	struct send_queue *sq = &qp->sq;

	if (sq->unanswered_since == 0)
		sq->unanswered_since = nic.now;
	if (qp->attr.timeout == 0 ||
	    nic.now - sq->unanswered_since < MIN(retry_ns, LONGEST_RETRY_NS))
		return false;
	sq->unanswered_since = 0;
	/* A peer that fails a packet answers it before it leaves. */
	return !peer_is_there(qp) &&
	       __atomic_load_n(&qp->port->answered, __ATOMIC_ACQUIRE) == sq->answers_taken;
}

bool
requester_run(struct qp *qp)
{
	uint32_t answered = __atomic_load_n(&qp->port->answered, __ATOMIC_ACQUIRE);
	struct send_queue *sq = &qp->sq;
	bool progress = false, transmitted = false;
	const struct port *peer;

	if (qp->is_datagram)
		return transmit_datagram(qp);
	while (qp->state == IBV_QPS_RTS && sq->answers_taken != answered) {
		take_answer(qp, fabric_packet(qp->num, sq->answers_taken++));
		sq->unanswered_since = 0;
		progress = true;
	}
	while (qp->state == IBV_QPS_RTS && transmit(qp))
		transmitted = true;
	if (transmitted && (peer = fabric_port(qp->attr.dest_qp_num)) != NULL)
		nic_wake(peer->route.owner);
	if (qp->state == IBV_QPS_RTS && sq->answers_taken != qp->port->sent && has_given_up(qp)) {
		fail_oldest(qp, MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR);
		progress = true;
	}
	return progress || transmitted;
}
