/* SPDX-License-Identifier: BSD-3-Clause */
/* Files of keys for the option psk_file. */
#ifndef TEST_KIT_PSK_H
#define TEST_KIT_PSK_H

/*
 * The path of a file with one fixed key for each letter: "a", "ba". It lasts as long as the
 * process, whose children can read it too. For one thread.
 */
const char *test_psk_file(const char *keys);

/* The descriptors that those files hold, which are no leak. */
unsigned int test_psk_descriptors(void);

#endif
