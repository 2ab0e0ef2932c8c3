/* SPDX-License-Identifier: BSD-3-Clause */
/* Failure sentences, logging and assertions, for the library and its drivers. */
#ifndef RDMSG_UTIL_ERROR_H
#define RDMSG_UTIL_ERROR_H

#include <stdlib.h>

#include <rte_common.h>
#include <rte_log.h>

#define RDMSG_ERROR_SIZE 512

/*
 * Leaves the calling thread's sentence, which names the cause and the remedy, and sets rte_errno.
 * Control characters are replaced. An argument may be rdmsg_error_text() itself. It is exported
 * only for the project's other libraries.
 */
__attribute__((visibility("default"))) void rdmsg_error_set(int error, const char *format, ...)
	__rte_format_printf(2, 3);
const char *rdmsg_error_text(void);

/* For "return rdmsg_fail(EINVAL, ...)": takes a positive errno, and yields it negated. */
#define rdmsg_fail(error, ...) \
	__extension__({ \
		int failure_ = (error); \
		rdmsg_error_set(failure_, __VA_ARGS__); \
		if (failure_ <= 0) \
			abort(); \
		-failure_; \
	})

/* Each component registers its own type with RTE_LOG_REGISTER(type, rdmsg.NAME, NOTICE). */
#define RDMSG_LOG(type, level, format, ...) \
	rte_log(RTE_LOG_##level, type, "rdmsg: " format "\n", ##__VA_ARGS__)

/* For the programmer's mistakes only: never for a peer's bytes or a driver's completions. */
#ifdef RDMSG_CHECKS
#define RDMSG_ASSERT(condition) \
	((condition) ? (void)0 : rdmsg_assert_failed(#condition, __FILE__, __LINE__))
#else
#define RDMSG_ASSERT(condition) ((void)sizeof(condition))
#endif

__rte_noreturn void rdmsg_assert_failed(const char *condition, const char *file, int line);

#endif
