/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls into libc by which libibverbs would reach the kernel. Others' calls pass through. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "model.h"

#define DEVICE_PATH "/dev/infiniband/uverbs0"
#define SYSFS_DEVICES "/sys/class/infiniband/"
#define MAX_DESCRIPTORS 65536
#define EXPORTED __attribute__((visibility("default")))

#define REAL(name) \
	({ \
		static void *next_; \
		void *found_ = __atomic_load_n(&next_, __ATOMIC_RELAXED); \
		if (found_ == NULL) { \
			found_ = dlsym(RTLD_NEXT, #name); \
			__atomic_store_n(&next_, found_, __ATOMIC_RELAXED); \
		} \
		(__typeof__(&(name)))found_; \
	})

struct descriptor {
	struct context *context;
	struct channel *channel;
};

static struct descriptor descriptors[MAX_DESCRIPTORS];

static struct descriptor
look_up(int fd)
{
	return fd >= 0 && fd < MAX_DESCRIPTORS ? descriptors[fd] : (struct descriptor){0};
}

static void
bind_descriptor(int fd, struct descriptor descriptor)
{
	if (fd >= MAX_DESCRIPTORS)
		violation("The model has no room for descriptor %d: open fewer files.", fd);
	descriptors[fd] = descriptor;
}

void
descriptor_bind_channel(struct channel *channel)
{
	bind_descriptor(channel->fd, (struct descriptor){.channel = channel});
}

struct channel *
descriptor_channel(int fd)
{
	return look_up(fd).channel;
}

void
descriptors_forget(void)
{
	memset(descriptors, 0, sizeof(descriptors));
}

static int
fail_with(int error)
{
	errno = error;
	return -1;
}

static int
describe_device(struct stat *status)
{
	*status = (struct stat){.st_mode = S_IFCHR | 0666, .st_rdev = makedev(231, 192)};
	return 0;
}

/* A kernel says so over netlink. It is true of the model, which pins no page. */
EXPORTED enum ibv_fork_status
ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

/* DPDK asks for this as it loads, and it would make every registration read /proc/self/smaps. */
EXPORTED int
ibv_fork_init(void)
{
	return 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

/* A host with RDMA of its own would answer over netlink, and sysfs would never be read. */
EXPORTED int
socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA)
		return fail_with(EPROTONOSUPPORT);
	return REAL(socket)(domain, type, protocol);
}

EXPORTED int
stat(const char *path, struct stat *status)
{
	return strcmp(path, DEVICE_PATH) == 0 ? describe_device(status) : REAL(stat)(path, status);
}

EXPORTED int
fstat(int fd, struct stat *status)
{
	return look_up(fd).context != NULL ? describe_device(status) : REAL(fstat)(fd, status);
}

/* What those two are called in a library that was built for a glibc older than 2.33. */
EXPORTED int old_stat(int version, const char *path, struct stat *status) __asm__("__xstat");
EXPORTED int old_fstat(int version, int fd, struct stat *status) __asm__("__fxstat");

int
old_stat(int version __attribute__((unused)), const char *path, struct stat *status)
{
	return stat(path, status);
}

int
old_fstat(int version __attribute__((unused)), int fd, struct stat *status)
{
	return fstat(fd, status);
}

EXPORTED int
access(const char *path, int mode)
{
	return strcmp(path, DEVICE_PATH) == 0 ? 0 : REAL(access)(path, mode);
}

/* libibverbs finds on-model's tree through SYSFS_PATH, but UCX goes straight to /sys. */
static int
open_in_tree(const char *path, int flags, mode_t mode)
{
	const char *root = getenv("SYSFS_PATH");
	char moved[PATH_MAX];

	snprintf(moved, sizeof(moved), "%s%s", root != NULL ? root : "/sys", path + strlen("/sys"));
	return REAL(open)(moved, flags, mode);
}

EXPORTED int
open(const char *path, int flags, ...)
{
	struct context *context;
	mode_t mode = 0;

	if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) {
		va_list arguments;

		va_start(arguments, flags);
		mode = va_arg(arguments, mode_t);
		va_end(arguments);
	}
	if (strncmp(path, SYSFS_DEVICES, strlen(SYSFS_DEVICES)) == 0)
		return open_in_tree(path, flags, mode);
	if (strcmp(path, DEVICE_PATH) != 0)
		return REAL(open)(path, flags, mode);
	nic_lock();
	context = context_open();
	if (context != NULL)
		bind_descriptor(context->fd, (struct descriptor){.context = context});
	nic_unlock();
	return context != NULL ? context->fd : -1;
}

EXPORTED int
close(int fd)
{
	struct descriptor was = look_up(fd);

	if (was.context != NULL || was.channel != NULL) {
		nic_lock();
		descriptors[fd] = (struct descriptor){0};
		if (was.context != NULL) {
			context_close(was.context);
		} else {
			was.channel->fd = -1;
			channel_put(was.channel);
		}
		nic_unlock();
	}
	return REAL(close)(fd);
}

EXPORTED int
ioctl(int fd, unsigned long request, ...)
{
	struct context *context = look_up(fd).context;
	va_list arguments;
	void *argument;
	int error;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (context == NULL)
		return REAL(ioctl)(fd, request, argument);
	nic_lock();
	error = context_ioctl(context, argument);
	nic_unlock();
	return error != 0 ? fail_with(error) : 0;
}

EXPORTED ssize_t
write(int fd, const void *buffer, size_t length)
{
	struct context *context = look_up(fd).context;
	int error;

	if (context == NULL)
		return REAL(write)(fd, buffer, length);
	nic_lock();
	error = context_write(context, buffer, length);
	nic_unlock();
	return error != 0 ? fail_with(error) : (ssize_t)length;
}

EXPORTED ssize_t
read(int fd, void *buffer, size_t length)
{
	struct channel *channel = look_up(fd).channel;
	struct pollfd readable = {.fd = fd, .events = POLLIN};

	if (channel == NULL)
		return REAL(read)(fd, buffer, length);
	for (;;) {
		size_t taken;

		nic_lock();
		taken = channel_take(channel, buffer);
		nic_unlock();
		if (taken > 0)
			return taken;
		if (fcntl(fd, F_GETFL) & O_NONBLOCK)
			return fail_with(EAGAIN);
		if (poll(&readable, 1, -1) < 0)
			return -1;
	}
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
