/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * When and how often a QP sends a packet again. A NIC makes 7 retries at most, evenly spaced. Too
 * far apart, and a few losses keep a heartbeat from the peer for its whole timeout. Too close, and
 * they run out in an outage shorter than that timeout. So they are spread over the timeout.
 */
#include "verbs.h"

/* The device waits 2^code of these, and for ever if the code is 0. */
#define UNIT_NS UINT64_C(4096)
#define CODE_268_MS 16
#define CODE_537_MS 17
#define CODE_4_S 20 /* a lost packet stalls its connection for as long, so this is the most */
#define MAX_RETRIES 7U

static uint8_t
code_at_least(uint64_t ns)
{
	uint8_t code = 1;

	while (UNIT_NS << code < ns)
		code++;
	return code;
}

static uint8_t
code_at_most(uint64_t ns, uint8_t code)
{
	while (code > 1 && UNIT_NS << code > ns)
		code--;
	return code;
}

uint8_t
verbs_ack_timeout_within(uint64_t timeout_ns)
{
	return timeout_ns != 0 ? code_at_most(timeout_ns / MAX_RETRIES, CODE_4_S) : CODE_537_MS;
}

void
verbs_set_retries(const struct verbs_dev *dev, uint64_t timeout_ns, struct ibv_qp_attr *attr)
{
	const struct verbs_options *options = dev->options;

	attr->retry_cnt = RTE_MIN(options->retries, MAX_RETRIES - dev->quirks.retries_for_ever);
	if (options->ack_timeout_ns != RDMSG_OPTION_AUTO) {
		attr->timeout = code_at_least(options->ack_timeout_ns);
	} else if (dev->quirks.retries_for_ever && options->retries == MAX_RETRIES &&
		   timeout_ns != 0) {
		/* Retries that never run out can be close, and the caller finds a dead peer. */
		attr->retry_cnt = MAX_RETRIES;
		attr->timeout = code_at_most(timeout_ns / (2 * MAX_RETRIES), CODE_268_MS);
	} else {
		attr->timeout = verbs_ack_timeout_within(timeout_ns);
	}
}
