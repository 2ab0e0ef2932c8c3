/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes a new connection, for a dial, a request or a probe. */
#include "msg/data/data.h"
#include "msg/setup/setup.h"

struct conn *
setup_create(struct rdmsg_worker *w, unsigned int device, bool is_probe)
{
	struct conn *c = conn_alloc(w, device, is_probe);

	c->path->terms.peer = c->setup.peer;
	c->path->terms.route = &c->setup.route;
	silence_set_limits(w, c, 0, 0);
	tx_init(w, c);
	rx_init(c);
	timer_set_deadline(w, c, w->engine->options.connect_timeout_ns);
	return c;
}
