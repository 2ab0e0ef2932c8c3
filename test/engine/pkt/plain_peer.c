/* SPDX-License-Identifier: BSD-3-Clause */
/* A link against a plain worker, which sends whatever terms and bytes the case wants. */
#include "engine/pkt/rig.h"

static struct rdmsg_worker *plain;
static struct rdmsg_event last_event;
static rdmsg_conn_t last_closed;

static void
poll_plain(void)
{
	if (rdmsg_poll(plain, &last_event, 1, 0) == 1 && last_event.type == RDMSG_EVENT_CLOSED)
		last_closed = last_event.conn;
}

static void
start_plain(void)
{
	struct rdmsg_worker_conf conf = {.rx_pool = rx_pool, .rx_mbufs = 1000};

	plain = rdmsg_worker_create(end_open("")->engine, &conf);
	assert_non_null(plain);
	last_event = (struct rdmsg_event){0};
	last_closed = 0;
	rig_extra_step = poll_plain;
}

static rdmsg_conn_t
dial_plainly(const void *terms, uint16_t length, enum rdmsg_event_type outcome)
{
	struct rdmsg_conn_params params = {.data = terms, .data_length = length};
	rdmsg_conn_t conn;

	assert_int_equal(rdmsg_connect(plain, rig_address(0), &params, &conn), 0);
	RUN_UNTIL(last_event.conn == conn);
	assert_int_equal(last_event.type, outcome);
	return conn;
}

static void
send_plainly(rdmsg_conn_t conn, const void *data, uint16_t length)
{
	struct rte_mbuf *msg = rte_pktmbuf_alloc(nic_pool);

	memcpy(rte_pktmbuf_append(msg, length), data, length);
	assert_int_equal(rdmsg_tx_burst(plain, conn, &msg, 1), 1);
}

/* The bytes are those of doc/wire.md. */
CASE(terms_and_metadata_are_checked_input)
{
	struct end *receiver = end_listening(0, "metadata");
	uint8_t terms[16] = {'r', 'p', 2, RDMSG_PKT_SEND, 0x81, 0, 0, 0, 1, 0, 0, 0, 0xff};
	uint8_t msg[RDMSG_PKT_METADATA_SIZE + 14] = {0x01, 0xff, 0x00, 0x70,
						     0x78, 0x56, 0x34, 0x12};
	struct rte_mbuf *got;
	rdmsg_conn_t conn;

	start_plain();
	dial_plainly(NULL, 0, RDMSG_EVENT_CLOSED);
	assert_int_equal(last_event.closed.code, 0x17001);
	dial_plainly(terms, sizeof(terms), RDMSG_EVENT_CLOSED);
	assert_int_equal(last_event.closed.code, 0x17002);
	terms[2] = 1;
	conn = dial_plainly(terms, sizeof(terms), RDMSG_EVENT_CONNECTED);
	assert_int_equal(last_event.peer.length, 12);
	assert_memory_equal(last_event.peer.data, "rp\1\2\1\0\0\0\1\0\0\0", 12);

	receiver->stalled = true;
	send_plainly(conn, msg, RDMSG_PKT_METADATA_SIZE - 1);
	msg[16] = 13;
	send_plainly(conn, msg, sizeof(msg));
	msg[16] = 14;
	send_plainly(conn, msg, sizeof(msg));
	got = receive_one(receiver);
	assert_int_equal(counter(receiver->link, "rx_dropped"), 2);
	assert_int_equal(got->pkt_len, 14);
	assert_int_equal(got->port, RTE_MBUF_PORT_INVALID);
	assert_int_equal(got->ol_flags, RTE_MBUF_F_RX_RSS_HASH);
	assert_int_equal(got->hash.rss, 0x12345678);
	rte_pktmbuf_free(got);
	rdmsg_worker_destroy(plain);
}

CASE(a_redial_replaces_the_connection_that_its_peer_gave_up)
{
	const uint8_t terms[12] = {'r', 'p', 1, RDMSG_PKT_BOTH, 0, 0, 0, 0, 1};
	struct end *listener = end_listening(0, NULL);
	rdmsg_conn_t old;

	start_plain();
	old = dial_plainly(terms, sizeof(terms), RDMSG_EVENT_CONNECTED);
	dial_plainly(terms, sizeof(terms), RDMSG_EVENT_CONNECTED);
	RUN_UNTIL(last_closed == old);
	assert_int_equal(rdmsg_pkt_conns(listener->link), 1);
	rdmsg_worker_destroy(plain);
}

CASE(a_link_that_only_sends_drops_what_it_is_sent)
{
	const uint8_t terms[12] = {'r', 'p', 1, RDMSG_PKT_RECEIVE, 0, 0, 0, 0, 1};
	struct rdmsg_pkt_conf conf = {.direction = RDMSG_PKT_SEND, .listen = rig_address(0)};
	struct rdmsg_pkt *link = end_add(end_open_at(0), conf);

	start_plain();
	send_plainly(dial_plainly(terms, sizeof(terms), RDMSG_EVENT_CONNECTED), "stray", 5);
	RUN_UNTIL(counter(link, "rx_dropped") == 1);
	rdmsg_worker_destroy(plain);
}
