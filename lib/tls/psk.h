/* SPDX-License-Identifier: BSD-3-Clause */
/* The pre-shared keys of a file. */
#ifndef RDMSG_TLS_PSK_H
#define RDMSG_TLS_PSK_H

#include <stdint.h>

#define PSK_MIN_BYTES 32
#define PSK_MAX_BYTES 64
#define PSK_MAX_KEYS 8
#define PSK_ID_DIGITS 8

struct psk {
	uint8_t bytes[PSK_MAX_BYTES];
	unsigned int length;
	char id[PSK_ID_DIGITS + 1]; /* from a hash, so it may be shown and sent */
};

struct psk_list {
	struct psk keys[PSK_MAX_KEYS];
	unsigned int count;
};

/* No sentence that it leaves has any of the file's text. The caller wipes the list. */
int psk_list_read(struct psk_list *list, const char *path);

#endif
