/* SPDX-License-Identifier: BSD-3-Clause */
/* An encrypted path's life, which follows that of its inner path. */
#include <errno.h>

#include "secure/group.h"
#include "stream/turn.h"

static void
attach_inner(struct secure_path *p)
{
	struct secure_group *g = secure_group_of(p->stream.base.group);

	p->inner = g->inner->ops->attach(g->inner, p - g->paths);
	p->inner->owner = p;
	p->inner_errors = 0;
}

struct path *
secure_attach(struct path_group *group, uint32_t index)
{
	struct secure_path *p = &secure_group_of(group)->paths[index];

	list_remove(&p->stream.ready_link);
	p->stream = (struct stream_path){0};
	path_init(&p->stream.base, group);
	attach_inner(p);
	return &p->stream.base;
}

/* A message of one fragment never waits for room in the pool, which the stream's may have taken. */
static void
pass_terms(struct secure_path *p)
{
	struct path *inner = p->inner;

	inner->timer = p->stream.base.timer;
	inner->terms = p->stream.base.terms;
	inner->terms.max_message = inner->terms.fragment_size;
	inner->terms.peer_translates = false;
	inner->terms.carries_stream = true;
}

/* A step can come before the turn that tells the connection of the inner path's failure. */
static int
take_step(struct secure_path *p, int (*step)(struct path *inner))
{
	int rc = p->inner->state < PATH_FAILING ? step(p->inner) : -EINPROGRESS;

	secure_collect(p->stream.base.group);
	return rc;
}

int
secure_open(struct path *path)
{
	struct secure_path *p = secure_path_of(path);
	int rc;

	if (path->state == PATH_IDLE) {
		attach_inner(p);
		path_begin(path);
	}
	pass_terms(p);
	rc = take_step(p, p->inner->ops->open);
	path->endpoint = p->inner->endpoint;
	if (rc != 0) {
		path->state = p->inner->state == PATH_IDLE ? PATH_IDLE : PATH_OPENING;
		return rc;
	}
	path_open_software(path);
	path->credits = path->credits > 0 ? p->inner->credits : 0;
	path->tag = p->inner->tag;
	return 0;
}

int
secure_join(struct path *path)
{
	struct secure_path *p = secure_path_of(path);
	int rc = stream_prepare(&p->stream);

	if (rc != 0)
		return rc;
	pass_terms(p);
	rc = take_step(p, p->inner->ops->join);
	if (rc != 0)
		return rc;
	stream_join(&p->stream, 0, 0);
	secure_forget_chunks(p);
	p->owes_terms = true;
	return 0;
}

static void
send_terms_once(struct secure_path *p)
{
	if (!p->owes_terms || p->stream.base.state != PATH_UP)
		return;
	p->owes_terms = false;
	/* A listening end agrees to resume only after it has joined. */
	p->inner->terms.resumable = p->stream.base.terms.resumable;
	stream_send_terms(&p->stream);
	/* Both ends may have resumed without credits, which only a frame can bring. */
	if (stream_has_backlog(&p->stream))
		p->inner->ops->tell(p->inner);
	secure_collect(p->stream.base.group);
}

void
secure_start(struct path *path)
{
	struct secure_path *p = secure_path_of(path);

	if (p->inner->state == PATH_JOINED)
		p->inner->ops->start(p->inner);
	secure_collect(path->group);
	path_set_up(path);
	send_terms_once(p);
}

/* A farewell is the inner path's last send, and it waits for that to complete. */
static void
stop_inner(struct secure_path *p, bool farewell)
{
	p->inner->ops->stop(p->inner, farewell && p->inner->state == PATH_UP);
	secure_collect(p->stream.base.group);
}

static void
linger(struct secure_path *p)
{
	struct path *path = &p->stream.base;

	if (p->inner->state == PATH_UP && stream_has_backlog(&p->stream) &&
	    !stream_flush(&p->stream) && path_ctx(path)->polled_ns < p->linger_ns)
		path_visit_in(path, 1);
	else
		stop_inner(p, true);
}

/* What came before the inner path failed counts, and may be the peer's final frame. */
static void
follow_failure(struct secure_path *p)
{
	const struct path *inner = p->inner;
	struct path *path = &p->stream.base;
	bool has_left = path->peer_flags & PATH_FAREWELL;
	enum rdmsg_reason fault = has_left ? RDMSG_REASON_DISCONNECTED : inner->fault;
	bool is_over = inner->state == PATH_FAILED && !inner->unread;

	/* No peer that holds the key makes a QP fail so. */
	if (fault == RDMSG_REASON_PROTOCOL || fault == RDMSG_REASON_ACCESS_DENIED)
		fault = RDMSG_REASON_TAMPERED;
	/* The drain can still bring the cause of a flush. */
	if (path->fault == RDMSG_REASON_QP_ERROR && fault != 0)
		path->fault = fault;
	if (inner->state < PATH_FAILING || path->state >= PATH_FAILED ||
	    (!is_over && path->state < PATH_UP))
		return;
	if (is_over)
		stream_end_input(&p->stream);
	if (is_over && fault == RDMSG_REASON_TAMPERED)
		stream_log_tampering(&p->stream);
	path->fault = fault;
	path->fault_code = has_left ? 0 : inner->fault_code;
	path_set_state(path, is_over ? PATH_FAILED : PATH_FAILING);
}

static void
follow_inner(struct secure_path *p)
{
	const struct path *inner = p->inner;
	struct path *path = &p->stream.base;

	if (inner->errors != p->inner_errors) {
		path->errors += inner->errors - p->inner_errors;
		path->last_error = inner->last_error;
		p->inner_errors = inner->errors;
		path_notify(path);
	}
	if (path->state == PATH_UP)
		path_note_heard(path, RTE_MAX(path->heard_ns, inner->heard_ns));
	if (inner->state > PATH_STOPPING && inner->state != path->state)
		path_set_state(path, inner->state);
	follow_failure(p);
}

uint32_t
secure_turn(struct secure_path *p)
{
	struct stream_path *stream = &p->stream;
	uint32_t moved;
	bool yields;

	if (stream->base.state == PATH_IDLE)
		return 0;
	yields = path_is_live(&stream->base) && stream_begin_turn(stream);
	moved = secure_receive(p);
	send_terms_once(p);
	moved += stream_end_turn(stream, yields);
	if (stream->base.state == PATH_STOPPING && p->inner->state < PATH_STOPPING)
		linger(p);
	follow_inner(p);
	return moved;
}

bool
secure_visit(struct path *path, uint64_t period_ns)
{
	struct secure_path *p = secure_path_of(path);
	bool is_idle;

	path_retry_starved(path);
	if (path->state == PATH_IDLE)
		return false;
	is_idle = p->inner->ops->visit(p->inner, period_ns);
	secure_collect(path->group);
	secure_turn(p);
	/* One heartbeat behind data shows up a dropped record. More would keep taking Tx buffers.
	 */
	return path->state == PATH_UP &&
	       stream_visit(&p->stream, period_ns, p->stream.out.last_kind != STREAM_CONTROL) &&
	       is_idle && !stream_has_backlog(&p->stream);
}

void
secure_fail(struct path *path, enum rdmsg_reason reason, uint32_t code)
{
	struct path *inner = secure_path_of(path)->inner;

	if (inner->state == PATH_UP || inner->state == PATH_FAILING)
		inner->ops->fail(inner, reason, code);
	secure_collect(path->group);
	/* The connection may stop this path before its next turn. */
	if (inner->state == PATH_FAILING)
		follow_failure(secure_path_of(path));
}

void
secure_stop(struct path *path, bool farewell)
{
	struct secure_path *p = secure_path_of(path);

	p->linger_ns = path_ctx(path)->polled_ns + STREAM_LINGER_NS;
	if (stream_stop(&p->stream, p->inner->state == PATH_UP, farewell))
		linger(p);
	else
		stop_inner(p, false);
}

static void
after_closing(struct secure_path *p)
{
	struct path *path = &p->stream.base, *inner = p->inner;

	/* It holds TLS records, not the connection's messages. */
	if (inner->state == PATH_IDLE)
		path_discard_uncounted(inner);
	secure_collect(path->group);
	follow_inner(p);
	if (inner->state != PATH_IDLE)
		return;
	path->quarantined |= inner->quarantined;
	if (inner->quarantined)
		path->fault_code = inner->fault_code;
	stream_close(&p->stream);
}

void
secure_close(struct path *path)
{
	struct secure_path *p = secure_path_of(path);

	/* This step was queued before the path began to linger. Another is queued afterwards. */
	if (p->inner->state < PATH_STOPPING)
		return;
	p->inner->ops->close(p->inner);
	after_closing(p);
}

void
secure_close_now(struct path *path)
{
	struct secure_path *p = secure_path_of(path);

	if (p->inner->state < PATH_STOPPING)
		stop_inner(p, false);
	p->inner->ops->close_now(p->inner);
	after_closing(p);
}
