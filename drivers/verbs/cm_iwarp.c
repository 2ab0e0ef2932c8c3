/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What rdma_cm does differently on iWARP.
 *
 * A connect or an accept begins a *handshake*, which the id's next event ends. Until then the id
 * and its QP cannot be destroyed without blocking, so one that is released is only abandoned.
 * rdma_connect() itself waits for TCP or for the port mapper, so it has a thread for that long.
 */
#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <signal.h>

#include <rte_errno.h>

#include "cm_rdma.h"
#include "iwarp.h"

#define STACK_BYTES ((size_t)256 * 1024)
#define FLAG_READS_AFTER_REVOKE 1

static const uint8_t magic[] = {'r', 'i', 1};

/* In front of the caller's data, in a connect and in an accept. */
struct preamble {
	uint8_t magic[sizeof(magic)];
	uint8_t reads;
	rte_le32_t qp_num;
	rte_le64_t mailbox_addr;
	rte_le32_t mailbox_rkey;
	uint8_t flags;
	uint8_t reserved[3];
};

struct cm_iwarp_handshake {
	struct iwarp_qp *qp;
	struct ibv_qp *scout; /* a reject ruins a QP, so a scout has one of its own */
	struct rdma_conn_param offer;
	struct preamble preamble;
	uint8_t data[RDMSG_CM_REPLY_DATA];
	pthread_t thread;
	int error; /* the thread's, if it has failed */
	bool has_thread;
	bool is_dial;
	bool is_abandoned;
};

_Static_assert(offsetof(struct cm_iwarp_handshake, data) ==
		       offsetof(struct cm_iwarp_handshake, preamble) + sizeof(struct preamble),
	       "the two are sent as one");

/* Otherwise the first pthread_cancel() loads it, and aborts if there is no descriptor for that. */
int
cm_iwarp_prepare(void)
{
	if (dlopen(LIBGCC_S_SO, RTLD_NOW) != NULL)
		return 0;
	return rdmsg_fail(ELIBACC, "iWARP needs a library that did not load (%s): install it.",
			  dlerror());
}

static struct cm_rdma *
cm_of(const struct cm_rdma_id *own)
{
	return verbs_dev_of(own->base.dev)->cm_state;
}

static struct ibv_qp *
create_scout(const struct verbs_dev *dev)
{
	struct ibv_cq *cq = ibv_create_cq(dev->context, 2, NULL, NULL, 0);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
	struct ibv_qp *qp = cq != NULL ? ibv_create_qp(dev->pd, &attr) : NULL;

	if (qp == NULL)
		verbs_fail(dev, verbs_errno(-1), "create a QP");
	if (qp == NULL && cq != NULL)
		ibv_destroy_cq(cq);
	return qp;
}

/* Only cancelling ends a wait for TCP. */
static void
stop_thread(struct cm_iwarp_handshake *handshake)
{
	if (handshake->has_thread) {
		pthread_cancel(handshake->thread);
		pthread_join(handshake->thread, NULL);
	}
	handshake->has_thread = false;
}

void
cm_iwarp_end(struct cm_iwarp_handshake *handshake)
{
	if (handshake == NULL)
		return;
	stop_thread(handshake);
	if (handshake->qp != NULL)
		iwarp_let_go(handshake->qp);
	if (handshake->scout != NULL) {
		struct ibv_cq *cq = handshake->scout->send_cq;

		ibv_destroy_qp(handshake->scout);
		ibv_destroy_cq(cq);
	}
	free(handshake);
}

static void
end(struct cm_rdma_id *own)
{
	cm_iwarp_end(own->handshake);
	own->handshake = NULL;
	cm_rdma_settle(cm_of(own), own);
}

static int
begin(struct cm_rdma_id *own, const struct rdmsg_endpoint *endpoint, const void *data,
      size_t length)
{
	const struct verbs_dev *dev = verbs_dev_of(own->base.dev);
	struct cm_iwarp_handshake *handshake = calloc(1, sizeof(*handshake));
	struct preamble *preamble;

	if (handshake == NULL)
		return verbs_fail(dev, ENOMEM, "set up a connection");
	preamble = &handshake->preamble;
	if (endpoint->is_scout)
		handshake->scout = create_scout(dev);
	else if ((handshake->qp = iwarp_hold(endpoint)) == NULL)
		rdmsg_error_set(ECONNABORTED, "The connection ended before it was set up.");
	if (handshake->scout == NULL && handshake->qp == NULL) {
		free(handshake);
		return -rte_errno;
	}
	if (handshake->qp != NULL) {
		preamble->qp_num = rte_cpu_to_le_32(handshake->qp->base->number);
		preamble->mailbox_addr = rte_cpu_to_le_64(handshake->qp->mailbox_mr->remote_addr);
		preamble->mailbox_rkey = rte_cpu_to_le_32(handshake->qp->mailbox_mr->rkey);
	}
	memcpy(preamble->magic, magic, sizeof(magic));
	preamble->reads = own->reads_out;
	preamble->flags = dev->quirks.reads_after_revoke ? FLAG_READS_AFTER_REVOKE : 0;
	if (length > 0)
		memcpy(handshake->data, data, length);
	handshake->offer = (struct rdma_conn_param){
		.private_data = preamble,
		.private_data_len = sizeof(*preamble) + length,
		.responder_resources = own->reads_in,
		.initiator_depth = own->reads_out,
		.qp_num = handshake->qp != NULL ? handshake->qp->base->number
						: handshake->scout->qp_num,
	};
	own->handshake = handshake;
	LIST_REMOVE(own, link);
	LIST_INSERT_HEAD(&cm_of(own)->unanswered, own, link);
	return 0;
}

static void *
dial(void *arg)
{
	struct cm_rdma_id *own = arg;
	int rc;

	pthread_setname_np(pthread_self(), "rdmsg-dial");
	rc = rdma_connect(own->id, &own->handshake->offer);
	if (rc != 0) {
		__atomic_store_n(&own->handshake->error, verbs_errno(rc), __ATOMIC_RELAXED);
		cm_rdma_look_now(cm_of(own));
	}
	return NULL;
}

int
cm_iwarp_connect(struct cm_rdma_id *own, const struct rdmsg_endpoint *endpoint, const void *data,
		 size_t length)
{
	int rc = begin(own, endpoint, data, length);
	pthread_attr_t attr;
	sigset_t all;

	if (rc < 0)
		return rc;
	sigfillset(&all);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_BYTES);
	pthread_attr_setsigmask_np(&attr, &all);
	rc = pthread_create(&own->handshake->thread, &attr, dial, own);
	pthread_attr_destroy(&attr);
	if (rc != 0) {
		end(own);
		return rdmsg_fail(ENOMEM, "A dial's thread did not start (%s): raise ulimit -u.",
				  strerror(rc));
	}
	own->handshake->has_thread = own->handshake->is_dial = true;
	return 0;
}

int
cm_iwarp_accept(struct cm_rdma_id *own, const struct rdmsg_endpoint *endpoint, const void *data,
		size_t length)
{
	int rc = begin(own, endpoint, data, length);

	if (rc < 0)
		return rc;
	rc = cm_rdma_result(own, rdma_accept(own->id, &own->handshake->offer), "accepted");
	if (rc < 0)
		end(own);
	return rc;
}

bool
cm_iwarp_abandon(struct cm_rdma_id *own)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT};
	int mask;

	if (own->handshake == NULL)
		return false;
	stop_thread(own->handshake);
	/* Whether a cancelled connect had begun shows in that the kernel gives the QP rights. */
	own->handshake->is_abandoned =
		rdma_init_qp_attr(own->id, &attr, &mask) == 0 && attr.qp_access_flags != 0;
	return own->handshake->is_abandoned;
}

static bool
take_preamble(struct cm_rdma_event *acked)
{
	struct preamble preamble;

	memcpy(&preamble, acked->data, sizeof(preamble));
	if (acked->data_length < sizeof(preamble) || preamble.reads == 0 ||
	    memcmp(preamble.magic, magic, sizeof(magic)) != 0)
		return false;
	acked->data_length -= sizeof(preamble);
	memmove(acked->data, acked->data + sizeof(preamble), acked->data_length);
	acked->iwarp = (struct verbs_path){
		.peer_qp_num = rte_le_to_cpu_32(preamble.qp_num),
		.reads_in = preamble.reads,
		.reads_out = preamble.reads,
		.mailbox_addr = rte_le_to_cpu_64(preamble.mailbox_addr),
		.mailbox_rkey = rte_le_to_cpu_32(preamble.mailbox_rkey),
		.dialled = acked->type == RDMA_CM_EVENT_CONNECT_RESPONSE,
		.reads_after_revoke = preamble.flags & FLAG_READS_AFTER_REVOKE,
	};
	return true;
}

bool
cm_iwarp_adapt(struct cm_rdma_event *acked)
{
	struct cm_rdma_id *own = acked->id->context;

	if (acked->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
		if (take_preamble(acked))
			return true;
		rdma_destroy_id(acked->id);
		return false;
	}
	if (own->handshake == NULL || acked->type == RDMA_CM_EVENT_ADDR_CHANGE)
		return true;
	if (acked->type == RDMA_CM_EVENT_ESTABLISHED && own->handshake->is_dial) {
		acked->type = RDMA_CM_EVENT_CONNECT_RESPONSE;
		if (!take_preamble(acked))
			*acked = (struct cm_rdma_event){RDMA_CM_EVENT_CONNECT_ERROR, -EPROTO,
							acked->id};
	}
	if (own->handshake->is_abandoned) {
		cm_rdma_destroy(own);
		return false;
	}
	end(own);
	return true;
}

bool
cm_iwarp_next_failure(struct cm_rdma *cm, struct cm_rdma_event *acked)
{
	struct cm_rdma_id *own;

	LIST_FOREACH(own, &cm->unanswered, link) {
		int error = __atomic_load_n(&own->handshake->error, __ATOMIC_RELAXED);

		if (error != 0) {
			*acked = (struct cm_rdma_event){error == ECONNREFUSED
								? RDMA_CM_EVENT_REJECTED
								: RDMA_CM_EVENT_CONNECT_ERROR,
							-error, own->id};
			return true;
		}
	}
	return false;
}
