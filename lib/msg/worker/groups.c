/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A worker's group on each device. Of several, one that fails is emptied of its connections and
 * destroyed, and another is made once the device works.
 */
#include "msg/close/close.h"
#include "msg/control/control.h"
#include "msg/data/data.h"
#include "msg/worker/worker.h"
#include "util/backoff.h"

#define FIRST_BACKOFF_NS (100 * RDMSG_MILLISECOND)
#define MAX_BACKOFF_NS (8 * RDMSG_SECOND)

static uint32_t
count_of(const uint32_t *count)
{
	return __atomic_load_n(count, __ATOMIC_ACQUIRE);
}

static void
add_up_counters(struct rdmsg_worker *w, unsigned int index)
{
	const struct device *device = &w->engine->devices[index];
	struct worker_device *own = &w->devices[index];

	for (unsigned int i = 0; own->group->counters != NULL && i < device->facts.counter_count;
	     i++) {
		uint64_t value = __atomic_load_n(&own->group->counters[i], __ATOMIC_RELAXED);

		rdmsg_count(&w->device_counters[device->counter_indexes[i]],
			    value - own->counted[i]);
		own->counted[i] = value;
	}
}

/* Under devices_lock, as is the next. */
static void
destroy_group(struct rdmsg_worker *w, unsigned int index)
{
	struct worker_device *own = &w->devices[index];
	struct path_group *group = own->group;

	if (w->device_counters != NULL)
		add_up_counters(w, index);
	if (group->ops->destroy(group) == 0 && !own->is_unclean)
		group->ops->free(group);
	else
		own->dead_group = group;
	own->group = NULL;
	own->has_failed = own->is_unclean = false;
	w->engine->devices[index].groups--;
}

static int
create_group(struct rdmsg_worker *w, unsigned int index)
{
	struct device *device = &w->engine->devices[index];
	struct rdmsg_dev *dev = w->engine->regions.devs[index];
	struct worker_device *own = &w->devices[index];
	char sentence[RDMSG_ERROR_SIZE];
	int rc = dev->transport->create(dev, &w->ctx, &own->group);

	own->closes = device->closes;
	own->port_downs = count_of(&device->port_downs);
	if (own->counted != NULL)
		memset(own->counted, 0, device->facts.counter_count * sizeof(*own->counted));
	device->groups += own->group != NULL;
	if (rc == 0 || own->group == NULL)
		return rc;
	snprintf(sentence, sizeof(sentence), "%s", rdmsg_error_text());
	destroy_group(w, index);
	return rdmsg_fail(-rc, "%s", sentence);
}

/* One that fails again soon is left out for longer each time. */
static void
back_off(const struct rdmsg_worker *w, struct worker_device *own)
{
	if (w->ctx.tick_ns - own->retry_ns > 2 * MAX_BACKOFF_NS)
		own->backoff_ns = 0;
	own->backoff_ns = backoff_next(own->backoff_ns, FIRST_BACKOFF_NS, MAX_BACKOFF_NS);
	own->retry_ns = w->ctx.tick_ns + own->backoff_ns;
}

static int
allocate_counters(struct rdmsg_worker *w)
{
	const struct rdmsg *engine = w->engine;
	size_t count = engine->counter_count;

	w->device_counters = calloc((engine->device_count + 1) * count + 1, sizeof(uint64_t));
	if (w->device_counters == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a worker: free some.");
	FOR_EACH_DEVICE(d, engine)
		w->devices[d].counted = w->device_counters + (d + 1) * count;
	return 0;
}

int
groups_create(struct rdmsg_worker *w)
{
	struct rdmsg *engine = w->engine;
	int rc = engine_has_choice(engine) ? allocate_counters(w) : 0;
	unsigned int working = 0;

	pthread_mutex_lock(&engine->devices_lock);
	for (unsigned int d = 0; rc == 0 && d < engine->device_count; d++) {
		if (device_is_dead(engine, d))
			continue;
		rc = create_group(w, d);
		working += rc == 0;
		if (rc != 0 && engine->devices[d].is_optional &&
		    (working > 0 || d + 1 < engine->device_count)) {
			MSG_LOG(WARNING, "Worker %u goes on without %s. %s", w->ctx.id,
				engine->devices[d].facts.name, rdmsg_error_text());
			back_off(w, &w->devices[d]);
			rc = 0;
		}
	}
	pthread_mutex_unlock(&engine->devices_lock);
	if (!engine_has_choice(engine))
		w->group = w->devices[0].group;
	else
		control_wake(engine->control);
	if (rc == 0 && working == 0)
		return rdmsg_fail(ENODEV, "Every device of the engine has failed: see the log.");
	return rc;
}

bool
groups_destroy(struct rdmsg_worker *w)
{
	struct rdmsg *engine = w->engine;
	bool is_clean = true;

	pthread_mutex_lock(&engine->devices_lock);
	FOR_EACH_DEVICE(d, engine) {
		struct worker_device *own = &w->devices[d];

		if (own->group != NULL)
			destroy_group(w, d);
		is_clean &= own->dead_group == NULL || own->closes != engine->devices[d].closes;
	}
	pthread_mutex_unlock(&engine->devices_lock);
	if (engine_has_choice(engine))
		control_wake(engine->control);
	return is_clean;
}

void
groups_free(struct rdmsg_worker *w)
{
	for (struct worker_device *own = w->devices; own < w->devices + RDMSG_MAX_DEVICES; own++)
		if (own->dead_group != NULL)
			own->dead_group->ops->free(own->dead_group);
	free(w->device_counters);
}

static bool
is_on(const struct conn *c, unsigned int device)
{
	return c->state != CONN_FREE && c->path->group->device == device;
}

static void
fail_worker(struct rdmsg_worker *w, enum rdmsg_reason reason)
{
	__atomic_store_n(&w->failure, reason, __ATOMIC_RELAXED); /* telemetry reads it */
	w->failure_due = true;
	mailbox_publish_room(w);
	MSG_LOG(ERR, "Worker %u has failed, and its connections close. %s", w->ctx.id,
		rdmsg_reason_text(reason));
}

static void
lose_group(struct rdmsg_worker *w, unsigned int index)
{
	struct worker_device *own = &w->devices[index];
	enum rdmsg_reason reason = own->group->failure;
	bool has_another = false;

	own->has_failed = true;
	w->groups_due_ns = 0;
	sleeper_forget(w->sleeper, index);
	FOR_EACH_DEVICE(d, w->engine)
		has_another |= w->devices[d].group != NULL && !w->devices[d].has_failed;
	if (has_another)
		MSG_LOG(WARNING, "Worker %u has lost %s (%s), and goes on with its other devices.",
			w->ctx.id, w->engine->devices[index].facts.name, rdmsg_reason_name(reason));
	else
		fail_worker(w, reason);
	FOR_EACH_CONN(c, w) {
		/* One that has yet to choose a device has only a placeholder path here. */
		bool is_choosing = c->state == CONN_DIALLING && !c->probe.is_probe;

		if (has_another ? !is_on(c, index) || is_choosing : c->state == CONN_FREE)
			continue;
		conn_close(w, c, reason, 0);
		path_visit_in(c->path, 1);
	}
}

void
groups_check(struct rdmsg_worker *w)
{
	FOR_EACH_DEVICE(d, w->engine) {
		struct path_group *group = w->devices[d].group;

		if (group != NULL && group->failure == 0 && device_is_dead(w->engine, d))
			group->ops->event(group, RDMSG_DEV_DEVICE_FATAL, 0, 0);
		if (group != NULL && group->failure != 0 && !w->devices[d].has_failed)
			lose_group(w, d);
	}
}

/* A connection that cannot be resumed may yet ride it out. */
void
groups_leave_link(struct rdmsg_worker *w, unsigned int index, const char *address)
{
	const char *colon = strrchr(address, ':');
	size_t host_length = colon != NULL ? colon + 1 - address : 0;

	FOR_EACH_CONN(c, w)
		if (is_on(c, index) && c->state > CONN_DIALLING && !conn_has_ended(c) &&
		    (c->resume.agreed || c->probe.is_probe) &&
		    strncmp(c->setup.local, address, host_length) == 0)
			conn_close(w, c, RDMSG_REASON_PORT_DOWN, 0);
}

/* A connection whose path is idle goes to another group, so that it cannot keep the device open. */
static void
evict(struct rdmsg_worker *w, unsigned int index)
{
	FOR_EACH_CONN(c, w) {
		bool is_idle = c->state == CONN_WAITING || c->state == CONN_DIALLING ||
			       (c->state == CONN_CLOSED && is_on(c, index) && rx_evacuate(c));

		if (is_on(c, index) && is_idle) {
			bool has_step = list_is_linked(&c->path->slow_link);

			conn_switch(w, c, worker_any_device(w));
			if (has_step)
				path_queue_step(c->path);
		}
		if (c->parked != NULL && c->parked->group->device == index)
			conn_drop_parked(w, c);
	}
}

static void
free_dead_group(struct rdmsg_worker *w, unsigned int index)
{
	struct worker_device *own = &w->devices[index];

	own->dead_group->ops->free(own->dead_group);
	own->dead_group = NULL;
	FOR_EACH_CONN(c, w)
		close_end_quarantine(w, c, RTE_BIT32(index));
}

static void
replace_group(struct rdmsg_worker *w, unsigned int index)
{
	struct worker_device *own = &w->devices[index];

	if (own->group != NULL) {
		destroy_group(w, index);
		control_wake(w->engine->control);
		/* A dead device has a back-off of its own. */
		if (!device_is_dead(w->engine, index))
			back_off(w, own);
	} else if (!device_is_dead(w->engine, index) && create_group(w, index) != 0) {
		MSG_LOG(INFO, "Worker %u: %s", w->ctx.id, rdmsg_error_text());
		back_off(w, own);
	}
}

/* Returns when it is next to be tended, unless the control thread has news before. */
static uint64_t
tend(struct rdmsg_worker *w, unsigned int index, bool *may_be_slow)
{
	const struct device *device = &w->engine->devices[index];
	struct worker_device *own = &w->devices[index];

	if (own->dead_group != NULL && own->closes != count_of(&device->closes))
		free_dead_group(w, index);
	if (own->group != NULL) {
		add_up_counters(w, index);
		if (own->port_downs != count_of(&device->port_downs)) {
			own->port_downs = count_of(&device->port_downs);
			groups_leave_link(w, index, "");
		}
		if (!own->has_failed)
			return UINT64_MAX;
		evict(w, index);
	} else if (own->dead_group != NULL || device_is_dead(w->engine, index)) {
		return UINT64_MAX;
	} else if (w->ctx.tick_ns < own->retry_ns) {
		return own->retry_ns;
	}
	if (own->paths == 0 && *may_be_slow &&
	    pthread_mutex_trylock(&w->engine->devices_lock) == 0) {
		replace_group(w, index);
		pthread_mutex_unlock(&w->engine->devices_lock);
		*may_be_slow = false;
	}
	return w->next_tick_ns;
}

void
groups_tend(struct rdmsg_worker *w, bool may_be_slow)
{
	groups_check(w);
	w->groups_due_ns = UINT64_MAX;
	for (unsigned int d = 0; w->failure == 0 && d < w->engine->device_count; d++) {
		uint64_t due_ns = tend(w, d, &may_be_slow);

		w->groups_due_ns = RTE_MIN(w->groups_due_ns, due_ns);
	}
}
