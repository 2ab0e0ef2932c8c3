/* SPDX-License-Identifier: BSD-3-Clause */
/* The server's calls: what replies to a request, moves its bulk data, and asks after it. */
#include <inttypes.h>

#include <rte_errno.h>

#include "rpc/small.h"

int
rdmsg_rpc_serve(struct rdmsg_rpc *rpc, uint16_t method)
{
	int rc = rpc_check_owner(rpc);

	if (rc == 0)
		rpc->methods[method / 64] |= RTE_BIT64(method % 64);
	return rc;
}

static inline struct link *
link_of(const struct rdmsg_rpc *rpc, rdmsg_request_t handle)
{
	return table_at(&rpc->links, (handle & (REQUEST_MARK - 1)) >> REQUEST_LINK_SHIFT);
}

static inline struct request *
lookup(const struct rdmsg_rpc *rpc, rdmsg_request_t handle)
{
	struct link *link = link_of(rpc, handle);
	uint32_t slot = handle % RDMSG_RPC_WINDOW_MAX;

	return likely(link != NULL && slot < rpc->conf.window && handle != 0 &&
		      link->requests[slot].handle == handle)
		       ? &link->requests[slot]
		       : NULL;
}

static __rte_noinline int
fail_lookup(const struct rdmsg_rpc *rpc, rdmsg_request_t handle)
{
	if ((handle & REQUEST_MARK) && handle >> REQUEST_SERIAL_SHIFT <= rpc->serial)
		return rdmsg_fail(EALREADY, "The request has had its reply: reply to each once.");
	return rdmsg_fail(ENOENT, "There is no such request: give one from a REQUEST event.");
}

static int
find(const struct rdmsg_rpc *rpc, rdmsg_request_t handle, struct request **request)
{
	int rc = rpc_check_owner(rpc);

	if (rc != 0)
		return rc;
	*request = lookup(rpc, handle);
	return *request != NULL ? 0 : fail_lookup(rpc, handle);
}

static inline int
check_reply(const struct link *link, const struct rte_mbuf *msg)
{
	if (unlikely(!payload_is_sound(msg)))
		return rdmsg_fail(EINVAL, "A reply's pkt_len or nb_segs does not match its chain: "
					  "set both.");
	if (unlikely(sizeof(struct rpc_header) + payload_length(msg) > link->max_message))
		return rdmsg_fail(EMSGSIZE,
				  "A reply may have %zu bytes: push longer data, or raise "
				  "max_message at both ends.",
				  link->max_message - sizeof(struct rpc_header));
	return 0;
}

static __rte_noinline int
reply(struct request *request, const struct rdmsg_reply *given)
{
	int rc = check_reply(request->link, given->msg);

	if (rc != 0)
		return rc;
	request->header.code = rte_cpu_to_le_16(given->status);
	request_answer(request->link, request, given->msg);
	return 0;
}

static __rte_noinline uint16_t
reply_burst(struct rdmsg_rpc *rpc, const struct rdmsg_reply *replies, uint16_t n)
{
	struct link *staging = NULL;
	int rc = rpc_check_owner(rpc);
	unsigned int i = 0;

	while (i < n && likely(rc == 0)) {
		struct request *request = lookup(rpc, replies[i].request);
		unsigned int taken = 0;

		if (unlikely(request == NULL)) {
			rc = fail_lookup(rpc, replies[i].request);
			break;
		}
		/* A closed link has nothing to send, and may be freed below. */
		link_switch(&staging, request->link->peer != NULL ? request->link : NULL);
		if (likely(staging != NULL))
			taken = small_send_replies(staging, replies + i, n - i);
		if (taken == 0) {
			rc = reply(request, &replies[i]);
			taken = rc == 0;
		}
		i += taken;
	}
	link_flush(staging);
	if (unlikely(rc != 0))
		rte_errno = -rc;
	return i;
}

/* A lone reply skips the loop. */
uint16_t
rdmsg_rpc_reply_burst(struct rdmsg_rpc *rpc, const struct rdmsg_reply *replies, uint16_t n)
{
	struct link *link =
		n == 1 && worker_is_bound_here(rpc->w) ? link_of(rpc, replies[0].request) : NULL;

	if (link == NULL ||
	    unlikely(link->peer == NULL || small_send_replies(link, replies, 1) == 0))
		return reply_burst(rpc, replies, n);
	link_flush(link);
	return 1;
}

int
rdmsg_rpc_reply(struct rdmsg_rpc *rpc, rdmsg_request_t request, uint16_t status,
		struct rte_mbuf *msg)
{
	const struct rdmsg_reply one = {request, msg, status};

	return rdmsg_rpc_reply_burst(rpc, &one, 1) == 1 ? 0 : -rte_errno;
}

static int
check_wanted(const struct rdmsg_rpc *rpc, struct request *request, uint64_t *left_ns)
{
	*left_ns = request->deadline_ns;
	if (request->deadline_ns != NO_DEADLINE) {
		uint64_t now_ns = engine_now_ns(rpc->w->engine);

		*left_ns -= RTE_MIN(now_ns, request->deadline_ns);
	}
	if (*left_ns == 0) {
		/* The server may now leave its work undone, so its reply must not pass for one. */
		request->header.flags = RPC_LATE;
		return rdmsg_fail(ETIMEDOUT, "The call is past its deadline: just reply to it.");
	}
	if (request->cancelled)
		return rdmsg_fail(ECANCELED,
				  "Nobody waits for the call any more: just reply to it.");
	return 0;
}

int
rdmsg_request_check(struct rdmsg_rpc *rpc, rdmsg_request_t handle, uint64_t *left_ns)
{
	struct request *request;
	uint64_t unwanted;
	int rc = find(rpc, handle, &request);

	return rc != 0 ? rc : check_wanted(rpc, request, left_ns != NULL ? left_ns : &unwanted);
}

uint64_t
rdmsg_request_user(struct rdmsg_rpc *rpc, rdmsg_request_t handle)
{
	struct request *request;

	return find(rpc, handle, &request) == 0 ? request->user : 0;
}

int
rdmsg_request_set_user(struct rdmsg_rpc *rpc, rdmsg_request_t handle, uint64_t user)
{
	struct request *request;
	int rc = find(rpc, handle, &request);

	if (rc == 0)
		request->user = user;
	return rc;
}

static int
check_transfer(const struct rdmsg_rpc *rpc, struct request *request, bool pulls, uint64_t offset,
	       const struct rdmsg_iov *buffer)
{
	uint64_t whole = pulls ? request->source_length : request->sink_length;

	if (!range_fits(offset, buffer->length, whole))
		return rdmsg_fail(ERANGE,
				  "%zu bytes at offset %" PRIu64 " go beyond the %" PRIu64
				  " of the call's %s: stay within its length in the REQUEST event.",
				  buffer->length, offset, whole, pulls ? "source" : "sink");
	if (buffer->addr == NULL && buffer->length > 0)
		return rdmsg_fail(EFAULT, "The memory to pull to or push from is NULL: give some.");
	if (request->transfer != TRANSFER_NONE)
		return rdmsg_fail(EBUSY, "The request has a pull or a push under way: wait for its "
					 "MOVED event.");
	return check_wanted(rpc, request, &(uint64_t){0});
}

static int
transfer(struct rdmsg_rpc *rpc, rdmsg_request_t handle, bool pulls, uint64_t offset,
	 struct rdmsg_iov buffer, uint64_t user)
{
	struct request *request;
	int rc = find(rpc, handle, &request);

	if (rc == 0)
		rc = check_transfer(rpc, request, pulls, offset, &buffer);
	if (rc != 0)
		return rc;
	request->moved_handle = handle;
	request->moved_user = user;
	request->buffer = buffer;
	request->flow = (struct flow){.header = {pulls ? RPC_PULL : RPC_PUSHED,
						 .slot = request->header.slot,
						 .serial = request->header.serial},
				      .pieces = &request->buffer,
				      .offset = offset,
				      .left = buffer.length};
	if (buffer.length > 0 && pulls && request->ride != NULL) {
		memcpy(buffer.addr, request->ride->bytes + offset, buffer.length);
		request->flow.left = 0;
	}
	request_begin_transfer(request);
	return 0;
}

int
rdmsg_rpc_pull(struct rdmsg_rpc *rpc, rdmsg_request_t request, uint64_t offset, void *to,
	       size_t length, uint64_t user)
{
	return transfer(rpc, request, true, offset, (struct rdmsg_iov){NULL, to, length}, user);
}

int
rdmsg_rpc_push(struct rdmsg_rpc *rpc, rdmsg_request_t request, uint64_t offset, const void *from,
	       size_t length, uint64_t user)
{
	return transfer(rpc, request, false, offset,
			(struct rdmsg_iov){NULL, (void *)(uintptr_t)from, length}, user);
}
