/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The partition and the service level that QPs get. The model has one P_Key and speaks Ethernet, so
 * each host's port and table are laid over it.
 */
#include <errno.h>
#include <unistd.h>

#include "kit/contract/fixture.h"
#include "kit/spec.h"
#include "raw.h"
#include "verbs/verbs.h"

#define TABLE 128
#define ON_INFINIBAND "verbs,cm=tcp,gid=3" /* the one GID that the model routes */

static struct port {
	uint16_t table[TABLE];
	unsigned int lookups;
	uint16_t pkey; /* these two: of its latest QP, once that is in RTR */
	uint8_t sl;
} dialler, listener;

static int (*query_ethernet_port)(struct ibv_context *context, uint8_t number,
				  struct ibv_port_attr *attr, size_t size);

static struct port *
port_of(const struct ibv_context *context)
{
	return context == verbs_dev_of(client.dev)->context ? &dialler : &listener;
}

static int
query_infiniband_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr,
		      size_t size)
{
	int rc = query_ethernet_port(context, number, attr, size);

	attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
	attr->lid = 1;
	attr->pkey_tbl_len = TABLE;
	return rc;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
__typeof__(ibv_query_pkey) __wrap_ibv_query_pkey;
__typeof__(ibv_modify_qp) __real_ibv_modify_qp, __wrap_ibv_modify_qp;

int
__wrap_ibv_query_pkey(struct ibv_context *context, uint8_t number __rte_unused, int index,
		      __be16 *pkey)
{
	assert_in_range(index, 0, TABLE - 1);
	port_of(context)->lookups++;
	*pkey = htobe16(port_of(context)->table[index]);
	return 0;
}

int
__wrap_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct port *port = port_of(qp->context);

	if (mask & IBV_QP_PKEY_INDEX)
		port->pkey = port->table[attr->pkey_index];
	if (mask & IBV_QP_AV)
		port->sl = attr->ah_attr.sl;
	attr->pkey_index = 0;
	return __real_ibv_modify_qp(qp, attr, mask);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static void
reopen(const char *dialler_spec, const char *listener_spec)
{
	host_close(&client);
	host_close(&server);
	host_open(&client, dialler_spec);
	host_open(&server, listener_spec);
}

static void
stage(const char *dialler_keys, struct port dialling, const char *listener_keys,
      struct port listening)
{
	reopen(test_format(ON_INFINIBAND "%s", dialler_keys),
	       test_format(ON_INFINIBAND "%s", listener_keys));
	dialler = dialling;
	listener = listening;
	for (int i = 0; i < 2; i++) {
		struct verbs_context *context =
			verbs_get_ctx(verbs_dev_of(i == 0 ? client.dev : server.dev)->context);

		query_ethernet_port = context->query_port;
		context->query_port = query_infiniband_port;
	}
}

#define PKEYS(...) ((struct port){.table = {__VA_ARGS__}})

static void
assert_connects_with(uint16_t dialling, uint16_t listening)
{
	struct link link = link_up();

	assert_int_equal(dialler.pkey, dialling);
	assert_int_equal(listener.pkey, listening);
	assert_carries(link.client, link.server);
}

static void
assert_is_refused(void)
{
	struct rdmsg_dev_event event;

	server_listen();
	event = await_event(&client, link_dial(server.address, NULL, 0)->id, RDMSG_DEV_UNREACHABLE);
	assert_contains(event.detail, "shares no InfiniBand partition");
	assert_int_equal(server.event_count, 0);
}

CASE(an_open_fabric_takes_the_default_partition_in_three_lookups)
{
	stage("", PKEYS(0xffff), "", PKEYS(0xffff));
	assert_connects_with(0xffff, 0xffff);
	assert_int_equal(dialler.lookups + listener.lookups, 3);
}

CASE(limited_members_of_the_default_partition_take_another)
{
	stage("", PKEYS(0x7fff, 0x8004, 0x8005), "", PKEYS(0x7fff, 0x8009, [100] = 0x8005));
	assert_connects_with(0x8005, 0x8005);
}

CASE(one_full_member_is_enough)
{
	stage("", PKEYS(0x7fff, 0x8005), "", PKEYS(0xffff));
	assert_connects_with(0x7fff, 0xffff);
	stage("", PKEYS(0x7fff, 0, 0x8005), "", PKEYS(0x7fff, 0x0005));
	assert_connects_with(0x8005, 0x0005);
}

CASE(a_port_that_is_both_kinds_of_member_is_the_full_one_where_that_is_needed)
{
	stage("", PKEYS(0x0005, 0x8005), "", PKEYS(0x0005));
	assert_connects_with(0x8005, 0x0005);
}

CASE(either_end_can_name_the_partition)
{
	stage(",pkey=5", PKEYS(0xffff, 0x8005), "", PKEYS(0xffff, 0x8004, 0x8005));
	assert_connects_with(0x8005, 0x8005);
	stage("", PKEYS(0xffff, 0x8005), ",pkey=0x8005", PKEYS(0xffff, 0x8004, 0x8005));
	assert_connects_with(0x8005, 0x8005);
}

CASE(ends_that_cannot_talk_are_told_so)
{
	stage("", PKEYS(0x7fff, 0x8004), "", PKEYS(0x7fff, 0x8005));
	assert_is_refused();
	stage(",pkey=4", PKEYS(0xffff, 0x8004, 0x8005), ",pkey=5", PKEYS(0xffff, 0x8004, 0x8005));
	assert_is_refused();
}

CASE(a_partition_that_the_port_lacks_is_named)
{
	struct rdmsg_cm_id *id;

	stage(",pkey=0x8006", PKEYS(0xffff), "", PKEYS(0xffff));
	server_listen();
	assert_fails(client.ops->cm_resolve(client.dev, server.address, &id), ENOLINK,
		     "not in the partition 0x8006");
}

CASE(a_dialler_that_names_no_pkey_gets_the_first)
{
	struct cm_tcp_message request = raw_offer(CM_TCP_REQUEST);
	struct rdmsg_dev_event event;
	int fd;

	stage("", PKEYS(0), "", PKEYS(0x7fff, 0x8005));
	server_listen();
	request.offer.network = CM_TCP_INFINIBAND;
	request.offer.lid = 2;
	fd = raw_dial(server.address);
	raw_send(fd, &request);
	event = next_request();
	link_accept(&event, NULL, 0);
	assert_int_equal(listener.pkey, 0x7fff);
	close(fd);
}

static void
assert_service_level(unsigned int sl)
{
	dialler.sl = listener.sl = UINT8_MAX;
	link_up();
	assert_int_equal(dialler.sl, sl);
	assert_int_equal(listener.sl, sl);
}

CASE(the_service_level_is_given_or_follows_the_dscp)
{
	static const struct {
		const char *spec;
		unsigned int sl;
	} rows[] = {
		{"verbs,cm=tcp", 0},
		{"verbs,cm=tcp,tclass=106", 3},
		{"verbs,cm=tcp,tclass=106,sl=0", 0},
		{"mlx5,cm=tcp,sl=5,pkey=9", 5},
		{"verbs,sl=5", 5},
	};

	for (size_t i = 0; i < RTE_DIM(rows); i++) {
		reopen(rows[i].spec, rows[i].spec);
		assert_service_level(rows[i].sl);
	}
	stage(",tclass=106", PKEYS(0xffff), ",tclass=106", PKEYS(0xffff));
	assert_service_level(0);
}

CASE(options_that_cannot_apply_are_refused)
{
	static const char *const refusals[][2] = {
		{"verbs,pkey=5", "cm=tcp"},
		{"verbs,sl=8", "0 to 7"},
	};
	const struct rdmsg_dev_env env = rdmsg_dev_env_real();

	for (size_t i = 0; i < RTE_DIM(refusals); i++) {
		struct rdmsg_spec spec;
		struct rdmsg_dev *dev;

		assert_ok(test_spec_parse(&spec, refusals[i][0], NULL, NULL));
		assert_fails(rdmsg_spec_open(&spec, &env, &dev), EINVAL, refusals[i][1]);
		rdmsg_spec_free(&spec);
	}
}

int
main(void)
{
	/* librdmacm keeps descriptors from its first use, so the fixture's warm-up uses it. */
	settings = (struct settings){"verbs", "verbs", "127.0.0.1:0"};
	return cases_main("partition", NULL, fixture_setup, fixture_teardown);
}
