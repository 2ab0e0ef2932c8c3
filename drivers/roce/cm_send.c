/* SPDX-License-Identifier: BSD-3-Clause */
/* What the connection manager says, and the state in which saying it leaves an id. */
#include <string.h>

#include "cm.h"

#define SLOW_ANSWER_TIME 21

static void
cm_send(struct roce_cm *cm, const struct roce_route *to, const struct mad_message *message)
{
	uint8_t bytes[ROCE_MAD_SIZE];

	roce_mad_build(message, bytes);
	roce_link_send_mad(cm->dev, to, bytes);
}

void
cm_send_again(struct cm_id *id)
{
	cm_send(cm_of(id), &id->path.route, &id->sent);
}

void
cm_id_number(struct cm_id *id)
{
	struct roce_cm *cm = cm_of(id);
	uint32_t number = cm_random(cm) >> 32;

	while (number == 0 || cm_find(cm, CM_BY_ID, number) != NULL)
		number++;
	id->own_id = number;
	cm_index_set(id, CM_BY_ID, number);
}

static struct mad_message
message_from(const struct cm_id *id, enum mad_kind kind, const void *data, size_t length)
{
	struct mad_message message = {
		.kind = kind,
		.transaction = id->transaction,
		.sender_id = id->own_id,
		.receiver_id = id->peer_id,
		.guid = cm_of(id)->guid,
	};

	if (length > 0)
		memcpy(message.data, data, length);
	return message;
}

static void
prepare_offer(struct cm_id *id, enum mad_kind kind, const struct rdmsg_endpoint *endpoint,
	      const void *data, size_t length)
{
	id->qp_num = endpoint->qp_num;
	id->sent = message_from(id, kind, data, length);
	id->sent.qp_num = endpoint->qp_num;
	id->sent.uses_srq = endpoint->driver_data[ROCE_ENDPOINT_USES_SRQ];
	id->sent.receive_psn = id->path.receive_psn;
	id->sent.reads_in = id->path.reads_in;
	id->sent.reads_out = id->path.reads_out;
}

static void
await_answer(struct cm_id *id, enum cm_state state)
{
	cm_id_move(id, state);
	id->patience_ns = cm_now(cm_of(id)) + CM_RETRIES * cm_time_ns(CM_RESPONSE_TIME);
	id->wait = CM_FIRST_RETRY_TIME;
	cm_timer_start(id, id->wait);
}

void
cm_renew_req(struct cm_id *id)
{
	cm_id_number(id);
	id->transaction = cm_random(cm_of(id));
	id->sent.sender_id = id->own_id;
	id->sent.transaction = id->transaction;
	id->sent.mtu = id->path.mtu;
	await_answer(id, CM_CONNECTING);
}

/*
 * Linux takes a repeat of a rejected REQ for a new one, and two REQs for one QP for a stale
 * connection. So a scout names another number, which shares its QP's place in the lane's table.
 */
static uint32_t
scout_qp_num(uint32_t qp_num)
{
	uint32_t other = qp_num ^ 1U << (ROCE_QP_INDEX_BITS - 1);

	return other > ROCE_MANAGEMENT_QP && other != ROCE_QP_MASK ? other : qp_num;
}

void
cm_send_req(struct cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
	    size_t length)
{
	prepare_offer(id, MAD_REQ, endpoint, data, length);
	if (endpoint->is_scout)
		id->sent.qp_num = scout_qp_num(endpoint->qp_num);
	id->sent.sender_ip = cm_of(id)->dev->ip;
	id->sent.sender_port = id->own_port;
	id->sent.receiver_ip = id->path.route.ip;
	id->sent.receiver_port = id->peer_port;
	id->sent.traffic_class = id->path.traffic_class;
	id->sent.service_level = id->path.priority;
	id->sent.time = CM_RESPONSE_TIME;
	id->sent.retries = CM_RETRIES;
	cm_renew_req(id);
	cm_send_again(id);
}

void
cm_send_rep(struct cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
	    size_t length)
{
	prepare_offer(id, MAD_REP, endpoint, data, length);
	await_answer(id, CM_ACCEPTED);
	cm_send_again(id);
}

void
cm_send_rtu(struct cm_id *id)
{
	id->sent = message_from(id, MAD_RTU, NULL, 0);
	cm_id_move(id, CM_ESTABLISHED);
	cm_send_again(id);
}

/*
 * A data packet does not name its sender's QP, so a restarted peer cannot refuse one. It can refuse
 * a repeat of this end's REP or RTU, which any peer that has the connection takes for a duplicate.
 */
void
cm_send_check(struct roce_cm *cm, const struct roce_peer_qp *peer)
{
	struct cm_id *id = cm_find(cm, CM_BY_PEER_QP, cm_peer_key(peer->ip, peer->number));

	if (id == NULL || id->state != CM_ESTABLISHED)
		return;
	roce_link_reroute(cm->dev, id->qp_num, &id->path.route);
	roce_control_count(cm->dev, ROCE_COUNT_CM_CHECKS);
	cm_send_again(id);
}

static enum mad_subject
unanswered(const struct cm_id *id)
{
	if (id->state == CM_REQUESTED)
		return MAD_ABOUT_REQ;
	return id->state == CM_RESPONDED ? MAD_ABOUT_REP : MAD_ABOUT_OTHER;
}

void
cm_send_mra(struct cm_id *id)
{
	struct mad_message mra = message_from(id, MAD_MRA, NULL, 0);

	mra.subject = unanswered(id);
	mra.time = SLOW_ANSWER_TIME;
	cm_send(cm_of(id), &id->path.route, &mra);
}

void
cm_send_rej(struct cm_id *id, enum mad_reason reason, const void *data, size_t length)
{
	id->sent = message_from(id, MAD_REJ, data, length);
	id->sent.subject = unanswered(id);
	id->sent.reason = reason;
	cm_id_move(id, CM_ENDED);
	cm_send_again(id);
}

void
cm_send_dreq(struct cm_id *id)
{
	id->sent = message_from(id, MAD_DREQ, NULL, 0);
	id->sent.transaction = cm_random(cm_of(id));
	id->sent.qp_num = id->path.peer_qp_num;
	await_answer(id, CM_CLOSING);
	cm_send_again(id);
}

static struct mad_message
answer_to(const struct mad_message *message, enum mad_kind kind)
{
	return (struct mad_message){
		.kind = kind,
		.transaction = message->transaction,
		.sender_id = message->receiver_id,
		.receiver_id = message->sender_id,
	};
}

void
cm_refuse(struct roce_cm *cm, const struct roce_route *to, const struct mad_message *message,
	  enum mad_reason reason)
{
	struct mad_message rej = answer_to(message, MAD_REJ);

	rej.subject = message->kind == MAD_REQ ? MAD_ABOUT_REQ : MAD_ABOUT_REP;
	if (message->kind == MAD_RTU)
		rej.subject = MAD_ABOUT_OTHER;
	rej.reason = reason;
	rej.guid = cm->guid;
	rej.mtu = cm->dev->mtu;
	cm_send(cm, to, &rej);
}

void
cm_send_drep(struct roce_cm *cm, const struct roce_route *to, const struct mad_message *dreq)
{
	struct mad_message drep = answer_to(dreq, MAD_DREP);

	cm_send(cm, to, &drep);
}
