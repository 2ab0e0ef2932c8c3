/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the fault driver can do, and how a test steers it. Every function takes an engine's device
 * (engine->regions.devs[N]), which a fault option must have wrapped, and may be called from any
 * thread.
 *
 * Each fault is an option, fault_NAME=WHEN. It has chances to strike, which its help names and
 * which are counted over the whole device from when the option was set. doc/fault.md has the forms
 * of WHEN, the other options, and the faults that apply to a transport with no queues.
 */
#ifndef RDMSG_FAULT_H
#define RDMSG_FAULT_H

#include "dev/dev.h"

/* Faults of a call, a completion or an event, each of which is one chance. */
#define FAULT_REACTIONS(X) \
	X(SEND_NO_WR_ID, send_no_wr_id, "A send completion's wr_id is not written") \
	X(RECV_NO_WR_ID, recv_no_wr_id, "A receive completion's wr_id is not written") \
	X(SEND_NAMELESS, send_nameless, "A send completion has neither wr_id nor QP number") \
	X(RECV_NAMELESS, recv_nameless, "A receive completion has neither wr_id nor QP number") \
	X(JUNK, junk, "An error completion has junk in its undefined fields") \
	X(REPLAY, replay, "As a QP reaches RTS, a destroyed QP's last completions come again") \
	X(SEND_HOLD, send_hold, "A send completion is withheld, with its QP's later ones") \
	X(RECV_HOLD, recv_hold, "A receive completion is withheld, with its QP's later ones") \
	X(SEND_DELAY, send_delay, "A send completion is late") \
	X(RECV_DELAY, recv_delay, "A receive completion is late") \
	X(SEND_ERROR, send_error, "A good send completion gets fault_status, and its QP fails") \
	X(RECV_ERROR, recv_error, "A good receive completion gets fault_status, and its QP fails") \
	X(NO_FLUSH, no_flush, "A flush completion is lost") \
	X(POST_SEND, post_send, "A send is refused, with the rest of its chain") \
	X(POST_RECV, post_recv, "A receive buffer is refused, with the rest of its chain") \
	X(BEACON_REFUSED, beacon_refused, "A send on a QP in ERR is refused") \
	X(BEACON_LOST, beacon_lost, "A send on a QP in ERR is accepted and never completes") \
	X(EMPTY_LOST, empty_lost, "An empty send is accepted, and neither goes nor completes") \
	X(LAST_WQE_LOST, last_wqe_lost, "A last-WQE event is lost") \
	X(LAST_WQE_TWICE, last_wqe_twice, "A last-WQE event comes again later") \
	X(LAST_WQE_LATE, last_wqe_late, "A last-WQE event is late") \
	X(CM_DROP, cm_drop, "A connection event is lost") \
	X(CM_REPEAT, cm_repeat, "A rejected, unreachable or disconnected event comes again later") \
	X(CM_DELAY, cm_delay, "A connection event is late, with its connection's later ones") \
	X(CM_REORDER, cm_reorder, "A connection event is late, and later ones overtake it") \
	X(CM_INJECT, cm_inject, "A connection event is followed by a false one that ends it") \
	X(CM_VANISH, cm_vanish, \
	  "A connect, accept, reject, establish or disconnect is not sent, nor any later step") \
	X(SETUP, setup, "A call that registers, creates, readies, listens or connects fails") \
	X(DESTROY, destroy, "A call that destroys or deregisters fails with EIO")

/* Faults that need no cause. Each send posted is a chance; a time or a demand needs only a poll. */
#define FAULT_ACCIDENTS(X) \
	X(CUT, cut, "At a send, its QP goes to ERR unannounced") \
	X(QP_FATAL, qp_fatal, "At a send, its QP goes to ERR with a fatal event") \
	X(BLACK_HOLE, black_hole, \
	  "At a send, its QP falls silent for good, but still serves a peer's reads and writes") \
	X(LAST_WQE_EARLY, last_wqe_early, "At a send, a last-WQE event names its live QP") \
	X(LAST_WQE_UNKNOWN, last_wqe_unknown, "At a send, a last-WQE event names no existing QP") \
	X(PORT_FLAP, port_flap, "At a send, the port goes down and nothing completes for a while") \
	X(ADDRESS_CHANGE, address_change, "At a send, the device reports a change of address") \
	X(DEAD_CQ, dead_cq, "At a send, its worker's CQs die, and polls fail") \
	X(LANE_FATAL, lane_fatal, "At a send, its worker's CQs fall silent, with a fatal event") \
	X(REMOVAL, removal, "At a send, the device goes: nothing flushes, and calls give EIO")

#define FAULT_KINDS(X) FAULT_REACTIONS(X) FAULT_ACCIDENTS(X)

/* What the device's user must never do. */
#define FAULT_TRAPS(X) \
	X(DESTROYED_QP, destroyed_qp, "Polls that met, or could have met, a destroyed QP's CQE") \
	X(QUEUE_OVERRUN, queue_overrun, "Posts to a full queue, or beyond the device's limits") \
	X(CQ_OVERRUN, cq_overrun, "Posts that a CQ would have no room for if every QP flushed") \
	X(BAD_KEY, bad_key, "Buffers posted with a wrong key, range or permission") \
	X(BUFFER_REUSE, buffer_reuse, "Buffers posted again or changed while the device had them")

enum fault_kind {
#define FAULT_KIND(id, name, help) FAULT_##id,
	FAULT_KINDS(FAULT_KIND) FAULT_KIND_COUNT
#undef FAULT_KIND
};

enum fault_trap {
#define FAULT_TRAP(id, name, help) FAULT_TRAP_##id,
	FAULT_TRAPS(FAULT_TRAP) FAULT_TRAP_COUNT
#undef FAULT_TRAP
};

#define FAULT_VENDOR_ERROR 0xfa /* of the errors that the driver makes up */

/*
 * Changes options, written as in a device string: "fault_send_hold=always,fault_qp=7". Setting a
 * hold to anything lets go of what it has withheld. A profile adds its faults, but not its limits:
 * those, from SETTING_FIXED on, cannot change.
 */
int fault_set(struct rdmsg_dev *dev, const char *text);

/* Sets every fault to never, and so lets go of what is withheld. What has broken stays broken. */
void fault_calm(struct rdmsg_dev *dev);

/* Strikes once more, at the next chance on that QP, or on any if the number is 0. */
void fault_fire(struct rdmsg_dev *dev, enum fault_kind kind, uint32_t qp_num);

/*
 * Makes up an event, of any type but REQUEST, RESOLVED and RESPONSE. The subject of a QP's or a
 * lane's event is its tag. That of a connection's is N for the Nth dial or request that the device
 * has had, or 0 for the latest one that is not released.
 */
void fault_raise(struct rdmsg_dev *dev, enum rdmsg_dev_event_type type, uint64_t subject);

/* How often a fault has struck since the device was opened. */
uint64_t fault_struck(const struct rdmsg_dev *dev, enum fault_kind kind);

/* How often a trap has fired; all of them together for FAULT_TRAP_COUNT. */
uint64_t fault_trapped(const struct rdmsg_dev *dev, enum fault_trap trap);

#endif
