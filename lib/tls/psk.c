/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads a file of keys: one on each line, in hex. A refusal ends with the command that mends the
 * file, in backquotes, where rdmsg-doctor finds it. No such command loses a key.
 */
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "tls/psk.h"
#include "util/error.h"
#include "util/option.h"

#define MAX_FILE_SIZE 16384
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define ID_LABEL "rdmsg psk id"
#define MAKE_KEY "`openssl rand -hex 32 | install -D -m 600 --backup=numbered /dev/stdin %s`."
#define BAD_LINE "Line %u of the key file %s: correct it, or "
#define EDIT "sed -i --follow-symlinks"

struct key_file {
	char path[PATH_MAX];
	char quoted[RDMSG_ERROR_SIZE / 2 + 32]; /* for a shell */
	struct stat status;
	char text[MAX_FILE_SIZE + 1];
};

static bool
starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static void
set_path(struct key_file *file, const char *typed)
{
	/* A shell leaves a tilde alone within a device string. */
	const char *home = starts_with(typed, "~/") ? secure_getenv("HOME") : NULL;
	const char *start = typed[0] == '-' ? "./" : "";
	size_t used = 0, size = sizeof(file->quoted);

	snprintf(file->path, sizeof(file->path), "%s%s", home != NULL ? home : start,
		 typed + (home != NULL));
	file->quoted[used++] = '\'';
	for (const char *at = file->path; *at != '\0' && used < size; at++)
		used += snprintf(file->quoted + used, size - used, *at == '\'' ? "'\\'%c" : "%c",
				 *at);
	/* A command that was cut short might mean another file. */
	if (used + 1 < size)
		snprintf(file->quoted + used, size - used, "'");
	else
		snprintf(file->quoted, size, "\"${FILE:?}\"");
}

static int
fail_unreadable(const struct key_file *file, int error)
{
	bool is_closed = error == EACCES && S_ISREG(file->status.st_mode);

	if (error == ENOENT && strchr("~$\"'", file->path[0]) != NULL)
		return rdmsg_fail(error,
				  "No shell expands psk_file: write the key file's full path, "
				  "with no ~, $ or quotes.");
	if (error == ENOENT)
		return rdmsg_fail(
			error,
			"There is no key file: copy the peer's, or make a new key with " MAKE_KEY,
			file->quoted);
	if (is_closed && file->status.st_uid == geteuid())
		return rdmsg_fail(error, "The key file cannot be read: run `chmod 600 %s`.",
				  file->quoted);
	if (is_closed)
		return rdmsg_fail(
			error,
			"The key file is another user's: name a copy of your own, or take "
			"it with `sudo chown %u %s`.",
			geteuid(), file->quoted);
	return rdmsg_fail(error, "The key file %s cannot be read (%s): %s.", file->quoted,
			  strerror(error),
			  error == EMFILE ? "raise 'ulimit -n'" : "check each folder of its path");
}

static int
check_text(struct key_file *file, size_t length)
{
	if (starts_with(file->text, "\xff\xfe") || starts_with(file->text, "\xfe\xff"))
		return rdmsg_fail(
			EINVAL,
			"The key file is in UTF-16: convert it with `(f=%s; "
			"t=$(iconv -f UTF-16 -t UTF-8 \"$f\") && printf %%s \"$t\" > \"$f\")`.",
			file->quoted);
	if (length > MAX_FILE_SIZE || memchr(file->text, '\0', length) != NULL)
		return rdmsg_fail(
			EINVAL,
			"The key file is not plain text of up to 16 KiB: name another, or "
			"make a new key with " MAKE_KEY,
			file->quoted);
	return 0;
}

static int
read_text(struct key_file *file)
{
	FILE *stream;
	size_t length;
	int rc;

	if (stat(file->path, &file->status) < 0)
		return fail_unreadable(file, errno);
	/* A pipe could block, and would be empty for the program's next engine. */
	if (!S_ISREG(file->status.st_mode))
		return rdmsg_fail(EINVAL, "The key file %s is a %s: name an ordinary file.",
				  file->quoted,
				  S_ISDIR(file->status.st_mode) ? "folder" : "pipe or a device");
	stream = fopen(file->path, "re");
	if (stream == NULL)
		return fail_unreadable(file, errno);
	/* So that no copy is left in a buffer of the C library's. */
	setbuf(stream, NULL);
	length = fread(file->text, 1, sizeof(file->text), stream);
	if (ferror(stream) || fstat(fileno(stream), &file->status) < 0)
		rc = fail_unreadable(file, errno);
	else
		rc = check_text(file, length);
	fclose(stream);
	return rc;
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

/* Adds the line's key, if it has one. Returns NULL, or what is wrong with it. */
static const char *
take_line(struct psk_list *list, char *line)
{
	size_t digits, length = 0;
	struct psk *key;
	const char *hex;

	/* Files that were joined have one each. */
	if (starts_with(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	hex = rdmsg_trim(strsep(&line, "#"));
	digits = strlen(hex);
	if (digits == 0)
		return NULL;
	if (strspn(hex, HEX_DIGITS) < digits)
		return "is not one key in hex";
	if (digits / 2 < PSK_MIN_BYTES)
		return "is shorter than a key's 64 hex digits";
	if (digits / 2 > PSK_MAX_BYTES)
		return "is longer than a key's 128 hex digits";
	if (digits % 2 != 0)
		return "has an odd number of hex digits";
	if (list->count == PSK_MAX_KEYS)
		return "has a key beyond the " RTE_STR(PSK_MAX_KEYS) " that are allowed";
	key = &list->keys[list->count++];
	OPENSSL_hexstr2buf_ex(key->bytes, sizeof(key->bytes), &length, hex, '\0');
	key->length = length;
	name_key(key);
	return NULL;
}

/* It reads on after a bad line, since the remedy depends on whether there is a good one. */
static int
parse(struct psk_list *list, struct key_file *file)
{
	const char *fault = NULL;
	unsigned int number = 0;
	bool has_lone_cr = false;

	for (char *rest = file->text; rest != NULL;) {
		char *end = rest + strcspn(rest, "\r\n"), *line = rest;
		const char *found;

		has_lone_cr |= end[0] == '\r' && end[1] != '\n';
		rest = end[0] == '\0' ? NULL : end + 1 + starts_with(end, "\r\n");
		*end = '\0';
		found = take_line(list, line);
		if (fault == NULL) {
			fault = found;
			number++;
		}
	}
	if (fault == NULL && list->count > 0)
		return 0;
	if (fault == NULL)
		return rdmsg_fail(EINVAL, "The key file has no key: make one with " MAKE_KEY,
				  file->quoted);
	if (list->count == 0)
		return rdmsg_fail(EINVAL, BAD_LINE "make a new key with " MAKE_KEY, number, fault,
				  file->quoted);
	/* sed ends a line only at LF, so with lone CRs it takes the whole text as one. */
	return rdmsg_fail(EINVAL,
			  has_lone_cr ? BAD_LINE
				  "make it a comment with `" EDIT
				  " -zE 's/^/\\n/; s/\\r\\n?|\\n/&#/%u; s/^\\n//' %s`."
				      : BAD_LINE "make it a comment with `" EDIT " '%us/^/#/' %s`.",
			  number, fault, number, file->quoted);
}

int
psk_list_read(struct psk_list *list, const char *path)
{
	struct key_file file = {0};
	int rc;

	list->count = 0;
	set_path(&file, path);
	rc = read_text(&file);
	if (rc == 0)
		rc = parse(list, &file);
	if (rc == 0 && file.status.st_mode & (S_IRWXG | S_IRWXO))
		rc = rdmsg_fail(EACCES,
				"Other users have access to the key file: run `chmod 600 %s`.",
				file.quoted);
	OPENSSL_cleanse(file.text, sizeof(file.text));
	return rc;
}
