/* SPDX-License-Identifier: BSD-3-Clause */
/* A context: what the device says of itself, and its doorbell pages (UARs). */
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "model.h"

#define GID_TABLE_LENGTH 8

/* A UAR is mapped as a page of the system, which may be larger. */
static size_t
uar_space_bytes(void)
{
	return (size_t)UARS_PER_CONTEXT * getpagesize();
}

long
setting(const char *name, long otherwise)
{
	const char *text = getenv(name);

	return text != NULL ? strtol(text, NULL, 0) : otherwise;
}

enum ibv_mtu
active_mtu(void)
{
	long bytes = setting("MLX5_MODEL_MTU", 1024);

	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++)
		if (bytes == 128 << mtu)
			return mtu;
	violation("MLX5_MODEL_MTU is not a power of two from 256 to 4096.");
}

/* The descriptor is a memfd, so the library's mmap() of a UAR needs no help. */
struct context *
context_open(void)
{
	int fd = memfd_create("mlx5-model-uars", MFD_CLOEXEC);
	struct context *context;
	void *pages = MAP_FAILED;
	int error;

	if (fd < 0)
		return NULL;
	if (ftruncate(fd, uar_space_bytes()) == 0)
		pages = mmap(NULL, uar_space_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	error = pages == MAP_FAILED ? errno : nic_attach();
	if (error != 0) {
		if (pages != MAP_FAILED)
			munmap(pages, uar_space_bytes());
		close(fd);
		errno = error;
		return NULL;
	}
	context = zeroed(sizeof(*context));
	context->fd = fd;
	context->uar_pages = pages;
	context->active_mtu = active_mtu();
	return context;
}

void
context_close(struct context *context)
{
	objects_destroy_all(context);
	if (context->async != NULL)
		channel_put(context->async);
	munmap(context->uar_pages, uar_space_bytes());
	free(context);
	nic_detach();
}

int
command_get_context(const struct command *command)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 *provider = command->provider_in;
	struct ib_uverbs_get_context_resp *out = command->out;
	struct channel *async;

	/* There is no DEVX. Unless the program asked for it, the library tries again without. */
	if (provider->flags & MLX5_IB_ALLOC_UCTX_DEVX)
		return EINVAL;
	async = channel_create(false);
	if (async == NULL)
		return errno;
	async->users++;
	command->context->async = async;
	out->async_fd = async->fd;
	out->num_comp_vectors = 1;
	/* With no registers of the static kind, the library allocates UARs as it needs them. */
	*(struct mlx5_ib_alloc_ucontext_resp *)command->provider_out =
		(struct mlx5_ib_alloc_ucontext_resp){
			.qp_tab_size = 1 << 18,
			.bf_reg_size = setting("MLX5_MODEL_BLUEFLAME", 1) ? 2 * BLUEFLAME_BYTES : 0,
			.cache_line_size = 64,
			.max_sq_desc_sz = MAX_WQE_BYTES,
			.max_rq_desc_sz = MAX_RECEIVE_WQE_BYTES,
			.max_send_wqebb = MAX_QUEUE_DEPTH,
			.max_recv_wr = MAX_QUEUE_DEPTH,
			.max_srq_recv_wr = MAX_QUEUE_DEPTH,
			.num_ports = 1,
			.response_length = sizeof(struct mlx5_ib_alloc_ucontext_resp),
			.cqe_version = 1,
			.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
			.log_uar_size = 12,
			.num_uars_per_page = 1,
		};
	return 0;
}

int
command_query_device(const struct command *command)
{
	*(struct ib_uverbs_query_device_resp *)command->out = (struct ib_uverbs_query_device_resp){
		.node_guid = htobe64(NODE_GUID),
		.sys_image_guid = htobe64(NODE_GUID),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~UINT64_C(0xfff),
		.vendor_id = setting("MLX5_MODEL_VENDOR", 0x02c9),
		.vendor_part_id = 0x101b,
		.max_qp = 1 << 17,
		.max_qp_wr = MAX_QUEUE_DEPTH,
		.device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_PORT_ACTIVE_EVENT,
		.max_sge = 30,
		.max_sge_rd = 30,
		.max_cq = 1 << 16,
		.max_cqe = (1 << 22) - 1,
		.max_mr = 1 << 17,
		.max_pd = 1 << 16,
		.max_qp_rd_atom = MAX_READS,
		.max_res_rd_atom = MAX_READS << 17,
		.max_qp_init_rd_atom = MAX_READS,
		.max_ah = 1 << 16,
		.max_srq = 1 << 16,
		.max_srq_wr = MAX_QUEUE_DEPTH - 1,
		.max_srq_sge = 31,
		.max_pkeys = 1,
		.phys_port_cnt = 1,
	};
	return 0;
}

int
command_query_port(const struct command *command)
{
	const struct ib_uverbs_query_port *in = command->in;
	const struct context *context = command->context;

	if (in->port_num != 1)
		return EINVAL;
	*(struct ib_uverbs_query_port_resp *)command->out = (struct ib_uverbs_query_port_resp){
		.port_cap_flags = IBV_PORT_IP_BASED_GIDS,
		.max_msg_sz = MAX_MESSAGE_BYTES,
		.gid_tbl_len = GID_TABLE_LENGTH,
		.pkey_tbl_len = 1,
		.state = context->port_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = context->active_mtu,
		.active_width = 2, /* 4 lanes */
		.active_speed = 32, /* of 25 Gb/s */
		.phys_state = context->port_down ? 3 : 5, /* disabled, or up */
		.link_layer = IBV_LINK_LAYER_ETHERNET,
		.flags = IBV_QPF_GRH_REQUIRED,
	};
	return 0;
}

/* A UAR's page id is its handle. */
struct uar *
uar_find(const struct context *context, uint32_t page_id)
{
	return object_find(context, KIND_UAR, page_id);
}

void
uar_release(struct uar *uar)
{
	struct context *context = uar->base.context;

	context->uar_taken[(uar->page - context->uar_pages) / getpagesize()] = false;
	TAILQ_REMOVE(&nic.uars, uar, link);
}

static void
reply(struct ib_uverbs_attr *attr, const void *value)
{
	memcpy((void *)(uintptr_t)attr->data, value, attr->len);
	attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

static int
allocate_uar(struct context *context, struct ib_uverbs_ioctl_hdr *header)
{
	bool *taken = memchr(context->uar_taken, false, UARS_PER_CONTEXT);
	uint32_t length = getpagesize();
	struct uar *uar;
	uint64_t offset;

	if (taken == NULL)
		return ENOMEM;
	*taken = true;
	offset = (taken - context->uar_taken) * length;
	uar = object_create(context, KIND_UAR, sizeof(*uar));
	uar->page = memset(context->uar_pages + offset, 0, UAR_BYTES);
	TAILQ_INIT(&uar->qps);
	TAILQ_INSERT_TAIL(&nic.uars, uar, link);
	for (struct ib_uverbs_attr *at = header->attrs; at < header->attrs + header->num_attrs;
	     at++) {
		if (at->attr_id == MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE)
			at->data = uar->base.handle;
		else if (at->attr_id == MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET)
			reply(at, &offset);
		else if (at->attr_id == MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH)
			reply(at, &length);
		else if (at->attr_id == MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID)
			reply(at, &uar->base.handle);
	}
	return 0;
}

/* Only UARs need an ioctl. Refused like this, the library turns to write() for all the rest. */
int
context_ioctl(struct context *context, void *request)
{
	struct ib_uverbs_ioctl_hdr *header = request;
	struct uar *uar;

	if (header->object_id != MLX5_IB_OBJECT_UAR)
		return ENOTTY;
	if (header->method_id == MLX5_IB_METHOD_UAR_OBJ_ALLOC)
		return allocate_uar(context, header);
	uar = uar_find(context, header->attrs[0].data);
	return uar != NULL ? object_destroy(&uar->base) : EINVAL;
}
