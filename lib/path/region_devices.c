/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps each region registered with each of its devices, as those come and go.
 *
 * A NIC chooses its own rkeys. An export is named by those of one NIC, and software devices take
 * that name. A peer asks for what any other NIC calls it.
 */
#include <errno.h>

#include "path/log.h"
#include "path/region_devices.h"

static int
register_with(struct region *region, unsigned int index, bool is_named)
{
	struct rdmsg_dev *dev = region->table->devs[index];
	unsigned int access = region->access;
	struct rdmsg_mr *mr;
	int rc;

	/* Only the first device has areas, and only for what is exported. */
	if (index > 0 || region->kind != REGION_EXPORT)
		access &= ~RDMSG_ACCESS_MAP;
	/* A pool's buffer takes one message, and is not posted again before its completion. */
	if (region->kind == REGION_ENGINE)
		access |= RDMSG_ACCESS_RELAXED;
	if (region->kind == REGION_APP && (access & RDMSG_ACCESS_LOCAL_WRITE))
		access |= RDMSG_ACCESS_READ_TARGET;
	rc = dev->ops->mr_register(dev, (void *)(uintptr_t)region->start, region->length, access,
				   &mr);
	if (rc < 0)
		return rc;
	if (!is_named)
		region->name = *mr;
	else if (region->kind == REGION_EXPORT && dev->ops->mr_rename != NULL)
		dev->ops->mr_rename(dev, mr, &region->name);
	region->mrs[index] = mr;
	__atomic_store_n(&region->lkeys[index], mr->lkey, __ATOMIC_RELEASE);
	return 0;
}

static int
deregister_from(struct region *region, unsigned int index)
{
	struct rdmsg_dev *dev = region->table->devs[index];
	struct rdmsg_mr *mr = region->mrs[index];

	region->mrs[index] = NULL;
	return mr != NULL ? dev->ops->mr_deregister(dev, mr) : 0;
}

int
region_deregister_all(struct region *region)
{
	int first_error = 0;

	for (uint32_t left = region->table->all; left != 0; left &= left - 1) {
		int rc = deregister_from(region, rte_bsf32(left));

		first_error = first_error < 0 ? first_error : rc;
	}
	return first_error;
}

void
region_table_settle(struct region_table *table)
{
	pthread_rwlock_rdlock(&table->devs_lock);
	for (uint32_t left = table->all; left != 0; left &= left - 1) {
		struct rdmsg_dev *dev = table->devs[rte_bsf32(left)];

		if (dev != NULL && dev->ops->mr_settle != NULL)
			dev->ops->mr_settle(dev);
	}
	pthread_rwlock_unlock(&table->devs_lock);
}

/* A device that was removed fails its calls before its event is read. */
static bool
give_up_device(struct region_table *table, unsigned int index, int error)
{
	uint32_t bit = RTE_BIT32(index), dead = __atomic_load_n(&table->dead, __ATOMIC_RELAXED);
	bool is_expendable = __atomic_load_n(&table->expendable, __ATOMIC_RELAXED) & bit;

	if ((dead | bit) == table->all ||
	    !(error == EIO || error == ENODEV || (error == ENOMEM && is_expendable)))
		return false;
	if (!(__atomic_fetch_or(&table->dead, bit, __ATOMIC_RELAXED) & bit))
		MSG_LOG(WARNING, "Going on without %s. %s", table->devs[index]->name,
			rdmsg_error_text());
	return true;
}

int
region_register_all(struct region *region)
{
	struct region_table *table = region->table;
	uint32_t left = region->devices;
	bool is_named = false;

	/* An only device answers for itself. */
	if (!rte_is_power_of_2(table->all))
		left &= ~__atomic_load_n(&table->dead, __ATOMIC_RELAXED);
	if (left == 0 && region->devices == table->all)
		return rdmsg_fail(EIO, "Every device of the engine has failed: see the log, and "
				       "open the engine again.");
	while (left != 0) {
		bool namer_is_left = table->namer >= 0 && (left & RTE_BIT32(table->namer));
		unsigned int index = namer_is_left ? (unsigned int)table->namer : rte_bsf32(left);
		int rc = register_with(region, index, is_named);

		if (rc < 0 && !give_up_device(table, index, -rc)) {
			char sentence[RDMSG_ERROR_SIZE];

			snprintf(sentence, sizeof(sentence), "%s", rdmsg_error_text());
			region_deregister_all(region);
			return rdmsg_fail(-rc, "%s", sentence);
		}
		is_named |= rc == 0;
		left &= ~RTE_BIT32(index);
	}
	return 0;
}

/* Nothing is being added or removed meanwhile, though a slot may be taken. */
#define FOR_EACH_SLOT(slot, table) \
	for (struct region * (slot) = (table)->slots; \
	     (slot) < (table)->slots + __atomic_load_n(&(table)->slots_used, __ATOMIC_RELAXED); \
	     (slot)++)

int
region_table_add_device(struct region_table *table, unsigned int index, struct rdmsg_dev *dev)
{
	uint32_t bit = RTE_BIT32(index);
	struct region *export;
	int rc = 0;

	pthread_rwlock_wrlock(&table->devs_lock);
	table->devs[index] = dev;
	if (!(table->all & bit)) {
		table->all |= bit;
		table->keyed |= dev->caps.needs_lkey ? bit : 0;
		if (table->namer < 0 && dev->keys == NULL)
			table->namer = (int)index;
	}
	FOR_EACH_SLOT(slot, table) {
		if (rc == 0 && (slot->devices & bit))
			rc = register_with(slot, index, true);
		LIST_FOREACH(export, &slot->exports, in_parent)
			rc = rc == 0 ? register_with(export, index, true) : rc;
	}
	if (rc == 0)
		__atomic_fetch_and(&table->dead, ~bit, __ATOMIC_RELAXED);
	pthread_rwlock_unlock(&table->devs_lock);
	return rc;
}

bool
region_table_remove_device(struct region_table *table, unsigned int index)
{
	struct region *export;
	bool has_area = false;

	pthread_rwlock_wrlock(&table->devs_lock);
	FOR_EACH_SLOT(slot, table)
		has_area |= index == 0 && slot->devices != 0 && (slot->access & RDMSG_ACCESS_MAP);
	if (!has_area) {
		/* What a dead device keeps, closing it frees. */
		FOR_EACH_SLOT(slot, table) {
			LIST_FOREACH(export, &slot->exports, in_parent)
				deregister_from(export, index);
			deregister_from(slot, index);
		}
		table->devs[index] = NULL;
	}
	pthread_rwlock_unlock(&table->devs_lock);
	return !has_area;
}
