/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The reliable transport between two QPs: go-back-N, with one packet for each work request, whose
 * place in the send queue is its sequence number. Buffers are read each time that it is sent.
 */
#include <errno.h>
#include <stdio.h>

#include "kit/device/device.h"

/* A receiver that stays unready is asked less and less often, which keeps long stalls cheap. */
#define FIRST_NOT_READY_WAIT_NS (20 * RDMSG_MICROSECOND)
#define LONGEST_NOT_READY_WAIT_NS (2 * RDMSG_MILLISECOND)

static void arrive(struct sim_timer *timer);

static uint64_t
half_latency_ns(const struct sim_dev *dev)
{
	return dev->options->latency_ns / 2 + net_jitter_ns(dev);
}

static void
emit(struct sim_qp *qp, struct sim_parcel *parcel, uint32_t psn)
{
	uint64_t delay_ns = net_admit(&parcel->packet);

	if (delay_ns == SIM_NEVER) {
		free(parcel);
		return;
	}
	parcel->from_qp = qp->name;
	parcel->psn = psn;
	parcel->timer.fire = arrive;
	agenda_set(&parcel->timer,
		   net_keep_order(&qp->last_arrival_ns, delay_ns + half_latency_ns(qp->dev)));
}

/* The requester */

void
transport_ring(struct sim_qp *qp)
{
	if (!agenda_is_set(&qp->doorbell) && qp->next != qp->head)
		agenda_set(&qp->doorbell, half_latency_ns(qp->dev));
}

static void
fail_oldest(struct sim_qp *qp, enum rdmsg_wc_status status)
{
	qp_complete_send(qp, status);
	qp_fail(qp);
}

static void
restart_ack_timer(struct sim_qp *qp)
{
	if (qp->completed != qp->next)
		agenda_set(&qp->ack_timer, qp->dev->options->retry_time_ns / SIM_TRIES);
	else
		agenda_cancel(&qp->ack_timer);
}

/* Copies between a packet and a request's buffers. Returns false at a wrong key. */
static bool
copy_list(const struct sim_qp *qp, const struct sim_wqe *wqe, uint8_t *data, bool inward)
{
	for (unsigned int i = 0; i < wqe->wr.num_sge; data += wqe->sges[i++].length) {
		void *buffer =
			memory_local(qp->dev, &wqe->sges[i], inward ? RDMSG_ACCESS_LOCAL_WRITE : 0);

		if (buffer == NULL)
			return false;
		memcpy(inward ? buffer : data, inward ? data : buffer, wqe->sges[i].length);
	}
	return true;
}

static bool
transmit_next(struct sim_qp *qp)
{
	static const enum sim_packet_type types[] = {[RDMSG_OP_SEND] = SIM_SEND,
						     [RDMSG_OP_WRITE] = SIM_WRITE,
						     [RDMSG_OP_READ] = SIM_READ};
	const struct sim_wqe *wqe = qp_wqe(qp, qp->next);
	bool is_read = wqe->wr.opcode == RDMSG_OP_READ;
	struct sim_parcel *parcel =
		parcel_make(types[wqe->wr.opcode], &qp->path, is_read ? 0 : wqe->length);

	if (wqe->wr.flags & RDMSG_SEND_INLINE) {
		memcpy(parcel->data, wqe->bytes, wqe->length);
	} else if (!is_read && !copy_list(qp, wqe, parcel->data, false)) {
		free(parcel);
		return false;
	}
	parcel->rkey = wqe->wr.rkey;
	parcel->remote_addr = wqe->wr.remote_addr;
	parcel->read_length = wqe->length;
	if (qp->next == qp->transmitted)
		qp->transmitted++;
	else
		sim_stats.resent++;
	emit(qp, parcel, qp->next++);
	return true;
}

static bool
must_wait(const struct sim_qp *qp)
{
	if (qp->not_ready_wait_ns != 0)
		return qp->next != qp->completed;
	if (qp_wqe(qp, qp->next)->wr.flags & RDMSG_SEND_FENCE)
		for (uint32_t at = qp->completed; at != qp->next; at++)
			if (qp_wqe(qp, at)->wr.opcode == RDMSG_OP_READ)
				return true;
	return false;
}

void
transport_on_doorbell(struct sim_timer *timer)
{
	struct sim_qp *qp = container_of(timer, struct sim_qp, doorbell);

	while (qp->next != qp->head && !must_wait(qp)) {
		if (transmit_next(qp))
			continue;
		/* Its error must come after the completions of those before it. */
		if (qp->completed != qp->next)
			break;
		fail_oldest(qp, RDMSG_WC_LOCAL_PROTECTION);
		return;
	}
	if (!agenda_is_set(&qp->ack_timer))
		restart_ack_timer(qp);
}

void
transport_on_ack_timeout(struct sim_timer *timer)
{
	struct sim_qp *qp = container_of(timer, struct sim_qp, ack_timer);

	if (++qp->tries == SIM_TRIES) {
		fail_oldest(qp, RDMSG_WC_RETRY_EXCEEDED);
		return;
	}
	qp->next = qp->completed;
	transport_ring(qp);
}

static void
wait_for_receiver(struct sim_qp *qp)
{
	qp->not_ready_wait_ns = RTE_MAX(2 * qp->not_ready_wait_ns, FIRST_NOT_READY_WAIT_NS);
	qp->not_ready_wait_ns = RTE_MIN(qp->not_ready_wait_ns, LONGEST_NOT_READY_WAIT_NS);
	qp->next = qp->completed;
	agenda_cancel(&qp->ack_timer);
	/* A slow machine that made up for every missed try would fall ever further behind. */
	agenda_set(&qp->doorbell, threads_lag_ns() + qp->not_ready_wait_ns);
}

/* An answer also stands for the requests before its own, up to a READ whose data was lost. */
static void
take_answer(struct sim_qp *qp, struct sim_parcel *answer)
{
	const struct sim_wqe *wqe = qp_wqe(qp, answer->psn);

	if (answer->psn - qp->completed >= qp->transmitted - qp->completed)
		return;
	while (qp->completed != answer->psn &&
	       qp_wqe(qp, qp->completed)->wr.opcode != RDMSG_OP_READ)
		qp_complete_send(qp, RDMSG_WC_SUCCESS);
	qp->tries = 0;
	if (qp->completed == answer->psn) {
		if (answer->packet.type == SIM_NOT_READY) {
			wait_for_receiver(qp);
			return;
		}
		if (answer->packet.type == SIM_ACK && wqe->wr.opcode == RDMSG_OP_READ &&
		    !copy_list(qp, wqe, answer->data, true))
			answer->status = RDMSG_WC_LOCAL_PROTECTION;
		if (answer->status != RDMSG_WC_SUCCESS) {
			fail_oldest(qp, answer->status);
			return;
		}
		qp_complete_send(qp, RDMSG_WC_SUCCESS);
		qp->not_ready_wait_ns = 0;
	}
	if ((int32_t)(qp->next - qp->completed) < 0)
		qp->next = qp->completed;
	restart_ack_timer(qp);
	transport_ring(qp);
}

/* The responder */

static void
answer(struct sim_qp *qp, const struct sim_parcel *request, enum sim_packet_type type)
{
	emit(qp, parcel_make(type, &qp->path, 0), request->psn);
}

static void
refuse(struct sim_qp *qp, const struct sim_parcel *request, enum rdmsg_wc_status status)
{
	struct sim_parcel *nak = parcel_make(SIM_NAK, &qp->path, 0);

	nak->status = status;
	emit(qp, nak, request->psn);
	if (status == RDMSG_WC_REMOTE_ACCESS) {
		struct rdmsg_dev_event *event = device_raise(qp->dev, RDMSG_DEV_QP_FATAL, qp->tag);

		event->error = EACCES;
		snprintf(event->detail, sizeof(event->detail), RDMSG_ACCESS_DENIED_DETAIL);
	}
	qp_fail(qp);
}

static void
execute_send(struct sim_qp *qp, const struct sim_parcel *request)
{
	uint32_t length = request->packet.length;
	struct rdmsg_recv_wr recv;
	void *buffer;

	if (!qp_take_recv(qp, &recv)) {
		sim_stats.not_ready++;
		answer(qp, request, SIM_NOT_READY);
		return;
	}
	buffer = memory_local(qp->dev, &recv.sge, RDMSG_ACCESS_LOCAL_WRITE);
	if (buffer == NULL || length > recv.sge.length) {
		qp_complete_recv(qp, &recv,
				 buffer == NULL ? RDMSG_WC_LOCAL_PROTECTION : RDMSG_WC_LOCAL_LENGTH,
				 0);
		refuse(qp, request, RDMSG_WC_REMOTE_INVALID);
		return;
	}
	memcpy(buffer, request->data, length);
	qp_complete_recv(qp, &recv, RDMSG_WC_SUCCESS, length);
	qp->expected++;
	answer(qp, request, SIM_ACK);
}

static void
execute_write(struct sim_qp *qp, const struct sim_parcel *request)
{
	void *target = memory_remote(qp->dev, request->rkey, request->remote_addr,
				     request->packet.length, RDMSG_ACCESS_REMOTE_WRITE);

	if (target == NULL) {
		refuse(qp, request, RDMSG_WC_REMOTE_ACCESS);
		return;
	}
	memcpy(target, request->data, request->packet.length);
	qp->expected++;
	answer(qp, request, SIM_ACK);
}

static void
execute_read(struct sim_qp *qp, const struct sim_parcel *request)
{
	const void *source = memory_remote(qp->dev, request->rkey, request->remote_addr,
					   request->read_length, RDMSG_ACCESS_REMOTE_READ);
	struct sim_parcel *response;

	if (source == NULL) {
		refuse(qp, request, RDMSG_WC_REMOTE_ACCESS);
		return;
	}
	response = parcel_make(SIM_ACK, &qp->path, request->read_length);
	memcpy(response->data, source, request->read_length);
	qp->expected += request->psn == qp->expected;
	emit(qp, response, request->psn);
}

/* One that comes early is dropped. Of those that come again, only a READ is carried out again. */
static void
take_request(struct sim_qp *qp, const struct sim_parcel *request)
{
	int32_t ahead = (int32_t)(request->psn - qp->expected);

	if (ahead > 0)
		return;
	if (request->packet.type == SIM_READ)
		execute_read(qp, request);
	else if (ahead < 0)
		answer(qp, request, SIM_ACK);
	else if (request->packet.type == SIM_WRITE)
		execute_write(qp, request);
	else
		execute_send(qp, request);
}

static void
arrive(struct sim_timer *timer)
{
	struct sim_parcel *parcel = container_of(timer, struct sim_parcel, timer);
	const struct sim_dev *dev = net_device(parcel->packet.to.host);
	struct sim_qp *qp = dev != NULL ? qp_find(dev, parcel->to_qp) : NULL;

	if (qp != NULL && (qp->state == RDMSG_QP_RTR || qp->state == RDMSG_QP_RTS) &&
	    qp->path.peer.serial == parcel->from_qp.serial) {
		if (parcel->packet.type <= SIM_READ)
			take_request(qp, parcel);
		else
			take_answer(qp, parcel);
	}
	free(parcel);
}
