/* SPDX-License-Identifier: BSD-3-Clause */
/* The choice of port and GID, on tables that stand in for libibverbs' answers. */
#include <arpa/inet.h>
#include <errno.h>

#include "kit/cases.h"
#include "verbs/cm_tcp.h"
#include "verbs/gid.h"

#define V1 IBV_GID_TYPE_ROCE_V1
#define V2 IBV_GID_TYPE_ROCE_V2
#define PORTS 2
#define GIDS 12

static const struct {
	const char *gid;
	enum ibv_gid_type type;
	uint32_t interface;
} tables[1 + PORTS][GIDS] = {
	[1] = {{"fe80::1", V1, 5},
	       {"fe80::1", V2, 5},
	       {"::ffff:169.254.0.1", V2, 5},
	       {"::ffff:198.18.0.1", V1, 5},
	       {NULL},
	       {"::ffff:198.18.0.1", V2, 5},
	       {"::ffff:198.18.1.1", V2, 6},
	       {"fe80::1", V2, 6},
	       {"2001:db8::1", V1, 5},
	       {"2001:db8::1", V2, 5}},
	[2] = {{"fe80::2", V2, 7}, {"::ffff:198.19.0.1", V2, 7}},
};

static struct ibv_port_attr ports[1 + PORTS];
static struct verbs_options options;
static struct ibv_context plain_context;
static struct verbs_dev dev;
static struct cm_tcp_source source;
static uint64_t seed;

/* The header's inline function of this name calls it, for a context that is not extended. */
#undef ibv_query_port
int
ibv_query_port(struct ibv_context *context __rte_unused, uint8_t port_num,
	       struct _compat_ibv_port_attr *port_attr)
{
	if (port_num > PORTS)
		return EINVAL;
	memcpy(port_attr, &ports[port_num], sizeof(ports[0]));
	return 0;
}

int
_ibv_query_gid_ex(struct ibv_context *context __rte_unused, uint32_t port_num, uint32_t gid_index,
		  struct ibv_gid_entry *entry, uint32_t flags __rte_unused,
		  size_t entry_size __rte_unused)
{
	if (gid_index >= GIDS || tables[port_num][gid_index].gid == NULL)
		return ENODATA;
	*entry = (struct ibv_gid_entry){
		.gid_index = gid_index,
		.port_num = port_num,
		.gid_type = tables[port_num][gid_index].type,
		.ndev_ifindex = tables[port_num][gid_index].interface,
	};
	return inet_pton(AF_INET6, tables[port_num][gid_index].gid, &entry->gid) != 1;
}

int
ibv_query_pkey(struct ibv_context *context __rte_unused, uint8_t port_num __rte_unused,
	       int index __rte_unused, __be16 *pkey)
{
	*pkey = UINT16_MAX;
	return 0;
}

static uint64_t
draw(void *state)
{
	return test_random(state);
}

static int
setup(void **state __rte_unused)
{
	ports[1] = ports[2] = (struct ibv_port_attr){
		.state = IBV_PORT_ACTIVE,
		.active_mtu = IBV_MTU_1024,
		.gid_tbl_len = GIDS,
		.pkey_tbl_len = 1,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
	};
	options = (struct verbs_options){
		.port = RDMSG_OPTION_AUTO, .gid = RDMSG_OPTION_AUTO, .pkey = RDMSG_OPTION_AUTO};
	dev = (struct verbs_dev){
		.base = {.name = "nic0", .env = {.random = draw, .arg = &seed}},
		.options = &options,
		.context = &plain_context,
		.port = 1,
	};
	return 0;
}

static struct sockaddr_storage
parse(const char *text)
{
	struct sockaddr_storage address;

	assert_int_equal(rdmsg_ip_parse(text, true, &address), 0);
	return address;
}

static int
find(const char *local, const struct cm_tcp_offer *peer)
{
	struct sockaddr_storage address = parse(local);

	return cm_tcp_find_source(&dev, &address, peer, &source);
}

#define assert_picks(local, expected_port, expected_gid) \
	do { \
		assert_int_equal(find(local, NULL), 0); \
		assert_int_equal(source.port, expected_port); \
		assert_int_equal(source.gid_index, expected_gid); \
	} while (0)

CASE(the_sockets_own_address_is_preferred)
{
	assert_picks("198.18.0.1:1", 1, 5);
	assert_picks("198.18.1.1:1", 1, 6);
	assert_picks("[::ffff:198.18.1.1]:1", 1, 6);
	assert_picks("[2001:db8::1]:1", 1, 9);
	assert_picks("[fe80::1%6]:1", 1, 7);
	assert_picks("198.19.0.1:1", 2, 1);
}

CASE(another_address_gets_the_first_routable_gid_of_its_family)
{
	assert_picks("127.0.0.1:1", 1, 5);
	assert_picks("[::1]:1", 1, 9);
	ports[2].state = IBV_PORT_DOWN;
	assert_picks("198.19.0.1:1", 1, 5);
}

CASE(a_listener_follows_the_family_of_the_peers_gid)
{
	struct cm_tcp_offer peer;

	assert_picks("[::1]:1", 1, 9);
	peer = source.offer;
	assert_int_equal(find("198.18.0.1:1", &peer), 0);
	assert_int_equal(source.gid_index, 9);
}

CASE(the_options_override)
{
	options.port = 1;
	assert_picks("198.19.0.1:1", 1, 5);
	options.port = RDMSG_OPTION_AUTO;
	options.gid = 0;
	assert_picks("198.19.0.1:1", 1, 0);
	assert_int_equal(source.offer.network, CM_TCP_ROCE_V1);
	options.gid = 4;
	assert_int_equal(find("198.18.0.1:1", NULL), -EADDRNOTAVAIL);
	assert_contains(rdmsg_error_text(), "GID 4 of nic0 has gone");
}

CASE(the_lack_of_a_routable_gid_is_named)
{
	struct sockaddr_storage any = parse("[::]:0");

	options.port = 1;
	ports[1].gid_tbl_len = 9;
	assert_int_equal(find("[2001:db8::1]:1", NULL), -EADDRNOTAVAIL);
	assert_contains(rdmsg_error_text(), "nic0 has no routable RoCE v2 GID for IPv6");
	assert_int_equal(cm_tcp_check_any_source(&dev, &any), 0);
	ports[1].gid_tbl_len = 5;
	assert_int_equal(cm_tcp_check_any_source(&dev, &any), -EADDRNOTAVAIL);
	assert_contains(rdmsg_error_text(), "gid=");
}

CASE(with_siblings_the_gid_nearest_to_the_peers_is_taken_from_an_active_port)
{
	static struct rdmsg_dev *siblings[RDMSG_MAX_DEVICES];
	struct cm_tcp_offer peer = {.network = CM_TCP_ROCE_V2};

	dev.base.env.siblings = siblings;
	inet_pton(AF_INET6, "::ffff:198.18.1.9", &peer.gid);
	assert_int_equal(find("127.0.0.1:1", &peer), 0);
	assert_int_equal(source.gid_index, 6);
	assert_int_equal(verbs_count_active_ports(&dev, 1), 1);
	ports[1].state = IBV_PORT_DOWN;
	assert_picks("198.18.0.1:1", 2, 1);
	options.port = 1;
	assert_int_equal(verbs_count_active_ports(&dev, 0), 0);
	assert_fails(find("198.18.0.1:1", &peer), EADDRNOTAVAIL, "is down");
}

CASE(infiniband_goes_by_lid)
{
	struct cm_tcp_offer peer = {.network = CM_TCP_INFINIBAND, .lid = 77};

	assert_picks("198.18.0.1:1", 1, 5);
	assert_int_equal(cm_tcp_check_network(&source.offer, &peer), -ENETUNREACH);
	assert_contains(rdmsg_error_text(), "on InfiniBand and this end on RoCE v2 over IPv4");

	ports[1].link_layer = IBV_LINK_LAYER_INFINIBAND;
	ports[1].lid = 12;
	assert_picks("198.18.0.1:1", 1, 0);
	assert_int_equal(source.offer.lid, 12);
	assert_int_equal(cm_tcp_check_network(&source.offer, &peer), 0);
	assert_int_equal(cm_tcp_agree(&source, &peer).address.dlid, 77);
	assert_false(cm_tcp_agree(&source, &peer).address.is_global);
	peer.flags = CM_TCP_NEEDS_GRH;
	assert_true(cm_tcp_agree(&source, &peer).address.is_global);
	ports[1].flags = IBV_QPF_GRH_REQUIRED;
	assert_picks("198.18.0.1:1", 1, 0);
	assert_int_equal(source.offer.flags, CM_TCP_NEEDS_GRH);
}

int
main(void)
{
	return cases_run("route", NULL, setup, NULL);
}
