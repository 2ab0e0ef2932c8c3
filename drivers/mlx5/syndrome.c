/* SPDX-License-Identifier: BSD-3-Clause */
/* What the syndrome of an error CQE means, to the engine and to a person. */
#include "mlx5.h"

static const struct syndrome {
	uint8_t code;
	enum rdmsg_wc_status status;
	const char *text;
} syndromes[] = {
	{MLX5_CQE_SYNDROME_WR_FLUSH_ERR, RDMSG_WC_FLUSH, "flushed"},
	{MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, RDMSG_WC_LOCAL_LENGTH,
	 "local length error: the message is longer than its buffer or the port allows"},
	{MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, RDMSG_WC_OTHER,
	 "local QP operation error: the NIC found the WQE malformed"},
	{MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, RDMSG_WC_LOCAL_PROTECTION,
	 "local protection error: a buffer is outside the memory of its key"},
	{MLX5_CQE_SYNDROME_MW_BIND_ERR, RDMSG_WC_OTHER, "a memory window could not be bound"},
	{MLX5_CQE_SYNDROME_BAD_RESP_ERR, RDMSG_WC_BAD_RESPONSE,
	 "bad response: the peer's NIC answered out of turn"},
	{MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR, RDMSG_WC_OTHER,
	 "local access error: the peer wrote to memory that it may not"},
	{MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, RDMSG_WC_REMOTE_INVALID,
	 "invalid request: the peer's buffer is too short, or its QP forbids the operation"},
	{MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, RDMSG_WC_REMOTE_ACCESS,
	 "remote access error: the peer's key does not allow this range or operation"},
	{MLX5_CQE_SYNDROME_REMOTE_OP_ERR, RDMSG_WC_REMOTE_INVALID,
	 "remote operation error: the peer's NIC could not use its own buffer"},
	{MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, RDMSG_WC_RETRY_EXCEEDED,
	 "retries exceeded: the peer is gone, or the route, GID or MTU is wrong"},
	{MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, RDMSG_WC_RNR_EXCEEDED,
	 "RNR retries exceeded: the peer posted no receive buffer"},
	{MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR, RDMSG_WC_OTHER, "the peer aborted the operation"},
};

static const struct syndrome *
find_syndrome(uint8_t code)
{
	static const struct syndrome unknown = {0, RDMSG_WC_OTHER, "unknown error"};

	for (size_t i = 0; i < RTE_DIM(syndromes); i++)
		if (syndromes[i].code == code)
			return &syndromes[i];
	return &unknown;
}

void
direct_explain_error(const struct direct_lane *lane, const struct mlx5_err_cqe *cqe,
		     struct rdmsg_wc *wc)
{
	const struct syndrome *syndrome = find_syndrome(cqe->syndrome);

	wc->status = syndrome->status;
	wc->vendor_err = cqe->vendor_err_synd;
	if (syndrome->status == RDMSG_WC_FLUSH)
		return;
	/* A QP fails once. The engine reports every status that has a name, where it matters. */
	rte_log(syndrome->status == RDMSG_WC_OTHER ? RTE_LOG_ERR : RTE_LOG_INFO, verbs_log_type,
		"rdmsg: A %s failed on QP %u of %s (syndrome %#x, vendor syndrome %#x): %s.\n",
		wc->opcode == RDMSG_OP_RECV ? "receive" : "send", wc->qp_num,
		lane->verbs.base.dev->name, cqe->syndrome, cqe->vendor_err_synd, syndrome->text);
}
