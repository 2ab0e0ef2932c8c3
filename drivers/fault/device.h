/* SPDX-License-Identifier: BSD-3-Clause */
/* The wrapper: what workers and the control thread share, and the control thread's own. */
#ifndef RDMSG_FAULT_DEVICE_H
#define RDMSG_FAULT_DEVICE_H

#include <errno.h>
#include <pthread.h>
#include <sys/queue.h>

#include "dev/wrap.h"
#include "fault.h"
#include "trigger.h"

#define FAULT_MR_CHUNKS 256
#define FAULT_LINES_PER_KIND 10 /* of the log, for each kind of complaint */
/* Any thread may demand a fault or end a hold, and only a poll finds that out. */
#define FAULT_LONGEST_SLEEP_NS (20 * RDMSG_MILLISECOND)
/* The word of an endpoint that carries the inner QP's number, while numbers are reused. */
#define FAULT_ENDPOINT_QP_NUM 6

extern int fault_logtype;

enum fault_setting {
	SETTING_PROFILE,
	SETTING_SEED,
	SETTING_POLICE,
	SETTING_QP,
	SETTING_DELAY,
	SETTING_OUTAGE,
	SETTING_STATUS, /* STATUS_RANDOM, or one more than an rdmsg_wc_status */
	SETTING_MEMLOCK,
	SETTING_MTU,
	/* The rest are fixed when the device is opened. */
	SETTING_FIXED,
	SETTING_MAX_INLINE = SETTING_FIXED,
	SETTING_MAX_SGE,
	SETTING_MAX_CQE,
	SETTING_MAX_QP_WR,
	SETTING_MAX_QPS,
	SETTING_MAX_SRQ_WR,
	SETTING_NEEDS_LKEY,
	SETTING_REUSE_QP_NUMS,
	SETTING_LAST_WQE_EVENT,
	SETTING_FLUSHES_RECEIVES,
	SETTING_COUNT,
};

/* The first of each list of choices leaves the setting to the profile. */
enum {
	SWITCH_OFF = 1,
	SWITCH_ON
};
enum {
	POLICE_LOG = 1,
	POLICE_ABORT,
	POLICE_OFF
};
enum {
	STATUS_RANDOM = 1
};

struct fault_options {
	uint64_t settings[SETTING_COUNT];
	char when[FAULT_KIND_COUNT][RDMSG_OPTION_TEXT_SIZE];
};

/* A worker's counters, which follow those of the inner device. */
enum {
	COUNTER_STRIKES,
	COUNTER_CUTS,
	COUNTER_TRAPS,
	COUNTER_COUNT = COUNTER_TRAPS + FAULT_TRAP_COUNT,
};

/* A listener has none. */
struct fault_id {
	struct list node;
	struct rdmsg_cm_id *base;
	uint64_t ordinal;
	uint64_t busy_until_ns; /* its delayed events keep later ones waiting */
	uint64_t expiry_ns; /* set once it is released, if the peer is not to know */
	bool vanished;
};

struct fault_event {
	struct list node;
	uint64_t due_ns;
	struct rdmsg_dev_event event;
};

struct fault_dev {
	struct rdmsg_wrap wrap;
	struct rdmsg_dev *base;
	bool makes_last_wqe; /* the inner device raises none */
	unsigned int inner_counter_count;
	struct rdmsg_dev_counter *counters;

	/* Any thread's, by atomic accesses. */
	uint64_t settings[SETTING_COUNT];
	struct trigger triggers[FAULT_KIND_COUNT];
	uint64_t trapped[FAULT_TRAP_COUNT];
	uint64_t unraised; /* events that found the ring full */
	uint64_t port_up_ns;
	uint64_t registered_bytes;
	bool removed;
	struct rte_ring *raised;

	pthread_mutex_t lock; /* for changes to these two */
	struct list lanes;
	struct fault_mr *mr_chunks[FAULT_MR_CHUNKS];

	/* The control thread's. */
	struct list ids;
	uint64_t last_ordinal;
	unsigned int expiring_ids;
	struct list events; /* in the order in which they are due */
};

/* What accidents see of a QP or a path. */
struct fault_target {
	bool is_up;
	uint32_t qp_num;
};

/* What a lane and a group of paths have in common. */
struct fault_worker {
	struct fault_dev *dev;
	const uint64_t *now_ns;
	uint32_t count; /* of QPs or paths, which these two take by index */
	struct fault_target (*target)(struct fault_worker *worker, uint32_t index);
	/* Any accident but the device's. One that needs no QP ignores the index. */
	void (*inject)(struct fault_worker *worker, enum fault_kind kind, uint32_t index);
	uint64_t *counters;
	const uint64_t *inner_counters;
};

static inline struct fault_dev *
fault_dev_of(const struct rdmsg_dev *dev)
{
	return dev->wrappers[RDMSG_WRAPPER_FAULT];
}

static inline struct fault_id *
fault_id_of(const struct rdmsg_cm_id *id)
{
	return id->wrappers[RDMSG_WRAPPER_FAULT];
}

static inline uint64_t
fault_setting(const struct fault_dev *dev, enum fault_setting setting)
{
	return SHARED_GET(dev->settings[setting]);
}

static inline uint64_t
fault_now_ns(const struct fault_dev *dev)
{
	return dev->base->env.now_ns(dev->base->env.arg);
}

static inline bool
fault_may_strike(const struct fault_dev *dev, uint32_t qp_num)
{
	uint64_t only = fault_setting(dev, SETTING_QP);

	return only == 0 || qp_num == 0 || qp_num == only;
}

static inline void
fault_count(struct fault_worker *worker, unsigned int counter)
{
	rdmsg_count(&worker->counters[worker->dev->inner_counter_count + counter], 1);
}

/* options.c */
extern const struct rdmsg_option fault_option_rows[SETTING_COUNT + FAULT_KIND_COUNT];
int fault_check_options(const void *values);
int fault_check_inner(const void *values, const struct rdmsg_driver *inner);
int fault_configure(struct fault_dev *dev, const struct fault_options *options);

/* device.c. A QP number of 0 stands for a chance that has no QP. */
bool fault_strikes(struct fault_dev *dev, enum fault_kind kind, uint32_t qp_num, uint64_t now_ns);
/* The same, and it is counted for the worker. */
bool fault_strikes_worker(struct fault_worker *worker, enum fault_kind kind, uint32_t qp_num);
uint64_t fault_lateness_ns(struct fault_dev *dev, enum fault_kind kind);
/* What becomes of a call that sets something up, and of one that has destroyed something. */
int fault_check_setup(struct fault_dev *dev, const char *action);
int fault_check_destroy(struct fault_dev *dev, uint32_t qp_num, const char *what);
int fault_fail_memory(void);
/* Puts the worker's counters in place of the inner device's, which each poll must then copy. */
int fault_worker_take_counters(struct fault_worker *worker, const uint64_t **counters);
void fault_worker_copy_counters(struct fault_worker *worker);

/* accident.c */
void accidents_at_send(struct fault_worker *worker, uint32_t index);
void accidents_at_poll(struct fault_worker *worker);
/* When a poll would next bring one about. */
uint64_t accidents_due_ns(const struct fault_dev *dev);

/* path.c */
void fault_path_ops(struct path_ops *ops);

/* memory.c */
void fault_memory_ops(struct rdmsg_dev_ops *ops);
/* Changes the key to the inner device's, if it grants the access. */
bool fault_mr_translate(const struct fault_dev *dev, struct rdmsg_sge *sge, unsigned int access);

/* cm.c */
void fault_cm_ops(struct rdmsg_dev_ops *ops);
/* Releases the id if it fails. */
int fault_id_create(struct fault_dev *dev, struct rdmsg_cm_id *base);
/* Releases an id without the peer's hearing of it. */
void fault_id_abandon(struct fault_dev *dev, struct fault_id *id);
void fault_ids_expire(struct fault_dev *dev, uint64_t now_ns);

/* events.c */
int fault_events_init(struct fault_dev *dev);
void fault_raise_at(struct fault_dev *dev, enum rdmsg_dev_event_type type, uint64_t subject,
		    uint64_t due_ns);
void fault_raise_last_wqe(struct fault_dev *dev, uint64_t tag);
void fault_events_forget(struct fault_dev *dev, const struct rdmsg_cm_id *id);
int fault_next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event);

#endif
