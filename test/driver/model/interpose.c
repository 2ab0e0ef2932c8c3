/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls into libc by which rdma-core would reach the kernel. Others' calls pass through. */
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
#define CM_PATH "/dev/infiniband/rdma_cm"
#define SYSFS_DEVICES "/sys/class/infiniband/"
#define MAX_DESCRIPTORS 65536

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
	bool is_cm;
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

struct context *
descriptor_context(int fd)
{
	return look_up(fd).context;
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

static bool
is_ours(const char *path)
{
	return strcmp(path, DEVICE_PATH) == 0 || strcmp(path, CM_PATH) == 0;
}

/* Returns an errno: EAGAIN if the descriptor is not one that blocks. */
static int
wait_until_readable(int fd)
{
	struct pollfd readable = {.fd = fd, .events = POLLIN};
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0)
		return errno;
	if (flags & O_NONBLOCK)
		return EAGAIN;
	return poll(&readable, 1, -1) < 0 ? errno : 0;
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
	return is_ours(path) ? describe_device(status) : REAL(stat)(path, status);
}

EXPORTED int
fstat(int fd, struct stat *status)
{
	if (look_up(fd).context != NULL || look_up(fd).is_cm)
		return describe_device(status);
	return REAL(fstat)(fd, status);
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
	return is_ours(path) ? 0 : REAL(access)(path, mode);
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

static int
open_device(void)
{
	struct context *context = context_open();

	if (context == NULL)
		return -1;
	bind_descriptor(context->fd, (struct descriptor){.context = context});
	return context->fd;
}

static int
open_cm(void)
{
	int fd = ucma_open();

	if (fd >= 0)
		bind_descriptor(fd, (struct descriptor){.is_cm = true});
	return fd;
}

EXPORTED int
open(const char *path, int flags, ...)
{
	mode_t mode = 0;
	int fd;

	if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) {
		va_list arguments;

		va_start(arguments, flags);
		mode = va_arg(arguments, mode_t);
		va_end(arguments);
	}
	if (strncmp(path, SYSFS_DEVICES, strlen(SYSFS_DEVICES)) == 0)
		return open_in_tree(path, flags, mode);
	if (!is_ours(path))
		return REAL(open)(path, flags, mode);
	nic_lock();
	fd = strcmp(path, CM_PATH) == 0 ? open_cm() : open_device();
	nic_unlock();
	return fd;
}

EXPORTED int
close(int fd)
{
	struct descriptor was = look_up(fd);

	if (was.context != NULL || was.channel != NULL || was.is_cm) {
		nic_lock();
		descriptors[fd] = (struct descriptor){0};
		if (was.context != NULL) {
			context_close(was.context);
		} else if (was.is_cm) {
			ucma_close(fd);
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

/* Of rdma_cm's commands, only the one that asks for an event can have to wait. */
static ssize_t
write_cm(int fd, const void *buffer, size_t length)
{
	int error;

	do {
		nic_lock();
		error = ucma_write(fd, buffer, length);
		nic_unlock();
	} while (error == EAGAIN && (error = wait_until_readable(fd)) == 0);
	return error != 0 ? fail_with(error) : (ssize_t)length;
}

EXPORTED ssize_t
write(int fd, const void *buffer, size_t length)
{
	struct context *context = look_up(fd).context;
	int error;

	if (look_up(fd).is_cm)
		return write_cm(fd, buffer, length);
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

	if (channel == NULL)
		return REAL(read)(fd, buffer, length);
	for (;;) {
		size_t taken;
		int error;

		nic_lock();
		taken = channel_take(channel, buffer);
		nic_unlock();
		if (taken > 0)
			return taken;
		error = wait_until_readable(fd);
		if (error != 0)
			return fail_with(error);
	}
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
