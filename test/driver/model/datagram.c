/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Unreliable datagrams, by which UCX sets up its connections. The ring of such a QP's port holds
 * what has come for it: senders fill it under the port's lock, and the QP empties it.
 */
#include <netinet/ip.h>

#include <rdma/mlx5-abi.h>

#include "model.h"

#define GRH_BYTES 40
#define UDP_BTH_DETH_ICRC_BYTES (8 + 12 + 8 + 4)
#define OWN_QKEY 0x80000000 /* in a WQE, it stands for the QP's own */

static const uint8_t port_mac[ETH_ALEN] = {0x00, 0x02, 0xc9, 0x00, 0x00, 0x01};

/* The kernel only finds the MAC address. The library writes the whole address into each WQE. */
int
command_create_ah(const struct command *command)
{
	const struct ib_uverbs_create_ah *in = command->in;
	struct object *pd = object_find(command->context, KIND_PD, in->pd_handle);
	struct mlx5_ib_create_ah_resp *provider_out = command->provider_out;
	struct ib_uverbs_create_ah_resp *out = command->out;
	struct ah *ah;

	if (pd == NULL || !in->attr.is_global || in->attr.grh.sgid_index >= GIDS ||
	    in->attr.port_num != 1)
		return EINVAL;
	ah = object_create(command->context, KIND_AH, sizeof(*ah));
	ah->pd = pd;
	pd->users++;
	out->ah_handle = ah->base.handle;
	provider_out->response_length = offsetof(struct mlx5_ib_create_ah_resp, reserved);
	memcpy(provider_out->dmac, port_mac, sizeof(port_mac));
	return 0;
}

/* With RoCE v2 on IPv4, the IP header is the second half of the GRH. The first is undefined. */
static void
write_grh(uint8_t *grh, const struct mlx5_wqe_av *av, uint32_t length)
{
	uint16_t words[sizeof(struct iphdr) / 2];
	uint32_t sum = 0;
	struct iphdr ip = {
		.version = IPVERSION,
		.ihl = sizeof(ip) / 4,
		.tos = av->tclass,
		.tot_len = htobe16(sizeof(ip) + UDP_BTH_DETH_ICRC_BYTES + roundup(length, 4)),
		.frag_off = htobe16(IP_DF),
		.ttl = av->hop_limit,
		.protocol = IPPROTO_UDP,
		.saddr = htobe32(INADDR_LOOPBACK),
		.daddr = htobe32(INADDR_LOOPBACK),
	};

	memcpy(words, &ip, sizeof(ip));
	for (size_t i = 0; i < sizeof(ip) / 2; i++)
		sum += words[i];
	ip.check = ~(sum % UINT16_MAX);
	memset(grh, 0xa5, GRH_BYTES - sizeof(ip));
	memcpy(grh + GRH_BYTES - sizeof(ip), &ip, sizeof(ip));
}

/* False if it has to wait for room. One that is wrongly addressed is lost without a word. */
bool
datagram_send(const struct qp *qp, const struct mlx5_wqe_av *av, const struct packet *packet)
{
	uint32_t to_num = be32toh(av->dqp_dct) & 0xffffff, qkey = be32toh(av->key.qkey.qkey);
	struct port *to = fabric_port(to_num);
	bool wanted, has_room;

	if (packet->message_length > 128U << qp->base.context->active_mtu)
		violation("QP %#x was given a datagram of %u bytes, which is more than the MTU.",
			  qp->num, packet->message_length);
	if (to == NULL || !fabric_is_claimed(to_num) || !qp->port->route.live ||
	    !is_routed(be32toh(av->grh_gid_fl) >> 20, av->rgid) ||
	    memcmp(av->rmac, port_mac, sizeof(port_mac)) != 0)
		return true;
	if (!fabric_try_lock(to))
		return false;
	wanted = to->route.live && to->route.takes_datagrams &&
		 to->route.qkey == (qkey & OWN_QKEY ? qp->attr.qkey : qkey);
	has_room = to->sent - __atomic_load_n(&to->answered, __ATOMIC_ACQUIRE) < FABRIC_WINDOW;
	if (wanted && has_room) {
		struct packet *copy = fabric_packet(to_num, to->sent);

		memcpy(copy, packet, offsetof(struct packet, payload));
		copy->source_qp_num = qp->num;
		copy->length = copy->message_length = GRH_BYTES + packet->length;
		write_grh(copy->payload, av, packet->length);
		memcpy(copy->payload + GRH_BYTES, packet->payload, packet->length);
		__atomic_store_n(&to->sent, to->sent + 1, __ATOMIC_RELEASE);
		nic_wake(to->route.owner);
	}
	fabric_unlock(to);
	return !wanted || has_room;
}

/* One that finds no receive posted is dropped. */
bool
datagrams_receive(struct qp *qp)
{
	struct port *port = qp->port;
	uint32_t before = port->answered;

	while (qp->state != IBV_QPS_ERR &&
	       port->answered != __atomic_load_n(&port->sent, __ATOMIC_ACQUIRE)) {
		if (receive_take(qp) &&
		    responder_receive(qp, fabric_packet(qp->num, port->answered)) != 0)
			qp_fail(qp);
		__atomic_store_n(&port->answered, port->answered + 1, __ATOMIC_RELEASE);
	}
	return port->answered != before;
}
