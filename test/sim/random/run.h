/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One run of the random simulation, all of it decided by a seed:
 *
 *   cluster.c     draws hosts, and starts, stops and steps them
 *   actions.c     what applications do at an instant
 *   faults.c      what goes wrong on a host for a while
 *   session.c     follows each dial to both of its ends
 *   reasons.c     why a connection may close, and for how long
 *   flows.c       clients, proxies and servers that pause on EAGAIN
 *   transfers.c   reads, writes and wrapped sends, and what may change in their memory
 *   calls.c       with --calls, those of sim/calls/ledger.h beside all of that
 *   invariants.c  holds a worker's books against what it really has
 *   run.c         a storm of actions and faults, then calm, then proof that all still works
 *
 * A new kind of work is a row in actions.c, and a new kind of fault a row in faults.c.
 */
#ifndef TEST_SIM_RANDOM_RUN_H
#define TEST_SIM_RANDOM_RUN_H

#include <stdio.h>

#include "fault/fault.h"
#include "sim/relay.h"
#include "sim/world.h"

#define MAX_HOSTS 8
#define MAX_WORKERS 3
#define MAX_FAULTS 20
#define MAX_ROUTES 10
#define MAX_SESSIONS 256
#define SERVICE 7400

/* Sets of the reasons, other than a clean finish, for which a connection may close. */
#define REASON(name) (1u << RDMSG_REASON_##name)
#define REASONS_ABSENCE (REASON(NO_LISTENER) | REASON(NO_WORKER))
#define REASONS_DELAY (REASON(TIMEOUT) | REASON(EXPIRED))
#define REASONS_LOSS (REASONS_DELAY | REASON(RETRY_EXCEEDED) | REASON(UNREACHABLE))
#define REASONS_BROKEN_QP (REASONS_LOSS | REASON(QP_ERROR) | REASON(SETUP_FAILED))
#define REASONS_DEVICE \
	(REASONS_ABSENCE | REASONS_BROKEN_QP | REASON(DISCONNECTED) | REASON(BAD_COMPLETION) | \
	 REASON(DEVICE_FAILED) | REASON(ACCESS_DENIED))

enum transport {
	ON_SIM,
	ON_ROCE, /* on a simulated Ethernet */
	/* These two have no queues, and no network that a fault can touch. */
	ON_SHM,
	ON_TCP,
};

struct worker {
	struct test_node_conf conf;
	struct test_node *node;
	struct rdmsg_listener *listener;
	unsigned int links_seen;
	uint64_t rest_ns, next_turn_ns; /* between its turns, so that its CQs fill up */
};

struct host {
	unsigned int number;
	char keys[768];
	struct worker workers[MAX_WORKERS];
	unsigned int worker_count, max_conns;
	unsigned int window;
	uint64_t timeout_ns;
	uint64_t resend_ns; /* after so long its device sends a lost packet again */
	uint64_t patience_ns; /* 0 without resume */
	bool up;
	bool damaged; /* only a restart is sure to mend it */
	bool short_of_copies; /* one connection can hold all of a tx_pool */
	uint32_t allowed_reasons; /* now, to each of its connections */

	uint64_t fault_ends_ns[MAX_FAULTS]; /* 0 for one that is not in force */
	unsigned int loss_percent;
	uint64_t delay_ns;
	uint64_t rest_ns; /* between its workers' turns, while it polls slowly */
	uint64_t slow_megabits; /* a second, while its link is slow */
	uint64_t usual_megabits; /* on roce */
	uint64_t link_free_ns; /* when the slow link will have sent what it has */
	enum fault_kind quirk, fault;
	uint32_t device_reasons; /* of its latest faults of the device, which outlast them */
	uint64_t device_reasons_end_ns;
};

/* A dial, and whatever became of it. */
struct session {
	struct host *hosts[2];
	struct test_link *ends[2]; /* the second is NULL until its request is seen */
	bool started[2];
	bool has_two_ways; /* and so may raise two requests */
	bool in_flow; /* and so left alone by actions, other than an abort */
	bool needs_room; /* it sends messages of the greatest length */
	bool held_back; /* its dialler has much to send, and the other end takes none of it */

	bool may_find_peer_full;
	unsigned int revoked_ops; /* that are not done */
	bool may_refuse_late[2]; /* that end revoked the key of an operation that was broken off */
	uint32_t allowed_reasons; /* by faults whose consequences may yet come */
	bool was_faulted; /* any has ever been allowed */
	bool may_never_hang_up; /* an id that has vanished shows that only at the end */
	uint64_t troubled_ns; /* when a fault was last in force, or its loss will be mended */
	uint64_t calm_ns[2]; /* how long before each end gave up that was */
	unsigned int interruptions_judged[2];
};

/* A flow, which has no legs once it is over. */
struct route {
	struct flow flow;
	struct session *sessions[FLOW_MAX_LEGS];
};

struct run {
	uint64_t dice;
	bool flood; /* queues are deep, and are filled with small messages */
	bool long_messages; /* long enough to be lent on shm, and to fill its rings */
	bool roomy; /* pools have room for all that every connection can hold */
	bool slow; /* links and polls may be slow, and set-up has time for that */
	bool resuming; /* most hosts have resume=on */
	bool encrypting; /* with --psk; otherwise every host has encrypt=off */
	bool calling; /* so that workers keep connections of their own accord */
	bool calm; /* applications only see their connections to a clean end */
	uint64_t shortest_timeout_ns, longest_timeout_ns;
	uint64_t moved_ns; /* when a worker last did work that the network does not see */
	struct host hosts[MAX_HOSTS];
	unsigned int host_count;
	struct session sessions[MAX_SESSIONS];
	unsigned int session_count;
	struct session *live[MAX_SESSIONS]; /* those with an end that is open */
	unsigned int live_count;
	struct route routes[MAX_ROUTES];
	unsigned int route_count;
};

extern struct run run;
extern bool verbose;
extern bool with_calls, with_psk;
extern enum transport transport;

#define SAY(format, ...) \
	do { \
		if (verbose) \
			printf("%12.3f ms  " format "\n", \
			       (double)scenario_now_ns() / RDMSG_MILLISECOND, ##__VA_ARGS__); \
	} while (0)

/* C leaves the order of arguments open, so a statement throws the dice at most once. */
static inline uint64_t
roll(uint64_t sides)
{
	return (uint64_t)(((unsigned __int128)test_random(&run.dice) * sides) >> 64);
}

static inline bool
one_in(uint64_t chances)
{
	return roll(chances) == 0;
}

#define PICK(type, ...) ((type[]){__VA_ARGS__}[roll(sizeof((type[]){__VA_ARGS__}) / sizeof(type))])

#define FOR_EACH_WORKER(worker, host) \
	for (struct worker * (worker) = (host)->workers; \
	     (host)->up && (worker) < (host)->workers + (host)->worker_count; (worker)++)

#define FOR_EACH_HOST(host) \
	for (struct host * (host) = run.hosts; (host) < run.hosts + run.host_count; (host)++)

/* run.c. Returns a hash of all that happened. */
uint64_t run_seed(uint64_t seed);

/* cluster.c */
void cluster_draw(void);
void cluster_step(void);
struct host *any_host(void);
struct host *host_of(const struct test_node *node);
struct worker *any_worker(struct host *host); /* NULL while the host is down */
void host_start(struct host *host);
void host_stop(struct host *host, enum world_crash how);
void host_count_totals(const struct host *host);
void worker_replace(struct host *host, struct worker *worker);
void worker_listen(struct worker *worker);
bool worker_can_dial(const struct worker *worker);

/* actions.c */
void actions_draw(void);
void action_take(void);
void action_involve(struct host *host); /* gives it something to do */
void give_traffic(struct test_link *link);

/* faults.c */
void faults_draw(void);
void faults_inject(void);
void faults_expire(void);
void faults_calm(void); /* ends all but slowness, which runs its course */
bool host_is_slow(const struct host *host);

/* session.c */
/* Without a target, any of that host's workers may get it. Returns NULL if it cannot dial. */
struct session *session_dial(struct worker *worker, struct host *to, const struct worker *target);
void session_draw_addresses(const struct host *to, char *text);
void sessions_adopt_requests(struct worker *worker);
void sessions_step(void);
bool session_end_is_open(const struct session *session, unsigned int side);
uint64_t session_hash(const struct session *session);

/* flows.c */
bool flows_start(void); /* an action: some flows along one way */
void flows_step(const struct worker *worker);
bool flows_are_over(void);

/* reasons.c */
unsigned int close_reason(const struct test_link *link); /* 0 if it has not closed, or is NULL */
void reasons_step(struct session *session, const enum rdmsg_conn_state states[2]);
void reasons_judge(const struct session *session); /* once neither end is open */

/* transfers.c. Those that return bool are actions. */
bool transfer_start(struct session *session, struct test_link *link, bool writing);
bool transfer_send_wrapped(struct session *session, struct test_link *link);
bool transfer_revoke(void);
bool transfer_deregister(void);
void transfers_on_message(struct test_link *link);
void transfers_on_event(struct test_link *link, const struct rdmsg_event *event);
void transfers_check_pins(const struct test_node *node);
void transfers_before_stop(const struct host *host);
void transfers_close(void); /* once every engine is closed */

/* calls.c */
void calls_begin(uint64_t seed);
void calls_take_action(struct host *host);
void calls_count_totals(void);

/* invariants.c */
void invariants_check(const struct test_node *node);

/* totals.c. Both strings must last. */
void total_add(const char *group, const char *name, uint64_t count);
uint64_t total_of(const char *group, const char *name);
void totals_print(void);

#endif
