/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the models of NICs share: the kernel, the wire and the transport. Each model is one library,
 * of these files and of its own, which know its provider's formats: see the end of this file.
 *
 * Opcodes and errors have a ConnectX's numbers here. One lock covers it all: see nic_lock().
 */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_verbs.h>

#include "fabric.h"

#define EXPORTED __attribute__((visibility("default")))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define NS_PER_MS UINT64_C(1000000)
#define DOORBELL_PAGES 1024 /* of a context */
#define SEGMENT_BYTES 16
#define MAX_WQE_BYTES 1024
#define MAX_SEGMENTS (MAX_WQE_BYTES / SEGMENT_BYTES)
#define MAX_QUEUE_DEPTH 32768
#define MAX_MESSAGE_BYTES (1U << 30)
#define MAX_READS 16
#define PSN_MASK 0xffffff

/* As in the tree that on-model makes. */
#define NODE_GUID 0x0002c90300000001
#define GIDS 4
#define ROUTED_GID_INDEX 3
#define GID_BYTES 16
extern const uint8_t routed_gid[GID_BYTES];

/* The attributes that take a connected QP to each state. */
#define FOR_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define FOR_RTR \
	(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define FOR_RTS \
	(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | \
	 IBV_QP_MAX_QP_RD_ATOMIC)

enum kind {
	KIND_PD,
	KIND_AH,
	KIND_MR,
	KIND_UAR,
	KIND_CQ,
	KIND_SRQ,
	KIND_QP,
};

/* The start of everything that has a handle. Alone, it is a protection domain. */
struct object {
	enum kind kind;
	uint32_t handle;
	struct context *context;
	unsigned int users;
	uint64_t user_handle;
	uint32_t async_events_read;
};

struct event {
	TAILQ_ENTRY(event) link;
	struct object *about;
	uint32_t type;
};

/* An event descriptor: an eventfd that is readable while the list is not empty. */
struct channel {
	int fd;
	bool for_completions;
	unsigned int users;
	TAILQ_HEAD(, event) events;
};

struct context {
	int fd;
	uint8_t *doorbells; /* a mapping of the model's own, which outlives the library's */
	bool page_taken[DOORBELL_PAGES];
	struct channel *async;
	enum ibv_mtu active_mtu;
	bool is_lax;
	bool port_down;
	bool dead;
};

struct ah {
	struct object base;
	struct object *pd;
};

struct mr {
	struct object base;
	struct object *pd;
	uint32_t key;
	uint32_t access;
	uint64_t start, iova, length;
};

struct cq {
	struct object base;
	TAILQ_ENTRY(cq) link;
	struct channel *channel;
	uint8_t *ring;
	uint32_t entries, entry_bytes;
	uint32_t payload_room; /* of an entry */
	uint32_t produced, produced_at_solicited;
	uint32_t events_raised, events_read;
	bool armed, solicited_only, broken, breakage_reported;
};

struct srq {
	struct object base;
	struct object *pd;
	uint8_t *ring;
	uint32_t slots, stride;
	uint16_t fetched;
};

struct injection {
	unsigned int after;
	uint8_t syndrome;
};

/* Counts of blocks, in the order in which a WQE passes them. */
struct send_queue {
	uint16_t announced, transmitted, retired, reported;
	uint32_t offset; /* in the WQE at `transmitted` */
	uint8_t fault; /* the syndrome with which that WQE is going to end */
	uint32_t answers_taken;
	unsigned int reads_in_flight;
	uint64_t unanswered_since;
	struct injection injection;
};

struct receive_queue {
	uint16_t consumed;
	bool has_wqe; /* a message is arriving in `wqe_index` */
	uint16_t wqe_index;
	uint32_t packets;
	uint64_t starved_since;
	bool peer_gave_up, end_reported;
	struct injection injection;
};

struct qp {
	struct object base;
	TAILQ_ENTRY(qp) link;
	struct object *pd;
	struct cq *send_cq, *receive_cq;
	struct srq *srq;
	struct port *port;
	uint32_t num;
	uint8_t *receive_ring, *send_ring;
	uint32_t receive_wqes, receive_stride, send_blocks;
	bool is_datagram, scatters_receives, scatters_reads;
	enum ibv_qp_state state;
	struct ib_uverbs_modify_qp attr;
	struct send_queue sq;
	struct receive_queue rq;
};

struct segment {
	const uint8_t *inline_data; /* or else: */
	uint64_t address;
	uint32_t lkey;
	uint32_t length;
};

/* The buffers of a send or a receive WQE. */
struct buffers {
	unsigned int count;
	uint64_t length;
	struct segment segments[MAX_SEGMENTS];
};

struct send_wqe {
	uint8_t bytes[MAX_WQE_BYTES]; /* in one piece, even if it crosses the end of the ring */
	uint8_t opcode, flags;
	uint16_t blocks;
	uint32_t immediate, rkey;
	uint64_t remote_address;
	struct mlx5_wqe_av av; /* of a datagram */
	struct buffers buffers;
};

struct completion {
	uint8_t opcode; /* MLX5_CQE_* */
	uint8_t wqe_opcode, syndrome;
	bool solicited;
	uint16_t wqe_index;
	uint32_t length, immediate;
	uint32_t source_qp_num; /* of a datagram */
	const uint8_t *payload; /* to be delivered inside the CQE */
};

/* A write() on the device: each part is the core's structure, followed by the provider's. */
struct command {
	struct context *context;
	const void *in, *provider_in;
	void *out, *provider_out;
	bool extended;
};

struct nic {
	TAILQ_HEAD(, uar) uars; /* a ConnectX's doorbell pages */
	TAILQ_HEAD(, cq) cqs;
	TAILQ_HEAD(, qp) qps;
	uint64_t now;
	bool stepping; /* no post is under way */
};

extern struct nic nic;

static inline bool
cq_has_room_for_payload(const struct cq *cq, uint32_t length)
{
	return length > 0 && length <= cq->payload_room;
}

static inline uint32_t
power_of_two_from(uint32_t least)
{
	uint32_t power = 1;

	while (power < least)
		power *= 2;
	return power;
}

/* nic.c */
void nic_lock(void);
void nic_unlock(void);
int nic_attach(void);
void nic_detach(void);
void nic_wake(pid_t owner);
void nic_pause(void);
void nic_resume(void);
bool nic_step(void);
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define violation(...) (complain(__VA_ARGS__), abort())
void *zeroed(size_t size) __attribute__((returns_nonnull));

/* interpose.c */
void descriptor_bind_channel(struct channel *channel);
struct channel *descriptor_channel(int fd);
struct context *descriptor_context(int fd);
void descriptors_forget(void);

/* objects.c */
void *object_create(struct context *context, enum kind kind, size_t size);
void *object_find(const struct context *context, enum kind kind, uint32_t handle);
int object_destroy(struct object *object);
void objects_destroy_all(const struct context *context);
void objects_forget(void);

/* device.c; here and below, a command returns an errno */
/* From the environment: "MTU" is MLX5_MODEL_MTU to that model. */
long setting(const char *name, long otherwise);
enum ibv_mtu active_mtu(void);
struct context *context_open(void);
int context_start(const struct command *command);
void context_close(struct context *context);
int command_query_device(const struct command *command);
int command_query_port(const struct command *command);

/* commands.c */
int context_write(struct context *context, const void *request, size_t length);

/* ucma.c */
int ucma_open(void);
int ucma_write(int channel, const void *buffer, size_t length);
void ucma_close(int channel);
void ucma_forget(void);
/* Passes on the events that other processes have raised, and notices those that have ended. */
void ucma_run(void);

/* memory.c */
int command_alloc_pd(const struct command *command);
int command_reg_mr(const struct command *command);
void mr_release(struct mr *mr);
void keys_forget(void);
uint8_t *memory_at(const struct object *pd, uint32_t key, uint64_t address, uint64_t length,
		   uint32_t access);
bool buffers_gather(const struct qp *qp, const struct buffers *buffers, struct packet *packet);
bool buffers_scatter(const struct qp *qp, const struct buffers *buffers,
		     const struct packet *packet, bool check_only);

/* events.c */
struct channel *channel_create(bool for_completions);
void channel_put(struct channel *channel);
void channel_raise(struct channel *channel, struct object *about, uint32_t type);
void channel_purge(struct channel *channel, const struct object *about);
size_t channel_take(struct channel *channel, void *description);
int command_create_channel(const struct command *command);

/*
 * queues.c. Here and in qp.c, a create does the core's part of its command. It returns an object
 * of `size` bytes for the NIC to finish, or NULL with errno.
 */
void *cq_create(const struct command *command, size_t size);
void cq_release(struct cq *cq);
void cq_notify(struct cq *cq);
void cq_count_entry(struct cq *cq, bool solicited);
void cq_overrun(struct cq *cq);
bool cq_report_breakage(struct cq *cq);
void *srq_create(const struct command *command, size_t size);

/* qp.c */
void *qp_create(const struct command *command, size_t size);
int command_modify_qp(const struct command *command);
int command_query_qp(const struct command *command);
bool is_routed(uint8_t source_gid_index, const uint8_t *destination_gid);
void qp_release(struct qp *qp);
void qp_publish(struct qp *qp);
void qp_fail(struct qp *qp);

/* requester.c and responder.c; each says whether it got anywhere */
bool requester_run(struct qp *qp);
bool requester_flush(struct qp *qp);
bool responder_run(struct qp *qp);
void late_write_land(void);
void late_write_land_if_due(void);
bool routes_meet(const struct route *from, uint32_t from_num, const struct route *to,
		 uint32_t to_num);
uint8_t responder_receive(struct qp *qp, const struct packet *packet);

/* datagram.c */
int command_create_ah(const struct command *command);
bool datagram_send(const struct qp *qp, const struct mlx5_wqe_av *av, const struct packet *packet);
bool datagrams_receive(struct qp *qp);

/* The rest is for each model to define. */
struct product {
	const char *name, *settings_prefix;
	uint32_t vendor_id, part_id;
	uint32_t max_qp_wr, max_sge;
};

extern const struct product product;

int command_get_context(const struct command *command);
int command_create_cq(const struct command *command);
int command_create_srq(const struct command *command);
int command_create_qp(const struct command *command);
/* ENOTTY makes libibverbs turn to write(). */
int context_ioctl(struct context *context, void *request);
/* Each is called before the core's part. */
void object_will_go(struct object *object);
void qp_will_move(struct qp *qp, enum ibv_qp_state to);

/* These two are called in every pass, the second for a QP in ERR, and say if they got anywhere. */
bool doorbells_collect(void);
bool qp_flush(struct qp *qp);

void send_wqe_read(const struct qp *qp, uint16_t index, struct send_wqe *wqe);
void cq_complete(struct cq *cq, struct qp *qp, const struct completion *completion);

/* The receive WQE in which a message lands. A take says whether there is one. */
bool receive_take(struct qp *qp);
void receive_buffers(const struct qp *qp, struct buffers *buffers);
void receive_complete(struct qp *qp, struct completion completion);

#endif
