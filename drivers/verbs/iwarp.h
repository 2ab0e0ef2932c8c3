/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Makes iWARP's queues keep the contract, as a layer over the ordinary data path.
 *
 *   iWARP                                       Here
 *   A SEND that finds no buffer ends the        Each end WRITEs its count of posted receives into
 *   connection.                                 the other's *mailbox*, and SENDs wait for that.
 *   The dialler must send first.                It sends its count. The listener waits for that.
 *   A SEND or WRITE completes once TCP has it,  Only READs are signalled. A *check*, which is a
 *   even if the peer then refuses it.           READ of the mailbox, vouches for what went before.
 *   A READ may have only one SGE.               It is posted piece by piece.
 *
 * Fences and the limit on READs are kept here too, since siw stops answering READs while it waits.
 */
#ifndef RDMSG_VERBS_IWARP_H
#define RDMSG_VERBS_IWARP_H

#include <signal.h>

#include <rte_byteorder.h>

#include "util/list.h"
#include "verbs.h"

#define IWARP_MOST_READS 8
#define IWARP_MOST_UPDATES 8 /* WRITEs of the count */
/* What a QP may have outstanding beside its owner's requests. */
#define IWARP_EXTRA_SENDS (IWARP_MOST_READS + IWARP_MOST_UPDATES)
#define IWARP_INDEX_BITS 18
#define IWARP_TRIAL_BYTES (128 * 1024)

/* Both counts are one more than the receives posted, so that the first is seen to arrive. */
struct iwarp_mailbox {
	rte_le32_t peer_count;
	rte_le32_t own_count;
	rte_le32_t check_target;
} __rte_cache_aligned;

struct iwarp_lane {
	struct list waiting; /* QPs that have more to post */
	struct list ready; /* QPs that have completions for poll_send() */
	uint32_t holders; /* its owner, and its orphans */
	uint32_t serial; /* of its latest QP */
	uint32_t next_index;
	uint32_t max_qps;
	struct iwarp_qp *qps[];
};

/* A copy of the owner's. Inline bytes follow its one SGE. */
struct iwarp_request {
	struct rdmsg_send_wr wr;
	struct rdmsg_sge sges[];
};

struct iwarp_piece {
	void *bytes;
	uint32_t length;
	uint32_t rkey;
	uint64_t remote_addr;
};

/*
 * A peer with the quirk reads_after_revoke may answer a READ with bytes that were written after the
 * key was revoked. So READs go in *trials*. Once all their bytes have arrived, a check with each
 * key shows that it outlived them. Only then do they complete, or anything else go.
 */
struct iwarp_trial {
	uint32_t count; /* of pieces; 0 between trials */
	uint32_t used;
	uint32_t start; /* the position of its first request */
	bool mixes_keys;
	bool is_rechecked; /* those checks have been posted */
	struct iwarp_piece pieces[IWARP_MOST_READS];
	uint8_t saved[IWARP_TRIAL_BYTES];
};

/* iwarp_send.c.   tail <= done <= posted <= head */
struct iwarp_sends {
	uint32_t tail;
	uint32_t done;
	uint32_t posted;
	uint32_t head;
	uint32_t succeeded; /* those from the tail up to this have, and the rest never will if done
			     */
	/* Each is just past the latest: request that is signalled, READ, and READ or check. */
	uint32_t signalled_to;
	uint32_t read_to;
	uint32_t checked_to;
	uint32_t sends; /* SENDs posted so far */
	uint32_t told; /* the count in the latest update */
	uint8_t updates; /* these three count on, and wrap */
	uint8_t updates_checked;
	uint8_t updates_done;
	uint8_t reads; /* outstanding, with checks */
	uint8_t error; /* for the oldest request that has not succeeded */
	bool failed;
	bool owes_beacon;
	bool heard; /* the peer's first count has come */
	uint32_t vendor_err;
	uint64_t repeat_ns; /* when a dialler that has not heard sends its count again */
	struct list waiting_link, ready_link;
};

struct iwarp_qp {
	struct rdmsg_qp *base;
	struct iwarp_sends sq;
	uint32_t count; /* for the peer */
	uint32_t index; /* in its lane */
	uint32_t serial;
	uint32_t depth;
	uint32_t mask;
	uint32_t request_size;
	enum rdmsg_qp_state state; /* as its owner sees it: the kernel alone moves it to RTS */
	bool owes_err; /* its owner has moved it to ERR, and the kernel is yet to be told */
	struct verbs_path path;
	struct iwarp_mailbox *mailbox;
	struct rdmsg_mr *mailbox_mr;
	struct iwarp_trial *trial; /* NULL unless the peer needs them */
	/* iwarp_holds.c, under its lock. */
	struct list node;
	bool is_held;
	bool is_orphan;
	uint64_t requests[];
};

static inline struct iwarp_lane *
iwarp_lane_of(struct rdmsg_lane *lane)
{
	return verbs_lane_of(lane)->records;
}

static inline struct iwarp_qp *
iwarp_qp_of(struct rdmsg_qp *qp)
{
	return verbs_qp_of(qp)->records;
}

static inline const struct rdmsg_queue_ops *
iwarp_plain_ops(const struct rdmsg_lane *lane)
{
	return &verbs_dev_of(lane->dev)->plain_queues;
}

/* iwarp_queues.c */
/* After the probe. */
void iwarp_wrap(struct verbs_dev *dev);

/* iwarp_send.c */
void iwarp_set_data_ops(struct rdmsg_queue_ops *queues);
/* Posts what may go now. */
void iwarp_post_waiting(struct iwarp_qp *qp);
/* The owner has moved it to ERR. */
void iwarp_flush(struct iwarp_qp *qp);

/* iwarp_trial.c */
/* Takes in a piece of a READ, which it may shorten. Returns false if it must wait. */
bool iwarp_trial_add(struct iwarp_qp *qp, const struct rdmsg_send_wr *read, struct rdmsg_sge *sge);
/* Once the device is done with its pieces. */
void iwarp_trial_end(struct iwarp_trial *trial, bool has_failed);

/* iwarp_sigpipe.c. These go around a verb that may send. */
void iwarp_block_sigpipe(const struct rdmsg_qp *qp, sigset_t *before);
void iwarp_drop_sigpipe(const struct rdmsg_qp *qp, const sigset_t *before);

/*
 * iwarp_holds.c. From a connect or an accept until its outcome, the kernel holds the QP, and
 * destroying that would block. A QP that its owner gives up meanwhile is an *orphan*.
 */
void iwarp_enlist(struct iwarp_qp *qp);
/* The control thread's. Returns NULL if the QP has gone. */
struct iwarp_qp *iwarp_hold(const struct rdmsg_endpoint *endpoint);
void iwarp_let_go(struct iwarp_qp *qp);
/* The owner's. Each destroys at once, or leaves that to the last iwarp_let_go(). */
int iwarp_give_up_qp(struct iwarp_qp *qp);
int iwarp_give_up_lane(struct rdmsg_lane *lane);

#endif
