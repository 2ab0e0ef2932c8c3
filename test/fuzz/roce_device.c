/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes live devices of the driver `roce`. Two are connected, and then the input says what each is
 * to do, and which of their own frames are lost, repeated, held back or changed on the way.
 */
#include <string.h>

#include "kit/clock.h"
#include "kit/ethernet/nic.h"
#include "mend.h"
#include "side.h"

#define SETTLING_ROUNDS 8
#define ROUND_NS (300 * RDMSG_MICROSECOND)
#define MOST_MOVES 100
#define NEAR_WRAP 0xfffff8
#define HEADERS 80 /* bytes of a frame, with the longest extension of a BTH */
#define LONGEST_FRAME 1200

enum move {
	MOVE_SEND,
	MOVE_WRITE,
	MOVE_READ,
	MOVE_POST_RECEIVE,
	MOVE_DIAL,
	MOVE_HANG_UP,
	MOVE_WAIT,
	MOVE_EXCHANGE,
	MOVE_TAKE, /* the side's next frame into the hand, in place of what was there */
	MOVE_GIVE, /* a copy of the frame in hand to the other side */
	MOVE_CHANGE_HEADER,
	MOVE_CHANGE_ANYWHERE,
	MOVE_RESIZE,
	MOVE_COUNT
};

struct frame {
	uint32_t length;
	uint8_t bytes[NIC_MAX_FRAME];
};

static struct side sides[2];
static struct frame in_hand[2];

static uint64_t
random_near_wrap(void *arg)
{
	return test_clock_random(arg) | NEAR_WRAP;
}

static void
exchange(void)
{
	for (struct side *side = sides; side < sides + 2; side++) {
		uint8_t bytes[NIC_MAX_FRAME];
		uint32_t length;

		side_poll(side);
		while ((length = nic_take_sent(side->raw->host, 0, bytes)) != 0)
			nic_receive(side->other->raw->host, 0, bytes, length);
	}
}

static void
take(struct side *side, struct frame *frame)
{
	uint32_t length;

	side_poll(side);
	length = nic_take_sent(side->raw->host, 0, frame->bytes);
	if (length != 0)
		frame->length = length;
}

static void
give(struct side *to, const struct frame *frame, unsigned int mending)
{
	uint8_t bytes[NIC_MAX_FRAME];
	rte_be16_t type;

	memcpy(bytes, frame->bytes, LONGEST_FRAME);
	memcpy(&type, bytes + offsetof(struct rte_ether_hdr, ether_type), sizeof(type));
	if (frame->length > RTE_ETHER_HDR_LEN && type == RTE_BE16(RTE_ETHER_TYPE_IPV4))
		mend_packet(bytes + RTE_ETHER_HDR_LEN, frame->length - RTE_ETHER_HDR_LEN, mending);
	if (frame->length > 0)
		nic_receive(to->raw->host, 0, bytes, frame->length);
	side_poll(to);
}

static uint32_t
input_length(struct input *input)
{
	return input_number(input, 2) % (SIDE_MEMORY + 1);
}

/* The first byte has the move in its low four bits, then the side, then a choice of eight. */
static void
make_move(struct input *input)
{
	unsigned int first = input_number(input, 1), choice = first >> 5, at;
	struct side *side = &sides[first >> 4 & 1];
	unsigned int conn = choice % SIDE_CONNS;
	struct frame *frame = &in_hand[side - sides];

	switch ((first & 0xf) % MOVE_COUNT) {
	case MOVE_SEND:
		side_post(side, conn, RDMSG_OP_SEND, input_length(input));
		break;
	case MOVE_WRITE:
		side_post(side, conn, RDMSG_OP_WRITE, input_length(input));
		break;
	case MOVE_READ:
		side_post(side, conn, RDMSG_OP_READ, input_length(input));
		break;
	case MOVE_POST_RECEIVE:
		side_post_receive(side, 1 + input_length(input));
		break;
	case MOVE_DIAL:
		side_dial(side);
		break;
	case MOVE_HANG_UP:
		side_hang_up(side, &side->raw->conns[conn]);
		break;
	case MOVE_WAIT:
		test_clock_ns += 4 * RDMSG_MICROSECOND << 3 * choice;
		side_poll(side);
		break;
	case MOVE_EXCHANGE:
		exchange();
		break;
	case MOVE_TAKE:
		take(side, frame);
		break;
	case MOVE_GIVE:
		give(&sides[side == sides], frame, ~choice);
		break;
	case MOVE_CHANGE_HEADER:
		at = input_choice(input, HEADERS);
		frame->bytes[at] += input_number(input, 1);
		break;
	case MOVE_CHANGE_ANYWHERE:
		at = input_number(input, 2) % RTE_MAX(frame->length, 1u);
		frame->bytes[at] = input_number(input, 1);
		break;
	default:
		frame->length = (frame->length + input_number(input, 2)) % LONGEST_FRAME;
		break;
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = {data, size};
	unsigned int bits = input_number(&input, 1);
	const struct rdmsg_dev_env env = {test_clock_read,
					  bits & 2 ? random_near_wrap : test_clock_random};

	if (sides[0].other == NULL) {
		fuzz_start_eal(64);
		atexit(nics_close);
	}
	test_clock_reset();
	memset(in_hand, 0, sizeof(in_hand));
	for (unsigned int i = 0; i < 2; i++)
		side_open(&sides[i], &sides[1 - i], 1 + i, bits & 1 ? 1024 : 256, &env);
	if (!(bits & 4)) {
		side_dial(&sides[0]);
		for (unsigned int i = 0; i < SETTLING_ROUNDS; i++) {
			test_clock_ns += ROUND_NS;
			exchange();
		}
		for (unsigned int i = 0; i < 2; i++)
			CHECK(sides[i].raw->conns[0].step == RAW_ESTABLISHED);
	}
	for (unsigned int moves = 0; moves < MOST_MOVES && input.left > 0; moves++)
		make_move(&input);
	for (unsigned int i = 0; i < SETTLING_ROUNDS / 2; i++)
		exchange();
	side_close(&sides[0]);
	side_close(&sides[1]);
	nics_audit();
	return 0;
}
