/* SPDX-License-Identifier: BSD-3-Clause */
/* Which of its plug-ins EAL gets to see. */
#ifndef TEST_KIT_PLUGINS_H
#define TEST_KIT_PLUGINS_H

/* Shows these too, such as "net_tap net_ring". Before EAL starts. */
void test_plugins_show(const char *drivers);

#endif
