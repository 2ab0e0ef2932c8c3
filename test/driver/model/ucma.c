/* SPDX-License-Identifier: BSD-3-Clause */
/* /dev/infiniband/rdma_cm: a descriptor is an event channel, and each write() on it a command. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "cm.h"
#include "model.h"

#define LOOK_FOR_DEAD_NS (10 * NS_PER_MS)
#define DEFAULT_PKEY 0xffff
#define HOP_LIMIT 64

/* In a struct sockaddr_ib, and in a path record. */
#define ADDRESS_GID_OFFSET 8
#define PATH_DGID_WORD 2
#define PATH_SGID_WORD 6
#define PATH_CLASS_WORD 12
#define PATH_MTU_WORD 13

struct request {
	struct rdma_ucm_cmd_hdr header;
	union {
		struct rdma_ucm_create_id create;
		struct rdma_ucm_destroy_id destroy;
		struct rdma_ucm_bind bind;
		struct rdma_ucm_resolve_addr resolve_addr;
		struct rdma_ucm_resolve_route resolve_route;
		struct rdma_ucm_query query;
		struct rdma_ucm_listen listen;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_disconnect disconnect;
		struct rdma_ucm_init_qp_attr attr;
		struct rdma_ucm_get_event event;
		struct rdma_ucm_set_option option;
		struct rdma_ucm_migrate_id migrate;
	};
};

static unsigned int channels;

static void *
at_address(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

static union cm_address
address_in(const struct __kernel_sockaddr_storage *storage)
{
	union cm_address address;

	memcpy(&address, storage, sizeof(address));
	return address;
}

static void
query_addresses(const struct cm_id *id, struct rdma_ucm_query_addr_resp *out)
{
	*out = (struct rdma_ucm_query_addr_resp){
		.src_size = sizeof(id->local),
		.dst_size = sizeof(id->remote),
	};
	memcpy(&out->src_addr, &id->local, sizeof(id->local));
	memcpy(&out->dst_addr, &id->remote, sizeof(id->remote));
	if (cm_has_device(id)) {
		out->node_guid = htobe64(NODE_GUID);
		out->port_num = 1;
		out->pkey = DEFAULT_PKEY;
	}
}

static void
query_gids(const struct cm_id *id, struct rdma_ucm_query_addr_resp *out)
{
	*out = (struct rdma_ucm_query_addr_resp){0};
	if (cm_has_device(id))
		memcpy((uint8_t *)&out->src_addr + ADDRESS_GID_OFFSET, routed_gid, GID_BYTES);
	if (id->state >= CM_ADDR_RESOLVED)
		memcpy((uint8_t *)&out->dst_addr + ADDRESS_GID_OFFSET, routed_gid, GID_BYTES);
}

static void
query_path(const struct cm_id *id, struct rdma_ucm_query_path_resp *out)
{
	struct ib_path_rec_data path = {IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL};

	memcpy(&path.path_rec[PATH_DGID_WORD], routed_gid, GID_BYTES);
	memcpy(&path.path_rec[PATH_SGID_WORD], routed_gid, GID_BYTES);
	path.path_rec[PATH_CLASS_WORD] = htobe32((uint32_t)id->traffic_class << 24 | DEFAULT_PKEY);
	path.path_rec[PATH_MTU_WORD] = htobe32(id->mtu << 8);
	out->num_paths = id->state >= CM_ROUTE_RESOLVED;
	out->path_data[0] = path;
}

static int
command_query(struct cm_id *id, const struct request *in)
{
	void *out = at_address(in->query.response);

	if (in->query.option == RDMA_USER_CM_QUERY_ADDR)
		query_addresses(id, out);
	else if (in->query.option == RDMA_USER_CM_QUERY_GID)
		query_gids(id, out);
	else
		query_path(id, out);
	return 0;
}

/* Until a connection starts only INIT is known, and after it has ended, nothing. */
static int
command_init_qp_attr(struct cm_id *id, const struct request *in)
{
	struct ib_uverbs_qp_attr attr = {.qp_state = in->attr.qp_state, .port_num = 1};
	enum cm_state earliest = attr.qp_state == IBV_QPS_INIT ? CM_BOUND : CM_REQ_RECEIVED;

	if (!cm_has_device(id) || id->state < earliest || id->state > CM_ESTABLISHED)
		return EINVAL;
	if (attr.qp_state == IBV_QPS_INIT) {
		attr.qp_attr_mask = IBV_QP_STATE | FOR_INIT;
		if (id->state >= CM_REQ_SENT)
			attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE |
					       (id->reads_in > 0 ? IBV_ACCESS_REMOTE_READ : 0);
	} else if (attr.qp_state == IBV_QPS_RTR) {
		attr.qp_attr_mask = IBV_QP_STATE | FOR_RTR;
		attr.ah_attr = (struct ib_uverbs_ah_attr){.is_global = 1, .port_num = 1};
		attr.ah_attr.grh.sgid_index = ROUTED_GID_INDEX;
		attr.ah_attr.grh.hop_limit = HOP_LIMIT;
		attr.ah_attr.grh.traffic_class = id->traffic_class;
		memcpy(attr.ah_attr.grh.dgid, routed_gid, GID_BYTES);
		attr.path_mtu = id->mtu;
		attr.dest_qp_num = id->peer_qp_num;
		attr.rq_psn = id->receive_psn;
		attr.max_dest_rd_atomic = id->reads_in;
	} else if (attr.qp_state == IBV_QPS_RTS) {
		attr.qp_attr_mask = IBV_QP_STATE | FOR_RTS;
		attr.sq_psn = id->send_psn;
		attr.max_rd_atomic = id->reads_out;
		attr.timeout = id->ack_timeout;
		attr.retry_cnt = id->retries;
		attr.rnr_retry = id->rnr_retries;
	} else {
		return EINVAL;
	}
	memcpy(at_address(in->attr.response), &attr, sizeof(attr));
	return 0;
}

static int
command_set_option(struct cm_id *id, const struct request *in)
{
	const uint8_t *value = at_address(in->option.optval);

	if (in->option.level != RDMA_OPTION_ID)
		return ENOSYS;
	if (in->option.optname == RDMA_OPTION_ID_TOS)
		id->traffic_class = *value;
	else if (in->option.optname == RDMA_OPTION_ID_ACK_TIMEOUT)
		id->ack_timeout = *value;
	else
		return ENOSYS;
	return 0;
}

/* The library waits until it has acknowledged as many events as the reply says were read. */
static int
command_destroy_id(struct cm_id *id, const struct request *in)
{
	struct rdma_ucm_destroy_id_resp *out = at_address(in->destroy.response);

	out->events_reported = id->events_read;
	cm_destroy(id);
	return 0;
}

static int
command_bind(struct cm_id *id, const struct request *in)
{
	union cm_address address = address_in(&in->bind.addr);

	return cm_bind(id, &address);
}

static int
command_resolve_addr(struct cm_id *id, const struct request *in)
{
	union cm_address from = address_in(&in->resolve_addr.src_addr);
	union cm_address to = address_in(&in->resolve_addr.dst_addr);

	return cm_resolve_address(id, &from, &to);
}

static int
command_resolve_route(struct cm_id *id, const struct request *in __attribute__((unused)))
{
	return cm_resolve_route(id);
}

static int
command_listen(struct cm_id *id, const struct request *in __attribute__((unused)))
{
	return cm_listen(id);
}

static int
command_connect(struct cm_id *id, const struct request *in)
{
	return cm_connect(id, &in->connect.conn_param);
}

/* With no parameters, it is the dialler that accepts the reply. */
static int
command_accept(struct cm_id *id, const struct request *in)
{
	const struct rdma_ucm_conn_param *param = &in->accept.conn_param;

	return param->valid ? cm_accept(id, in->accept.uid, param) : cm_establish(id);
}

static int
command_reject(struct cm_id *id, const struct request *in)
{
	return cm_reject(id, in->reject.private_data, in->reject.private_data_len);
}

static int
command_disconnect(struct cm_id *id, const struct request *in __attribute__((unused)))
{
	return cm_disconnect(id);
}

#define HANDLE_AT(field) offsetof(struct request, field)

static const struct {
	int (*run)(struct cm_id *id, const struct request *in);
	size_t handle_at;
} commands_on_ids[] = {
	[RDMA_USER_CM_CMD_DESTROY_ID] = {command_destroy_id, HANDLE_AT(destroy.id)},
	[RDMA_USER_CM_CMD_BIND] = {command_bind, HANDLE_AT(bind.id)},
	[RDMA_USER_CM_CMD_RESOLVE_ADDR] = {command_resolve_addr, HANDLE_AT(resolve_addr.id)},
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = {command_resolve_route, HANDLE_AT(resolve_route.id)},
	[RDMA_USER_CM_CMD_QUERY] = {command_query, HANDLE_AT(query.id)},
	[RDMA_USER_CM_CMD_LISTEN] = {command_listen, HANDLE_AT(listen.id)},
	[RDMA_USER_CM_CMD_CONNECT] = {command_connect, HANDLE_AT(connect.id)},
	[RDMA_USER_CM_CMD_ACCEPT] = {command_accept, HANDLE_AT(accept.id)},
	[RDMA_USER_CM_CMD_REJECT] = {command_reject, HANDLE_AT(reject.id)},
	[RDMA_USER_CM_CMD_DISCONNECT] = {command_disconnect, HANDLE_AT(disconnect.id)},
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = {command_init_qp_attr, HANDLE_AT(attr.id)},
	[RDMA_USER_CM_CMD_SET_OPTION] = {command_set_option, HANDLE_AT(option.id)},
};

static struct cm_id *
find_on_channel(int channel, uint32_t handle)
{
	struct cm_id *id = cm_find(handle);

	return id != NULL && id->owner == getpid() && id->channel == channel ? id : NULL;
}

static int
run_on_id(int channel, const struct request *in)
{
	uint32_t number = in->header.cmd, handle;
	struct cm_id *id;

	if (number >= COUNT_OF(commands_on_ids) || commands_on_ids[number].run == NULL)
		return ENOSYS;
	memcpy(&handle, (const uint8_t *)in + commands_on_ids[number].handle_at, sizeof(handle));
	id = find_on_channel(channel, handle);
	return id != NULL ? commands_on_ids[number].run(id, in) : ENOENT;
}

static int
create_id(int channel, const struct rdma_ucm_create_id *in)
{
	struct rdma_ucm_create_id_resp *out = at_address(in->response);
	struct cm_id *id;

	if (in->qp_type != IBV_QPT_RC)
		return EPROTONOSUPPORT;
	id = cm_create(getpid(), channel);
	id->uid = in->uid;
	out->id = cm_handle(id);
	return 0;
}

static int
migrate_id(int channel, const struct rdma_ucm_migrate_id *in)
{
	struct rdma_ucm_migrate_resp *out = at_address(in->response);
	struct cm_id *id = find_on_channel(in->fd, in->id);

	if (id == NULL)
		return ENOENT;
	id->channel = channel;
	out->events_reported = id->events_read;
	cm_update_readiness(in->fd);
	return 0;
}

/* A process that ends, however it does, disconnects and frees its ports. */
static void
destroy_ids_of_the_dead(void)
{
	pid_t alive = 0;

	FOR_EACH_CM_ID(id) {
		if (id->owner == alive || fabric_has_process(id->owner))
			alive = id->owner;
		else
			cm_destroy(id);
	}
}

int
ucma_write(int channel, const void *buffer, size_t length)
{
	struct request in = {0};
	int error;

	memcpy(&in, buffer, MIN(length, sizeof(in)));
	fabric_lock_cm();
	if (in.header.cmd == RDMA_USER_CM_CMD_BIND || in.header.cmd == RDMA_USER_CM_CMD_CONNECT)
		destroy_ids_of_the_dead();
	if (in.header.cmd == RDMA_USER_CM_CMD_CREATE_ID)
		error = create_id(channel, &in.create);
	else if (in.header.cmd == RDMA_USER_CM_CMD_MIGRATE_ID)
		error = migrate_id(channel, &in.migrate);
	else if (in.header.cmd == RDMA_USER_CM_CMD_GET_EVENT)
		error = cm_take_event(channel, at_address(in.event.response)) ? 0 : EAGAIN;
	else
		error = run_on_id(channel, &in);
	cm_update_readiness(channel);
	fabric_unlock_cm();
	return error;
}

int
ucma_open(void)
{
	int channel = eventfd(0, EFD_CLOEXEC);
	int error = channel >= 0 ? nic_attach() : errno;

	if (error == 0) {
		channels++;
		return channel;
	}
	if (channel >= 0)
		close(channel);
	errno = error;
	return -1;
}

void
ucma_close(int channel)
{
	fabric_lock_cm();
	FOR_EACH_CM_ID(id)
		if (find_on_channel(channel, cm_handle(id)) != NULL)
			cm_destroy(id);
	fabric_unlock_cm();
	channels--;
	nic_detach();
}

void
ucma_forget(void)
{
	channels = 0;
}

void
ucma_run(void)
{
	static uint64_t events_seen, looked_at;
	pid_t self;

	if (channels == 0 ||
	    (__atomic_load_n(&fabric_cm_table()->events_raised, __ATOMIC_SEQ_CST) == events_seen &&
	     nic.now - looked_at < LOOK_FOR_DEAD_NS))
		return;
	self = getpid();
	fabric_lock_cm();
	destroy_ids_of_the_dead();
	FOR_EACH_CM_ID(id)
		if (id->owner == self && id->event_count > 0)
			eventfd_write(id->channel, 1);
	events_seen = fabric_cm_table()->events_raised;
	looked_at = nic.now;
	fabric_unlock_cm();
}
