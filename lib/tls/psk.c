/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a file of keys: one on each line, in hex. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "tls/psk.h"
#include "util/error.h"
#include "util/option.h"

#define MAX_FILE_SIZE 16384
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define ID_LABEL "rdmsg psk id"
#define MAKE_KEY "(umask 077; openssl rand -hex 32 > '%s')"

static int
fail_unreadable(int error, const char *path)
{
	if (error == ENOENT && strspn(path, HEX_DIGITS) >= PSK_MIN_BYTES)
		return rdmsg_fail(error, "psk_file looks like a key, and no file has that name: "
					 "put a new key in a file, and give the file's path.");
	if (error == ENOENT)
		return rdmsg_fail(error,
				  "There is no key file '%s': copy the peer's there, or make one "
				  "with: " MAKE_KEY,
				  path, path);
	return rdmsg_fail(
		error, "The key file '%s' cannot be read (%s): %s.", path, strerror(error),
		error == EMFILE ? "raise 'ulimit -n'" : "name a file that this user owns");
}

static int
read_text(FILE *file, const char *path, char text[MAX_FILE_SIZE + 1])
{
	struct stat status;
	size_t length;

	/* So that no copy is left in a buffer of the C library's. */
	setbuf(file, NULL);
	length = fread(text, 1, MAX_FILE_SIZE + 1, file);
	if (ferror(file) || fstat(fileno(file), &status) < 0)
		return fail_unreadable(errno, path);
	if (length > MAX_FILE_SIZE || memchr(text, '\0', length) != NULL)
		return rdmsg_fail(
			EINVAL,
			"The key file '%s' is not ASCII or UTF-8 text of up to 16 KiB: save "
			"it as that, or make one with: " MAKE_KEY,
			path, path);
	if (status.st_mode & (S_IRWXG | S_IRWXO))
		return rdmsg_fail(EACCES,
				  "Other users have access to the key file: run: chmod 600 '%s'",
				  path);
	text[length] = '\0';
	return 0;
}

static void
name_key(struct psk *key)
{
	uint8_t labelled[sizeof(ID_LABEL) - 1 + PSK_MAX_BYTES] = ID_LABEL;
	uint8_t hash[SHA256_DIGEST_LENGTH];

	memcpy(labelled + strlen(ID_LABEL), key->bytes, key->length);
	SHA256(labelled, strlen(ID_LABEL) + key->length, hash);
	snprintf(key->id, sizeof(key->id), "%02x%02x%02x%02x", hash[0], hash[1], hash[2], hash[3]);
	OPENSSL_cleanse(labelled, sizeof(labelled));
}

static int
add_key(struct psk_list *list, const char *hex, unsigned int line, const char *path)
{
	size_t digits = strlen(hex), length = 0;
	const char *fault = NULL;
	struct psk *key;

	if (list->count == PSK_MAX_KEYS)
		return rdmsg_fail(EINVAL,
				  "The key file '%s' has more than %u keys: remove the oldest.",
				  path, PSK_MAX_KEYS);
	if (strspn(hex, HEX_DIGITS) < digits)
		fault = "is not one key in hex";
	else if (digits / 2 < PSK_MIN_BYTES)
		fault = "is too short for a key";
	else if (digits / 2 > PSK_MAX_BYTES)
		fault = "is too long for a key";
	else if (digits % 2 != 0)
		fault = "has an odd number of digits";
	if (fault != NULL)
		return rdmsg_fail(
			EINVAL,
			"Line %u of the key file %s: give it 64 to 128 hex digits, or make "
			"a new file with: " MAKE_KEY,
			line, fault, path);
	key = &list->keys[list->count++];
	OPENSSL_hexstr2buf_ex(key->bytes, sizeof(key->bytes), &length, hex, '\0');
	key->length = length;
	name_key(key);
	return 0;
}

static int
parse(struct psk_list *list, char *text, const char *path)
{
	int rc = 0;

	for (unsigned int number = 1; rc == 0 && text != NULL; number++) {
		char *line = strsep(&text, "\n"), *hex;

		/* Files that were joined have one each. */
		if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
			line += strlen(BYTE_ORDER_MARK);
		hex = rdmsg_trim(strsep(&line, "#"));
		if (hex[0] != '\0')
			rc = add_key(list, hex, number, path);
	}
	if (rc == 0 && list->count == 0)
		return rdmsg_fail(EINVAL, "The key file has no key: make one with: " MAKE_KEY,
				  path);
	return rc;
}

int
psk_list_read(struct psk_list *list, const char *path)
{
	FILE *file = fopen(path, "re");
	char text[MAX_FILE_SIZE + 1];
	int rc;

	if (file == NULL)
		return fail_unreadable(errno, path);
	list->count = 0;
	rc = read_text(file, path, text);
	fclose(file);
	if (rc == 0)
		rc = parse(list, text, path);
	OPENSSL_cleanse(text, sizeof(text));
	return rc;
}
