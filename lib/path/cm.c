/* SPDX-License-Identifier: BSD-3-Clause */
/* What connection managers for IP addresses do and say alike. */
#include <rte_errno.h>
#include <rte_string_fns.h>

#include "path/cm.h"
#include "tls/tls.h"

int
cm_parse_ip(const struct rdmsg_dev *dev __rte_unused, const char *text, bool listening,
	    char canonical[RDMSG_ADDRESS_SIZE])
{
	struct sockaddr_storage address;
	int rc = rdmsg_ip_parse(text, listening, &address);

	if (rc == 0)
		rdmsg_ip_format((struct sockaddr *)&address, canonical);
	return rc;
}

int
cm_check_data_length(size_t length, size_t limit)
{
	if (length <= limit)
		return 0;
	return rdmsg_fail(EINVAL, "The private data has %zu bytes: give %zu at most.", length,
			  limit);
}

int
cm_fail_privileged_port(const char *address)
{
	return rdmsg_fail(EACCES, "The address %s has a privileged port: pick one from 1024 up.",
			  address);
}

void
cm_report_failure(struct rdmsg_dev_event *event, enum rdmsg_dev_event_type type)
{
	event->type = type;
	event->error = rte_errno;
	rte_strlcpy(event->detail, rdmsg_error_text(), sizeof(event->detail));
}

void
cm_report_proof(struct tls *tls, bool encrypts, struct rdmsg_dev_event *event)
{
	event->path.tls = encrypts ? tls : NULL;
	event->path.psk = tls_key(tls) + 1;
}

struct tls *
cm_end_tls(struct tls *tls, bool encrypts)
{
	if (encrypts) {
		tls_hand_over(tls);
		return tls;
	}
	tls_release(tls);
	return NULL;
}

unsigned int
cm_first_key(unsigned int psk)
{
	return psk != 0 ? psk - 1 : 0;
}

bool
cm_has_next_key(const struct rdmsg_dev *dev, const struct tls *tls, unsigned int psk)
{
	return psk == 0 && tls_key(tls) + 1 < tls_context_keys(dev->env.tls)->count;
}

int
cm_fail_one_key(bool is_here)
{
	return rdmsg_fail(ENOKEY, "%s has a key and %s has none: give both the same psk_file.",
			  is_here ? "This end" : "The peer", is_here ? "the peer" : "this end");
}

/* A listener of another kind has ports of its own, and so looks just like none. */
void
cm_report_no_listener(const struct sockaddr *peer, const char *remedy,
		      struct rdmsg_dev_event *event)
{
	char address[RDMSG_ADDRESS_SIZE];

	rdmsg_ip_format(peer, address);
	rdmsg_error_set(ECONNREFUSED, "Nobody listens on %s %s.", address, remedy);
	cm_report_failure(event, RDMSG_DEV_REJECTED);
}
