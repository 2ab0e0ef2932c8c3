/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes the shm driver's data path. The input plays a peer that writes what it likes to the rings,
 * flags, tails and doorbells, references included, in turn with the caller's posts and polls. No
 * byte may be read or written without permission, all work must complete, and a second QP must
 * carry on.
 */
#include "block.h"
#include "dev/dev.h"
#include "fuzz.h"
#include "kit/test.h"
#include "path/spec.h"
#include "shm/borrow.h"
#include "shm/lane.h"
#include "shm/link.h"
#include "shm/memory.h"
#include "util/apart.h"

#define DEPTH 8 /* of every queue */
#define SGES 3
#define MAX_LENGTH 12000
#define REGION_LENGTH 9000
#define PATIENCE 100 /* polls */

struct send {
	struct block blocks[SGES];
	bool signalled;
};

struct region {
	struct block block;
	struct rdmsg_mr *mr; /* NULL once deregistered */
	struct rdmsg_mr keys;
};

/* A QP, and its peer's ends of the rings. */
struct end {
	struct rdmsg_qp *qp;
	struct shm_link *link;
	struct shm_writer peer[2]; /* by stream */
};

static const unsigned int region_access[] = {
	RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE | RDMSG_ACCESS_REMOTE_READ,
	RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE,
	RDMSG_ACCESS_REMOTE_READ,
	RDMSG_ACCESS_LOCAL_WRITE,
};

static struct rdmsg_dev *dev;
static struct shm_bell peer_bell;
static struct shm_peer_bells peer_bells = {.bells = &peer_bell};

static struct world {
	uint64_t random;
	bool srq;
	struct rdmsg_lane *lane;
	struct end victim, bystander;
	struct region regions[RTE_DIM(region_access)];
	struct block lent; /* by the victim's peer */
	struct shm_peer_share peer_share;
	struct block receives[DEPTH + 1]; /* the last is kept for the bystander */
	struct send sends[DEPTH];
	uint64_t sends_posted, sends_done;
	bool bystander_heard;
} world;

static uint64_t
lane_now(void *arg __rte_unused)
{
	return world.lane->now_ns;
}

static uint64_t
next_random(void *arg __rte_unused)
{
	return test_random(&world.random);
}

static void
device_open(void)
{
	static const struct rdmsg_dev_env env = {lane_now, next_random};
	static struct rdmsg_spec spec;

	CHECK(rdmsg_spec_parse(&spec, "shm", NULL, NULL) == 0);
	CHECK(rdmsg_spec_open(&spec, &env, &dev) == 0);
}

/* With no socket, and with rings on the heap, where a sanitizer knows their bounds. */
static void
end_open(struct end *end, uint32_t ring_size)
{
	const struct rdmsg_qp_conf conf = {.send_depth = DEPTH, .recv_depth = DEPTH};
	struct shm_link *link = shm_link_create(shm_dev_of(dev), SHM_LINK_ESTABLISHED, "fuzz");
	const struct rdmsg_route path = {{(uintptr_t)link}};

	CHECK(link != NULL);
	link->ring_size = ring_size;
	link->rings = rdmsg_calloc_apart(1, shm_rings_size(ring_size));
	link->peer_bells = &peer_bells;
	link->peer_qp_num = 1;
	CHECK(link->rings != NULL);
	end->link = link;
	CHECK(dev->queues->qp_create(world.lane, &conf, &end->qp) == 0);
	for (enum rdmsg_qp_state state = RDMSG_QP_INIT; state <= RDMSG_QP_RTS; state++)
		CHECK(dev->queues->qp_modify(end->qp, state, &path) == 0);
	for (enum shm_stream stream = SHM_REQUESTS; stream <= SHM_RESPONSES; stream++)
		end->peer[stream] =
			shm_writer_make(shm_link_ring(link, SHM_DIALLER, stream), ring_size);
}

static void
end_close(struct end *end)
{
	struct shm_link *link = end->link;
	size_t used = sizeof(struct shm_ring) + link->ring_size + shm_record_limit(link->ring_size);
	size_t footprint = shm_ring_footprint(link->ring_size);
	struct rdmsg_dev_event event;

	CHECK(dev->queues->qp_destroy(end->qp) == 0);
	while (dev->ops->next_event(dev, &event) > 0)
		CHECK(event.type == RDMSG_DEV_QP_FATAL);
	for (size_t at = 0; at < shm_rings_size(link->ring_size); at += footprint)
		CHECK(is_all((uint8_t *)link->rings + at + used, footprint - used, 0));
	free(link->rings);
	link->rings = NULL;
	link->peer_bells = NULL;
	dev->ops->cm_release(&link->base);
}

static void
region_open(struct region *region, unsigned int access)
{
	region->block =
		block_make(REGION_LENGTH, access & RDMSG_ACCESS_REMOTE_READ ? PUBLIC : SECRET,
			   access & RDMSG_ACCESS_REMOTE_WRITE);
	CHECK(dev->ops->mr_register(dev, region->block.bytes, REGION_LENGTH, access, &region->mr) ==
	      0);
	region->keys = *region->mr;
}

static void
region_close(struct region *region)
{
	CHECK(region->mr == NULL || dev->ops->mr_deregister(dev, region->mr) == 0);
	region->mr = NULL;
	block_free(&region->block);
}

static void
post_receive(const struct end *end, unsigned int index, uint32_t length)
{
	struct rdmsg_recv_wr wr = {index};
	unsigned int posted;

	if (world.receives[index].bytes != NULL)
		return;
	world.receives[index] = block_make(length, SECRET, true);
	wr.sge = block_sge(&world.receives[index]);
	CHECK(dev->queues->post_recv(world.lane, world.srq ? NULL : end->qp, &wr, 1, &posted) == 0);
}

static void
poll_receives(unsigned int n)
{
	static const uint8_t secret[] = {SECRET, SECRET, SECRET, SECRET};
	const struct shm_writer *answers = &shm_qp_of(world.victim.qp)->responses_out;
	uint64_t head = answers->head;
	struct rdmsg_wc wcs[DEPTH];
	int count = dev->queues->poll_recv(world.lane, wcs + DEPTH - n, n);

	CHECK(count >= 0 && count <= (int)n);
	for (const struct rdmsg_wc *wc = wcs + DEPTH - n; count-- > 0; wc++) {
		bool good = wc->status == RDMSG_WC_SUCCESS;
		struct block *block;

		CHECK(wc->wr_id <= DEPTH);
		block = &world.receives[wc->wr_id];
		CHECK(block->bytes != NULL);
		CHECK(!good || wc->byte_len <= block->length);
		CHECK(!good || memmem(block->bytes, wc->byte_len, secret, sizeof(secret)) == NULL);
		if (wc->qp_num != world.victim.qp->endpoint.qp_num)
			world.bystander_heard =
				good && wc->byte_len == 1 && *block->bytes == PUBLIC;
		block_free(block);
	}
	CHECK(answers->head == head ||
	      memmem(answers->ring->data, answers->mask + answers->max_payload, secret,
		     sizeof(secret)) == NULL);
}

static void
post_send(struct input *input)
{
	struct send *send = &world.sends[world.sends_posted % DEPTH];
	struct rdmsg_sge sges[SGES];
	struct rdmsg_send_wr wr = {.wr_id = world.sends_posted, .sg_list = sges};
	unsigned int posted;
	bool reads;

	if (world.sends_posted - world.sends_done == DEPTH)
		return;
	wr.opcode = input_choice(input, RDMSG_OP_RECV);
	wr.flags = input_choice(input, 2 * RDMSG_SEND_FENCE);
	wr.num_sge = input_choice(input, SGES + 1);
	reads = wr.opcode == RDMSG_OP_READ;
	if (reads)
		wr.flags &= ~RDMSG_SEND_INLINE;
	send->signalled = wr.flags & RDMSG_SEND_SIGNALLED;
	for (unsigned int i = 0; i < wr.num_sge; i++) {
		uint32_t most = wr.flags & RDMSG_SEND_INLINE ? SHM_MAX_INLINE / SGES : MAX_LENGTH;

		send->blocks[i] = block_make(1 + input_number(input, 2) % most, PUBLIC, reads);
		sges[i] = block_sge(&send->blocks[i]);
	}
	CHECK(dev->queues->post_send(world.victim.qp, &wr, 1, &posted) == 0);
	world.sends_posted++;
}

static void
free_oldest_send(void)
{
	struct send *send = &world.sends[world.sends_done++ % DEPTH];

	for (unsigned int i = 0; i < SGES; i++)
		block_free(&send->blocks[i]);
}

static void
poll_sends(void)
{
	struct rdmsg_wc wc;

	while (dev->queues->poll_send(world.lane, &wc, 1) == 1) {
		CHECK(wc.wr_id >= world.sends_done && wc.wr_id < world.sends_posted);
		while (world.sends_done < wc.wr_id) {
			CHECK(!world.sends[world.sends_done % DEPTH].signalled);
			free_oldest_send();
		}
		free_oldest_send();
	}
}

static void
peer_write(uint8_t *to, const void *from, size_t length)
{
	memcpy(to, from, length);
	for (size_t i = 0; i < length; i++)
		to[i] -= to[i] == SECRET;
}

/* Takes no notice of how much room there is. */
static void
forge(struct shm_writer *writer, unsigned int kind, uint32_t length,
      const struct rdmsg_target *target)
{
	uint32_t written = RTE_MIN(length, writer->max_payload);

	memset(shm_writer_payload(writer), FORGED, written);
	if (target != NULL)
		peer_write(shm_writer_payload(writer), target, sizeof(*target));
	shm_writer_advance(writer, kind, length & 0xffffff,
			   kind == SHM_RECORD_REWIND ? (writer->head | writer->mask) + 1
						     : writer->head + shm_span(written));
}

static void
forge_access(struct input *input)
{
	const struct rdmsg_mr *keys =
		&world.regions[input_choice(input, RTE_DIM(world.regions))].keys;
	uint32_t length = input_number(input, 2) % (REGION_LENGTH + 1);
	struct shm_writer *writer = &world.victim.peer[SHM_REQUESTS];
	struct rdmsg_target target = {keys->remote_addr, keys->rkey, length};

	/* At either end of the range, where a small error matters. */
	target.addr += input_choice(input, 2) * (REGION_LENGTH - length);
	target.addr += input_error(input);
	target.rkey += input_error(input);
	target.length += input_error(input);
	length = RTE_MIN(sizeof(target) + length, (size_t)writer->max_payload);
	if (input_choice(input, 2))
		forge(writer, SHM_RECORD_WRITE, length + input_error(input), &target);
	else
		forge(writer, SHM_RECORD_READ, sizeof(target) + input_error(input), &target);
}

static void
forge_pieces(struct input *input)
{
	struct shm_writer *writer = &world.victim.peer[SHM_REQUESTS];
	uint8_t *payload = shm_writer_payload(writer);
	uint32_t length = 0;

	memset(payload, FORGED, writer->max_payload);
	for (unsigned int count = input_choice(input, SGES + 1); count > 0; count--) {
		bool is_inline = input_choice(input, 2);
		struct shm_piece piece = {
			.length = input_number(input, 2 - is_inline) % (REGION_LENGTH + 1),
			.share = is_inline ? SHM_PIECE_INLINE : 0,
		};
		uint32_t span = sizeof(piece) + (is_inline ? piece.length : 0);

		piece.offset = (uint64_t)input_choice(input, 2) * (REGION_LENGTH - piece.length);
		piece.offset += input_error(input);
		piece.length += input_error(input);
		piece.share += input_error(input);
		peer_write(payload + length, &piece, sizeof(piece));
		length += span;
	}
	length = (length + input_error(input)) & 0xffffff;
	shm_writer_advance(writer, SHM_RECORD_SEND_SHARED, length,
			   writer->head + shm_span(RTE_MIN(length, writer->max_payload)));
}

static void
forge_answer(struct input *input)
{
	const struct shm_qp *qp = shm_qp_of(world.victim.qp);
	const struct shm_work *work = &qp->sq[qp->oldest & qp->sq_mask];
	struct shm_writer *writer = &world.victim.peer[SHM_RESPONSES];
	uint32_t left = qp->oldest == qp->end ? 0 : work->target.length - work->moved;
	uint32_t length = RTE_MIN(left, writer->max_payload);

	forge(writer, length == left ? SHM_RECORD_DONE : SHM_RECORD_DATA,
	      length + input_error(input), NULL);
}

static void
peer_acts(struct input *input)
{
	enum {
		RECORD,
		ACCESS,
		ANSWER,
		BACKTRACK,
		SCRIBBLE,
		TAIL,
		FLAGS,
		BELL,
		DEEDS
	};
	unsigned int choice = input_choice(input, 4 * DEEDS);
	enum shm_stream stream = choice / DEEDS % 2;
	bool outward = choice / DEEDS / 2;
	struct shm_qp *qp = shm_qp_of(world.victim.qp);
	struct shm_reader *reader = stream == SHM_REQUESTS ? &qp->requests_in : &qp->responses_in;
	struct shm_writer *writer = stream == SHM_REQUESTS ? &qp->requests_out : &qp->responses_out;
	struct shm_ring *ring = outward ? writer->ring : reader->ring;
	struct shm_bell *bell = shm_lane_of(world.lane)->bell;
	uint64_t value;

	switch (choice % DEEDS) {
	case RECORD:
		value = input_choice(input, SHM_RECORD_SEND_SHARED + 2);
		forge(&world.victim.peer[stream], value, input_number(input, 1 + outward), NULL);
		break;
	case ACCESS:
		(outward && stream == SHM_RESPONSES ? forge_pieces : forge_access)(input);
		break;
	case ANSWER:
		forge_answer(input);
		break;
	case BACKTRACK: /* so that the next record replaces one that may be half served */
		world.victim.peer[stream].head = reader->tail;
		break;
	case SCRIBBLE:
		value = (outward ? writer->head : reader->tail) + input_number(input, 2);
		peer_write(ring->data + (value & reader->mask), &(uint32_t){input_number(input, 4)},
			   sizeof(uint32_t));
		break;
	case TAIL:
		ring->tail = writer->head + input_error(input);
		ring->tail -= input_choice(input, 2) * (writer->mask + 1);
		break;
	case FLAGS:
		ring->flags = input_number(input, 1);
		ring->mapped = ring->flags >> 5;
		break;
	default:
		bell->words[stream] = input_number(input, 1) | input_error(input);
		bell->summary = outward | input_error(input);
		break;
	}
}

static void
caller_acts(struct input *input)
{
	enum {
		POLL,
		POLL_SENDS,
		RECEIVE,
		SEND,
		DELAY,
		DEREGISTER,
		DEEDS
	};
	unsigned int choice = input_choice(input, DEPTH * DEEDS), index = choice / DEEDS;

	switch (choice % DEEDS) {
	case POLL:
		poll_receives(1 + index);
		break;
	case POLL_SENDS:
		poll_sends();
		break;
	case RECEIVE:
		post_receive(&world.victim, index, 1 + input_number(input, 2) % MAX_LENGTH);
		break;
	case SEND:
		post_send(input);
		break;
	case DELAY:
		world.lane->now_ns += 50 * RDMSG_MICROSECOND << (2 * index);
		poll_receives(DEPTH);
		break;
	default:
		region_close(&world.regions[index % RTE_DIM(world.regions)]);
		break;
	}
}

/* Each end has offered one share. The victim's covers all memory, so any queued SEND may be lent.
 */
static void
shares_open(const struct end *end)
{
	static const struct shm_share everything = {.serial = 1, .length = UINT64_MAX};
	struct shm_qp *qp = shm_qp_of(end->qp);

	qp->offers[qp->offer_count++] =
		(struct shm_offer){&everything, everything.serial, 0, everything.length};
	world.lent = block_make(REGION_LENGTH, PUBLIC, false);
	world.peer_share = (struct shm_peer_share){world.lent.bytes, REGION_LENGTH};
	end->link->peer_shares[0] = &world.peer_share;
}

static void
world_open(struct input *input)
{
	unsigned int choice = input_choice(input, 8);
	const struct rdmsg_lane_conf conf = {
		.max_qps = 2,
		.send_cq_depth = choice & 1 ? 2 : DEPTH,
		.recv_cq_depth = DEPTH + 1,
		.srq_depth = choice & 2 ? DEPTH + 1 : 0,
	};
	struct shm_bell *bell;

	world = (struct world){.srq = conf.srq_depth != 0};
	CHECK(dev->queues->lane_create(dev, &conf, &world.lane) == 0);
	world.lane->now_ns = RDMSG_SECOND;
	bell = shm_lane_of(world.lane)->bell;
	bell->summary = bell->words[0] = bell->words[1] = 0;
	end_open(&world.victim, SHM_MIN_RING << (choice & 4));
	shares_open(&world.victim);
	end_open(&world.bystander, SHM_MIN_RING);
	for (unsigned int i = 0; i < RTE_DIM(world.regions); i++)
		region_open(&world.regions[i], region_access[i]);
}

/* The bystander's peer rings no bell, as if the other had wiped it. */
static void
world_settle(void)
{
	struct shm_writer *writer = &world.bystander.peer[SHM_REQUESTS];

	*shm_writer_payload(writer) = PUBLIC;
	shm_writer_commit(writer, SHM_RECORD_SEND, 1);
	for (int i = 0; i < PATIENCE && !world.bystander_heard; i++) {
		/* The victim may hold a shared buffer, or take them as they come. */
		for (unsigned int index = world.srq ? DEPTH - 1 : DEPTH; index <= DEPTH; index++)
			post_receive(&world.bystander, index, 1);
		world.lane->now_ns += RDMSG_MILLISECOND;
		poll_receives(DEPTH);
	}
	CHECK(world.bystander_heard);

	CHECK(dev->queues->qp_modify(world.victim.qp, RDMSG_QP_ERR, NULL) == 0);
	for (int i = 0; i < DEPTH; i++) {
		poll_receives(DEPTH);
		poll_sends();
	}
	while (world.sends_done < world.sends_posted) {
		CHECK(!world.sends[world.sends_done % DEPTH].signalled);
		free_oldest_send();
	}
}

static void
world_close(void)
{
	unsigned int posted = 0;

	end_close(&world.victim);
	end_close(&world.bystander);
	block_free(&world.lent);
	for (unsigned int i = 0; i <= DEPTH; i++) {
		posted += world.receives[i].bytes != NULL;
		block_free(&world.receives[i]);
	}
	/* Each buffer has completed, or is still in the SRQ. */
	CHECK(posted == shm_lane_of(world.lane)->srq_count);
	for (unsigned int i = 0; i < RTE_DIM(world.regions); i++)
		region_close(&world.regions[i]);
	CHECK(dev->queues->lane_destroy(world.lane) == 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = {data, size};

	if (dev == NULL)
		device_open();
	world_open(&input);
	while (input.left > 0)
		(input_choice(&input, 2) ? peer_acts : caller_acts)(&input);
	world_settle();
	world_close();
	return 0;
}
