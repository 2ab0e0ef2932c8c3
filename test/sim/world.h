/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A world: real engines on the driver `sim`, in one thread, on virtual time, from one seed. Cases
 * are written as kit/scenario.h says, with CASE, add_node, listen_on, connect_to, await and the
 * rest. await() gives up after two virtual minutes. Each case gets a new world, then the audit.
 *
 * add_node(.spec = "keys") opens "sim,sim_host=N," WORLD_SMALL ",keys" on a new host, so timeouts
 * are the product's own. Its pools trap a second free, and are exactly as large as asked. Keys
 * that start with "sim," get no WORLD_SMALL. Nor do those that start with "roce,", which put the
 * real driver of that name on the Ethernet of kit/ethernet/ether.h. Those that start with "shm,"
 * give that driver, with real sockets and shared memory, which no fault of the network touches.
 * Nor does any touch "tcp,", whose sockets are those of kit/sockets.h. Keys with a plus sign are
 * the whole device string: see machine.h.
 */
#ifndef TEST_SIM_WORLD_H
#define TEST_SIM_WORLD_H

#include "kit/device/net.h"
#include "kit/ethernet/ether.h"
#include "kit/raw.h"
#include "kit/scenario.h"

#define WORLD_SMALL "max_conns=8,max_message=64k,window=32,rx_budget=64,send_budget=64"

/* Time */

uint64_t ms_since(uint64_t start_ns);

/*
 * Runs the network, then each engine's control step, each node and each raw peer once. The clock
 * moves a microsecond or so while there is work, and otherwise jumps to the network's next event,
 * but by no more than the stride.
 */
void world_step(void);

/* A millisecond by default. A longer one makes long waits among many nodes cheaper. */
void world_set_stride(uint64_t stride_ns);

/* Moves the clock while no node runs, though the devices do. */
void world_skip(uint64_t span_ns);

/* Calls this after every step, until the audit starts. NULL ends that. */
void world_watch(void (*watcher)(void *arg), void *arg);

/* Makes the next few random numbers end in 24 bits that are nearly all ones, as a PSN about to
 * wrap. */
void world_favour_wraps(unsigned int draws);

/* Hosts. A node's is node->host. Nodes that were added with .sibling share engine and host. */

/* The whole process stops, its control thread too. node->frozen stops one worker alone. */
void world_freeze(struct test_node *node, bool frozen);

enum world_crash {
	WORLD_KILLED, /* the kernel disconnects, and refuses later dials */
	WORLD_POWER_CUT, /* nobody is told anything */
};

/*
 * Closes the node's engine, whatever it is doing. Its links stay, and get no more events. To
 * restart it, add_node(.host = node->host).
 */
void world_crash(struct test_node *node, enum world_crash how);

/* Destroys one worker, whatever it is doing. The audit still covers its counters. */
void world_destroy_worker(struct test_node *node);

/* What to dial for a service on shm. No other process has this name. */
void world_shm_name(unsigned int host, uint16_t service, char text[RDMSG_ADDRESS_SIZE]);

/* Listens on every address of the host. Returns what to dial for the port, good until the audit. */
const char *world_listen(struct test_node *node, uint16_t service, unsigned int port);

/* For a test that opens an engine or a device itself: the clock, and a string for a new host. */
const struct rdmsg_env *world_env(void);
unsigned int world_new_host(void);
const char *world_spec(const char *keys); /* good until called again */

/* A raw peer on a new host. Takes keys of the driver `sim`, or NULL. */
struct raw_peer *raw_open(const char *keys);
const char *raw_listen(struct raw_peer *peer); /* returns what to dial */

/* The log. Lines are kept and not printed, unless RDMSG_TEST_VERBOSE is set. */

unsigned int world_log_count(const char *part); /* of the lines that have this; "" counts all */
const char *world_log_line(const char *part); /* the first such; fails if there is none */
int world_log_level(const char *part); /* of that line */
const char *world_log_last(void); /* or "" */
void world_log_clear(void);
void world_log_start(bool print); /* once, after EAL has started */

/* Heals the network, drops its filter, thaws every node and calms every fault driver. */
void world_calm(void);

/*
 * The audit calms the world, winds down every node, and waits for quiet. Then every
 * link must have closed once with truthful counts, every pool be full, the in-flight counters zero,
 * and no QP, key, id or descriptor left. These must be zero too, unless the case allows them:
 *
 *   counters   stale_completions bad_completions quarantined unexpected_flushes post_errors
 *              drain_timeouts protocol_errors
 *   sim_stats  stale_cqes cq_overruns key_errors leftovers
 *   others     worker_failed, fault_traps
 */
void world_allow(const char *names); /* separated by spaces */
void world_allow_on(unsigned int host, const char *counters); /* of that host alone */

/* The parts of a step, for a caller with a schedule of its own. */
bool world_step_control(const struct test_node *node); /* nothing, unless it owns the engine */
void world_step_clock(bool busy);

/* The engine's device if the fault driver wraps it, or else NULL. */
struct rdmsg_dev *world_fault_device(const struct test_node *node);

/* For a case that loops over many worlds: world_audit(), then world_begin(). */
void world_begin(uint64_t seed);
void world_audit(void);

#endif
