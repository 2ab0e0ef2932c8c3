/* SPDX-License-Identifier: BSD-3-Clause */
/* One end of a connection: sends its traffic, and holds events and messages to the API's rules. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include <rte_errno.h>

#include "kit/node.h"
#include "kit/test.h"

#define BURST_BYTES 65536 /* a burst ends with the message that passes this */

static uint64_t
hash_of(const uint8_t *data, size_t length)
{
	uint64_t hash = length;

	for (size_t i = 0; i < length; i++)
		hash = test_mix(hash, data[i]);
	return hash;
}

static struct test_link *
link_add(struct test_node *node, bool dialled, const void *data, size_t length)
{
	struct test_link *link = test_zeroed(sizeof(*link));

	link->node = node;
	link->dialled = dialled;
	link->id = hash_of(data, length);
	link->tx_key = dialled ? link->id : ~link->id;
	link->rx_key = ~link->tx_key;
	link->traffic = node->greeting;
	TAILQ_INSERT_TAIL(&node->links, link, in_all);
	TAILQ_INSERT_TAIL(&node->open_links, link, in_open);
	node->link_count++;
	node->open_count++;
	return link;
}

struct test_link *
test_link_dial(struct test_node *node, const char *address, struct rdmsg_conn_params params)
{
	uint64_t tag = test_random(&node->source.random);
	struct test_link *link;

	if (params.data == NULL) {
		params.data = &tag;
		params.data_length = sizeof(tag);
	}
	link = link_add(node, true, params.data, params.data_length);
	snprintf(link->address, sizeof(link->address), "%s", address);
	params.size = sizeof(params);
	params.user = (uintptr_t)link;
	params.flags |= node->rx_in_place ? RDMSG_CONN_RX_IN_PLACE : 0;
	if (params.timeout_ms == 0 && params.quiet_ms == 0) {
		params.timeout_ms = node->timeout_ms;
		params.quiet_ms = node->quiet_ms;
	}
	if (rdmsg_connect(node->worker, address, &params, &link->conn) != 0)
		fail_msg("%s", rdmsg_last_error());
	assert_int_not_equal(link->conn, 0);
	return link;
}

int
test_link_accept(struct test_link *link, const void *data, uint16_t length)
{
	struct rdmsg_conn_params params = {
		.size = sizeof(params),
		.data = data,
		.data_length = length,
		.user = (uintptr_t)link,
		.flags = link->node->rx_in_place ? RDMSG_CONN_RX_IN_PLACE : 0,
		.timeout_ms = link->node->timeout_ms,
		.quiet_ms = link->node->quiet_ms,
	};

	link->accepted = true;
	return rdmsg_accept(link->node->worker, link->conn, &params);
}

void
test_link_finish(struct test_link *link)
{
	int rc = rdmsg_finish(link->node->worker, link->conn);

	if (rc != 0 && rc != -EPIPE)
		fail_msg("%s", rdmsg_last_error());
	link->finishing = true;
}

void
test_link_abort(struct test_link *link)
{
	assert_int_equal(rdmsg_abort(link->node->worker, link->conn), 0);
	link->aborted = true;
}

void
test_link_pause(struct test_link *link, bool paused)
{
	assert_int_equal((paused ? rdmsg_pause : rdmsg_unpause)(link->node->worker, link->conn), 0);
	link->paused = paused;
}

struct test_link *
test_link_find_peer(const struct test_link *link, const struct test_node *node)
{
	struct test_link *peer;

	TAILQ_FOREACH(peer, &node->links, in_all)
		if (peer->id == link->id && peer->dialled != link->dialled)
			break;
	return peer;
}

void
test_link_audit(const struct test_link *link, const struct test_link *peer)
{
	assert_in_range(peer->received, link->closed.closed.delivered, link->sent);
	if (peer->finished.type != 0) {
		assert_true(link->finishing);
		assert_int_equal(peer->received, link->sent);
	}
	if (link->closed.closed.reason == RDMSG_REASON_FINISHED) {
		assert_true(peer->finishing);
		assert_int_equal(link->received, peer->sent);
	}
	if (peer->received == link->sent)
		assert_int_equal(peer->received_bytes, link->sent_bytes);
}

struct rte_mbuf *
test_link_make(struct test_link *link, unsigned int ahead, uint32_t length, enum test_shape shape)
{
	uint64_t key = link->tx_key + link->sent + ahead;
	struct test_node *node = link->node;
	struct rte_mbuf *msg;

	if (!node->tx_in_place || shape != TEST_SHAPE_PLAIN)
		return test_message_make(&node->source, key, length, shape);
	msg = rdmsg_tx_alloc(node->worker, link->conn, node->source.pool, length);
	if (msg != NULL)
		test_message_write(msg, key);
	else
		assert_int_equal(rte_errno, ENOBUFS);
	return msg;
}

uint16_t
test_link_send(struct test_link *link, struct rte_mbuf *const *msgs, uint16_t n)
{
	uint64_t bytes_before[TEST_MAX_BURST + 1] = {0};
	uint16_t taken;

	assert_in_range(n, 0, TEST_MAX_BURST);
	for (uint16_t i = 0; i < n; i++)
		bytes_before[i + 1] = bytes_before[i] + msgs[i]->pkt_len;
	rte_errno = 0;
	taken = rdmsg_tx_burst(link->node->worker, link->conn, msgs, n);
	assert_in_range(taken, 0, n);
	link->sent += taken;
	link->sent_bytes += bytes_before[taken];
	link->blocked |= taken < n && rte_errno == EAGAIN;
	return taken;
}

static int
record_op(struct test_link *link, const struct rdmsg_op *op, int rc)
{
	struct test_op started = {.cookie = op->cookie, .position = link->sent};

	link->ops_blocked |= rc == -EAGAIN;
	if (rc != 0)
		return rc;
	for (uint32_t i = 0; i < op->iov_count; i++)
		started.length += op->iov[i].length;
	if (link->ops_started == 0 || rte_is_power_of_2(link->ops_started))
		link->ops = test_resize(link->ops, (2 * link->ops_started + 1) * sizeof(started));
	link->ops[link->ops_started++] = started;
	return 0;
}

int
test_link_read(struct test_link *link, struct rdmsg_op op)
{
	op.size = sizeof(op);
	return record_op(link, &op, rdmsg_read(link->node->worker, link->conn, &op));
}

int
test_link_write(struct test_link *link, struct rdmsg_op op)
{
	op.size = sizeof(op);
	return record_op(link, &op, rdmsg_write(link->node->worker, link->conn, &op));
}

static uint32_t
length_ahead(const struct test_link *link, unsigned int ahead)
{
	const struct test_traffic *traffic = &link->traffic;
	uint64_t state = link->tx_key + link->sent + ahead;

	if (traffic->lengths != NULL)
		return traffic->lengths[ahead];
	return traffic->min_length +
	       test_random(&state) % (traffic->max_length - traffic->min_length + 1);
}

/* What is not taken is freed and made again later, so a blocked link holds nothing itself. */
static bool
send_burst(struct test_link *link)
{
	struct test_traffic *traffic = &link->traffic;
	struct rte_mbuf *msgs[TEST_MAX_BURST];
	uint16_t wanted = traffic->burst, made = 0, taken;
	uint64_t bytes = 0;

	if (wanted == 0)
		wanted = 1 + test_random(&link->node->source.random) % TEST_MAX_BURST;
	for (; made < wanted && made < traffic->count && bytes < BURST_BYTES; made++) {
		msgs[made] = test_link_make(link, made, length_ahead(link, made), traffic->shape);
		if (msgs[made] == NULL)
			break;
		bytes += msgs[made]->pkt_len;
	}
	taken = test_link_send(link, msgs, made);
	traffic->count -= taken;
	if (traffic->lengths != NULL)
		traffic->lengths += taken;
	if (taken < made && rte_errno == EPIPE)
		*traffic = (struct test_traffic){0};
	else if (taken < made)
		assert_int_equal(rte_errno, EAGAIN);
	rte_pktmbuf_free_bulk(msgs + taken, made - taken);
	return taken > 0;
}

bool
test_link_act(struct test_link *link)
{
	if (link->aborted)
		return false;
	if (!link->dialled && !link->accepted && !link->node->undecided) {
		int rc = test_link_accept(link, NULL, 0);

		assert_true(rc == 0 || rc == -EPIPE);
		return true;
	}
	if (link->connected.type == 0 || link->finishing)
		return false;
	if (link->traffic.count > 0)
		return !link->blocked && send_burst(link);
	if (link->traffic.then_finish)
		test_link_finish(link);
	return link->finishing;
}

static void
record_done(struct test_link *link, const struct rdmsg_event *event)
{
	struct test_op *op;

	assert_true(link->ops_done < link->ops_started);
	op = &link->ops[link->ops_done++];
	assert_int_equal(event->done.cookie, op->cookie);
	assert_int_equal(event->done.length, op->length);
	op->status = event->done.status;
	/* A failure ends the connection, so nothing succeeds after one. */
	assert_true(op->status != 0 || link->ops_failed == 0);
	link->ops_failed += op->status != 0;
}

static void
record_closed(struct test_link *link, const struct rdmsg_event *event)
{
	struct test_node *node = link->node;

	link->closed = *event;
	TAILQ_REMOVE(&node->open_links, link, in_open);
	node->open_count--;

	assert_int_equal(link->ops_done, link->ops_started);
	assert_int_equal(event->closed.accepted, link->sent);
	assert_int_equal(event->closed.received, link->received);
	assert_in_range(event->closed.delivered, 0, link->sent);
	assert_int_equal(rdmsg_abort(node->worker, link->conn), -ESTALE);
	if (event->closed.reason == RDMSG_REASON_FINISHED) {
		assert_true(link->finishing);
		assert_true(link->finished.type != 0 || link->aborted);
		assert_int_equal(event->closed.delivered, link->sent);
		assert_int_equal(link->ops_failed, 0);
	}
}

void
test_link_record_event(struct test_node *node, const struct rdmsg_event *event)
{
	struct test_link *link;

	if (event->type == RDMSG_EVENT_WORKER_FAILED) {
		assert_int_equal(node->failure.type, 0);
		assert_int_equal(event->conn, 0);
		node->failure = *event;
		return;
	}
	TAILQ_FOREACH(link, &node->open_links, in_open)
		if (link->conn == event->conn)
			break;
	if (event->type == RDMSG_EVENT_REQUEST) {
		assert_null(link);
		assert_in_range(event->peer.length, 0, RDMSG_PRIVATE_DATA_MAX);
		link = link_add(node, false, event->peer.data, event->peer.length);
		link->conn = event->conn;
		link->request = *event;
		return;
	}
	if (link == NULL) {
		fail_msg("Event %u names %#" PRIx64 ", which is not open", event->type,
			 event->conn);
		return;
	}
	if (link->dialled || link->connected.type != 0)
		assert_int_equal(event->user, (uintptr_t)link);

	switch (event->type) {
	case RDMSG_EVENT_CONNECTED:
		assert_true(link->dialled || link->accepted);
		assert_int_equal(link->connected.type, 0);
		link->connected = *event;
		break;
	case RDMSG_EVENT_INTERRUPTED:
		assert_int_not_equal(link->connected.type, 0);
		assert_int_equal(link->interruptions++, link->resumes);
		assert_int_not_equal(event->interrupted.reason, 0);
		link->interrupted = *event;
		break;
	case RDMSG_EVENT_RESUMED:
		assert_int_equal(++link->resumes, link->interruptions);
		break;
	case RDMSG_EVENT_PATH:
		assert_int_not_equal(link->connected.type, 0);
		assert_in_range(link->paths++, 0, link->resumes);
		link->path = *event;
		break;
	case RDMSG_EVENT_QUIET:
		assert_int_not_equal(link->connected.type, 0);
		assert_int_equal(link->interruptions, link->resumes);
		assert_int_equal(link->quiets++, link->backs);
		break;
	case RDMSG_EVENT_BACK:
		assert_int_equal(link->interruptions, link->resumes);
		assert_int_equal(++link->backs, link->quiets);
		break;
	case RDMSG_EVENT_DONE:
		record_done(link, event);
		break;
	case RDMSG_EVENT_WRITABLE:
		assert_int_not_equal(link->connected.type, 0);
		link->blocked = false;
		link->ops_blocked = false;
		link->writables++;
		break;
	case RDMSG_EVENT_FINISHED:
		assert_int_not_equal(link->connected.type, 0);
		assert_int_equal(link->finished.type, 0);
		link->finished = *event;
		break;
	default:
		assert_int_equal(event->type, RDMSG_EVENT_CLOSED);
		record_closed(link, event);
		break;
	}
	if (node->on_event != NULL)
		node->on_event(link, event);
}

uint64_t
test_link_record_message(struct test_node *node, const struct rte_mbuf *msg)
{
	rdmsg_conn_t conn = rdmsg_mbuf_conn(msg);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the user context is what link_add() made. */
	struct test_link *link = (struct test_link *)(uintptr_t)rdmsg_conn_user(node->worker, conn);

	if (link == NULL) {
		fail_msg("A message names %#" PRIx64 ", which is not open", conn);
		return 0;
	}
	assert_int_equal(link->conn, conn);
	assert_int_not_equal(link->connected.type, 0);
	assert_int_equal(link->finished.type, 0);
	assert_false(link->paused);
	assert_false(link->aborted);
	assert_ptr_equal(msg->pool, node->rx_pool);
	test_message_check(msg, link->rx_key + link->received);
	link->received++;
	link->received_bytes += msg->pkt_len;
	if (node->on_message != NULL)
		node->on_message(link);
	return link->rx_key + link->received - 1;
}
