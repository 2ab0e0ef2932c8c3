/* SPDX-License-Identifier: BSD-3-Clause */
/* What connection managers for IP addresses do and say alike. */
#ifndef RDMSG_PATH_CM_H
#define RDMSG_PATH_CM_H

#include <errno.h>

#include "path/device.h"

static inline bool
cm_is_shortage(int error)
{
	return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

/* The contract's address_parse(). */
int cm_parse_ip(const struct rdmsg_dev *dev, const char *text, bool listening,
		char canonical[RDMSG_ADDRESS_SIZE]);
int cm_check_data_length(size_t length, size_t limit);
int cm_fail_privileged_port(const char *address);
/* Makes the event one of that type, for the failure that this thread last left a sentence for. */
void cm_report_failure(struct rdmsg_dev_event *event, enum rdmsg_dev_event_type type);
/* The peer is proven, and the session goes to the path if that is to be encrypted. */
void cm_report_proof(struct tls *tls, bool encrypts, struct rdmsg_dev_event *event);
/* Hands the session over to such a path, or else releases it. Returns it, or NULL. */
struct tls *cm_end_tls(struct tls *tls, bool encrypts);
/* Given an endpoint's psk: the index of the key to offer first, and whether another follows. */
unsigned int cm_first_key(unsigned int psk);
bool cm_has_next_key(const struct rdmsg_dev *dev, const struct tls *tls, unsigned int psk);
int cm_fail_one_key(bool is_here);

static inline int
cm_fail_tls_memory(void)
{
	return rdmsg_fail(ENOMEM, "There is no memory for TLS: free some.");
}

static inline int
cm_fail_changed(void)
{
	return rdmsg_fail(EBADMSG, "Set-up was changed on its way: check the network.");
}

/* `remedy` says how the two ends' device strings must agree. */
void cm_report_no_listener(const struct sockaddr *peer, const char *remedy,
			   struct rdmsg_dev_event *event);

#endif
