/* SPDX-License-Identifier: BSD-3-Clause */
/* The shm_ring target's peer, which writes what the input says to all that is shared. */
#include "shm_ring.h"

static void
peer_write(uint8_t *to, const void *from, size_t length)
{
	memcpy(to, from, length);
	for (size_t i = 0; i < length; i++)
		to[i] -= to[i] == SECRET;
}

static uint8_t *
blank_payload(const struct shm_writer *writer)
{
	return memset(shm_writer_payload(writer), FORGED, writer->max_payload);
}

/* Takes no notice of how much room there is. */
static void
forge(struct shm_writer *writer, unsigned int kind, uint32_t length)
{
	uint32_t next = kind == SHM_RECORD_REWIND
				? (writer->head | writer->mask) + 1
				: writer->head + shm_span(RTE_MIN(length, writer->max_payload));

	shm_draft_publish(shm_writer_draft(writer, kind, length & 0xffffff, next));
}

static void
forge_access(struct input *input, struct shm_path *peer)
{
	const struct rdmsg_mr *keys =
		&world.regions[input_choice(input, RTE_DIM(world.regions))].keys;
	uint32_t length = input_number(input, 2) % (REGION_LENGTH + 1);
	struct shm_writer *writer = &peer->requester.requests;
	struct rdmsg_target target = {keys->remote_addr, keys->rkey, length};

	/* At either end of the range, where a small error matters. */
	target.addr += input_choice(input, 2) * (REGION_LENGTH - length);
	target.addr += input_error(input);
	target.rkey += input_error(input);
	target.length += input_error(input);
	length = RTE_MIN(sizeof(target) + length, (size_t)writer->max_payload);
	peer_write(blank_payload(writer), &target, sizeof(target));
	peer->in.ring->flags |= SHM_HAS_REQUESTS;
	if (input_choice(input, 2))
		forge(writer, SHM_RECORD_WRITE, length + input_error(input));
	else
		forge(writer, SHM_RECORD_READ, sizeof(target) + input_error(input));
}

/* The message is as long as the pieces, and so much more. */
static void
forge_part(struct input *input, struct shm_writer *writer)
{
	uint8_t *payload = blank_payload(writer);
	uint64_t total = input_number(input, 2) % MAX_LENGTH;
	uint32_t length = sizeof(total);

	for (unsigned int count = input_choice(input, 4); count > 0; count--) {
		bool is_inline = input_choice(input, 2);
		struct shm_piece piece = {
			.length = input_number(input, 2 - is_inline) % (REGION_LENGTH + 1),
			.share = is_inline ? SHM_PIECE_INLINE : 0,
		};
		uint32_t span = sizeof(piece) + (is_inline ? piece.length : 0);

		total += piece.length;
		piece.offset = (uint64_t)input_choice(input, 2) * (REGION_LENGTH - piece.length);
		piece.offset += input_error(input);
		piece.length += input_error(input);
		piece.share += input_error(input);
		peer_write(payload + length, &piece, sizeof(piece));
		length += span;
	}
	total += input_error(input);
	peer_write(payload, &total, sizeof(total));
	forge(writer, SHM_RECORD_PART, length + input_error(input));
}

static void
forge_batch(struct input *input, struct shm_writer *writer)
{
	uint8_t *payload = blank_payload(writer);
	struct shm_batch batch = {input_choice(input, 32)};
	uint32_t length = sizeof(batch);

	batch.even_length = input_choice(input, 32);
	length += batch.count * batch.even_length;
	for (uint32_t i = 0; batch.even_length == 0 && i < batch.count; i++) {
		uint16_t one = input_number(input, 1);

		length += sizeof(one) + one;
		one += input_error(input);
		peer_write(payload + sizeof(batch) + i * sizeof(one), &one, sizeof(one));
	}
	batch.count += input_error(input);
	batch.even_length += input_error(input);
	peer_write(payload, &batch, sizeof(batch));
	forge(writer, SHM_RECORD_BATCH, length + input_error(input));
}

/* Each ends where the arena does, or a few slots before. */
static void
forge_slots(struct input *input, struct shm_writer *writer)
{
	uint8_t *payload = blank_payload(writer);
	uint32_t length = 0;

	for (unsigned int count = input_choice(input, 8); count > 0; count--) {
		size_t end = shm_arena_size(shm_link_slots(PEER->link) - input_choice(input, 8));
		struct shm_extent extent = {.length = input_number(input, 2) % (MAX_LENGTH + 1)};

		extent.offset = (end - extent.length) % SHM_SLOT_SIZE + input_error(input);
		extent.slot = (end - extent.length) / SHM_SLOT_SIZE + input_error(input);
		peer_write(payload + length, &extent, sizeof(extent));
		length += sizeof(extent);
	}
	forge(writer, SHM_RECORD_SLOTS, length + input_error(input));
}

/* What a peer that receives in place says of the victim's arena. */
static void
forge_returns(struct input *input, struct shm_ring *ring)
{
	const struct shm_link *link = PEER->link;

	ring->in_place = input_number(input, 1) + input_error(input);
	ring->taken_in_place += input_number(input, 1) * SHM_SLOT_DATA;
	*shm_returns_at(link->rings, link->ring_size, shm_link_peer_side(link)) =
		input_number(input, 4);
	ring->far = ring->in_place % 2;
}

static void
forge_answer(struct input *input, struct shm_writer *writer)
{
	const struct shm_requester *r = &VICTIM->requester;
	uint32_t left = r->reads[r->oldest % SHM_MAX_READS].length;

	blank_payload(writer);
	forge(writer, SHM_RECORD_DATA, RTE_MIN(left, writer->max_payload) + input_error(input));
}

/* As if it had consumed everything, or nothing for a lap. */
static void
forge_tail(struct input *input, enum shm_stream stream)
{
	struct shm_path *p = VICTIM;
	const struct shm_writer *writer = writer_of(p, stream);
	uint32_t count = stream == SHM_MESSAGES ? p->base.sent - p->tx.first
						: p->requester.stored + p->requester.outstanding;
	uint32_t tail = writer->head - input_choice(input, 2) * (writer->mask + 1);

	tail += input_error(input);
	count += input_error(input);
	writer->ring->tail = (uint64_t)count << 32 | tail;
}

void
peer_acts(struct input *input)
{
	enum {
		RECORD,
		SOUND_RECORD,
		BATCH,
		BACKTRACK,
		SCRIBBLE,
		TAIL,
		FLAGS,
		BELL,
		ACTIONS
	};
	unsigned int choice = input_choice(input, 2 * SHM_STREAMS * ACTIONS);
	enum shm_stream stream = choice / ACTIONS % SHM_STREAMS;
	bool outward = choice / ACTIONS / SHM_STREAMS;
	struct shm_path *p = VICTIM, *peer = PEER;
	const struct shm_reader *reader = reader_of(p, stream);
	const struct shm_writer *writer = writer_of(p, stream);
	struct shm_writer *forger = writer_of(peer, stream);
	struct shm_ring *ring = outward ? writer->ring : reader->ring;
	uint64_t value;

	switch (choice % ACTIONS) {
	case RECORD:
		value = input_choice(input, SHM_RECORD_SLOTS + 2);
		blank_payload(forger);
		forge(forger, value, input_number(input, 1 + outward));
		break;
	case SOUND_RECORD:
		if (stream == SHM_REQUESTS)
			forge_access(input, peer);
		else
			(stream == SHM_MESSAGES ? forge_part : forge_answer)(input, forger);
		break;
	case BATCH:
		if (stream == SHM_RESPONSES)
			forge_returns(input, peer->in.ring);
		else
			(stream == SHM_MESSAGES ? forge_batch : forge_slots)(input, &peer->out);
		break;
	case BACKTRACK: /* so that the next record replaces one that may be half served */
		forger->head = reader->tail;
		break;
	case SCRIBBLE:
		value = (outward ? writer->head : reader->tail) + input_number(input, 2);
		peer_write(ring->data + (value & reader->mask), &(uint32_t){input_number(input, 4)},
			   sizeof(uint32_t));
		break;
	case TAIL:
		forge_tail(input, stream);
		break;
	case FLAGS:
		peer->in.ring->flags = input_number(input, 2);
		peer->in.ring->mapped = outward;
		break;
	default:
		peer->peer_bell->words[stream] = input_number(input, 1);
		peer->peer_bell->words[stream] |= input_error(input);
		peer->peer_bell->summary = outward | input_error(input);
		break;
	}
}
