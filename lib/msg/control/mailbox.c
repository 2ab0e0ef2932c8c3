/* SPDX-License-Identifier: BSD-3-Clause */
/* The worker's end of the rings to the control thread. */
#include "msg/control/control.h"
#include "msg/core/worker.h"

struct worker_mailbox {
	struct mailbox rings;
	uint32_t requests; /* seen */
	struct cm_cmd unsent;
	struct conn *by_slot[];
};

int
mailbox_open(struct rdmsg_worker *w)
{
	uint32_t max_conns = w->ctx.limits.max_conns;
	struct worker_mailbox *mailbox =
		calloc(1, sizeof(*mailbox) + 2 * sizeof(struct conn *) * max_conns);
	int rc;

	if (mailbox == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a worker: lower max_conns.");
	rc = control_attach(w->engine->control, w->ctx.id, max_conns, &mailbox->rings);
	if (rc < 0) {
		free(mailbox);
		return rc;
	}
	w->mailbox = mailbox;
	w->cm_events = mailbox->rings.events;
	return 0;
}

void
mailbox_close(struct rdmsg_worker *w)
{
	if (w->mailbox != NULL)
		control_detach(w->engine->control, w->ctx.id);
	free(w->mailbox);
}

bool
mailbox_ready(struct rdmsg_worker *w)
{
	if (w->cmd_unsent && rte_ring_sp_enqueue_elem(w->mailbox->rings.cmds, &w->mailbox->unsent,
						      sizeof(struct cm_cmd)) == 0) {
		w->cmd_unsent = false;
		control_wake(w->engine->control);
	}
	return !w->cmd_unsent;
}

void
mailbox_send(struct rdmsg_worker *w, const struct cm_cmd *cmd)
{
	RDMSG_ASSERT(!w->cmd_unsent);
	w->mailbox->unsent = *cmd;
	w->cmd_unsent = true;
	mailbox_ready(w);
}

bool
mailbox_receive(struct rdmsg_worker *w, struct cm_event *event)
{
	if (!mailbox_ready(w) || rte_ring_sc_dequeue_elem(w->cm_events, event, sizeof(*event)) != 0)
		return false;
	w->mailbox->requests += event->type == RDMSG_DEV_REQUEST && !event->is_probe;
	return true;
}

void
mailbox_publish_room(struct rdmsg_worker *w)
{
	uint32_t vacancies = w->failure == 0 ? w->free_count : 0;

	__atomic_store_n(w->mailbox->rings.room, w->mailbox->requests + vacancies,
			 __ATOMIC_RELAXED);
}

/* With the control thread's exchange, one side is sure to see the other's step. */
void
mailbox_wake_on(struct rdmsg_worker *w, int fd)
{
	__atomic_exchange_n(w->mailbox->rings.wake_fd, fd, __ATOMIC_ACQ_REL);
}

void
mailbox_bind(struct rdmsg_worker *w, struct conn *c, uint32_t slot, uint32_t serial)
{
	c->cm = (struct conn_cm){slot, serial, true};
	w->mailbox->by_slot[slot] = c;
}

struct conn *
mailbox_find(const struct rdmsg_worker *w, const struct cm_event *event)
{
	struct conn *c = w->mailbox->by_slot[event->slot];

	return c != NULL && c->cm.serial == event->serial ? c : NULL;
}

void
mailbox_refuse(struct rdmsg_worker *w, uint32_t slot, enum rdmsg_reason reason, uint32_t code)
{
	struct handshake refusal = {.kind = WIRE_REFUSAL, .reason = reason, .code = code};
	struct cm_cmd cmd = {.type = CM_CMD_RELEASE, .slot = slot};

	cmd.data_length = wire_handshake_encode(&refusal, cmd.data);
	mailbox_send(w, &cmd);
}

void
mailbox_release(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason, uint32_t code)
{
	if (!c->cm.bound)
		return;
	c->cm.bound = false;
	w->mailbox->by_slot[c->cm.slot] = NULL;
	mailbox_refuse(w, c->cm.slot, reason, code);
}
