/* SPDX-License-Identifier: BSD-3-Clause */
/* Decides what an iWARP QP gives its device next: its count, its owner's requests, and checks. */
#include "iwarp_chain.h"
#include "path/wire.h"

#define LENT_BYTES 4096 /* the smallest page */

/* The device copies a request that is signalled. */
static bool
would_be_lent(const struct iwarp_qp *qp, const struct rdmsg_send_wr *wr)
{
	return verbs_dev_of(qp->base->lane->dev)->quirks.lends_pages &&
	       rdmsg_send_wr_length(wr) >= LENT_BYTES;
}

/* Counts must already include it. */
static void
add(struct iwarp_qp *qp, struct chain *chain, struct rdmsg_send_wr wr)
{
	struct iwarp_sends *sq = &qp->sq;
	bool is_read = wr.opcode == RDMSG_OP_READ;
	const union mark mark = {.index = qp->index,
				 .serial = qp->serial,
				 .requests = sq->posted,
				 .updates = sq->updates,
				 .is_read = is_read};

	wr.wr_id = mark.wr_id;
	wr.flags = is_read || would_be_lent(qp, &wr) ? RDMSG_SEND_SIGNALLED
						     : wr.flags & RDMSG_SEND_INLINE;
	chain->wrs[chain->count++] = wr;
	if (is_read) {
		sq->reads++;
		sq->owes_beacon = false;
		sq->checked_to = sq->posted;
		sq->updates_checked = sq->updates;
	}
}

/* Between that word of this end's mailbox, and the first of the peer's. */
static struct rdmsg_send_wr
mail(const struct iwarp_qp *qp, enum rdmsg_opcode opcode, struct rdmsg_sge *sge, size_t offset)
{
	*sge = (struct rdmsg_sge){qp->mailbox_mr->remote_addr + offset, sizeof(rte_le32_t),
				  qp->mailbox_mr->lkey};
	return (struct rdmsg_send_wr){.sg_list = sge,
				      .num_sge = 1,
				      .opcode = opcode,
				      .rkey = qp->path.mailbox_rkey,
				      .remote_addr = qp->path.mailbox_addr};
}

/* Of the mailbox, or else of the piece's key. */
static void
add_check(struct iwarp_qp *qp, struct chain *chain, const struct iwarp_piece *piece)
{
	struct rdmsg_sge *sge = &chain->pieces[chain->count];
	struct rdmsg_send_wr wr =
		mail(qp, RDMSG_OP_READ, sge, offsetof(struct iwarp_mailbox, check_target));

	if (piece != NULL) {
		sge->length = 1;
		wr.rkey = piece->rkey;
		wr.remote_addr = piece->remote_addr;
	}
	add(qp, chain, wr);
}

static void
add_rechecks(struct iwarp_qp *qp, struct chain *chain)
{
	struct iwarp_trial *trial = qp->trial;

	for (uint32_t i = 0; i < (trial->mixes_keys ? trial->count : 1); i++)
		add_check(qp, chain, &trial->pieces[i]);
	trial->is_rechecked = true;
}

static void
add_update(struct iwarp_qp *qp, struct chain *chain)
{
	struct iwarp_sends *sq = &qp->sq;

	if (sq->told == qp->count ||
	    (uint8_t)(sq->updates - sq->updates_done) == IWARP_MOST_UPDATES)
		return;
	sq->told = qp->count;
	sq->updates++;
	/* Release: the device may read it for an earlier update, so the receives come first. */
	__atomic_store_n(&qp->mailbox->own_count, rte_cpu_to_le_32(sq->told), __ATOMIC_RELEASE);
	add(qp, chain,
	    mail(qp, RDMSG_OP_WRITE, &chain->update, offsetof(struct iwarp_mailbox, own_count)));
}

/* Takes the next piece off a READ that has any. Returns false if that must wait. */
static bool
take_piece(struct iwarp_qp *qp, struct iwarp_request *read, struct rdmsg_sge *piece)
{
	struct rdmsg_sge *rest = &read->sges[read->wr.sg_list - read->sges];

	*piece = *rest;
	if (qp->trial != NULL && piece->length > 0 && !iwarp_trial_add(qp, &read->wr, piece))
		return false;
	read->wr.remote_addr += piece->length;
	rest->addr += piece->length;
	rest->length -= piece->length;
	if (rest->length == 0) {
		read->wr.sg_list++;
		read->wr.num_sge--;
	}
	return true;
}

/* Adds the next request, or the next piece of a READ. Returns false if that must wait. */
static bool
add_request(struct iwarp_qp *qp, struct chain *chain)
{
	struct iwarp_sends *sq = &qp->sq;
	struct iwarp_request *kept = request_at(qp, sq->posted);
	struct rdmsg_send_wr wr = kept->wr;

	if (is_on_trial(qp) && (wr.opcode != RDMSG_OP_READ || qp->trial->is_rechecked))
		return false;
	if ((wr.flags & RDMSG_SEND_FENCE) && count_after(sq->read_to, sq->done))
		return false;
	if (wr.opcode == RDMSG_OP_SEND && !count_after(peer_count(qp), sq->sends + 1))
		return false;
	if (wr.opcode == RDMSG_OP_READ && sq->reads >= qp->path.reads_out)
		return false;
	if (wr.opcode == RDMSG_OP_READ && wr.num_sge > 0) {
		if (!take_piece(qp, kept, &chain->pieces[chain->count]))
			return false;
		wr.sg_list = &chain->pieces[chain->count];
		wr.num_sge = 1;
	}
	if (wr.opcode != RDMSG_OP_READ || kept->wr.num_sge == 0) {
		sq->posted++;
		sq->sends += wr.opcode == RDMSG_OP_SEND;
		if (wr.opcode == RDMSG_OP_READ)
			sq->read_to = sq->posted;
		if (wr.flags & RDMSG_SEND_SIGNALLED)
			sq->signalled_to = sq->posted;
	}
	add(qp, chain, wr);
	return true;
}

/* After a failure it is the beacon, whose flush says that the device is done. */
static bool
needs_check(const struct iwarp_qp *qp)
{
	const struct iwarp_sends *sq = &qp->sq;

	if (sq->failed)
		return sq->reads == 0 && (sq->done != sq->posted || sq->owes_beacon);
	return !is_on_trial(qp) && sq->reads < qp->path.reads_out &&
	       (count_after(sq->signalled_to, sq->checked_to) ||
		(uint8_t)(sq->updates - sq->updates_checked) >= IWARP_MOST_UPDATES / 2);
}

void
iwarp_chain_fill(struct iwarp_qp *qp, struct chain *chain)
{
	const struct iwarp_sends *sq = &qp->sq;

	chain->count = 0;
	if (!sq->failed)
		add_update(qp, chain);
	while (!sq->failed && sq->posted != sq->head && chain->count < BATCH - 1 &&
	       add_request(qp, chain))
		continue;
	if (needs_check(qp))
		add_check(qp, chain, NULL);
	else if (is_on_trial(qp) && sq->reads == 0 && !sq->failed)
		add_rechecks(qp, chain);
}
