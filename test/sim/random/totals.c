/* SPDX-License-Identifier: BSD-3-Clause */
/* Sums of what happened over all seeds, from which one can see that the runs were not idle. */
#include <inttypes.h>

#include "sim/random/run.h"

#define MAX_TOTALS 256
#define SLOTS 1021
#define COLUMNS 100

struct total {
	const char *group, *name;
	uint64_t count;
};

static struct total totals[MAX_TOTALS];
static unsigned int total_count;

static struct total *
find(const char *group, const char *name)
{
	for (struct total *total = totals; total < totals + total_count; total++)
		if (strcmp(total->name, name) == 0 && strcmp(total->group, group) == 0)
			return total;
	assert_in_range(total_count, 0, MAX_TOTALS - 1);
	totals[total_count] = (struct total){group, name};
	return &totals[total_count++];
}

void
total_add(const char *group, const char *name, uint64_t count)
{
	static struct total *recent[SLOTS];
	struct total **slot = &recent[(uintptr_t)name % SLOTS];

	if (*slot == NULL || (*slot)->name != name || (*slot)->group != group)
		*slot = find(group, name);
	(*slot)->count += count;
}

uint64_t
total_of(const char *group, const char *name)
{
	return find(group, name)->count;
}

static int
compare(const void *first, const void *second)
{
	const struct total *a = first, *b = second;
	int order = strcmp(a->group, b->group);

	return order != 0 ? order : strcmp(a->name, b->name);
}

void
totals_print(void)
{
	struct total sorted[MAX_TOTALS];
	int column = 0;

	memcpy(sorted, totals, sizeof(sorted));
	qsort(sorted, total_count, sizeof(*sorted), compare);
	for (unsigned int i = 0; i < total_count; i++) {
		char item[COLUMNS];
		int length = snprintf(item, sizeof(item), " %s=%" PRIu64, sorted[i].name,
				      sorted[i].count);

		if (i == 0 || strcmp(sorted[i].group, sorted[i - 1].group) != 0)
			column = printf("%s%-8s", i > 0 ? "\n" : "", sorted[i].group);
		else if (column + length > COLUMNS)
			column = printf("\n%-8s", "");
		column += printf("%s", item);
	}
	printf("\n");
}
