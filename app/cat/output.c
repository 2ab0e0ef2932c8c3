/* SPDX-License-Identifier: BSD-3-Clause */
/* The peer's messages on their way to standard output. */
#include <errno.h>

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

static int
take_messages(struct output *output, struct rdmsg_worker *worker)
{
	rte_pktmbuf_free_bulk(output->messages, output->count);
	output->count = rdmsg_rx_burst(worker, output->messages, IO_BATCH);
	output->next_message = 0;
	for (unsigned int i = 0; output->expects_mark && i < output->count; i++) {
		if (output->marked)
			return rdmsg_fail(EPROTO, "The peer sent more after the end of its input: "
						  "check that it is rdmsg-cat.");
		output->marked = output->messages[i]->pkt_len == 0;
	}
	return 0;
}

int
output_step(struct output *output, struct rdmsg_worker *worker)
{
	bool done = io_thread_collect(&output->io);
	int rc;

	if (done && output->io.result < 0)
		return app_fail_output((int)-output->io.result);
	/* Messages that are not taken keep their credits, which holds the peer back. */
	if (output->io.busy)
		return 0;
	output->closed = output->closing;
	if (start_write(output))
		return 1;
	rc = take_messages(output, worker);
	if (rc < 0)
		return rc;
	if (start_write(output))
		return 1;
	if (output->closing || !(output->ended || output->marked))
		return done;
	/* The reader may be waiting for the end of its input before it ends ours. */
	io_thread_submit_close(&output->io);
	output->closing = true;
	return 1;
}

void
output_close(struct output *output)
{
	io_thread_stop(&output->io);
	rte_pktmbuf_free_bulk(output->messages, output->count);
}
