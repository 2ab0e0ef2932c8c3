/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A node is a worker with its engine and pools, and a small application on top that sends what it
 * is told to, and checks every event and message against the API's rules. A link is what a node
 * knows of one connection. Nodes share nothing, so each may run on a thread of its own, and they
 * never wait or read a clock: the caller steps them.
 */
#ifndef TEST_KIT_NODE_H
#define TEST_KIT_NODE_H

#include <stdbool.h>
#include <sys/queue.h>

#include <rdmsg.h>

#include "kit/message.h"

#define TEST_MAX_BURST 32

/* Messages to send. Their lengths are listed, or else drawn from a range. */
struct test_traffic {
	uint64_t count;
	const uint32_t *lengths;
	uint32_t min_length, max_length;
	enum test_shape shape;
	uint16_t burst; /* messages per call; by default it varies */
	bool then_finish;
};

/* A read or a write that was started. */
struct test_op {
	uint64_t cookie, length;
	uint64_t position; /* how many messages were sent before it */
	uint32_t status; /* once it is done */
};

struct test_link {
	struct test_node *node;
	rdmsg_conn_t conn;
	uint64_t id; /* the same at both ends: a hash of the dial's private data */
	uint64_t tx_key, rx_key; /* of the first message each way */
	bool dialled;
	char address[RDMSG_ADDRESS_MAX]; /* that was dialled */

	/* What this end has done. */
	bool accepted, paused, finishing, aborted;
	struct test_traffic traffic; /* what is left of it */
	uint64_t sent, sent_bytes;
	bool blocked; /* EAGAIN came, and WRITABLE has not */
	struct test_op *ops;
	unsigned int ops_started;
	bool ops_blocked; /* like `blocked` */

	/* What it has seen. The type of an event that has not come is 0. */
	struct rdmsg_event request, connected, finished, closed;
	struct rdmsg_event interrupted, path; /* the latest */
	unsigned int writables, interruptions, resumes, paths, quiets, backs;
	unsigned int ops_done, ops_failed;
	uint64_t received, received_bytes;

	TAILQ_ENTRY(test_link) in_all, in_open;
};

struct test_node_conf {
	const char *spec;
	const struct rdmsg_env *env;
	struct test_node *sibling; /* instead of those two: whose engine to share */
	uint64_t seed; /* must differ between nodes */
	uint16_t worker_id;
	uint16_t data_room; /* of the rx pool */
	uint32_t rx_mbufs; /* by default what the engine says that it needs */
	uint32_t stalled_conns; /* for that default, as in struct rdmsg_pool_plan */
	uint32_t spare_mbufs; /* added to that default */
	uint32_t copy_mbufs; /* a tx_pool of this many; by default none */
	uint32_t source_mbufs; /* in each of the two pools that messages are made from */
	uint16_t source_room; /* the data room of those, and of the tx_pool */
	bool strict_pools; /* see kit/pool.h */
	bool pinned_rx_pool; /* likewise; not with rx_mbufs */
	bool shared_source; /* plain messages come from a shared pool */
	bool tx_in_place; /* plain messages come from rdmsg_tx_alloc() */
	bool rx_in_place;
	unsigned int host; /* in a simulated world; by default a new one */
};

/* A second application on a node's worker, which polls that and passes on what is the node's. */
struct test_app {
	bool (*poll)(struct test_app *app); /* returns whether anything happened */
	void (*wind_down)(struct test_app *app);
	void (*close)(struct test_app *app); /* before the worker is destroyed */
};

struct test_node {
	struct rdmsg *engine; /* NULL once closed */
	bool owns_engine;
	unsigned int host;
	struct rdmsg_worker *worker; /* NULL once destroyed */
	struct rte_mempool *rx_pool, *copy_pool;
	void *pinned_memory;
	struct test_source source;
	struct test_app *app; /* or NULL; with one, the node cannot be deaf */

	/* How it behaves. A test may change these between steps. */
	bool frozen; /* does nothing */
	bool deaf; /* polls, but takes no messages */
	bool hoarding; /* keeps the messages that it takes */
	bool tx_in_place, rx_in_place; /* as in its configuration */
	bool undecided; /* leaves requests unanswered */
	bool device_may_fail; /* the audit lets wrong completions and quarantined mbufs pass */
	uint32_t timeout_ms, quiet_ms; /* of its new connections, unless a dial gives them */
	unsigned int poll_flags;
	unsigned int max_events; /* per poll, up to TEST_MAX_BURST */
	struct test_traffic greeting; /* what each new link starts to send */
	/* If set, called after each event or message of a link has been checked and counted. */
	void (*on_event)(struct test_link *link, const struct rdmsg_event *event);
	void (*on_message)(struct test_link *link);

	TAILQ_HEAD(test_links, test_link) links, open_links;
	unsigned int link_count, open_count;
	struct rdmsg_event failure; /* WORKER_FAILED, if it came */
	struct rte_mbuf **hoard;
	unsigned int hoard_count;
};

struct test_node *test_node_open(const struct test_node_conf *conf);

/* One turn of the application's loop. Returns whether anything happened. */
bool test_node_step(struct test_node *node);

uint64_t test_node_counter(const struct test_node *node, const char *name);

#define assert_counter(node, name, value) assert_int_equal(test_node_counter(node, name), value)

/* Keeps a chain until the hoard is released. */
void test_node_hoard(struct test_node *node, struct rte_mbuf *msg);

/* Frees the hoard, and hoards no more. What was received in place must be unchanged. */
void test_node_release_hoard(struct test_node *node);

/* Destroys the worker, whatever it is doing. Its open links get no closed event. */
void test_node_destroy_worker(struct test_node *node);

/* Once the workers of all nodes that share the engine have been destroyed. */
void test_node_close_engine(struct test_node *node);

/* The audit, in order: wind every node down, step them until all are quiet, then close them. */
void test_node_wind_down(struct test_node *node);
bool test_node_is_quiet(const struct test_node *node);
void test_nodes_close(struct test_node *const *nodes, unsigned int count);

/* Without private data of the caller's own, the dial carries a tag that pairs the two links. */
struct test_link *test_link_dial(struct test_node *node, const char *address,
				 struct rdmsg_conn_params params);
int test_link_accept(struct test_link *link, const void *data, uint16_t length);
void test_link_finish(struct test_link *link);
void test_link_abort(struct test_link *link);
void test_link_pause(struct test_link *link, bool paused);

/* The other end of a link, if it is on this node. */
struct test_link *test_link_find_peer(const struct test_link *link, const struct test_node *node);

/* Holds what a link has sent and been told against what its peer has taken. True at any time. */
void test_link_audit(const struct test_link *link, const struct test_link *peer);

/* Makes the message that is to be sent `ahead` places after the next. NULL if a pool is empty. */
struct rte_mbuf *test_link_make(struct test_link *link, unsigned int ahead, uint32_t length,
				enum test_shape shape);

/* rdmsg_tx_burst(), with the books kept. */
uint16_t test_link_send(struct test_link *link, struct rte_mbuf *const *msgs, uint16_t n);

/* rdmsg_read() and rdmsg_write(), with the books kept. They fill in op.size. */
int test_link_read(struct test_link *link, struct rdmsg_op op);
int test_link_write(struct test_link *link, struct rdmsg_op op);

/* The parts of a step. */
void test_node_take_message(struct test_node *node, struct rte_mbuf *msg);
void test_link_record_event(struct test_node *node, const struct rdmsg_event *event);
/* Returns its key. */
uint64_t test_link_record_message(struct test_node *node, const struct rte_mbuf *msg);
bool test_link_act(struct test_link *link);

#endif
