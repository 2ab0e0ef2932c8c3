/* SPDX-License-Identifier: BSD-3-Clause */
/* A context: its doorbell pages, and what the device says of itself. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "model.h"

#define GID_TABLE_LENGTH 8

static size_t
doorbell_bytes(void)
{
	return (size_t)DOORBELL_PAGES * getpagesize();
}

long
setting(const char *name, long otherwise)
{
	char variable[64];
	const char *text;

	snprintf(variable, sizeof(variable), "%s%s", product.settings_prefix, name);
	text = getenv(variable);
	return text != NULL ? strtol(text, NULL, 0) : otherwise;
}

enum ibv_mtu
active_mtu(void)
{
	long bytes = setting("MTU", 1024);

	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++)
		if (bytes == 128 << mtu)
			return mtu;
	violation("%sMTU is not a power of two from 256 to 4096.", product.settings_prefix);
}

/* The descriptor is a memfd, so the library's mmap() of a doorbell page needs no help. */
struct context *
context_open(void)
{
	int fd = memfd_create("model-doorbells", MFD_CLOEXEC);
	struct context *context;
	void *pages = MAP_FAILED;
	int error;

	if (fd < 0)
		return NULL;
	if (ftruncate(fd, doorbell_bytes()) == 0)
		pages = mmap(NULL, doorbell_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	error = pages == MAP_FAILED ? errno : nic_attach();
	if (error != 0) {
		if (pages != MAP_FAILED)
			munmap(pages, doorbell_bytes());
		close(fd);
		errno = error;
		return NULL;
	}
	context = zeroed(sizeof(*context));
	context->fd = fd;
	context->doorbells = pages;
	context->active_mtu = active_mtu();
	context->is_lax = setting("LAX", 0);
	return context;
}

void
context_close(struct context *context)
{
	objects_destroy_all(context);
	if (context->async != NULL)
		channel_put(context->async);
	munmap(context->doorbells, doorbell_bytes());
	free(context);
	nic_detach();
}

int
context_start(const struct command *command)
{
	struct ib_uverbs_get_context_resp *out = command->out;
	struct channel *async = channel_create(false);

	if (async == NULL)
		return errno;
	async->users++;
	command->context->async = async;
	out->async_fd = async->fd;
	out->num_comp_vectors = 1;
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
		.vendor_id = setting("VENDOR", product.vendor_id),
		.vendor_part_id = product.part_id,
		.max_qp = 1 << 17,
		.max_qp_wr = product.max_qp_wr,
		.device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_PORT_ACTIVE_EVENT,
		.max_sge = product.max_sge,
		.max_sge_rd = product.max_sge,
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
		.max_srq_sge = product.max_sge,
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
