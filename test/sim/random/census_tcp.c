/* SPDX-License-Identifier: BSD-3-Clause */
/* What must hold of paths on tcp after every step. */
#include "sim/random/census.h"
#include "tcp/tcp.h"

void
count_tcp(struct census *census, const struct rdmsg_worker *w)
{
	const struct tcp_group *g = tcp_group_of(w->group);

	for (const struct tcp_path *p = g->paths; p < g->paths + w->ctx.limits.max_conns; p++) {
		if (p->base.group == NULL)
			continue;
		/* It holds mbufs only for the message that it is copying. */
		HOLDS(p->rx.message.claimed, <=, count_chain(census, p->rx.message.first));
		census->claimed += p->rx.message.claimed;
		HOLDS(p->rx.used, <=, tcp_ring_size(p));
		HOLDS(p->tx.queued - p->tx.consumed, <=, p->tx.ring_size);
		HOLDS(p->out.end, <=, TCP_BACKLOG_SIZE);
		HOLDS(p->base.state == PATH_IDLE && p->socket.fd >= 0, ==, false);
	}
}
