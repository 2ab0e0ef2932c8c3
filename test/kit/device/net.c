/* SPDX-License-Identifier: BSD-3-Clause */
/* Hosts, their addresses, and which packets get from one to another. */
#include <stdio.h>

#include "kit/device/device.h"

/* 198.18.0.0/15 is set aside for tests. The port picks the half, and the host the rest. */
#define FIRST_IP (198u << 24 | 18u << 16)

struct host {
	struct sim_dev *dev;
	uint32_t boot;
	bool powered_off, unplugged;
	uint8_t network;
	bool port_down[SIM_PORTS];
	uint64_t blocked_to[SIM_MAX_HOSTS / 64];
};

struct sim_stats sim_stats;

static struct {
	uint64_t random;
	uint32_t last_serial;
	sim_filter *filter;
	void *filter_arg;
	struct {
		unsigned int a, b;
		uint64_t packets_left; /* 0: no cut is pending */
	} pending_cut;
	struct host hosts[SIM_MAX_HOSTS];
} net;

void
sim_net_reset(uint64_t seed, uint64_t now_ns)
{
	agenda_reset(now_ns);
	memset(&net, 0, sizeof(net));
	memset(&sim_stats, 0, sizeof(sim_stats));
	net.random = seed;
}

const struct sim_stats *
sim_net_stats(void)
{
	return &sim_stats;
}

uint64_t
net_random(void)
{
	return test_random(&net.random);
}

uint64_t
net_jitter_ns(const struct sim_dev *dev)
{
	return dev->options->jitter_ns != 0 ? net_random() % dev->options->jitter_ns : 0;
}

uint32_t
net_new_serial(void)
{
	return ++net.last_serial;
}

int
net_attach(struct sim_dev *dev)
{
	uint64_t host = dev->options->host;

	if (host == RDMSG_OPTION_AUTO)
		for (host = SIM_MAX_HOSTS - 1; host > 1 && net.hosts[host].dev != NULL;)
			host--;
	if (net.hosts[host].dev != NULL)
		return rdmsg_fail(EBUSY, "Host %u has a device open: pick another sim_host.",
				  (unsigned int)host);
	if (net.hosts[host].unplugged)
		return rdmsg_fail(ENODEV, "Host %u has no device: plug it in.", (unsigned int)host);
	dev->base.opened_down = net.hosts[host].port_down[0] && dev->base.env.siblings != NULL;
	dev->host = host;
	net.hosts[host].network = dev->options->network;
	net.hosts[host].dev = dev;
	net_power_on(host);
	return 0;
}

void
net_detach(const struct sim_dev *dev)
{
	net.hosts[dev->host].dev = NULL;
}

struct sim_dev *
net_device(unsigned int host)
{
	return net.hosts[host].dev;
}

uint32_t
net_boot(unsigned int host)
{
	return net.hosts[host].boot;
}

void
net_power_on(unsigned int host)
{
	net.hosts[host].powered_off = false;
}

bool
net_is_powered(unsigned int host)
{
	return !net.hosts[host].powered_off;
}

void
sim_host_power_off(unsigned int host)
{
	net.hosts[host].powered_off = true;
	net.hosts[host].boot++;
}

bool
net_can_route(unsigned int from, unsigned int to)
{
	return net.hosts[from].network == net.hosts[to].network;
}

void
sim_host_unplug(unsigned int host, bool out)
{
	if (out && !net.hosts[host].unplugged) {
		sim_host_power_off(host);
		sim_host_raise(host, RDMSG_DEV_DEVICE_FATAL, 0);
	}
	net.hosts[host].unplugged = out;
}

void
sim_host_raise(unsigned int host, enum rdmsg_dev_event_type type, uint64_t tag)
{
	if (net.hosts[host].dev != NULL)
		device_raise(net.hosts[host].dev, type, tag);
}

void
sim_port_set(unsigned int host, unsigned int port, bool up)
{
	if (net.hosts[host].port_down[port] == up)
		sim_host_raise(host, up ? RDMSG_DEV_PORT_UP : RDMSG_DEV_PORT_DOWN, 0);
	net.hosts[host].port_down[port] = !up;
}

void
sim_address(struct sim_place place, uint16_t service, char text[RDMSG_ADDRESS_SIZE])
{
	snprintf(text, RDMSG_ADDRESS_SIZE, "198.%u.%u.%u:%u", 18 + place.port, place.host / 256,
		 place.host % 256, service);
}

bool
net_place_of(uint32_t ip, struct sim_place *place)
{
	*place = (struct sim_place){.host = (uint16_t)ip, .port = (ip - FIRST_IP) >> 16};
	return place->port < SIM_PORTS && place->host > 0 && place->host < SIM_MAX_HOSTS;
}

static void
set_blocked_from(struct host *from, unsigned int to, bool blocked)
{
	uint64_t bit = UINT64_C(1) << to % 64;

	if (to == 0)
		memset(from->blocked_to, blocked ? 0xff : 0, sizeof(from->blocked_to));
	else if (blocked)
		from->blocked_to[to / 64] |= bit;
	else
		from->blocked_to[to / 64] &= ~bit;
}

static void
set_blocked(unsigned int from, unsigned int to, bool blocked)
{
	if (from != 0)
		set_blocked_from(&net.hosts[from], to, blocked);
	for (unsigned int host = 1; from == 0 && host < SIM_MAX_HOSTS; host++)
		set_blocked_from(&net.hosts[host], to, blocked);
}

void
sim_net_block(unsigned int from, unsigned int to)
{
	set_blocked(from, to, true);
}

void
sim_net_cut(unsigned int a, unsigned int b)
{
	set_blocked(a, b, true);
	set_blocked(b, a, true);
}

void
sim_net_cut_after(unsigned int a, unsigned int b, uint64_t packets)
{
	net.pending_cut.a = a;
	net.pending_cut.b = b;
	net.pending_cut.packets_left = packets;
	if (packets == 0)
		sim_net_cut(a, b);
}

void
sim_net_heal(unsigned int a, unsigned int b)
{
	net.pending_cut.packets_left = 0;
	set_blocked(a, b, false);
	set_blocked(b, a, false);
}

void
sim_net_set_filter(sim_filter *filter, void *arg)
{
	net.filter = filter;
	net.filter_arg = arg;
}

static bool
is_between(unsigned int from, unsigned int to, unsigned int a, unsigned int b)
{
	return (a == 0 || a == from) && (b == 0 || b == to);
}

static void
count_towards_cut(const struct sim_packet *packet)
{
	unsigned int a = net.pending_cut.a, b = net.pending_cut.b;

	if (net.pending_cut.packets_left > 0 &&
	    (is_between(packet->from.host, packet->to.host, a, b) ||
	     is_between(packet->from.host, packet->to.host, b, a)) &&
	    --net.pending_cut.packets_left == 0)
		sim_net_cut(a, b);
}

static bool
has_a_way(const struct sim_packet *packet)
{
	const struct host *from = &net.hosts[packet->from.host], *to = &net.hosts[packet->to.host];
	uint64_t loss = from->dev != NULL ? from->dev->options->loss : 0;

	return !from->powered_off && !to->powered_off && !from->port_down[packet->from.port] &&
	       !to->port_down[packet->to.port] &&
	       !(from->blocked_to[packet->to.host / 64] >> packet->to.host % 64 & 1) &&
	       (loss == 0 || net_random() % 1000 >= loss);
}

uint64_t
net_admit(struct sim_packet *packet)
{
	uint64_t delay_ns = net.filter != NULL ? net.filter(packet, net.filter_arg) : 0;

	if (!has_a_way(packet))
		delay_ns = SIM_NEVER;
	count_towards_cut(packet);
	sim_stats.packets++;
	sim_stats.lost += delay_ns == SIM_NEVER;
	sim_stats.trace = test_mix(sim_stats.trace, agenda_now_ns() + delay_ns);
	sim_stats.trace =
		test_mix(sim_stats.trace, (uint64_t)packet->length << 32 | packet->type << 20 |
						  packet->from.host << 10 | packet->to.host);
	return delay_ns;
}

uint64_t
net_keep_order(uint64_t *last_arrival_ns, uint64_t delay_ns)
{
	*last_arrival_ns = RTE_MAX(*last_arrival_ns, agenda_now_ns() + delay_ns);
	return *last_arrival_ns - agenda_now_ns();
}

struct sim_parcel *
parcel_make(enum sim_packet_type type, const struct sim_path *path, uint32_t length)
{
	struct sim_parcel *parcel = test_resize(NULL, sizeof(*parcel) + length);

	memset(parcel, 0, sizeof(*parcel));
	parcel->timer.owned = true;
	parcel->packet = (struct sim_packet){type, path->local, path->remote, length, parcel->data};
	parcel->to_qp = path->peer;
	return parcel;
}
