/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Calls on one worker.
 *
 * No device and no peer is ever given a call's buffers: this end copies to and from them, through
 * the call's slot. Taking the call out of its slot is therefore the whole of the fence. The slot
 * itself stays in use until the server's REPLY, so that nothing late can reach another call.
 */
#ifndef RDMSG_RPC_RPC_H
#define RDMSG_RPC_RPC_H

#include <rte_bitops.h>

#include "msg/core/worker.h"
#include "rpc/wire.h"
#include "util/apart.h"
#include <rdmsg_rpc.h>

#define STAGE 32 /* frames that go to the connection in one burst, at most */
#define NAME_BUCKETS 256
#define RIDES 128
#define ENGINE_EVENTS 8
#define NO_DEADLINE UINT64_MAX

/* The library's part of a struct rdmsg_call. */
struct __attribute__((may_alias)) call {
	const struct rdmsg_call *self; /* from submission to completion; the submitter writes it */
	struct peer *peer; /* NULL once it has its outcome */
	struct slot *slot; /* NULL until it is sent */
	struct rdmsg_rpc_queue *queue;

	/* small.h leaves these unset, but for a timed call's deadline_ns and timer. */
	rdmsg_peer_t peer_handle;
	uint64_t deadline_ns; /* or NO_DEADLINE */
	uint64_t source_length;
	uint64_t sink_length;
	struct list node; /* in its peer's backlog, or on its way back */
	struct wheel_timer timer;
	uint8_t pin_stripe;
	/* queue.c */
	uint8_t race; /* between a cancel and the completion */
	bool cancel_seen;
};

/* Bulk data that this end has yet to send, or to receive. */
struct flow {
	struct list node;
	struct rpc_header header;
	const struct rdmsg_iov *pieces;
	uint64_t at; /* in the pieces */
	uint64_t offset; /* in the call's source or sink */
	uint64_t left;
};

enum slot_state {
	SLOT_FREE,
	SLOT_SMALL, /* by a call that small.h has sent, and that nothing has happened to */
	SLOT_TIMED, /* the same, with a deadline */
	SLOT_TAKEN,
};

/* A call of this end's on the wire. */
struct slot {
	struct rdmsg_call *call; /* NULL if it has completed before its REPLY */
	struct slot *next_free;
	uint32_t id; /* its index, and above that its serial */
	uint8_t state;
	struct list cancel_node;
	struct flow flow; /* that the server is pulling */
};

enum request_state {
	REQUEST_FREE,
	REQUEST_WAITING, /* until earlier replies have gone */
	REQUEST_HELD, /* by the application */
	REQUEST_ANSWERED, /* its REPLY has yet to go */
};

enum transfer {
	TRANSFER_NONE,
	TRANSFER_ASKING, /* its PULL has yet to go */
	TRANSFER_PULLING,
	TRANSFER_PUSHING,
	TRANSFER_OVER, /* MOVED has yet to be reported */
};

/* A call of the peer's, in the slot that it names. */
struct request {
	rdmsg_request_t handle; /* 0 unless it is held */
	uint64_t user;
	uint64_t deadline_ns;
	uint64_t source_length;
	uint64_t sink_length;
	struct link *link;
	struct rpc_header header; /* of its REPLY */
	uint8_t state;
	uint8_t transfer;
	bool cancelled;
	bool owes_cancelled; /* the event */

	union ride *ride __rte_cache_aligned; /* the source, if it came along */
	struct rte_mbuf *msg; /* the request while it is WAITING, and the reply once ANSWERED */
	struct list due_node;
	struct list event_node;
	rdmsg_request_t moved_handle;
	uint64_t moved_user;
	struct rdmsg_iov buffer;
	struct flow flow;
};

union ride {
	union ride *next_free;
	uint8_t bytes[RPC_RIDE_MAX];
};

/* bulk.c. Counts of bytes, over all of a link's flows. */
struct bulk {
	struct list lead; /* the one flow that gets every second frame */
	struct list flows; /* the rest, which take turns */
	uint64_t sent;
	uint64_t asked; /* `sent`, as of the last that wanted an ACK */
	uint64_t acked;
	uint64_t received;
	uint64_t window;
	uint64_t timed; /* the `sent` whose ACK is being timed, or 0 */
	uint64_t timed_ns;
	uint64_t least_delay_ns;
	bool was_full; /* the window, since then */
	bool owes_ack;
	bool was_lead; /* the last frame */
};

/* A time in which calls could not be taken. What was held up may come until `until_ns`. */
struct absence {
	uint64_t since_ns;
	uint64_t until_ns;
};

/* The calls of one connection, each way. It lasts until its last request has had its reply. */
struct link {
	struct rdmsg_rpc *rpc;
	struct peer *peer; /* NULL once the connection has closed */
	rdmsg_peer_t peer_handle;
	const struct conn *c;
	rdmsg_conn_t conn;
	uint32_t index;
	uint32_t max_message;
	bool blocked; /* the connection has refused a frame */
	bool broken; /* the peer has broken the protocol, and is not listened to */
	bool closing;
	uint32_t burst;
	uint32_t staged;
	uint32_t staged_mbufs; /* taken from the tx_pool since the stage was last empty */
	struct rte_mbuf *stage[STAGE];
	struct list busy_node;
	struct list bulky_node;
	struct list starved_node;
	struct list stuck_node;
	struct bulk bulk;

	/* call.c */
	struct slot *slots;
	struct slot *free_slots;
	uint32_t slot_count;
	uint32_t slots_used; /* those past it have never been */
	struct list cancels;

	/* request.c */
	struct request *requests;
	uint32_t request_count; /* that are not free */
	uint32_t answered; /* of those */
	struct list due; /* requests with a frame to send */
	struct list waiting;
	bool is_pressed; /* those hold mbufs that the worker needs, to receive */
	struct absence interruption;
	uint64_t clock_offset_ns; /* ours less the peer's, with the least delay seen */
	uint64_t clock_seen_ns;
};

/* peer.c */
struct peer {
	rdmsg_peer_t handle;
	struct link *link; /* from UP to DOWN */
	uint64_t user;
	uint32_t calls;
	struct list backlog; /* calls that have yet to be sent */
	rdmsg_conn_t conn; /* or 0 between dials */
	bool forgotten; /* its handle is stale, and only its connection is left */
	bool quiet;
	uint16_t told_reason; /* of the last UNREACHABLE since it was up */
	uint16_t reason;
	uint64_t since_ns; /* when it came up, or else since when calls have waited for that */
	uint64_t backoff_ns;
	uint64_t redial_ns;
	struct wheel_timer timer;
	struct list name_node;
	struct rdmsg_conn_params params;
	uint8_t data[RDMSG_RPC_PRIVATE_DATA_MAX];
	bool is_named; /* or else it has dialled this end */
	char address[];
};

/* Pointers, by the index in a handle. */
struct table {
	void **items;
	uint32_t size;
	uint32_t next; /* where the search for a free place starts */
};

/* The eventfd of a thread while that may be asleep, and otherwise -1. */
struct waker {
	int fd;
} __rte_aligned(RDMSG_APART);

/* queue.c: what other threads write. */
struct inbox {
	struct waker waker;
	struct rdmsg_rpc_queue *top;
	uint32_t queue_count;
};

struct rdmsg_rpc {
	struct rdmsg_worker *w;
	struct rdmsg_rpc_conf conf;
	struct table peers;
	struct table links;
	struct peer **by_conn;
	uint64_t serial; /* of the latest request */
	uint32_t generation; /* of the latest peer */
	uint32_t polls; /* these two: only their parity is used, to alternate fairly */
	uint32_t reports;
	uint64_t bulk_ns; /* when bulk data last had its turn */
	uint64_t drained_ns; /* no message that waits now had come before */
	uint32_t staged_mbufs; /* of all links */
	struct absence stall; /* the latest */
	uint64_t wake_ns; /* while it is armed, and otherwise 0 */
	bool draining;
	bool crowded; /* the engine's events filled the last poll, and other things waited */
	uint64_t input_ns; /* read after this poll's input was taken, or 0 */
	bool has_new_peer; /* in this poll */
	uint64_t soonest_ns; /* no deadline among `soon` is earlier */

	struct list busy; /* links with something to send */
	struct list bulky; /* those that may have bulk data to send */
	struct list starved; /* those that try again on the next tick, for want of mbufs */
	struct list stuck; /* those whose replies or requests wait for a full connection */
	struct list completed; /* calls */
	struct list returning; /* the same, of queues */
	struct list eventful; /* requests */
	struct list soon; /* calls whose deadline is within this tick */
	struct list queues; /* with entries to take */
	union ride *rides;
	union ride *free_rides;
	uint32_t rides_used;

	struct rdmsg_event engine_events[ENGINE_EVENTS];
	char event_addresses[ENGINE_EVENTS][256];
	struct wheel deadlines;
	struct wheel redials;
	struct list names[NAME_BUCKETS];
	uint64_t methods[(UINT16_MAX + 1) / 64];
	struct inbox inbox;
};

static inline struct call *
call_of(struct rdmsg_call *call)
{
	return (struct call *)call->internal;
}

#define CALL_AT(link, field) \
	LIST_MEMBER(LIST_MEMBER(link, struct call, field), struct rdmsg_call, internal)

static inline struct worker_ctx *
rpc_ctx(const struct rdmsg_rpc *rpc)
{
	return &rpc->w->ctx;
}

static inline int
rpc_check_owner(const struct rdmsg_rpc *rpc)
{
	return worker_is_bound_here(rpc->w) ? 0 : worker_check_owner(rpc->w);
}

static inline uint64_t
call_deadline(const struct rdmsg_call *call, uint64_t now_ns)
{
	return call->timeout_ns - 1 < RDMSG_NEVER ? now_ns + call->timeout_ns : NO_DEADLINE;
}

/* For the tick of that time. A wheel spans a quarter of a second, so it may fire sooner. */
static inline void
wheel_arm_for(struct wheel *wheel, struct wheel_timer *timer, uint64_t at_ns)
{
	uint64_t tick = RTE_MAX(at_ns >> TICK_SHIFT, wheel->tick + 1);

	wheel_cancel(timer);
	wheel_arm(wheel, timer, RTE_MIN(tick - wheel->tick, (uint64_t)WHEEL_SLOTS - 1));
}

/* Returns the index, or -1 if it is full. */
static inline int
table_add(struct table *table, void *item)
{
	for (uint32_t tried = 0; tried < table->size; tried++) {
		uint32_t index = table->next++ % table->size;

		if (table->items[index] == NULL) {
			table->items[index] = item;
			return (int)index;
		}
	}
	return -1;
}

static inline void *
table_at(const struct table *table, uint32_t index)
{
	return likely(index < table->size) ? table->items[index] : NULL;
}

static inline void
call_clear_results(struct rdmsg_call *call)
{
	memset(&call->status, 0,
	       offsetof(struct rdmsg_call, internal) - offsetof(struct rdmsg_call, status));
}

static inline void
slot_free(struct slot *slot, struct slot **free_slots)
{
	slot->state = SLOT_FREE;
	slot->id += 1 << 16;
	slot->next_free = *free_slots;
	*free_slots = slot;
}

static inline void
request_reset(struct request *request, struct link *link)
{
	request->user = request->source_length = request->sink_length = 0;
	request->deadline_ns = NO_DEADLINE;
	request->link = link;
	request->cancelled = false;
}

static inline bool
rpc_serves(const struct rdmsg_rpc *rpc, uint16_t method)
{
	return rpc->methods[method / 64] & RTE_BIT64(method % 64);
}

static inline void
flow_advance(struct flow *flow, uint32_t length)
{
	flow->at += length;
	flow->offset += length;
	flow->left -= length;
}

/* A function that takes a received frame returns NULL, or what is wrong with it, for the log. */

/* age.c */
void age_end_absence(struct absence *absence, uint64_t now_ns);
/* For a poll that follows a tick or a sleep. */
void age_note_poll(struct rdmsg_rpc *rpc);
/* On this end's clock, from the two words of a TIMED call. It sets rpc->input_ns. */
uint64_t age_deadline(struct link *link, uint64_t sent_ns, uint64_t left_ns);

/* bulk.c */
void bulk_init(struct bulk *bulk);
void bulk_add_flow(struct link *link, struct flow *flow);
/* Sends the next frame of the flow whose turn it is. Returns that flow, or NULL. */
struct flow *bulk_send(struct link *link, uint32_t *quota);
bool bulk_has_flows(const struct bulk *bulk);
void bulk_send_ack(struct link *link);
/* Counts a PULLED or a PUSHED, whatever becomes of its bytes. */
void bulk_note_received(struct link *link, struct rpc_header header, uint32_t length);
const char *bulk_on_ack(struct link *link, struct rte_mbuf *frame);
/* Copy between a message and a scatter list, from so far into that. */
void bulk_gather(struct cursor *to, const struct rdmsg_iov *pieces, uint64_t at, uint32_t length);
void bulk_scatter(const struct rte_mbuf *from, const struct rdmsg_iov *pieces, uint64_t at);

/* call.c. A call goes to the stage if it can, and otherwise to its peer's backlog. */
void call_begin(struct rdmsg_rpc *rpc, struct peer *peer, struct rdmsg_call *call, uint64_t now_ns);
/* Gives it an outcome other than a reply. */
void call_fail(struct rdmsg_rpc *rpc, struct rdmsg_call *call, int error, unsigned int reason);
/* For one that a queue brought, and that never began. */
void call_refuse(struct rdmsg_rpc *rpc, struct rdmsg_call *call, int error);
void call_pin(struct rdmsg_call *call, bool pinned);
void call_arm_deadline(struct rdmsg_rpc *rpc, struct call *own);
void call_expire_due(struct rdmsg_rpc *rpc);
void call_send_due(struct link *link);
void call_fail_sent(struct link *link, int error, unsigned int reason);
/* Frees what never left the stage, of a connection that has closed. */
void call_fail_staged(struct link *link, int error, unsigned int reason);
/* Sets *done to the call, if that now has the frame as its reply. */
const char *call_on_reply(struct link *link, struct rpc_header header, struct rte_mbuf *frame,
			  struct rdmsg_call **done);
const char *call_on_pull(struct link *link, struct rpc_header header, struct rte_mbuf *frame);
const char *call_on_pushed(struct link *link, struct rpc_header header, struct rte_mbuf *frame);

static inline void
call_report(struct rdmsg_call *call, struct rdmsg_rpc_event *event)
{
	call_of(call)->self = NULL;
	*event = (struct rdmsg_rpc_event){RDMSG_RPC_COMPLETED, .peer = call_of(call)->peer_handle,
					  .user = call->user, .call = call};
}

/* request.c. If the application is to see the call, it writes an event, which has the frame. */
const char *request_on_call(struct link *link, struct rpc_header header, struct rte_mbuf *frame,
			    struct rdmsg_rpc_event *event);
const char *request_on_cancel(struct link *link, struct rpc_header header);
const char *request_on_pulled(struct link *link, struct rpc_header header, struct rte_mbuf *frame);
/* The reply goes to the stage if it can. The request, and a closed link, may then be gone. */
void request_answer(struct link *link, struct request *request, struct rte_mbuf *reply);
/* Of the pull or the push that its flow describes. */
void request_begin_transfer(struct request *request);
void request_end_transfer(struct request *request);
void request_send_due(struct link *link);
/* Cancels the unanswered ones, or all once the connection has closed. It may free the link. */
void request_cancel_all(struct link *link);
/* Looks at the next stuck link, and frees the replies that are not to be kept. */
void request_shed(struct rdmsg_rpc *rpc);
/* Takes the first of `eventful`, and returns whether it has written an event. */
bool request_report(struct rdmsg_rpc *rpc, struct rdmsg_rpc_event *event);

/* A request's handle is a serial, a mark so that it is never 0, its link's index and its slot. */
#define REQUEST_LINK_SHIFT 12
#define REQUEST_MARK (1u << 31)
#define REQUEST_SERIAL_SHIFT 32

/* peer.c. These two fail with a sentence. */
int peer_find(const struct rdmsg_rpc *rpc, rdmsg_peer_t handle, struct peer **found);
int peer_find_or_dial(struct rdmsg_rpc *rpc, const char *address, struct peer **found);
int peer_create(struct rdmsg_rpc *rpc, const char *address, struct peer **created);
void peer_set_conn(struct rdmsg_rpc *rpc, struct peer *peer, rdmsg_conn_t conn);
void peer_release(struct rdmsg_rpc *rpc, struct peer *peer);
int peer_offer_terms(struct rdmsg_rpc *rpc, struct peer *peer);
void peer_fail_backlog(struct rdmsg_rpc *rpc, struct peer *peer, int error, bool only_untimed);
void peer_close_link(struct peer *peer, int error);
void peer_redial_later(struct rdmsg_rpc *rpc, struct peer *peer);
void peer_redial_due(struct rdmsg_rpc *rpc);
/* Aborts its connection, and cancels its calls. */
void peer_destroy(struct rdmsg_rpc *rpc, struct peer *peer);

static inline struct peer *
peer_of_handle(const struct rdmsg_rpc *rpc, rdmsg_peer_t handle)
{
	struct peer *peer = table_at(&rpc->peers, (uint32_t)handle);

	return likely(peer != NULL && peer->handle == handle && !peer->forgotten) ? peer : NULL;
}

static inline struct peer *
peer_of_conn(const struct rdmsg_rpc *rpc, rdmsg_conn_t conn)
{
	struct peer *peer = rpc->by_conn[conn & TAG_INDEX_MASK];

	return peer != NULL && peer->conn == conn ? peer : NULL;
}

/* follow.c. Returns whether it wrote an event. */
bool follow_event(struct rdmsg_rpc *rpc, struct rdmsg_event *engine, struct rdmsg_rpc_event *event);

/* submit.c. For a call from a queue, whose deadline is set. Its frame is left on the stage. */
int submit_queued(struct rdmsg_rpc *rpc, struct rdmsg_call *call);
/* Any thread. Checks, measures and pins the source and the sink. */
int submit_take_buffers(const struct rdmsg *engine, struct rdmsg_call *call);
int submit_fail_busy(void);

/* queue.c */
void queue_take_in(struct rdmsg_rpc *rpc);
void queue_hand_back(struct rdmsg_rpc *rpc);
/* Has a submission write to this eventfd, or to none if it is -1. Look for any afterwards. */
void queue_wake_on(struct rdmsg_rpc *rpc, int fd);

static inline bool
queue_any_waits(const struct rdmsg_rpc *rpc)
{
	return __atomic_load_n(&rpc->inbox.top, __ATOMIC_RELAXED) != NULL ||
	       !list_is_empty(&rpc->queues);
}

#endif
