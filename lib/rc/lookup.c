/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Asks the peer what its NIC on this path calls a key, one key at a time, and answers such asks.
 * An answer is never taken back: once the key is revoked, the NIC refuses it like any other.
 *
 * A device that hides why a QP ended would have a dead key tried again at every resume. So such
 * paths ask too, and the answer for a dead key is all zeros.
 */
#include <errno.h>

#include "rc/control.h"
#include "rc/fault.h"
#include "rc/lookup.h"

void
lookup_reset(struct rc_path *p)
{
	p->lookup = (struct rc_lookup){0};
}

static struct wire_key
to_wire(rte_le32_t serial, const struct rdmsg_mr *key)
{
	return (struct wire_key){serial, rte_cpu_to_le_32(key->rkey),
				 rte_cpu_to_le_64(key->remote_addr)};
}

static struct rdmsg_mr
from_wire(const struct wire_key *key)
{
	return (struct rdmsg_mr){.rkey = rte_le_to_cpu_32(key->rkey),
				 .remote_addr = rte_le_to_cpu_64(key->remote_addr)};
}

static bool
is_same(const struct wire_key *a, const struct wire_key *b)
{
	return a->rkey == b->rkey && a->remote_addr == b->remote_addr;
}

static struct known_key *
place_of(struct rc_group *g, const struct rc_path *p, const struct wire_key *name)
{
	uint64_t mixed =
		(name->remote_addr ^ name->rkey ^ p->qp.tag) * UINT64_C(0x9e3779b97f4a7c15);

	return &g->known_keys[(mixed >> 32) % KNOWN_KEYS];
}

bool
lookup_key(struct rc_group *g, struct rc_path *p, struct rdmsg_mr *key)
{
	struct rc_lookup *lookup = &p->lookup;
	uint32_t serial = rte_le_to_cpu_32(lookup->own.ask.serial);
	struct wire_key name = to_wire(rte_cpu_to_le_32(serial % UINT32_MAX + 1), key);
	struct known_key *known = place_of(g, p, &name);

	if (lookup->found.serial != lookup->own.ask.serial)
		return false;
	/* The latest answer is the path's own, so that no other path can push it out unused. */
	if (serial != 0 && is_same(&name, &lookup->own.ask))
		*known = (struct known_key){p->qp.tag, name, lookup->found};
	if (known->qp_tag == p->qp.tag && is_same(&name, &known->name)) {
		*key = from_wire(&known->found);
		if (key->remote_addr != 0 || !hides_causes(p))
			return true;
		/* What was posted before it must end first, or that would get the blame. */
		if (p->sq.op_bytes == 0)
			fault_denied(p);
		return false;
	}
	lookup->own.ask = name;
	COUNT(g->ctx, key_lookups, 1);
	control_send(g, p);
	return false;
}

/* Unless the device hides causes, an unknown key goes back unchanged, for the NIC to refuse. */
void
lookup_answer(struct rc_group *g, struct rc_path *p)
{
	struct rc_lookup *lookup = &p->lookup;
	struct rdmsg_mr key = from_wire(&lookup->asked);
	int rc;

	if (likely(lookup->asked.serial == lookup->own.answer.serial))
		return;
	rc = region_try_translate(g->ctx->region_table, g->base.device, &key);
	if (rc == -EBUSY) {
		path_visit_in(&p->base, 1);
		return;
	}
	if (rc < 0 && hides_causes(p))
		key = (struct rdmsg_mr){0};
	lookup->own.answer = to_wire(lookup->asked.serial, &key);
	control_send(g, p);
}

void
lookup_take(struct rc_group *g, struct rc_path *p, const void *bytes)
{
	struct wire_lookups theirs;

	memcpy(&theirs, bytes, sizeof(theirs));
	if (theirs.answer.serial == p->lookup.own.ask.serial)
		p->lookup.found = theirs.answer;
	p->lookup.asked = theirs.ask;
	if (is_up(p))
		lookup_answer(g, p);
}
