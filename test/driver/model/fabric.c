/* SPDX-License-Identifier: BSD-3-Clause */
/* The shared file. A record lock marks a QP number as taken, so it is freed when its owner dies. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cm.h"
#include "fabric.h"

#define BELLS 61

/* Record locks are on these bytes, after one for each QP. */
#define CM_RECORD FABRIC_QPS
#define PROCESS_RECORD(pid) (CM_RECORD + (pid))

struct fabric {
	uint32_t bells[BELLS];
	struct cm_table cm;
	bool lock_made[FABRIC_QPS];
	struct port ports[FABRIC_QPS];
	struct packet packets[FABRIC_QPS][FABRIC_WINDOW];
};

static struct fabric *fabric;
static int fabric_fd = -1;
static bool ours[FABRIC_QPS]; /* a process does not see its own record locks */

static bool
set_record_lock(uint32_t index, short type)
{
	struct flock record = {.l_type = type, .l_start = index, .l_len = 1};

	return fcntl(fabric_fd, F_SETLK, &record) == 0;
}

static bool
is_locked_by_another(uint32_t index)
{
	struct flock record = {.l_type = F_WRLCK, .l_start = index, .l_len = 1};

	return fcntl(fabric_fd, F_GETLK, &record) == 0 && record.l_type != F_UNLCK;
}

int
fabric_open(void)
{
	const char *path = getenv("MODEL_FABRIC");
	void *map = MAP_FAILED;
	int error;

	if (path == NULL)
		return ENODEV;
	fabric_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fabric_fd < 0)
		return errno;
	if (ftruncate(fabric_fd, sizeof(*fabric)) == 0)
		map = mmap(NULL, sizeof(*fabric), PROT_READ | PROT_WRITE, MAP_SHARED, fabric_fd, 0);
	if (map == MAP_FAILED) {
		error = errno;
		close(fabric_fd);
		return error;
	}
	madvise(map, sizeof(*fabric), MADV_DONTDUMP);
	fabric = map;
	set_record_lock(PROCESS_RECORD(getpid()), F_WRLCK);
	return 0;
}

void
fabric_close(void)
{
	munmap(fabric, sizeof(*fabric));
	close(fabric_fd);
	memset(ours, 0, sizeof(ours));
	fabric = NULL;
}

static void
make_lock(pthread_mutex_t *lock)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(lock, &attr);
	pthread_mutexattr_destroy(&attr);
}

uint32_t
fabric_claim(void)
{
	for (uint32_t index = 0; index < FABRIC_QPS; index++) {
		if (ours[index] || !set_record_lock(index, F_WRLCK))
			continue;
		if (!fabric->lock_made[index]) {
			make_lock(&fabric->ports[index].lock);
			__atomic_store_n(&fabric->lock_made[index], true, __ATOMIC_RELEASE);
		}
		ours[index] = true;
		return FABRIC_FIRST_QP_NUM + index;
	}
	return 0;
}

void
fabric_release(uint32_t qp_num)
{
	ours[qp_num - FABRIC_FIRST_QP_NUM] = false;
	set_record_lock(qp_num - FABRIC_FIRST_QP_NUM, F_UNLCK);
}

bool
fabric_is_claimed(uint32_t qp_num)
{
	uint32_t index = qp_num - FABRIC_FIRST_QP_NUM;

	return ours[index] || is_locked_by_another(index);
}

bool
fabric_has_process(pid_t pid)
{
	return pid == getpid() || is_locked_by_another(PROCESS_RECORD(pid));
}

struct cm_table *
fabric_cm_table(void)
{
	return &fabric->cm;
}

void
fabric_lock_cm(void)
{
	struct flock record = {.l_type = F_WRLCK, .l_start = CM_RECORD, .l_len = 1};

	while (fcntl(fabric_fd, F_SETLKW, &record) != 0)
		if (errno != EINTR)
			abort();
}

void
fabric_unlock_cm(void)
{
	set_record_lock(CM_RECORD, F_UNLCK);
}

struct port *
fabric_port(uint32_t qp_num)
{
	uint32_t index = qp_num - FABRIC_FIRST_QP_NUM;

	if (index >= FABRIC_QPS || !__atomic_load_n(&fabric->lock_made[index], __ATOMIC_ACQUIRE))
		return NULL;
	return &fabric->ports[index];
}

struct packet *
fabric_packet(uint32_t qp_num, uint32_t count)
{
	return &fabric->packets[qp_num - FABRIC_FIRST_QP_NUM][count % FABRIC_WINDOW];
}

static bool
is_taken(struct port *port, int result)
{
	return (result == EOWNERDEAD ? pthread_mutex_consistent(&port->lock) : result) == 0;
}

void
fabric_lock(struct port *port)
{
	is_taken(port, pthread_mutex_lock(&port->lock));
}

bool
fabric_try_lock(struct port *port)
{
	return is_taken(port, pthread_mutex_trylock(&port->lock));
}

void
fabric_unlock(struct port *port)
{
	pthread_mutex_unlock(&port->lock);
}

uint32_t
fabric_bell(void)
{
	return __atomic_load_n(&fabric->bells[getpid() % BELLS], __ATOMIC_SEQ_CST);
}

void
fabric_sleep(uint32_t bell, uint64_t ns)
{
	struct timespec span = {.tv_nsec = ns};

	syscall(SYS_futex, &fabric->bells[getpid() % BELLS], FUTEX_WAIT, bell, &span);
}

void
fabric_wake(pid_t owner)
{
	uint32_t *bell = &fabric->bells[owner % BELLS];

	__atomic_add_fetch(bell, 1, __ATOMIC_SEQ_CST);
	syscall(SYS_futex, bell, FUTEX_WAKE, INT_MAX);
}
