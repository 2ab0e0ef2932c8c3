/* SPDX-License-Identifier: BSD-3-Clause */
/* The peer's messages on their way to standard output. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cat/output.h"
#include "common/process.h"

static bool
start_write(struct output *output)
{
	int count;

	for (count = 0; count < IO_BATCH; count++) {
		if (output->segment == NULL && output->next_message < output->count)
			output->segment = output->messages[output->next_message++];
		if (output->segment == NULL)
			break;
		output->io.buffers[count] = (struct iovec){
			.iov_base = rte_pktmbuf_mtod(output->segment, void *),
			.iov_len = output->segment->data_len,
		};
		output->segment = output->segment->next;
	}
	if (count > 0)
		io_thread_submit(&output->io, count);
	return count > 0;
}

/* The reader may be waiting for the end of its input before it ends ours. */
static int
pass_on_the_end(struct output *output)
{
	int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
	/* Some file systems report a failed write only on close, and dup2() would hide that. */
	int error = close(dup(STDOUT_FILENO)) < 0 ? errno : 0;

	if (null >= 0) {
		dup2(null, STDOUT_FILENO);
		close(null);
	}
	output->closed = true;
	return error != 0 ? app_fail_output(error) : 1;
}

int
output_step(struct output *output, struct rdmsg_worker *worker)
{
	bool written = io_thread_collect(&output->io);

	if (written && output->io.result < 0)
		return app_fail_output((int)-output->io.result);
	/* Messages that are not taken keep their credits, which holds the peer back. */
	if (output->io.busy || output->closed)
		return 0;
	if (start_write(output))
		return 1;
	rte_pktmbuf_free_bulk(output->messages, output->count);
	output->count = rdmsg_rx_burst(worker, output->messages, IO_BATCH);
	output->next_message = 0;
	if (start_write(output))
		return 1;
	return output->ended ? pass_on_the_end(output) : written;
}

void
output_close(struct output *output)
{
	io_thread_stop(&output->io);
	rte_pktmbuf_free_bulk(output->messages, output->count);
}
