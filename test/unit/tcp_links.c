/* SPDX-License-Identifier: BSD-3-Clause */
/* What tcp does when it cannot watch the host's links. Here it lacks a descriptor. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../../drivers/tcp/tcp.h"
#include "kit/cases.h"

#define WAIT_MS 10000

static struct rlimit usual;
static char *log_text;
static size_t log_size;
static FILE *log_stream;

static void
run_out_of_descriptors(void)
{
	int lowest_free = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

	assert_int_equal(close(lowest_free), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free, usual.rlim_max}),
			 0);
}

/* Ends the shortage too. */
static unsigned int
lines_logged(void)
{
	unsigned int count = 0;

	assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_int_equal(fflush(log_stream), 0);
	for (const char *at = log_text; (at = strstr(at, "this host's links")) != NULL; at++)
		count++;
	return count;
}

static int
begin(void **state __rte_unused)
{
	log_stream = open_memstream(&log_text, &log_size);
	rte_openlog_stream(log_stream);
	return getrlimit(RLIMIT_NOFILE, &usual);
}

static int
end(void **state __rte_unused)
{
	rte_openlog_stream(stderr);
	fclose(log_stream);
	free(log_text);
	return 0;
}

CASE(a_watch_that_cannot_start_is_logged)
{
	int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	struct tcp_links links = {.fd = -1, .retry_fd = -1};

	run_out_of_descriptors();
	tcp_links_open(&links, epoll_fd);
	assert_int_equal(lines_logged(), 1);
	assert_contains(log_text, strerror(EMFILE));
	assert_int_equal(links.fd, -1);
	close(epoll_fd);
}

CASE(a_list_that_cannot_be_read_is_logged_once_until_it_can)
{
	struct tcp_links links = {.retry_fd = -1};
	struct rdmsg_dev_event event;
	int kernel[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, kernel), 0);
	links.fd = kernel[0];
	for (unsigned int shortages = 1; shortages <= 2; shortages++) {
		assert_int_equal(send(kernel[1], "", 1, 0), 1);
		run_out_of_descriptors();
		assert_false(tcp_links_next_event(&links, &event));
		assert_false(tcp_links_next_event(&links, &event));
		assert_int_equal(lines_logged(), shortages);

		tcp_links_next_event(&links, &event);
		assert_non_null(links.now);
		while (links.next != NULL)
			tcp_links_next_event(&links, &event);
	}
	tcp_links_close(&links);
	close(kernel[1]);
}

/* The kernel's socket is swapped for one that says only what the case wants. */
CASE(a_list_that_cannot_be_read_is_tried_again_with_no_further_news)
{
	int epoll_fd = epoll_create1(EPOLL_CLOEXEC), kernel[2];
	struct tcp_links links = {.fd = -1, .retry_fd = -1};
	struct rdmsg_dev_event event;
	struct epoll_event woken;

	tcp_links_open(&links, epoll_fd);
	assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, kernel), 0);
	assert_int_equal(close(links.fd), 0);
	links.fd = kernel[0];
	assert_int_equal(send(kernel[1], "", 1, 0), 1);
	run_out_of_descriptors();
	assert_false(tcp_links_next_event(&links, &event));
	assert_int_equal(lines_logged(), 1);

	assert_int_equal(epoll_wait(epoll_fd, &woken, 1, WAIT_MS), 1);
	tcp_links_next_event(&links, &event);
	assert_non_null(links.now);
	assert_int_equal(epoll_wait(epoll_fd, &woken, 1, 0), 0);
	tcp_links_close(&links);
	close(kernel[1]);
	close(epoll_fd);
}

int
main(void)
{
	return cases_run("tcp_links", NULL, begin, end);
}
