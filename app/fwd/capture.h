/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The files of a net_pcap port, read and written here and not by its PMD. That garbles frames of
 * 64 KiB as it reads, cuts long ones short as it writes, and keeps no time or original length.
 */
#ifndef RDMSG_FWD_CAPTURE_H
#define RDMSG_FWD_CAPTURE_H

#include <stdatomic.h>

#include <rte_mbuf.h>

#include "common/port.h"

/* The longest frame that libpcap reads. */
#define CAPTURE_MAX_FRAME (256 * 1024)

/* One file. Only its queue's graph writes here. */
struct capture {
	char *path;
	struct pcap *pcap;
	struct pcap_dumper *dumper;
	struct pcap_pkthdr *header; /* of a frame that was read and awaits mbufs, or NULL */
	const uint8_t *bytes;
	uint8_t *joined; /* room for a chain that is to be written */
	_Atomic uint64_t frames;
	atomic_bool has_cut_frames;
	atomic_bool failed; /* and `error` says why */
	atomic_bool ended; /* and `frames` is final */
	char error[256];
};

/* Each sets *result to NULL if the queue has no regular file. The port must have started. */
int capture_open_reader(const struct app_port *port, uint16_t queue, struct capture **result);
int capture_open_writer(const struct app_port *port, uint16_t queue, struct capture **result);
/* Takes NULL. */
void capture_close(struct capture *capture);

/* Whether a reader has a frame that it has not handed out. */
bool capture_has_more(struct capture *capture);

/* As the bursts of a port. A writer that has failed takes nothing. */
uint16_t capture_read(struct capture *capture, const struct app_port *port,
		      struct rte_mbuf **frames, uint16_t n);
uint16_t capture_write(struct capture *capture, struct rte_mbuf **frames, uint16_t n);

/* Fails with the sentence for a file that could not be read or written. Takes NULL. */
int capture_check(const struct capture *capture);

#endif
