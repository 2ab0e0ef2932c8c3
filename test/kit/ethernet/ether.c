/* SPDX-License-Identifier: BSD-3-Clause */
/* The links and the switch of the simulated Ethernet. */
#include <stdio.h>

#include <rte_hash_crc.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "kit/device/device.h"
#include "kit/ethernet/nic.h"

#define FRAMING 24 /* preamble, FCS and gap */
#define LEAST_FRAME 60
#define ECN_MASK 3
#define CNP_OPCODE 0x81
#define MANAGEMENT_QP 1
#define MASK_24 0xffffffu

/* Read here without the driver's help, so that it is not its own referee. */
struct headers {
	struct rte_ether_hdr ether;
	struct rte_ipv4_hdr ip;
	struct rte_udp_hdr udp;
	uint8_t opcode, flags[3];
	rte_be32_t qp, psn;
} __attribute__((packed)) __rte_aligned(2);

struct frame {
	struct sim_timer timer;
	struct station *to;
	uint32_t flow;
	uint32_t length;
	union {
		struct headers headers;
		uint8_t bytes[NIC_MAX_FRAME];
	};
};

struct station {
	struct sim_timer sent; /* set while a frame is leaving the host */
	struct ether_link link;
	bool plugged_in;
	unsigned int next_queue;
	uint64_t queue_empty_ns;
};

static struct station stations[ETHER_MAX_HOSTS];
static unsigned int last_host;
static struct ether_stats stats;

static unsigned int
number_of(const struct station *station)
{
	return station - stations;
}

static uint64_t
wire_time_ns(const struct ether_link *link, uint64_t bytes)
{
	return bytes * CHAR_BIT * 1000 / link->megabits;
}

static bool
is_ip(const struct frame *frame)
{
	return frame->headers.ether.ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4);
}

static bool
is_setup_frame(const struct frame *frame)
{
	return !is_ip(frame) || (rte_be_to_cpu_32(frame->headers.qp) & MASK_24) == MANAGEMENT_QP;
}

static void
on_arrival(struct sim_timer *timer)
{
	struct frame *frame = (struct frame *)timer;

	stats.missed += !nic_receive(number_of(frame->to), frame->flow % frame->to->link.queues,
				     frame->bytes, frame->length);
	sim_stats.polled++;
	free(frame);
}

/* A header that was corrupted stays so. */
static void
mark(struct frame *frame)
{
	struct rte_ipv4_hdr *ip = &frame->headers.ip;

	if (!is_ip(frame) || (ip->type_of_service & ECN_MASK) == 0 ||
	    rte_raw_cksum(ip, sizeof(*ip)) != UINT16_MAX)
		return;
	ip->type_of_service |= ECN_MASK;
	ip->hdr_checksum = 0;
	ip->hdr_checksum = ~rte_raw_cksum(ip, sizeof(*ip));
	stats.marked++;
}

static void
on_reaching_the_switch(struct sim_timer *timer)
{
	struct frame *frame = (struct frame *)timer;
	struct station *to = frame->to;
	uint64_t now_ns = agenda_now_ns();
	uint64_t wait_ns = RTE_MAX(to->queue_empty_ns, now_ns) - now_ns;
	uint64_t gone_ns = wait_ns + wire_time_ns(&to->link, frame->length + FRAMING);

	if (gone_ns > wire_time_ns(&to->link, to->link.queue_bytes)) {
		stats.overflowed++;
		free(frame);
		return;
	}
	if (to->link.mark_bytes != 0 && wait_ns > wire_time_ns(&to->link, to->link.mark_bytes))
		mark(frame);
	to->queue_empty_ns = now_ns + gone_ns;
	timer->fire = on_arrival;
	agenda_set(timer, gone_ns + to->link.latency_ns);
}

static bool
happens(unsigned int per_thousand, uint64_t *count)
{
	bool does = per_thousand != 0 && net_random() % 1000 < per_thousand;

	*count += does;
	return does;
}

/* As a switch's memory would, where no FCS guards it. Half the time it hits a header. */
static void
corrupt(struct frame *frame)
{
	uint32_t end = net_random() % 2 ? frame->length : sizeof(struct headers);
	uint32_t at = RTE_ETHER_HDR_LEN + net_random() % (end - RTE_ETHER_HDR_LEN);

	frame->bytes[at] ^= 1 << net_random() % CHAR_BIT;
}

static void
launch_copy(const struct station *from, const struct frame *original, uint64_t after_ns)
{
	const struct ether_mishaps *mishaps = &from->link.mishaps;
	size_t size = offsetof(struct frame, bytes) + original->length;
	struct frame *frame;

	if (!is_setup_frame(original) && happens(mishaps->lost, &stats.lost))
		return;
	frame = memcpy(test_resize(NULL, size), original, size);
	if (!is_setup_frame(original) && happens(mishaps->corrupted, &stats.corrupted))
		corrupt(frame);
	if (happens(mishaps->delayed, &stats.delayed))
		after_ns += net_random() % (mishaps->longest_delay_ns + 1);
	frame->timer = (struct sim_timer){.fire = on_reaching_the_switch, .owned = true};
	agenda_set(&frame->timer, after_ns + from->link.latency_ns);
}

static void
launch(const struct station *from, unsigned int to, struct frame *frame, uint64_t after_ns)
{
	struct sim_packet packet = {
		SIM_FRAME, {.host = number_of(from)}, {.host = to}, frame->length, frame->bytes,
	};
	uint64_t delay_ns =
		to <= last_host && stations[to].plugged_in ? net_admit(&packet) : SIM_NEVER;

	if (delay_ns == SIM_NEVER)
		return;
	frame->to = &stations[to];
	launch_copy(from, frame, after_ns + delay_ns);
	if (happens(from->link.mishaps.duplicated, &stats.duplicated))
		launch_copy(from, frame, after_ns + delay_ns);
}

/* The ports have no MAC address, so each device makes its own from its IP address. */
static unsigned int
addressee(const struct frame *frame)
{
	const uint8_t *mac = frame->headers.ether.dst_addr.addr_bytes;
	struct sim_place place;

	assert_true(net_place_of(RTE_IPV4((uint32_t)mac[2], mac[3], mac[4], mac[5]), &place));
	assert_in_range(place.host, 1, ETHER_MAX_HOSTS - 1);
	return place.host;
}

static void
observe(struct frame *frame)
{
	const struct headers *headers = &frame->headers;

	stats.frames++;
	sim_stats.trace = test_mix(sim_stats.trace, rte_hash_crc(headers, sizeof(*headers), 0));
	frame->flow = 0;
	if (!is_ip(frame))
		return;
	frame->flow = test_mix(headers->ip.src_addr, headers->udp.src_port);
	stats.notifications += headers->opcode == CNP_OPCODE;
	stats.psn_wraps +=
		!is_setup_frame(frame) && (rte_be_to_cpu_32(headers->psn) & MASK_24) == MASK_24;
}

static void
send_next(struct sim_timer *timer)
{
	struct station *from = (struct station *)timer;
	struct frame frame;
	uint64_t sent_ns;

	frame.length = 0;
	for (unsigned int i = 0; frame.length == 0 && i < from->link.queues; i++)
		frame.length = nic_take_sent(number_of(from),
					     from->next_queue++ % from->link.queues, frame.bytes);
	if (frame.length == 0)
		return;
	while (frame.length < LEAST_FRAME)
		frame.bytes[frame.length++] = 0;
	observe(&frame);
	sent_ns = wire_time_ns(&from->link, frame.length + FRAMING);
	agenda_set(timer, sent_ns);
	if (!rte_is_broadcast_ether_addr(&frame.headers.ether.dst_addr)) {
		launch(from, addressee(&frame), &frame, sent_ns);
		return;
	}
	for (unsigned int to = 1; to <= last_host; to++)
		if (to != number_of(from))
			launch(from, to, &frame, sent_ns);
}

void
ether_collect(void)
{
	for (struct station *at = stations + 1; at <= stations + last_host; at++)
		if (at->plugged_in && !agenda_is_set(&at->sent))
			send_next(&at->sent);
}

struct ether_link *
ether_link(unsigned int host)
{
	assert_in_range(host, 1, ETHER_MAX_HOSTS - 1);
	while (last_host < host)
		stations[++last_host] = (struct station){
			.sent.fire = send_next,
			.link = {1, 10000, 2 * RDMSG_MICROSECOND, 16 << 20},
		};
	return &stations[host].link;
}

const char *
ether_plug_in(unsigned int host)
{
	static char keys[128];
	unsigned int queues = ether_link(host)->queues;
	struct nic_place place = nic_start(host);
	char address[RDMSG_ADDRESS_SIZE];

	stations[host].plugged_in = true;
	net_power_on(host);
	sim_address((struct sim_place){.host = host}, 0, address);
	snprintf(keys, sizeof(keys), "port=%u,queue=%u,queues=%u,ip=%.*s/16", place.port,
		 place.first_queue, queues, (int)strcspn(address, ":"), address);
	return keys;
}

const struct ether_stats *
ether_stats(void)
{
	return &stats;
}

void
ether_reset(void)
{
	last_host = 0;
	stats = (struct ether_stats){0};
}
