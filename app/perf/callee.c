/* SPDX-License-Identifier: BSD-3-Clause */
/* The server's side of the test `call`. */
#include <errno.h>

#include "perf/calls.h"
#include "perf/pass.h"
#include "perf/server.h"

/* A request that has yet to get its reply. */
struct request {
	rdmsg_request_t handle;
	struct link *link;
	STAILQ_ENTRY(request) entry;

	struct service *service;
	char *buffer; /* for the source, and then for the sink */
	uint64_t key;
	bool pushing;
	struct pass pass;
};

STAILQ_HEAD(request_queue, request);

/* The measured calls, or the background's. */
struct service {
	struct request_queue spare;
	struct pass_queue passes;
	uint32_t source_size;
	uint32_t sink_size;
};

struct callee {
	struct service services[BULK_METHODS];
	struct request_queue unanswered; /* small calls */
	struct request requests[];
};

static void
reply_empty(struct end *end, rdmsg_request_t handle)
{
	if (rdmsg_rpc_reply(end->rpc, handle, 0, NULL) < 0)
		calls_fail(end);
}

/* Returns NULL, and fails the run, if the client has more outstanding than it said. */
static __rte_always_inline struct request *
hold(struct end *end, struct service *service, rdmsg_request_t handle, struct link *link)
{
	struct request *request = STAILQ_FIRST(&service->spare);

	if (unlikely(request == NULL)) {
		end_fail_protocol(end);
		return NULL;
	}
	STAILQ_REMOVE_HEAD(&service->spare, entry);
	request->handle = handle;
	request->link = link;
	return request;
}

static __rte_always_inline void
release(struct request *request)
{
	STAILQ_INSERT_HEAD(&request->service->spare, request, entry);
}

static void
finish(struct end *end, struct request *request)
{
	reply_empty(end, request->handle);
	release(request);
}

static void
move(struct end *end, struct request *request, bool pushes)
{
	const struct service *service = request->service;
	uint64_t user = request - end->callee->requests;
	int rc = pushes ? rdmsg_rpc_push(end->rpc, request->handle, 0, request->buffer,
					 service->sink_size, user)
			: rdmsg_rpc_pull(end->rpc, request->handle, 0, request->buffer,
					 service->source_size, user);

	request->pushing = pushes;
	if (rc == -ECANCELED || rc == -ETIMEDOUT)
		finish(end, request);
	else if (rc < 0)
		calls_fail(end);
}

static void
on_bulk_request(struct end *end, const struct rdmsg_rpc_event *event, struct link *link)
{
	struct request *request =
		hold(end, &end->callee->services[event->method], event->request, link);
	uint64_t *last_key = &link->last_keys[event->method];
	rte_le64_t key = 0;

	if (request == NULL)
		return;
	payload_to_bytes(event->msg, &key, sizeof(key));
	request->key = rte_le_to_cpu_64(key);
	/* Calls come in order, so a key that has not grown is a second run. */
	end->errors += request->key <= *last_key;
	*last_key = request->key;
	end->received += event->method == METHOD_BULK;
	move(end, request, false);
}

static void
on_moved(struct end *end, struct request *request, uint32_t error)
{
	struct service *service = request->service;

	if (error == 0 && !request->pushing) {
		pass_start(&service->passes, &request->pass, PASS_CHECK, request->buffer,
			   service->source_size, request->key);
		return;
	}
	if (error == 0 && service == &end->callee->services[METHOD_BACKGROUND])
		end->background_received++;
	finish(end, request);
}

static __rte_noinline bool
advance_passes(struct end *end, struct service *service)
{
	uint32_t budget = PASS_BYTES_PER_POLL;
	struct pass *pass;

	while ((pass = pass_advance(&service->passes, end->payload, &budget)) != NULL) {
		struct request *request = container_of(pass, struct request, pass);

		end->errors += pass->failed;
		if (pass->kind == PASS_CHECK)
			pass_start(&service->passes, pass, PASS_FILL, request->buffer,
				   service->sink_size, request->key + KEY_SINK);
		else
			move(end, request, true);
	}
	return true;
}

/* Every event but the request of a small call. */
static __rte_noinline void
on_event(struct end *end, const struct rdmsg_rpc_event *event)
{
	struct link *link;

	switch (event->type) {
	case RDMSG_RPC_REQUEST:
		link = calls_event_link(end, event);
		if (link != NULL && event->method < BULK_METHODS)
			on_bulk_request(end, event, link);
		else
			reply_empty(end, event->request);
		rte_pktmbuf_free(event->msg);
		break;
	case RDMSG_RPC_MOVED:
		on_moved(end, &end->callee->requests[event->user], event->error);
		break;
	case RDMSG_RPC_CANCELLED:
		/* Its pull or its push fails, and it gets its reply then. */
		break;
	case RDMSG_RPC_UP:
		server_admit_peer(end, event);
		/* fall through */
	default:
		calls_dispatch(end, event);
	}
}

/* Returns how many there were mbufs for. Each has its request set, and its link beside it. */
static __rte_always_inline unsigned int
reply_burst(struct end *end, struct rdmsg_reply *replies, struct link *const *links, unsigned int n)
{
	unsigned int count;

	for (count = 0; count < n; count++) {
		struct link *link = links[count];

		replies[count].msg = calls_make_message(end, link_payload_key(link, link->sent));
		if (unlikely(replies[count].msg == NULL))
			break;
		link->sent++;
	}
	for (unsigned int i = rdmsg_rpc_reply_burst(end->rpc, replies, count); i < count; i++) {
		calls_fail(end);
		rte_pktmbuf_free(replies[i].msg);
	}
	return count;
}

/* Those that found the pool empty keep their order, since their payloads follow from it. */
static __rte_noinline unsigned int
reply_later(struct end *end, const struct rdmsg_reply *replies, struct link *const *links,
	    unsigned int n)
{
	struct request_queue *unanswered = &end->callee->unanswered;
	struct request *request;
	unsigned int sent = 0;

	for (unsigned int i = 0; i < n; i++) {
		request = hold(end, &end->callee->services[METHOD_BULK], replies[i].request,
			       links[i]);
		if (request != NULL)
			STAILQ_INSERT_TAIL(unanswered, request, entry);
	}
	for (; sent < RX_BURST && (request = STAILQ_FIRST(unanswered)) != NULL; sent++) {
		if (reply_burst(end, &(struct rdmsg_reply){request->handle}, &request->link, 1) ==
		    0)
			break;
		STAILQ_REMOVE_HEAD(unanswered, entry);
		release(request);
	}
	return sent;
}

static bool
work(struct end *end)
{
	struct callee *callee = end->callee;
	struct rdmsg_rpc_event events[RX_BURST];
	struct rdmsg_reply replies[RX_BURST];
	struct rte_mbuf *messages[RX_BURST];
	struct link *links[RX_BURST];
	unsigned int total = rdmsg_rpc_poll(end->rpc, events, RX_BURST, 0), count = 0, sent = 0;

	for (const struct rdmsg_rpc_event *event = events; event < events + total; event++) {
		struct link *link;

		if (event->type != RDMSG_RPC_REQUEST || event->method != METHOD_MESSAGE ||
		    unlikely((link = calls_event_link(end, event)) == NULL)) {
			on_event(end, event);
			continue;
		}
		calls_check_message(end, event->msg, link_payload_key(link, link->checked++));
		replies[count] = (struct rdmsg_reply){event->request};
		links[count] = link;
		messages[count++] = event->msg;
	}
	end->received += count;
	for (unsigned int n = 1; n > 0 && sent < count && STAILQ_EMPTY(&callee->unanswered);
	     sent += n)
		n = reply_burst(end, replies + sent, links + sent,
				RTE_MIN(end->burst, count - sent));
	if (unlikely(sent < count || !STAILQ_EMPTY(&callee->unanswered)))
		sent += reply_later(end, replies + sent, links + sent, count - sent);
	end_free(end, messages, count);
	for (unsigned int i = 0; i < BULK_METHODS; i++)
		if (!STAILQ_EMPTY(&callee->services[i].passes))
			total += advance_passes(end, &callee->services[i]);
	return total + sent > 0;
}

bool
callee_is_busy(const struct end *end)
{
	return !STAILQ_EMPTY(&end->callee->services[METHOD_BULK].passes);
}

int
callee_open(struct end *end, struct app_worker *worker)
{
	const struct trial *trial = end->run->trial;
	/* A call that has ended early is still held here, beside the one that took its place. */
	uint32_t held = trial_ends_calls_early(trial) ? trial_requests_held(trial) : trial->window;
	uint64_t links = end->link_count - 1, measured = links * held;
	uint64_t background = links * trial->background_window;
	uint64_t size = trial->bulk ? RTE_MAX(trial->size, trial->reply_size) : 0;
	int rc = calls_open(
		end, sizeof(struct callee) + (measured + background) * sizeof(struct request),
		measured * size + background * trial->background_call_size, worker);
	struct callee *callee = end->callee;
	uint64_t offset = 0;

	if (rc < 0)
		return rc;
	end->ops.work = work;
	callee->services[METHOD_BULK] =
		(struct service){.source_size = trial->size, .sink_size = trial->reply_size};
	callee->services[METHOD_BACKGROUND] =
		(struct service){.source_size = trial->background_call_size,
				 .sink_size = trial->background_call_size};
	STAILQ_INIT(&callee->unanswered);
	for (unsigned int i = 0; i < BULK_METHODS; i++) {
		STAILQ_INIT(&callee->services[i].spare);
		STAILQ_INIT(&callee->services[i].passes);
	}
	for (uint64_t i = 0; i < measured + background; i++) {
		struct request *request = &callee->requests[i];

		request->service =
			&callee->services[i < measured ? METHOD_BULK : METHOD_BACKGROUND];
		request->buffer = RTE_PTR_ADD(end->area.addr, offset);
		offset += i < measured ? size : trial->background_call_size;
		release(request);
	}
	for (unsigned int method = 0; rc == 0 && method < METHOD_COUNT; method++)
		if (method != (trial->bulk ? METHOD_MESSAGE : METHOD_BULK))
			rc = rdmsg_rpc_serve(end->rpc, method);
	return rc < 0 ? app_fail_library(-rc) : 0;
}
