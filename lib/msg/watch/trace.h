/* SPDX-License-Identifier: BSD-3-Clause */
/* A trace point for each step of a connection's life. */
#ifndef RDMSG_MSG_TRACE_H
#define RDMSG_MSG_TRACE_H

#include <string.h>

#include <rte_trace_point.h>

#include "msg/watch/history.h"

/* clang-format off */
#define TRACE_POINT(id, name, kind) \
	RTE_TRACE_POINT(rdmsg_trace_##name, \
		RTE_TRACE_POINT_ARGS(uint64_t engine, uint64_t conn, uint32_t qp, uint32_t worker, \
				     const char *detail), \
		rte_trace_point_emit_u64(engine); \
		rte_trace_point_emit_u64(conn); \
		rte_trace_point_emit_u32(qp); \
		rte_trace_point_emit_u32(worker); \
		rte_trace_point_emit_string(detail);)
/* clang-format on */
HISTORY_STEPS(TRACE_POINT)
#undef TRACE_POINT

#endif
