/* SPDX-License-Identifier: BSD-3-Clause */
/* The failures that both connection managers report alike. */
#include <errno.h>

#include <rte_errno.h>
#include <rte_string_fns.h>

#include "verbs.h"

int
verbs_check_data_length(size_t length, size_t limit)
{
	if (length <= limit)
		return 0;
	return rdmsg_fail(EINVAL, "The private data has %zu bytes: give %zu at most.", length,
			  limit);
}

int
verbs_fail_privileged_port(const char *address)
{
	return rdmsg_fail(EACCES, "The address %s has a privileged port: pick one from 1024 up.",
			  address);
}

void
verbs_report_failure(struct rdmsg_dev_event *event, enum rdmsg_dev_event_type type)
{
	event->type = type;
	event->error = rte_errno;
	rte_strlcpy(event->detail, rdmsg_error_text(), sizeof(event->detail));
}

/* The two have separate ports, so a listener of the other kind looks just like none. */
void
verbs_report_no_listener(const struct verbs_dev *dev, const struct sockaddr *peer,
			 struct rdmsg_dev_event *event)
{
	char address[RDMSG_ADDRESS_SIZE];

	rdmsg_ip_format(peer, address);
	rdmsg_error_set(ECONNREFUSED,
			"Nobody listens on %s with cm=%s: start the listener, and give both ends "
			"the same cm=.",
			address, dev->options->cm == VERBS_CM_TCP ? "tcp" : "rdma");
	verbs_report_failure(event, RDMSG_DEV_REJECTED);
}
