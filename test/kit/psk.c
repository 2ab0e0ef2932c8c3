/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps each file of keys in a memfd, so that none is left behind. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kit/psk.h"
#include "kit/test.h"

#define MAX_FILES 32
#define KEY_BYTES 32

static struct {
	const char *keys, *path;
} files[MAX_FILES];
static unsigned int count;

const char *
test_psk_file(const char *keys)
{
	int fd;

	for (unsigned int i = 0; i < count; i++)
		if (strcmp(files[i].keys, keys) == 0)
			return files[i].path;
	assert_true(count < MAX_FILES);
	fd = memfd_create("psk", MFD_CLOEXEC);
	assert_return_code(fchmod(fd, 0600), 0);
	for (const char *key = keys; *key != '\0'; key++)
		for (unsigned int i = 1; i <= KEY_BYTES; i++)
			dprintf(fd, "%02x%s", (uint8_t)(*key + i * i), i < KEY_BYTES ? "" : "\n");
	files[count].keys = test_format("%s", keys);
	files[count].path = test_format("/proc/%d/fd/%d", getpid(), fd);
	return files[count++].path;
}

unsigned int
test_psk_descriptors(void)
{
	return count;
}
