/* SPDX-License-Identifier: BSD-3-Clause */
/* One process of the soak: paced and verified traffic, and measurements of itself. */
#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

#include "kit/node.h"
#include "kit/test.h"
#include "soak.h"

#define NAP_US 2000
#define TURN_NS (10 * RDMSG_MILLISECOND)
#define STALL_NS (SOAK_TIMEOUT_MS * RDMSG_MILLISECOND / 2)
#define EXCUSE_NS (4 * STALL_NS) /* time for a stall to end a connection, and for that to show */
#define SAMPLE_TURNS 50
#define RESTING_TURNS 10 /* for the control thread to let go of what has closed */
#define MAX_DIALLED 4
#define MAX_MESSAGE (256 << 10)

static struct board *board;
static struct member *self;
static unsigned int own_index;
static struct test_node *node;
static struct test_link *lifeline; /* a lasting client's connection to the server */

static uint32_t
below(uint32_t limit)
{
	return test_random(&node->source.random) % limit;
}

static const char *
address_of(unsigned int index)
{
	static char address[RDMSG_ADDRESS_MAX];

	snprintf(address, sizeof(address), "soak-%d-%u", board->supervisor, index);
	return address;
}

/* Adds up the numbers that follow a prefix in a file, or with none counts its lines. */
static uint64_t
read_proc(const char *path, const char *prefix)
{
	FILE *file = fopen(path, "re");
	uint64_t total = 0;
	char line[512];

	assert_non_null(file);
	while (fgets(line, sizeof(line), file) != NULL) {
		if (prefix == NULL)
			total += strchr(line, '\n') != NULL;
		else if (strncmp(line, prefix, strlen(prefix)) == 0)
			total += strtoull(line + strlen(prefix), NULL, 10);
	}
	fclose(file);
	return total;
}

static void
sample(void)
{
	const struct mallinfo2 heap = mallinfo2();
	const uint64_t figures[FIGURES] = {
		/* Pages of code come and go as the kernel pleases. */
		[FIGURE_RSS] = read_proc("/proc/self/status", "RssAnon:") +
			       read_proc("/proc/self/status", "RssShmem:"),
		[FIGURE_HEAP] = (heap.uordblks + heap.hblkhd) / 1024,
		[FIGURE_MAPPINGS] = read_proc("/proc/self/maps", NULL),
		[FIGURE_DESCRIPTORS] = test_open_descriptors(),
		[FIGURE_MBUFS] = rte_mempool_in_use_count(node->rx_pool) +
				 rte_mempool_in_use_count(node->source.pool) +
				 rte_mempool_in_use_count(node->source.stray_pool) -
				 test_node_counter(node, "rx_posted"),
	};

	for (int i = 0; i < FIGURES; i++) {
		self->figures[i] = figures[i];
		if (figures[i] > self->peaks[i])
			self->peaks[i] = figures[i];
	}
}

static void
note_poll(uint64_t now_ns)
{
	if (now_ns - self->polled_ns >= STALL_NS)
		self->stalled_ns = now_ns;
	self->polled_ns = now_ns;
}

/* A stall that still lasts has not been noted yet. */
static bool
stalled_lately(const struct member *member)
{
	uint64_t now_ns = test_now_ns();

	return member->polled_ns + STALL_NS <= now_ns || member->stalled_ns + EXCUSE_NS > now_ns;
}

/* Only a machine that has just stalled one of the two ends excuses it. */
static void
lose_lifeline(void)
{
	if (lifeline->connected.type != 0 && !board->quit && !stalled_lately(self) &&
	    !stalled_lately(&board->members[SERVER]))
		fail_msg("Client %u lost its connection to the server: %s", own_index,
			 rdmsg_reason_text(lifeline->closed.closed.reason));
	lifeline = NULL;
}

/* A node keeps its closed links, which would be a leak here. */
static void
forget_closed(void)
{
	struct test_link *link, *next;

	for (link = TAILQ_FIRST(&node->links); link != NULL; link = next) {
		uint32_t reason = link->closed.closed.reason;

		next = TAILQ_NEXT(link, in_all);
		if (link->closed.type == 0)
			continue;
		if (link == lifeline)
			lose_lifeline();
		if (own_index < LASTING) {
			board->messages += link->received;
			board->bytes += link->received_bytes;
			board->finished += reason == RDMSG_REASON_FINISHED;
			board->disconnected += reason == RDMSG_REASON_DISCONNECTED;
			board->timed_out += reason == RDMSG_REASON_TIMEOUT;
		}
		TAILQ_REMOVE(&node->links, link, in_all);
		node->link_count--;
		free(link);
	}
}

static void
drive(struct test_link *link, bool resting)
{
	static const struct test_traffic batches[] = {
		{.count = 64, .max_length = 64},
		{.count = 8, .max_length = 5000},
		{.count = 1, .max_length = MAX_MESSAGE},
	};
	bool transient = link->dialled && link != lifeline;

	if (link->connected.type == 0 || link->finishing || link->aborted)
		return;
	if (link->finished.type != 0 || (transient && (resting || below(200) == 0))) {
		link->traffic.then_finish = true;
	} else if (transient && below(1000) == 0) {
		test_link_abort(link);
	} else if (!resting && link->traffic.count == 0 && below(8) == 0) {
		link->traffic = batches[below(RTE_DIM(batches))];
		link->traffic.shape = below(2) ? TEST_SHAPE_PLAIN : TEST_SHAPE_RANDOM;
	}
}

static void
take_turn(bool resting)
{
	unsigned int dialled = 0, connected = 0;
	struct test_link *link;

	forget_closed();
	TAILQ_FOREACH(link, &node->open_links, in_open) {
		dialled += link->dialled;
		connected += link->connected.type != 0;
		drive(link, resting);
	}
	self->connections = connected;
	if (own_index != SERVER && own_index < LASTING && lifeline == NULL) {
		lifeline = test_link_dial(node, address_of(SERVER), (struct rdmsg_conn_params){0});
	} else if (own_index != SERVER && !resting && dialled < MAX_DIALLED && below(4) == 0) {
		unsigned int other = (own_index + 1 + below(MEMBERS - 1)) % MEMBERS;

		test_link_dial(node, address_of(below(3) == 0 ? SERVER : other),
			       (struct rdmsg_conn_params){0});
	}
}

static bool
is_at_rest(void)
{
	unsigned int lifelines = own_index == SERVER ? LASTING - 1 : own_index < LASTING;

	return self->connections == lifelines && test_node_counter(node, "conns") == lifelines &&
	       rdmsg_tx_in_flight(node->engine) == 0;
}

/* So that a buffer's first use does not look like growth. */
static void
touch(struct rte_mempool *pool __rte_unused, void *arg __rte_unused, void *object,
      unsigned int index __rte_unused)
{
	const struct rte_mbuf *mbuf = object;

	memset(mbuf->buf_addr, 0, mbuf->buf_len);
}

static void
start(uint64_t seed)
{
	const char *spec = test_format(
		"shm,ring=32k,max_conns=64,max_message=%u,window=64,rx_budget=256,tx_cap=64,"
		"send_budget=128,timeout=%ums",
		MAX_MESSAGE, SOAK_TIMEOUT_MS);

	test_eal_init(64);
	node = test_node_open(&(struct test_node_conf){.spec = spec, .seed = seed});
	rte_mempool_obj_iter(node->rx_pool, touch, NULL);
	rte_mempool_obj_iter(node->source.pool, touch, NULL);
	rte_mempool_obj_iter(node->source.stray_pool, touch, NULL);
	if (rdmsg_listen(node->worker, address_of(own_index), NULL) != 0)
		fail_msg("%s", rdmsg_last_error());
}

static void
audit(void)
{
	static const char *const zeros[] = {"protocol_errors", "stale_completions",
					    "bad_completions", "quarantined", "drain_timeouts"};

	while (!test_node_is_quiet(node)) {
		test_node_wind_down(node);
		if (!test_node_step(node))
			usleep(NAP_US);
	}
	forget_closed();
	for (size_t i = 0; i < RTE_DIM(zeros); i++)
		if (test_node_counter(node, zeros[i]) != 0)
			fail_msg("The counter %s of member %u is not 0", zeros[i], own_index);
	test_node_destroy_worker(node);
	test_nodes_close(&node, 1);
}

void
member_run(struct board *shared, unsigned int index, uint64_t seed)
{
	unsigned int turns = 0, resting_turns = 0;
	uint64_t turn_ns = 0;

	board = shared;
	self = &board->members[index];
	own_index = index;
	start(seed);
	for (self->polled_ns = test_now_ns(); !board->quit;) {
		uint64_t now_ns = test_now_ns();
		unsigned int rest = board->rest;

		note_poll(now_ns);
		if (!test_node_step(node))
			usleep(NAP_US);
		if (now_ns - turn_ns < TURN_NS)
			continue;
		turn_ns = now_ns;
		take_turn(rest != 0);
		resting_turns = rest != 0 && is_at_rest() ? resting_turns + 1 : 0;
		if (resting_turns == RESTING_TURNS) {
			sample();
			self->rested = rest;
			resting_turns = 0;
		} else if (rest == 0 && index < LASTING && ++turns % SAMPLE_TURNS == 0) {
			sample();
		}
	}
	audit();
}
