/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread's loop, and the calls that other threads make into it. */
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "msg/control/state.h"
#include "secure/secure.h"

#define EVENTS_PER_STEP 32
#define RETRY_MS 1

enum call_type {
	CALL_ATTACH,
	CALL_DETACH,
	CALL_LISTEN,
	CALL_UNLISTEN,
	CALL_STOP,
};

/* It lives on the stack of the caller, who waits for it. */
struct call {
	enum call_type type;
	uint16_t worker;
	uint32_t number;
	const char *address;
	char *bound;
	struct mailbox *mailbox;
	int rc;
	char sentence[RDMSG_ERROR_SIZE];
	struct list node; /* in control->calls until it is done */
};

static void
run_call(struct control *control, struct call *call)
{
	switch (call->type) {
	case CALL_ATTACH:
		call->rc = worker_ctl_create(control, call->worker, call->number);
		if (call->rc == 0)
			*call->mailbox = control->by_worker[call->worker]->mailbox;
		break;
	case CALL_DETACH:
		listener_leave(control, call->worker, 0);
		worker_ctl_destroy(control, call->worker);
		break;
	case CALL_LISTEN:
		call->rc = listener_join(control, call->worker, call->number, call->address,
					 call->bound);
		break;
	case CALL_UNLISTEN:
		listener_leave(control, call->worker, call->number);
		break;
	case CALL_STOP:
		control->stopping = true;
		break;
	}
}

static int
serve_calls(struct control *control)
{
	struct call *call;
	int served = 0;

	pthread_mutex_lock(&control->calls_lock);
	LIST_EACH(call, &control->calls) {
		run_call(control, call);
		if (call->rc < 0)
			snprintf(call->sentence, sizeof(call->sentence), "%s", rdmsg_error_text());
		list_remove(&call->node);
		pthread_cond_broadcast(&control->call_done);
		served++;
	}
	pthread_mutex_unlock(&control->calls_lock);
	return served;
}

static int
make_call(struct control *control, struct call *call)
{
	if (control->manual) {
		run_call(control, call);
		return call->rc;
	}
	pthread_mutex_lock(&control->calls_lock);
	list_append(&control->calls, &call->node);
	control_wake(control);
	while (list_is_linked(&call->node))
		pthread_cond_wait(&control->call_done, &control->calls_lock);
	pthread_mutex_unlock(&control->calls_lock);
	return call->rc < 0 ? rdmsg_fail(-call->rc, "%s", call->sentence) : 0;
}

static int
serve_device(struct control *control, struct rdmsg_dev *dev)
{
	struct rdmsg_dev_event event;
	int served = 0;

	for (; served < EVENTS_PER_STEP && worker_ctl_reserve_backlog(control); served++) {
		memset(&event, 0, sizeof(event));
		if (dev->ops->next_event(dev, &event) <= 0)
			break;
		if (event.type == RDMSG_DEV_REQUEST)
			listener_route_request(control, &event);
		else if (event.type >= RDMSG_DEV_DEVICE_FATAL)
			devices_on_event(control, dev->index, &event);
		else
			worker_ctl_route_event(control, dev->index, &event);
	}
	return served;
}

int
control_step(struct control *control)
{
	int served = serve_calls(control);
	struct worker_ctl *ctl;

	control->behind = false;
	LIST_EACH(ctl, &control->workers)
		served += worker_ctl_serve(control, ctl);
	FOR_EACH_DEVICE(d, control->engine)
		if (control->devs[d] != NULL)
			served += serve_device(control, control->devs[d]);
	return served + devices_tend(control);
}

static void
wait_for_work(struct control *control)
{
	struct pollfd sources[1 + RDMSG_MAX_DEVICES] = {{.fd = control->wake_fd, .events = POLLIN}};
	uint64_t now_ns = engine_now_ns(control->engine), due_ns = control->devices_due_ns;
	bool must_look = control->behind;
	unsigned int count = 1;
	int timeout_ms = -1;
	eventfd_t wakes;

	/* With no spare backlog entry the devices' events must wait, so do not wake for them. */
	FOR_EACH_DEVICE(d, control->engine) {
		if (control->devs[d] == NULL || control->spare == NULL)
			continue;
		sources[count] = (struct pollfd){rdmsg_dev_event_fd(control->devs[d]), POLLIN};
		must_look |= sources[count++].fd < 0 || secure_has_timer(control->devs[d]);
	}
	if (due_ns != UINT64_MAX)
		timeout_ms = (int)((due_ns - RTE_MIN(due_ns, now_ns)) / RDMSG_MILLISECOND) + 1;
	poll(sources, count, must_look ? RETRY_MS : timeout_ms);
	if (sources[0].revents != 0)
		eventfd_read(control->wake_fd, &wakes);
}

static void
control_main(void *arg)
{
	struct control *control = arg;

	while (!control->stopping)
		if (control_step(control) == 0)
			wait_for_work(control);
}

static int
start_thread(struct control *control)
{
	sigset_t all, before;
	int rc;

	control->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (control->wake_fd < 0)
		return rdmsg_fail(errno,
				  "The control thread has no descriptor (%s): raise ulimit -n.",
				  strerror(errno));
	control->thread = (struct compat_thread){.run = control_main, .arg = control};
	/* Signals are the application's, so the thread starts with all of them blocked. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	rc = compat_control_thread_create(&control->thread, "rdmsg-control");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (rc < 0)
		return rdmsg_fail(
			-rc,
			"The control thread did not start (%s): raise ulimit -u, and check "
			"the process's CPU set.",
			strerror(-rc));
	return 0;
}

static void
control_free(struct control *control)
{
	if (control->wake_fd >= 0)
		close(control->wake_fd);
	free(control->spare);
	free(control);
}

int
control_create(struct rdmsg *engine, bool manual, struct control **created)
{
	struct control *control = calloc(1, sizeof(*control));
	int rc = 0;

	if (control == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for the control thread: free some.");
	control->engine = engine;
	control->devs = engine->regions.devs;
	control->manual = manual;
	control->wake_fd = -1;
	pthread_mutex_init(&control->calls_lock, NULL);
	pthread_cond_init(&control->call_done, NULL);
	list_init(&control->calls);
	list_init(&control->workers);
	list_init(&control->listeners);
	devices_start(control);
	if (!manual)
		rc = start_thread(control);
	if (rc < 0)
		control_free(control);
	else
		*created = control;
	return rc;
}

void
control_destroy(struct control *control)
{
	make_call(control, &(struct call){.type = CALL_STOP});
	if (!control->manual)
		pthread_join(control->thread.id, NULL);
	control_free(control);
}

bool
control_is_manual(const struct control *control)
{
	return control->manual;
}

void
control_wake(struct control *control)
{
	if (!control->manual)
		eventfd_write(control->wake_fd, 1);
}

int
control_attach(struct control *control, uint16_t worker, uint32_t max_conns,
	       struct mailbox *mailbox)
{
	struct call call = {CALL_ATTACH, worker, max_conns, .mailbox = mailbox};

	return make_call(control, &call);
}

void
control_detach(struct control *control, uint16_t worker)
{
	make_call(control, &(struct call){CALL_DETACH, worker});
}

int
control_listen(struct control *control, uint16_t worker, uint32_t number, const char *address,
	       char bound[RDMSG_ADDRESS_SIZE])
{
	return make_call(control, &(struct call){CALL_LISTEN, worker, number, address, bound});
}

void
control_unlisten(struct control *control, uint16_t worker, uint32_t number)
{
	make_call(control, &(struct call){CALL_UNLISTEN, worker, number});
}
