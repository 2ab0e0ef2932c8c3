/* SPDX-License-Identifier: BSD-3-Clause */
/* The key file as people save it. Each refusal's command is run, and must mend the file. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kit/cases.h"
#include "tls/psk.h"
#include "util/error.h"

/* A key here is one byte, over and over. */
#define TIMES_8(text) text text text text text text text text
#define HALF(byte) TIMES_8(byte byte)
#define KEY(byte) HALF(byte) HALF(byte)
#define A KEY("a1")
#define B KEY("b2")
#define BOM "\xef\xbb\xbf"
#define ODD_NAME "-it's \"my\" `key` $file"
#define NEW NULL /* a command is to make one key */

static struct psk_list list;

static void
run(const char *command)
{
	assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
}

static void
save(const char *path, const char *text, mode_t mode)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	fputs(text, file);
	fclose(file);
	assert_return_code(chmod(path, mode), 0);
}

static void
assert_keys(const char *path, const char *bytes)
{
	if (psk_list_read(&list, path) != 0)
		fail_msg("%s", rdmsg_error_text());
	assert_int_equal(list.count, bytes != NEW ? strlen(bytes) : 1);
	for (unsigned int key = 0; bytes != NEW && key < list.count; key++)
		for (unsigned int i = 0; i < list.keys[key].length; i++)
			assert_int_equal(list.keys[key].bytes[i], (uint8_t)bytes[key]);
}

static void
assert_mended(const char *path, int error, const char *cause, const char *bytes)
{
	const char *start;

	assert_fails(psk_list_read(&list, path), error, cause);
	assert_null(strpbrk(rdmsg_error_text(), "*"));
	assert_null(strstr(rdmsg_error_text(), "a1a1"));
	start = strchr(rdmsg_error_text(), '`');
	assert_non_null(start);
	run(test_format("%.*s", (int)(strrchr(start, '`') - start - 1), start + 1));
	assert_keys(path, bytes);
}

CASE(good_files_are_read)
{
	static const char *const rows[][2] = {
		{A "\n", "\xa1"},
		{A, "\xa1"},
		{KEY("A1"), "\xa1"},
		{A "\r\n" B "\r\n", "\xa1\xb2"},
		{"# keys\r" A "\r" B "\r", "\xa1\xb2"},
		{BOM A "\n" BOM B "\n", "\xa1\xb2"},
		{"\n \n\t " B "  \n\n" A "\n\n", "\xb2\xa1"},
		{"# caf\xc3\xa9\n#" B "\n" A " # new\n", "\xa1"},
		{TIMES_8(A "\n"), TIMES_8("\xa1")},
	};

	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		save("key", rows[i][0], 0600);
		assert_keys("key", rows[i][1]);
		assert_int_equal(list.keys[0].length, 32);
	}
	save("key", A A, 0400);
	assert_keys("key", "\xa1");
	assert_int_equal(list.keys[0].length, 64);
}

CASE(a_bad_line_is_mended_and_no_key_is_lost)
{
	static const char *const rows[][3] = {
		{"", "has no key", NEW},
		{"# none", "has no key", NEW},
		{HALF("a1") "\n", "Line 1 of the key file is shorter", NEW},
		{A "\n" HALF("a1") "\n" B, "Line 2 of the key file is shorter", "\xa1\xb2"},
		{BOM A "a\r\n" B "\r\n", "Line 1 of the key file has an odd", "\xb2"},
		{A "\r\n\r" A A "a1\r" B, "Line 3 of the key file is longer", "\xa1\xb2"},
		{"psk=" A "\r" B, "not one key in hex", "\xb2"},
		{B "\n" A " " A, "not one key in hex", "\xb2"},
		{TIMES_8(A "\n") B, "Line 9 of the key file has a key beyond", TIMES_8("\xa1")},
	};

	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		save("./" ODD_NAME, rows[i][0], rows[i][2] == NEW ? 0644 : 0600);
		assert_mended(ODD_NAME, EINVAL, rows[i][1], rows[i][2]);
	}
}

CASE(a_file_that_is_replaced_is_kept)
{
	run("(echo " A "; head -c 1 /dev/zero) > key; yes " B " | head -n 300 > long");
	assert_mended("key", EINVAL, "not plain text", NEW);
	assert_mended("long", EINVAL, "16 KiB", NEW);
	run("grep -q " A " key.~1~ && grep -q " B " long.~1~");
}

CASE(utf16_is_converted)
{
	for (const char *order = "LB"; *order != '\0'; order++) {
		save("key", BOM "# C:\\cluster\r\n" A "\r\n" B "\r\n", 0600);
		run(test_format("umask 077; iconv -f UTF-8 -t UTF-16%cE key > wide", *order));
		assert_mended("wide", EINVAL, "UTF-16", "\xa1\xb2");
	}
}

CASE(others_may_have_no_access)
{
	static const mode_t modes[] = {0640, 0604, 0644, 0620};

	for (unsigned int i = 0; i < RTE_DIM(modes); i++) {
		save("./" ODD_NAME, A "\n" B, modes[i]);
		assert_mended(ODD_NAME, EACCES, "Other users", "\xa1\xb2");
	}
}

CASE(a_missing_file_is_made_with_its_folder)
{
	assert_mended("~/new folder/" ODD_NAME, ENOENT, "no key file", NEW);
	assert_keys("new folder/" ODD_NAME, NEW);
}

CASE(some_paths_get_no_command)
{
	static const struct {
		const char *path, *cause;
		int error;
	} rows[] = {
		{".", "is a folder", EINVAL},	    {"/dev/null", "or a device", EINVAL},
		{"pipe", "is a pipe", EINVAL},	    {"pipe/key", "Not a directory", ENOTDIR},
		{"$HOME/key", "full path", ENOENT}, {"~bob/key", "full path", ENOENT},
		{"\"key\"", "full path", ENOENT},
	};

	assert_return_code(mkfifo("pipe", 0600), 0);
	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		assert_fails(psk_list_read(&list, rows[i].path), rows[i].error, rows[i].cause);
		assert_null(strchr(rdmsg_error_text(), '`'));
	}
}

CASE(a_command_is_never_cut_short)
{
	for (int length = 240; length < 255; length++) {
		const char *path = test_format("%0*d'''''''''''''''", length - 15, 0);

		save(path, A "\r" A A A, 0600);
		assert_fails(psk_list_read(&list, path), EINVAL, "`.");
	}
	assert_contains(rdmsg_error_text(), "FILE");
}

int
main(void)
{
	char folder[] = "/tmp/rdmsg-psk-XXXXXX";
	int failed;

	if (mkdtemp(folder) == NULL || chdir(folder) < 0 || setenv("HOME", folder, 1) < 0)
		return EXIT_FAILURE;
	failed = cases_run("psk_file", NULL, NULL, NULL);
	run(test_format("rm -r %s", folder));
	return failed;
}
