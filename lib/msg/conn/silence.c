/* SPDX-License-Identifier: BSD-3-Clause */
/* Measures for how long a connection's peer has been silent, and raises QUIET and BACK. */
#include "msg/conn/conn.h"

void
silence_set_limits(const struct rdmsg_worker *w, struct conn *c, uint32_t timeout_ms,
		   uint32_t quiet_ms)
{
	const struct options *options = &w->engine->options;
	uint64_t timeout_ns =
		timeout_ms != 0 ? timeout_ms * RDMSG_MILLISECOND : options->timeout_ns;

	c->path->terms.timeout_ns = timeout_ns;
	c->path->terms.quiet_ns = quiet_ms != 0 ? quiet_ms * RDMSG_MILLISECOND
						: RTE_MIN(options->quiet_ns, timeout_ns / 3 * 2);
}

void
silence_start(const struct rdmsg_worker *w, struct conn *c, uint64_t least_quiet_ns)
{
	c->path->terms.quiet_ns = RTE_MAX(c->path->terms.quiet_ns, least_quiet_ns);
	c->silence = (struct conn_silence){
		.visited_ns = w->ctx.tick_ns,
		.heard_ns = c->path->heard_ns,
		.is_quiet = c->silence.is_quiet,
	};
}

void
silence_measure(const struct rdmsg_worker *w, struct conn *c)
{
	struct conn_silence *silence = &c->silence;
	const struct path *path = c->path;
	uint64_t more_ns = w->ctx.tick_ns - silence->visited_ns;

	if (path->heard_ns != silence->heard_ns) {
		silence->for_timeout_ns = silence->for_quiet_ns = 0;
		more_ns = w->ctx.polled_ns - path->heard_ns;
	}
	silence->visited_ns = w->ctx.tick_ns;
	silence->heard_ns = path->heard_ns;
	/* A visit that is very late shows this worker's absence, and not the peer's. */
	silence->for_timeout_ns += RTE_MIN(more_ns, path->terms.timeout_ns / 4);
	silence->for_quiet_ns += RTE_MIN(more_ns, path->terms.quiet_ns / 4);
}

bool
silence_report(struct rdmsg_worker *w, struct conn *c)
{
	struct conn_silence *silence = &c->silence;
	/* Input that waits behind other paths' may be this peer's, but only may. */
	uint64_t lag_ns = silence->is_quiet ? 0 : c->path->group->lag_ns;
	bool is_quiet = silence->for_quiet_ns >= c->path->terms.quiet_ns + lag_ns;

	if (is_quiet == silence->is_quiet || c->probe.is_probe)
		return false;
	silence->is_quiet = is_quiet;
	COUNT(&w->ctx, quiet_peers, is_quiet);
	if (!event_withdraw(c, is_quiet ? RDMSG_EVENT_BACK : RDMSG_EVENT_QUIET))
		event_raise(w, c, is_quiet ? RDMSG_EVENT_QUIET : RDMSG_EVENT_BACK);
	return true;
}

void
silence_withdraw(struct conn *c)
{
	if (event_withdraw(c, c->silence.is_quiet ? RDMSG_EVENT_QUIET : RDMSG_EVENT_BACK))
		c->silence.is_quiet = !c->silence.is_quiet;
}
