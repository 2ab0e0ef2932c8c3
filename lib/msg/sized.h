/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies the public structures that lead with their size, whichever release the caller knows. */
#ifndef RDMSG_MSG_SIZED_H
#define RDMSG_MSG_SIZED_H

#include <stddef.h>

/*
 * A caller's size of 0 means the first release's. None has grown yet, so that is our_size; one that
 * grows must keep 0 meaning its present size.
 */

/* NULL gives the defaults. Fails with E2BIG if the caller set a field that this release lacks. */
int sized_import(void *ours, size_t our_size, const void *theirs, const char *name);

void sized_export(void *theirs, const void *ours, size_t our_size);

#endif
