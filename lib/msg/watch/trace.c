/* SPDX-License-Identifier: BSD-3-Clause */
/* Registers the trace points. The first header makes each describe its fields, not write them. */
#include <rte_trace_point_register.h>

#include "msg/watch/trace.h"

#define REGISTER(id, name, kind) RTE_TRACE_POINT_REGISTER(rdmsg_trace_##name, rdmsg.conn.name)
HISTORY_STEPS(REGISTER)
