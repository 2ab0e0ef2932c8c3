/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The connection manager's state. All of it is the control thread's.
 *
 * No event is queued: next_event() handles one timer or datagram after another until one of them
 * yields an event. So the only memory that a stranger can claim is an id, and those have limits.
 */
#ifndef RDMSG_ROCE_CM_H
#define RDMSG_ROCE_CM_H

#include <sys/queue.h>

#include "mad.h"

#define CM_MAX_UNANSWERED 1024 /* requests that the caller has neither accepted nor rejected */
#define CM_MAX_CLOSING 16384
#define CM_MAX_TIME_WAIT 4096

/* Times are exponents, as in a datagram. 0 is at once, 12 is 17 ms, and 20 is 4.3 s. */
#define CM_TIMES 32
#define CM_FIRST_RETRY_TIME 12
#define CM_RESPONSE_TIME 17
#define CM_RETRIES 15

#define CM_BUCKET_BITS 12

enum cm_state {
	CM_NEW,
	CM_LISTENING,
	CM_RESOLVING, /* waits for ARP */
	CM_RESOLVED, /* waits for cm_connect() */
	CM_CONNECTING, /* repeats its REQ */
	CM_RESPONDED, /* waits for cm_establish() */
	CM_REQUESTED, /* waits for cm_accept() or cm_reject() */
	CM_ACCEPTED, /* repeats its REP */
	CM_ESTABLISHED,
	CM_STALE, /* the peer has given its QP to another connection, which is yet to be reported */
	CM_ENDED, /* waits for cm_release() */
	CM_CLOSING, /* released, and repeats its DREQ */
	CM_TIME_WAIT, /* released, and kept so that a late duplicate is not taken for new */
	CM_STATE_COUNT
};

/* What an id can be found by. The peer's numbers count together with its address. */
enum cm_index {
	CM_BY_PORT,
	CM_BY_ID,
	CM_BY_PEER_ID,
	CM_BY_PEER_QP,
	CM_INDEX_COUNT
};

struct cm_id {
	struct rdmsg_cm_id base;
	enum cm_state state;
	TAILQ_ENTRY(cm_id) in_state;
	struct {
		LIST_ENTRY(cm_id) link;
		uint64_t key;
		bool listed;
	} index[CM_INDEX_COUNT];

	TAILQ_ENTRY(cm_id) in_timer;
	struct cm_queue *timer; /* NULL if none runs */
	uint64_t due_ns;
	uint64_t patience_ns; /* when it stops repeating itself */
	uint8_t wait; /* the time until the next repeat */
	uint8_t time_wait; /* the time for which the peer may go on repeating itself */
	uint8_t stale_refusals;

	uint32_t own_id;
	uint32_t peer_id;
	uint32_t qp_num;
	uint16_t own_port;
	uint16_t peer_port;
	uint64_t transaction; /* of the REQ */
	struct roce_path path;
	struct mad_message sent; /* the latest that may have to be repeated */
};

TAILQ_HEAD(cm_queue, cm_id);

struct roce_cm {
	struct roce_dev *dev;
	uint64_t guid;
	uint16_t next_port;

	struct cm_queue states[CM_STATE_COUNT]; /* oldest first */
	uint32_t state_counts[CM_STATE_COUNT];
	uint64_t hash_factor; /* random, so that a peer cannot aim at one bucket */
	LIST_HEAD(, cm_id) buckets[CM_INDEX_COUNT][1 << CM_BUCKET_BITS];

	/* Timers of one length expire in the order of their start, so each queue is sorted. */
	struct cm_queue timers[CM_TIMES];
	int timer_fd;
	uint64_t armed_for_ns;
	uint64_t rearm_ns;

	/* Ids that wait for the same neighbour share its ARP requests. */
	struct cm_asked {
		rte_be32_t ip;
		uint64_t again_ns;
	} asked[64];
};

static inline struct roce_cm *
cm_of(const struct cm_id *id)
{
	return roce_dev_of(id->base.dev)->cm;
}

static inline uint64_t
cm_now(const struct roce_cm *cm)
{
	return cm->dev->base.env.now_ns(cm->dev->base.env.arg);
}

static inline uint64_t
cm_random(const struct roce_cm *cm)
{
	return cm->dev->base.env.random(cm->dev->base.env.arg);
}

static inline uint64_t
cm_time_ns(unsigned int time)
{
	return time == 0 ? 0 : UINT64_C(4096) << time;
}

static inline uint64_t
cm_peer_key(rte_be32_t ip, uint32_t number)
{
	return (uint64_t)ip << 32 | number;
}

/* cm_table.c */

/* Returns NULL with a sentence. */
struct cm_id *cm_id_create(struct roce_cm *cm);
void cm_id_free(struct cm_id *id);
/* Also stops its timer. */
void cm_id_move(struct cm_id *id, enum cm_state state);
void cm_index_set(struct cm_id *id, enum cm_index index, uint64_t key);
struct cm_id *cm_find(struct roce_cm *cm, enum cm_index index, uint64_t key);
void cm_timer_start(struct cm_id *id, unsigned int time);
/* Takes an id whose timer has expired, or returns NULL. */
struct cm_id *cm_timer_take(struct roce_cm *cm);
/* Makes the descriptor readable when the next timer expires, and not before. */
void cm_timer_arm(struct roce_cm *cm);

/* cm_send.c */

void cm_send_again(struct cm_id *id);
void cm_send_req(struct cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
		 size_t length);
/* Makes the REQ that was sent a new one, with the id's present MTU. */
void cm_renew_req(struct cm_id *id);
void cm_send_rep(struct cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
		 size_t length);
void cm_send_rtu(struct cm_id *id);
void cm_send_mra(struct cm_id *id);
/* Finds out whether a peer whose QP is silent has restarted. It then answers with a REJ. */
void cm_send_check(struct roce_cm *cm, const struct roce_peer_qp *peer);
/* These two end the id. */
void cm_send_rej(struct cm_id *id, enum mad_reason reason, const void *data, size_t length);
void cm_send_dreq(struct cm_id *id);
/* Answers that need no id. */
void cm_refuse(struct roce_cm *cm, const struct roce_route *to, const struct mad_message *message,
	       enum mad_reason reason);
void cm_send_drep(struct roce_cm *cm, const struct roce_route *to, const struct mad_message *dreq);
/* Gives it a number that no other id has. */
void cm_id_number(struct cm_id *id);

/* cm_machine.c. Those that return true have filled in the event. */

void cm_start_resolving(struct cm_id *id);
bool cm_on_datagram(struct roce_cm *cm, struct roce_mad *mad, struct rdmsg_dev_event *event);
bool cm_on_timer(struct cm_id *id, struct rdmsg_dev_event *event);
void cm_on_release(struct cm_id *id);

/* cm_report.c. All that fill in an event return true. */

void cm_format_address(rte_be32_t ip, uint16_t port, char text[RDMSG_ADDRESS_SIZE]);
bool cm_report(struct cm_id *id, enum rdmsg_dev_event_type type, struct rdmsg_dev_event *event);
bool cm_report_offer(struct cm_id *id, const struct mad_message *offer,
		     struct rdmsg_dev_event *event);
bool cm_report_rejection(struct cm_id *id, const struct mad_message *rej,
			 struct rdmsg_dev_event *event);
/* Says why the id's present state has lasted too long. */
bool cm_report_silence(struct cm_id *id, struct rdmsg_dev_event *event);

#endif
