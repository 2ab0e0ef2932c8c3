/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up over TCP, for a QP. */
#ifndef RDMSG_VERBS_CM_TCP_H
#define RDMSG_VERBS_CM_TCP_H

#include "path/cm_tcp/cm_tcp.h"
#include "verbs.h"

/* cm_tcp_route.c */
/* Picks the port and GID for a socket's local address, to suit the peer if that is not NULL. */
int cm_tcp_find_source(const struct verbs_dev *dev, const struct sockaddr_storage *local,
		       const struct cm_tcp_offer *peer, struct cm_tcp_source *source);
/* Fails if no client could be served. */
int cm_tcp_check_any_source(const struct verbs_dev *dev, const struct sockaddr_storage *local);
int cm_tcp_check_network(const struct cm_tcp_offer *own, const struct cm_tcp_offer *peer);
struct verbs_path cm_tcp_agree(const struct cm_tcp_source *source, const struct cm_tcp_offer *peer);

/* cm_tcp_pkey.c */
/* Adds the P_Keys of the source's port to its offer: with a peer, only the first that suits it. */
int cm_tcp_find_pkeys(const struct verbs_dev *dev, const struct cm_tcp_offer *peer,
		      unsigned int table_length, struct cm_tcp_source *source);
/* The place in this end's offer of the first that suits the peer, or -1. */
int cm_tcp_shared_pkey(const struct cm_tcp_offer *own, const struct cm_tcp_offer *peer);

#endif
