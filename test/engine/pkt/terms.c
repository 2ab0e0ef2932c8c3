/* SPDX-License-Identifier: BSD-3-Clause */
/* Which links join, and what the others are told. */
#include "engine/pkt/rig.h"

struct shape {
	bool listener_one_way, dialler_one_way;
	uint16_t listener_lanes, dialler_lanes;
};

static struct end *
open_lanes(struct rdmsg_pkt_conf conf, bool one_way, uint16_t lanes)
{
	struct end *end = conf.listen != NULL ? end_open_at(0) : end_open("");

	conf.options = "redial=10ms";
	conf.lanes = lanes;
	for (conf.lane = 0; conf.lane < lanes; conf.lane++) {
		conf.direction = one_way ? RDMSG_PKT_SEND : RDMSG_PKT_BOTH;
		assert_non_null(end_add(end, conf));
		conf.direction = RDMSG_PKT_RECEIVE;
		if (one_way)
			assert_non_null(end_add(end, conf));
	}
	return end;
}

static unsigned int
conns_of(const struct end *end)
{
	unsigned int conns = 0;

	for (unsigned int i = 0; i < end->link_count; i++)
		conns += rdmsg_pkt_conns(end->links[i]);
	return conns;
}

static void
every_lane_sends(const struct end *from, bool one_way, const struct end *to)
{
	for (unsigned int i = 0; i < from->link_count; i += 1 + one_way) {
		uint64_t wanted = to->taken + FLOWS;

		send_all(from->links[i], FLOWS);
		RUN_UNTIL(to->taken == wanted);
		assert_int_equal(counter(from->links[i], "refusals"), 0);
	}
}

static void
lanes_join(void **state)
{
	const struct shape *shape = *state;
	const char *address = rig_address(0);
	struct end *listener = open_lanes((struct rdmsg_pkt_conf){.listen = address},
					  shape->listener_one_way, shape->listener_lanes);
	struct end *dialler =
		open_lanes((struct rdmsg_pkt_conf){.connect = &address, .connect_count = 1},
			   shape->dialler_one_way, shape->dialler_lanes);
	unsigned int conns = RTE_MAX(shape->listener_lanes, shape->dialler_lanes);

	if (shape->listener_one_way || shape->dialler_one_way)
		conns *= 2;
	RUN_UNTIL(conns_of(listener) == conns && conns_of(dialler) == conns);
	every_lane_sends(dialler, shape->dialler_one_way, listener);
	every_lane_sends(listener, shape->listener_one_way, dialler);
	assert_int_equal(conns_of(dialler), conns);
}

#define LANES_JOIN(name, ...) \
	static const struct shape name = {__VA_ARGS__}; \
	CASE_WITH(name, lanes_join, &(name))

LANES_JOIN(more_lanes_listen, false, false, 4, 3)
LANES_JOIN(more_lanes_dial, false, false, 2, 4)
LANES_JOIN(one_way_ends, true, true, 2, 3)
LANES_JOIN(two_way_dials_one_way, true, false, 3, 2)
LANES_JOIN(one_way_dials_two_way, false, true, 2, 3)

CASE(a_one_way_end_replaces_a_two_way_one)
{
	const char *address = rig_address(0);
	struct end *dialler = open_lanes(
		(struct rdmsg_pkt_conf){.connect = &address, .connect_count = 1}, true, 1);

	for (unsigned int life = 0; life < 3; life++) {
		struct end *listener =
			open_lanes((struct rdmsg_pkt_conf){.listen = address}, life % 2, 1);

		RUN_UNTIL(conns_of(listener) == 2 && conns_of(dialler) == 2);
		assert_int_equal(counter(dialler->links[1], "refusals"), 0);
		end_close(listener);
		RUN_UNTIL(conns_of(dialler) == 0);
	}
}

/* A port creates its links one by one, and a dial may come in between. */
CASE(a_receiver_finds_a_sender_that_starts_late)
{
	const char *address = rig_address(0);
	struct rdmsg_pkt_conf listens = {.direction = RDMSG_PKT_RECEIVE, .listen = address};
	struct rdmsg_pkt_conf dials = {
		.direction = RDMSG_PKT_RECEIVE, .connect = &address, .connect_count = 1};
	struct end *listener = end_open_at(0);
	struct rdmsg_pkt *dialler;

	assert_non_null(end_add(listener, listens));
	dialler = end_add(end_open(""), dials);
	RUN_UNTIL(strstr(rdmsg_pkt_last_failure(dialler), "directions do not match") != NULL);
	listens.direction = RDMSG_PKT_SEND;
	assert_non_null(end_add(listener, listens));
	RUN_UNTIL(rdmsg_pkt_conns(dialler) == 1);
}

CASE(several_ends_dial_one)
{
	struct end *listener = end_listening(0, NULL);
	struct end *first = end_dialling(0, NULL), *second = end_dialling(0, NULL);

	RUN_UNTIL(rdmsg_pkt_conns(listener->link) == 2);
	send_all(listener->link, FLOWS);
	RUN_UNTIL(first->taken + second->taken == FLOWS);
	assert_true(first->taken > 0 && second->taken > 0);
}

CASE(metadata_must_match)
{
	struct end *listener = end_listening(0, "metadata=on"), *dialler = end_dialling(0, NULL);

	RUN_UNTIL(counter(dialler->link, "refusals") >= 2);
	assert_contains(rdmsg_pkt_last_failure(dialler->link), "metadata=on");
	assert_contains(rdmsg_pkt_last_failure(listener->link), "metadata=on");
	assert_int_equal(counter(listener->link, "connects"), 0);
}

CASE(two_senders_do_not_join)
{
	const char *address = rig_address(0);
	struct rdmsg_pkt_conf listens = {.direction = RDMSG_PKT_SEND, .listen = address};
	struct rdmsg_pkt_conf dials = {
		.direction = RDMSG_PKT_SEND, .connect = &address, .connect_count = 1};
	struct rdmsg_pkt *listener = end_add(end_open_at(0), listens);
	struct rdmsg_pkt *dialler = end_add(end_open(""), dials);

	RUN_UNTIL(strstr(rdmsg_pkt_last_failure(dialler), "one end sends") != NULL);
	assert_int_equal(counter(listener, "connects"), 0);
}

CASE(bad_configurations_are_explained)
{
	const char *bad = "no spaces";
	struct rdmsg_pkt_conf conf = {0};
	struct end *end = end_open("");

	assert_not_made(end_add(end, conf), EINVAL, "no address");
	conf.connect_count = 1;
	assert_not_made(end_add(end, conf), EINVAL, "NULL");
	conf.connect = &bad;
	assert_not_made(end_add(end, conf), EINVAL, "no spaces");
	conf.lane = 1;
	assert_not_made(end_add(end, conf), EINVAL, "no lane 1 of 1");
	conf.direction = 3;
	assert_not_made(end_add(end, conf), EINVAL, "no direction");
	assert_fails(rdmsg_pkt_options_check("slow=never"), EINVAL, "hold");
	assert_fails(rdmsg_pkt_options_check("fast"), EINVAL, "slow, metadata, redial");
	assert_int_equal(rdmsg_pkt_options_check(" Slow = drop, metadata"), 0);
}
