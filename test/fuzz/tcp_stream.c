/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes the tcp transport's parser and data path, as victim.h says. The peer writes frames that
 * are right or nearly so, in pieces of any length, and reads when it likes.
 */
#include <stdio.h>
#include <unistd.h>

#include "kit/sockets.h"
#include "tcp/tcp.h"
#include "victim.h"

#define VICTIM tcp_path_of(world.victim.path)
#define PEER_FD (tcp_path_of(world.victim.peer)->socket.fd)

static bool reads_output;
static uint8_t flags;

const char *
peer_driver(bool small)
{
	test_sockets_cut(small);
	return "tcp,ring=64k";
}

void
peer_address(char text[RDMSG_ADDRESS_SIZE])
{
	snprintf(text, RDMSG_ADDRESS_SIZE, "198.18.0.1:7400");
}

void
peer_open(void)
{
	reads_output = true;
	flags = 0;
	setsockopt(VICTIM->socket.fd, SOL_SOCKET, SO_SNDBUF, &(int){MAX_LENGTH}, sizeof(int));
}

/* What the socket has no room for is lost, as a broken peer might lose it. */
static void
put(int fd, const void *bytes, size_t length)
{
	uint8_t copy[MAX_LENGTH];

	memcpy(copy, bytes, length);
	for (size_t i = 0; i < length; i++)
		copy[i] -= copy[i] == SECRET;
	send(fd, copy, length, MSG_NOSIGNAL);
}

static void
put_filling(size_t length)
{
	uint8_t bytes[MAX_LENGTH];

	put(PEER_FD, memset(bytes, FORGED, length), length);
}

/* It says that all which the victim has sent was taken, or only what was said before. */
static void
put_header(struct input *input, enum stream_kind kind, struct rdmsg_target target)
{
	const struct stream_path *p = &VICTIM->stream;
	bool all = input_choice(input, 2);
	uint32_t counts[] = {target.length, (all ? p->base.sent : p->base.peer_taken) - p->tx.first,
			     all ? p->tx.queued : p->tx.consumed,
			     all ? p->transfers.written : p->transfers.peer_stored, target.rkey};
	unsigned int wrong = input_choice(input, RTE_DIM(counts) + 1);
	struct stream_header header;

	if (wrong < RTE_DIM(counts))
		counts[wrong] += input_error(input);
	else
		target.addr += input_error(input);
	header = (struct stream_header){kind,
					flags,
					0,
					rte_cpu_to_le_32(counts[0]),
					rte_cpu_to_le_32(counts[1]),
					rte_cpu_to_le_32(counts[2]),
					rte_cpu_to_le_32(counts[3]),
					rte_cpu_to_le_32(counts[4]),
					rte_cpu_to_le_64(target.addr)};
	/* A key has random bytes, which must arrive as they are. */
	send(PEER_FD, &header, sizeof(header), MSG_NOSIGNAL);
}

/* At either end of the range, where a small error matters. */
static struct rdmsg_target
draw_target(struct input *input)
{
	const struct rdmsg_mr *keys = &world.regions[input_choice(input, REGIONS)].keys;
	uint32_t length = input_number(input, 2) % (REGION_LENGTH + 1);

	return (struct rdmsg_target){keys->remote_addr + (uint64_t)input_choice(input, 2) *
								 (REGION_LENGTH - length),
				     keys->rkey, length};
}

/* The frame has the message's length, and so much of it. */
static void
put_message(struct input *input)
{
	uint32_t length = input_number(input, 2) % (MAX_LENGTH + 1);
	uint32_t part = input_choice(input, 2) ? length / 2 : length;

	put_header(input, STREAM_MESSAGES, (struct rdmsg_target){.length = sizeof(length) + part});
	put(PEER_FD, &(rte_le32_t){rte_cpu_to_le_32(length + input_error(input))}, sizeof(length));
	put_filling(part);
}

void
peer_acts(struct input *input)
{
	enum {
		FRAME,
		MESSAGE,
		FILLING,
		BYTES,
		FLAGS,
		DEAFNESS,
		END,
		ACTIONS
	};
	const struct stream_transfers *t = &VICTIM->stream.transfers;
	unsigned int choice = input_choice(input, ACTIONS * (STREAM_KINDS + 1)),
		     kind = choice / ACTIONS;
	struct rdmsg_target target = {0};

	switch (choice % ACTIONS) {
	case FRAME:
		if (kind == STREAM_RESPONSE)
			target.length = t->reads[t->oldest % STREAM_MAX_READS].length;
		else if (kind != STREAM_CONTROL)
			target = draw_target(input);
		put_header(input, kind, target);
		if (kind != STREAM_READ)
			put_filling(target.length / (1 + input_choice(input, 2)));
		break;
	case MESSAGE:
		put_message(input);
		break;
	case FILLING:
		put_filling(input_number(input, 2) % (MAX_LENGTH + 1));
		break;
	case BYTES:
		put(PEER_FD, &(uint64_t){input_number(input, 1 + kind)}, 1 + kind);
		break;
	case FLAGS:
		flags = input_number(input, 1);
		break;
	case DEAFNESS:
		reads_output = !reads_output;
		break;
	default:
		shutdown(PEER_FD, kind % 2 ? SHUT_RD : SHUT_WR);
		break;
	}
}

void
peer_check_output(void)
{
	static uint8_t bytes[STREAM_BACKLOG_SIZE];
	ssize_t got = reads_output ? read(PEER_FD, bytes, sizeof(bytes)) : 0;

	CHECK(got <= 0 || !has_secret(bytes, got));
}

bool
peer_may_have_lent(const struct rte_mbuf *segment __rte_unused)
{
	return false;
}

void
peer_send_as_bystander(void)
{
	int fd = tcp_path_of(world.bystander.peer)->socket.fd;

	reads_output = true;
	put(fd, &(struct stream_header){STREAM_MESSAGES, .length = RTE_LE32(5)},
	    sizeof(struct stream_header));
	put(fd, (uint8_t[]){1, 0, 0, 0, PUBLIC}, 5);
}

void
peer_close(void)
{
}
