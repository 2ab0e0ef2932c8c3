/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The verbs driver on an imitation of Intel's provider: the model under Intel's vendor id, with
 * polls that stop at a spent flush CQE as irdma_uk_cq_poll_cmpl() does.
 */
#include "../../../drivers/verbs/verbs.h"
#include "kit/contract/fixture.h"

#define FAILING 6
#define SPENT_PER_QP 3

static int (*sound_poll)(struct ibv_cq *cq, int n, struct ibv_wc *wcs);

/* What the server's receive CQ holds. An entry of no QP is a spent one. */
static struct {
	struct ibv_wc entries[CQ_DEPTH];
	unsigned int head, tail, polls;
	bool is_held; /* polls see none of it */
} cq;

static int
poll_cq(struct ibv_cq *polled, int n, struct ibv_wc *wcs)
{
	int count = 0;

	if (polled != verbs_lane_of(server.lane)->recv_cq)
		return sound_poll(polled, n, wcs);
	cq.polls++;
	cq.head += sound_poll(polled, CQ_DEPTH - cq.head, &cq.entries[cq.head]);
	while (!cq.is_held && count < n && cq.tail < cq.head && cq.entries[cq.tail++].qp_num != 0)
		wcs[count++] = cq.entries[cq.tail - 1];
	return count;
}

static int
setup(void **state)
{
	struct ibv_context_ops *provider;

	memset(&cq, 0, sizeof(cq));
	fixture_setup(state);
	provider = &verbs_dev_of(server.dev)->context->ops;
	sound_poll = provider->poll_cq;
	provider->poll_cq = poll_cq;
	return 0;
}

static void
fail_by_a_long_message(struct link link)
{
	post_receive(link.server, 0, 100);
	post_send(link.client, 1, 0, 101, 0);
}

static void
fail_by_a_move_to_err(struct link link)
{
	end_modify(link.server, RDMSG_QP_ERR, NULL);
}

static void
assert_one_poll_finds_the_message(void (*fail_qp)(struct link link), unsigned int errors)
{
	struct rdmsg_wc wcs[QUEUE_DEPTH] = {0};
	struct link live = link_up();
	unsigned int before_message;

	cq.is_held = true;
	for (unsigned int i = 0; i < FAILING; i++)
		fail_qp(link_up());
	run_until(cq.head == errors);
	before_message = cq.head += FAILING * SPENT_PER_QP;
	post_receive(live.server, 0, 100);
	post_send(live.client, 1, 0, 77, 0);
	run_until(cq.head > before_message);

	cq.is_held = false;
	assert_int_equal(server.queues->poll_recv(server.lane, wcs, QUEUE_DEPTH), errors + 1);
	assert_status(wcs[errors], RDMSG_WC_SUCCESS);
	assert_int_equal(wcs[errors].qp_num, live.server->qp_num);
	assert_int_equal(wcs[errors].byte_len, 77);
}

CASE_CALL(a_message_is_found_behind_qps_that_failed,
	  assert_one_poll_finds_the_message(fail_by_a_long_message, FAILING))
CASE_CALL(a_message_is_found_behind_qps_that_were_stopped,
	  assert_one_poll_finds_the_message(fail_by_a_move_to_err, 0))

static unsigned int
cost_of_an_empty_poll(void)
{
	struct rdmsg_wc wc;

	cq.polls = 0;
	assert_int_equal(server.queues->poll_recv(server.lane, &wc, 1), 0);
	return cq.polls;
}

CASE(a_failed_qp_costs_polls_only_until_it_is_destroyed)
{
	struct link failing = link_up(), sound = link_up();

	assert_int_equal(cost_of_an_empty_poll(), 2);
	fail_by_a_long_message(failing);
	assert_status(await_receive(&server), RDMSG_WC_LOCAL_LENGTH);
	fail_by_a_move_to_err(failing);
	assert_int_equal(cost_of_an_empty_poll(), 2 + SPENT_PER_QP);
	end_destroy_qp(failing.server);
	end_destroy_qp(sound.server);
	assert_int_equal(cost_of_an_empty_poll(), 2);
}

int
main(void)
{
	setenv("MLX5_MODEL_VENDOR", "0x8086", 1);
	settings = (struct settings){"verbs,cm=tcp", "verbs,cm=tcp", "127.0.0.1:0"};
	return cases_main("irdma", NULL, setup, fixture_teardown);
}
