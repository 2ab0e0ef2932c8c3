/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Records a transport that has no queues. Its framing is its own, so what passes through its paths
 * is written as the frames that would have carried it over a QP.
 */
#include "device.h"

#define FINISH_FLAGS (PATH_FINISH | PATH_FINISH_ACK | PATH_FINISH_SEEN)

/* What has been recorded of a path since it was last opened. */
struct capture_path {
	uint64_t tag;
	uint8_t flags_out, peer_flags;
	bool failed;
};

struct capture_group {
	struct capture_ring *ring;
	struct capture_path paths[];
};

static struct capture_group *
group_of(const struct path_group *group)
{
	return group->wrappers[RDMSG_WRAPPER_CAPTURE];
}

static struct capture_path *
path_of(const struct path *path)
{
	return path->wrappers[RDMSG_WRAPPER_CAPTURE];
}

static const struct path_ops *
inner(const struct path_group *group)
{
	return capture_dev_of(group->dev)->wrap.inner_transport;
}

static struct record
begin_record(const struct path *path, enum record_kind kind, enum record_direction direction)
{
	return (struct record){
		.time_ns = record_now_ns(),
		.tag = path_of(path)->tag,
		.qp_num = path->endpoint.qp_num,
		.kind = kind,
		.direction = direction,
	};
}

static void
put(const struct path *path, struct record record, const struct rdmsg_sge *pieces,
    unsigned int count)
{
	capture_put(capture_dev_of(path->group->dev), group_of(path->group)->ring, record, pieces,
		    count);
}

static void
put_bytes(const struct path *path, struct record record, const void *bytes, size_t length)
{
	struct rdmsg_sge piece = record_piece(bytes, length);

	put(path, record, &piece, 1);
}

static struct wire_header
make_header(const struct path *path, enum record_direction direction, enum wire_type type)
{
	bool out = direction == RECORD_OUT;

	return (struct wire_header){
		.type = type,
		.tag = rte_cpu_to_le_16(out ? path->terms.peer_tag : path->tag),
		.limit = RTE_LE32(WIRE_COUNT_START),
		.taken = rte_cpu_to_le_32(out ? path->taken : path->peer_taken),
	};
}

static void
record_message(const struct path *path, struct record record, const struct rte_mbuf *msg)
{
	struct wire_header header = make_header(path, record.direction, WIRE_MESSAGE);
	struct rdmsg_sge pieces[RDMSG_DEV_MAX_SGE] = {record_piece(&header, sizeof(header))};
	struct cursor cursor = {msg};
	uint32_t left = msg->pkt_len;

	header.length = rte_cpu_to_le_32(left);
	do {
		uint32_t room = RTE_MIN(left, path->terms.fragment_size);
		unsigned int count = 1;

		for (; room > 0 && count < RTE_DIM(pieces); count++) {
			pieces[count] = cursor_take(&cursor, room);
			room -= pieces[count].length;
			left -= pieces[count].length;
		}
		put(path, record, pieces, count);
		header.type = WIRE_FRAGMENT;
		header.length = 0;
	} while (left > 0);
}

static void
record_flags(const struct path *path, enum record_direction direction, uint8_t flags)
{
	struct wire_control frame = {
		.header = make_header(path, direction, WIRE_CONTROL),
		.window = RTE_LE32(1),
		.returned = RTE_LE32(WIRE_COUNT_START),
		.asks = RTE_LE32(WIRE_COUNT_START),
		.grants = RTE_LE32(WIRE_COUNT_START),
		.sent = rte_cpu_to_le_32(direction == RECORD_OUT ? path->sent : path->taken),
	};

	frame.header.count = flags & FINISH_FLAGS;
	put_bytes(path, begin_record(path, RECORD_FRAME, direction), &frame, sizeof(frame));
}

static void
record_farewell(const struct path *path, enum record_direction direction)
{
	struct wire_header header = make_header(path, direction, WIRE_FAREWELL);

	put_bytes(path, begin_record(path, RECORD_FRAME, direction), &header, sizeof(header));
}

static void
record_failure(const struct path *path)
{
	bool denied = path->fault == RDMSG_REASON_ACCESS_DENIED;
	struct record_path_failure body = {
		{rte_cpu_to_le_32(denied ? RDMSG_WC_REMOTE_ACCESS : RDMSG_WC_OTHER),
		 rte_cpu_to_le_32(path->fault_code)},
		rte_cpu_to_le_32(path->fault),
	};

	put_bytes(path, begin_record(path, RECORD_FAILURE, path->denied ? RECORD_OUT : RECORD_IN),
		  &body, sizeof(body));
}

/* A transport tells of these only by changing the path's fields. */
static void
record_changes(const struct path *path)
{
	struct capture_path *p = path_of(path);
	uint8_t news = path->peer_flags & ~p->peer_flags;

	if (path->state < PATH_JOINED)
		return;
	if (path->flags_out & ~p->flags_out)
		record_flags(path, RECORD_OUT, p->flags_out |= path->flags_out);
	/* Messages are recorded as they are handed out, and the peer sent them first. */
	if (!path->unread || path->state >= PATH_STOPPING) {
		p->peer_flags |= news;
		if (news & FINISH_FLAGS)
			record_flags(path, RECORD_IN, p->peer_flags);
		if (news & PATH_FAREWELL)
			record_farewell(path, RECORD_IN);
	}
	/* A disconnect has a record of its own. */
	if (!p->failed && path->state >= PATH_FAILED && path->fault != 0 &&
	    path->fault != RDMSG_REASON_DISCONNECTED) {
		p->failed = true;
		record_failure(path);
	}
}

static bool
poll_group(struct path_group *group)
{
	bool busy = inner(group)->poll(group);
	const struct list *changed = &group->ctx->changed;

	for (struct list *at = changed->next; at != changed; at = at->next) {
		const struct path *path = LIST_MEMBER(at, struct path, changed_link);

		if (path->group == group)
			record_changes(path);
	}
	return busy;
}

/* The record is begun first, so that its time is before the peer's. */
static uint32_t
tx(struct path *path, struct rte_mbuf *const *msgs, uint32_t n)
{
	struct record record = begin_record(path, RECORD_FRAME, RECORD_OUT);
	uint32_t sent = inner(path->group)->tx(path, msgs, n);

	for (uint32_t i = 0; i < sent; i++)
		record_message(path, record, msgs[i]);
	return sent;
}

static bool
tx_one(struct path *path, const struct rte_mbuf *msg)
{
	struct record record = begin_record(path, RECORD_FRAME, RECORD_OUT);
	bool sent = inner(path->group)->tx_one(path, msg);

	if (sent)
		record_message(path, record, msg);
	return sent;
}

static uint32_t
rx(struct path *path, struct rte_mbuf **msgs, uint32_t n, uint64_t *bytes)
{
	uint32_t count = inner(path->group)->rx(path, msgs, n, bytes);

	for (uint32_t i = 0; i < count; i++)
		record_message(path, begin_record(path, RECORD_FRAME, RECORD_IN), msgs[i]);
	record_changes(path);
	return count;
}

static uint32_t
transfer(struct path *path, const struct path_transfer *part)
{
	struct record record = begin_record(
		path, part->opcode == RDMSG_OP_READ ? RECORD_READ : RECORD_WRITE, RECORD_OUT);
	uint32_t started = inner(path->group)->transfer(path, part);
	struct record_transfer body = {rte_cpu_to_le_64(part->remote_addr),
				       rte_cpu_to_le_32(part->rkey), rte_cpu_to_le_32(started)};

	if (started > 0)
		put_bytes(path, record, &body, sizeof(body));
	return started;
}

static void
tell(struct path *path)
{
	inner(path->group)->tell(path);
	record_changes(path);
}

static struct path *
attach(struct path_group *group, uint32_t index)
{
	struct path *path = inner(group)->attach(group, index);

	path->wrappers[RDMSG_WRAPPER_CAPTURE] = &group_of(group)->paths[index];
	return path;
}

static int
open_path(struct path *path)
{
	struct capture_path *p = path_of(path);
	int rc;

	if (path->state == PATH_IDLE)
		*p = (struct capture_path){
			ctx_new_tag(path_ctx(path), path->handle & TAG_INDEX_MASK),
			.peer_flags = path->peer_flags};
	rc = inner(path->group)->open(path);
	if (rc == 0)
		capture_tag_endpoint(&path->endpoint, p->tag);
	return rc;
}

static void
close_path(struct path *path)
{
	record_changes(path);
	inner(path->group)->close(path);
}

static void
stop(struct path *path, bool farewell)
{
	bool can_send = path->state == PATH_JOINED || path->state == PATH_UP;

	inner(path->group)->stop(path, farewell);
	record_changes(path);
	if (farewell && can_send)
		record_farewell(path, RECORD_OUT);
}

static int
create(struct rdmsg_dev *base, struct worker_ctx *ctx, struct path_group **group)
{
	struct capture_dev *dev = capture_dev_of(base);
	int rc = dev->wrap.inner_transport->create(base, ctx, group);
	struct capture_group *g;

	if (rc != 0)
		return rc;
	g = calloc(1, sizeof(*g) + ctx->limits.max_conns * sizeof(g->paths[0]));
	if (g == NULL)
		return capture_fail_memory();
	g->ring = capture_add_ring(dev, (uint64_t)ctx->id << TAG_WORKER_SHIFT, g);
	if (g->ring == NULL) {
		free(g);
		return capture_fail_memory();
	}
	(*group)->wrappers[RDMSG_WRAPPER_CAPTURE] = g;
	return 0;
}

static int
destroy(struct path_group *group)
{
	struct capture_dev *dev = capture_dev_of(group->dev);

	if (group_of(group) != NULL)
		capture_writer_retire(dev->writer, group_of(group)->ring);
	return rdmsg_wrap_destroy_group(&dev->wrap, group);
}

void
capture_path_ops(struct path_ops *ops)
{
	ops->poll = poll_group;
	ops->tx = tx;
	ops->tx_one = tx_one;
	ops->rx = rx;
	ops->transfer = transfer;
	ops->tell = tell;
	ops->attach = attach;
	ops->open = open_path;
	ops->close = close_path;
	ops->stop = stop;
	ops->create = create;
	ops->destroy = destroy;
}
