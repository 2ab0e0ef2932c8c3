/* SPDX-License-Identifier: BSD-3-Clause */
/* What must hold of streams, and of paths on tcp, after every step. */
#include "sim/random/census.h"
#include "tcp/tcp.h"

void
count_stream(struct census *census, const struct stream_path *p)
{
	/* It holds mbufs only for the message that it is copying. */
	HOLDS(p->rx.message.claimed, <=, count_chain(census, p->rx.message.first));
	census->claimed += p->rx.message.claimed;
	HOLDS(p->rx.used, <=, stream_ring_size(p));
	HOLDS(p->tx.queued - p->tx.consumed, <=, p->tx.ring_size);
	HOLDS(p->out.end, <=, STREAM_BACKLOG_SIZE);
}

void
count_tcp(struct census *census, const struct rdmsg_worker *w)
{
	const struct tcp_group *g = tcp_group_of(w->group);

	for (uint32_t i = 0; i < w->ctx.limits.max_conns; i++) {
		const struct stream_path *p = &g->paths[i].stream;

		if (p->base.group == NULL)
			continue;
		count_stream(census, p);
		HOLDS(p->base.state == PATH_IDLE && g->paths[i].socket.fd >= 0, ==, false);
	}
}
