/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the link layer's cases, and makes the frames that they feed it. */
#include "driver/roce/link_rig.h"
#include "../../../drivers/roce/icrc.h"
#include "dev/dev.h"
#include "kit/spec.h"

#define RIG_FRAMES 4095
#define RIG_ROOM 2048

struct rig rig;
const struct rte_ether_addr peer_mac = {{0x02, 0, 0, 0, 0, 0x22}};

static struct rdmsg_spec spec;
static unsigned int descriptors;

int
rig_try_open(const char *text)
{
	struct rdmsg_dev_env env = rdmsg_dev_env_real();
	struct rdmsg_dev *dev;
	int rc;

	env.now_ns = test_clock_read;
	assert_int_equal(test_spec_parse(&spec, text, NULL, NULL), 0);
	rc = rdmsg_spec_open(&spec, &env, &dev);
	if (rc == 0)
		rig.dev = roce_dev_of(dev);
	else
		rdmsg_spec_free(&spec);
	return rc;
}

void
rig_open(const char *keys, unsigned int wires)
{
	char text[256];

	snprintf(text, sizeof(text), "roce,ip=198.18.0.1/24%s%s", keys[0] != '\0' ? "," : "", keys);
	if (rig_try_open(text) < 0)
		fail_msg("%s", rdmsg_error_text());
	for (unsigned int i = 0; i < wires; i++)
		rig_add_wire(i);
	rig_settle();
	ring_port_empty(&rig.port);
}

void
rig_close(void)
{
	if (rig.dev == NULL)
		return;
	for (unsigned int i = 0; i < RING_PORT_QUEUES; i++)
		if (rig.lanes[i].wire != NULL)
			rig_remove_wire(i);
	rig.dev->base.ops->close(&rig.dev->base);
	rig.dev = NULL;
	rdmsg_spec_free(&spec);
}

void
rig_add_wire(unsigned int index)
{
	struct rig_lane *lane = &rig.lanes[index];

	*lane = (struct rig_lane){.base.now_ns = test_clock_ns};
	assert_int_equal(roce_wire_create(rig.dev, &lane->base, lane->counters, &lane->wire), 0);
}

void
rig_remove_wire(unsigned int lane)
{
	roce_wire_destroy(rig.lanes[lane].wire);
	rig.lanes[lane].wire = NULL;
}

void
rig_advance(uint64_t ns)
{
	test_clock_ns += ns;
	for (unsigned int i = 0; i < RING_PORT_QUEUES; i++)
		rig.lanes[i].base.now_ns = test_clock_ns;
}

unsigned int
rig_poll(unsigned int index)
{
	struct rig_lane *lane = &rig.lanes[index];
	unsigned int count;

	roce_wire_release(lane->wire);
	count = roce_wire_receive(lane->wire, lane->packets, ROCE_BURST);
	roce_wire_flush(lane->wire);
	return count;
}

unsigned int
rig_settle(void)
{
	struct rdmsg_dev_event event;
	struct roce_mad mad;
	unsigned int mads = 0;

	assert_int_equal(rig_poll(0), 0);
	assert_int_equal(roce_link_next_event(rig.dev, &event), 0);
	while (roce_link_receive_mad(rig.dev, &mad))
		mads++;
	return mads;
}

uint64_t
rig_drops(void)
{
	uint64_t drops = 0;

	for (unsigned int i = 0; i < ROCE_COUNTER_COUNT; i++)
		if (strncmp(rig.dev->base.counters[i].name, "drop_", 5) == 0)
			drops += rig.lanes[0].counters[i];
	return drops;
}

static struct frame
make_ethernet(uint16_t type, uint32_t size)
{
	struct frame frame = {.size = RTE_ETHER_HDR_LEN + size};

	memcpy(frame.to, &rig.dev->mac, sizeof(frame.to));
	memcpy(frame.from, &peer_mac, sizeof(frame.from));
	frame.type = rte_cpu_to_be_16(type);
	return frame;
}

static struct frame
make_ip(uint8_t protocol, uint32_t size)
{
	struct frame frame = make_ethernet(RTE_ETHER_TYPE_IPV4, size);

	frame.headers.ip = (struct ip_header){
		.version_and_size = 0x45,
		.length = rte_cpu_to_be_16(size),
		.time_to_live = 9,
		.protocol = protocol,
		.source = PEER_IP,
		.destination = OWN_IP,
	};
	return frame;
}

void
seal_ip(struct frame *frame)
{
	frame->headers.ip.checksum = 0;
	frame->headers.ip.checksum =
		~rte_raw_cksum(frame->bytes + RTE_ETHER_HDR_LEN, sizeof(struct ip_header));
}

void
seal(struct frame *frame)
{
	uint8_t *ip = frame->bytes + RTE_ETHER_HDR_LEN;
	uint32_t size = frame->size - RTE_ETHER_HDR_LEN - ROCE_ICRC_SIZE;
	rte_le32_t icrc = rte_cpu_to_le_32(icrc_after_head(icrc_of_head(ip), ip, size));

	memcpy(ip + size, &icrc, sizeof(icrc));
	seal_ip(frame);
}

struct frame
make_roce(uint8_t opcode, uint32_t qp, uint32_t length)
{
	uint32_t start = sizeof(struct roce_headers) + roce_opcodes[opcode].extension_size;
	uint32_t size = start + RTE_ALIGN(length, 4) + ROCE_ICRC_SIZE;
	struct frame frame = make_ip(IPPROTO_UDP, size);

	frame.headers.destination_port = RTE_BE16(4791);
	frame.headers.udp_length = rte_cpu_to_be_16(size - sizeof(struct ip_header));
	frame.headers.bth =
		(struct roce_bth){opcode, (-length & 3) << 4, 0xffff, rte_cpu_to_be_32(qp)};
	for (uint32_t i = 0; i < length; i++)
		frame.bytes[RTE_ETHER_HDR_LEN + start + i] = i;
	seal(&frame);
	return frame;
}

struct frame
make_mad(void)
{
	const struct roce_deth deth = {RTE_BE32(0x80010000), RTE_BE32(1)};
	struct frame frame = make_roce(ROCE_DATAGRAM, 1, ROCE_MAD_SIZE);

	memcpy(frame.bytes + RTE_ETHER_HDR_LEN + sizeof(struct roce_headers), &deth, sizeof(deth));
	seal(&frame);
	return frame;
}

struct frame
make_arp(uint16_t operation, rte_be32_t sender, rte_be32_t target)
{
	struct frame frame = make_ethernet(RTE_ETHER_TYPE_ARP, sizeof(struct arp_packet));

	frame.arp = (struct arp_packet){
		RTE_BE16(1),	     RTE_BE16(0x800),	  6, 4, rte_cpu_to_be_16(operation),
		.sender_ip = sender, .target_ip = target,
	};
	memcpy(frame.arp.sender_mac, &peer_mac, sizeof(peer_mac));
	return frame;
}

struct frame
make_ping(uint32_t length)
{
	struct frame frame = make_ip(IPPROTO_ICMP, sizeof(struct ip_header) + length);
	uint8_t *icmp = frame.bytes + RTE_ETHER_HDR_LEN + sizeof(struct ip_header);
	uint16_t checksum;

	icmp[0] = 8;
	for (uint32_t i = 4; i < length; i++)
		icmp[i] = i;
	checksum = ~rte_raw_cksum(icmp, length);
	memcpy(icmp + 2, &checksum, sizeof(checksum));
	seal_ip(&frame);
	return frame;
}

struct frame
with_vlan(struct frame frame, uint16_t tci)
{
	const uint8_t tag[] = {0x81, 0x00, tci >> 8, tci & 0xff};
	uint8_t *type = frame.bytes + sizeof(frame.to) + sizeof(frame.from);

	memmove(type + sizeof(tag), type, frame.size - (type - frame.bytes));
	memcpy(type, tag, sizeof(tag));
	frame.size += sizeof(tag);
	return frame;
}

struct rte_mbuf *
make_mbuf(const struct frame *frame, uint32_t piece)
{
	struct rte_mbuf *head = NULL;
	uint32_t done = 0;

	do {
		struct rte_mbuf *segment = rte_pktmbuf_alloc(rig.pool);
		uint32_t size = RTE_MIN(piece, frame->size - done);

		assert_non_null(segment);
		memcpy(rte_pktmbuf_append(segment, size), frame->bytes + done, size);
		done += size;
		if (head == NULL)
			head = segment;
		else
			assert_int_equal(rte_pktmbuf_chain(head, segment), 0);
	} while (done < frame->size);
	head->ol_flags = frame->ol_flags;
	head->vlan_tci = frame->vlan_tci;
	return head;
}

void
arrive(unsigned int queue, struct frame frame)
{
	assert_int_equal(rte_ring_enqueue(rig.port.rx[queue], make_mbuf(&frame, RIG_ROOM)), 0);
}

struct frame
take_sent(unsigned int queue)
{
	struct rte_mbuf *mbuf = NULL;
	struct frame frame = {0};

	assert_int_equal(rte_ring_dequeue(rig.port.tx[queue], (void **)&mbuf), 0);
	assert_int_equal(mbuf->nb_segs, 1);
	assert_true(mbuf->pkt_len >= 60);
	frame.size = mbuf->pkt_len;
	frame.ol_flags = mbuf->ol_flags;
	memcpy(frame.bytes, rte_pktmbuf_mtod(mbuf, void *), frame.size);
	rte_pktmbuf_free(mbuf);
	return frame;
}

unsigned int
count_sent(unsigned int queue)
{
	return rte_ring_count(rig.port.tx[queue]);
}

bool
send_to(unsigned int lane, rte_be32_t ip, uint32_t qp, uint32_t psn)
{
	const struct roce_path path = {{ip, ip == OWN_IP ? rig.dev->mac : peer_mac},
				       .peer_qp_num = qp};
	const struct roce_packet packet = {.opcode = ROCE_SEND_ONLY, .psn = psn};
	struct roce_template template;

	roce_template_init(&template, rig.dev, &path, QP_OF(lane));
	return roce_wire_send(rig.lanes[lane].wire, &template, &packet, NULL, 0);
}

static int
create_port(void **state __rte_unused)
{
	rig.pool = rte_pktmbuf_pool_create("arrivals", RIG_FRAMES, 0, 0,
					   RTE_PKTMBUF_HEADROOM + RIG_ROOM, 0);
	assert_non_null(rig.pool);
	ring_port_create(&rig.port, "rig", rig.pool);
	descriptors = test_open_descriptors();
	return 0;
}

static int
begin(void **state __rte_unused)
{
	test_clock_reset();
	rig.has_interrupts = false;
	return rte_eth_dev_start(rig.port.id);
}

static void
audit_pool(struct rte_mempool *pool, void *arg __rte_unused)
{
	assert_int_equal(rte_mempool_in_use_count(pool), 0);
}

static int
audit(void **state __rte_unused)
{
	ring_port_empty(&rig.port);
	rig_close();
	ring_port_empty(&rig.port);
	rte_mempool_walk(audit_pool, NULL);
	assert_int_equal(test_open_descriptors(), descriptors);
	return rte_eth_dev_stop(rig.port.id);
}

int
main(void)
{
	test_eal_init(256);
	return cases_run("link", create_port, begin, audit);
}
