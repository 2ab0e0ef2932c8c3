/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver registry, and the real clock and randomness. */
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

#include <rte_cycles.h>
#include <rte_random.h>

#include "path/device.h"

static struct rdmsg_driver *drivers;

void
rdmsg_driver_register(struct rdmsg_driver *driver)
{
	struct rdmsg_driver **place = &drivers;

	while (*place != NULL && strcmp((*place)->name, driver->name) < 0)
		place = &(*place)->next;
	driver->next = *place;
	*place = driver;
}

const struct rdmsg_driver *
rdmsg_drivers(void)
{
	return drivers;
}

const struct rdmsg_driver *
rdmsg_driver_find(const char *name)
{
	const struct rdmsg_driver *driver = drivers;

	while (driver != NULL && strcasecmp(driver->name, name) != 0)
		driver = driver->next;
	return driver;
}

/* The argument is nanoseconds per cycle, in fixed point with 32 bits of fraction. */
static uint64_t
real_now_ns(void *arg)
{
	return (uint64_t)(((unsigned __int128)rte_get_tsc_cycles() * (uintptr_t)arg) >> 32);
}

static uint64_t
real_random(void *arg __rte_unused)
{
	uint64_t value;
	ssize_t got;

	do
		got = getrandom(&value, sizeof(value), 0);
	while (got < 0 && errno == EINTR);
	return got == sizeof(value) ? value : rte_rand();
}

struct rdmsg_dev_env
rdmsg_dev_env_real(void)
{
	return (struct rdmsg_dev_env){
		.now_ns = real_now_ns,
		.random = real_random,
		.arg = (void *)(uintptr_t)((RDMSG_SECOND << 32) / rte_get_tsc_hz()),
	};
}
