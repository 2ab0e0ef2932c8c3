/* SPDX-License-Identifier: BSD-3-Clause */
/* Names the limit when the kernel would enforce it with a silent SIGKILL. */
#ifndef RDMSG_APP_KILL_NOTICE_H
#define RDMSG_APP_KILL_NOTICE_H

/* Comes before any thread is started. It does nothing where there is no such limit. */
void app_kill_notice_arm(const char *app_name);

#endif
