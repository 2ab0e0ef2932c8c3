/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine on Broadcom's provider. without-quirks runs these too, and expects them to fail. */
#include <execinfo.h>
#include <signal.h>
#include <unistd.h>

#include "engine/fixture.h"
#include "kit/internals.h"

#define MAX_INLINE 96
#define FRAMES 8

/* cmocka would carry on, with the provider's locks held. */
static void
show_crash(int number __rte_unused, siginfo_t *info, void *context __rte_unused)
{
	void *frames[FRAMES];

	if ((uintptr_t)info->si_addr < (uintptr_t)getpagesize())
		backtrace_symbols_fd(frames, backtrace(frames, FRAMES), STDERR_FILENO);
	_exit(EXIT_FAILURE);
}

/* The fixture then checks that no post was refused, and that no drain timed out. */
static void
close_both_ways(void **state)
{
	const struct sigaction action = {.sa_sigaction = show_crash, .sa_flags = SA_SIGINFO};
	struct pair pair = connect_new_nodes(*state);

	sigaction(SIGSEGV, &action, NULL);
	exchange(pair);
	finish_both(pair);
	pair = connect_to(pair.a->node, listen_on(pair.b->node));
	test_link_abort(pair.a);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
}

CASE_WITH(close_by_default, close_both_ways, NULL)
CASE_WITH(close_with_the_srq_asked_for, close_both_ways, "srq=on")

/* The receiving node checks every byte. Lone messages take another path than bursts. */
static void
send_short_chains(void **state)
{
	struct pair pair = connect_new_nodes(*state);

	for (uint32_t length = 1; length <= MAX_INLINE; length++) {
		queue_messages(pair.a, 1, length, length);
		await(all_taken(pair.a, pair.b));
	}
	queue_messages(pair.a, 300, 0, MAX_INLINE);
	finish_both(pair);
}

CASE_WITH(short_chains_by_default, send_short_chains, NULL)
CASE_WITH(short_chains_with_inline_asked_for, send_short_chains, "max_inline=96,coalesce=0")

/* From 47 to 56.0 the provider corrupts even a single piece, as it pushes it to the NIC. */
CASE(nothing_goes_inline_even_in_one_piece)
{
	const struct test_node *node = add_node(.spec = "max_inline=96,max_sge=1");

	assert_int_equal(engine_device(node->engine)->caps.max_inline, 0);
}
