/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Records a lane's work. Completions pass unchanged, wrong ones too, so a wr_id is only ever looked
 * up: a buffer is read only if it is known to be posted.
 */
#include "device.h"

#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

/* A QP, by its number, or a posted receive, by its wr_id. */
struct entry {
	struct list node; /* on a bucket, or else on the list of spares */
	uint64_t key;
	struct list receives; /* a QP's head of those on its own queue, and their links */
	union {
		uint64_t tag; /* of a QP */
		struct rdmsg_sge sge; /* of a receive */
	};
};

struct slot {
	struct list bucket;
	struct entry entry;
};

struct table {
	struct slot *slots;
	uint64_t size;
	struct list spares;
};

struct capture_lane {
	const struct rdmsg_queue_ops *queues; /* the inner device's */
	struct capture_dev *dev;
	struct capture_ring *ring;
	struct table qps, receives;
	struct slot slots[];
};

static void
table_init(struct table *table, struct slot *slots, uint64_t size)
{
	*table = (struct table){slots, size};
	list_init(&table->spares);
	for (uint64_t i = 0; i < size; i++) {
		list_init(&slots[i].bucket);
		list_append(&table->spares, &slots[i].entry.node);
	}
}

static struct list *
table_bucket(const struct table *table, uint64_t key)
{
	return &table->slots[((key * HASH_FACTOR) >> 32) * table->size >> 32].bucket;
}

/* Returns NULL if the table is full. */
static struct entry *
table_add(struct table *table, uint64_t key)
{
	struct entry *entry;

	if (list_is_empty(&table->spares))
		return NULL;
	entry = LIST_FRONT(&table->spares, struct entry, node);
	entry->key = key;
	list_remove(&entry->node);
	list_append(table_bucket(table, key), &entry->node);
	return entry;
}

static struct entry *
table_find(const struct table *table, uint64_t key)
{
	struct list *bucket = table_bucket(table, key);
	struct entry *entry;

	LIST_EACH(entry, bucket)
		if (entry->key == key)
			return entry;
	return NULL;
}

static void
table_remove(struct table *table, struct entry *entry)
{
	list_remove(&entry->receives);
	list_remove(&entry->node);
	list_append(&table->spares, &entry->node);
}

static struct capture_lane *
lane_of(const struct rdmsg_lane *base)
{
	return base->wrappers[RDMSG_WRAPPER_CAPTURE];
}

static struct entry *
qp_of(const struct rdmsg_qp *base)
{
	return base->wrappers[RDMSG_WRAPPER_CAPTURE];
}

static struct record
begin_record(const struct capture_lane *lane, uint32_t qp_num, enum record_direction direction)
{
	const struct entry *qp = table_find(&lane->qps, qp_num);

	return (struct record){
		.time_ns = record_now_ns(),
		.tag = qp != NULL ? qp->tag : lane->ring->tag,
		.qp_num = qp_num,
		.kind = RECORD_FRAME,
		.direction = direction,
	};
}

static void
put_body(struct capture_lane *lane, struct record record, enum record_kind kind,
	 struct rdmsg_sge body)
{
	record.kind = kind;
	capture_put(lane->dev, lane->ring, record, &body, 1);
}

static void
record_request(struct capture_lane *lane, struct record record, const struct rdmsg_send_wr *wr)
{
	struct record_transfer body;
	uint32_t length;

	if (wr->opcode == RDMSG_OP_SEND) {
		capture_put(lane->dev, lane->ring, record, wr->sg_list, wr->num_sge);
		return;
	}
	length = rdmsg_send_wr_length(wr);
	body = (struct record_transfer){rte_cpu_to_le_64(wr->remote_addr),
					rte_cpu_to_le_32(wr->rkey), rte_cpu_to_le_32(length)};
	put_body(lane, record, wr->opcode == RDMSG_OP_READ ? RECORD_READ : RECORD_WRITE,
		 record_piece(&body, sizeof(body)));
}

/* The buffers stay as they are until this thread has polled, so they can be read after the post. */
static int
post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
	  unsigned int *posted)
{
	struct capture_lane *lane = lane_of(base->lane);
	struct record record = begin_record(lane, qp_of(base)->key, RECORD_OUT);
	int rc = lane->queues->post_send(base, wrs, n, posted);

	for (unsigned int i = 0; i < RTE_MIN(*posted, n); i++)
		record_request(lane, record, &wrs[i]);
	return rc;
}

static int
post_recv(struct rdmsg_lane *base, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
	  unsigned int n, unsigned int *posted)
{
	struct capture_lane *lane = lane_of(base);
	int rc = lane->queues->post_recv(base, qp, wrs, n, posted);

	for (unsigned int i = 0; i < RTE_MIN(*posted, n); i++) {
		struct entry *receive = table_add(&lane->receives, wrs[i].wr_id);

		if (receive == NULL)
			break;
		receive->sge = wrs[i].sge;
		if (qp != NULL)
			list_append(&qp_of(qp)->receives, &receive->receives);
	}
	return rc;
}

/* Every close flushes, so that is no news. */
static void
record_any_failure(struct capture_lane *lane, const struct rdmsg_wc *wc,
		   enum record_direction direction)
{
	struct record_failure body;

	if (wc->status == RDMSG_WC_SUCCESS || wc->status == RDMSG_WC_FLUSH)
		return;
	body = (struct record_failure){rte_cpu_to_le_32(wc->status),
				       rte_cpu_to_le_32(wc->vendor_err)};
	put_body(lane, begin_record(lane, wc->qp_num, direction), RECORD_FAILURE,
		 record_piece(&body, sizeof(body)));
}

static int
poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct capture_lane *lane = lane_of(base);
	int count = lane->queues->poll_send(base, wcs, n);

	for (int i = 0; i < count; i++)
		record_any_failure(lane, &wcs[i], RECORD_OUT);
	return count;
}

static void
record_receive(struct capture_lane *lane, const struct rdmsg_wc *wc)
{
	struct entry *receive = table_find(&lane->receives, wc->wr_id);

	if (wc->status != RDMSG_WC_SUCCESS) {
		record_any_failure(lane, wc, RECORD_IN);
	} else if (receive != NULL && wc->byte_len <= receive->sge.length) {
		put_body(lane, begin_record(lane, wc->qp_num, RECORD_IN), RECORD_FRAME,
			 (struct rdmsg_sge){receive->sge.addr, wc->byte_len});
	} else {
		capture_ring_lose(lane->ring);
		capture_writer_wake(lane->dev->writer);
	}
	if (receive != NULL)
		table_remove(&lane->receives, receive);
}

static int
poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct capture_lane *lane = lane_of(base);
	int count = lane->queues->poll_recv(base, wcs, n);

	for (int i = 0; i < count; i++)
		record_receive(lane, &wcs[i]);
	return count;
}

static int
lane_create(struct rdmsg_dev *base, const struct rdmsg_lane_conf *conf, struct rdmsg_lane **result)
{
	struct capture_dev *dev = capture_dev_of(base);
	uint64_t qps = RTE_MAX(conf->max_qps, 1U);
	uint64_t receives = (uint64_t)RTE_MAX(conf->recv_cq_depth, conf->srq_depth) + 1;
	struct capture_ring *ring;
	struct capture_lane *lane;
	int rc = dev->wrap.inner_queues->lane_create(base, conf, result);

	if (rc < 0)
		return rc;
	lane = calloc(1, sizeof(*lane) + (qps + receives) * sizeof(struct slot));
	ring = lane != NULL ? capture_add_ring(dev, conf->tag, lane) : NULL;
	if (ring == NULL) {
		free(lane);
		dev->wrap.inner_queues->lane_destroy(*result);
		return capture_fail_memory();
	}
	*lane = (struct capture_lane){dev->wrap.inner_queues, dev, ring};
	table_init(&lane->qps, lane->slots, qps);
	table_init(&lane->receives, lane->slots + qps, receives);
	(*result)->wrappers[RDMSG_WRAPPER_CAPTURE] = lane;
	return 0;
}

static int
lane_destroy(struct rdmsg_lane *base)
{
	struct capture_lane *lane = lane_of(base);
	int rc = lane->queues->lane_destroy(base);

	capture_writer_retire(lane->dev->writer, lane->ring);
	return rc;
}

static int
qp_create(struct rdmsg_lane *base, const struct rdmsg_qp_conf *conf, struct rdmsg_qp **result)
{
	struct capture_lane *lane = lane_of(base);
	int rc = lane->queues->qp_create(base, conf, result);
	struct entry *qp;

	if (rc < 0)
		return rc;
	qp = table_add(&lane->qps, (*result)->endpoint.qp_num);
	if (qp == NULL) {
		lane->queues->qp_destroy(*result);
		return rdmsg_fail(ENOSPC, "A worker has all its QPs: destroy one first.");
	}
	qp->tag = conf->tag;
	list_init(&qp->receives);
	capture_tag_endpoint(&(*result)->endpoint, conf->tag);
	(*result)->wrappers[RDMSG_WRAPPER_CAPTURE] = qp;
	return 0;
}

static int
qp_destroy(struct rdmsg_qp *base)
{
	struct capture_lane *lane = lane_of(base->lane);
	struct entry *qp = qp_of(base);

	while (!list_is_empty(&qp->receives))
		table_remove(&lane->receives, LIST_FRONT(&qp->receives, struct entry, receives));
	table_remove(&lane->qps, qp);
	return lane->queues->qp_destroy(base);
}

void
capture_queue_ops(struct rdmsg_queue_ops *queues)
{
	queues->post_send = post_send;
	queues->post_recv = post_recv;
	queues->poll_send = poll_send;
	queues->poll_recv = poll_recv;
	queues->lane_create = lane_create;
	queues->lane_destroy = lane_destroy;
	queues->qp_create = qp_create;
	queues->qp_destroy = qp_destroy;
}
