/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The kernel's side of rdma_cm. Its ids are in the fabric's file, so the process that sends a
 * message also does what the receiver's kernel would, and no message is ever under way.
 *
 * Everything here is called with fabric_lock_cm() held. Results are errnos.
 */
#ifndef MODEL_CM_H
#define MODEL_CM_H

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/types.h>

#include <rdma/rdma_user_cm.h>

#define CM_IDS 16384
#define CM_EVENTS_PER_ID 4

/* As librdmacm numbers them. Its header cannot be included beside the kernel's. */
enum cm_event_type {
	CM_EVENT_ADDR_RESOLVED = 0,
	CM_EVENT_ADDR_ERROR = 1,
	CM_EVENT_ROUTE_RESOLVED = 2,
	CM_EVENT_CONNECT_REQUEST = 4,
	CM_EVENT_CONNECT_RESPONSE = 5,
	CM_EVENT_REJECTED = 8,
	CM_EVENT_ESTABLISHED = 9,
	CM_EVENT_DISCONNECTED = 10,
};

enum cm_state {
	CM_IDLE,
	CM_BOUND,
	CM_LISTENING,
	CM_ADDR_RESOLVED,
	CM_ROUTE_RESOLVED,
	CM_REQ_SENT,
	CM_REQ_RECEIVED,
	CM_REP_SENT,
	CM_REP_RECEIVED,
	CM_ESTABLISHED,
	CM_DREQ_SENT,
	CM_DREQ_RECEIVED,
	CM_ENDED,
};

union cm_address {
	struct sockaddr any;
	struct sockaddr_in v4; /* its port is in the same place for both families */
	struct sockaddr_in6 v6;
};

struct cm_event {
	uint64_t serial;
	enum cm_event_type type;
	int status;
	struct rdma_ucm_conn_param param;
};

/* Other ids are named by handle, since each process maps the table elsewhere. 0 is none. */
struct cm_id {
	pid_t owner; /* 0 if the slot is free */
	int channel; /* the owner's descriptor */
	uint64_t uid; /* 0 for a request that has not been accepted */
	enum cm_state state;
	uint32_t peer;
	uint32_t listener; /* until the request has been read */
	union cm_address local, remote;
	bool holds_port;
	uint8_t mtu, traffic_class, ack_timeout;
	uint8_t reads_in, reads_out, retries, rnr_retries;
	uint32_t peer_qp_num, receive_psn, send_psn;
	struct rdma_ucm_conn_param request; /* of a dialler */
	uint32_t events_read;
	unsigned int event_count;
	struct cm_event events[CM_EVENTS_PER_ID];
};

struct cm_table {
	uint64_t events_raised;
	uint32_t last_handle; /* that was ever used */
	struct cm_id ids[CM_IDS];
};

#define FOR_EACH_CM_ID(id) \
	for (struct cm_id * (id) = cm_next(NULL); (id) != NULL; (id) = cm_next(id))

/* cm_ids.c */
uint32_t cm_random(void);
struct cm_id *cm_create(pid_t owner, int channel);
struct cm_id *cm_find(uint32_t handle);
struct cm_id *cm_next(const struct cm_id *id);
uint32_t cm_handle(const struct cm_id *id);
void cm_raise(struct cm_id *id, struct cm_event event);
bool cm_take_event(int channel, struct rdma_ucm_event_resp *out);
void cm_update_readiness(int channel);

/* cm_address.c */
bool cm_has_device(const struct cm_id *id);
int cm_bind(struct cm_id *id, const union cm_address *address);
int cm_listen(struct cm_id *id);
int cm_resolve_address(struct cm_id *id, const union cm_address *from, const union cm_address *to);
int cm_resolve_route(struct cm_id *id);
const struct cm_id *cm_find_listener(in_port_t port);

/* cm_messages.c */
int cm_connect(struct cm_id *id, const struct rdma_ucm_conn_param *param);
int cm_accept(struct cm_id *id, uint64_t uid, const struct rdma_ucm_conn_param *param);
int cm_establish(struct cm_id *id);
int cm_reject(struct cm_id *id, const uint8_t *data, uint8_t length);
int cm_disconnect(struct cm_id *id);
void cm_destroy(struct cm_id *id);

#endif
