/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stage on which each kind of fault is played. The subject is the node under test, and its
 * device is wrapped by the fault driver. A bystander connection carries a message each way every
 * few milliseconds, and fails the case as soon as one of them is late.
 */
#ifndef TEST_SIM_KINDS_H
#define TEST_SIM_KINDS_H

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

/* Sees the bystander move once more, and close cleanly. */
void stage_close(void);

/* Stops the subject's worker or lets it go on. The bystander is not held to time meanwhile. */
void stage_freeze(bool frozen);

/* Waits until none of the bystander's messages is under way. */
void stage_await_lull(void);

struct test_node *add_peer(const char *keys);

/* The subject dials a new node that has these keys, so `a` is the subject's end. */
struct pair connect_peer(const char *keys);

/* Starts endless traffic both ways, and waits until it flows. */
void load(struct pair pair);

/* Ends that traffic, and expects all of it to arrive. */
void unload_and_finish(struct pair pair);

/* Sets one fault of the subject, such as "send_hold=always", for this link's QP alone. */
void afflict(const struct test_link *link, const char *fault);

uint64_t counted(const char *counter);
uint64_t struck(enum fault_kind kind);
uint64_t ms_since(uint64_t start_ns);

#endif
