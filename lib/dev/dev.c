/* SPDX-License-Identifier: BSD-3-Clause */
/* A default for post_small(), and names for the contract's values. */
#include "dev/dev.h"

int
rdmsg_post_small(struct rdmsg_qp *qp, uint64_t wr_id, rdmsg_prefix prefix, const void *bytes,
		 uint32_t length)
{
	const struct rdmsg_sge sges[] = {
		{(uintptr_t)&prefix, sizeof(prefix)},
		{(uintptr_t)bytes, length},
	};
	const struct rdmsg_send_wr wr = {
		.wr_id = wr_id,
		.sg_list = sges,
		.num_sge = RTE_DIM(sges),
		.opcode = RDMSG_OP_SEND,
		.flags = RDMSG_SEND_INLINE,
	};
	unsigned int posted;

	return qp->lane->dev->queues->post_send(qp, &wr, 1, &posted);
}

#define NAME_OF(names, value) ((value) < RTE_DIM(names) ? (names)[value] : "unknown")

const char *
rdmsg_wc_status_name(unsigned int status)
{
	static const char *const names[] = {
		[RDMSG_WC_SUCCESS] = "success",
		[RDMSG_WC_FLUSH] = "flushed",
		[RDMSG_WC_LOCAL_LENGTH] = "local length error",
		[RDMSG_WC_LOCAL_PROTECTION] = "local protection error",
		[RDMSG_WC_REMOTE_ACCESS] = "remote access error",
		[RDMSG_WC_REMOTE_INVALID] = "remote invalid request",
		[RDMSG_WC_RETRY_EXCEEDED] = "retry exceeded",
		[RDMSG_WC_RNR_EXCEEDED] = "receiver-not-ready retry exceeded",
		[RDMSG_WC_BAD_RESPONSE] = "bad response",
		[RDMSG_WC_OTHER] = "device error",
	};

	return NAME_OF(names, status);
}

const char *
rdmsg_opcode_name(unsigned int opcode)
{
	static const char *const names[] = {"SEND", "WRITE", "READ", "RECV"};

	return NAME_OF(names, opcode);
}

const char *
rdmsg_qp_state_name(unsigned int state)
{
	static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "ERR"};

	return NAME_OF(names, state);
}
