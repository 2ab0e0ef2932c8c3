/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps the books of a peer of calls, so that most of the frames that it makes are possible. */
#include <string.h>

#include "calls.h"
#include "path/path.h"
#include "rpc/wire.h"

struct player player;

static struct {
	struct {
		uint16_t serial;
		uint64_t source_length, sink_length;
	} theirs[SLOTS];
	struct {
		uint16_t serial;
		uint64_t offset, left; /* of the victim's pull */
	} own[SLOTS];
	uint64_t received;
} books;

/* With no padding, and room for the longest message. */
static struct {
	struct rpc_header header;
	rte_le64_t words[UINT16_MAX / sizeof(uint64_t)];
} frame;

static rdmsg_conn_t
offer_terms(const char *address, rdmsg_conn_t conn)
{
	struct rpc_terms terms = {rte_cpu_to_le_32(RPC_MAGIC), RPC_VERSION, 0,
				  rte_cpu_to_le_16(player.window)};
	struct rdmsg_conn_params params = {sizeof(params), .data = &terms,
					   .data_length = sizeof(terms)};

	memset(&books, 0, sizeof(books));
	if (address != NULL)
		rdmsg_connect(player.worker, address, &params, &conn);
	else
		rdmsg_accept(player.worker, conn, &params);
	return conn;
}

rdmsg_conn_t
player_dial(const char *address)
{
	return offer_terms(address, 0);
}

static void
send_frame(rdmsg_conn_t conn, uint32_t length)
{
	struct rte_mbuf *msg = rdmsg_tx_alloc(player.worker, conn, player.pool, length);

	if (msg == NULL)
		return;
	cursor_write(&(struct cursor){msg}, (const uint8_t *)&frame, length);
	if (rdmsg_tx_burst(player.worker, conn, &msg, 1) == 0)
		rte_pktmbuf_free(msg);
}

static void
take_frame(uint32_t length)
{
	unsigned int slot = rte_le_to_cpu_16(frame.header.slot) % SLOTS, words = 0;
	uint8_t kind = frame.header.kind, flags = frame.header.flags;

	if (kind == RPC_CALL) {
		words = flags & RPC_TIMED ? 2 : 0;
		books.theirs[slot].serial = rte_le_to_cpu_16(frame.header.serial);
		books.theirs[slot].source_length = books.theirs[slot].sink_length = 0;
		if (flags & RPC_BULK) {
			books.theirs[slot].source_length = rte_le_to_cpu_64(frame.words[words++]);
			books.theirs[slot].sink_length = rte_le_to_cpu_64(frame.words[words++]);
		}
	} else if (kind == RPC_PULL) {
		books.own[slot].offset = rte_le_to_cpu_64(frame.words[words++]);
		books.own[slot].left = rte_le_to_cpu_64(frame.words[words++]);
	} else if (kind != RPC_REPLY && kind != RPC_CANCEL) {
		CHECK(kind >= RPC_PULLED && kind <= RPC_ACK);
		words = 1;
	}
	CHECK(length >= sizeof(frame.header) + words * sizeof(uint64_t));
	length -= sizeof(frame.header) + words * sizeof(uint64_t);
	CHECK(is_all((const uint8_t *)&frame.words[words], length, PUBLIC));
	if (kind == RPC_PULLED || kind == RPC_PUSHED)
		books.received += length;
}

void
player_step(void)
{
	struct rdmsg_event event;
	struct rte_mbuf *msg;

	while (rdmsg_poll(player.worker, &event, 1, 0) == 1) {
		if (event.type == RDMSG_EVENT_REQUEST)
			player.conn = offer_terms(NULL, event.conn);
		else if (event.type == RDMSG_EVENT_FINISHED)
			rdmsg_finish(player.worker, event.conn);
		else if (event.type == RDMSG_EVENT_CLOSED && event.conn == player.conn)
			player.conn = 0;
	}
	while (!player.deaf && rdmsg_rx_burst(player.worker, &msg, 1) == 1) {
		CHECK(msg->pkt_len <= sizeof(frame));
		cursor_read(&(struct cursor){msg}, (uint8_t *)&frame, msg->pkt_len);
		if (rdmsg_mbuf_conn(msg) == player.bystander) {
			frame.header.kind = RPC_REPLY;
			send_frame(player.bystander, sizeof(frame.header));
		} else {
			take_frame(msg->pkt_len);
		}
		rte_pktmbuf_free(msg);
	}
}

/* Some of what is left, or all of it, as far as one frame goes. */
static uint64_t
part_of(struct input *input, uint64_t left)
{
	uint64_t part = input_choice(input, 256);

	return RTE_MIN(left, part == 0 ? 8000 : part * part / 8);
}

void
player_send(struct input *input, unsigned int kind)
{
	unsigned int slot = input_choice(input, SLOTS), count = 0;
	bool is_own = kind == RPC_CALL || kind == RPC_CANCEL || kind == RPC_PULLED;
	uint64_t words[RPC_MAX_WORDS], payload = 0, serial;
	uint8_t flags = input_choice(input, kind == RPC_CALL	? 8
					    : kind == RPC_REPLY ? RPC_VERDICTS
								: 2);

	switch (kind) {
	case RPC_CALL:
		books.own[slot].serial++;
		books.own[slot].left = 0;
		payload = input_choice(input, 256);
		for (; (flags & RPC_TIMED) && count < 2; count++)
			words[count] = input_number(input, 1) << 24;
		if (flags & RPC_BULK) {
			words[count++] = input_number(input, 1) << (flags & RPC_RIDES ? 4 : 10);
			payload += flags & RPC_RIDES ? words[count - 1] : 0;
			words[count++] = input_number(input, 1) << 10;
		}
		break;
	case RPC_REPLY:
		payload = input_choice(input, 256);
		break;
	case RPC_PULL:
		words[count++] = books.theirs[slot].source_length * input_choice(input, 8) / 8;
		words[count++] = books.theirs[slot].source_length - words[0];
		break;
	case RPC_PULLED:
		words[count++] = books.own[slot].offset;
		payload = part_of(input, books.own[slot].left);
		books.own[slot].offset += payload;
		books.own[slot].left -= payload;
		break;
	case RPC_PUSHED:
		words[count++] = books.theirs[slot].sink_length * input_choice(input, 8) / 8;
		payload = part_of(input, books.theirs[slot].sink_length - words[0]);
		break;
	case RPC_ACK:
		words[count++] = books.received;
		break;
	default:
		break;
	}
	serial = is_own ? books.own[slot].serial : books.theirs[slot].serial;
	frame.header = (struct rpc_header){kind, flags + input_error(input)};
	frame.header.code = rte_cpu_to_le_16((uint16_t)(METHOD + input_error(input)));
	frame.header.slot = rte_cpu_to_le_16((uint16_t)(slot + input_error(input)));
	frame.header.serial = rte_cpu_to_le_16((uint16_t)(serial + input_error(input)));
	payload = (sizeof(frame.header) + count * sizeof(*words) + payload + input_error(input)) %
		  (4 * RPC_RIDE_MAX);
	memset(frame.words, FORGED, payload);
	for (unsigned int i = 0; i < count; i++)
		frame.words[i] = rte_cpu_to_le_64(words[i] + input_error(input));
	send_frame(player.conn, payload);
}

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the linker gives these names. */
uint16_t __real_rdmsg_rx_burst(struct rdmsg_worker *w, struct rte_mbuf **msgs, uint16_t n);
uint16_t __wrap_rdmsg_rx_burst(struct rdmsg_worker *w, struct rte_mbuf **msgs, uint16_t n);

/* No device has buffers so small that they cut a header, so the cuts are made here. */
uint16_t
__wrap_rdmsg_rx_burst(struct rdmsg_worker *w, struct rte_mbuf **msgs, uint16_t n)
{
	n = __real_rdmsg_rx_burst(w, msgs, n);
	for (uint16_t i = 0; i < n && w != player.worker && player.cut > 0; i++) {
		struct rte_mbuf *last = msgs[i], *rest;

		for (int cuts = 0; cuts < 12 && last->data_len > player.cut; cuts++, last = rest) {
			rest = rte_pktmbuf_alloc(player.pool);
			if (rest == NULL)
				break;
			rest->data_len = last->data_len - player.cut;
			last->data_len = player.cut;
			memcpy(rte_pktmbuf_mtod(rest, void *),
			       rte_pktmbuf_mtod_offset(last, void *, player.cut), rest->data_len);
			memset(rte_pktmbuf_mtod_offset(last, void *, player.cut), SECRET,
			       rest->data_len);
			rest->next = last->next;
			last->next = rest;
			msgs[i]->nb_segs++;
		}
	}
	return n;
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */
