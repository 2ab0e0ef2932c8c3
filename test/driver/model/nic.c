/* SPDX-License-Identifier: BSD-3-Clause */
/* What drives the model: its lock, its clock, and the thread or the test that runs it. */
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "model.h"

/* A store to a doorbell wakes nobody, so the thread looks: often after work, then ever less. */
#define SHORTEST_NAP_NS 20000
#define LONGEST_NAP_NS (2 * NS_PER_MS)

struct nic nic;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned int waiting;
static unsigned int contexts;
static bool paused, running;
static pthread_t thread;
static pid_t self;
static __thread int cancel_state;

void
complain(const char *format, ...)
{
	char sentence[400];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(sentence, sizeof(sentence), format, arguments);
	va_end(arguments);
	fprintf(stderr, "%s model: %s\n", product.name, sentence);
}

void *
zeroed(size_t size)
{
	void *block = calloc(1, size);

	if (block == NULL)
		violation("There is no memory left for the model.");
	return block;
}

/* The holder calls close(), poll() and others at which a thread that is cancelled would end. */
void
nic_lock(void)
{
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	__atomic_add_fetch(&waiting, 1, __ATOMIC_RELAXED);
	pthread_mutex_lock(&lock);
	__atomic_sub_fetch(&waiting, 1, __ATOMIC_RELAXED);
}

void
nic_unlock(void)
{
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
}

/* 0 is this process, from outside a pass. From within one it needs no waking. */
void
nic_wake(pid_t owner)
{
	if (owner != self)
		fabric_wake(owner == 0 ? self : owner);
}

static bool
run_pass(void)
{
	bool progress;
	struct cq *cq;
	struct qp *qp;

	ucma_run();
	late_write_land_if_due();
	progress = doorbells_collect();
	TAILQ_FOREACH(qp, &nic.qps, link) {
		if (qp->base.context->dead)
			continue;
		if (qp->state == IBV_QPS_RTS)
			progress |= requester_run(qp);
		if (qp->state == IBV_QPS_RTR || qp->state == IBV_QPS_RTS)
			progress |= qp->is_datagram ? datagrams_receive(qp) : responder_run(qp);
		if (qp->state == IBV_QPS_ERR)
			progress |= qp_flush(qp);
	}
	TAILQ_FOREACH(cq, &nic.cqs, link)
		progress |= cq_report_breakage(cq);
	return progress;
}

static uint64_t
monotonic_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * NS_PER_MS + time.tv_nsec;
}

static void *
run_thread(void *unused)
{
	uint64_t then = monotonic_ns(), idle_ns = 0;

	for (;;) {
		uint64_t now = monotonic_ns();
		uint32_t bell;
		bool progress;

		pthread_mutex_lock(&lock);
		if (!running || !pthread_equal(thread, pthread_self())) {
			nic_unlock();
			return unused;
		}
		bell = fabric_bell();
		nic.now += now - then;
		progress = run_pass();
		nic_unlock();
		idle_ns = progress ? 0 : idle_ns + now - then;
		then = now;
		if (!progress || __atomic_load_n(&waiting, __ATOMIC_RELAXED) > 0)
			fabric_sleep(bell, MIN(SHORTEST_NAP_NS + idle_ns / 16, LONGEST_NAP_NS));
	}
}

static void
start_thread(void)
{
	sigset_t all, before;
	pthread_attr_t attr;
	cpu_set_t anywhere;

	if (running || paused || contexts == 0)
		return;
	/* Hardware takes no signals, and does not share the core of a pinned poller. */
	memset(&anywhere, 0xff, sizeof(anywhere));
	pthread_attr_init(&attr);
	pthread_attr_setaffinity_np(&attr, sizeof(anywhere), &anywhere);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, &attr, run_thread, NULL) != 0)
		violation("The NIC's thread cannot be started.");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_setname_np(thread, "nic-model");
	pthread_attr_destroy(&attr);
	running = true;
}

/* Lets go of the lock while it waits. */
static void
stop_thread(void)
{
	pthread_t stopped = thread;

	if (!running)
		return;
	running = false;
	nic_wake(0);
	nic_unlock();
	pthread_join(stopped, NULL);
	nic_lock();
}

int
nic_attach(void)
{
	int error = contexts == 0 ? fabric_open() : 0;

	if (error != 0)
		return error;
	contexts++;
	start_thread();
	return 0;
}

void
nic_detach(void)
{
	if (contexts == 1)
		stop_thread();
	if (--contexts == 0)
		fabric_close();
	start_thread();
}

void
nic_pause(void)
{
	nic_lock();
	paused = true;
	stop_thread();
	nic_unlock();
}

void
nic_resume(void)
{
	nic_lock();
	paused = false;
	start_thread();
	nic_unlock();
}

bool
nic_step(void)
{
	bool progress = false;

	nic_lock();
	if (!paused)
		violation("Only a paused NIC can be stepped: pause it first.");
	nic.now += NS_PER_MS;
	nic.stepping = true;
	while (run_pass())
		progress = true;
	nic.stepping = false;
	nic_unlock();
	return progress;
}

static void
start_empty(void)
{
	TAILQ_INIT(&nic.uars);
	TAILQ_INIT(&nic.cqs);
	TAILQ_INIT(&nic.qps);
	nic.now = 1; /* 0 stands for "not waiting" */
	self = getpid();
}

/* As on hardware, a child cannot use its parent's queues. It may open the device for itself. */
static void
start_child(void)
{
	descriptors_forget();
	objects_forget();
	ucma_forget();
	if (contexts > 0)
		fabric_close();
	contexts = waiting = 0;
	running = false;
	start_empty();
	nic_unlock();
}

__attribute__((constructor)) static void
start_process(void)
{
	start_empty();
	pthread_atfork(nic_lock, nic_unlock, start_child);
}
