/* SPDX-License-Identifier: BSD-3-Clause */
/* Two devices in one thread, with the test as the control thread and the worker of both. */
#ifndef TEST_KIT_CONTRACT_FIXTURE_H
#define TEST_KIT_CONTRACT_FIXTURE_H

#include "dev/dev.h"
#include "kit/cases.h"
#include "path/spec.h"

#define KIB 1024U
#define MIB (1024U * KIB)

#define MEMORY_SIZE (2 * MIB + 64 * KIB) /* of each host */
#define QUEUE_DEPTH 32U /* of every send queue, receive queue and SRQ */
#define CQ_DEPTH 1024U
#define MAX_ENDS 8
#define MAX_IDS 16
#define MAX_EVENTS 64
#define MAX_REGIONS 8

/* Checks a call that leaves a sentence when it fails. */
#define assert_ok(call) \
	do { \
		int result_ = (call); \
		if (result_ != 0) \
			fail_msg("%s gave %d: %s", #call, result_, rdmsg_error_text()); \
	} while (0)

#define assert_status(wc, expected) \
	assert_string_equal(rdmsg_wc_status_name((wc).status), rdmsg_wc_status_name(expected))

/* Completions that were polled, and that the test has yet to look at. */
struct completions {
	struct rdmsg_wc wcs[CQ_DEPTH];
	unsigned int head, tail;
};

/* One end of a connection. */
struct end {
	struct host *host;
	struct rdmsg_qp *qp;
	struct rdmsg_cm_id *id;
	uint32_t qp_num;
	uint64_t tag;
	bool has_ended; /* by end_follow_disconnect() */
};

struct host {
	struct rdmsg_spec spec;
	struct rdmsg_dev *dev;
	const struct rdmsg_dev_ops *ops;
	const struct rdmsg_queue_ops *queues;
	struct rdmsg_lane *lane;
	bool has_srq;
	uint8_t *memory; /* starts as zeros */
	struct rdmsg_mr *mr; /* all of the memory, for local use */

	struct rdmsg_cm_id *listener; /* these two: of the latest server_listen() */
	char address[RDMSG_ADDRESS_SIZE];

	bool ignores_events;
	bool sleeps_on_event_fd;
	bool sleeps_on_lane; /* waits poll it only when its descriptor or its time says so */
	uint64_t wake_ns; /* 0 while it is awake */
	unsigned int signalled_outstanding;
	struct completions sends, receives;
	struct rdmsg_dev_event events[MAX_EVENTS];
	unsigned int event_count;

	/* What is left here when a test ends is released for it. */
	struct end ends[MAX_ENDS];
	struct rdmsg_cm_id *ids[MAX_IDS];
	struct rdmsg_mr *regions[MAX_REGIONS];
};

struct link {
	struct end *client, *server;
};

/* What the command line asked for, and which receive queues this pass uses. */
struct settings {
	const char *client_spec, *server_spec, *address;
	bool srq;
};

extern struct settings settings;
extern struct host client, server;

/* The contract says what differs there. */
static inline bool
is_iwarp(void)
{
	const struct host *open = client.dev != NULL ? &client : &server;

	return open->dev->caps.ends_with_connection;
}

/* fixture.c: the hosts, and waiting. Every wait keeps both hosts running and has a deadline. */
int fixture_setup(void **state);
int fixture_teardown(void **state);

void host_open(struct host *host, const char *spec);
void host_close(struct host *host);
struct rdmsg_lane *lane_create(struct host *host, bool srq);
struct rdmsg_mr *region_register(struct host *host, void *addr, size_t length, unsigned int access);
void region_deregister(struct host *host, struct rdmsg_mr *mr);
void id_adopt(struct host *host, struct rdmsg_cm_id *id);
void id_release(struct host *host, struct rdmsg_cm_id *id);

/* Arms the lane and polls once more. If that finds nothing, the host sleeps until wake_ns. */
void host_arm_lane(struct host *host);
bool host_lane_is_readable(struct host *host);

uint64_t deadline_start(void);
void run_once(uint64_t deadline, const char *awaited);
#define run_until(condition) \
	for (uint64_t deadline_ = deadline_start(); !(condition);) \
	run_once(deadline_, #condition)
/* Runs for long enough that something which must not happen would have. */
void run_a_while(void);
/* The oldest event of an id, or of a listener. With NULL, the oldest that names no id. */
struct rdmsg_dev_event await_any_event(struct host *host, const struct rdmsg_cm_id *id);
struct rdmsg_dev_event await_event(struct host *host, const struct rdmsg_cm_id *id,
				   enum rdmsg_dev_event_type type);
struct rdmsg_wc await_send(struct host *host);
struct rdmsg_wc await_receive(struct host *host);
void assert_no_completions(void);
void assert_no_events(void);

/* link.c: connections, whole or a step at a time. */
struct rdmsg_cm_id *listen_anywhere(char bound[RDMSG_ADDRESS_SIZE]);
void server_listen(void);
/* Waits for one at the server's listener. */
struct rdmsg_dev_event next_request(void);
struct end *end_create(struct host *host);
void end_destroy_qp(struct end *end);
void end_modify(struct end *end, enum rdmsg_qp_state state, const struct rdmsg_route *path);
/* Waits for DISCONNECTED, and then moves the QP to ERR. */
void end_follow_disconnect(struct end *end);
enum rdmsg_qp_state end_state(const struct end *end);
/* Resolves, and takes a new QP to INIT. */
struct end *link_resolve(const char *address);
struct end *link_dial(const char *address, const void *data, size_t length);
struct end *link_accept(const struct rdmsg_dev_event *request, const void *data, size_t length);
void link_establish(struct end *end, const struct rdmsg_dev_event *response);
/* Dials the server's listener, and stops once the response has come. */
struct link link_answered(struct rdmsg_dev_event *response);
/* A whole connection: through the server's listener, or through one that is then released. */
struct link link_through_listener(void);
struct link link_up(void);

/* traffic.c: work requests. Places are offsets into the host's memory. */
void pattern_fill(uint8_t *bytes, size_t length, uint64_t seed);
void assert_pattern(const uint8_t *bytes, size_t length, uint64_t seed);
void assert_zeros(const uint8_t *bytes, size_t length);
struct rdmsg_sge sge_at(const struct host *host, size_t offset, uint32_t length);
/* Spreads a message over count pieces with gaps between, and takes length + count bytes. */
void sges_spread(const struct host *host, size_t offset, uint32_t length, struct rdmsg_sge *sges,
		 unsigned int count);
void sges_write(const struct rdmsg_sge *sges, unsigned int count, const uint8_t *bytes);
struct rdmsg_send_wr send_wr(uint64_t wr_id, const struct rdmsg_sge *sge, unsigned int flags);
/* A signalled WRITE or READ, whose wr_id is 100 + opcode. */
struct rdmsg_send_wr remote_wr(enum rdmsg_opcode opcode, const struct rdmsg_sge *sge,
			       const struct rdmsg_mr *target, int64_t offset);
int try_post(struct end *end, const struct rdmsg_send_wr *wrs, unsigned int n,
	     unsigned int *posted);
void post(struct end *end, const struct rdmsg_send_wr *wrs, unsigned int n);
void post_send(struct end *end, uint64_t wr_id, size_t offset, uint32_t length, unsigned int flags);
struct rdmsg_recv_wr receive_wr(const struct host *host, size_t offset, uint32_t length);
size_t receive_offset(const struct rdmsg_wc *wc);
/* Both use the SRQ if the host has one. */
int try_post_receives(struct end *end, const struct rdmsg_recv_wr *wrs, unsigned int n,
		      unsigned int *posted);
void post_receive(struct end *end, size_t offset, uint32_t length);
void expect_success(struct end *end, uint64_t wr_id, enum rdmsg_opcode opcode);
void expect_failure(struct end *end, uint64_t wr_id, enum rdmsg_wc_status status);
/* Returns the message's first byte. */
const uint8_t *expect_message(struct end *end, uint32_t length);
/* Moves one small message, through the last KiB of each host's memory. */
void assert_carries(struct end *from, struct end *to);

#endif
