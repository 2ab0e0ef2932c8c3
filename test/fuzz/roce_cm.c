/* SPDX-License-Identifier: BSD-3-Clause */
/* Fuzzes the parser of the connection manager's datagrams. A short input is filled with zeros. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "roce/mad.h"

static void
check_sound(const struct mad_message *message, uint8_t *bytes)
{
	struct mad_message again;

	CHECK(message->kind >= MAD_REQ && message->kind <= MAD_DREP);
	CHECK(message->qp_num <= ROCE_QP_MASK && message->receive_psn <= ROCE_PSN_MASK);
	CHECK(message->subject <= MAD_ABOUT_OTHER && message->time < 32);
	CHECK(message->mtu == 0 || (rte_is_power_of_2(message->mtu) &&
				    message->mtu >= ROCE_MIN_MTU && message->mtu <= ROCE_MAX_MTU));
	if (message->kind == MAD_REQ || message->kind == MAD_REP)
		CHECK(message->qp_num > ROCE_MANAGEMENT_QP);
	/* A request that cannot be served cannot be built either. */
	if (message->kind == MAD_REQ && message->reason != 0)
		return;
	CHECK(message->kind != MAD_REQ || message->mtu != 0);
	roce_mad_build(message, bytes);
	CHECK(roce_mad_parse(bytes, &again) == MAD_SOUND);
#define SAME(field) CHECK(again.field == message->field)
	SAME(kind), SAME(transaction), SAME(sender_id), SAME(receiver_id), SAME(guid), SAME(qp_num);
	SAME(receive_psn), SAME(reads_in), SAME(reads_out), SAME(uses_srq), SAME(sender_ip);
	SAME(receiver_ip), SAME(sender_port), SAME(receiver_port), SAME(mtu), SAME(traffic_class);
	SAME(retries), SAME(time), SAME(subject), SAME(reason);
#undef SAME
	CHECK(memcmp(again.data, message->data, sizeof(again.data)) == 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t *bytes = calloc(1, ROCE_MAD_SIZE);
	struct mad_message message;
	enum mad_verdict verdict;

	CHECK(bytes != NULL);
	memcpy(bytes, data, RTE_MIN(size, (size_t)ROCE_MAD_SIZE));
	verdict = roce_mad_parse(bytes, &message);
	if (verdict == MAD_SOUND)
		check_sound(&message, bytes);
	/* Two devices must not decline each other's answers for ever. */
	if (verdict == MAD_UNSUPPORTED && roce_mad_decline(bytes))
		CHECK(roce_mad_parse(bytes, &message) != MAD_SOUND && !roce_mad_decline(bytes));
	free(bytes);
	return 0;
}
