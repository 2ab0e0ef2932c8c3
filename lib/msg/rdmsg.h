/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * rdmsg: rte_mbufs as reliable, ordered messages over RDMA, from the application's own lcore loop.
 *
 * An *engine* is its open devices and one control thread. A *worker* is one lcore's private queues,
 * timers and counters. *Listeners* and *connections* belong to a worker. A *message* is one mbuf
 * chain: its bytes arrive whole, once and in order, and its metadata does not travel.
 *
 *     rte_eal_init
 *       rdmsg_open
 *         rdmsg_mbufs_needed, rte_pktmbuf_pool_create
 *           rdmsg_worker_create
 *             rdmsg_listen, rdmsg_connect
 *             loop: rdmsg_poll, rdmsg_rx_burst, rdmsg_tx_burst
 *           rdmsg_worker_destroy
 *       rdmsg_close
 *     rte_mempool_free
 *
 * Threads. Calls that take a worker, or a listener, are for the thread that owns the worker, unless
 * they say otherwise. The first rdmsg_poll() binds the owner, which is an lcore or a registered
 * thread. On any other they fail with EPERM, and a poll or a burst returns 0 with that rte_errno.
 * Calls that take an engine are for one thread at a time, unless they say otherwise.
 *
 * Errors. Control calls return 0 or -errno, and constructors NULL with rte_errno set. Each failure
 * leaves a sentence for rdmsg_last_error().
 *
 * Compatibility. A structure that starts with `size` may grow: set that field to its sizeof. Any
 * field left zero means the default. Enumerations only grow, so ignore events that you do not know.
 */
#ifndef RDMSG_H
#define RDMSG_H

#include <stddef.h>
#include <stdint.h>

#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RDMSG_API __attribute__((visibility("default")))

#define RDMSG_PRIVATE_DATA_MAX 32 /**< Bytes that a dial or an accept can carry. */
#define RDMSG_DIAL_ADDRESSES_MAX 32
#define RDMSG_DEVICE_NAME_MAX 64 /**< Bytes of a device's name, with its terminator. */
#define RDMSG_ADDRESS_MAX 80 /**< Bytes of an address as text, with its terminator. */

struct rdmsg;
struct rdmsg_worker;
struct rdmsg_listener;
struct rdmsg_mem;

/** A connection. 0 is invalid. After its closed event a handle is stale, and gives ESTALE. */
typedef uint64_t rdmsg_conn_t;

/** The release, as "MAJOR.MINOR.PATCH". */
RDMSG_API const char *rdmsg_version(void);

/** The cause and remedy of the calling thread's last failed call. Bursts set only rte_errno. */
RDMSG_API const char *rdmsg_last_error(void);

/* Engines */

/**
 * Opens an engine from a device string such as "shm" or "verbs,dev=mlx5_0,timeout=3s". A plus sign
 * joins devices, as in "shm+verbs+tcp", and "auto" is all that the host has. A dial then gets the
 * best path that works.
 */
RDMSG_API struct rdmsg *rdmsg_open(const char *spec);

/** Start no control thread: the caller runs rdmsg_control_step(), and every worker, itself. */
#define RDMSG_ENV_MANUAL_CONTROL (1u << 0)

/** What an engine takes from the world, so that a simulation can hand in its own. */
struct rdmsg_env {
	uint32_t size;
	uint32_t flags;
	uint64_t (*now_ns)(void *arg); /**< Never goes back. Telemetry's threads call it too. */
	uint64_t (*random)(void *arg);
	void *arg;
};

RDMSG_API struct rdmsg *rdmsg_open_env(const char *spec, const struct rdmsg_env *env);

/** Does the control thread's work that is due now. Returns how many things it handled. */
RDMSG_API int rdmsg_control_step(struct rdmsg *engine);

/**
 * Closes the engine, after which its pools may be freed. Memory that is still registered is
 * deregistered, and its handles are gone.
 *
 * @return -EBUSY, with nothing closed, while it has workers or wrapped buffers. -EIO, with the
 * engine closed, if Tx buffers were still counted as in flight, which would be a bug in the
 * library.
 */
RDMSG_API int rdmsg_close(struct rdmsg *engine);

/** The engine's driver, as its device string has it: "tcp", "shm+tcp" or "auto". Any thread. */
RDMSG_API const char *rdmsg_driver(const struct rdmsg *engine);

/** The random stamp by which peers tell this engine from a restarted one. Any thread. */
RDMSG_API uint64_t rdmsg_incarnation(const struct rdmsg *engine);

/** The Tx mbufs that all workers hold, as of their last millisecond of polling. Any thread. */
RDMSG_API int64_t rdmsg_tx_in_flight(const struct rdmsg *engine);

/* Options */

struct rdmsg_option_info {
	uint32_t size;
	uint32_t reserved;
	const char *name;
	const char *driver; /**< NULL if it is the engine's own, and so valid with every driver. */
	const char *help;
	const char *default_value;
	char range[160]; /**< What it takes: "1 to 1024". */
	char value[256]; /**< What is in effect, in a form that parses back. */
};

/**
 * Describes one option in effect on an engine, or with NULL one of all that there are, which needs
 * no EAL. Returns -ENOENT past the last. Any thread.
 */
RDMSG_API int rdmsg_option_describe(const struct rdmsg *engine, unsigned int index,
				    struct rdmsg_option_info *info);

/** Names one of the drivers that were built in, or returns NULL past the last. Needs no EAL. */
RDMSG_API const char *rdmsg_driver_describe(unsigned int index, const char **summary);

/** Checks a device string without opening anything. Needs no EAL. */
RDMSG_API int rdmsg_spec_check(const char *spec);

/** As rdmsg_option_describe(), for the engine that a device string would open. Needs no EAL. */
RDMSG_API int rdmsg_spec_describe(const char *spec, unsigned int index,
				  struct rdmsg_option_info *info);

/* Pools */

/** How one mbuf pool will be used. */
struct rdmsg_pool_plan {
	uint32_t size;
	uint32_t workers; /**< Workers that receive into it; 0 for a pool that is only sent from. */
	uint32_t tx_conns; /**< Connections that may each hold `tx_cap` of its mbufs to send. */
	uint32_t held; /**< Mbufs that the application itself holds at most. */
	uint32_t data_room; /**< As for rte_pktmbuf_pool_create(); RTE_MBUF_DEFAULT_BUF_SIZE. */
	uint32_t cache_size; /**< As for rte_pktmbuf_pool_create(). */
	uint32_t lcores; /**< Lcores that take from it or free to it; by default all. */
	/**
	 * The longest message, which each of tx_conns and stalled_conns may then hold. By default
	 * it is the engine's limit, and of tx_conns only one, and those that are stalled, hold more
	 * than `tx_cap`.
	 */
	uint32_t max_message;
	uint32_t tx_workers; /**< Workers that have it as their tx_pool, but receive elsewhere. */
	/**
	 * Connections that may each sit on a message that is arriving or was not taken, because
	 * they are paused or their peers are slow. That many never delay another.
	 */
	uint32_t stalled_conns;
};

/**
 * Returns the mbufs that such a pool needs, caches included, or -errno. The engine remembers its
 * latest plan with workers. Those then created on a pool of at least that size leave the
 * application's share alone, unless more connections stall than were planned.
 */
RDMSG_API int rdmsg_mbufs_needed(const struct rdmsg *engine, const struct rdmsg_pool_plan *plan);

/** The memory that a configuration takes. */
struct rdmsg_footprint {
	uint32_t size;
	uint32_t mbufs; /**< As rdmsg_mbufs_needed() gives them. */
	uint64_t worker_bytes; /**< Of EAL's heap, for each worker; its driver may take more. */
	uint64_t frame_bytes; /**< Of those, what is registered with the device. */
	uint64_t queue_bytes; /**< A NIC's queues for each worker, reckoned for a ConnectX. */
};

/**
 * Sizes a device string without opening anything, for a device with ample limits. Needs no EAL if
 * the plan gives its lcores.
 */
RDMSG_API int rdmsg_spec_footprint(const char *spec, const struct rdmsg_pool_plan *plan,
				   struct rdmsg_footprint *footprint);

/**
 * Like rte_pktmbuf_pool_create(), for a pool from which peers on `shm` copy directly once it is
 * registered. A peer that is sent data from it can read, but never write, ALL of its buffers, now
 * and later. Its buffers are pinned and external, and may have no IOVA: it cannot hold clones or
 * serve a NIC's own queues. Any engine of this process can use it. Once none has it registered,
 * rte_mempool_free() frees it. Returns NULL with rte_errno on failure.
 */
RDMSG_API struct rte_mempool *rdmsg_pool_create_shared(const char *name, unsigned int n,
						       unsigned int cache_size, uint16_t priv_size,
						       uint16_t data_room_size, int socket_id);

/**
 * Registers a pool, so that data in it is sent without a copy. Peers can reach it only if it is a
 * shared one. A worker registers its own pools. Calls nest, and rdmsg_close() undoes those that are
 * left.
 */
RDMSG_API int rdmsg_pool_register(struct rdmsg *engine, struct rte_mempool *pool);

/** Undoes one registration. No connection may still hold an mbuf with data in the pool. */
RDMSG_API int rdmsg_pool_unregister(struct rdmsg *engine, struct rte_mempool *pool);

/* Workers */

struct rdmsg_worker_conf {
	uint32_t size;
	uint32_t id; /**< 1 to 1023, by which a dial can ask for it; by default the lowest free. */
	/**
	 * The most of rx_pool that it may use. By default it counts on what other workers have
	 * left, and uses whatever is free while paused or slow connections hold that.
	 */
	uint64_t rx_mbufs;
	/**
	 * Required. Messages arrive in its mbufs, and the worker lives on its NUMA socket. With
	 * fewer mbufs than rdmsg_mbufs_needed() gives, the message limit and the windows shrink to
	 * fit.
	 */
	struct rte_mempool *rx_pool;
	/** For the engine's own Tx buffers, which hold what it copies; by default rx_pool. */
	struct rte_mempool *tx_pool;
};

RDMSG_API struct rdmsg_worker *rdmsg_worker_create(struct rdmsg *engine,
						   const struct rdmsg_worker_conf *conf);

/**
 * Closes the worker's listeners, aborts its connections without events, and frees every mbuf that
 * it holds. An engine call, for a worker that is not running.
 */
RDMSG_API void rdmsg_worker_destroy(struct rdmsg_worker *worker);

/**
 * Gives up ownership, so that another thread may use the worker, and poll it. Any thread may make
 * this call, once the owner has stopped using the worker.
 */
RDMSG_API void rdmsg_worker_detach(struct rdmsg_worker *worker);

/** Any thread. */
RDMSG_API uint16_t rdmsg_worker_id(const struct rdmsg_worker *worker);

/* Events */

/** A connection's events come between its CONNECTED and its CLOSED, but for REQUEST. */
enum rdmsg_event_type {
	RDMSG_EVENT_REQUEST = 1, /**< A peer dials: accept or reject it, now or later. */
	RDMSG_EVENT_CONNECTED, /**< No message comes before it. */
	RDMSG_EVENT_INTERRUPTED, /**< With `resume`: the link broke. RESUMED or CLOSED follows. */
	RDMSG_EVENT_RESUMED, /**< Nothing was lost or repeated. */
	RDMSG_EVENT_DONE, /**< Exactly one for each read or write, in their order. */
	RDMSG_EVENT_WRITABLE, /**< Follows every EAGAIN: try again. */
	RDMSG_EVENT_FINISHED, /**< The peer half-closed, and all its messages were taken. */
	RDMSG_EVENT_CLOSED, /**< Exactly one. Every mbuf sent was freed, or else quarantined. */
	/**
	 * Of no connection: the worker has lost its last device, for `closed.reason`. Its
	 * connections close and it takes no more. Destroy it; after a device's failure, close the
	 * engine too.
	 */
	RDMSG_EVENT_WORKER_FAILED,
	/**
	 * Only with several devices: which one the connection is on. It follows CONNECTED, and the
	 * RESUMED of each move to another. rdmsg_conn_query() says why it has no better one.
	 */
	RDMSG_EVENT_PATH,
	/**
	 * The peer has been silent for the connection's quiet time. Nothing has failed: BACK
	 * follows, or CLOSED. The two alternate, and a pair that no poll has reported is dropped.
	 * Neither comes between INTERRUPTED and RESUMED.
	 */
	RDMSG_EVENT_QUIET,
	RDMSG_EVENT_BACK, /**< The peer was heard again. Its messages may come first. */
};

/** Why a connection closed. */
enum rdmsg_reason {
	RDMSG_REASON_FINISHED = 1, /**< Both ends half-closed and took everything. */
	RDMSG_REASON_ABORTED, /**< By this end's rdmsg_abort() or rdmsg_reject(). */
	RDMSG_REASON_DISCONNECTED, /**< The peer aborted, or its process ended. */
	RDMSG_REASON_TIMEOUT, /**< The peer fell silent. */
	RDMSG_REASON_NO_LISTENER,
	RDMSG_REASON_UNREACHABLE,
	RDMSG_REASON_REJECTED, /**< By the peer's rdmsg_reject(), whose code the event has. */
	RDMSG_REASON_EXPIRED, /**< Set-up took longer than `connect_timeout`. */
	RDMSG_REASON_PEER_FULL, /**< The peer is at its `max_conns`. */
	RDMSG_REASON_NO_WORKER, /**< The worker that was asked for does not listen there. */
	RDMSG_REASON_VERSION, /**< The peer speaks another version of the protocol. */
	RDMSG_REASON_PROTOCOL, /**< The peer sent something impossible. */
	RDMSG_REASON_STALLED, /**< Not used: a peer that answers is waited for. */
	RDMSG_REASON_RETRY_EXCEEDED, /**< The device got no acknowledgement. */
	RDMSG_REASON_QP_ERROR, /**< The queue pair failed. */
	RDMSG_REASON_BAD_COMPLETION, /**< The device reported work that was never posted. */
	RDMSG_REASON_SETUP_FAILED, /**< A resource for the connection could not be had. */
	RDMSG_REASON_DEVICE_FAILED, /**< Its device or a CQ died. */
	RDMSG_REASON_ACCESS_DENIED, /**< A read or a write was refused, by either end. */
	RDMSG_REASON_GAVE_UP, /**< It could not be resumed within `patience`. */
	RDMSG_REASON_PEER_RESTARTED, /**< Another incarnation answers at the peer's address. */
	RDMSG_REASON_FORGOTTEN, /**< The peer had closed it, so it could not be resumed. */
	RDMSG_REASON_PORT_DOWN, /**< Only interrupts: its device's port went down. */
	RDMSG_REASON_MOVING, /**< Only interrupts: a better path works. */
	RDMSG_REASON_WRONG_PSK, /**< The two ends' `psk_file` have no key in common. */
	RDMSG_REASON_NO_PSK, /**< Only one end has a `psk_file`. */
	RDMSG_REASON_ENCRYPT_DIFFERS, /**< Only one end has `encrypt=off`. */
	RDMSG_REASON_TAMPERED, /**< What came was changed or replayed on its way. */
};

/** A reason's short name, such as "timeout". */
RDMSG_API const char *rdmsg_reason_name(unsigned int reason);

/** A sentence with a reason's cause and remedy. */
RDMSG_API const char *rdmsg_reason_text(unsigned int reason);

/** 96 bytes, in every release. */
struct rdmsg_event {
	uint32_t type; /**< enum rdmsg_event_type */
	uint32_t reserved;
	rdmsg_conn_t conn;
	uint64_t user; /**< User context, from rdmsg_conn_params.user. */
	union {
		/** REQUEST and CONNECTED. */
		struct {
			/** Where it came in; NULL for a dial, or once the listener is closed. */
			struct rdmsg_listener *listener;
			uint32_t length;
			uint8_t data[RDMSG_PRIVATE_DATA_MAX]; /**< The peer's private data. */
		} peer;
		/** CLOSED. */
		struct {
			uint32_t reason; /**< enum rdmsg_reason */
			uint32_t code; /**< The peer's, if it rejected; else an errno, or 0. */
			uint64_t accepted; /**< Messages that rdmsg_tx_burst() took. */
			uint64_t delivered; /**< How many of those the peer is known to have taken.
					     */
			uint64_t received; /**< Messages that rdmsg_rx_burst() handed out. */
		} closed;
		/** INTERRUPTED. */
		struct {
			uint32_t reason; /**< enum rdmsg_reason */
		} interrupted;
		/** PATH. */
		struct {
			char device[RDMSG_DEVICE_NAME_MAX]; /**< "shm", "mlx5_0" or "tcp". */
		} path;
		/** DONE. The local memory is the application's again. */
		struct {
			uint64_t cookie;
			uint64_t length;
			/**
			 * 0, or a positive errno, after which the connection closes:
			 *  - EACCES: the peer's device refused the key, as after a revoke.
			 *  - ECONNABORTED: the connection ended meanwhile. Any part may have moved.
			 *  - ECANCELED: it ended before this began. No byte has moved.
			 *  - EIO: the device failed, and may touch the memory until rdmsg_close().
			 */
			uint32_t status;
		} done;
		uint8_t padding[72];
	};
};

/** Postpone creating, modifying and destroying QPs, which can take a device milliseconds. */
#define RDMSG_POLL_NO_SLOW (1u << 0)

/**
 * Drives the worker: completions, credits, queued sends, timers, and at most one slow step. Call it
 * often, since a worker that does not poll looks dead to its peers after their timeout.
 *
 * @return The number of events written. Those that did not fit are kept.
 */
RDMSG_API unsigned int rdmsg_poll(struct rdmsg_worker *worker, struct rdmsg_event *events,
				  unsigned int max_events, unsigned int flags);

/**
 * Shares a port with the application's own receive loop: see the roce driver's option `rx=app`.
 * Takes the frames that are the engine's, which later polls deal with: RoCE, ARP and ping, for its
 * own address and VLAN. Any worker may be given any frame. With other drivers it takes nothing.
 *
 * @return How many frames stay the caller's. They are unchanged, in order, at the array's front.
 */
RDMSG_API uint16_t rdmsg_port_input(struct rdmsg_worker *worker, struct rte_mbuf **frames,
				    uint16_t n);

/* Sleeping. A worker that never makes these calls pays nothing for them. */

/**
 * The worker's descriptor for epoll, poll or select, or -errno. It is always the same, and the
 * worker's to close. Only wait for it to be readable, and only after rdmsg_worker_arm().
 */
RDMSG_API int rdmsg_worker_fd(struct rdmsg_worker *worker);

/**
 * Prepares to sleep: the descriptor becomes readable once the worker needs a poll, for a message,
 * an event or a timer. It may also do so for nothing. Any other call on the worker ends the
 * promise, so arm last, and before every wait.
 *
 * @return 0; or -EAGAIN if there is work now: poll, take the messages, and try again. To sleep
 * while a connection's messages wait, pause it.
 */
RDMSG_API int rdmsg_worker_arm(struct rdmsg_worker *worker);

/**
 * Arms the worker and waits for it, for an application with nothing else to wait for.
 *
 * @param timeout_ms -1 for no limit.
 * @return 0 when it needs a poll, -ETIMEDOUT, or -EINTR.
 */
RDMSG_API int rdmsg_worker_wait(struct rdmsg_worker *worker, int timeout_ms);

/* Listening and dialling */

/**
 * Listens on a numeric "IPV4:PORT", "[IPV6]:PORT" or ":PORT", or on a name for shm. Workers of one
 * engine that listen on one address share its connections. It waits for the control thread.
 * Of a list as for rdmsg_connect(), it takes the first address that is the device's, and fails if
 * that is in use.
 */
RDMSG_API int rdmsg_listen(struct rdmsg_worker *worker, const char *address,
			   struct rdmsg_listener **listener);

/** The address that was bound, with the real port for ":0". */
RDMSG_API const char *rdmsg_listener_address(const struct rdmsg_listener *listener);

/**
 * Stops listening, and waits for the control thread. Connections live on, and so do requests that
 * were reported already. Events that name the listener stay valid until the next poll.
 */
RDMSG_API void rdmsg_listener_close(struct rdmsg_listener *listener);

/**
 * On `shm`, messages of 4 KiB or more may arrive attached to the bytes where they lie, in memory
 * that the peer shares. Those bytes are read-only here, the peer can still change them, and they
 * cannot go to a NIC's queue. They stay valid until the mbuf is freed, on any thread and at any
 * time. With other drivers it changes nothing.
 */
#define RDMSG_CONN_RX_IN_PLACE (UINT64_C(1) << 0)

/** For rdmsg_connect() and rdmsg_accept(), which also take NULL. */
struct rdmsg_conn_params {
	uint32_t size;
	uint16_t peer_worker; /**< A dial's: the listening worker's id; by default any. */
	uint16_t data_length; /**< Up to RDMSG_PRIVATE_DATA_MAX. */
	const void *data; /**< Private data for the peer's REQUEST or CONNECTED event. */
	uint64_t user; /**< User context, which every event carries. */
	uint64_t flags; /**< RDMSG_CONN_ ones. */
	/** How long the peer may be silent: 10 ms to 24 hours; by default the option `timeout`. */
	uint32_t timeout_ms;
	/**
	 * The silence that raises QUIET: at least 5 ms, and below the timeout. By default it is the
	 * option `quiet`, or two thirds of the timeout if that is less.
	 */
	uint32_t quiet_ms;
};

/**
 * Starts a dial, which ends with CONNECTED or CLOSED. Returns -ENOSPC at `max_conns`. Up to
 * RDMSG_DIAL_ADDRESSES_MAX addresses, with commas between, are tried in turn, for resuming too.
 * Only the peer's own answer, RDMSG_REASON_REJECTED or RDMSG_REASON_NO_WORKER, ends a dial early.
 */
RDMSG_API int rdmsg_connect(struct rdmsg_worker *worker, const char *address,
			    const struct rdmsg_conn_params *params, rdmsg_conn_t *conn);

/** Accepts a request. Returns -EPIPE if it has ended meanwhile, or -ESTALE once it has closed. */
RDMSG_API int rdmsg_accept(struct rdmsg_worker *worker, rdmsg_conn_t conn,
			   const struct rdmsg_conn_params *params);

/** Rejects a request with a code for the peer. CLOSED follows on both ends. */
RDMSG_API int rdmsg_reject(struct rdmsg_worker *worker, rdmsg_conn_t conn, uint32_t code);

/* Messages */

/**
 * Allocates a message of that many unwritten bytes for one connection. It is one segment if it fits
 * both an mbuf of the pool and 32 KiB, and otherwise may be a chain. Each segment has headroom.
 *
 * On `shm`, from 4 KiB on, its bytes lie if possible in memory that only that peer can map, and are
 * sent without a copy. The peer can read them from the start, and they cannot go to a NIC's queue.
 * With other drivers it is an ordinary message. Any thread may free it, at any time.
 *
 * @return NULL, with rte_errno ENOBUFS if the pool is too empty, EMSGSIZE past the message limit,
 * or ESTALE. It works in any state of the connection.
 */
RDMSG_API struct rte_mbuf *rdmsg_tx_alloc(struct rdmsg_worker *worker, rdmsg_conn_t conn,
					  struct rte_mempool *pool, uint32_t length);

/**
 * Sends messages, at once as far as credits allow. The engine owns those that it took, never writes
 * to them, and frees each exactly once. The rest stay the caller's.
 *
 * @return How many it took. If fewer than n, rte_errno says why the next was not:
 *  - EAGAIN: the connection holds all that it may. WRITABLE follows.
 *  - EMSGSIZE: it is longer than the limit agreed at connect.
 *  - EINVAL: its pkt_len or nb_segs does not match its chain.
 *  - ENOTCONN: the connection is not established yet.
 *  - EPIPE: the connection was half-closed here, or is ending.
 *  - ESTALE: the handle is not one of this worker's connections.
 */
RDMSG_API uint16_t rdmsg_tx_burst(struct rdmsg_worker *worker, rdmsg_conn_t conn,
				  struct rte_mbuf *const *msgs, uint16_t n);

/**
 * Takes up to n whole messages that rdmsg_poll() has found, from any connections. It hands out a
 * bounded amount for each poll, so more may follow the next.
 */
RDMSG_API uint16_t rdmsg_rx_burst(struct rdmsg_worker *worker, struct rte_mbuf **msgs, uint16_t n);

/** Where the dynamic field "rdmsg_dynfield_conn" lies. Use rdmsg_mbuf_conn(). */
RDMSG_API extern int rdmsg_conn_dynfield_offset;

/** The connection that a received message came from. */
static inline rdmsg_conn_t
rdmsg_mbuf_conn(const struct rte_mbuf *msg)
{
	return *RTE_MBUF_DYNFIELD(msg, rdmsg_conn_dynfield_offset, const rdmsg_conn_t *);
}

/* Connections */

/**
 * Half-closes: what was accepted is delivered, and then the peer gets FINISHED. Once both ends have
 * done so and taken everything, both get CLOSED with RDMSG_REASON_FINISHED. Before CONNECTED, it
 * takes effect once the connection is established.
 */
RDMSG_API int rdmsg_finish(struct rdmsg_worker *worker, rdmsg_conn_t conn);

/** Ends a connection in any state, and discards what is queued either way. CLOSED follows. */
RDMSG_API int rdmsg_abort(struct rdmsg_worker *worker, rdmsg_conn_t conn);

/**
 * Stops handing out a connection's messages, so that the peer's window fills. Its FINISHED and
 * CLOSED wait behind messages that are queued, until rdmsg_unpause() or rdmsg_abort().
 */
RDMSG_API int rdmsg_pause(struct rdmsg_worker *worker, rdmsg_conn_t conn);
RDMSG_API int rdmsg_unpause(struct rdmsg_worker *worker, rdmsg_conn_t conn);

/**
 * Pauses a connection in the middle of a burst. Give it the rest of the burst, from the first
 * message that cannot be dealt with, before the next poll. It takes back that message and all later
 * ones of its connection, which rdmsg_rx_burst() hands out again after rdmsg_unpause(). They stay
 * counted as received. Those of a connection that was aborted are freed.
 *
 * @return How many are left, of other connections. They are moved to the front, in their order.
 */
RDMSG_API uint16_t rdmsg_pause_at(struct rdmsg_worker *worker, struct rte_mbuf **msgs, uint16_t n);

/** The connection's user context. Reading it through a stale handle gives 0. */
RDMSG_API uint64_t rdmsg_conn_user(const struct rdmsg_worker *worker, rdmsg_conn_t conn);
RDMSG_API int rdmsg_conn_set_user(struct rdmsg_worker *worker, rdmsg_conn_t conn, uint64_t user);

enum rdmsg_conn_state {
	RDMSG_CONN_CONNECTING = 1,
	RDMSG_CONN_ESTABLISHED, /**< Half-closed ones too. */
	RDMSG_CONN_CLOSING,
	RDMSG_CONN_INTERRUPTED,
};

/** What a connection is waiting for. */
enum rdmsg_stall {
	RDMSG_STALL_NONE,
	RDMSG_STALL_CREDIT, /**< The peer has yet to take what it was sent. */
	RDMSG_STALL_SEND_QUEUE, /**< The device has yet to complete what was posted. */
	RDMSG_STALL_POOL, /**< A pool of this worker is empty. */
	RDMSG_STALL_GRANT, /**< The peer has no room yet for a large message. */
	RDMSG_STALL_PAUSE, /**< This end has paused it. */
	RDMSG_STALL_INTERRUPTED, /**< It has yet to be resumed. */
};

RDMSG_API const char *rdmsg_stall_name(unsigned int stall);

struct rdmsg_conn_info {
	uint32_t size;
	uint16_t state; /**< enum rdmsg_conn_state */
	uint16_t stall; /**< enum rdmsg_stall */
	uint64_t stall_ns; /**< For how long. */
	uint64_t peer_incarnation;
	uint32_t max_message; /**< The agreed limit, in bytes. */
	uint32_t fragment_size; /**< A longer message arrives as a chain. */
	uint32_t tx_mbufs; /**< Held now, out of `tx_cap`. */
	uint32_t tx_credits;
	uint32_t rx_window;
	uint16_t peer_worker; /**< The id of the worker that was dialled; 0 if the peer dialled. */
	uint16_t resumable; /**< 1 if both ends have `resume=on`. */
	uint64_t accepted; /**< These three are as in the CLOSED event. */
	uint64_t delivered;
	uint64_t received;
	char local_address[RDMSG_ADDRESS_MAX];
	char peer_address[RDMSG_ADDRESS_MAX];
	char device[RDMSG_DEVICE_NAME_MAX]; /**< That it is on, or last was. */
	/** Why it has no better path, as in "mlx5_0: port down". Empty if there could be none. */
	char why[256];
	uint32_t timeout_ms;
	uint32_t quiet_ms; /**< More than was asked for, if an older peer speaks too seldom. */
	uint32_t quiet; /**< 1 from QUIET until BACK. */
	uint16_t psk; /**< Which key of `psk_file` the peer has proven, counted from 1; or 0. */
	uint16_t encrypted; /**< 1 if its path is. One on `shm` never is. */
	char psk_id[16]; /**< That key's public name, which is the same on every host; or empty. */
};

RDMSG_API int rdmsg_conn_query(const struct rdmsg_worker *worker, rdmsg_conn_t conn,
			       struct rdmsg_conn_info *info);

/* The application's own memory. Any thread may make these calls, and they may take a while. */

/** The engine and peers only read it, so it may be mapped read-only. */
#define RDMSG_MEM_READ_ONLY (1u << 0)

/**
 * Registers any mapped range, which must stay mapped until it is deregistered. No peer can reach
 * it, except on iWARP by guessing the device's key: see doc/iwarp.md.
 */
RDMSG_API int rdmsg_mem_register(struct rdmsg *engine, void *addr, size_t length,
				 unsigned int flags, struct rdmsg_mem **mem);

/**
 * Allocates and registers zeroed memory, which rdmsg_mem_deregister() or rdmsg_close() frees. On
 * `shm`, a peer with a key to all of it, for just this access, copies to and from it directly.
 * Revoking a key that was so used copies the memory once, and ends that for all keys.
 *
 * @param access RDMSG_EXPORT_READ, with or without RDMSG_EXPORT_WRITE.
 */
RDMSG_API int rdmsg_mem_alloc(struct rdmsg *engine, size_t length, unsigned int access, void **addr,
			      struct rdmsg_mem **mem);

/**
 * Revokes the memory's keys and forgets it. On return no peer touches it, and what they had in
 * flight fails. On siw, a hostile peer can still see the rest of a read: see doc/iwarp.md.
 *
 * @return -EBUSY, with nothing changed, while a wrapped buffer or an operation of this end uses it
 * or memory that overlaps it. With any other error the handle is gone, but the device has failed
 *         and may touch the memory until it is closed, by rdmsg_close() at the latest.
 */
RDMSG_API int rdmsg_mem_deregister(struct rdmsg_mem *mem);

/**
 * Wraps a buffer as an mbuf chain, which is sent without a copy. This one is quick. It takes from
 * the pool two mbufs for each 60 KiB.
 *
 * @param on_free Called, if not NULL, once the chain and all its clones are freed, and the buffer
 * may change. It runs wherever that happens, so it must make no call that takes a worker.
 */
RDMSG_API struct rte_mbuf *rdmsg_mem_wrap(struct rdmsg_mem *mem, struct rte_mempool *pool,
					  const void *addr, size_t length,
					  void (*on_free)(void *arg), void *arg);

/** Plain bytes, the same on every host, so that a key can travel in a message. */
struct rdmsg_key {
	uint8_t bytes[32];
};

#define RDMSG_EXPORT_READ (1u << 0)
#define RDMSG_EXPORT_WRITE (1u << 1)

/** Lets whoever has the key, on any connection of this engine, read or write a range of the memory.
 */
RDMSG_API int rdmsg_mem_export(struct rdmsg_mem *mem, void *addr, size_t length,
			       unsigned int access, struct rdmsg_key *key);

/** On return the key is dead. A peer that still uses it loses its connection. */
RDMSG_API int rdmsg_mem_revoke(struct rdmsg_mem *mem, const struct rdmsg_key *key);

/** The bytes that a key covers, or 0 if it is not a key. */
RDMSG_API uint64_t rdmsg_key_length(const struct rdmsg_key *key);

/* Reads and writes */

/** A piece of local memory. */
struct rdmsg_iov {
	struct rdmsg_mem *mem;
	void *addr;
	size_t length;
};

/** A scatter list is always copied. One that is longer than this may take a malloc(). */
#define RDMSG_IOV_COPIED 4

struct rdmsg_op {
	uint32_t size;
	uint32_t iov_count;
	const struct rdmsg_iov *iov;
	const struct rdmsg_key *key; /**< The peer's. */
	uint64_t offset; /**< Into the key's range. */
	uint64_t cookie; /**< Comes back in DONE. */
};

/**
 * Start a read from, or a write to, the peer's memory. A message that is sent afterwards arrives
 * after the data has moved. Only that shows the peer a write: at DONE its NIC may still hold it.
 *
 * @return 0, and then DONE follows; or, with no byte changed and the connection unharmed:
 *  - -EAGAIN: too many are outstanding. WRITABLE follows.
 *  - -ENOKEY, -EXDEV: the key is damaged, or is not from this connection's peer.
 *  - -EACCES, -ERANGE: the key does not allow this, or does not reach so far.
 *  - -EFAULT, -EROFS: a local piece is outside its memory, or a read's is read-only.
 *  - -EINVAL: the op is malformed, or a piece's `mem` is NULL or another engine's.
 *  - -ENOTCONN, -EPIPE, -ESTALE: as for rdmsg_tx_burst().
 */
RDMSG_API int rdmsg_read(struct rdmsg_worker *worker, rdmsg_conn_t conn, const struct rdmsg_op *op);
RDMSG_API int rdmsg_write(struct rdmsg_worker *worker, rdmsg_conn_t conn,
			  const struct rdmsg_op *op);

/* Counters */

/**
 * Names one of the counters that the engine's workers keep, its driver's included, or returns NULL
 * past the last. Names are stable and indexes are not. `help` may be NULL. Any thread.
 */
RDMSG_API const char *rdmsg_counter_describe(const struct rdmsg *engine, unsigned int index,
					     const char **help);

/** Reads up to n of a worker's counters, and returns how many there are. Any thread. */
RDMSG_API unsigned int rdmsg_counters_read(const struct rdmsg_worker *worker, uint64_t *values,
					   unsigned int n);

/** Reads one by name. Any thread. */
RDMSG_API int rdmsg_counter_read(const struct rdmsg_worker *worker, const char *name,
				 uint64_t *value);

#ifdef __cplusplus
}
#endif

#endif
