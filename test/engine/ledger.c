/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes DONE, INTERRUPTED and RESUMED out of the nodes' polls, which the linker sends here. */
#include "engine/ledger.h"

#define MAX_LINKS 64
#define MAX_OUTSTANDING 64
#define STATUSES 256

struct book {
	uint64_t word; /* of the connection: its link */
	uint64_t started, done;
	uint64_t lengths[MAX_OUTSTANDING];
	uint64_t by_status[STATUSES];
	bool interrupted, closed;
};

static struct book books[MAX_LINKS];
static bool is_open;

void
ledger_open(void)
{
	memset(books, 0, sizeof(books));
	is_open = true;
}

void
ledger_close(void)
{
	is_open = false;
}

static struct book *
book_of(uint64_t word)
{
	struct book *book = books;

	while (book->word != word && book->word != 0)
		assert_true(++book < books + MAX_LINKS);
	book->word = word;
	return book;
}

int
try_op(struct test_link *link, enum direction direction, const struct rdmsg_key *key,
       uint64_t offset, const struct rdmsg_iov *iov, uint32_t count)
{
	struct book *book = book_of((uintptr_t)link);
	struct rdmsg_op op = {sizeof(op), count, iov, key, offset, ~book->started};
	int rc =
		(direction == READ ? rdmsg_read : rdmsg_write)(link->node->worker, link->conn, &op);
	uint64_t length = 0;

	if (rc != 0)
		return rc;
	for (uint32_t i = 0; i < count; i++)
		length += iov[i].length;
	assert_in_range(book->started - book->done, 0, MAX_OUTSTANDING - 1);
	book->lengths[book->started++ % MAX_OUTSTANDING] = length;
	return 0;
}

uint64_t
ops_done(const struct test_link *link)
{
	return book_of((uintptr_t)link)->done;
}

uint64_t
ops_with_status(const struct test_link *link, unsigned int status)
{
	return book_of((uintptr_t)link)->by_status[status];
}

void
await_ops(const struct test_link *link)
{
	const struct book *book = book_of((uintptr_t)link);

	await(book->done == book->started);
	assert_int_equal(book->by_status[0], book->started);
}

/* Returns whether the node should see the event too. */
static bool
record(struct book *book, const struct rdmsg_event *event)
{
	assert_false(book->closed);
	switch (event->type) {
	case RDMSG_EVENT_DONE:
		assert_true(book->done < book->started);
		assert_int_equal(event->done.cookie, ~book->done);
		assert_int_equal(event->done.length, book->lengths[book->done % MAX_OUTSTANDING]);
		/* None succeeds after one has failed. */
		assert_in_range(event->done.status, book->by_status[0] < book->done, STATUSES - 1);
		book->by_status[event->done.status]++;
		book->done++;
		return false;
	case RDMSG_EVENT_INTERRUPTED:
	case RDMSG_EVENT_RESUMED:
		assert_int_equal(book->interrupted, event->type == RDMSG_EVENT_RESUMED);
		book->interrupted = !book->interrupted;
		return false;
	case RDMSG_EVENT_CLOSED:
		assert_int_equal(book->done, book->started);
		book->closed = true;
		return true;
	default:
		return true;
	}
}

__typeof__(rdmsg_poll) real_poll __asm__("__real_rdmsg_poll");
__typeof__(rdmsg_poll) booked_poll __asm__("__wrap_rdmsg_poll");

unsigned int
booked_poll(struct rdmsg_worker *worker, struct rdmsg_event *events, unsigned int max_events,
	    unsigned int flags)
{
	unsigned int count = real_poll(worker, events, max_events, flags), kept = 0;

	for (unsigned int i = 0; i < count; i++)
		if (!is_open || events[i].user == 0 || record(book_of(events[i].user), &events[i]))
			events[kept++] = events[i];
	return kept;
}
