/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver registry, the real environment, and names for the contract's values. */
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

#include <rte_cycles.h>
#include <rte_random.h>

#include "dev/dev.h"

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

int
rdmsg_post_small(struct rdmsg_qp *qp, uint64_t wr_id, rdmsg_prefix prefix, const void *bytes,
		 uint32_t length)
{
	const struct rdmsg_sge sges[] = {
		{(uintptr_t)&prefix, sizeof(prefix)},
		{(uintptr_t)bytes, length},
	};
	const struct rdmsg_send_wr wr = {
		.wr_id = wr_id,
		.sg_list = sges,
		.num_sge = RTE_DIM(sges),
		.opcode = RDMSG_OP_SEND,
		.flags = RDMSG_SEND_INLINE,
	};
	unsigned int posted;

	return qp->lane->dev->ops->post_send(qp, &wr, 1, &posted);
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

#define NAME_OF(names, value) ((value) < RTE_DIM(names) ? (names)[value] : "unknown")

const char *
rdmsg_wc_status_name(unsigned int status)
{
	static const char *const names[] = {
		[RDMSG_WC_SUCCESS] = "success",
		[RDMSG_WC_FLUSH] = "flushed",
		[RDMSG_WC_LOCAL_LENGTH] = "local length error",
		[RDMSG_WC_LOCAL_PROTECTION] = "local protection error",
		[RDMSG_WC_REMOTE_ACCESS] = "remote access error",
		[RDMSG_WC_REMOTE_INVALID] = "remote invalid request",
		[RDMSG_WC_RETRY_EXCEEDED] = "retry exceeded",
		[RDMSG_WC_RNR_EXCEEDED] = "receiver-not-ready retry exceeded",
		[RDMSG_WC_BAD_RESPONSE] = "bad response",
		[RDMSG_WC_OTHER] = "device error",
	};

	return NAME_OF(names, status);
}

const char *
rdmsg_opcode_name(unsigned int opcode)
{
	static const char *const names[] = {"SEND", "WRITE", "READ", "RECV"};

	return NAME_OF(names, opcode);
}

const char *
rdmsg_qp_state_name(unsigned int state)
{
	static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "ERR"};

	return NAME_OF(names, state);
}
