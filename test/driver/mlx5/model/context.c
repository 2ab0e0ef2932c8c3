/* SPDX-License-Identifier: BSD-3-Clause */
/* What libmlx5 learns of a context, and its doorbell pages (UARs). */
#include <unistd.h>

#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "connectx.h"

const struct product product = {
	.name = "mlx5",
	.settings_prefix = "MLX5_MODEL_",
	.vendor_id = 0x02c9,
	.part_id = 0x101b,
	.max_qp_wr = MAX_QUEUE_DEPTH,
	.max_sge = 30,
};

int
command_get_context(const struct command *command)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 *provider = command->provider_in;

	/* There is no DEVX. Unless the program asked for it, the library tries again without. */
	if (provider->flags & MLX5_IB_ALLOC_UCTX_DEVX)
		return EINVAL;
	/* With no registers of the static kind, the library allocates UARs as it needs them. */
	*(struct mlx5_ib_alloc_ucontext_resp *)command->provider_out =
		(struct mlx5_ib_alloc_ucontext_resp){
			.qp_tab_size = 1 << 18,
			.bf_reg_size = setting("BLUEFLAME", 1) ? 2 * BLUEFLAME_BYTES : 0,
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
	return context_start(command);
}

/* A UAR's page id is its handle. */
struct uar *
uar_find(const struct context *context, uint32_t page_id)
{
	return object_find(context, KIND_UAR, page_id);
}

void
object_will_go(struct object *object)
{
	struct context *context = object->context;

	if (object->kind == KIND_UAR) {
		struct uar *uar = (struct uar *)object;

		context->page_taken[(uar->page - context->doorbells) / getpagesize()] = false;
		TAILQ_REMOVE(&nic.uars, uar, link);
	} else if (object->kind == KIND_CQ) {
		CX_CQ(object)->uar->base.users--;
	} else if (object->kind == KIND_QP) {
		struct connectx_qp *qp = CX_QP(object);

		doorbells_discard(&qp->core);
		receive_abandon(&qp->core);
		qp->uar->base.users--;
		TAILQ_REMOVE(&qp->uar->qps, qp, uar_link);
	}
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
	bool *taken = memchr(context->page_taken, false, DOORBELL_PAGES);
	uint32_t length = getpagesize();
	struct uar *uar;
	uint64_t offset;

	if (taken == NULL)
		return ENOMEM;
	*taken = true;
	offset = (taken - context->page_taken) * length;
	uar = object_create(context, KIND_UAR, sizeof(*uar));
	uar->page = memset(context->doorbells + offset, 0, UAR_BYTES);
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
