/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * rdmsg-cat: joins standard input and output to one connection.
 *
 * A clean close says only that the peer took every message, which it may yet fail to write. So two
 * rdmsg-cats end their input with an empty message, and each half-closes only once it has closed
 * its output too. With any other peer, the half-close is the end of input.
 */
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "cat/input.h"
#include "cat/output.h"
#include "common/dev_port.h"
#include "common/eal.h"
#include "common/outage.h"
#include "common/process.h"

/* One connection of small messages: under 5 MiB to register, within the usual memlock limit. */
#define MESSAGE_SIZE 16384
/* tx_cap is a window and a batch: with resume, it also covers what waits at the peer. */
#define ENGINE_DEFAULTS \
	"max_conns=4,max_message=64KiB,window=48,rx_budget=48,tx_cap=64,send_budget=64"
#define HEAP_MIB 64

/* The private data by which two rdmsg-cats know each other. They differ, in case a peer echoes. */
#define DIAL_DATA "rdmsg-cat?"
#define ACCEPT_DATA "rdmsg-cat!"

#define MAX_EVENTS 8
#define REJECT_BUSY EBUSY

/* With nothing to do it polls this often, and then sleeps. */
#define IDLE_POLLS 64

struct cat {
	const struct app_args *args;
	struct app_worker worker;
	struct rdmsg_listener *listener;
	char address[APP_ADDRESSES_SIZE];
	rdmsg_conn_t conn;
	struct app_path path;
	bool connected;
	bool peer_confirms; /* its half-close says that it has written everything */
	bool finished;
	bool paused;
	struct rdmsg_event closed; /* all zero until it comes */
	int wake_fd;
	struct input input;
	struct output output;
};

static const struct app_description description = {
	.name = "rdmsg-cat",
	.synopsis = "[--dev SPEC] --listen ADDR | --connect ADDR",
	.about = "Sends standard input to one peer, and the peer's bytes to standard output. The\n"
		 "end of input half-closes. Two of them exit 0 only if both wrote every byte.",
	.examples = "# Move a file on this host, from two terminals\n"
		    "rdmsg-cat --listen demo </dev/null >copy\n"
		    "rdmsg-cat --connect demo <file && rm file\n"
		    "# Copy a folder between hosts, over RDMA or else TCP\n"
		    "rdmsg-cat --listen :7400 </dev/null | tar x\n"
		    "tar c folder | rdmsg-cat --connect server:7400\n",
};

static struct rdmsg_conn_params
params_with(const char *data)
{
	return (struct rdmsg_conn_params){
		.size = sizeof(struct rdmsg_conn_params),
		.data = data,
		.data_length = strlen(data),
	};
}

static bool
private_data_is(const struct rdmsg_event *event, const char *data)
{
	return event->peer.length >= strlen(data) &&
	       memcmp(event->peer.data, data, strlen(data)) == 0;
}

static void
on_request(struct cat *cat, const struct rdmsg_event *event)
{
	struct rdmsg_conn_params params =
		params_with(private_data_is(event, DIAL_DATA) ? ACCEPT_DATA : "");

	if (cat->conn != 0)
		rdmsg_reject(cat->worker.worker, event->conn, REJECT_BUSY);
	else if (rdmsg_accept(cat->worker.worker, event->conn, &params) == 0)
		cat->conn = event->conn;
}

static void
on_connected(struct cat *cat, const struct rdmsg_event *event)
{
	struct rdmsg_conn_info info = {.size = sizeof(info), .max_message = MESSAGE_SIZE};

	rdmsg_conn_query(cat->worker.worker, cat->conn, &info);
	cat->input.message_size = RTE_MAX(info.max_message, 1U);
	cat->connected = true;
	cat->peer_confirms = private_data_is(
		event, cat->args->role == APP_ROLE_LISTEN ? DIAL_DATA : ACCEPT_DATA);
	cat->input.sends_mark = cat->peer_confirms;
	cat->output.expects_mark = cat->peer_confirms;
	if (cat->listener != NULL && !info.resumable) {
		rdmsg_listener_close(cat->listener);
		cat->listener = NULL;
	}
}

static void
on_event(struct cat *cat, const struct rdmsg_event *event)
{
	if (event->type == RDMSG_EVENT_REQUEST)
		on_request(cat, event);
	if (event->conn != cat->conn && event->type != RDMSG_EVENT_WORKER_FAILED)
		return;
	app_note_path(cat->worker.worker, event, &cat->path);
	switch (event->type) {
	case RDMSG_EVENT_CONNECTED:
		on_connected(cat, event);
		break;
	case RDMSG_EVENT_INTERRUPTED:
	case RDMSG_EVENT_RESUMED:
		app_outage_note(event);
		break;
	case RDMSG_EVENT_WRITABLE:
		cat->input.blocked = false;
		break;
	case RDMSG_EVENT_FINISHED:
		cat->output.ended = true;
		break;
	case RDMSG_EVENT_CLOSED:
	case RDMSG_EVENT_WORKER_FAILED:
		if (cat->listener != NULL && !cat->connected && event->type == RDMSG_EVENT_CLOSED) {
			/* A caller that gave up during set-up was not the one connection. */
			cat->conn = 0;
			break;
		}
		cat->closed = *event;
		cat->output.ended = true;
		break;
	default:
		break;
	}
}

static void
finish_when_due(struct cat *cat)
{
	/* The listener goes first, so that every close takes the same steps. */
	bool my_turn = cat->args->role == APP_ROLE_LISTEN || cat->output.ended;

	if (cat->finished || !input_is_sent(&cat->input) ||
	    (cat->peer_confirms && !(cat->output.closed && my_turn)))
		return;
	/* This fails only on a connection that is ending, and CLOSED says why. */
	rdmsg_finish(cat->worker.worker, cat->conn);
	cat->finished = true;
}

/* Returns whether anything happened, or fails. */
static int
step(struct cat *cat)
{
	struct rdmsg_event events[MAX_EVENTS];
	unsigned int count = rdmsg_poll(cat->worker.worker, events, MAX_EVENTS, 0);
	int sent = 0, received;

	for (unsigned int i = 0; i < count; i++)
		on_event(cat, &events[i]);
	if (cat->connected && cat->closed.type == 0)
		sent = input_step(&cat->input, &cat->worker, cat->conn);
	if (sent < 0)
		return sent;
	received = output_step(&cat->output, cat->worker.worker);
	if (received < 0)
		return received;
	finish_when_due(cat);
	if (cat->paused && !cat->output.io.busy) {
		rdmsg_unpause(cat->worker.worker, cat->conn);
		cat->paused = false;
	}
	return count > 0 || sent > 0 || received > 0;
}

/* Until the worker needs a poll, a read or a write is done, or a signal comes. */
static int
wait_for_work(struct cat *cat)
{
	struct rdmsg_worker *worker = cat->worker.worker;
	struct pollfd sources[] = {
		{.fd = cat->wake_fd, .events = POLLIN},
		{.fd = rdmsg_worker_fd(worker), .events = POLLIN},
	};
	eventfd_t jobs;

	if (sources[1].fd < 0)
		return app_fail_library(-sources[1].fd);
	/* Messages that cannot be written yet would keep the worker awake. */
	if (cat->output.io.busy && !cat->paused)
		cat->paused = rdmsg_pause(worker, cat->conn) == 0;
	if (rdmsg_worker_arm(worker) == 0 && poll(sources, RTE_DIM(sources), -1) > 0 &&
	    sources[0].revents != 0)
		eventfd_read(cat->wake_fd, &jobs);
	return 0;
}

static int
check_close_reason(const struct cat *cat)
{
	uint32_t reason = cat->closed.closed.reason;

	if (reason == RDMSG_REASON_FINISHED) {
		if (!cat->peer_confirms && cat->input.had_bytes)
			app_say("the peer took every byte, but does not confirm that it wrote "
				"them");
		return 0;
	}
	if (reason == RDMSG_REASON_REJECTED && cat->closed.closed.code == REJECT_BUSY)
		return rdmsg_fail(EBUSY,
				  "Cannot connect to %s, which already has its one connection: "
				  "start another listener.",
				  cat->address);
	return app_fail_closed(&cat->closed, cat->address, cat->connected);
}

static int
relay(struct cat *cat)
{
	unsigned int idle_polls = 0;

	while (cat->closed.type == 0 || !cat->output.closed) {
		int rc = step(cat);

		idle_polls = rc > 0 ? 0 : RTE_MIN(idle_polls + 1, (unsigned int)IDLE_POLLS);
		if (rc == 0 && idle_polls == IDLE_POLLS)
			rc = wait_for_work(cat);
		if (rc < 0)
			return rc;
		if (app_interrupted())
			return rdmsg_fail(EINTR, "Interrupted before both directions had ended.");
	}
	return check_close_reason(cat);
}

static int
open_connection(struct cat *cat, const struct rdmsg *engine)
{
	const struct rdmsg_conn_params params = params_with(DIAL_DATA);
	struct rdmsg_worker *worker = cat->worker.worker;
	int rc;

	if (cat->args->role == APP_ROLE_LISTEN)
		rc = app_listen(cat->args, engine, worker, &cat->listener);
	else
		rc = app_connect(cat->args, worker, &params, &cat->conn);
	snprintf(cat->address, sizeof(cat->address), "%s",
		 cat->listener != NULL ? rdmsg_listener_address(cat->listener)
				       : cat->args->addresses[0]);
	return rc;
}

static int
run_on_engine(struct cat *cat, struct rdmsg *engine)
{
	uint64_t max_message = app_engine_option(engine, "max_message", RDMSG_OPTION_SIZE);
	const struct app_worker_plan plan = {
		.workers = 1,
		.data_room = RTE_PKTMBUF_HEADROOM + MESSAGE_SIZE,
		.tx_conns = 1,
		.tx_max_message = MESSAGE_SIZE,
		.tx_held = INPUT_MBUFS + IO_BATCH,
		.rx_held = IO_BATCH + max_message / MESSAGE_SIZE,
	};
	int rc = app_worker_create(engine, &plan, &cat->worker);

	if (rc == 0)
		rc = io_thread_start(&cat->input.io, STDIN_FILENO, POLLIN, cat->wake_fd);
	if (rc == 0)
		rc = io_thread_start(&cat->output.io, STDOUT_FILENO, POLLOUT, cat->wake_fd);
	if (rc == 0)
		rc = open_connection(cat, engine);
	if (rc == 0)
		rc = relay(cat);
	if (cat->connected && cat->closed.type == 0)
		app_hang_up(cat->worker.worker, cat->conn);
	input_close(&cat->input);
	output_close(&cat->output);
	return rc;
}

static int
run(const struct app_args *args)
{
	struct cat cat = {.args = args, .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
	struct rdmsg *engine;
	int rc;

	if (cat.wake_fd < 0)
		return rdmsg_fail(EMFILE, "There is no descriptor left: raise ulimit -n.");
	rc = app_engine_open(args, ENGINE_DEFAULTS, &engine);
	if (rc == 0) {
		rc = run_on_engine(&cat, engine);
		rc = app_engine_close(engine, &cat.worker, 1, rc);
	}
	close(cat.wake_fd);
	return rc;
}

int
main(int argc, char **argv)
{
	const struct app_eal_needs needs = {
		.heap_mib = HEAP_MIB, .max_lcores = 1, .says_paths = true};
	static struct app_args args;
	int rc;

	app_process_init(description.name);
	rc = app_parse(&description, argc, argv, &args, NULL);
	if (rc == 0 && args.role == APP_ROLE_NONE)
		rc = app_fail_usage("There is no address: give --listen ADDR or --connect ADDR.");
	if (rc == 0)
		rc = app_eal_start(&args, &needs);
	if (rc == 0) {
		rc = app_dev_port_open_for_sleeper(&args);
		if (rc == 0)
			rc = run(&args);
		app_outage_summarise();
		app_dev_port_close();
		app_eal_stop();
	}
	return app_exit_status(rc);
}
