/* SPDX-License-Identifier: BSD-3-Clause */
/* What the cases of resumable connections share. */
#ifndef TEST_SIM_RESUME_H
#define TEST_SIM_RESUME_H

#include "sim/stage.h"

#define PATIENCE_MS 3000
#define RESUMABLE "resume=on,patience=" RTE_STR(PATIENCE_MS) "ms,timeout=" RTE_STR(TIMEOUT_MS) "ms"

#define SERVICE 7400
#define either(first, second) test_format("%s,%s", first, second)

static inline void
fail_qp(const struct test_link *link)
{
	sim_host_raise(link->node->host, RDMSG_DEV_QP_FATAL, rc_of(link)->qp.tag);
}

static inline void
await_interrupted(struct pair pair)
{
	await(pair.a->interruptions > pair.a->resumes && pair.b->interruptions > pair.b->resumes);
}

/* Cuts the link, and waits until both ends have noticed. */
static inline void
interrupt(struct pair pair)
{
	sim_net_cut(pair.a->node->host, pair.b->node->host);
	await_interrupted(pair);
}

static inline void
await_resumes(struct pair pair, unsigned int count)
{
	await((pair.a->resumes >= count && pair.b->resumes >= count) || pair.a->closed.type != 0);
	assert_open(pair.a);
}

#endif
