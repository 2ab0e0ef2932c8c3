/* SPDX-License-Identifier: BSD-3-Clause */
/* Active messages between two workers of UCP, the layer of UCX that is like rdmsg's engine. */
#include <unistd.h>

#include <rte_common.h>
#include <ucp/api/ucp.h>

#include "driver/mlx5/ucx/traffic.h"

#define LONGEST (1 << 18)
#define PATIENCE_NS UINT64_C(60000000000)

struct end {
	ucp_context_h context;
	ucp_worker_h worker;
};

static const ucp_request_param_t defaults;
static struct end sender, receiver;
static ucp_ep_h endpoint;
static size_t message_bytes = MESSAGE_BYTES;
static void *offer; /* of a message that the receiver has to fetch */
static bool paused;

static ucs_status_t
on_message(void *arg __rte_unused, const void *header __rte_unused,
	   size_t header_length __rte_unused, void *data, size_t length,
	   const ucp_am_recv_param_t *param)
{
	if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
		offer = data;
		return UCS_INPROGRESS;
	}
	message_check(data, length, message_bytes);
	return UCS_OK;
}

static void
end_open(struct end *end)
{
	const ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = UCP_FEATURE_AM,
	};
	const ucp_worker_params_t worker_params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SINGLE,
	};
	const ucp_am_handler_param_t handler = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
		.id = AM_ID,
		.cb = on_message,
	};
	ucp_config_t *config;

	/* rc_x is rc_mlx5, with ud_mlx5 for nothing but setting up its connections. */
	check(ucp_config_read(NULL, NULL, &config));
	check(ucp_config_modify(config, "TLS", "rc_x"));
	check(ucp_config_modify(config, "NET_DEVICES", DEVICE));
	check(ucp_init(&params, config, &end->context));
	ucp_config_release(config);
	check(ucp_worker_create(end->context, &worker_params, &end->worker));
	check(ucp_worker_set_am_recv_handler(end->worker, &handler));
}

static void
end_close(struct end *end)
{
	ucp_worker_destroy(end->worker);
	ucp_cleanup(end->context);
}

static void
poll_both(uint64_t since_ns)
{
	assert_true(test_now_ns() - since_ns < PATIENCE_NS);
	if (paused)
		mlx5_model_step();
	else
		usleep(100);
	layer_poll_sender();
	layer_poll_receiver();
}

static void
await(ucs_status_ptr_t request)
{
	uint64_t start_ns = test_now_ns();

	if (!UCS_PTR_IS_PTR(request)) {
		check(UCS_PTR_STATUS(request));
		return;
	}
	while (ucp_request_check_status(request) == UCS_INPROGRESS)
		poll_both(start_ns);
	check(ucp_request_check_status(request));
	ucp_request_free(request);
}

/* UCX's own thread posts datagrams, so the NIC cannot be stepped until all are acknowledged. */
static void
connect_ends(void)
{
	ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
	ucp_address_t *address;
	size_t length;

	check(ucp_worker_get_address(receiver.worker, &address, &length));
	params.address = address;
	check(ucp_ep_create(sender.worker, &params, &endpoint));
	ucp_worker_release_address(receiver.worker, address);
	await(ucp_ep_flush_nbx(endpoint, &defaults));
	await(ucp_worker_flush_nbx(receiver.worker, &defaults));
	await(ucp_worker_flush_nbx(sender.worker, &defaults));
}

void
layer_send(const uint64_t *message)
{
	if (ucp_am_send_nbx(endpoint, AM_ID, NULL, 0, message, MESSAGE_BYTES, &defaults) != NULL)
		fail_msg("A send did not finish at once");
}

void
layer_poll_sender(void)
{
	ucp_worker_progress(sender.worker);
}

void
layer_poll_receiver(void)
{
	ucp_worker_progress(receiver.worker);
}

/* As they grow, messages go in the CQE, inline, copied, gathered, in pieces, and then by READ. */
static void
send_growing_messages(void)
{
	static uint8_t out[LONGEST], in[LONGEST];
	unsigned int fetched = 0;

	for (message_bytes = 0; message_bytes <= LONGEST; message_bytes += message_bytes / 4 + 1) {
		uint64_t start_ns = test_now_ns();
		ucs_status_ptr_t send;

		message_fill(out, message_bytes);
		send = ucp_am_send_nbx(endpoint, AM_ID, NULL, 0, out, message_bytes, &defaults);
		while (messages_received < messages_sent && offer == NULL)
			poll_both(start_ns);
		if (offer != NULL) {
			await(ucp_am_recv_data_nbx(receiver.worker, offer, in, message_bytes,
						   &defaults));
			message_check(in, message_bytes, message_bytes);
			offer = NULL;
			fetched++;
		}
		await(send);
	}
	assert_true(fetched > 0);
}

static void
run_on_new_connection(void (*job)(void))
{
	end_open(&sender);
	end_open(&receiver);
	connect_ends();
	mlx5_model_pause();
	paused = true;
	job();
	await(ucp_ep_close_nbx(endpoint, &defaults));
	paused = false;
	mlx5_model_resume();
	end_close(&sender);
	end_close(&receiver);
}

/*
 * UCX leaves old payload in unused bytes of a control segment, which the model refuses. So the
 * bursts are all of one size, and the growing messages end before their send ring wraps.
 */
int
main(void)
{
	printf("UCX %s, ", ucp_get_version_string());
	run_on_new_connection(traffic_run);
	run_on_new_connection(send_growing_messages);
	return 0;
}
