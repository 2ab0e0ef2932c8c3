/* SPDX-License-Identifier: BSD-3-Clause */
/* Standard input on its way to the peer: read straight into mbufs, one message each. */
#include <errno.h>
#include <string.h>

#include "cat/input.h"
#include "common/process.h"

static bool
start_read(struct input *input, struct rte_mempool *pool)
{
	if (input->io.busy || input->ended || input->filled_count + IO_BATCH > INPUT_MBUFS)
		return false;
	if (input->empty_count < IO_BATCH &&
	    rte_pktmbuf_alloc_bulk(pool, input->empty + input->empty_count,
				   IO_BATCH - input->empty_count) < 0)
		return false;
	input->empty_count = IO_BATCH;
	for (int i = 0; i < IO_BATCH; i++)
		input->io.buffers[i] = (struct iovec){
			.iov_base = rte_pktmbuf_mtod(input->empty[i], void *),
			.iov_len =
				RTE_MIN(input->message_size, rte_pktmbuf_tailroom(input->empty[i])),
		};
	io_thread_submit(&input->io, IO_BATCH);
	return true;
}

static void
drop_first(struct rte_mbuf **mbufs, unsigned int *count, unsigned int dropped)
{
	*count -= dropped;
	memmove(mbufs, mbufs + dropped, *count * sizeof(struct rte_mbuf *));
}

static void
take_read(struct input *input, size_t bytes)
{
	unsigned int used;

	input->ended = bytes == 0;
	input->had_bytes |= bytes > 0;
	if (input->ended && input->sends_mark) {
		input->filled[input->filled_count++] = input->empty[--input->empty_count];
		return;
	}
	for (used = 0; bytes > 0; used++) {
		size_t length = RTE_MIN(bytes, input->io.buffers[used].iov_len);

		rte_pktmbuf_append(input->empty[used], length);
		input->filled[input->filled_count++] = input->empty[used];
		bytes -= length;
	}
	drop_first(input->empty, &input->empty_count, used);
}

static bool
send_filled(struct input *input, struct rdmsg_worker *worker, rdmsg_conn_t conn)
{
	uint16_t sent;

	if (input->blocked || input->filled_count == 0)
		return false;
	sent = rdmsg_tx_burst(worker, conn, input->filled, input->filled_count);
	/* Either WRITABLE follows, or CLOSED with the reason. */
	input->blocked = sent < input->filled_count;
	drop_first(input->filled, &input->filled_count, sent);
	return sent > 0;
}

int
input_step(struct input *input, const struct app_worker *worker, rdmsg_conn_t conn)
{
	bool progress = io_thread_collect(&input->io);

	if (progress && input->io.result < 0)
		return rdmsg_fail(EIO,
				  "Standard input cannot be read (%s): redirect it from a file, a "
				  "pipe or /dev/null.",
				  strerror((int)-input->io.result));
	if (progress)
		take_read(input, input->io.result);
	progress |= start_read(input, worker->tx_pool);
	progress |= send_filled(input, worker->worker, conn);
	return progress;
}

void
input_close(struct input *input)
{
	io_thread_stop(&input->io);
	rte_pktmbuf_free_bulk(input->empty, input->empty_count);
	rte_pktmbuf_free_bulk(input->filled, input->filled_count);
}
