/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The job over UCP. The variants are "am", active messages that are read in the handler, and
 * "tag". Reads and writes are gets and puts between areas that UCX allocates, which on one host
 * lets it copy directly. Empty active messages say when a slot is to be filled or summed.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <ucp/api/ucp.h>

#include "perf/peers/peer.h"

#define AM_ID 1
#define TAG 1
#define PAGE 4096
#define HUGEPAGE (2 << 20)
/* Receives are posted for this much, so that their buffers stay in the cache. */
#define POSTED_BYTES (128 << 10)
#define MAX_POSTED 64

struct buffer {
	struct buffer *next;
	uint64_t sequence;
	void *bytes;
};

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static bool tagged;

/* The last one freed is the first taken, since it is the likeliest to be in the cache. */
static struct buffer *free_buffers;
static unsigned int sends_outstanding;
static unsigned int receives_to_post;
static uint64_t next_sequence; /* of the messages that come */

static char *area;
static uint64_t remote_area;
static ucp_rkey_h remote_key;
static uint64_t notices; /* empty messages that have come */
static uint64_t notices_handled;

static void
check(ucs_status_t status, const char *what)
{
	if (status != UCS_OK)
		peer_fail("UCX failed %s: %s.", what, ucs_status_string(status));
}

/* Whether the operation is over already, and so calls nothing back. */
static bool
is_complete(ucs_status_ptr_t request)
{
	if (UCS_PTR_IS_ERR(request))
		check(UCS_PTR_STATUS(request), "to start an operation");
	return request == NULL;
}

static void
finish_request(void *request, ucs_status_t status)
{
	check(status, "an operation");
	ucp_request_free(request);
}

static size_t
round_up(size_t bytes, size_t unit)
{
	return (bytes + unit - 1) / unit * unit;
}

/* On transparent hugepages where the kernel gives them, as rdmsg-perf's pools are. */
static void *
carve_bytes(void)
{
	static char *next;
	static size_t left;
	size_t stride = round_up(self.size, self.size < PAGE ? JOB_BLOCK : PAGE);

	if (left < stride) {
		left = round_up(stride, HUGEPAGE);
		next = aligned_alloc(HUGEPAGE, left);
		if (next == NULL)
			return NULL;
		madvise(next, left, MADV_HUGEPAGE);
		memset(next, 1, left);
	}
	left -= stride;
	next += stride;
	return next - stride;
}

static struct buffer *
take_buffer(void)
{
	struct buffer *buffer = free_buffers;

	if (buffer != NULL) {
		free_buffers = buffer->next;
		return buffer;
	}
	buffer = malloc(sizeof(*buffer));
	if (buffer == NULL || (buffer->bytes = carve_bytes()) == NULL)
		peer_fail("There is no memory for a buffer.");
	return buffer;
}

static void
give_buffer(struct buffer *buffer)
{
	buffer->next = free_buffers;
	free_buffers = buffer;
}

static void
consume(struct buffer *buffer, size_t length)
{
	peer_check(buffer->bytes, length, buffer->sequence);
	self.received++;
	give_buffer(buffer);
}

static void
on_fetched(void *request, ucs_status_t status, size_t length, void *buffer)
{
	finish_request(request, status);
	consume(buffer, length);
}

/* A long message comes as an offer, and its data must be fetched. */
static void
fetch(void *offer, size_t length)
{
	struct buffer *buffer = take_buffer();
	const ucp_request_param_t param = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
		.cb.recv_am = on_fetched,
		.user_data = buffer,
	};

	buffer->sequence = next_sequence++;
	if (is_complete(ucp_am_recv_data_nbx(worker, offer, buffer->bytes, length, &param)))
		consume(buffer, length);
}

static ucs_status_t
on_active_message(void *arg, const void *header, size_t header_length, void *data, size_t length,
		  const ucp_am_recv_param_t *param)
{
	(void)arg, (void)header, (void)header_length;
	if (length == 0) {
		notices++;
	} else if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
		fetch(data, length);
	} else {
		peer_check(data, length, next_sequence++);
		self.received++;
	}
	return UCS_OK;
}

static void
on_tagged(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *buffer)
{
	consume(buffer, info->length);
	finish_request(request, status);
	receives_to_post++;
}

static void
post_receive(void)
{
	struct buffer *buffer = take_buffer();
	const ucp_request_param_t param = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
				UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
		.cb.recv = on_tagged,
		.user_data = buffer,
	};

	receives_to_post--;
	buffer->sequence = next_sequence++;
	is_complete(ucp_tag_recv_nbx(worker, buffer->bytes, self.size, TAG, UINT64_MAX, &param));
}

static void
on_sent(void *request, ucs_status_t status, void *buffer)
{
	finish_request(request, status);
	give_buffer(buffer);
	sends_outstanding--;
}

static void
send_message(void)
{
	struct buffer *buffer = take_buffer();
	const ucp_request_param_t param = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
		.cb.send = on_sent,
		.user_data = buffer,
	};
	void *bytes = buffer->bytes;
	uint32_t size = peer_fill(bytes, self.sent);

	if (is_complete(tagged ? ucp_tag_send_nbx(endpoint, bytes, size, TAG, &param)
			       : ucp_am_send_nbx(endpoint, AM_ID, NULL, 0, bytes, size, &param)))
		give_buffer(buffer);
	else
		sends_outstanding++;
}

/* UCX goes on with an operation whose request has been freed. */
static void
forget(ucs_status_ptr_t request)
{
	if (!is_complete(request))
		ucp_request_free(request);
}

static void
await(ucs_status_ptr_t request)
{
	if (is_complete(request))
		return;
	while (ucp_request_check_status(request) == UCS_INPROGRESS)
		ucp_worker_progress(worker);
	finish_request(request, ucp_request_check_status(request));
}

static void
send_notice(void)
{
	forget(ucp_am_send_nbx(endpoint, AM_ID, NULL, 0, NULL, 0, &(ucp_request_param_t){0}));
}

static size_t
slot_offset(uint64_t sequence)
{
	return sequence % self.window * self.size;
}

/* On one host a put or a get is a copy by the caller, so one local buffer serves them all. */
static void
put(void)
{
	peer_fill(area, self.sent);
	await(ucp_put_nbx(endpoint, area, self.size, remote_area + slot_offset(self.sent),
			  remote_key, &(ucp_request_param_t){0}));
	check(ucp_worker_fence(worker), "a fence");
}

static void
get(uint64_t sequence)
{
	await(ucp_get_nbx(endpoint, area, self.size, remote_area + slot_offset(sequence),
			  remote_key, &(ucp_request_param_t){0}));
	peer_check(area, self.size, sequence);
}

static void
handle_notice(uint64_t sequence)
{
	if (self.is_server && self.test == PEER_READ)
		peer_fill(area + slot_offset(sequence), sequence);
	else if (self.is_server)
		peer_check(area + slot_offset(sequence), self.size, sequence);
	else if (self.test == PEER_READ)
		get(sequence);
	if (self.is_server)
		send_notice();
	self.received++;
}

static bool
is_one_sided(void)
{
	return self.test == PEER_READ || self.test == PEER_WRITE;
}

bool
transport_send(void)
{
	if ((is_one_sided() ? self.sent - self.received : sends_outstanding) >= self.window)
		return false;
	if (self.test == PEER_WRITE)
		put();
	if (is_one_sided())
		send_notice();
	else
		send_message();
	return true;
}

/* Posting comes first, so that it never delays a reply. */
void
transport_poll(void)
{
	for (unsigned int count = receives_to_post; count > 0; count--)
		post_receive();
	ucp_worker_progress(worker);
	if (notices_handled < notices)
		handle_notice(notices_handled++);
}

static void
copy_to_card(char *field, size_t room, const void *value, size_t length)
{
	if (length > room)
		peer_fail("UCX's address or key takes %zu bytes: limit UCX_NET_DEVICES.", length);
	memcpy(field, value, length);
}

static void
open_area(struct peer_card *own)
{
	const ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
		.length = (size_t)self.size * (self.is_server ? self.window : 1),
		.flags = UCP_MEM_MAP_ALLOCATE,
	};
	ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
	ucp_mem_h memory;
	size_t length;
	void *key;

	check(ucp_mem_map(context, &params, &memory), "to allocate an area");
	check(ucp_mem_query(memory, &attr), "to find its area");
	area = memset(attr.address, 1, params.length);
	own->area = (uintptr_t)area;
	check(ucp_rkey_pack(context, memory, &key, &length), "to pack a key");
	copy_to_card(own->key, sizeof(own->key), key, length);
}

void
transport_open(struct peer_card *own)
{
	const ucp_worker_params_t worker_params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SINGLE,
	};
	const ucp_am_handler_param_t handler = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
		.id = AM_ID,
		.cb = on_active_message,
	};
	ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES};
	ucp_address_t *address;
	size_t length;

	tagged = strcmp(self.variant, "tag") == 0;
	params.features = tagged ? UCP_FEATURE_TAG : UCP_FEATURE_AM;
	params.features |= is_one_sided() ? UCP_FEATURE_RMA : 0;
	check(ucp_init(&params, NULL, &context), "to start");
	check(ucp_worker_create(context, &worker_params, &worker), "to make a worker");
	if (!tagged)
		check(ucp_worker_set_am_recv_handler(worker, &handler), "to set a handler");
	else if (self.is_server || self.test == PEER_LAT)
		receives_to_post = self.size < POSTED_BYTES / MAX_POSTED
					   ? MAX_POSTED
					   : (POSTED_BYTES - 1) / self.size + 1;
	if (is_one_sided())
		open_area(own);
	check(ucp_worker_get_address(worker, &address, &length), "to give its address");
	copy_to_card(own->address, sizeof(own->address), address, length);
}

void
transport_connect(const struct peer_card *other)
{
	const ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
		.address = (const ucp_address_t *)other->address,
	};

	check(ucp_ep_create(worker, &params, &endpoint), "to connect");
	remote_area = other->area;
	if (is_one_sided())
		check(ucp_ep_rkey_unpack(endpoint, other->key, &remote_key), "to unpack a key");
}

const char *
transport_version(void)
{
	return ucp_get_version_string();
}
