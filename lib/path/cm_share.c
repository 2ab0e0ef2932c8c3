/* SPDX-License-Identifier: BSD-3-Clause */
/* The listeners that may be shared. Only its engine's control thread touches a ring. */
#include <pthread.h>

#include "path/cm_share.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list shares = {&shares, &shares}; /* of every engine */

struct cm_share *
cm_share_find(const struct rdmsg_dev *dev, enum cm_port_space space, const char *address)
{
	struct cm_share *share, *found = NULL;
	bool has_own = false;

	if (dev->env.siblings == NULL)
		return NULL;
	pthread_mutex_lock(&lock);
	LIST_EACH(share, &shares) {
		if (share->dev->env.siblings == dev->env.siblings && share->space == space &&
		    strcmp(share->address, address) == 0) {
			found = share;
			has_own |= share->dev == dev;
		}
	}
	pthread_mutex_unlock(&lock);
	return has_own ? NULL : found;
}

void
cm_share_join(struct cm_share *share, struct cm_share *found, const struct rdmsg_dev *dev,
	      enum cm_port_space space, const struct sockaddr *bound)
{
	if (dev->env.siblings == NULL)
		return;
	*share = (struct cm_share){.next = share, .dev = dev, .space = space};
	rdmsg_ip_format(bound, share->address);
	if (found != NULL) {
		share->next = found->next;
		found->next = share;
	}
	pthread_mutex_lock(&lock);
	list_append(&shares, &share->node);
	pthread_mutex_unlock(&lock);
}

bool
cm_share_leave(struct cm_share *share)
{
	struct cm_share *before = share;

	if (share->next == NULL)
		return false;
	while (before->next != share)
		before = before->next;
	before->next = share->next;
	share->next = NULL;
	pthread_mutex_lock(&lock);
	list_remove(&share->node);
	pthread_mutex_unlock(&lock);
	return before != share;
}
