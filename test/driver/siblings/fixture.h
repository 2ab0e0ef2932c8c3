/* SPDX-License-Identifier: BSD-3-Clause */
/* Devices that are opened as those of one engine are. Closing one releases its ids. */
#ifndef TEST_DRIVER_SIBLINGS_FIXTURE_H
#define TEST_DRIVER_SIBLINGS_FIXTURE_H

#include "kit/contract/fixture.h"

struct rdmsg_dev *sibling_open(const char *spec);
/* As another engine's only device. */
struct rdmsg_dev *standalone_open(const char *spec);
void device_close(struct rdmsg_dev *dev);
int devices_teardown(void **state);

/* Puts what was bound in place of the address. */
struct rdmsg_cm_id *listen_at(struct rdmsg_dev *dev, char address[RDMSG_ADDRESS_SIZE]);
int try_listen(struct rdmsg_dev *dev, const char *address);
int try_resolve(struct rdmsg_dev *dev, const char *address);
/* The host with the port of that address. It is good until the next call. */
const char *with_port(const char *host, const char *address);

/* These ask a device only when its descriptor is readable, and no other device at all. */
struct rdmsg_dev_event await_from(struct rdmsg_dev *dev, enum rdmsg_dev_event_type type);
/* Lets the device do some work, of which no event must come. */
void await_quiet_work(struct rdmsg_dev *dev);

/* Takes a dial as far as its connect. It has no QP or path behind it. */
struct rdmsg_cm_id *dial_from(struct rdmsg_dev *dev, const char *address);
/* The listener's device must report the request, and its rejection must reach the dialler. */
void assert_served(struct rdmsg_cm_id *dialler, struct rdmsg_cm_id *listener);
/* Returns the driver's list(), with the names in one string. */
int list_devices(const char *text, char names[RDMSG_DEV_NAME_SIZE]);
/* Returns "none" if it has none. */
const char *own_address_of(struct rdmsg_dev *dev, int family);

#endif
