/* SPDX-License-Identifier: BSD-3-Clause */
/* The folder in which EAL puts an app's telemetry socket. */
#ifndef RDMSG_APP_EAL_FOLDER_H
#define RDMSG_APP_EAL_FOLDER_H

/*
 * Makes it, and removes those that killed apps left. Returns its name, which is EAL's file prefix,
 * or NULL if there can be no socket. That is no failure, and nothing is printed.
 */
const char *app_eal_folder_claim(void);
/* Removes it, if there is one. So does exit(). */
void app_eal_folder_release(void);

#endif
