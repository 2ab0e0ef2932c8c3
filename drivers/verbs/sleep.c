/* SPDX-License-Identifier: BSD-3-Clause */
/* A lane's completion channel, on which its worker sleeps. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "verbs.h"

/* One CPU serves a vector, so lanes take them in turn. Each process starts elsewhere. */
static int
next_vector(struct verbs_dev *dev)
{
	uint32_t turn = getpid() + __atomic_fetch_add(&dev->channels, 1, __ATOMIC_RELAXED);

	return (int)(turn % RTE_MAX(dev->context->num_comp_vectors, 1));
}

int
verbs_channel_create(struct verbs_lane *lane)
{
	struct verbs_dev *dev = verbs_dev_of(lane->base.dev);

	lane->vector = next_vector(dev);
	lane->channel = ibv_create_comp_channel(dev->context);
	if (lane->channel == NULL || fcntl(lane->channel->fd, F_SETFL, O_NONBLOCK) < 0)
		return verbs_fail(dev, verbs_errno(-1), "create a completion channel");
	return 0;
}

int
verbs_lane_fd(struct rdmsg_lane *base)
{
	return verbs_lane_of(base)->channel->fd;
}

/* Each is acknowledged at once, or destroying its CQ would wait for that. */
static int
take_events(struct verbs_lane *lane)
{
	struct ibv_cq *cq;
	void *tag;

	while (ibv_get_cq_event(lane->channel, &cq, &tag) == 0) {
		struct verbs_arming *arming =
			cq == lane->send_cq ? &lane->send_arming : &lane->recv_arming;

		ibv_ack_cq_events(cq, 1);
		arming->armed = false;
		arming->events++;
	}
	return errno == EAGAIN ? 0 : -1;
}

/* A request stands until its event comes, so a CQ that has been quiet needs no other. */
static int
arm(struct verbs_lane *lane, struct ibv_cq *cq, struct verbs_arming *arming)
{
	int rc;

	if (arming->armed)
		return 0;
	rc = verbs_dev_of(lane->base.dev)->data_path->request_event(lane, cq, arming->events);
	arming->armed = rc == 0;
	return rc;
}

int
verbs_lane_arm(struct rdmsg_lane *base, uint64_t *wake_ns __rte_unused)
{
	struct verbs_lane *lane = verbs_lane_of(base);
	int rc = take_events(lane);

	if (rc == 0)
		rc = arm(lane, lane->recv_cq, &lane->recv_arming);
	if (rc == 0)
		rc = arm(lane, lane->send_cq, &lane->send_arming);
	if (rc != 0)
		return verbs_fail(verbs_dev_of(base->dev), verbs_errno(rc), "arm a CQ");
	return 0;
}
