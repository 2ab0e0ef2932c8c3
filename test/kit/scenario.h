/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What cases are written in, on a real clock or a simulated one: they register themselves, add
 * nodes that one thread steps, and wait for conditions. A fixture supplies the last section.
 */
#ifndef TEST_KIT_SCENARIO_H
#define TEST_KIT_SCENARIO_H

#include "kit/cases.h"
#include "kit/node.h"

#define SCENARIO_MAX_NODES 1024

/* The nodes of the running case, in the order added. */
extern struct test_node *scenario_nodes[SCENARIO_MAX_NODES];
extern unsigned int scenario_node_count;

/* Opens a node and lists it. */
struct test_node *scenario_open_node(const struct test_node_conf *conf);

/* Winds every node down, and returns whether all are quiet. Requests may still be on their way. */
bool scenario_wind_down(void);

/* Prints every node's counters and open links. */
void scenario_print(void);

struct test_link *dial(struct test_node *node, const char *address);

/* The other end of a link, or NULL if no node has had its request. */
struct test_link *find_peer(const struct test_link *link);

/* Waits until a dial's request has reached some node, and returns that end. */
struct test_link *await_request(const struct test_link *dialled);

/* Both ends of a connection: `a` dialled. */
struct pair {
	struct test_link *a, *b;
};

struct pair connect_to(struct test_node *node, const char *address);

/* Adds two nodes with these keys, and connects them. */
struct pair connect_new_nodes(const char *keys);

/* The same, with other keys at each end. */
struct pair connect_nodes(const char *client_keys, const char *server_keys);

/* Makes another connection, from the same node to the same address. */
struct pair redial(struct pair pair);

/* Makes so many connections from one new node to another. Both get the keys. */
void connect_many(struct pair *pairs, unsigned int count, const char *keys);

/* Gives a link messages to send, in chains of random shape. */
void queue_messages(struct test_link *link, uint64_t count, uint32_t min_length,
		    uint32_t max_length);

/* Gives a link messages of one length, in registered memory. */
void queue_plain(struct test_link *link, uint64_t count, uint32_t length);

/* Sends one burst, all of which must be taken. */
void send_at_once(struct test_link *link, uint16_t count, uint32_t length, enum test_shape shape);

/* Whether the link has sent all that it was given, and its peer has taken it. */
bool all_taken(const struct test_link *link, const struct test_link *peer);

/* Sends some messages each way, and waits for them. */
void exchange(struct pair pair);

/* Half-closes both ends once they have sent everything, and expects a clean close. */
void finish_both(struct pair pair);

void await_closed(const struct test_link *link, enum rdmsg_reason reason);

void assert_open(const struct test_link *link);

struct rdmsg_conn_info query(const struct test_link *link);

/* Has the application hold all of a pool but this many mbufs, as part of the node's hoard. */
void hoard_pool(struct test_node *node, struct rte_mempool *pool, unsigned int left);

/* Both must succeed. */
struct rdmsg_mem *register_memory(const struct test_node *node, void *bytes, size_t length);
struct rdmsg_key export_memory(struct rdmsg_mem *mem, void *bytes, size_t length,
			       unsigned int access);

/* Steps every node until the condition holds, or fails at a distant deadline. */
#define await(condition) \
	for (uint64_t since_ = scenario_now_ns(); !(condition);) \
	step_or_fail(since_, #condition, __FILE__, __LINE__)

void run_for_ms(unsigned int milliseconds);

/* From the fixture. */

/* Adds a node to the case. The configuration's `spec` holds only keys, or is NULL. */
#define add_node(...) add_configured_node((struct test_node_conf){__VA_ARGS__})
struct test_node *add_configured_node(struct test_node_conf conf);

/* Listens on a fresh address, and returns what to dial. */
const char *listen_on(struct test_node *node);

uint64_t scenario_now_ns(void);
void step_or_fail(uint64_t since_ns, const char *condition, const char *file, int line);

#endif
