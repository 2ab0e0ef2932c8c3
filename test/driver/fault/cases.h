/* SPDX-License-Identifier: BSD-3-Clause */
/* The fault driver's cases, which use it directly, around sim, on the conformance suite's hosts. */
#ifndef TEST_DRIVER_FAULT_CASES_H
#define TEST_DRIVER_FAULT_CASES_H

#include "fault/fault.h"
#include "kit/contract/fixture.h"

#define SLOT 512U
#define SIGNALLED RDMSG_SEND_SIGNALLED
#define DEVICE "sim,sim_threads=on,sim_latency=0,sim_flush_delay=0,sim_lkey=off,sim_last_wqe=off,"

/* A case whose two devices have these keys. Without an SRQ, each QP has a receive queue. */
#define CASE_ON(name, keys) \
	static void name(void **state); \
	CASE_WITH(name, name, DEVICE keys) \
	static void name(void **state __rte_unused)
#define NO_SRQ "fault_max_srq_wr=0"

/* Gives the server a buffer for it, and sends one signalled message from the client. */
void send_one(struct link link, uint64_t wr_id);

/* Polls one CQ once, whatever is outstanding. The caller presets the completion. */
int poll_one(struct host *host, bool sends, struct rdmsg_wc *wc);

#define await_strikes(host, kind, count) run_until(fault_struck((host)->dev, kind) >= (count))

#endif
