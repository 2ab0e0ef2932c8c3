/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Writes pcapng, in whole blocks. The first record is a summary that is rewritten in place, so that
 * a file which cannot grow can still say what it lacks.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file.h"

#define BLOCK_SECTION 0x0a0d0d0a
#define BLOCK_INTERFACE 1
#define BLOCK_PACKET 6
#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define OPTION_END 0
#define OPTION_SECTION_APPLICATION 4
#define OPTION_INTERFACE_NAME 2
#define OPTION_INTERFACE_DESCRIPTION 3
#define OPTION_INTERFACE_RESOLUTION 9
#define OPTION_PACKET_FLAGS 2
#define NANOSECONDS 9
#define LINK_TYPE_UPPER_PDU 252

#define RECORD_HEADER_SIZE 16
#define MAX_PACKET_OVERHEAD 80 /* all of a packet block but the record's body */
#define BUFFER_SIZE (2 * RECORD_MAX_BODY)
#define MAX_NAMES 9999

RTE_LOG_REGISTER(capture_logtype, rdmsg.capture, NOTICE);

/* With this link type a packet names its own dissector, in big-endian: tag 12, then the end tag. */
static const char dissector_name[16] = "\0\14\0\10rdmsg";

struct capture_file {
	int fd;
	char path[PATH_MAX];
	uint64_t limit;
	uint64_t size; /* of what has been written */
	uint64_t dropped, unwritten;
	enum record_stop stop;
	bool closed;
	off_t summary_offset;
	struct record_summary summary; /* as the file has it */
	size_t used;
	uint8_t buffer[BUFFER_SIZE];
};

/* Returns the place of the bytes, which are followed by padding. */
static void *
put_room(struct capture_file *file, size_t length)
{
	uint8_t *place = file->buffer + file->used;
	size_t padded = RTE_ALIGN_CEIL(length, sizeof(uint32_t));

	memset(place + length, 0, padded - length);
	file->used += padded;
	return place;
}

static void
put_word(struct capture_file *file, uint32_t value)
{
	rte_le32_t word = rte_cpu_to_le_32(value);

	memcpy(put_room(file, sizeof(word)), &word, sizeof(word));
}

static void
put_option(struct capture_file *file, uint16_t code, const void *value, size_t length)
{
	put_word(file, code | length << 16);
	memcpy(put_room(file, length), value, length);
}

static size_t
begin_block(struct capture_file *file, uint32_t type)
{
	size_t start = file->used;

	put_word(file, type);
	put_word(file, 0);
	return start;
}

/* The length stands at both ends. */
static void
end_block(struct capture_file *file, size_t start)
{
	put_word(file, OPTION_END);
	put_word(file, file->used + sizeof(uint32_t) - start);
	memcpy(file->buffer + start + sizeof(uint32_t),
	       file->buffer + file->used - sizeof(uint32_t), sizeof(uint32_t));
}

static size_t
block_length(const struct capture_file *file, size_t start)
{
	rte_le32_t length;

	memcpy(&length, file->buffer + start + sizeof(uint32_t), sizeof(length));
	return rte_le_to_cpu_32(length);
}

static void *
put_packet(struct capture_file *file, const struct record *record)
{
	const uint32_t prefix = sizeof(dissector_name) + RECORD_HEADER_SIZE;
	const rte_le32_t flags = rte_cpu_to_le_32(record->direction);
	size_t start = begin_block(file, BLOCK_PACKET);
	void *body;

	put_word(file, 0); /* the interface */
	put_word(file, record->time_ns >> 32);
	put_word(file, (uint32_t)record->time_ns);
	put_word(file, prefix + record->kept);
	put_word(file, prefix + record->length);
	memcpy(put_room(file, sizeof(dissector_name)), dissector_name, sizeof(dissector_name));
	put_word(file, RECORD_VERSION | RECORD_HEADER_SIZE << 8 | record->kind << 16 |
			       record->direction << 24);
	put_word(file, record->qp_num);
	put_word(file, (uint32_t)record->tag);
	put_word(file, record->tag >> 32);
	body = put_room(file, record->kept);
	put_option(file, OPTION_PACKET_FLAGS, &flags, sizeof(flags));
	end_block(file, start);
	return body;
}

static void
put_preamble(struct capture_file *file, const char *device)
{
	const struct record summary = {
		.time_ns = record_now_ns(),
		.length = sizeof(file->summary),
		.kept = sizeof(file->summary),
		.kind = RECORD_SUMMARY,
	};
	size_t start = begin_block(file, BLOCK_SECTION);
	char description[80];
	uint8_t *body;

	put_word(file, BYTE_ORDER_MAGIC);
	put_word(file, 1); /* version 1.0 */
	memset(put_room(file, sizeof(uint64_t)), 0xff, sizeof(uint64_t)); /* of unknown length */
	put_option(file, OPTION_SECTION_APPLICATION, "rdmsg", strlen("rdmsg"));
	end_block(file, start);

	/* mergecap would make one interface of two that look alike. */
	snprintf(description, sizeof(description), "Engine of process %d, opened at %" PRIu64,
		 getpid(), summary.time_ns);
	start = begin_block(file, BLOCK_INTERFACE);
	put_word(file, LINK_TYPE_UPPER_PDU);
	put_word(file, RECORD_MAX_BODY + MAX_PACKET_OVERHEAD);
	put_option(file, OPTION_INTERFACE_NAME, device, strlen(device));
	put_option(file, OPTION_INTERFACE_DESCRIPTION, description, strlen(description));
	put_option(file, OPTION_INTERFACE_RESOLUTION, &(uint8_t){NANOSECONDS}, 1);
	end_block(file, start);

	body = put_packet(file, &summary);
	memset(body, 0, summary.kept);
	file->summary_offset = body - file->buffer;
}

/* Returns how much was written. If that is not all, errno says why. */
static size_t
write_at(const struct capture_file *file, const void *bytes, size_t length, uint64_t offset)
{
	size_t done = 0;

	while (done < length) {
		ssize_t n = pwrite(file->fd, (const uint8_t *)bytes + done, length - done,
				   (off_t)(offset + done));

		if (n > 0)
			done += n;
		else if (n == 0 || errno != EINTR)
			break;
	}
	return done;
}

static void
stop_by_error(struct capture_file *file, int error, size_t written)
{
	size_t whole = 0;

	for (size_t at = 0; at < file->used; at += block_length(file, at)) {
		if (at + block_length(file, at) <= written)
			whole += block_length(file, at);
		else
			file->unwritten++;
	}
	file->size += whole;
	file->stop = RECORD_STOPPED_BY_ERROR;
	RDMSG_LOG(capture_logtype, WARNING,
		  "The capture %s has stopped (%s), and traffic goes on: put it on a disk with "
		  "room.",
		  file->path, strerror(error));
	if (ftruncate(file->fd, (off_t)file->size) != 0)
		RDMSG_LOG(capture_logtype, WARNING,
			  "The capture %s ends in half a record (%s): mend it with editcap.",
			  file->path, strerror(errno));
}

static void
update_summary(struct capture_file *file)
{
	const struct record_summary now = {
		.dropped = rte_cpu_to_le_64(file->dropped),
		.unwritten = rte_cpu_to_le_64(file->unwritten),
		.closed = file->closed,
		.stop = file->stop,
	};

	if (memcmp(&now, &file->summary, sizeof(now)) != 0 &&
	    write_at(file, &now, sizeof(now), file->summary_offset) == sizeof(now))
		file->summary = now;
}

void
capture_file_flush(struct capture_file *file)
{
	size_t written = write_at(file, file->buffer, file->used, file->size);

	if (written == file->used)
		file->size += written;
	else
		stop_by_error(file, errno, written);
	file->used = 0;
	update_summary(file);
}

void *
capture_file_add(struct capture_file *file, const struct record *record)
{
	size_t most = MAX_PACKET_OVERHEAD + record->kept;

	if (file->used + most > sizeof(file->buffer))
		capture_file_flush(file);
	if (file->stop == RECORD_NOT_STOPPED && file->size + file->used + most > file->limit) {
		file->stop = RECORD_STOPPED_AT_LIMIT;
		RDMSG_LOG(capture_logtype, WARNING,
			  "The capture %s is full, and traffic goes on: raise capture_limit (and "
			  "ulimit -f), or lower capture_snap.",
			  file->path);
	}
	if (file->stop == RECORD_NOT_STOPPED)
		return put_packet(file, record);
	file->unwritten++;
	return file->buffer + file->used;
}

void
capture_file_count_dropped(struct capture_file *file, uint64_t count)
{
	file->dropped += count;
}

/* No shell expands a tilde in the middle of a device string. */
static bool
make_name(char name[PATH_MAX], const char *path, unsigned int number)
{
	const char *home = strncmp(path, "~/", 2) == 0 ? getenv("HOME") : NULL;
	const char *slash = strrchr(path, '/'), *base = slash != NULL ? slash + 1 : path;
	const char *dot = strrchr(base, '.');
	const char *extension = dot != NULL && dot != base ? dot : path + strlen(path);
	char suffix[16] = "";

	if (home != NULL)
		path++;
	if (number > 1)
		snprintf(suffix, sizeof(suffix), "-%u", number);
	return snprintf(name, PATH_MAX, "%s%.*s%s%s", home != NULL ? home : "",
			(int)(extension - path), path, suffix, extension) < PATH_MAX;
}

static int
fail_create(const char *path, int error)
{
	if (error == EMFILE || error == ENFILE)
		return capture_fail_descriptor(error);
	return rdmsg_fail(error,
			  "The capture '%.300s' cannot be created (%s): give capture= a file in a "
			  "folder that exists, has room, and is yours to write to.",
			  path, strerror(error));
}

static int
open_new(struct capture_file *file, const char *path)
{
	for (unsigned int number = 1; number <= MAX_NAMES; number++) {
		struct stat status;

		if (!make_name(file->path, path, number))
			return fail_create(path, ENAMETOOLONG);
		if (number == 1 && stat(file->path, &status) == 0 && !S_ISREG(status.st_mode))
			return rdmsg_fail(EINVAL,
					  "The capture '%s' is a folder, a pipe or a device: give "
					  "capture= the name of a plain file.",
					  path);
		file->fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (file->fd >= 0)
			return 0;
		if (errno != EEXIST)
			return fail_create(path, errno);
	}
	return rdmsg_fail(EEXIST, "There are %d captures named after '%s' already: remove some.",
			  MAX_NAMES, path);
}

static int
write_preamble(struct capture_file *file)
{
	int error = EFBIG;

	if (file->used <= file->limit) {
		file->size = write_at(file, file->buffer, file->used, 0);
		error = errno;
	}
	if (file->size == file->used) {
		file->used = 0;
		return 0;
	}
	unlink(file->path);
	close(file->fd);
	return fail_create(file->path, error);
}

int
capture_file_create(const char *path, uint64_t limit, const char *device,
		    struct capture_file **created)
{
	struct capture_file *file = calloc(1, sizeof(*file));
	struct rlimit allowed;
	int rc;

	if (file == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for the capture: free some.");
	/* A write past the process's own limit would raise a signal. */
	file->limit = getrlimit(RLIMIT_FSIZE, &allowed) == 0 && allowed.rlim_cur < limit
			      ? allowed.rlim_cur
			      : limit;
	put_preamble(file, device);
	rc = open_new(file, path);
	if (rc == 0)
		rc = write_preamble(file);
	if (rc < 0) {
		free(file);
		return rc;
	}
	RDMSG_LOG(capture_logtype, NOTICE, "capturing to %s", file->path);
	*created = file;
	return 0;
}

void
capture_file_close(struct capture_file *file)
{
	capture_file_flush(file);
	file->closed = true;
	update_summary(file);
	if (file->dropped > 0)
		RDMSG_LOG(capture_logtype, WARNING,
			  "The capture %s lacks %" PRIu64 " records that came too fast: raise "
			  "capture_buffer, or lower capture_snap.",
			  file->path, file->dropped);
	if (close(file->fd) != 0)
		RDMSG_LOG(capture_logtype, WARNING,
			  "The capture %s may be incomplete (%s): put it on a local disk.",
			  file->path, strerror(errno));
	free(file);
}
