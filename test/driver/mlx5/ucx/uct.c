/* SPDX-License-Identifier: BSD-3-Clause */
/* Short active messages straight on rc_mlx5, with nothing of UCP above it: the least UCX can do. */
#include <rte_common.h>
#include <uct/api/uct.h>

#include "driver/mlx5/ucx/traffic.h"

struct end {
	uct_worker_h worker;
	uct_iface_h iface;
	uct_ep_h endpoint;
};

static struct end sender, receiver;
static ucs_async_context_t *async;
static uct_md_h domain;

static void
open_domain(void)
{
	uct_component_h *components;
	unsigned int count;

	check(uct_query_components(&components, &count));
	for (unsigned int i = 0; i < count; i++) {
		uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
		uct_md_config_t *config;

		check(uct_component_query(components[i], &attr));
		if (strcmp(attr.name, "ib") != 0)
			continue;
		check(uct_md_config_read(components[i], NULL, NULL, &config));
		check(uct_md_open(components[i], "mlx5_0", config, &domain));
		uct_config_release(config);
	}
	uct_release_component_list(components);
	assert_non_null(domain);
}

static ucs_status_t
on_message(void *arg __rte_unused, void *data, size_t length, unsigned int flags __rte_unused)
{
	message_check(data, length, MESSAGE_BYTES);
	return UCS_OK;
}

static void
end_open(struct end *end)
{
	const uct_iface_params_t params = {
		.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
		.open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
		.mode.device = {.tl_name = "rc_mlx5", .dev_name = DEVICE},
	};
	uct_ep_params_t ep_params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE};
	uct_iface_config_t *config;

	check(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &end->worker));
	check(uct_md_iface_config_read(domain, "rc_mlx5", NULL, NULL, &config));
	check(uct_iface_open(domain, end->worker, &params, config, &end->iface));
	uct_config_release(config);
	check(uct_iface_set_am_handler(end->iface, AM_ID, on_message, NULL, 0));
	uct_iface_progress_enable(end->iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
	ep_params.iface = end->iface;
	check(uct_ep_create(&ep_params, &end->endpoint));
}

static void
end_connect(const struct end *end, const struct end *peer)
{
	uint64_t device[32], address[32];
	uct_iface_attr_t attr;

	check(uct_iface_query(peer->iface, &attr));
	assert_true(attr.device_addr_len <= sizeof(device) && attr.ep_addr_len <= sizeof(address));
	check(uct_iface_get_device_address(peer->iface, (uct_device_addr_t *)device));
	check(uct_ep_get_address(peer->endpoint, (uct_ep_addr_t *)address));
	check(uct_ep_connect_to_ep(end->endpoint, (uct_device_addr_t *)device,
				   (uct_ep_addr_t *)address));
}

static void
end_close(struct end *end)
{
	uct_ep_destroy(end->endpoint);
	uct_iface_close(end->iface);
	uct_worker_destroy(end->worker);
}

/* The first word goes as the header, which arrives in front of the rest. */
void
layer_send(const uint64_t *message)
{
	check(uct_ep_am_short(sender.endpoint, AM_ID, message[0], &message[1],
			      MESSAGE_BYTES - sizeof(*message)));
}

/* Not uct_worker_progress(), which is inline, and walks a list that differs between versions. */
void
layer_poll_sender(void)
{
	uct_iface_progress(sender.iface);
}

void
layer_poll_receiver(void)
{
	uct_iface_progress(receiver.iface);
}

int
main(void)
{
	mlx5_model_pause();
	check(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async));
	open_domain();
	end_open(&sender);
	end_open(&receiver);
	end_connect(&sender, &receiver);
	end_connect(&receiver, &sender);
	traffic_run();
	mlx5_model_resume();
	end_close(&sender);
	end_close(&receiver);
	uct_md_close(domain);
	ucs_async_context_destroy(async);
	return 0;
}
