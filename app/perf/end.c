/* SPDX-License-Identifier: BSD-3-Clause */
/* One worker's side of a trial: its set-up, links and notes, and what the hot paths leave out. */
#include <errno.h>
#include <string.h>

#include "common/outage.h"
#include "perf/end.h"
#include "util/apart.h"

/* Past this many, connections wait for each other's mbufs, and the pool stops growing. */
#define MAX_FULL_SENDERS 16
/* Mbufs are allocated in bulk, however short the bursts. */
#define MIN_STOCK 32
#define CACHE_BYTES (1 << 20)
/* Shorter messages are ordinary anyway, and faster to allocate in bulk. */
#define LEAST_IN_PLACE 4096
/* What is written before any of it is sent. More would leave the cache, and the peer idle. */
#define BURST_BYTES (64u << 10)

static uint32_t
segments(const struct trial *trial, uint32_t size)
{
	return size == 0 ? 1 : (size - 1) / trial_segment(trial) + 1;
}

/* A message that outgrows the cache lands in cold mbufs. */
static uint32_t
cache_size(const struct trial *trial)
{
	uint32_t usual = RTE_MIN(CACHE_BYTES / trial->data_room, 256U);
	uint32_t message =
		RTE_MIN(segments(trial, trial->size), (uint32_t)RTE_MEMPOOL_CACHE_MAX_SIZE);

	return RTE_MAX(usual, message);
}

static int
create_worker(struct end *end, uint16_t id, struct app_worker *worker)
{
	const struct trial *trial = end->run->trial;
	uint32_t tx_cap = app_engine_option(end->run->engine, "tx_cap", RDMSG_OPTION_NUMBER);
	uint32_t tx_segments = segments(trial, end->tx_size);
	uint32_t mean_size = end->mixed ? (uint32_t)trial_mean_size(trial) : end->tx_size;
	struct app_worker_plan plan = {
		.id = id,
		.workers = run_end_total(end->run),
		.data_room = trial->data_room,
		.cache_size = cache_size(trial),
		.tx_conns = RTE_MIN(end->link_count - 1, (unsigned int)MAX_FULL_SENDERS),
		.tx_max_message = RTE_MAX(end->tx_size, 1U),
		.rx_held = RX_BURST + MAX_NOTES,
		.shared = run_shares(end->run, end->tx_size),
	};

	/* A connection never takes more at once than its cap, so a longer stock would lie idle. */
	end->chains = tx_segments > 1;
	end->burst = end->chains ? RTE_MIN(trial->burst, tx_cap / tx_segments + 1) : trial->burst;
	end->burst = RTE_MIN(end->burst, 1 + (BURST_BYTES - 1) / RTE_MAX(mean_size, 1U));
	end->stock_capacity =
		end->chains ? end->burst : RTE_MAX(end->burst, (unsigned int)MIN_STOCK);
	plan.tx_held = end->stock_capacity * tx_segments;
	if (trial->background_stream > 0)
		plan.tx_held += 2 * segments(trial, trial->background_stream) + tx_cap;
	if (trial_has_bulk_calls(trial)) {
		plan.tx_max_message = RTE_MAX(plan.tx_max_message, CALL_FRAME_BYTES);
		plan.tx_held += 2 * segments(trial, CALL_FRAME_BYTES) + tx_cap;
	}
	return app_worker_create(end->run->engine, &plan, worker);
}

/* So that no page is faulted in on the clock, whichever memory the pool is in. */
static void
touch_buffer(__rte_unused struct rte_mempool *pool, __rte_unused void *arg, void *object,
	     __rte_unused unsigned int index)
{
	const struct rte_mbuf *mbuf = object;
	volatile char *bytes = mbuf->buf_addr;

	for (unsigned int at = 0; at < mbuf->buf_len; at += RTE_PGSIZE_4K)
		bytes[at] |= 0;
	bytes[mbuf->buf_len - 1] |= 0;
}

static struct link_queue *
spares_like(struct end *end, const struct link *link)
{
	return end_is_background(end, link) ? &end->spare_background : &end->spare;
}

int
end_open(struct end *end, uint16_t worker_id, unsigned int data_links, struct app_worker *worker)
{
	const struct trial *trial = end->run->trial;
	int rc;

	end->payload = trial->payload;
	end->needs_classify =
		trial->payload == PAYLOAD_VERIFIED || trial->background_stream > 0 || trial->mixed;
	end->mixed = trial->mixed && end->tx_size > 0;
	end->link_count = 1 + data_links;
	end->link_total = end->link_count + trial_background_links(trial, end->index);
	end->links = rdmsg_calloc_apart(end->link_total, sizeof(*end->links));
	if (end->links == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for the connections: lower --conns.");
	end->recent_link = end->links;
	STAILQ_INIT(&end->ready);
	STAILQ_INIT(&end->readable);
	STAILQ_INIT(&end->spare);
	STAILQ_INIT(&end->spare_background);
	for (unsigned int i = 1; i < end->link_total; i++)
		STAILQ_INSERT_TAIL(spares_like(end, &end->links[i]), &end->links[i], spare_entry);
	rc = create_worker(end, worker_id, worker);
	end->worker = worker->worker;
	end->rx_pool = worker->rx_pool;
	end->tx_pool = worker->tx_pool;
	end->allocs_per_message = ((trial->in_place & IN_PLACE_TX) &&
				   end->tx_size >= LEAST_IN_PLACE && trial->test != TEST_CALL) ||
				  (end->mixed && end->chains);
	end->needs_fill =
		trial->payload != PAYLOAD_UNTOUCHED || end->allocs_per_message || end->mixed;
	if (rc < 0)
		return rc;
	rte_mempool_obj_iter(end->rx_pool, touch_buffer, NULL);
	rte_mempool_obj_iter(end->tx_pool, touch_buffer, NULL);
	end_restock(end);
	return 0;
}

void
end_close(struct end *end)
{
	rte_pktmbuf_free_bulk(end->stock + end->stock_next, end->stock_end - end->stock_next);
	rte_pktmbuf_free_bulk(end->notes, end->note_count);
	rdmsg_rpc_destroy(end->rpc);
	free(end->calls);
	free(end->links);
}

struct link *
end_event_link(struct end *end, const struct rdmsg_event *event)
{
	return event->user != 0 ? &end->links[event->user - 1] : NULL;
}

uint64_t
end_link_user(const struct end *end, const struct link *link)
{
	return link - end->links + 1;
}

void
end_link_opened(struct end *end, struct link *link, rdmsg_conn_t conn)
{
	if (link != end->links)
		STAILQ_REMOVE_HEAD(spares_like(end, link), spare_entry);
	link->conn = conn;
	end->links_open++;
	end->background_open += end_is_background(end, link);
}

void
end_link_connected(struct end *end, struct link *link)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};
	uint32_t longest = trial_longest_message(end->run->trial);

	link->connected = true;
	longest = RTE_MAX(longest, sizeof(struct note));
	if (rdmsg_conn_query(end->worker, link->conn, &info) == 0 && longest > info.max_message) {
		rdmsg_error_set(EMSGSIZE,
				"A message of %u bytes is over the connection's limit of %u: raise "
				"max_message in --dev at both ends, or lower --size.",
				longest, info.max_message);
		run_fail(end->run);
	}
}

void
end_link_closed(struct end *end, struct link *link)
{
	if (link->waiting && !link->blocked)
		STAILQ_REMOVE(&end->ready, link, link, ready_entry);
	if (end->run->trial->test == TEST_READ && link->started < link->slots_ready)
		STAILQ_REMOVE(&end->readable, link, link, readable_entry);
	*link = (struct link){.start_cycles = link->start_cycles};
	if (link != end->links)
		STAILQ_INSERT_TAIL(spares_like(end, link), link, spare_entry);
	end->links_open--;
	end->background_open -= end_is_background(end, link);
}

void
end_fail_closed(struct end *end, const struct link *link, const struct rdmsg_event *event)
{
	app_fail_closed(event, end->run->address, link->connected);
	run_fail(end->run);
}

void
end_fail_protocol(struct end *end)
{
	rdmsg_error_set(EPROTO, "The peer sent what rdmsg-perf does not expect: run the same "
				"release at both ends.");
	run_fail(end->run);
}

/* No event follows a burst that was refused for the message's own sake. */
void
end_check_refusal(struct end *end, uint32_t size)
{
	if (rte_errno == EINVAL || rte_errno == EMSGSIZE) {
		rdmsg_error_set(rte_errno, "A message of %u bytes was refused (%s): lower --size.",
				size, rte_strerror(rte_errno));
		run_fail(end->run);
	}
}

/* The first measured connection stands for all, or else the one that stays and is plain. */
static bool
shows_path(const struct end *end, const struct link *link)
{
	enum test test = end->run->trial->test;

	return end == end->run->ends[0] &&
	       link == &end->links[test != TEST_CHURN && test != TEST_CALL];
}

void
end_dispatch(struct end *end, const struct rdmsg_event *events, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct link *link = end_event_link(end, &events[i]);

		if (events[i].type == RDMSG_EVENT_WORKER_FAILED) {
			app_fail_closed(&events[i], end->run->address, false);
			run_fail(end->run);
		} else if (events[i].type != RDMSG_EVENT_WRITABLE) {
			app_outage_note(&events[i]);
			if (shows_path(end, link))
				app_note_path(end->worker, &events[i], &end->run->session->path);
			end->ops.on_event(end, &events[i]);
		} else if (link != NULL && link->blocked) {
			link->blocked = false;
			link->waiting = false;
			end_add_due(end, link, 0);
		}
	}
}

/* Makes a note little-endian, or the reverse. */
static void
convert_note(struct note *note)
{
	note->type = rte_cpu_to_le_64(note->type);
	for (int i = 0; i < FIGURE_COUNT; i++)
		note->figures[i] = rte_cpu_to_le_64(note->figures[i]);
}

/* A note is made in the receive pool, since the measured messages can empty the other. */
void
end_send_note(struct end *end, const struct note *note)
{
	struct note wire = *note;
	struct rte_mbuf *message = NULL;

	convert_note(&wire);
	if (end->note_count < MAX_NOTES)
		message = payload_from_bytes(end->rx_pool, &wire, sizeof(wire));
	if (message == NULL) {
		end_fail_protocol(end);
		return;
	}
	end->notes[end->note_count++] = message;
	end_flush_notes(end);
}

void
end_flush_notes(struct end *end)
{
	unsigned int sent;

	if (end->note_count == 0)
		return;
	sent = rdmsg_tx_burst(end->worker, end->links[0].conn, end->notes, end->note_count);
	end->note_count -= sent;
	memmove(end->notes, end->notes + sent, end->note_count * sizeof(struct rte_mbuf *));
}

static void
take_note(struct end *end, struct rte_mbuf *message)
{
	struct note note;

	if (message->pkt_len == sizeof(note) && payload_to_bytes(message, &note, sizeof(note))) {
		convert_note(&note);
		end->ops.on_note(end, &note);
	} else {
		end_fail_protocol(end);
	}
	rte_pktmbuf_free(message);
}

static __rte_always_inline bool
is_intact(const struct end *end, struct link *link, const struct rte_mbuf *message, uint32_t size,
	  bool mixed)
{
	uint64_t key = link_payload_key(link, link->checked++);

	return message->pkt_len == (mixed ? job_mixed_size(size, key) : size) &&
	       payload_matches(end->payload, message, key);
}

unsigned int
end_classify(struct end *end, struct rte_mbuf **messages, unsigned int count)
{
	bool mixed = end->run->trial->mixed && end->rx_size > 0;
	unsigned int kept = 0;

	for (unsigned int i = 0; i < count; i++) {
		struct link *link = end_message_link(end, messages[i]);

		if (link == end->links) {
			take_note(end, messages[i]);
		} else if (end_is_background(end, link)) {
			end->errors += !is_intact(end, link, messages[i],
						  end->run->trial->background_stream, false);
			end->background_received++;
			rte_pktmbuf_free(messages[i]);
		} else {
			end->errors += !is_intact(end, link, messages[i], end->rx_size, mixed);
			messages[kept++] = messages[i];
		}
	}
	return kept;
}

static unsigned int
alloc_messages(const struct end *end, struct rte_mbuf **messages, unsigned int count)
{
	uint32_t size = end->tx_size;

	if (end->chains) {
		for (unsigned int i = 0; i < count; i++) {
			messages[i] = payload_alloc(end->tx_pool, size);
			if (messages[i] == NULL)
				return i;
		}
		return count;
	}
	if (rte_pktmbuf_alloc_bulk(end->tx_pool, messages, count) < 0)
		return 0;
	for (unsigned int i = 0; i < count; i++) {
		messages[i]->pkt_len = size;
		messages[i]->data_len = size;
	}
	return count;
}

/* With the pool empty the stock stays short, until the engine frees what it has sent. */
void
end_restock(struct end *end)
{
	unsigned int left = end->stock_end - end->stock_next, room = end->stock_capacity - left;

	memmove(end->stock, end->stock + end->stock_next, left * sizeof(struct rte_mbuf *));
	end->stock_next = 0;
	end->stock_end =
		left + (end->allocs_per_message ? 0 : alloc_messages(end, end->stock + left, room));
}

/* Returns false if the pool is too empty, or the connection has gone. */
static bool
alloc_for_link(struct end *end, const struct link *link, uint32_t size)
{
	struct rte_mbuf *message =
		end->run->trial->in_place & IN_PLACE_TX
			? rdmsg_tx_alloc(end->worker, link->conn, end->tx_pool, size)
			: payload_alloc(end->tx_pool, size);

	if (message != NULL)
		end->stock[end->stock_end++] = message;
	return message != NULL;
}

/* Messages that were refused keep their payloads, unless it is another link's turn by then. */
unsigned int
end_fill_stock(struct end *end, const struct link *link, unsigned int count)
{
	struct rte_mbuf **messages = end->stock + end->stock_next;
	uint64_t key = link_payload_key(link, link->sent);
	unsigned int filled = key == end->stock_key ? end->stock_filled : 0;

	if (end->allocs_per_message && filled == 0) {
		rte_pktmbuf_free_bulk(messages, end->stock_end - end->stock_next);
		end->stock_end = end->stock_next;
	}
	for (; filled < count; filled++) {
		uint32_t size =
			end->mixed ? job_mixed_size(end->tx_size, key + filled) : end->tx_size;

		if (end->allocs_per_message && !alloc_for_link(end, link, size))
			break;
		if (end->mixed && !end->allocs_per_message)
			messages[filled]->pkt_len = messages[filled]->data_len = size;
		payload_fill(end->payload, messages[filled], key + filled);
	}
	end->stock_key = key;
	end->stock_filled = filled;
	return RTE_MIN(filled, count);
}
