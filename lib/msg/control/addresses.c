/* SPDX-License-Identifier: BSD-3-Clause */
/* The addresses of the engine's devices, by which a peer can fail over to another of them. */
#include <netinet/in.h>

#include "msg/control/state.h"

/* One that has gone may well come back, so it stays. */
void
addresses_refresh(struct control *control, unsigned int device)
{
	static const int families[] = {AF_INET, AF_INET6};
	struct rdmsg_dev *dev = control->devs[device];
	struct sockaddr_storage found;

	for (size_t i = 0; dev->ops->own_address != NULL && i < RTE_DIM(families); i++)
		if (dev->ops->own_address(dev, families[i], &found))
			control->devices[device].addresses[i] = found;
}

size_t
addresses_encode(const struct control *control, uint8_t bytes[WIRE_ADDRESSES_SIZE])
{
	size_t used = 0;

	FOR_EACH_DEVICE(d, control->engine) {
		const struct sockaddr_storage *both = control->devices[d].addresses;

		used += wire_address_encode(&both[both[0].ss_family != AF_INET], bytes + used,
					    WIRE_ADDRESSES_SIZE - used);
	}
	return used;
}
