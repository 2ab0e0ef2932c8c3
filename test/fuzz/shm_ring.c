/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes the shm driver's data path. The input plays a peer that writes what it likes to the rings,
 * flags, tails and doorbells, references included, in turn with an application's calls. No byte may
 * be read or written without permission, all work must complete, no mbuf may be lost, and a second
 * connection must carry on.
 */
#include <stdio.h>
#include <unistd.h>

#include <sanitizer/asan_interface.h>

#include "block.h"
#include "fuzz.h"
#include "kit/clock.h"
#include "kit/pool.h"
#include "msg/worker/worker.h"
#include "shm/borrow.h"
#include "shm/slots.h"
#include "util/apart.h"

#define BURST 8
#define MAX_LENGTH 12000
#define REGION_LENGTH 9000
#define RX_MBUFS 63
#define PATIENCE 200 /* polls */

struct target {
	struct block block;
	struct rdmsg_mr *mr; /* NULL once deregistered */
	struct rdmsg_mr keys;
};

/*
 * Once it is up, neither the peer's worker nor the control is run. So the rings stay mapped, and
 * the peer's path is the input's to use.
 */
struct end {
	rdmsg_conn_t conn;
	struct shm_path *path, *peer;
};

static const unsigned int region_access[] = {
	RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE | RDMSG_ACCESS_REMOTE_READ,
	RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE,
	RDMSG_ACCESS_REMOTE_READ,
	RDMSG_ACCESS_LOCAL_WRITE,
};

static struct rte_mempool *rx_pool, *tx_pool;

static struct {
	struct rdmsg *engine;
	struct rdmsg_worker *worker, *peer_worker;
	const char *address;
	struct end victim, bystander;
	uint8_t *rings; /* the victim's */
	struct target regions[RTE_DIM(region_access)];
	struct block lent; /* by the victim's peer */
	struct shm_peer_share peer_share;
	struct block local[2]; /* what writes send, and where reads land */
	struct rdmsg_mem *mems[2];
	struct rdmsg_key key;
	struct rte_mbuf *hoard[RX_MBUFS], *held;
	unsigned int hoarded, ops;
	bool bystander_heard, closed;
} world;

static bool
has_secret(const void *bytes, size_t length)
{
	return memmem(bytes, length, (uint8_t[]){SECRET, SECRET, SECRET, SECRET}, 4) != NULL;
}

static struct rdmsg_event
await_event(struct rdmsg_worker *w, enum rdmsg_event_type type)
{
	struct rdmsg_worker *other = w == world.worker ? world.peer_worker : world.worker;
	struct rdmsg_event event;

	for (int polls = 0; rdmsg_poll(w, &event, 1, 0) == 0; polls++) {
		CHECK(polls < PATIENCE);
		rdmsg_control_step(world.engine);
		rdmsg_poll(other, NULL, 0, 0);
	}
	CHECK(event.type == type);
	return event;
}

static void
end_open(struct end *end)
{
	rdmsg_conn_t dialled;

	CHECK(rdmsg_connect(world.peer_worker, world.address, NULL, &dialled) == 0);
	end->conn = await_event(world.worker, RDMSG_EVENT_REQUEST).conn;
	CHECK(rdmsg_accept(world.worker, end->conn,
			   &(struct rdmsg_conn_params){sizeof(struct rdmsg_conn_params),
						       .flags = RDMSG_CONN_RX_IN_PLACE}) == 0);
	await_event(world.peer_worker, RDMSG_EVENT_CONNECTED);
	await_event(world.worker, RDMSG_EVENT_CONNECTED);
	end->path = shm_path_of(conn_by_handle(world.worker, end->conn)->path);
	end->peer = shm_path_of(conn_by_handle(world.peer_worker, dialled)->path);
}

static void
target_open(struct target *region, unsigned int access)
{
	struct rdmsg_dev *dev = world.engine->dev;

	region->block =
		block_make(REGION_LENGTH, access & RDMSG_ACCESS_REMOTE_READ ? PUBLIC : SECRET,
			   access & RDMSG_ACCESS_REMOTE_WRITE);
	CHECK(dev->ops->mr_register(dev, region->block.bytes, REGION_LENGTH, access, &region->mr) ==
	      0);
	region->keys = *region->mr;
}

static void
target_close(struct target *region)
{
	struct rdmsg_dev *dev = world.engine->dev;

	CHECK(region->mr == NULL || dev->ops->mr_deregister(dev, region->mr) == 0);
	region->mr = NULL;
	block_free(&region->block);
}

static void
poll_worker(void)
{
	const struct shm_reader *answers = &world.victim.peer->requester.responses;
	struct rdmsg_event event;

	if (rdmsg_poll(world.worker, &event, 1, 0) == 1) {
		CHECK(event.conn == world.victim.conn);
		world.ops -= event.type == RDMSG_EVENT_DONE;
		world.closed |= event.type == RDMSG_EVENT_CLOSED;
	}
	CHECK(!has_secret(answers->ring->data, answers->mask + answers->max_payload));
}

static bool
is_in_arena(const struct rte_mbuf *seg)
{
	const struct shm_arena *arena = seg->shinfo->fcb_opaque;

	return RTE_PTR_DIFF(seg->buf_addr, arena->bytes) <=
	       shm_arena_size(arena->slots) - seg->buf_len;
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
			      (!RTE_MBUF_HAS_EXTBUF(seg) || is_in_arena(seg)) &&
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

/* Each ends where its slot does. */
static void
forge_slots(struct input *input, struct shm_writer *writer)
{
	uint8_t *payload = blank_payload(writer);
	uint32_t length = 0;

	for (unsigned int count = input_choice(input, 8); count > 0; count--) {
		struct shm_extent extent = {SHM_WORD_SLOTS - 1 - input_choice(input, 8)};

		extent.length = input_number(input, 2) % (MAX_LENGTH + 1);
		extent.offset = SHM_SLOT_SIZE - extent.length + input_error(input);
		extent.slot += input_error(input);
		peer_write(payload + length, &extent, sizeof(extent));
		length += sizeof(extent);
	}
	forge(writer, SHM_RECORD_SLOTS, length + input_error(input));
}

/* What a peer that receives in place says of the victim's arena. */
static void
forge_returns(struct input *input, struct shm_ring *ring)
{
	ring->in_place = input_number(input, 1) + input_error(input);
	ring->slots_taken += input_number(input, 1);
	ring->returned[0] = input_number(input, 4);
}

static void
forge_answer(struct input *input, struct shm_writer *writer)
{
	const struct shm_requester *r = &world.victim.path->requester;
	uint32_t left = r->reads[r->oldest % SHM_MAX_READS].length;

	blank_payload(writer);
	forge(writer, SHM_RECORD_DATA, RTE_MIN(left, writer->max_payload) + input_error(input));
}

static struct shm_writer *
writer_of(struct shm_path *p, enum shm_stream stream)
{
	return (struct shm_writer *[]){&p->out, &p->requester.requests,
				       &p->responder.responses}[stream];
}

static struct shm_reader *
reader_of(struct shm_path *p, enum shm_stream stream)
{
	return (struct shm_reader *[]){&p->in, &p->responder.requests,
				       &p->requester.responses}[stream];
}

/* As if it had consumed everything, or nothing for a lap. */
static void
forge_tail(struct input *input, enum shm_stream stream)
{
	struct shm_path *p = world.victim.path;
	const struct shm_writer *writer = writer_of(p, stream);
	uint32_t count = stream == SHM_MESSAGES ? p->base.sent - p->tx.first
						: p->requester.stored + p->requester.outstanding;
	uint32_t tail = writer->head - input_choice(input, 2) * (writer->mask + 1);

	tail += input_error(input);
	count += input_error(input);
	writer->ring->tail = (uint64_t)count << 32 | tail;
}

static void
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
		DEEDS
	};
	unsigned int choice = input_choice(input, 2 * SHM_STREAMS * DEEDS);
	enum shm_stream stream = choice / DEEDS % SHM_STREAMS;
	bool outward = choice / DEEDS / SHM_STREAMS;
	struct shm_path *p = world.victim.path, *peer = world.victim.peer;
	const struct shm_reader *reader = reader_of(p, stream);
	const struct shm_writer *writer = writer_of(p, stream);
	struct shm_writer *forger = writer_of(peer, stream);
	struct shm_ring *ring = outward ? writer->ring : reader->ring;
	uint64_t value;

	switch (choice % DEEDS) {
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
		DEEDS
	};
	static int (*const calls[])(struct rdmsg_worker *, rdmsg_conn_t) = {
		rdmsg_pause, rdmsg_unpause, rdmsg_finish, rdmsg_abort};
	unsigned int choice = input_choice(input, BURST * DEEDS), index = choice / DEEDS;

	switch (choice % DEEDS) {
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

/* Each end has offered one share. The victim's covers all memory, so any message may be lent. */
static void
shares_open(struct shm_path *p)
{
	static const struct shm_share everything = {.serial = 1, .length = UINT64_MAX};

	shm_dev_of(world.engine->dev)->shares_used = 1;
	p->lend.offers[p->lend.offer_count++] =
		(struct shm_offer){&everything, everything.serial, 0, everything.length};
	world.lent = block_make(REGION_LENGTH, PUBLIC, false);
	world.peer_share = (struct shm_peer_share){world.lent.bytes, REGION_LENGTH};
	p->link->peer_shares[0] = &world.peer_share;
}

static void
arenas_open(const struct end *end)
{
	shm_link_send_errand(end->peer->link, SHM_ERRAND_ARENA);
	for (int polls = 0; end->path->slots.arena == NULL; polls++) {
		CHECK(polls < PATIENCE);
		rte_pktmbuf_free(
			rdmsg_tx_alloc(world.worker, end->conn, tx_pool, SHM_MIN_IN_PLACE));
		rdmsg_control_step(world.engine);
	}
	CHECK(end->path->link->peer_arena != NULL);
}

/* What follows a ring's slack, up to the next ring, is nobody's. */
static size_t
ring_used(uint32_t ring_size)
{
	return sizeof(struct shm_ring) + ring_size + shm_record_limit(ring_size);
}

static void
rings_move(struct shm_path *p)
{
	for (enum shm_stream stream = 0; stream < SHM_STREAMS; stream++) {
		writer_of(p, stream)->ring =
			shm_ring_at(world.rings, p->link->ring_size, p->link->side, stream);
		reader_of(p, stream)->ring = shm_ring_at(world.rings, p->link->ring_size,
							 shm_link_peer_side(p->link), stream);
	}
}

/* Moves the victim's rings to the heap, since ASan knows no bounds of a mapping. */
static void
rings_open(void)
{
	const struct shm_link *link = world.victim.path->link;
	size_t size = shm_rings_size(link->ring_size), used = ring_used(link->ring_size);
	size_t footprint = shm_ring_footprint(link->ring_size);

	world.rings = rdmsg_calloc_apart(1, size);
	CHECK(world.rings != NULL);
	for (size_t at = 0; at < size; at += footprint) {
		memcpy(world.rings + at, (uint8_t *)link->rings + at, SHM_PAGE);
		ASAN_POISON_MEMORY_REGION(world.rings + at + used, footprint - used);
	}
	rings_move(world.victim.path);
	rings_move(world.victim.peer);
}

static void
rings_close(uint32_t ring_size)
{
	size_t used = ring_used(ring_size), footprint = shm_ring_footprint(ring_size);

	ASAN_UNPOISON_MEMORY_REGION(world.rings, shm_rings_size(ring_size));
	for (size_t at = 0; at < shm_rings_size(ring_size); at += footprint)
		CHECK(is_all(world.rings + at + used, footprint - used, 0));
	free(world.rings);
}

static struct rdmsg_worker *
worker_open(struct rte_mempool *pool)
{
	const struct rdmsg_worker_conf conf = {sizeof(conf), .rx_pool = pool};
	struct rdmsg_worker *w = rdmsg_worker_create(world.engine, &conf);

	CHECK(w != NULL);
	return w;
}

static void
world_open(struct input *input)
{
	unsigned int choice = input_choice(input, 4);
	struct rdmsg_listener *listener;
	char spec[160];

	snprintf(spec, sizeof(spec),
		 "shm,max_conns=2,max_regions=8,max_message=%u,rx_budget=8,window=8,tx_cap=16,"
		 "arena=1M,timeout=3600s,ring=%s,resume=%s",
		 MAX_LENGTH, choice & 1 ? "64k" : "4k", choice & 2 ? "on" : "off");
	memset(&world, 0, sizeof(world));
	test_clock_reset();
	world.engine = rdmsg_open_env(spec, &test_clock_env);
	CHECK(world.engine != NULL);
	world.worker = worker_open(rx_pool);
	world.peer_worker = worker_open(tx_pool);
	/* Other fuzzers may be running, with the same random numbers. */
	snprintf(spec, sizeof(spec), "fuzz-%d:0", getpid());
	CHECK(rdmsg_listen(world.worker, spec, &listener) == 0);
	world.address = rdmsg_listener_address(listener);
	end_open(&world.victim);
	end_open(&world.bystander);
	arenas_open(&world.victim);
	rings_open();
	shares_open(world.victim.path);
	for (unsigned int i = 0; i < RTE_DIM(world.regions); i++)
		target_open(&world.regions[i], region_access[i]);
	for (unsigned int reads = 0; reads <= 1; reads++) {
		world.local[reads] = block_make(MAX_LENGTH, PUBLIC, reads);
		CHECK(rdmsg_mem_register(world.engine, world.local[reads].bytes, MAX_LENGTH, 0,
					 &world.mems[reads]) == 0);
	}
	CHECK(rdmsg_mem_export(world.mems[1], world.local[1].bytes, MAX_LENGTH,
			       RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE, &world.key) == 0);
}

/* The bystander's peer rings no bell, as if the other had wiped it. */
static void
world_settle(void)
{
	struct shm_writer *writer = &world.bystander.peer->out;

	leave_mbufs(RX_MBUFS);
	*shm_writer_payload(writer) = PUBLIC;
	shm_writer_commit(writer, SHM_RECORD_MESSAGE, 1);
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

static void
world_close(void)
{
	uint32_t ring_size = world.victim.peer->link->ring_size;

	rdmsg_worker_destroy(world.worker);
	rdmsg_worker_destroy(world.peer_worker);
	rings_close(ring_size);
	rte_pktmbuf_free(world.held);
	CHECK(rte_mempool_full(rx_pool) && rte_mempool_full(tx_pool));
	block_free(&world.lent);
	for (unsigned int i = 0; i < RTE_DIM(world.regions); i++)
		target_close(&world.regions[i]);
	for (unsigned int i = 0; i < RTE_DIM(world.mems); i++) {
		CHECK(rdmsg_mem_deregister(world.mems[i]) == 0);
		block_free(&world.local[i]);
	}
	CHECK(rdmsg_close(world.engine) == 0);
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
