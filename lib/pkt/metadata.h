/* SPDX-License-Identifier: BSD-3-Clause */
/* A packet's metadata, as the header that travels in front of it. See doc/wire.md. */
#ifndef RDMSG_PKT_METADATA_H
#define RDMSG_PKT_METADATA_H

#include <stdbool.h>

#include <rte_mbuf.h>

/* Registers the dynamic fields, before any other call here. */
int metadata_register(void);

/* Makes a fresh mbuf the head of a message, with the packet behind it. Only reads the packet. */
void metadata_prepend(struct rte_mbuf *head, struct rte_mbuf *pkt);

/* Frees such a head, and leaves its packet. */
void metadata_discard(struct rte_mbuf *head);

/* Turns a received message into its packet, or returns false if the header is impossible. */
bool metadata_strip(struct rte_mbuf *msg);

#endif
