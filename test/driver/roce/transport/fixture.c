/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands in for the link layer, and runs the transport's cases. */
#include "fixture.h"
#include "kit/clock.h"

#define MAX_SENT 256

struct bench bench;

static struct roce_wire {
	struct roce_packet arriving[ROCE_BURST];
	unsigned int arriving_count;
	struct roce_packet sent[MAX_SENT];
	uint8_t payloads[MAX_SENT][MTU];
	unsigned int sent_count, taken_count;
} stub;

int
roce_wire_create(struct roce_dev *dev __rte_unused, const struct rdmsg_lane *lane __rte_unused,
		 uint64_t *counters __rte_unused, struct roce_wire **result)
{
	*result = memset(&stub, 0, sizeof(stub));
	return 0;
}

void
roce_wire_destroy(struct roce_wire *wire __rte_unused)
{
}

unsigned int
roce_wire_index(const struct roce_wire *wire __rte_unused)
{
	return 3;
}

unsigned int
roce_wire_receive(struct roce_wire *wire, struct roce_packet *packets, unsigned int max)
{
	unsigned int count = wire->arriving_count;

	assert_in_range(count, 0, max);
	memcpy(packets, wire->arriving, count * sizeof(*packets));
	wire->arriving_count = 0;
	return count;
}

void
roce_wire_release(struct roce_wire *wire __rte_unused)
{
}

void
roce_wire_report_silence(struct roce_wire *wire __rte_unused,
			 const struct roce_peer_qp *peer __rte_unused)
{
}

bool
roce_wire_take_move(struct roce_wire *wire __rte_unused, struct roce_move *move __rte_unused)
{
	return false;
}

void
roce_template_move(struct roce_template *template __rte_unused,
		   const struct rte_ether_addr *next_hop __rte_unused)
{
}

void
roce_wire_report_denial(struct roce_wire *wire __rte_unused, uint64_t tag __rte_unused)
{
}

uint16_t
roce_wire_input(struct roce_wire *wire __rte_unused, struct rte_mbuf **frames __rte_unused,
		uint16_t n)
{
	return n;
}

/* So that a case can tell whose a packet is. */
void
roce_template_init(struct roce_template *template, const struct roce_dev *dev __rte_unused,
		   const struct roce_path *path __rte_unused, uint32_t qp_num)
{
	memcpy(template, &qp_num, sizeof(qp_num));
}

bool
roce_wire_send(struct roce_wire *wire, const struct roce_template *template,
	       const struct roce_packet *packet, const struct rdmsg_sge *list, uint32_t offset)
{
	unsigned int place = wire->sent_count % MAX_SENT;

	if (bench.wire_is_full)
		return false;
	assert_in_range(wire->sent_count++ - wire->taken_count, 0, MAX_SENT - 1);
	assert_in_range(packet->length, 0, MTU);
	wire->sent[place] = *packet;
	wire->sent[place].payload = wire->payloads[place];
	memcpy(&wire->sent[place].dest_qp, template, sizeof(uint32_t));
	if (packet->length > 0)
		memcpy(wire->payloads[place], (const uint8_t *)(uintptr_t)list->addr + offset,
		       packet->length);
	return true;
}

unsigned int
roce_wire_send_alike(struct roce_wire *wire, const struct roce_template *template, uint32_t psn,
		     uint32_t length, const uint8_t *const *payloads, unsigned int n)
{
	for (unsigned int i = 0; i < n; i++) {
		const struct rdmsg_sge sge = {(uintptr_t)payloads[i], length};
		const struct roce_packet packet = {.opcode = ROCE_SEND_ONLY,
						   .psn = (psn + i) & ROCE_PSN_MASK,
						   .length = length,
						   .ack_request = i == n - 1};

		if (!roce_wire_send(wire, template, &packet, &sge, 0))
			return i;
	}
	return n;
}

void
roce_wire_flush(struct roce_wire *wire __rte_unused)
{
}

struct rdmsg_qp *
connected_qp(void)
{
	const struct rdmsg_qp_conf conf = {.send_depth = 64};
	const struct roce_path path = {
		.route.ip = PEER_IP,
		.mtu = MTU,
		.peer_qp_num = 77,
		.receive_psn = FIRST_PSN,
		.send_psn = FIRST_PSN,
		.reads_in = ROCE_MAX_READS,
		.reads_out = 4,
	};
	struct rdmsg_route opaque = {0};
	struct rdmsg_qp *qp;

	memcpy(&opaque, &path, sizeof(path));
	assert_int_equal(bench.queues.qp_create(bench.lane, &conf, &qp), 0);
	for (enum rdmsg_qp_state state = RDMSG_QP_INIT; state <= RDMSG_QP_RTS; state++)
		assert_int_equal(bench.queues.qp_modify(qp, state, &opaque), 0);
	return qp;
}

static int
bench_setup(void **state __rte_unused)
{
	const struct rdmsg_lane_conf conf = {.max_qps = 16, .srq_depth = 16};

	/* So that what a case draws does not depend on the cases before it. */
	test_clock_reset();
	memset(&bench, 0, sizeof(bench));
	for (size_t i = 0; i < MEMORY_SIZE; i++)
		bench.pattern[i] = test_clock_random(NULL) | 1;
	bench.options = (struct roce_options){
		.congestion = true,
		.max_unacked = 64,
		.retry_timeout_ns = 30 * RDMSG_SECOND,
	};
	bench.dev.options = &bench.options;
	bench.dev.mtu = ROCE_MAX_MTU;
	bench.dev.base.env.random = test_clock_random;
	assert_int_equal(roce_transport_open(&bench.dev, &bench.ops, &bench.queues), 0);
	assert_int_equal(bench.queues.lane_create(&bench.dev.base, &conf, &bench.lane), 0);
	assert_int_equal(bench.ops.mr_register(&bench.dev.base, bench.memory, MEMORY_SIZE,
					       RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_READ |
						       RDMSG_ACCESS_REMOTE_WRITE,
					       &bench.mr),
			 0);
	bench.lane->now_ns = RDMSG_SECOND;
	bench.qp = connected_qp();
	return 0;
}

static int
bench_teardown(void **state __rte_unused)
{
	roce_transport_close(&bench.dev);
	return 0;
}

enum rdmsg_qp_state
qp_state(void)
{
	enum rdmsg_qp_state state;
	uint32_t peer;

	assert_int_equal(bench.queues.qp_query(bench.qp, &state, &peer), 0);
	return state;
}

struct roce_packet *
hand_in(enum roce_opcode opcode, int psn, uint32_t length)
{
	assert_in_range(stub.arriving_count, 0, ROCE_BURST - 1);
	stub.arriving[stub.arriving_count] = (struct roce_packet){
		.payload = bench.pattern + (size_t)(psn & 127) * MTU,
		.length = length,
		.dest_qp = bench.qp->endpoint.qp_num,
		.psn = (FIRST_PSN + psn) & ROCE_PSN_MASK,
		.source_ip = PEER_IP,
		.traits = roce_opcodes[opcode].traits,
		.opcode = opcode,
		.ack_request = roce_opcodes[opcode].traits & ROCE_IS_LAST,
	};
	return &stub.arriving[stub.arriving_count++];
}

struct roce_packet *
hand_in_reply(int psn, uint8_t syndrome)
{
	struct roce_packet *packet = hand_in(ROCE_ACKNOWLEDGE, psn, 0);

	packet->syndrome = syndrome;
	return packet;
}

void
poll_once(void)
{
	bench.received_count +=
		bench.queues.poll_recv(bench.lane, &bench.received[bench.received_count],
				       ROCE_BURST - bench.received_count);
}

void
run(void)
{
	poll_once();
	poll_once();
}

void
run_after(uint64_t ns)
{
	bench.lane->now_ns += ns;
	run();
}

const struct roce_packet *
expect(enum roce_opcode opcode, int psn)
{
	const struct roce_packet *packet = &stub.sent[stub.taken_count % MAX_SENT];

	if (stub.taken_count++ == stub.sent_count)
		fail_msg("nothing was sent in place of opcode %#x with PSN %d", opcode, psn);
	assert_int_equal(packet->opcode, opcode);
	if (opcode != ROCE_CNP)
		assert_int_equal(packet->psn, (FIRST_PSN + psn) & ROCE_PSN_MASK);
	return packet;
}

void
expect_reply(int psn, uint8_t syndrome)
{
	assert_int_equal(expect(ROCE_ACKNOWLEDGE, psn)->syndrome, syndrome);
	expect_silence();
}

unsigned int
drain(void)
{
	unsigned int count = stub.sent_count - stub.taken_count;

	stub.taken_count = stub.sent_count;
	return count;
}

int
main(void)
{
	return cases_run("transport", NULL, bench_setup, bench_teardown) != 0;
}
