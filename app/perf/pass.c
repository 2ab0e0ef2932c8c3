/* SPDX-License-Identifier: BSD-3-Clause */
/* Filling and checking bulk buffers in slices, so that polling is never held up for long. */
#include "perf/pass.h"

/* So that short passes use up the budget too. */
#define LEAST_COST 1024u

void
pass_start(struct pass_queue *queue, struct pass *pass, enum pass_kind kind, void *bytes,
	   uint32_t size, uint64_t key)
{
	*pass = (struct pass){.kind = kind, .bytes = bytes, .size = size, .key = key};
	STAILQ_INSERT_TAIL(queue, pass, entry);
}

struct pass *
pass_advance(struct pass_queue *queue, enum payload payload, uint32_t *budget)
{
	struct pass *pass = STAILQ_FIRST(queue);
	uint32_t length;
	char *bytes;

	if (pass == NULL || *budget == 0)
		return NULL;
	length = payload == PAYLOAD_UNTOUCHED ? 0 : RTE_MIN(pass->size - pass->done, *budget);
	bytes = pass->bytes + pass->done;
	if (pass->kind == PASS_FILL)
		payload_fill_bytes(payload, bytes, length, pass->key, pass->done);
	else if (payload == PAYLOAD_SUMMED)
		pass->sum += job_sum(bytes, length, pass->done);
	else
		pass->failed |= !pattern_matches(bytes, length, pass->key, pass->done);
	pass->done += length;
	*budget -= RTE_MIN(*budget, RTE_MAX(length, LEAST_COST));
	if (payload != PAYLOAD_UNTOUCHED && pass->done < pass->size)
		return NULL;
	if (pass->kind == PASS_CHECK && payload == PAYLOAD_SUMMED)
		pass->failed = pass->sum != job_expected_sum(pass->size, pass->key);
	STAILQ_REMOVE_HEAD(queue, entry);
	return pass;
}
