/* SPDX-License-Identifier: BSD-3-Clause */
/* An ethdev call returns only a number, so the sentence goes to the log. */
#ifndef RDMSG_NET_LOG_H
#define RDMSG_NET_LOG_H

#include "util/error.h"

extern int net_log_type;

#define NET_LOG(level, name, format, ...) \
	RDMSG_LOG(net_log_type, level, "%s: " format, name, ##__VA_ARGS__)

/* For "return net_fail(EINVAL, ...)": takes a positive errno, and yields it negated. */
#define net_fail(error, name, ...) \
	__extension__({ \
		int failure_ = (error); \
		NET_LOG(ERR, name, __VA_ARGS__); \
		failure_ > 0 ? -failure_ : -EIO; \
	})

/* Passes on the library's last failure. */
#define net_fail_as_library(name) net_fail(rte_errno, name, "%s", rdmsg_last_error())

#endif
