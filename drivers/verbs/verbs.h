/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The control path of a device that rdma-core drives, and the two parts that plug into it.
 *
 *   control path        device.c, probe.c, quirks.c, memory.c, queues.c, path.c, retry.c,
 *                       events.c, sleep.c, gid.c
 *   data path           posts and polls the queues that the control path made: data_path.c
 *   connection manager  finds peers, and tells QPs of them only by a verbs_path: cm_rdma*.c,
 *                       with cm_iwarp.c, or cm_tcp*.c
 *   layers              mend a data path that breaks the contract: iwarp*.c, refused_posts.c,
 *                       repoll.c
 */
#ifndef RDMSG_VERBS_H
#define RDMSG_VERBS_H

#include <sys/queue.h>

#include <infiniband/verbs.h>

#include "dev/dev.h"
#include "path/cm.h"

#define VERBS_RNR_RETRY_FOR_EVER 7

extern int verbs_log_type;
#define VERBS_LOG(level, ...) RDMSG_LOG(verbs_log_type, level, __VA_ARGS__)

enum verbs_cm_choice {
	VERBS_CM_RDMA,
	VERBS_CM_TCP,
};

struct verbs_options {
	char dev[RDMSG_OPTION_TEXT_SIZE];
	uint64_t cm;
	uint64_t port;
	uint64_t gid;
	uint64_t mtu; /* an enum ibv_mtu, or 0 for auto */
	uint64_t tclass;
	uint64_t sl;
	uint64_t pkey;
	uint64_t ack_timeout_ns;
	uint64_t retries;
	uint64_t max_inline;
	uint64_t max_sge;
};

#define VERBS_OPTION_COUNT 12
extern const struct rdmsg_option verbs_option_rows[VERBS_OPTION_COUNT];

struct verbs_quirks {
	uint32_t vendor_id;
	/* The specification asks for these two, but a wait for either must be sure to end. */
	bool last_wqe_event;
	bool flushes_receives;
	bool relaxes_ordering; /* it heeds IBV_ACCESS_RELAXED_ORDERING, which others may refuse */
	bool no_srq; /* these two are offered, and are not safe to use */
	bool no_inline;
	bool refuses_posts_in_err; /* where others flush them */
	bool ignores_iova; /* it registers at the real address, whatever was asked */
	bool random_keys; /* so it needs no other address to keep a revoked one dead */
	bool flushes_once; /* on iWARP: ERR ends all work, and later posts are lost or refused */
	uint32_t bad_offset; /* its provider refuses a queue that is to be mapped from there */
	bool blames_qp_for_reset; /* sending to a peer that has gone looks like a fault here */
	bool takes_tcp_port; /* it listens in the host's own TCP stack */
	bool raises_sigpipe; /* when it sends to a peer that has reset the connection */
	bool lends_pages; /* TCP reads a long unsignalled request's bytes even after its flush */
	bool reads_after_revoke; /* it finishes the answer to a READ that it has begun */
	bool writes_after_revoke; /* another CPU may still be placing a packet of a WRITE */
	bool retries_for_ever; /* it takes a retry count of 7 as no limit */
	bool one_local_error; /* a long message and an unknown key both give LOC_QP_OP_ERR */
	bool stops_polls_early; /* while a QP has failed: see repoll.c */
};

/* An object whose destroy failed. Closing the device tries once more, and frees it either way. */
struct verbs_leftover {
	struct verbs_leftover *next;
	void (*dispose)(struct verbs_leftover *leftover);
};

struct verbs_arming {
	bool armed; /* an event was asked for, and has not been read */
	uint32_t events; /* read so far */
};

struct verbs_lane {
	struct rdmsg_lane base;
	struct ibv_cq *send_cq;
	struct ibv_cq *recv_cq;
	struct ibv_srq *srq; /* these three may be NULL */
	struct ibv_td *thread_domain;
	struct ibv_pd *parent_domain;
	void *records; /* the data path's, or NULL: given to free() with the lane */
	struct ibv_comp_channel *channel; /* of both CQs */
	int vector; /* likewise: which of the device's interrupts they raise */
	struct verbs_arming send_arming, recv_arming;
	LIST_HEAD(, verbs_qp) sound_qps; /* these two are repoll.c's */
	uint32_t failed_qps;
	struct verbs_leftover leftover;
};

struct verbs_qp {
	struct rdmsg_qp base;
	struct ibv_qp *qp;
	void *records; /* the data path's, or NULL: given to free() with the QP */
	LIST_ENTRY(verbs_qp) in_sound; /* these two are repoll.c's */
	bool has_failed;
	struct verbs_leftover leftover;
};

/* What a QP's rdmsg_endpoint holds. */
enum verbs_endpoint_word {
	VERBS_ENDPOINT_USES_SRQ,
	VERBS_ENDPOINT_NAME, /* see iwarp_enlist() */
};

/* What an rdmsg_path holds: plain QP attributes. */
struct verbs_path {
	/* For INIT. */
	uint8_t port;
	uint16_t pkey_index;
	/* For RTR. */
	struct ibv_ah_attr address;
	enum ibv_mtu mtu;
	uint32_t peer_qp_num;
	uint32_t receive_psn;
	uint8_t reads_in;
	/* For RTS. */
	uint8_t reads_out;
	uint32_t send_psn;
	uint64_t timeout_ns; /* the shorter of the two ends', from the rdmsg_route */
	/* On iWARP: the peer's mailbox, and whether this end is the one to send first. */
	uint64_t mailbox_addr;
	uint32_t mailbox_rkey;
	bool dialled;
	bool reads_after_revoke; /* the peer's quirk */
};

struct verbs_data_path {
	size_t lane_size; /* of a structure that starts with a verbs_lane */
	size_t qp_size; /* of one that starts with a verbs_qp */
	void (*set_ops)(struct rdmsg_queue_ops *queues); /* the posts and the polls */
	/* As ibv_req_notify_cq(), for a CQ that has had so many events. */
	int (*request_event)(struct verbs_lane *lane, struct ibv_cq *cq, uint32_t events);
	/* Both inits are called once the queues exist. */
	int (*lane_init)(struct verbs_lane *lane, const struct rdmsg_lane_conf *conf);
	/* These three may be NULL. */
	int (*check_device)(struct ibv_device *device); /* before it is opened */
	int (*qp_init)(struct verbs_qp *qp, const struct rdmsg_qp_conf *conf);
	void (*qp_destroyed)(struct verbs_qp *qp); /* not after a destroy that failed */
};

struct verbs_dev;

struct verbs_cm {
	/* Sets dev->cm_state and the cm_* operations, and has its descriptors watched. */
	int (*open)(struct verbs_dev *dev);
	int (*next_event)(struct verbs_dev *dev, struct rdmsg_dev_event *event);
	void (*close)(struct verbs_dev *dev);
};

extern const struct verbs_cm verbs_cm_rdma, verbs_cm_tcp;

struct verbs_dev {
	struct rdmsg_dev base;
	struct rdmsg_dev_ops ops;
	struct rdmsg_queue_ops queues;
	struct rdmsg_queue_ops plain_queues; /* on iWARP: those under its layer */
	const struct verbs_options *options;
	const struct verbs_data_path *data_path;
	const struct verbs_cm *cm;
	void *cm_state;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *padding; /* takes up the quirk bad_offset; or NULL */
	uint8_t port; /* the one that was asked for, or else the first that is active */
	uint32_t max_cqe; /* the device's own, of which a layer may keep some */
	uint8_t max_reads_in; /* READs that a QP serves at once */
	uint8_t max_reads_out;
	struct verbs_quirks quirks;
	bool is_iwarp;
	bool async_ended; /* the device has gone, and its event queue with it */
	bool failed; /* it has reported DEVICE_FATAL */
	int sysfs_fd, timer_fd; /* to look for its removal; -1 without siblings */
	uint32_t channels; /* made so far, by any thread */
	struct rdmsg_queue_ops refusing; /* those under refused_posts.c's layer */
	struct rdmsg_queue_ops repolled; /* those under repoll.c's layer */
	struct verbs_leftover *leftovers; /* any thread pushes, newest first */
};

static inline struct verbs_dev *
verbs_dev_of(struct rdmsg_dev *dev)
{
	return container_of(dev, struct verbs_dev, base);
}

static inline struct verbs_lane *
verbs_lane_of(struct rdmsg_lane *lane)
{
	return container_of(lane, struct verbs_lane, base);
}

static inline struct verbs_qp *
verbs_qp_of(struct rdmsg_qp *qp)
{
	return container_of(qp, struct verbs_qp, base);
}

/* The positive errno of a failed call. Providers return errno, -errno or -1, and may set none. */
static inline int
verbs_errno(int rc)
{
	int error = rc == -1 ? errno : abs(rc);

	return error > 0 ? error : EIO;
}

static inline unsigned int
verbs_mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

/* device.c */
int verbs_open(const struct verbs_options *options, const struct rdmsg_dev_env *env,
	       const struct verbs_data_path *data_path, struct rdmsg_dev **opened);
/* The contract's list(). */
int verbs_list(const struct verbs_options *options, const struct verbs_data_path *data_path,
	       char (*names)[RDMSG_DEV_NAME_SIZE], unsigned int most, bool is_auto);
void verbs_leave_over(struct verbs_dev *dev, struct verbs_leftover *leftover,
		      void (*dispose)(struct verbs_leftover *leftover));
/* Leaves the sentence for a verb that failed. The action reads as "create a QP". */
int verbs_fail(const struct verbs_dev *dev, int error, const char *action);
/* Without a few to spare, libibverbs finds no device or GID, and does not say why. */
bool verbs_lacks_descriptors(void);

/* probe.c */
int verbs_probe(struct verbs_dev *dev);

/* quirks.c */
struct verbs_quirks verbs_quirks_of(uint32_t vendor_id);

/* refused_posts.c */
void verbs_refused_posts_wrap(struct verbs_dev *dev);

/* repoll.c */
void verbs_repoll_wrap(struct verbs_dev *dev);

/* memory.c */
int verbs_mr_register(struct rdmsg_dev *base, void *addr, size_t length, unsigned int access,
		      struct rdmsg_mr **registered);
int verbs_mr_deregister(struct rdmsg_dev *base, struct rdmsg_mr *registered);
void verbs_mr_settle(struct rdmsg_dev *base);
/* As verbs_fail(), for a verb that pins about so many bytes: it may be the memlock limit. */
int verbs_fail_pinning(const struct verbs_dev *dev, int error, const char *action, size_t bytes);

/* queues.c */
int verbs_lane_create(struct rdmsg_dev *base, const struct rdmsg_lane_conf *conf,
		      struct rdmsg_lane **created);
int verbs_lane_destroy(struct rdmsg_lane *base);
int verbs_qp_create(struct rdmsg_lane *base, const struct rdmsg_qp_conf *conf,
		    struct rdmsg_qp **created);
int verbs_qp_query(struct rdmsg_qp *base, enum rdmsg_qp_state *state, uint32_t *peer_qp_num);
int verbs_qp_destroy(struct rdmsg_qp *base);

/* sleep.c */
int verbs_channel_create(struct verbs_lane *lane);
int verbs_lane_fd(struct rdmsg_lane *base);
int verbs_lane_arm(struct rdmsg_lane *base, uint64_t *wake_ns);

/* path.c */
int verbs_qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state,
		    const struct rdmsg_route *packed);
/* Lays the options over what a connection manager found, and packs the result. */
void verbs_path_pack(const struct verbs_dev *dev, const struct verbs_path *found,
		     struct rdmsg_route *packed);

/* retry.c; a timeout of 0 is unknown */
/* The code of the ACK timeout with which a NIC's retries fit into that time. */
uint8_t verbs_ack_timeout_within(uint64_t timeout_ns);
void verbs_set_retries(const struct verbs_dev *dev, uint64_t timeout_ns, struct ibv_qp_attr *attr);

/* events.c */
/* Makes the descriptor non-blocking, and part of the device's event_fd. */
int verbs_watch(struct verbs_dev *dev, int fd);
int verbs_watch_removal(struct verbs_dev *dev);
void verbs_describe_removal(const struct verbs_dev *dev, struct rdmsg_dev_event *event);
int verbs_next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event);

#endif
