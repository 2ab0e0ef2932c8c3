/* SPDX-License-Identifier: BSD-3-Clause */
/* The objects of the driver `sim`, and the calls between its files. */
#ifndef TEST_KIT_DEVICE_DEVICE_H
#define TEST_KIT_DEVICE_DEVICE_H

#include <errno.h>
#include <sys/queue.h>

#include "kit/device/agenda.h"
#include "kit/device/net.h"
#include "kit/test.h"

#define SIM_MAX_INLINE 256
#define SIM_TRIES 8

struct sim_options {
	uint64_t host, first_qp, network, apart;
	uint64_t latency_ns, jitter_ns, cm_latency_ns, retry_time_ns, flush_delay_ns;
	uint64_t loss;
	uint64_t last_wqe, max_inline, max_sge, lkey, threads;
};

/* Pointers by index. The lowest free index is used next. */
struct sim_table {
	void **items;
	uint32_t size;
};

struct sim_event {
	TAILQ_ENTRY(sim_event) in_queue;
	struct rdmsg_dev_event event;
};

struct sim_dev {
	struct rdmsg_dev base;
	const struct sim_options *options;
	uint16_t host;
	uint16_t last_service;
	struct sim_table qps, lanes, regions, ids;
	TAILQ_HEAD(, sim_event) events;
	/* Of threads.c. */
	uint32_t index;
	uint64_t alarm_ns; /* when event_fd becomes readable */
};

struct sim_cqe {
	struct rdmsg_wc wc;
	uint32_t qp_serial;
	uint32_t frees_to; /* of a send: the places in its queue that polling it frees */
};

struct sim_cq {
	struct sim_cqe *entries;
	uint32_t capacity, first, count;
	bool overrun;
};

struct sim_rq {
	struct rdmsg_recv_wr *entries;
	uint32_t depth, first, count;
};

struct sim_lane {
	struct rdmsg_lane base;
	uint64_t tag;
	uint32_t index, max_qps, qp_count;
	struct sim_cq send_cq, recv_cq;
	struct sim_rq srq;
	/* Of threads.c. */
	int fd;
	bool armed;
};

struct sim_wqe {
	struct rdmsg_send_wr wr; /* its list is the one below */
	uint32_t length;
	union {
		struct rdmsg_sge sges[RDMSG_DEV_MAX_SGE];
		uint8_t bytes[SIM_MAX_INLINE];
	};
};

/* Numbers are reused at once. A serial never is, and does the job of a random first PSN. */
struct sim_qp_name {
	uint32_t number, serial;
};

/* What struct rdmsg_route holds. */
struct sim_path {
	struct sim_place local, remote;
	struct sim_qp_name peer;
};

/*
 *   send queue:  freed <= completed <= next to transmit <= head
 */
struct sim_qp {
	struct rdmsg_qp base;
	struct sim_dev *dev;
	struct sim_lane *lane;
	struct sim_qp_name name;
	uint64_t tag;
	struct sim_path path;
	enum rdmsg_qp_state state, furthest; /* the latter before ERR */
	uint64_t last_arrival_ns;

	struct sim_wqe *wqes;
	uint32_t depth, freed, completed, next, head;
	uint32_t transmitted; /* how far `next` has ever been */
	unsigned int tries;
	uint64_t not_ready_wait_ns; /* while it is not 0, only one request is on its way */
	struct sim_timer doorbell, ack_timer, flush_timer;

	struct sim_rq rq;
	uint32_t expected;
	bool last_wqe_raised;
};

/* A packet on its way. */
struct sim_parcel {
	struct sim_timer timer;
	struct sim_packet packet;
	struct sim_qp_name from_qp, to_qp;
	union {
		struct {
			uint32_t psn;
			uint32_t rkey, read_length;
			uint64_t remote_addr;
			enum rdmsg_wc_status status;
		};
		struct {
			uint32_t from_id, to_id; /* serials; the latter is 0 if it is not known */
			uint16_t from_service, to_service;
			uint32_t boot; /* of the sending host */
			unsigned int tries;
			uint64_t latency_ns, retry_ns;
		} cm;
	};
	uint8_t data[];
};

extern struct sim_stats sim_stats;
extern struct rdmsg_dev_ops sim_ops;
extern struct rdmsg_queue_ops sim_queues;

/* net.c */
uint64_t net_random(void);
uint64_t net_jitter_ns(const struct sim_dev *dev);
uint32_t net_new_serial(void);
int net_attach(struct sim_dev *dev);
void net_detach(const struct sim_dev *dev);
struct sim_dev *net_device(unsigned int host); /* NULL if it has none */
uint32_t net_boot(unsigned int host); /* changes with each power cut */
void net_power_on(unsigned int host);
bool net_can_route(unsigned int from, unsigned int to);
bool net_is_powered(unsigned int host);
bool net_place_of(uint32_t ip, struct sim_place *place);
struct sim_parcel *parcel_make(enum sim_packet_type type, const struct sim_path *path,
			       uint32_t length);
/* Returns the delay that a filter adds, or SIM_NEVER if the packet is lost. */
uint64_t net_admit(struct sim_packet *packet);
/* The delay after which a packet arrives no sooner than the one before it. */
uint64_t net_keep_order(uint64_t *last_arrival_ns, uint64_t delay_ns);

/* device.c */
uint32_t table_add(struct sim_table *table, void *item);
void *table_get(const struct sim_table *table, uint32_t index);
struct rdmsg_dev_event *device_raise(struct sim_dev *dev, enum rdmsg_dev_event_type type,
				     uint64_t tag);
void device_catch_up(const struct sim_dev *dev);
/* Both return NULL unless the key allows it. */
void *memory_local(const struct sim_dev *dev, const struct rdmsg_sge *sge, unsigned int access);
void *memory_remote(const struct sim_dev *dev, uint32_t rkey, uint64_t addr, uint32_t length,
		    unsigned int access);

/* queues.c */
void queues_fill_ops(struct rdmsg_queue_ops *queues);
struct sim_qp *qp_find(const struct sim_dev *dev, struct sim_qp_name name);
/* Completes the oldest send, or with `recv` that receive. */
void qp_complete_send(struct sim_qp *qp, enum rdmsg_wc_status status);
void qp_complete_recv(struct sim_qp *qp, const struct rdmsg_recv_wr *recv,
		      enum rdmsg_wc_status status, uint32_t length);
bool qp_take_recv(struct sim_qp *qp, struct rdmsg_recv_wr *recv);
void qp_fail(struct sim_qp *qp);

static inline struct sim_wqe *
qp_wqe(const struct sim_qp *qp, uint32_t position)
{
	return &qp->wqes[position % qp->depth];
}

/* transport.c */
void transport_on_doorbell(struct sim_timer *timer);
void transport_on_ack_timeout(struct sim_timer *timer);
void transport_ring(struct sim_qp *qp);

/* threads.c */
void threads_enter(const struct rdmsg_dev_env *env);
int threads_leave(int rc); /* returns it */
int threads_adopt(struct sim_dev *dev); /* between those two */
uint64_t threads_lag_ns(void); /* behind the real clock, while the network catches up */

/* cm.c */
void cm_fill_ops(struct rdmsg_dev_ops *ops);

#endif
