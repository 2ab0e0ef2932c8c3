/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up over TCP: the InfiniBand partition, whose P_Key has its own index in each port's table. */
#include <errno.h>
#include <inttypes.h>

#include "cm_tcp.h"

#define FULL_MEMBER 0x8000
#define PARTITION 0x7fff

/* Two limited members cannot talk. A peer that names no P_Key takes its first, unchecked. */
static bool
suits(uint16_t pkey, const struct cm_tcp_offer *peer)
{
	if (peer == NULL || peer->pkeys[0] == 0)
		return true;
	for (unsigned int i = 0; i < CM_TCP_MAX_PKEYS && peer->pkeys[i] != 0; i++)
		if (((pkey ^ peer->pkeys[i]) & PARTITION) == 0 &&
		    ((pkey | peer->pkeys[i]) & FULL_MEMBER))
			return true;
	return false;
}

int
cm_tcp_shared_pkey(const struct cm_tcp_offer *own, const struct cm_tcp_offer *peer)
{
	for (int i = 0; i < CM_TCP_MAX_PKEYS && own->pkeys[i] != 0; i++)
		if (suits(own->pkeys[i], peer))
			return i;
	return -1;
}

static int
fail_no_pkey(const struct verbs_dev *dev, const struct cm_tcp_offer *peer, unsigned int port)
{
	if (peer != NULL && peer->pkeys[0] != 0)
		return rdmsg_fail(
			ENOLINK,
			"Port %u of %s shares no partition with the peer, whose first P_Key "
			"is %#x, in which one is a full member: see the subnet manager, and "
			"pkey= at both ends.",
			port, dev->base.name, peer->pkeys[0]);
	if (dev->options->pkey != RDMSG_OPTION_AUTO)
		return rdmsg_fail(ENOLINK,
				  "Port %u of %s is not in the partition %#" PRIx64
				  ": have the subnet manager add it, or leave pkey= out.",
				  port, dev->base.name, dev->options->pkey);
	return rdmsg_fail(ENOLINK, "Port %u of %s is in no partition: see the subnet manager.",
			  port, dev->base.name);
}

int
cm_tcp_find_pkeys(const struct verbs_dev *dev, const struct cm_tcp_offer *peer,
		  unsigned int table_length, struct cm_tcp_source *source)
{
	const unsigned int most = peer != NULL ? 1 : CM_TCP_MAX_PKEYS;
	const uint64_t wanted = dev->options->pkey;
	unsigned int count = 0;
	bool has_full = false;

	for (unsigned int index = 0; index < table_length && count < most; index++) {
		uint16_t pkey;
		__be16 entry;

		if (ibv_query_pkey(dev->context, source->port, (int)index, &entry) != 0)
			return verbs_fail(dev, verbs_errno(-1), "read its P_Keys");
		pkey = be16toh(entry);
		/* Each entry costs a firmware command, and most of a table is empty. */
		if ((pkey & PARTITION) == 0 && has_full)
			break;
		if ((pkey & PARTITION) == 0 || !suits(pkey, peer) ||
		    (wanted != RDMSG_OPTION_AUTO && ((pkey ^ wanted) & PARTITION) != 0))
			continue;
		has_full |= pkey & FULL_MEMBER;
		source->offer.pkeys[count] = pkey;
		source->pkey_indexes[count++] = index;
	}
	return count > 0 ? 0 : fail_no_pkey(dev, peer, source->port);
}
