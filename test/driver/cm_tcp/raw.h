/* SPDX-License-Identifier: BSD-3-Clause */
/* Plain sockets on loopback that play the other end. Every wait keeps both hosts running. */
#ifndef TEST_DRIVER_CM_TCP_RAW_H
#define TEST_DRIVER_CM_TCP_RAW_H

#include "kit/contract/fixture.h"
#include "verbs/cm_tcp.h"

int raw_dial(const char *address);
int raw_listen(char bound[RDMSG_ADDRESS_SIZE]);
int raw_accept(int listener);
void raw_write(int fd, const void *bytes, size_t length);
void raw_read(int fd, void *bytes, size_t length);
void raw_send(int fd, const struct cm_tcp_message *message);
struct cm_tcp_message raw_receive(int fd);
bool raw_has_input(int fd);
/* Waits for the end of the stream, which nothing may precede, and closes. */
void raw_await_end(int fd);

/* A REQUEST or an ACCEPT that the model would take. */
struct cm_tcp_message raw_offer(enum cm_tcp_kind kind);

#endif
