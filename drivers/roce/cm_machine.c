/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager's state machine: what a datagram, a timer or a release does to an id. */
#include "cm.h"

#define FIRST_LOOK_TIME 6 /* for the answer to ARP */
#define LAST_LOOK_TIME 15
#define FIRST_ASK_TIME 12
#define ARP_PATIENCE_NS (5 * RDMSG_SECOND)
#define LONGEST_TIME 24 /* 69 s: no peer is granted more at once */
#define SHORTEST_TIME_WAIT 21
#define PATIENT_RETRY_TIME 19
#define MAX_STALE_REFUSALS 8

/* One datagram on its way through the machine. */
struct arrival {
	struct roce_cm *cm;
	const struct roce_route *from;
	struct mad_message message;
	struct cm_id *id;
	struct rdmsg_dev_event *event;
};

static bool
drop(struct roce_cm *cm, enum roce_counter reason)
{
	roce_control_count(cm->dev, reason);
	return false;
}

static void
start_path(struct cm_id *id)
{
	struct roce_cm *cm = cm_of(id);

	id->path.mtu = cm->dev->mtu;
	id->path.receive_psn = cm_random(cm) & ROCE_PSN_MASK;
	id->path.reads_in = ROCE_MAX_READS;
	id->path.reads_out = ROCE_MAX_READS;
	id->path.traffic_class = cm->dev->options->dscp << 2;
	id->path.priority = roce_priority_of(id->path.traffic_class);
	id->time_wait = SHORTEST_TIME_WAIT;
}

/* Of the released ids in one state the oldest makes room, so that their number has a limit. */
static void
make_room(struct roce_cm *cm, enum cm_state state, uint32_t limit)
{
	if (cm->state_counts[state] >= limit)
		cm_id_free(TAILQ_FIRST(&cm->states[state]));
}

static void
enter_time_wait(struct cm_id *id)
{
	make_room(cm_of(id), CM_TIME_WAIT, CM_MAX_TIME_WAIT);
	cm_id_move(id, CM_TIME_WAIT);
	cm_timer_start(id, id->time_wait);
}

/* Learns the peer's half of the path from its REQ or REP. */
static void
take_offer(struct cm_id *id, const struct mad_message *offer)
{
	uint64_t qp_key = cm_peer_key(id->path.route.ip, offer->qp_num);
	struct cm_id *stale = cm_find(cm_of(id), CM_BY_PEER_QP, qp_key);

	if (stale != NULL) {
		cm_id_move(stale, CM_STALE);
		cm_timer_start(stale, 0);
	}
	cm_index_set(id, CM_BY_PEER_QP, qp_key);
	id->peer_id = offer->sender_id;
	id->path.peer_qp_num = offer->qp_num;
	id->path.send_psn = offer->receive_psn;
	id->path.reads_in = RTE_MIN(id->path.reads_in, offer->reads_out);
	id->path.reads_out = RTE_MIN(id->path.reads_out, offer->reads_in);
}

static enum mad_reason
objection_to(const struct arrival *a)
{
	const struct mad_message *req = &a->message;

	if (req->reason != 0)
		return req->reason;
	if (req->sender_ip != a->from->ip || req->receiver_ip != a->cm->dev->ip)
		return MAD_REASON_GID;
	if (cm_find(a->cm, CM_BY_PORT, req->receiver_port) == NULL)
		return MAD_REASON_NO_LISTENER;
	return req->mtu > a->cm->dev->mtu ? MAD_REASON_MTU : 0;
}

static bool
take_req(struct arrival *a)
{
	const struct mad_message *req = &a->message;
	enum mad_reason objection = objection_to(a);
	unsigned int repeats_for = req->time + rte_fls_u32(req->retries);
	struct cm_id *id = NULL;

	if (objection != 0) {
		cm_refuse(a->cm, a->from, req, objection);
		return drop(a->cm, ROCE_COUNT_CM_REFUSED);
	}
	if (a->cm->state_counts[CM_REQUESTED] < CM_MAX_UNANSWERED)
		id = cm_id_create(a->cm);
	/* With no answer a real dialler asks again. */
	if (id == NULL)
		return drop(a->cm, ROCE_COUNT_DROP_CM_BACKLOG);
	start_path(id);
	id->path.route = *a->from;
	id->path.mtu = req->mtu;
	if (id->path.traffic_class == 0) {
		id->path.traffic_class = req->traffic_class & ~3;
		id->path.priority = req->service_level & 7;
	}
	id->own_port = req->receiver_port;
	id->peer_port = req->sender_port;
	id->transaction = req->transaction;
	if (repeats_for > id->time_wait)
		id->time_wait = RTE_MIN(repeats_for, (unsigned int)LONGEST_TIME);
	cm_id_number(id);
	cm_index_set(id, CM_BY_PEER_ID, cm_peer_key(a->from->ip, req->sender_id));
	take_offer(id, req);
	cm_id_move(id, CM_REQUESTED);
	cm_report_offer(id, req, a->event);
	a->event->listener = &cm_find(a->cm, CM_BY_PORT, req->receiver_port)->base;
	return true;
}

static bool
take_rep(struct arrival *a)
{
	take_offer(a->id, &a->message);
	cm_id_move(a->id, CM_RESPONDED);
	return cm_report_offer(a->id, &a->message, a->event);
}

static bool
take_rtu(struct arrival *a)
{
	cm_id_move(a->id, CM_ESTABLISHED);
	return cm_report(a->id, RDMSG_DEV_ESTABLISHED, a->event);
}

/* It still asks now and then, since the answer may be a REJ, which nobody repeats unasked. */
static bool
grant_time(struct arrival *a)
{
	uint8_t time = RTE_MIN(a->message.time, LONGEST_TIME);
	uint64_t until_ns = cm_now(a->cm) + cm_time_ns(time) + cm_time_ns(CM_RESPONSE_TIME);

	a->id->patience_ns = RTE_MAX(a->id->patience_ns, until_ns);
	time = RTE_MIN(time, PATIENT_RETRY_TIME);
	cm_timer_start(a->id, RTE_MAX(time, a->id->wait));
	return false;
}

static bool
ask_for_time(struct arrival *a)
{
	cm_send_mra(a->id);
	return false;
}

/* The peer repeats itself, so the answer was lost. */
static bool
answer_again(struct arrival *a)
{
	if (a->message.kind == MAD_REQ || a->id->sent.kind == MAD_RTU)
		cm_send_again(a->id);
	return false;
}

/* Linux may accept a repeat of a REQ that it has rejected: it is told that the dialler gave up. */
static bool
refuse(struct arrival *a)
{
	if (a->id != NULL && a->id->sent.kind == MAD_REJ)
		cm_send_again(a->id);
	else
		cm_refuse(a->cm, a->from, &a->message,
			  a->message.kind == MAD_REP ? MAD_REASON_TIMEOUT : MAD_REASON_UNKNOWN_ID);
	return false;
}

static bool
take_rej(struct arrival *a)
{
	cm_id_move(a->id, CM_ENDED);
	return cm_report_rejection(a->id, &a->message, a->event);
}

/* Two refusals of a REQ can be met without troubling the caller. */
static bool
redial_or_end(struct arrival *a)
{
	const struct mad_message *rej = &a->message;
	struct cm_id *id = a->id;

	if (rej->reason == MAD_REASON_MTU && id->path.mtu > MAD_MIN_MTU) {
		id->path.mtu =
			rej->mtu != 0 && rej->mtu < id->path.mtu ? rej->mtu : id->path.mtu / 2;
		cm_renew_req(id);
		cm_send_again(id);
		return false;
	}
	/* The peer now disconnects what had this QP's number before. The timer sends the REQ. */
	if (rej->reason == MAD_REASON_STALE && id->stale_refusals++ < MAX_STALE_REFUSALS) {
		cm_renew_req(id);
		return false;
	}
	return take_rej(a);
}

static bool
disconnect(struct arrival *a)
{
	cm_id_move(a->id, CM_ENDED);
	return cm_report(a->id, RDMSG_DEV_DISCONNECTED, a->event);
}

static bool
confirm_dreq(struct arrival *a)
{
	cm_send_drep(a->cm, a->from, &a->message);
	return false;
}

static bool
take_dreq(struct arrival *a)
{
	confirm_dreq(a);
	return disconnect(a);
}

static bool
finish_closing(struct arrival *a)
{
	if (a->message.kind == MAD_DREQ)
		confirm_dreq(a);
	enter_time_wait(a->id);
	return false;
}

#define ON(kind) [MAD_##kind - MAD_REQ]

/* CM_NEW stands for no id. A datagram with no entry is late or out of place, and is dropped. */
static bool (*const machine[CM_STATE_COUNT][MAD_DREP - MAD_REQ + 1])(struct arrival *) = {
	/* clang-format off */
	[CM_NEW]         = {ON(REQ) = take_req, ON(REP) = refuse, ON(RTU) = refuse,
			    ON(DREQ) = confirm_dreq},
	[CM_CONNECTING]  = {ON(REP) = take_rep, ON(MRA) = grant_time, ON(REJ) = redial_or_end,
			    ON(DREQ) = take_dreq},
	[CM_RESPONDED]   = {ON(REP) = ask_for_time, ON(REJ) = take_rej, ON(DREQ) = take_dreq},
	[CM_REQUESTED]   = {ON(REQ) = ask_for_time, ON(REJ) = take_rej},
	[CM_ACCEPTED]    = {ON(REQ) = answer_again, ON(RTU) = take_rtu, ON(MRA) = grant_time,
			    ON(REJ) = take_rej, ON(DREQ) = take_dreq},
	[CM_ESTABLISHED] = {ON(REP) = answer_again, ON(REJ) = disconnect, ON(DREQ) = take_dreq},
	[CM_STALE]       = {ON(DREQ) = take_dreq},
	[CM_ENDED]       = {ON(REQ) = refuse, ON(REP) = refuse, ON(DREQ) = confirm_dreq},
	[CM_CLOSING]     = {ON(REQ) = refuse, ON(REJ) = finish_closing, ON(DREQ) = finish_closing,
			    ON(DREP) = finish_closing},
	[CM_TIME_WAIT]   = {ON(REQ) = refuse, ON(REP) = refuse, ON(DREQ) = confirm_dreq},
	/* clang-format on */
};

static struct cm_id *
find_addressee(const struct arrival *a)
{
	const struct mad_message *m = &a->message;

	if (m->kind == MAD_REQ || (m->kind == MAD_REJ && m->receiver_id == 0))
		return cm_find(a->cm, CM_BY_PEER_ID, cm_peer_key(a->from->ip, m->sender_id));
	return cm_find(a->cm, CM_BY_ID, m->receiver_id);
}

static bool
is_of_connection(const struct cm_id *id, const struct mad_message *m)
{
	if (m->kind == MAD_DREQ && m->qp_num != id->qp_num)
		return false;
	return id->path.peer_qp_num == 0 || m->sender_id == id->peer_id;
}

bool
cm_on_datagram(struct roce_cm *cm, struct roce_mad *mad, struct rdmsg_dev_event *event)
{
	struct arrival a = {.cm = cm, .from = &mad->from, .event = event};
	bool (*step)(struct arrival *);

	switch (roce_mad_parse(mad->bytes, &a.message)) {
	case MAD_MALFORMED:
		return drop(cm, ROCE_COUNT_DROP_CM_MALFORMED);
	case MAD_UNSUPPORTED:
		if (roce_mad_decline(mad->bytes))
			roce_link_send_mad(cm->dev, &mad->from, mad->bytes);
		return drop(cm, ROCE_COUNT_DROP_CM_UNSUPPORTED);
	case MAD_SOUND:
		break;
	}
	a.id = find_addressee(&a);
	if (a.id != NULL && a.id->path.route.ip != mad->from.ip)
		return drop(cm, ROCE_COUNT_DROP_CM_WRONG_PEER);
	if (a.id != NULL && !is_of_connection(a.id, &a.message))
		a.id = NULL;
	step = machine[a.id != NULL ? a.id->state : CM_NEW][a.message.kind - MAD_REQ];
	return step != NULL ? step(&a) : drop(cm, ROCE_COUNT_DROP_CM_UNEXPECTED);
}

void
cm_start_resolving(struct cm_id *id)
{
	start_path(id);
	cm_id_move(id, CM_RESOLVING);
	id->patience_ns = cm_now(cm_of(id)) + ARP_PATIENCE_NS;
	id->wait = FIRST_LOOK_TIME - 1;
	cm_timer_start(id, 0);
}

static bool
find_route(struct cm_id *id)
{
	struct roce_cm *cm = cm_of(id);
	rte_be32_t ip = id->path.route.ip;
	struct cm_asked *asked = &cm->asked[rte_be_to_cpu_32(ip) % RTE_DIM(cm->asked)];
	bool ask = asked->ip != ip || cm_now(cm) >= asked->again_ns;
	struct roce_route route;

	if (roce_link_route(cm->dev, ip, ask, &route) == 0) {
		id->path.route = route;
		return true;
	}
	if (ask)
		*asked = (struct cm_asked){
			ip, cm_now(cm) + cm_time_ns(RTE_MAX(id->wait, FIRST_ASK_TIME))};
	return false;
}

/* Returns false once its patience is over. */
static bool
wait_longer(struct cm_id *id, uint8_t longest)
{
	if (cm_now(cm_of(id)) >= id->patience_ns)
		return false;
	id->wait += id->wait < longest;
	cm_timer_start(id, id->wait);
	return true;
}

static bool
repeat(struct cm_id *id)
{
	if (!wait_longer(id, CM_RESPONSE_TIME))
		return false;
	roce_control_count(cm_of(id)->dev, ROCE_COUNT_CM_RETRIES);
	cm_send_again(id);
	return true;
}

bool
cm_on_timer(struct cm_id *id, struct rdmsg_dev_event *event)
{
	switch (id->state) {
	case CM_RESOLVING:
		if (find_route(id)) {
			cm_id_move(id, CM_RESOLVED);
			return cm_report(id, RDMSG_DEV_RESOLVED, event);
		}
		if (wait_longer(id, LAST_LOOK_TIME))
			return false;
		cm_report_silence(id, event);
		cm_id_move(id, CM_ENDED);
		return true;
	case CM_CONNECTING:
	case CM_ACCEPTED:
		if (repeat(id))
			return false;
		cm_report_silence(id, event);
		cm_send_rej(id, MAD_REASON_TIMEOUT, NULL, 0);
		return true;
	case CM_STALE:
		cm_id_move(id, CM_ENDED);
		return cm_report(id, RDMSG_DEV_DISCONNECTED, event);
	case CM_CLOSING:
		if (!repeat(id))
			enter_time_wait(id);
		return false;
	default:
		RDMSG_ASSERT(id->state == CM_TIME_WAIT);
		cm_id_free(id);
		return false;
	}
}

void
cm_on_release(struct cm_id *id)
{
	switch (id->state) {
	case CM_CONNECTING:
		cm_send_rej(id, MAD_REASON_TIMEOUT, NULL, 0);
		break;
	case CM_REQUESTED:
	case CM_RESPONDED:
		cm_send_rej(id, MAD_REASON_CONSUMER, NULL, 0);
		break;
	case CM_ACCEPTED: /* the peer may be established, and then needs a DREQ */
	case CM_ESTABLISHED:
		make_room(cm_of(id), CM_CLOSING, CM_MAX_CLOSING);
		cm_send_dreq(id);
		return;
	default:
		break;
	}
	if (id->own_id != 0)
		enter_time_wait(id);
	else
		cm_id_free(id);
}
