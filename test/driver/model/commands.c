/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a write() on the device apart, and hands it to the command that it names. */
#include "model.h"

#define MAX_COMMAND_BYTES 512

static int
destroy(const struct command *command, enum kind kind, uint32_t handle)
{
	struct object *object = object_find(command->context, kind, handle);

	return object != NULL ? object_destroy(object) : EINVAL;
}

static int
command_dealloc_pd(const struct command *command)
{
	const struct ib_uverbs_dealloc_pd *in = command->in;

	return destroy(command, KIND_PD, in->pd_handle);
}

static int
command_destroy_ah(const struct command *command)
{
	const struct ib_uverbs_destroy_ah *in = command->in;

	return destroy(command, KIND_AH, in->ah_handle);
}

static int
command_dereg_mr(const struct command *command)
{
	const struct ib_uverbs_dereg_mr *in = command->in;

	return destroy(command, KIND_MR, in->mr_handle);
}

/* The library waits until as many events have been acknowledged as the reply says were read. */
static int
destroy_queue(const struct command *command, enum kind kind, uint32_t handle, uint32_t *events)
{
	const struct object *object = object_find(command->context, kind, handle);

	if (object != NULL)
		*events = object->async_events_read;
	return destroy(command, kind, handle);
}

static int
command_destroy_cq(const struct command *command)
{
	const struct ib_uverbs_destroy_cq *in = command->in;
	struct ib_uverbs_destroy_cq_resp *out = command->out;
	const struct cq *cq = object_find(command->context, KIND_CQ, in->cq_handle);

	if (cq != NULL)
		out->comp_events_reported = cq->events_read;
	return destroy_queue(command, KIND_CQ, in->cq_handle, &out->async_events_reported);
}

static int
command_destroy_srq(const struct command *command)
{
	const struct ib_uverbs_destroy_srq *in = command->in;
	struct ib_uverbs_destroy_srq_resp *out = command->out;

	return destroy_queue(command, KIND_SRQ, in->srq_handle, &out->events_reported);
}

static int
command_destroy_qp(const struct command *command)
{
	const struct ib_uverbs_destroy_qp *in = command->in;
	struct ib_uverbs_destroy_qp_resp *out = command->out;

	return destroy_queue(command, KIND_QP, in->qp_handle, &out->events_reported);
}

struct handler {
	int (*run)(const struct command *command);
	size_t core_in, core_out; /* where the provider's parts start */
	bool outlives_device;
};

#define CORE(name) sizeof(struct ib_uverbs_##name), sizeof(struct ib_uverbs_##name##_resp)

static const struct handler handlers[] = {
	[IB_USER_VERBS_CMD_GET_CONTEXT] = {command_get_context, CORE(get_context)},
	[IB_USER_VERBS_CMD_QUERY_DEVICE] = {command_query_device},
	[IB_USER_VERBS_CMD_QUERY_PORT] = {command_query_port},
	[IB_USER_VERBS_CMD_ALLOC_PD] = {command_alloc_pd},
	[IB_USER_VERBS_CMD_CREATE_AH] = {command_create_ah, CORE(create_ah)},
	[IB_USER_VERBS_CMD_REG_MR] = {command_reg_mr},
	[IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL] = {command_create_channel},
	[IB_USER_VERBS_CMD_CREATE_CQ] = {command_create_cq, CORE(create_cq)},
	[IB_USER_VERBS_CMD_CREATE_SRQ] = {command_create_srq, CORE(create_srq)},
	[IB_USER_VERBS_CMD_CREATE_QP] = {command_create_qp, CORE(create_qp)},
	[IB_USER_VERBS_CMD_QUERY_QP] = {command_query_qp},
	[IB_USER_VERBS_CMD_MODIFY_QP] = {command_modify_qp, .outlives_device = true},
	[IB_USER_VERBS_CMD_DEALLOC_PD] = {command_dealloc_pd, .outlives_device = true},
	[IB_USER_VERBS_CMD_DESTROY_AH] = {command_destroy_ah, .outlives_device = true},
	[IB_USER_VERBS_CMD_DEREG_MR] = {command_dereg_mr, .outlives_device = true},
	[IB_USER_VERBS_CMD_DESTROY_CQ] = {command_destroy_cq, .outlives_device = true},
	[IB_USER_VERBS_CMD_DESTROY_SRQ] = {command_destroy_srq, .outlives_device = true},
	[IB_USER_VERBS_CMD_DESTROY_QP] = {command_destroy_qp, .outlives_device = true},
};

/* An extended command has a second header, and leaves the reply's address out of its core. */
static bool
unpack_extended(uint32_t number, const struct ib_uverbs_cmd_hdr *header, uint8_t *in,
		struct command *command, size_t *reply_bytes)
{
	const struct ib_uverbs_ex_cmd_hdr *second = (const void *)in;
	uint8_t *core = in + sizeof(*second);

	/* The plain forms of these two are the start of the extended ones, after that address. */
	if (number != IB_USER_VERBS_EX_CMD_CREATE_CQ && number != IB_USER_VERBS_EX_CMD_CREATE_QP)
		return false;
	command->in = core - sizeof(uint64_t);
	command->provider_in = core + header->in_words * 8;
	command->provider_out = (uint8_t *)command->out + header->out_words * 8;
	*reply_bytes = (header->out_words + second->provider_out_words) * 8;
	return true;
}

int
context_write(struct context *context, const void *request, size_t length)
{
	/* Both are padded with zeroes, so a library that knows fewer fields is served too. */
	uint64_t in[MAX_COMMAND_BYTES / 8] = {0}, out[MAX_COMMAND_BYTES / 8] = {0};
	const struct ib_uverbs_cmd_hdr *header = request;
	uint32_t number = header->command & IB_USER_VERBS_CMD_COMMAND_MASK;
	struct command command = {.context = context, .in = in, .out = out};
	size_t reply_bytes = header->out_words * 4;
	const struct handler *handler;
	int error;

	if (number >= COUNT_OF(handlers) || handlers[number].run == NULL || length > sizeof(in))
		return EOPNOTSUPP;
	handler = &handlers[number];
	memcpy(in, header + 1, length - sizeof(*header));
	command.provider_in = (uint8_t *)in + handler->core_in;
	command.provider_out = (uint8_t *)out + handler->core_out;
	command.extended = header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	if (command.extended &&
	    !unpack_extended(number, header, (uint8_t *)in, &command, &reply_bytes))
		return EOPNOTSUPP;
	if (reply_bytes > sizeof(out))
		return EINVAL;
	if (context->dead && !handler->outlives_device)
		return EIO;
	error = handler->run(&command);
	if (error == 0 && reply_bytes > 0)
		memcpy((void *)(uintptr_t)in[0], out, reply_bytes);
	return error;
}
