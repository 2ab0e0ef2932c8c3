/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What every device does, whatever carries its data: it registers memory and sets up connections.
 *
 *   device  One open driver. Opened and closed while nothing else uses it.
 *   mr      A registered range. Any thread may register or deregister one, at any time.
 *   cm_id   A listener, or one end of a connection's set-up. The control thread's alone, as is
 *           next_event(). It never refers to a path: only plain values pass between the two.
 *
 * A driver embeds each base structure at the start of its own. Calls return 0 or -errno. One that
 * fails off the data path leaves a sentence with rdmsg_fail(). A driver keeps no thread, opens
 * every descriptor close-on-exec, and takes time and randomness from dev->env.
 *
 *   dialler                                   listener
 *   cm_resolve    -> RESOLVED (route)         cm_listen
 *   cm_connect (endpoint, data)          -->  REQUEST (new id, route, data)
 *   RESPONSE (route, data) or REJECTED   <--  cm_accept (endpoint, data) or cm_reject
 *   cm_establish                         -->  ESTABLISHED, which data may overtake
 *   cm_release                           -->  DISCONNECTED, which may overtake data
 *
 * Either id can be released at any step, and the other end then gets REJECTED, UNREACHABLE or
 * DISCONNECTED, as it does when the peer's process dies.
 */
#ifndef RDMSG_PATH_DEVICE_H
#define RDMSG_PATH_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_bitops.h>
#include <rte_common.h>

#include "util/address.h"
#include "util/error.h"
#include "util/option.h"

#define RDMSG_MAX_DEVICES 16 /* of one engine */
#define RDMSG_DEV_NAME_SIZE 64
#define RDMSG_DEV_MAX_SGE 16 /* no device reports more than this */
#define RDMSG_CM_CONNECT_DATA 56 /* private data of a connect */
#define RDMSG_CM_REPLY_DATA 128 /* private data of an accept or a reject */

struct rte_mbuf;
struct rdmsg_queue_ops;
struct path_ops;
struct tls;
struct tls_context;

/* Objects have a word for each driver that wraps. */
enum rdmsg_wrapper {
	RDMSG_WRAPPER_CAPTURE,
	RDMSG_WRAPPER_FAULT,
	RDMSG_WRAPPER_SECURE,
	RDMSG_WRAPPERS,
};

/* Both functions may be called from any thread. */
struct rdmsg_dev_env {
	uint64_t (*now_ns)(void *arg);
	uint64_t (*random)(void *arg);
	void *arg;
	/*
	 * How long the caller bears with a silent peer, or 0. A device should retry several times
	 * within it, and for longer if it can.
	 */
	uint64_t timeout_ns;
	uint32_t send_depth; /* what the caller would like of each QP, or 0 */
	/*
	 * NULL for an engine's only device. Otherwise RDMSG_MAX_DEVICES places with the engine's
	 * open devices, this one among them once open() has returned, and NULL in the rest. It is
	 * for open(), close() and the control thread's calls, which never run at the same time.
	 *
	 * Devices whose connection managers have the same ports listen on one address together:
	 * each gets its own id, whichever is released first, and a request comes from the device
	 * that suits it.
	 */
	struct rdmsg_dev *const *siblings;
	struct tls_context *tls; /* NULL unless peers must prove a key */
	bool encrypts; /* what crosses a network after that */
};

/* Of a device with queues. */
struct rdmsg_dev_caps {
	uint32_t max_qps;
	uint32_t max_cqe;
	uint32_t max_qp_wr; /* of one send or receive queue; tried only up to env.send_depth */
	uint32_t max_srq_wr; /* 0: no SRQ, so every QP needs a receive queue */
	uint32_t max_sge; /* of any send work request, inline ones too; at least 1 */
	uint32_t max_inline; /* bytes; may be 0 */
	uint32_t max_transfer; /* bytes of one work request; at least 1 MiB */
	bool needs_lkey; /* false: any local memory will do, and lkeys are ignored */
	bool last_wqe_event; /* a QP on an SRQ is known to raise LAST_WQE after RTR, then ERR */
	bool flushes_receives; /* a QP's own receives are known to complete in ERR */
	bool ends_with_connection; /* as on iWARP: see dev/dev.h */
	bool sets_up_apart; /* a handshake goes another way than data, and so says nothing of that
			     */
};

struct rdmsg_dev_counter {
	const char *name;
	const char *help;
};

struct rdmsg_dev {
	const struct rdmsg_dev_ops *ops;
	const struct path_ops *transport; /* see path/path.h; left NULL by a driver with queues */
	const struct rdmsg_queue_ops *queues; /* see dev/dev.h; NULL if it is a transport itself */
	struct rdmsg_dev_caps caps;
	struct rdmsg_keys *keys; /* see path/keys.h; NULL unless software checks a peer's keys */
	struct rdmsg_dev_env env;
	char name[RDMSG_DEV_NAME_SIZE]; /* for logs: "mlx5_0" */
	unsigned int index; /* among the engine's, which sets it */
	bool speaks_tls; /* its connection manager does, so lib/secure need not */
	bool opened_down; /* it has siblings, and no port is up until an event says so */
	int event_fd; /* readable when next_event() has work, its timers' too; or -1 */
	const struct rdmsg_dev_counter *counters; /* what lane->counters holds */
	unsigned int counter_count;
	void *wrappers[RDMSG_WRAPPERS]; /* see dev/wrap.h; NULL in a new device */
};

enum rdmsg_access {
	RDMSG_ACCESS_LOCAL_WRITE = 1 << 0, /* without it, read-only memory can be registered */
	RDMSG_ACCESS_REMOTE_READ = 1 << 1,
	RDMSG_ACCESS_REMOTE_WRITE = 1 << 2, /* needs LOCAL_WRITE */
	RDMSG_ACCESS_MAP = 1 << 3, /* the range lies in an area, which peers may be let map */
	/* Only a completion orders what the device stores there. Not with remote access. */
	RDMSG_ACCESS_RELAXED = 1 << 4,
	RDMSG_ACCESS_READ_TARGET = 1 << 5, /* READs land there; needs LOCAL_WRITE */
};

struct rdmsg_mr {
	uint32_t lkey; /* of no use if the range has remote access */
	uint32_t rkey; /* may be that of an earlier registration */
	/* What peers call the first byte. It is random, so that an earlier key misses the range. */
	uint64_t remote_addr;
};

/* All of a memfd, sealed so that whoever gets the descriptor can only read it. */
struct rdmsg_share {
	void *addr;
	size_t length;
	int fd;
};

/* What the connection manager must know of this end, as plain values. */
struct rdmsg_endpoint {
	uint32_t qp_num; /* never 0, unique in its lane, and free for reuse once destroyed */
	uint32_t driver_data[7]; /* the last three are for drivers that wrap */
	uint32_t psk; /* for cm_connect(): the only key to offer, counted from 1; or 0 for each */
	bool is_scout; /* the connect is to be rejected, and another will follow for this QP */
};

/* What an end must know of its peer. A copy is good until its cm_id is released. */
struct rdmsg_route {
	uint64_t driver_data[16];
	struct tls *tls; /* for the path to hold, if it is to be encrypted */
	uint64_t psk; /* the key that was proven, counted from 1; or 0 */
	/* These two are the caller's to set before it joins. */
	uint64_t timeout_ns; /* of this connection; 0 for env.timeout_ns */
	uint64_t peer_timeout_ns; /* the peer's, or less; 0 if unknown */
};

/* Laid out as struct ibv_sge. The length is never 0. */
struct rdmsg_sge {
	uint64_t addr;
	uint32_t length;
	uint32_t lkey;
};

enum rdmsg_opcode {
	RDMSG_OP_SEND,
	RDMSG_OP_WRITE,
	RDMSG_OP_READ,
	RDMSG_OP_RECV,
};

struct rdmsg_cm_id {
	struct rdmsg_dev *dev;
	void *owner; /* the caller's own; NULL in a new id, as are the wrappers' words */
	void *wrappers[RDMSG_WRAPPERS];
};

enum rdmsg_dev_event_type {
	/* Of a cm_id. The last three can repeat, in any order. */
	RDMSG_DEV_RESOLVED,
	RDMSG_DEV_REQUEST,
	RDMSG_DEV_RESPONSE,
	RDMSG_DEV_ESTABLISHED,
	RDMSG_DEV_REJECTED, /* by cm_reject(), with its data; with none if nobody listens */
	RDMSG_DEV_UNREACHABLE, /* set-up failed: see error and detail */
	RDMSG_DEV_DISCONNECTED,
	/* Of a QP, named by its tag. */
	RDMSG_DEV_QP_FATAL,
	RDMSG_DEV_LAST_WQE,
	/* Of a lane, named by its tag: a CQ or the SRQ is dead. */
	RDMSG_DEV_LANE_FATAL,
	/* Of the device. Only the first ends anything. */
	RDMSG_DEV_DEVICE_FATAL,
	RDMSG_DEV_PORT_DOWN, /* its tag is the number of ports in use that are still up */
	RDMSG_DEV_PORT_UP,
	RDMSG_DEV_ADDRESS_CHANGE, /* with a `local`: that address, on any port, has lost its link */
};

/* A copy of an event that has been acknowledged already. */
struct rdmsg_dev_event {
	enum rdmsg_dev_event_type type;
	/*
	 * A positive errno, or 0. A REQUEST with one has been turned away already, and is only to
	 * be released. EKEYREJECTED is a wrong key, ENOKEY one at only one end, and EBADMSG a
	 * handshake that was changed.
	 */
	int error;
	uint64_t tag;
	struct rdmsg_cm_id *id; /* after a REQUEST the caller must release it */
	struct rdmsg_cm_id *listener; /* REQUEST */
	struct rdmsg_route path; /* RESOLVED, REQUEST, RESPONSE */
	char local[RDMSG_ADDRESS_SIZE]; /* both: RESOLVED, REQUEST, RESPONSE */
	char peer[RDMSG_ADDRESS_SIZE];
	uint8_t data_length; /* the data may have been padded with zeros */
	uint8_t data[RDMSG_CM_REPLY_DATA];
	char detail[200]; /* a failure's cause and remedy, where the type does not say it all */
};

struct rdmsg_dev_ops {
	/* After a deregistration that fails the device may still touch the range, until close(). */
	int (*mr_register)(struct rdmsg_dev *dev, void *addr, size_t length, unsigned int access,
			   struct rdmsg_mr **mr);
	/* Once it has returned 0, and mr_settle() after it, no peer touches the range. */
	int (*mr_deregister)(struct rdmsg_dev *dev, struct rdmsg_mr *mr);
	/* Waits once for all that this thread has deregistered. May be NULL. */
	void (*mr_settle)(struct rdmsg_dev *dev);
	/* Gives a new range another's rkey and remote_addr. NULL unless the device has `keys`. */
	void (*mr_rename)(struct rdmsg_dev *dev, struct rdmsg_mr *mr, const struct rdmsg_mr *name);
	/*
	 * Lets the device give the descriptor to any peer that is sent data from the share, until
	 * the share is removed, which no outstanding request may use by then. One thread at a time,
	 * while lanes run. Both are NULL for a device that has no use for it.
	 */
	void (*share_add)(struct rdmsg_dev *dev, const struct rdmsg_share *share);
	void (*share_remove)(struct rdmsg_dev *dev, const struct rdmsg_share *share);
	/*
	 * Any thread: maps zeroed memory, which peers with a key to all of it, and just this remote
	 * access, can map too. Closing comes before its ranges are deregistered, and the caller
	 * then unmaps it. Both are NULL for a device that has no use for it.
	 */
	int (*area_open)(struct rdmsg_dev *dev, size_t length, unsigned int access, void **addr);
	void (*area_close)(struct rdmsg_dev *dev, void *addr);

	/* Any thread: checks an address as a person typed it and writes its canonical form. */
	int (*address_parse)(const struct rdmsg_dev *dev, const char *text, bool listening,
			     char canonical[RDMSG_ADDRESS_SIZE]);

	/*
	 * The control thread's calls. None waits for a peer, and addresses are canonical. Listening
	 * fails with EADDRNOTAVAIL on an address that is not for this device.
	 */
	int (*cm_listen)(struct rdmsg_dev *dev, const char *address, struct rdmsg_cm_id **id,
			 char bound[RDMSG_ADDRESS_SIZE]);
	int (*cm_resolve)(struct rdmsg_dev *dev, const char *address, struct rdmsg_cm_id **id);
	int (*cm_connect)(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint,
			  const void *data, size_t length);
	int (*cm_accept)(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint,
			 const void *data, size_t length);
	int (*cm_reject)(struct rdmsg_cm_id *id, const void *data, size_t length);
	int (*cm_establish)(struct rdmsg_cm_id *id);
	/* Disconnects if need be. No later event names the id. A listener's children live on. */
	void (*cm_release)(struct rdmsg_cm_id *id);
	/* An address of that family at which peers can reach just this device. May be NULL. */
	bool (*own_address)(struct rdmsg_dev *dev, int family, struct sockaddr_storage *address);
	/* Returns 1 with an event, or 0 if there is none now. */
	int (*next_event)(struct rdmsg_dev *dev, struct rdmsg_dev_event *event);

	void (*close)(struct rdmsg_dev *dev);
};

/* A dial prefers the lowest. */
enum rdmsg_rank {
	RDMSG_RANK_MEMORY = -1,
	RDMSG_RANK_RDMA,
	RDMSG_RANK_SOCKETS,
};

struct rdmsg_driver {
	const char *name;
	const char *summary;
	struct rdmsg_option_table options;
	/*
	 * A driver has one of these two. Both get their options parsed, which stay in place until
	 * close(). One that wraps is put around the named driver whenever any of its options is
	 * given. It changes the device in place, or not at all if it fails.
	 */
	int (*open)(const void *options, const struct rdmsg_dev_env *env, struct rdmsg_dev **dev);
	int (*wrap)(const void *options, struct rdmsg_dev *dev);
	const struct path_ops *transport; /* what open() gives its device, if any */
	/* A wrapper's, or NULL: whether its options can apply to that driver. */
	int (*check_inner)(const void *options, const struct rdmsg_driver *inner);
	/*
	 * May be NULL. If the options leave open which device is meant, writes a value of dev= for
	 * each that is active and suits them, up to `most`, and returns how many there are.
	 * Otherwise it returns -1. For `auto` it leaves out those that would hinder its other
	 * drivers.
	 */
	int (*list)(const void *options, char (*names)[RDMSG_DEV_NAME_SIZE], unsigned int most,
		    bool is_auto);
	enum rdmsg_rank rank;
	struct rdmsg_driver *next; /* the registry's */
};

void rdmsg_driver_register(struct rdmsg_driver *driver);

#define RDMSG_DRIVER_REGISTER(driver) \
	RTE_INIT(driver##_register) \
	{ \
		rdmsg_driver_register(&(driver)); \
	}

/* The head of the registry, which is sorted by name. */
const struct rdmsg_driver *rdmsg_drivers(void);
const struct rdmsg_driver *rdmsg_driver_find(const char *name);

/* What a device's user waits on: event_fd, or what a wrapper has put in its place. */
int rdmsg_dev_event_fd(const struct rdmsg_dev *dev);

/* The processor's counter, and the kernel's random numbers. EAL must have started. */
struct rdmsg_dev_env rdmsg_dev_env_real(void);

static inline uint64_t
rdmsg_route_timeout_ns(const struct rdmsg_dev *dev, const struct rdmsg_route *route)
{
	return route->timeout_ns != 0 ? route->timeout_ns : dev->env.timeout_ns;
}

/* Adds to a counter that one thread writes and any may read. It is a plain load and store. */
static inline void
rdmsg_count(uint64_t *counter, uint64_t n)
{
	__atomic_store_n(counter, *counter + n, __ATOMIC_RELAXED);
}

#endif
