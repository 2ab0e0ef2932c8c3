/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An area is one file, so a peer can map all of it or nothing, and only with the access that its
 * seals allow. A mapping cannot be taken from a peer. So a revoke takes the owner's memory from the
 * file instead, and leaves the peer with pages that nobody else uses.
 */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "area.h"
#include "memory.h"

#define REMOTE_ACCESS (RDMSG_ACCESS_REMOTE_READ | RDMSG_ACCESS_REMOTE_WRITE)

/* A key whose holders may map its area. */
struct shm_export {
	LIST_ENTRY(shm_export) entry;
	const struct rdmsg_mr *mr;
	struct shm_area *area;
	bool granted;
};

struct shm_area {
	LIST_ENTRY(shm_area) entry;
	LIST_HEAD(, shm_export) exports;
	uint8_t *addr;
	size_t length;
	unsigned int access;
	int fd; /* -1 once it has been withdrawn */
	int error; /* of leaving the file */
};

/* What a link's peer has been given, by the index of its mapping. */
struct shm_grants {
	LIST_ENTRY(shm_grants) entry;
	uint64_t *withdrawn;
	const struct shm_area *areas[SHM_MAX_MAPPINGS];
};

int
shm_area_open(struct rdmsg_dev *base, size_t length, unsigned int access, void **addr)
{
	struct shm_dev *dev = shm_dev_of(base);
	struct shm_area *area = calloc(1, sizeof(*area));
	int fd;

	if (area == NULL)
		return shm_fail_system(ENOMEM, "allocate memory for peers");
	fd = shm_memory_create("rdmsg-area", length, access & RDMSG_ACCESS_REMOTE_WRITE, addr);
	/* Peers map no file that has holes. This also shows that a revoke can work. */
	if (fd >= 0 && madvise(*addr, length, MADV_POPULATE_WRITE) < 0) {
		int error = errno;

		munmap(*addr, length);
		close(fd);
		fd = rdmsg_fail(error == EINVAL ? ENOTSUP : ENOMEM,
				"Cannot allocate %zu bytes for peers: it takes that much memory, "
				"and Linux 5.14. Use rdmsg_mem_register() otherwise.",
				length);
	}
	if (fd < 0) {
		free(area);
		return fd;
	}
	*area = (struct shm_area){.addr = *addr, .length = length, .access = access, .fd = fd};
	pthread_mutex_lock(&dev->area_lock);
	LIST_INSERT_HEAD(&dev->areas, area, entry);
	pthread_mutex_unlock(&dev->area_lock);
	return 0;
}

/* This and the next two are under the lock. */
static struct shm_area *
find_area(const struct shm_dev *dev, const uint8_t *addr)
{
	struct shm_area *area;

	LIST_FOREACH(area, &dev->areas, entry)
		if (area->addr == addr)
			break;
	return area;
}

static struct shm_export *
find_export(const struct shm_dev *dev, uint32_t rkey, uint64_t addr)
{
	struct shm_export *export;
	struct shm_area *area;

	LIST_FOREACH(area, &dev->areas, entry)
		LIST_FOREACH(export, &area->exports, entry)
			if (export->mr->rkey == rkey &&
			    addr - export->mr->remote_addr < area->length)
				return export;
	return NULL;
}

/*
 * Returns the descriptor. A peer looks at its bit after each copy, so whatever it takes for done
 * was done before this. Pairs with the fence in shm_direct_transfer().
 */
static int
withdraw(struct shm_dev *dev, struct shm_area *area)
{
	struct shm_grants *grants;
	int fd = area->fd;

	LIST_FOREACH(grants, &dev->grants, entry) {
		for (unsigned int i = 0; i < SHM_MAX_MAPPINGS; i++) {
			if (grants->areas[i] != area)
				continue;
			grants->areas[i] = NULL;
			__atomic_fetch_or(grants->withdrawn, RTE_BIT64(i), __ATOMIC_SEQ_CST);
		}
	}
	area->fd = -1;
	return fd;
}

void
shm_area_close(struct rdmsg_dev *base, void *addr)
{
	struct shm_dev *dev = shm_dev_of(base);
	struct shm_area *area;

	pthread_mutex_lock(&dev->area_lock);
	area = find_area(dev, addr);
	LIST_REMOVE(area, entry);
	if (area->fd >= 0)
		close(withdraw(dev, area));
	pthread_mutex_unlock(&dev->area_lock);
	for (struct shm_export *export = LIST_FIRST(&area->exports), *next; export != NULL;
	     export = next) {
		next = LIST_NEXT(export, entry);
		free(export);
	}
	free(area);
}

/* Returns why a peer could not be let map this, or NULL. */
static const char *
obstacle(const struct shm_area *area, size_t length, unsigned int access)
{
	if (area == NULL || area->length != length)
		return "is for only a part of it";
	if (area->access != (access & REMOTE_ACCESS))
		return "has other access than it was allocated with";
	return area->fd < 0 ? "comes after a revoke" : NULL;
}

int
shm_mr_register(struct rdmsg_dev *base, void *addr, size_t length, unsigned int access,
		struct rdmsg_mr **mr)
{
	struct shm_dev *dev = shm_dev_of(base);
	struct shm_export *export;
	struct shm_area *area;
	const char *why_not;
	bool tell;
	int rc;

	if (!(access & RDMSG_ACCESS_MAP))
		return rdmsg_keys_register(base, addr, length, access, mr);
	export = malloc(sizeof(*export));
	if (export == NULL)
		return shm_fail_system(ENOMEM, "export memory");
	pthread_mutex_lock(&dev->area_lock);
	area = find_area(dev, addr);
	why_not = obstacle(area, length, access);
	rc = rdmsg_keys_register(base, addr, length,
				 why_not == NULL ? access : access & ~RDMSG_ACCESS_MAP, mr);
	if (rc == 0 && why_not == NULL) {
		*export = (struct shm_export){.mr = *mr, .area = area};
		LIST_INSERT_HEAD(&area->exports, export, entry);
	} else {
		free(export);
	}
	tell = why_not != NULL && !dev->told_of_slow_key;
	dev->told_of_slow_key |= tell;
	pthread_mutex_unlock(&dev->area_lock);
	if (tell)
		SHM_LOG(NOTICE,
			"A key to memory from rdmsg_mem_alloc() %s, so this end's polls must copy "
			"its data: allocate anew for it.",
			why_not);
	return rc;
}

/*
 * The new mapping replaces the old in one step, and each page is copied by its first write. So
 * nothing is lost that the owner's other threads write meanwhile.
 */
static int
leave_file(const struct shm_area *area, int fd)
{
	bool left = mmap(area->addr, area->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
			 fd, 0) != MAP_FAILED &&
		    madvise(area->addr, area->length, MADV_POPULATE_WRITE) == 0;
	int error = left ? 0 : errno;

	close(fd);
	return error;
}

/* Returns an errno. A revoke that comes during another's copy waits for that. */
static int
revoke_mappings(struct shm_dev *dev, const struct rdmsg_mr *mr)
{
	struct shm_area *mapped = NULL;
	struct shm_export *export;
	int fd = -1, error = 0;

	pthread_mutex_lock(&dev->revoke_lock);
	pthread_mutex_lock(&dev->area_lock);
	export = find_export(dev, mr->rkey, mr->remote_addr);
	if (export != NULL) {
		LIST_REMOVE(export, entry);
		mapped = export->granted ? export->area : NULL;
		free(export);
	}
	if (mapped != NULL)
		fd = withdraw(dev, mapped);
	pthread_mutex_unlock(&dev->area_lock);
	if (fd >= 0)
		mapped->error = leave_file(mapped, fd);
	if (mapped != NULL)
		error = mapped->error;
	pthread_mutex_unlock(&dev->revoke_lock);
	return error;
}

int
shm_mr_deregister(struct rdmsg_dev *base, struct rdmsg_mr *mr)
{
	struct shm_dev *dev = shm_dev_of(base);
	int error = mr->remote_addr & RDMSG_KEYS_MAPPABLE ? revoke_mappings(dev, mr) : 0;

	rdmsg_keys_deregister(base, mr);
	if (error != 0)
		return rdmsg_fail(error,
				  "Peers may still reach the memory, as there was none to move it "
				  "to (%s): stop using it, and deregister it.",
				  strerror(error));
	return 0;
}

/* Under the lock. */
static bool
note_grant(struct shm_link *link, uint32_t index, struct shm_export *export)
{
	if (link->grants == NULL) {
		link->grants = calloc(1, sizeof(*link->grants));
		if (link->grants == NULL)
			return false;
		link->grants->withdrawn =
			&shm_link_ring(link, shm_link_peer_side(link), SHM_MESSAGES)->withdrawn;
		LIST_INSERT_HEAD(&shm_dev_of(link->base.dev)->grants, link->grants, entry);
	}
	link->grants->areas[index] = export->area;
	__atomic_fetch_and(link->grants->withdrawn, ~RTE_BIT64(index), __ATOMIC_SEQ_CST);
	export->granted = true;
	return true;
}

/* A key that is refused here is tried in the ring, which is where a bad one ends the connection. */
bool
shm_area_answer(struct shm_link *link, struct shm_grant grant)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);
	struct shm_export *export = NULL;
	bool sent = false;

	if (grant.index >= SHM_MAX_MAPPINGS)
		return false;
	pthread_mutex_lock(&dev->area_lock);
	/* Only a path that has joined will say when it has closed. */
	if (link->state != SHM_LINK_ENDED && __atomic_load_n(&link->attached, __ATOMIC_ACQUIRE))
		export = find_export(dev, grant.rkey, grant.addr);
	if (export != NULL && export->area->fd >= 0 && note_grant(link, grant.index, export)) {
		grant.addr = export->mr->remote_addr;
		grant.length = export->area->length;
		sent = shm_link_send_grant(link, SHM_MESSAGE_GRANT, &grant, export->area->fd);
	}
	pthread_mutex_unlock(&dev->area_lock);
	return sent || shm_link_send_grant(link, SHM_MESSAGE_GRANT, &grant, -1);
}

void
shm_area_end_grants(struct shm_link *link)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);

	if (link->grants == NULL)
		return;
	pthread_mutex_lock(&dev->area_lock);
	LIST_REMOVE(link->grants, entry);
	pthread_mutex_unlock(&dev->area_lock);
	free(link->grants);
}
