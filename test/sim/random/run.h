/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One run of the random simulation, all of it decided by a seed:
 *
 *   cluster.c     draws hosts, and starts, stops and steps them
 *   actions.c     what applications do at an instant
 *   spells.c      what befalls a host for a while
 *   session.c     follows each dial to both of its ends, and judges how it ended
 *   transfers.c   reads, writes and wrapped sends, and what may change in their memory
 *   invariants.c  holds a worker's books against what it really has
 *   run.c         a storm of actions and spells, then calm, then proof that all still works
 *
 * A new kind of work is a row in actions.c, and a new kind of trouble a row in spells.c.
 */
#ifndef TEST_SIM_RANDOM_RUN_H
#define TEST_SIM_RANDOM_RUN_H

#include <stdio.h>

#include "fault/fault.h"
#include "sim/world.h"

#define MAX_HOSTS 8
#define MAX_WORKERS 3
#define MAX_SPELLS 16
#define MAX_SESSIONS 256
#define SERVICE 7400

/* Excuses are the reasons, other than a clean finish, for which a connection may close. */
#define EXCUSE(reason) (1u << RDMSG_REASON_##reason)
#define EXCUSE_ABSENCE (EXCUSE(NO_LISTENER) | EXCUSE(NO_WORKER) | EXCUSE(DISCONNECTED))
#define EXCUSE_SILENCE \
	(EXCUSE_ABSENCE | EXCUSE(TIMEOUT) | EXCUSE(RETRY_EXCEEDED) | EXCUSE(EXPIRED) | \
	 EXCUSE(UNREACHABLE) | EXCUSE(STALLED))
#define EXCUSE_DEVICE \
	(EXCUSE_SILENCE | EXCUSE(QP_ERROR) | EXCUSE(BAD_COMPLETION) | EXCUSE(SETUP_FAILED) | \
	 EXCUSE(DEVICE_FAILED) | EXCUSE(ACCESS_DENIED))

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
	unsigned int worker_count;
	uint64_t patience_ns; /* 0 without resume */
	bool up;
	bool damaged; /* only a restart is sure to mend it */
	uint32_t own_excuses; /* those that its configuration gives */
	uint32_t excuses; /* all that it has now */

	uint64_t spell_ends_ns[MAX_SPELLS]; /* 0 for one that is not in force */
	unsigned int loss_percent;
	uint64_t delay_ns;
	enum fault_kind quirk, fault;
};

/* A dial, and whatever became of it. */
struct session {
	struct host *hosts[2];
	struct test_link *ends[2]; /* the second is NULL until its request is seen */
	bool started[2];
	bool has_two_ways; /* and so may raise two requests */
	bool held_back; /* its dialler has much to send, and the other end takes none of it */
	uint32_t excuses;
	uint64_t troubled_ns; /* when one of its hosts last had an excuse */
	uint64_t calm_ns[2]; /* how long before each end gave up that was */
};

struct run {
	uint64_t dice;
	bool flood; /* queues are deep, and are filled with small messages */
	bool resuming; /* most hosts have resume=on */
	bool calm; /* applications only see their connections to a clean end */
	uint64_t longest_timeout_ns;
	uint64_t frame_moved_ns; /* when a worker on roce last handled one */
	struct host hosts[MAX_HOSTS];
	unsigned int host_count;
	struct session sessions[MAX_SESSIONS];
	unsigned int session_count;
	struct session *live[MAX_SESSIONS]; /* those with an end that is open */
	unsigned int live_count;
};

extern struct run run;
extern bool verbose;
extern bool on_roce; /* hosts have the driver `roce`, and not `sim` */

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

/* actions.c */
void actions_draw(void);
void action_take(void);
void action_involve(struct host *host); /* gives it something to do */
void give_traffic(struct test_link *link);

/* spells.c */
void spells_draw(void);
void spell_cast(void);
void spells_expire(uint64_t until_ns);

/* session.c */
struct session *session_dial(struct host *from, struct worker *worker, struct host *to);
void sessions_adopt_requests(struct worker *worker);
void sessions_step(void);
bool session_end_is_open(const struct session *session, unsigned int side);
void session_judge(const struct session *session);
uint64_t session_hash(const struct session *session);

/* transfers.c. Those that return bool are actions. */
bool transfer_start(struct session *session, struct test_link *link, bool writing);
bool transfer_send_wrapped(struct session *session, struct test_link *link);
bool transfer_revoke(void);
bool transfer_deregister(void);
void transfers_on_message(struct test_link *link);
void transfers_on_event(struct test_link *link, const struct rdmsg_event *event);
void transfers_check_pins(const struct test_node *node);
void transfers_close(void); /* once every engine is closed */

/* invariants.c */
void invariants_check(const struct test_node *node);

/* totals.c. Both strings must last. */
void total_add(const char *group, const char *name, uint64_t count);
void totals_print(void);

#endif
