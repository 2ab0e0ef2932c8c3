/* SPDX-License-Identifier: BSD-3-Clause */
/* InfiniBand's connection manager, as Linux runs it: what each message does to both ends. */
#include "cm.h"
#include "model.h"

/* The receiver gets all of a message's room for private data, whatever was sent. */
#define REQ_DATA_BYTES 56
#define REP_DATA_BYTES 196
#define REJ_DATA_BYTES 148

#define REJ_TIMEOUT 4
#define REJ_NO_LISTENER 8
#define REJ_STALE_CONNECTION 10
#define REJ_BY_CONSUMER 28

#define MAX_RETRIES 7

static void
end(struct cm_id *id)
{
	struct cm_id *peer = cm_find(id->peer);

	if (peer != NULL)
		peer->peer = 0;
	id->peer = 0;
	id->state = CM_ENDED;
}

static void
receive_rej(struct cm_id *id, int reason, const uint8_t *data, uint8_t length)
{
	struct cm_event event = {.type = CM_EVENT_REJECTED, .status = reason};

	event.param.private_data_len = REJ_DATA_BYTES;
	if (length > 0)
		memcpy(event.param.private_data, data, length);
	end(id);
	cm_raise(id, event);
}

static void
send_rej(struct cm_id *id, int reason, const uint8_t *data, uint8_t length)
{
	receive_rej(cm_find(id->peer), reason, data, length);
	end(id);
}

static void
send_dreq(struct cm_id *id)
{
	struct cm_id *peer = cm_find(id->peer);

	id->state = CM_DREQ_SENT;
	peer->state = CM_DREQ_RECEIVED;
	cm_raise(peer, (struct cm_event){.type = CM_EVENT_DISCONNECTED});
}

/* Not before this does the DREQ's receiver forget the QP's number. */
static void
send_drep(struct cm_id *id)
{
	struct cm_id *peer = cm_find(id->peer);

	end(id);
	if (peer != NULL) {
		end(peer);
		cm_raise(peer, (struct cm_event){.type = CM_EVENT_DISCONNECTED});
	}
}

/* A QP that some connection still names cannot start another, and that connection is ended. */
static bool
is_stale(uint32_t qp_num)
{
	if (!setting("STALE", 0))
		return false;
	FOR_EACH_CM_ID(id) {
		if (id->state > CM_REQ_SENT && id->state < CM_ENDED && id->peer_qp_num == qp_num) {
			if (id->state == CM_ESTABLISHED)
				send_dreq(id);
			return true;
		}
	}
	return false;
}

/* A REQ or a REP. What its sender would read, its receiver must serve. */
static void
receive_offer(struct cm_id *id, enum cm_event_type type, const struct rdma_ucm_conn_param *offer)
{
	struct cm_event event = {.type = type, .param = *offer};
	uint8_t room = type == CM_EVENT_CONNECT_REQUEST ? REQ_DATA_BYTES : REP_DATA_BYTES;

	memset(event.param.private_data + offer->private_data_len, 0,
	       room - offer->private_data_len);
	event.param.private_data_len = room;
	id->reads_in = event.param.responder_resources = offer->initiator_depth;
	id->reads_out = event.param.initiator_depth = offer->responder_resources;
	id->rnr_retries = MIN(offer->rnr_retry_count, MAX_RETRIES);
	id->peer_qp_num = offer->qp_num;
	id->send_psn = cm_find(id->peer)->receive_psn;
	cm_raise(id, event);
}

static void
receive_req(const struct cm_id *listener, struct cm_id *dialler)
{
	struct cm_id *id = cm_create(listener->owner, listener->channel);

	id->state = CM_REQ_RECEIVED;
	id->listener = cm_handle(listener);
	id->peer = cm_handle(dialler);
	dialler->peer = cm_handle(id);
	id->local = id->remote = dialler->local;
	id->local.v4.sin_port = dialler->remote.v4.sin_port;
	id->mtu = dialler->mtu;
	id->traffic_class = dialler->traffic_class;
	id->ack_timeout = dialler->ack_timeout;
	id->retries = dialler->retries;
	receive_offer(id, CM_EVENT_CONNECT_REQUEST, &dialler->request);
}

static void
send_req(struct cm_id *id)
{
	const struct cm_id *listener = cm_find_listener(id->remote.v4.sin_port);

	if (is_stale(id->request.qp_num))
		receive_rej(id, REJ_STALE_CONNECTION, NULL, 0);
	else if (listener == NULL)
		receive_rej(id, REJ_NO_LISTENER, NULL, 0);
	else
		receive_req(listener, id);
}

int
cm_connect(struct cm_id *id, const struct rdma_ucm_conn_param *param)
{
	if (id->state != CM_ROUTE_RESOLVED || param->private_data_len > REQ_DATA_BYTES)
		return EINVAL;
	id->state = CM_REQ_SENT;
	id->request = *param;
	id->reads_in = param->responder_resources;
	id->retries = MIN(param->retry_count, MAX_RETRIES);
	send_req(id);
	return 0;
}

/* An answer that cannot be sent becomes a reject, if the state allows one. */
static int
fail_to_answer(struct cm_id *id)
{
	cm_reject(id, NULL, 0);
	return EINVAL;
}

int
cm_accept(struct cm_id *id, uint64_t uid, const struct rdma_ucm_conn_param *param)
{
	struct cm_id *dialler = cm_find(id->peer);

	if (id->state != CM_REQ_RECEIVED || param->private_data_len > REP_DATA_BYTES)
		return fail_to_answer(id);
	id->uid = uid;
	id->state = CM_REP_SENT;
	id->reads_in = param->responder_resources;
	id->reads_out = param->initiator_depth;
	if (is_stale(param->qp_num)) {
		/* The dialler's program hears nothing, and its kernel sends the REQ again. */
		receive_rej(id, REJ_STALE_CONNECTION, NULL, 0);
		send_req(dialler);
	} else {
		dialler->state = CM_REP_RECEIVED;
		receive_offer(dialler, CM_EVENT_CONNECT_RESPONSE, param);
	}
	return 0;
}

int
cm_establish(struct cm_id *id)
{
	struct cm_id *peer = cm_find(id->peer);

	if (id->state != CM_REP_RECEIVED)
		return fail_to_answer(id);
	id->state = peer->state = CM_ESTABLISHED;
	cm_raise(peer, (struct cm_event){.type = CM_EVENT_ESTABLISHED});
	return 0;
}

int
cm_reject(struct cm_id *id, const uint8_t *data, uint8_t length)
{
	if (id->state < CM_REQ_SENT || id->state >= CM_ESTABLISHED || length > REJ_DATA_BYTES)
		return EINVAL;
	send_rej(id, REJ_BY_CONSUMER, data, length);
	return 0;
}

int
cm_disconnect(struct cm_id *id)
{
	if (id->state == CM_ESTABLISHED)
		send_dreq(id);
	else if (id->state == CM_DREQ_RECEIVED)
		send_drep(id);
	return id->state >= CM_REQ_SENT ? 0 : EINVAL;
}

static void
say_goodbye_and_free(struct cm_id *id)
{
	if (id->state == CM_REQ_SENT)
		send_rej(id, REJ_TIMEOUT, NULL, 0);
	else if (cm_reject(id, NULL, 0) != 0)
		cm_disconnect(id);
	end(id);
	id->owner = 0;
}

/* A listener takes with it the requests that have not been read. */
void
cm_destroy(struct cm_id *id)
{
	FOR_EACH_CM_ID(request)
		if (request->listener == cm_handle(id))
			say_goodbye_and_free(request);
	say_goodbye_and_free(id);
}
