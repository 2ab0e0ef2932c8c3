/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * In a program that links this, the product's IPv4 sockets are Unix ones underneath. They reach no
 * network and no other process, and have no timers, so a run replays. A listener that names no
 * host gets its port on all of them.
 */
#ifndef TEST_KIT_SOCKETS_H
#define TEST_KIT_SOCKETS_H

#include <stdint.h>

/* From now on, some of a path's calls move fewer bytes than they could. With 0, none do. */
void test_sockets_cut(uint64_t seed);

#endif
