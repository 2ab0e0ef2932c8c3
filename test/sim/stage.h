/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stage on which each kind of fault is played. The subject is the node under test, and its
 * device is wrapped by the fault driver. A bystander connection carries a message each way every
 * few milliseconds, and fails the case as soon as one of them is late, unless the subject is
 * frozen.
 */
#ifndef TEST_SIM_STAGE_H
#define TEST_SIM_STAGE_H

#include "fault/fault.h"
#include "kit/internals.h"
#include "msg/worker/worker.h"
#include "rc/rc.h"
#include "sim/world.h"

/* Of every node on the stage. They are short because a long wait costs many steps. */
#define TIMEOUT_MS 500
#define CONNECT_TIMEOUT_MS 1000
#define DRAIN_TIMEOUT_MS 200
#define RETRY_MS 100

/* What timers and the waits for an explanation may add to a deadline. */
#define SLACK_MS 100

#define ENDLESS UINT64_MAX

extern struct test_node *subject;
extern const char *subject_address; /* on its first port */
extern struct pair bystander;

/* The bystander ends on the subject's own worker, by way of its second port. */
void stage_open(const char *keys);

/* For faults that spare no connection of the subject: the bystander is between two other nodes. */
void stage_open_apart(const char *keys);

/* Sees the bystander move once more, carry messages of all kinds, and close cleanly. */
void stage_close(void);

/* Declares a case whose body runs between stage_open() and stage_close(). */
#define STAGE_CASE(name, keys) \
	static void name##_body(void); \
	CASE(name) \
	{ \
		stage_open(keys); \
		name##_body(); \
		stage_close(); \
	} \
	static void name##_body(void)

/* The same, as a row of a table. */
#define STAGE_CALL(name, keys, call) \
	STAGE_CASE(name, keys) \
	{ \
		call; \
	}

/* Waits until none of the bystander's messages is under way. */
void stage_await_lull(void);

struct test_node *add_peer(const char *keys);

/* The subject dials a new node that has these keys, so `a` is the subject's end. */
struct pair connect_peer(const char *keys);

/* A new node dials the subject, and the two talk and then rest. So `b` is the subject's end. */
struct pair accept_peer(void);

/* Starts endless traffic both ways, and waits until it flows. */
void load(struct pair pair);

/* Ends that traffic, and expects all of it to arrive. */
void unload_and_finish(struct pair pair);

/* Sets options of the subject's fault driver. */
void set_faults(const char *options);

/* Sets one fault of the subject, such as "send_hold=always", for this link's QP alone. */
void afflict(const struct test_link *link, const char *fault);

/* What fault_status= calls each error. NULL for the others. */
extern const char *const error_statuses[RDMSG_WC_OTHER + 1];

uint64_t counted(const char *counter);
uint64_t struck(enum fault_kind kind);

#endif
