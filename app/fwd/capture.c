/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads and writes capture files through libpcap. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>

#include <pcap/pcap.h>
#include <rte_cycles.h>

#include <rdmsg_pkt.h>

#include "common/port_find.h"
#include "common/process.h"
#include "fwd/capture.h"
#include "fwd/files.h"

/* As the PMD has it: microseconds since 1970. */
static int timestamp_offset;
static uint64_t timestamp_flag;

#define TIMESTAMP(frame) (*RTE_MBUF_DYNFIELD(frame, timestamp_offset, rte_mbuf_timestamp_t *))

/* A pipe cannot be opened a second time, so it stays with the PMD. */
static int
create(const struct app_port *port, const char *key, uint16_t queue, struct capture **capture)
{
	char path[PATH_MAX];
	struct stat file;

	*capture = NULL;
	if (!port->is_pcap || !app_port_argument(port->id, key, queue, path, sizeof(path)) ||
	    stat(path, &file) != 0 || !S_ISREG(file.st_mode))
		return 0;
	*capture = calloc(1, sizeof(**capture));
	if (*capture == NULL || ((*capture)->path = strdup(files_name(path))) == NULL ||
	    rte_mbuf_dyn_rx_timestamp_register(&timestamp_offset, &timestamp_flag) != 0)
		return rdmsg_fail(ENOMEM, "There is no memory for a capture: free some.");
	return 0;
}

int
capture_open_reader(const struct app_port *port, uint16_t queue, struct capture **result)
{
	int rc = create(port, "rx_pcap", queue, result), type;
	struct capture *capture = *result;
	char error[PCAP_ERRBUF_SIZE], repeats[8];

	if (rc < 0 || capture == NULL)
		return rc;
	capture->pcap = pcap_open_offline(capture->path, error);
	if (capture->pcap == NULL)
		return rdmsg_fail(EIO, "%s cannot be read (%s): give a pcap or pcapng file.",
				  capture->path, error);
	type = pcap_datalink(capture->pcap);
	if (type != DLT_EN10MB)
		return rdmsg_fail(
			EINVAL,
			"The link type of %s is %s, and only Ethernet is carried: capture "
			"on one Ethernet interface, or convert it with tcprewrite.",
			capture->path, pcap_datalink_val_to_description_or_dlt(type));
	/* The PMD replays this one from memory. */
	if (app_port_argument(port->id, "infinite_rx", 0, repeats, sizeof(repeats)) &&
	    strtol(repeats, NULL, 10) > 0) {
		capture_close(capture);
		*result = NULL;
	}
	return 0;
}

static bool
fail(struct capture *capture, const char *why)
{
	snprintf(capture->error, sizeof(capture->error), "%s", why);
	capture->failed = true;
	return false;
}

static bool
flush(struct capture *capture)
{
	return (pcap_dump_flush(capture->dumper) == 0 &&
		!ferror(pcap_dump_file(capture->dumper))) ||
	       fail(capture, strerror(errno));
}

int
capture_open_writer(const struct app_port *port, uint16_t queue, struct capture **result)
{
	int rc = create(port, "tx_pcap", queue, result);
	struct capture *capture = *result;

	if (rc < 0 || capture == NULL)
		return rc;
	capture->joined = malloc(CAPTURE_MAX_FRAME);
	capture->pcap = pcap_open_dead_with_tstamp_precision(DLT_EN10MB, CAPTURE_MAX_FRAME,
							     PCAP_TSTAMP_PRECISION_NANO);
	if (capture->joined == NULL || capture->pcap == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a capture: free some.");
	capture->dumper = pcap_dump_open(capture->pcap, capture->path);
	if (capture->dumper == NULL)
		return rdmsg_fail(EIO, "A capture cannot be written (%s): name another file.",
				  pcap_geterr(capture->pcap));
	flush(capture);
	return capture_check(capture);
}

void
capture_close(struct capture *capture)
{
	if (capture == NULL)
		return;
	if (capture->dumper != NULL)
		pcap_dump_close(capture->dumper);
	if (capture->pcap != NULL)
		pcap_close(capture->pcap);
	free(capture->joined);
	free(capture->path);
	free(capture);
}

bool
capture_has_more(struct capture *capture)
{
	int rc;

	if (capture->header != NULL || capture->ended)
		return !capture->ended;
	rc = pcap_next_ex(capture->pcap, &capture->header, &capture->bytes);
	if (rc == PCAP_ERROR)
		fail(capture, pcap_geterr(capture->pcap));
	if (rc != 1)
		capture->ended = true;
	return rc == 1;
}

static struct rte_mbuf *
make_chain(struct rte_mempool *pool, const uint8_t *bytes, uint32_t length)
{
	struct rte_mbuf *head = rte_pktmbuf_alloc(pool);

	for (struct rte_mbuf *segment = head; segment != NULL; segment = segment->next) {
		segment->data_len =
			RTE_MIN(length - head->pkt_len, (uint32_t)rte_pktmbuf_tailroom(segment));
		memcpy(rte_pktmbuf_mtod(segment, void *), bytes + head->pkt_len, segment->data_len);
		head->pkt_len += segment->data_len;
		if (head->pkt_len == length)
			return head;
		segment->next = rte_pktmbuf_alloc(pool);
		head->nb_segs += segment->next != NULL;
	}
	rte_pktmbuf_free(head);
	return NULL;
}

uint16_t
capture_read(struct capture *capture, const struct app_port *port, struct rte_mbuf **frames,
	     uint16_t n)
{
	uint32_t mbufs = 0;
	uint16_t count = 0;

	/* Long frames make a short burst, which leaves the pool to those that are being sent. */
	while (mbufs < n && capture_has_more(capture)) {
		const struct pcap_pkthdr *header = capture->header;
		struct rte_mbuf *frame = make_chain(port->pool, capture->bytes, header->caplen);

		if (frame == NULL)
			break;
		frame->port = port->id;
		frame->ol_flags |= timestamp_flag;
		TIMESTAMP(frame) = (uint64_t)header->ts.tv_sec * US_PER_S + header->ts.tv_usec;
		if (header->len > header->caplen) {
			rdmsg_pkt_set_original_length(frame, header->len);
			capture->has_cut_frames = true;
		}
		capture->header = NULL;
		mbufs += frame->nb_segs;
		frames[count++] = frame;
		atomic_store_explicit(&capture->frames, capture->frames + 1, memory_order_relaxed);
	}
	return count;
}

/* With nanoseconds in tv_usec, as a file of that precision takes them. */
static struct timeval
time_of(const struct rte_mbuf *frame)
{
	struct timespec now;

	/* What does not fit the file is on some other scale. */
	if ((frame->ol_flags & timestamp_flag) && TIMESTAMP(frame) / US_PER_S <= UINT32_MAX)
		return (struct timeval){(time_t)(TIMESTAMP(frame) / US_PER_S),
					(suseconds_t)(TIMESTAMP(frame) % US_PER_S * 1000)};
	clock_gettime(CLOCK_REALTIME, &now);
	return (struct timeval){now.tv_sec, now.tv_nsec};
}

uint16_t
capture_write(struct capture *capture, struct rte_mbuf **frames, uint16_t n)
{
	if (capture->failed)
		return 0;
	for (uint16_t i = 0; i < n; i++) {
		const struct pcap_pkthdr header = {
			.ts = time_of(frames[i]),
			.caplen = frames[i]->pkt_len,
			.len = rdmsg_pkt_original_length(frames[i]),
		};

		pcap_dump((u_char *)capture->dumper, &header,
			  rte_pktmbuf_read(frames[i], 0, header.caplen, capture->joined));
	}
	if (!flush(capture))
		return 0;
	rte_pktmbuf_free_bulk(frames, n);
	capture->frames += n;
	return n;
}

int
capture_check(const struct capture *capture)
{
	if (capture == NULL || !capture->failed)
		return 0;
	return rdmsg_fail(EIO, "%s could not be %s beyond frame %" PRIu64 ": %s.", capture->path,
			  capture->dumper != NULL ? "written" : "read", (uint64_t)capture->frames,
			  capture->error);
}
