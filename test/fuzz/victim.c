/* SPDX-License-Identifier: BSD-3-Clause */
/* The victim's application, and the run of one input. */
#include "victim.h"
#include "kit/clock.h"
#include "kit/pool.h"

#define BURST 8

bool
has_secret(const void *bytes, size_t length)
{
	return memmem(bytes, length, (uint8_t[]){SECRET, SECRET, SECRET, SECRET}, 4) != NULL;
}

static void
poll_worker(void)
{
	struct rdmsg_event event;

	if (rdmsg_poll(world.worker, &event, 1, 0) == 1) {
		CHECK(event.conn == world.victim.conn);
		world.ops -= event.type == RDMSG_EVENT_DONE;
		world.closed |= event.type == RDMSG_EVENT_CLOSED;
	}
	peer_check_output();
}

static void
take_messages(unsigned int n)
{
	struct rte_mbuf *msgs[BURST];
	unsigned int count = rdmsg_rx_burst(world.worker, msgs + BURST - n, n);

	CHECK(count <= n);
	for (struct rte_mbuf **msg = msgs + BURST - n; count-- > 0; msg++) {
		const char *flaw;

		CHECK(rte_mbuf_check(*msg, 1, &flaw) == 0 && (*msg)->pkt_len <= MAX_LENGTH);
		for (const struct rte_mbuf *seg = *msg; seg != NULL; seg = seg->next)
			CHECK(seg->data_off + seg->data_len <= seg->buf_len &&
			      (!RTE_MBUF_HAS_EXTBUF(seg) || peer_may_have_lent(seg)) &&
			      !has_secret(rte_pktmbuf_mtod(seg, void *), seg->data_len));
		if (rdmsg_mbuf_conn(*msg) == world.bystander.conn)
			world.bystander_heard = (*msg)->pkt_len == 1 &&
						*rte_pktmbuf_mtod(*msg, uint8_t *) == PUBLIC;
		/* The latest in place is held, so that its slots can be named again. */
		if (RTE_MBUF_HAS_EXTBUF(*msg))
			RTE_SWAP(*msg, world.held);
		rte_pktmbuf_free(*msg);
	}
}

static void
send_messages(struct input *input, unsigned int n)
{
	uint32_t length = input_number(input, 2) % (MAX_LENGTH + 1);
	struct rte_mbuf *msgs[BURST];
	unsigned int taken;

	if (rte_pktmbuf_alloc_bulk(tx_pool, msgs, n) != 0)
		return;
	for (unsigned int i = 0; i < n; i++)
		memset(rte_pktmbuf_append(msgs[i], length), PUBLIC, length);
	taken = rdmsg_tx_burst(world.worker, world.victim.conn, msgs, n);
	rte_pktmbuf_free_bulk(msgs + taken, n - taken);
}

/* It ends where the block does. */
static void
start_op(struct input *input, bool reads)
{
	uint32_t length = input_number(input, 2) % (MAX_LENGTH + 1);
	const struct rdmsg_iov iov = {world.mems[reads],
				      world.local[reads].bytes + MAX_LENGTH - length, length};
	const struct rdmsg_op op = {sizeof(op), 1, &iov, &world.key};

	world.ops += (reads ? rdmsg_read : rdmsg_write)(world.worker, world.victim.conn, &op) == 0;
}

static void
leave_mbufs(unsigned int count)
{
	rte_pktmbuf_free_bulk(world.hoard, world.hoarded);
	world.hoarded = rte_mempool_avail_count(rx_pool);
	world.hoarded -= RTE_MIN(world.hoarded, count);
	CHECK(world.hoarded == 0 ||
	      rte_pktmbuf_alloc_bulk(rx_pool, world.hoard, world.hoarded) == 0);
}

static void
caller_acts(struct input *input)
{
	enum {
		POLL,
		RECEIVE,
		SEND,
		OPERATE,
		DELAY,
		DEREGISTER,
		HOARD,
		CALL,
		ACTIONS
	};
	static int (*const calls[])(struct rdmsg_worker *, rdmsg_conn_t) = {
		rdmsg_pause, rdmsg_unpause, rdmsg_finish, rdmsg_abort};
	unsigned int choice = input_choice(input, BURST * ACTIONS), index = choice / ACTIONS;

	switch (choice % ACTIONS) {
	case POLL:
		poll_worker();
		break;
	case RECEIVE:
		take_messages(1 + index);
		break;
	case SEND:
		send_messages(input, 1 + index);
		break;
	case OPERATE:
		start_op(input, index % 2);
		break;
	case DELAY:
		test_clock_ns += 50 * RDMSG_MICROSECOND << (2 * index);
		poll_worker();
		break;
	case DEREGISTER:
		target_close(&world.regions[index % RTE_DIM(world.regions)]);
		break;
	case HOARD:
		leave_mbufs(index * index);
		break;
	default:
		calls[index % RTE_DIM(calls)](world.worker, world.victim.conn);
		break;
	}
}

static void
world_settle(void)
{
	leave_mbufs(RX_MBUFS);
	peer_send_as_bystander();
	for (int polls = 0; !world.bystander_heard || !world.closed; polls++) {
		CHECK(polls < PATIENCE);
		if (world.bystander_heard)
			rdmsg_abort(world.worker, world.victim.conn);
		test_clock_ns += RDMSG_MILLISECOND;
		poll_worker();
		take_messages(BURST);
	}
	CHECK(world.ops == 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = {data, size};

	if (rx_pool == NULL) {
		fuzz_start_eal(64);
		rx_pool = test_pool_create(RX_MBUFS, 0, RTE_MBUF_DEFAULT_BUF_SIZE);
		tx_pool = test_pool_create(63, 0, RTE_PKTMBUF_HEADROOM + MAX_LENGTH);
	}
	world_open(&input);
	while (input.left > 0)
		(input_choice(&input, 2) ? peer_acts : caller_acts)(&input);
	world_settle();
	world_close();
	return 0;
}
