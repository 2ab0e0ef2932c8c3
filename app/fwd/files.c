/* SPDX-License-Identifier: BSD-3-Clause */
/* Locks the capture files, and keeps the outputs from the PMD until the start. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <pcap/pcap.h>

#include "common/process.h"
#include "fwd/files.h"

#define KEY_LENGTH (sizeof(",tx_pcap=") - 1)

struct file {
	struct file *next;
	bool is_output;
	int fd; /* holds the lock; -1 for an output that does not exist yet */
	int memfd;
	char memfd_path[32];
	char *option; /* with the stand-in's path in it */
	char path[];
};

static struct file *files;

static bool
is_same(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static int
fail_output(const struct file *file)
{
	return rdmsg_fail(EIO, "%s cannot be written (%s): name another file.", file->path,
			  strerror(errno));
}

static int
lock(struct file *file, int flags)
{
	file->fd = open(file->path, flags | O_CLOEXEC, 0666);
	/* The PMD explains an input that cannot be opened. */
	if (file->fd < 0)
		return file->is_output ? fail_output(file) : 0;
	for (const struct file *other = files; other != NULL; other = other->next)
		if (other != file && (file->is_output || other->is_output) &&
		    is_same(file->fd, other->fd))
			return rdmsg_fail(EBUSY, "%s is %s: name another file.", file->path,
					  file->is_output == other->is_output
						  ? "an output twice"
						  : "both an input and an output");
	if (flock(file->fd, (file->is_output ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0 &&
	    errno == EWOULDBLOCK)
		return rdmsg_fail(EBUSY,
				  "%s is being %s by another process, such as an rdmsg-fwd: stop "
				  "that, or name another file.",
				  file->path, file->is_output ? "written or read" : "written");
	return 0;
}

/* Its path begins so far into the option. */
static int
claim(char **option, size_t offset, bool is_output)
{
	const char *path = *option + offset;
	size_t length = strcspn(path, ",");
	struct file *file = calloc(1, sizeof(*file) + length + 1);
	struct stat status;
	bool exists;

	if (file == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a capture: free some.");
	*file = (struct file){.next = files, .is_output = is_output, .fd = -1};
	memcpy(file->path, path, length);
	exists = stat(file->path, &status) == 0;
	/* To libpcap, "-" is a standard stream. */
	if (strcmp(file->path, "-") == 0 || (exists ? !S_ISREG(status.st_mode) : !is_output)) {
		free(file);
		return 0;
	}
	files = file;
	if (!is_output)
		return lock(file, O_RDONLY);
	file->memfd = memfd_create("capture", MFD_CLOEXEC);
	snprintf(file->memfd_path, sizeof(file->memfd_path), "/proc/self/fd/%d", file->memfd);
	if (file->memfd < 0 || asprintf(&file->option, "%.*s%s%s", (int)offset, *option,
					file->memfd_path, path + length) < 0)
		return fail_output(file);
	*option = file->option;
	return exists ? lock(file, O_WRONLY) : 0;
}

int
files_claim(struct app_args *args)
{
	int rc = 0;

	for (int i = 0; i < args->eal_count; i++) {
		char **option = &args->eal_options[i];

		for (size_t at = 0; rc == 0 && (*option)[at] != '\0'; at++) {
			bool is_output = strncmp(*option + at, ",tx_pcap=", KEY_LENGTH) == 0;

			if (is_output || strncmp(*option + at, ",rx_pcap=", KEY_LENGTH) == 0)
				rc = claim(option, at + KEY_LENGTH, is_output);
		}
	}
	return rc;
}

/* The PMD itself writes the file of a bond's member, or of the port that carries --dev. */
static int
replace_memfd(const struct file *file)
{
	struct pcap_file_header header;
	ssize_t size = pread(file->memfd, &header, sizeof(header), 0);
	const struct dirent *entry;
	DIR *descriptors;

	if (size < 0 || ftruncate(file->fd, 0) != 0 || write(file->fd, &header, size) != size)
		return fail_output(file);
	descriptors = opendir("/proc/self/fd");
	if (descriptors == NULL)
		return fail_output(file);
	while ((entry = readdir(descriptors)) != NULL) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd != file->memfd && is_same(fd, file->memfd))
			dup2(file->fd, fd);
	}
	closedir(descriptors);
	return dup2(file->fd, file->memfd) < 0 ? fail_output(file) : 0;
}

int
files_start(void)
{
	int rc = 0;

	for (struct file *file = files; rc == 0 && file != NULL; file = file->next)
		if (file->is_output && file->fd < 0)
			rc = lock(file, O_WRONLY | O_CREAT);
	/* The PMD has its headers buffered. */
	fflush(NULL);
	for (const struct file *file = files; rc == 0 && file != NULL; file = file->next)
		if (file->is_output)
			rc = replace_memfd(file);
	return rc;
}

const char *
files_name(const char *path)
{
	for (const struct file *file = files; file != NULL; file = file->next)
		if (file->is_output && strcmp(path, file->memfd_path) == 0)
			return file->path;
	return path;
}
