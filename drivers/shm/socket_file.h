/* SPDX-License-Identifier: BSD-3-Clause */
/* A listener's socket in the file system, through which containers that share a volume meet. */
#ifndef RDMSG_SHM_SOCKET_FILE_H
#define RDMSG_SHM_SOCKET_FILE_H

#include "device.h"

/* Binds the path and listens, in place of a dead listener's file if there is one. */
int shm_socket_file_listen(struct shm_link *link);
/* Unless another file has taken its place. */
void shm_socket_file_remove(struct shm_link *link);
/* For a connect() that failed. With ECONNREFUSED, nobody listens. */
int shm_socket_file_fail_dial(int error, const char *path);

#endif
