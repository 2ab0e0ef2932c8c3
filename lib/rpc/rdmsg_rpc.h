/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Calls on an rdmsg worker: requests and replies, with deadlines, bulk data and a safe cancel.
 *
 * A *call* is the caller's structure, which the library holds until its one completion. The server
 * sees it as a *request*, which it replies to once, now or later. It may first *pull* from the
 * call's source and *push* to its sink. A *peer* is the other end, and either end may call. One
 * that this end has named is dialled again whenever its connection ends.
 *
 *     rdmsg_worker_create
 *       rdmsg_rpc_create
 *         rdmsg_rpc_serve, rdmsg_listen
 *         loop: rdmsg_rpc_poll, rdmsg_rpc_call, rdmsg_rpc_reply
 *       rdmsg_rpc_destroy
 *     rdmsg_worker_destroy
 *
 * Only this end's worker ever touches a call's buffers, so they are safe from the moment that it
 * completes, whatever the server does. No call is sent twice.
 *
 * Threads, errors and compatibility are as in rdmsg.h. Other threads call through a *queue*.
 */
#ifndef RDMSG_RPC_H
#define RDMSG_RPC_H

#include <rdmsg.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RDMSG_RPC_PRIVATE_DATA_MAX 16 /**< Bytes that rdmsg_rpc_connect() can carry. */
#define RDMSG_RPC_WINDOW_MAX 4096

struct rdmsg_rpc;
struct rdmsg_rpc_queue;

/** A peer. 0 is invalid, and a stale handle gives ESTALE. */
typedef uint64_t rdmsg_peer_t;

/** A call as its server sees it. 0 is invalid. It lasts until the reply, whatever else happens. */
typedef uint64_t rdmsg_request_t;

/** The worker has connections of plain messages too. Otherwise their dials are rejected. */
#define RDMSG_RPC_PLAIN (1u << 0)

struct rdmsg_rpc_conf {
	uint32_t size;
	uint32_t flags; /**< RDMSG_RPC_PLAIN, or 0. */
	uint32_t max_calls; /**< Outstanding to one peer, whether sent or queued; 1024. */
	uint32_t window; /**< Requests that one peer may have here without a reply; 256. */
	/**
	 * How long a peer may be silent. By default 30 s, so that a stall is borne; but the
	 * engine's `timeout` if the device string has that or `resume=on`.
	 */
	uint32_t timeout_ms;
	uint32_t quiet_ms; /**< The silence that raises QUIET; by default the engine's `quiet`. */
	uint64_t conn_flags; /**< RDMSG_CONN_ ones, for every connection. */
};

/**
 * Puts calls on a worker, which rdmsg_rpc_poll() then drives in place of rdmsg_poll() and
 * rdmsg_rx_burst(). Callers are accepted on all of the worker's listeners. Bulk data and headers
 * take mbufs from its tx_pool. `conf` may be NULL. It fails with EBUSY if the worker has calls.
 */
RDMSG_API struct rdmsg_rpc *rdmsg_rpc_create(struct rdmsg_worker *worker,
					     const struct rdmsg_rpc_conf *conf);

/**
 * Aborts the peers' connections. Outstanding calls get their results, as cancelled unless they had
 * others, but no event. Requests are gone. Call it before rdmsg_worker_destroy(), on the worker's
 * thread or while that is not running.
 *
 * @return -EBUSY, with nothing changed, while it has queues.
 */
RDMSG_API int rdmsg_rpc_destroy(struct rdmsg_rpc *rpc);

/* Calling */

enum rdmsg_call_outcome {
	RDMSG_CALL_REPLIED = 1,
	RDMSG_CALL_FAILED,
	RDMSG_CALL_TIMED_OUT,
	RDMSG_CALL_CANCELLED,
};

/**
 * 256 bytes, in every release. Start from zeros. From its submission to its completion it must stay
 * in place and unchanged, and so must its two lists. It may then be used again.
 */
struct rdmsg_call {
	rdmsg_peer_t peer; /**< Whom to call; or 0, with an address. */
	const char *address; /**< As for rdmsg_rpc_peer(). */
	/**
	 * Or NULL for an empty one. Once the call is taken, the library frees it and clears this
	 * field. It may write in the headroom, unless the mbuf is shared or external.
	 */
	struct rte_mbuf *request;
	uint64_t timeout_ns; /**< From submission on; 0 or UINT64_MAX for none. */
	uint64_t user;
	/**
	 * Bulk buffers: what the server may pull from, and what it may push to. A piece's `mem`
	 * cannot be deregistered while the call lasts. It is NULL for memory that has no handle.
	 */
	const struct rdmsg_iov *source;
	const struct rdmsg_iov *sink;
	uint16_t source_count;
	uint16_t sink_count;
	uint16_t method;

	/* The results, from the completion on. */
	uint16_t status; /**< The server's, if it replied. */
	uint8_t outcome; /**< enum rdmsg_call_outcome */
	uint8_t may_have_run; /**< 0 if the server's application never got it, and never will. */
	uint16_t reason; /**< enum rdmsg_reason, if its peer went down or was down; or 0. */
	/**
	 * 0 if it was replied to, ETIMEDOUT, ECANCELED, or why it failed:
	 *  - ENOSYS: the server does not serve the method.
	 *  - EMSGSIZE: the request is longer than the connection's messages may be.
	 *  - ECONNABORTED: the connection ended.
	 *  - EHOSTUNREACH: the peer refuses calls, or there was no deadline and no connection for
	 *    the engine's `patience`.
	 *  - ENOBUFS: this end stalled, and the server lacked the mbufs to keep the reply.
	 *  - Through a queue: also rdmsg_rpc_call()'s, with EDESTADDRREQ for a bad address.
	 */
	uint32_t error;
	struct rte_mbuf *reply; /**< The caller's to free. NULL unless it was replied to. */
	uint64_t pushed; /**< Bytes that were written to the sink. */

	uint64_t internal[16];
	uint64_t reserved[5];
};

/**
 * Starts calls, at once as far as their peers are connected and have room. The rest wait in order.
 * Each that was taken completes exactly once, in a later poll.
 *
 * @return How many it took. If fewer than n, rte_errno says why the next was not:
 *  - EAGAIN: its peer has `max_calls` outstanding. A completion makes room.
 *  - ESTALE: its peer is gone. ENODEV: the worker has failed.
 *  - EFAULT: a piece is outside its memory, or that is registered with another engine.
 *  - EROFS: a piece of the sink is read-only.
 *  - EBUSY: it is outstanding already.
 *  - EINVAL, ENOSPC: its request is no sound chain, or its address cannot be dialled.
 */
RDMSG_API uint16_t rdmsg_rpc_call_burst(struct rdmsg_rpc *rpc, struct rdmsg_call *const *calls,
					uint16_t n);

/** The same for one call. Returns 0 or -errno. */
RDMSG_API int rdmsg_rpc_call(struct rdmsg_rpc *rpc, struct rdmsg_call *call);

/**
 * Ends a call without waiting for its server. Its buffers are safe on return, and its completion
 * follows. Returns -EALREADY, with the buffers just as safe, if it has another outcome already.
 */
RDMSG_API int rdmsg_rpc_cancel(struct rdmsg_rpc *rpc, struct rdmsg_call *call);

/** A sentence about a completed call's outcome. Any thread. */
RDMSG_API const char *rdmsg_call_text(const struct rdmsg_call *call);

/* Serving */

/** Has calls of a method reported as requests. Others fail with ENOSYS. */
RDMSG_API int rdmsg_rpc_serve(struct rdmsg_rpc *rpc, uint16_t method);

struct rdmsg_reply {
	rdmsg_request_t request;
	struct rte_mbuf *msg; /**< Or NULL for an empty one. It is taken as a call's request is. */
	uint16_t status; /**< Any, for the caller. */
	uint16_t reserved[3];
};

/**
 * Ends requests, in any order. A reply never lacks room: it waits here for its connection, and
 * behind its request's pull or push. One that nobody waits for any more is dropped, and so is one
 * to a quiet peer while its pool is nearly empty.
 *
 * @return How many it took. If fewer than n, rte_errno says why the next was not:
 *  - ENOENT: there never was such a request.
 *  - EALREADY: it has had its reply.
 *  - EMSGSIZE, EINVAL: the message is too long, or is no sound chain. Send another.
 */
RDMSG_API uint16_t rdmsg_rpc_reply_burst(struct rdmsg_rpc *rpc, const struct rdmsg_reply *replies,
					 uint16_t n);

/** The same for one reply. Returns 0 or -errno. */
RDMSG_API int rdmsg_rpc_reply(struct rdmsg_rpc *rpc, rdmsg_request_t request, uint16_t status,
			      struct rte_mbuf *msg);

/**
 * Start a copy from the call's source, or to its sink, from `offset` on. The local memory need not
 * be registered, and is the library's until MOVED. A request has one under way at a time.
 *
 * @return 0, and then one MOVED follows with `user`; or, with no byte changed:
 *  - -ERANGE: the call's buffers do not reach so far.
 *  - -EBUSY: the request's last MOVED has yet to come.
 *  - Those of rdmsg_request_check().
 */
RDMSG_API int rdmsg_rpc_pull(struct rdmsg_rpc *rpc, rdmsg_request_t request, uint64_t offset,
			     void *to, size_t length, uint64_t user);
RDMSG_API int rdmsg_rpc_push(struct rdmsg_rpc *rpc, rdmsg_request_t request, uint64_t offset,
			     const void *from, size_t length, uint64_t user);

/**
 * Says whether the caller still waits, as far as this end has heard.
 *
 * @param left_ns If not NULL, gets the time to the deadline, or UINT64_MAX if there is none.
 * @return 0; -ETIMEDOUT past the deadline; -ECANCELED if the call was cancelled, or its connection
 * has ended; or -ENOENT or -EALREADY, as for a reply. After either of the first two, no reply
 * reaches the caller as one.
 */
RDMSG_API int rdmsg_request_check(struct rdmsg_rpc *rpc, rdmsg_request_t request,
				  uint64_t *left_ns);

/** A request's user context, by which to find it on CANCELLED. After the reply it reads as 0. */
RDMSG_API uint64_t rdmsg_request_user(struct rdmsg_rpc *rpc, rdmsg_request_t request);
RDMSG_API int rdmsg_request_set_user(struct rdmsg_rpc *rpc, rdmsg_request_t request, uint64_t user);

/* Peers */

/**
 * The peer of this address, or list of addresses, which is dialled if there is none yet. It is
 * dialled again, with back-off, until rdmsg_rpc_disconnect(). Calls wait for it meanwhile.
 */
RDMSG_API int rdmsg_rpc_peer(struct rdmsg_rpc *rpc, const char *address, rdmsg_peer_t *peer);

/** The same, but always a new peer, whose dials have these parameters. They may be NULL. */
RDMSG_API int rdmsg_rpc_connect(struct rdmsg_rpc *rpc, const char *address,
				const struct rdmsg_conn_params *params, rdmsg_peer_t *peer);

/**
 * Forgets a peer, and cancels the calls each way. Replies that were given are still delivered, and
 * then the connection closes: if it was UP, DOWN follows.
 */
RDMSG_API int rdmsg_rpc_disconnect(struct rdmsg_rpc *rpc, rdmsg_peer_t peer);

/**
 * For a clean exit: call it between polls until it returns 0, or for as long as you will wait.
 * Peers' further calls fail without being run. Once every request has its reply, it disconnects
 * each peer that has no call outstanding.
 */
RDMSG_API int rdmsg_rpc_drain(struct rdmsg_rpc *rpc);

enum rdmsg_peer_state {
	RDMSG_PEER_DOWN = 1,
	RDMSG_PEER_UP,
	RDMSG_PEER_QUIET,
};

struct rdmsg_peer_info {
	uint32_t size;
	uint16_t state; /**< enum rdmsg_peer_state */
	uint16_t reason; /**< enum rdmsg_reason: how its last connection or dial ended, or 0. */
	rdmsg_conn_t conn; /**< Or 0. Only for rdmsg_conn_query() and rdmsg_abort(). */
	uint64_t user;
	uint32_t calls; /**< Outstanding, out of `max_calls`. */
	uint32_t requests; /**< Of its present connection, whose replies have yet to go. */
};

RDMSG_API int rdmsg_peer_query(struct rdmsg_rpc *rpc, rdmsg_peer_t peer,
			       struct rdmsg_peer_info *info);
RDMSG_API int rdmsg_peer_set_user(struct rdmsg_rpc *rpc, rdmsg_peer_t peer, uint64_t user);

/* Events */

enum rdmsg_rpc_event_type {
	RDMSG_RPC_COMPLETED = 1, /**< `call` and its buffers are the application's again. */
	RDMSG_RPC_REQUEST, /**< Reply to `request` once, and free `msg` or send it on. */
	RDMSG_RPC_MOVED, /**< A pull or a push is over: `error` is 0 or ECANCELED. */
	RDMSG_RPC_CANCELLED, /**< Nobody waits for `request` any more. It still needs a reply. */
	RDMSG_RPC_UP, /**< A peer has a connection. `engine` has its private data. */
	RDMSG_RPC_QUIET, /**< It has fallen silent, or its connection is being resumed. */
	RDMSG_RPC_BACK, /**< It is heard again. */
	/**
	 * One for each UP, with `engine->closed.reason`. A peer that dialled this end is then gone.
	 * The completions of its calls follow.
	 */
	RDMSG_RPC_DOWN,
	RDMSG_RPC_ENGINE, /**< `engine` is WORKER_FAILED, or an event of a plain connection. */
	RDMSG_RPC_MESSAGE, /**< `msg` is from a plain connection. */
	/** A dial has failed, with a new `engine->closed.reason`. It is tried again. */
	RDMSG_RPC_UNREACHABLE,
};

/** 64 bytes, in every release. */
struct rdmsg_rpc_event {
	uint16_t type; /**< enum rdmsg_rpc_event_type */
	uint16_t method; /**< REQUEST. */
	uint32_t error; /**< MOVED. */
	rdmsg_peer_t peer; /**< 0 in ENGINE and MESSAGE. */
	/** The call's in COMPLETED, the pull's or the push's in MOVED, and otherwise the peer's. */
	uint64_t user;
	union {
		struct rdmsg_call *call;
		rdmsg_request_t request;
		const struct rdmsg_event *engine; /**< Good until the next poll. */
	};
	struct rte_mbuf *msg; /**< REQUEST and MESSAGE. */
	uint64_t source_length; /**< REQUEST: the bytes that can be pulled. */
	uint64_t sink_length; /**< REQUEST: the bytes that can be pushed. */
	/** With a peer's `engine`, and as long: its name, or where it has dialled from. */
	const char *address;
};

/**
 * Drives the worker and its calls. It does a bounded amount, and takes rdmsg_poll()'s flags.
 *
 * @return The number of events written. Those that did not fit are kept.
 */
RDMSG_API unsigned int rdmsg_rpc_poll(struct rdmsg_rpc *rpc, struct rdmsg_rpc_event *events,
				      unsigned int max_events, unsigned int flags);

/**
 * As rdmsg_worker_arm() and rdmsg_worker_wait(), on the same descriptor. Deadlines, redials and
 * queues wake the worker too.
 */
RDMSG_API int rdmsg_rpc_arm(struct rdmsg_rpc *rpc);
RDMSG_API int rdmsg_rpc_wait(struct rdmsg_rpc *rpc, int timeout_ms);

/* Queues. Any thread, EAL's or not, may make these calls; on one queue, one thread at a time. */

/** A thread's way to a worker, for up to `size` outstanding calls. */
RDMSG_API struct rdmsg_rpc_queue *rdmsg_rpc_queue_create(struct rdmsg_rpc *rpc, uint32_t size);

/** Returns -EBUSY, with nothing changed, until all of its calls have been taken back. */
RDMSG_API int rdmsg_rpc_queue_destroy(struct rdmsg_rpc_queue *queue);

/**
 * Hands calls to the worker, and wakes it if it sleeps. A call's address must last as the call
 * does. One that the worker cannot start completes as failed.
 *
 * @return How many it took. If fewer than n, rte_errno is EAGAIN, for a full queue; or EBUSY,
 * EFAULT or EROFS, as from rdmsg_rpc_call_burst().
 */
RDMSG_API uint16_t rdmsg_rpc_queue_submit(struct rdmsg_rpc_queue *queue,
					  struct rdmsg_call *const *calls, uint16_t n);

/**
 * Has the worker cancel a call, unless that has another outcome by then. Its
 * buffers are safe only once it has been taken back. Returns -EALREADY if it is known to be over.
 */
RDMSG_API int rdmsg_rpc_queue_cancel(struct rdmsg_rpc_queue *queue, struct rdmsg_call *call);

/**
 * Takes back up to n completed calls. If there is none, it waits for one for up to `timeout_ms`,
 * which may be 0, or -1 for no limit. A signal ends the wait too, and so does having no calls.
 */
RDMSG_API uint16_t rdmsg_rpc_queue_take(struct rdmsg_rpc_queue *queue, struct rdmsg_call **calls,
					uint16_t n, int timeout_ms);

/**
 * For a thread with a loop of its own. Returns a descriptor, always the same, that becomes readable
 * with the next completion; or -EAGAIN if one waits already. Arm before every wait.
 */
RDMSG_API int rdmsg_rpc_queue_arm(struct rdmsg_rpc_queue *queue);

#ifdef __cplusplus
}
#endif

#endif
