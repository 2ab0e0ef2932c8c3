/* SPDX-License-Identifier: BSD-3-Clause */
/* Descriptors that deliver events: a context's asynchronous ones, and completion channels. */
#include <sys/eventfd.h>

#include "model.h"

struct channel *
channel_create(bool for_completions)
{
	int fd = eventfd(0, EFD_CLOEXEC);
	struct channel *channel;

	if (fd < 0)
		return NULL;
	channel = zeroed(sizeof(*channel));
	*channel = (struct channel){.fd = fd, .for_completions = for_completions, .users = 1};
	TAILQ_INIT(&channel->events);
	descriptor_bind_channel(channel);
	return channel;
}

int
command_create_channel(const struct command *command)
{
	struct ib_uverbs_create_comp_channel_resp *out = command->out;
	const struct channel *channel = channel_create(true);

	if (channel == NULL)
		return errno;
	out->fd = channel->fd;
	return 0;
}

void
channel_put(struct channel *channel)
{
	if (--channel->users > 0)
		return;
	channel_purge(channel, NULL);
	free(channel);
}

/* An event that is about no object is about the port or the device. */
void
channel_raise(struct channel *channel, struct object *about, uint32_t type)
{
	struct event *event = zeroed(sizeof(*event));

	event->about = about;
	event->type = type;
	TAILQ_INSERT_TAIL(&channel->events, event, link);
	if (channel->fd >= 0)
		eventfd_write(channel->fd, 1);
}

static void
drop(struct channel *channel, struct event *event)
{
	eventfd_t count;

	TAILQ_REMOVE(&channel->events, event, link);
	free(event);
	if (TAILQ_EMPTY(&channel->events) && channel->fd >= 0)
		eventfd_read(channel->fd, &count);
}

/* The kernel takes back the unread events of an object that is destroyed. */
void
channel_purge(struct channel *channel, const struct object *about)
{
	struct event *next;

	for (struct event *event = TAILQ_FIRST(&channel->events); event != NULL; event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->about == about)
			drop(channel, event);
	}
}

/* Returns the size of the description, or 0 if there is no event. */
size_t
channel_take(struct channel *channel, void *description)
{
	struct event *event = TAILQ_FIRST(&channel->events);
	struct ib_uverbs_async_event_desc async = {.element = 1}; /* the port */
	size_t size = sizeof(async);

	if (event == NULL)
		return 0;
	async.event_type = event->type;
	if (event->about != NULL) {
		async.element = event->about->user_handle;
		if (channel->for_completions) {
			((struct cq *)event->about)->events_read++;
			size = sizeof(struct ib_uverbs_comp_event_desc); /* the element alone */
		} else {
			event->about->async_events_read++;
		}
	}
	memcpy(description, &async, size);
	drop(channel, event);
	return size;
}
