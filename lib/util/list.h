/* SPDX-License-Identifier: BSD-3-Clause */
/* A circular list whose members know whether they are on it, so adding and removing are idempotent.
 */
#ifndef RDMSG_UTIL_LIST_H
#define RDMSG_UTIL_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct list {
	struct list *next; /* NULL in a member that is on no list */
	struct list *prev;
};

#define LIST_MEMBER(link, type, field) ((type *)(void *)((char *)(link)-offsetof(type, field)))
#define LIST_FRONT(list, type, field) LIST_MEMBER((list)->next, type, field)

/* Visits members whose link is called `node`. The present one may be removed. */
#define LIST_EACH(member, head) \
	for (struct list *at_ = (head)->next, *next_ = at_->next; \
	     at_ != (head) && ((member) = LIST_MEMBER(at_, __typeof__(*(member)), node), true); \
	     at_ = next_, next_ = at_->next)

static inline void
list_init(struct list *list)
{
	list->next = list->prev = list;
}

static inline bool
list_is_empty(const struct list *list)
{
	return list->next == list;
}

static inline bool
list_is_linked(const struct list *link)
{
	return link->next != NULL;
}

static inline void
list_append(struct list *list, struct list *link)
{
	if (list_is_linked(link))
		return;
	link->next = list;
	link->prev = list->prev;
	list->prev->next = link;
	list->prev = link;
}

static inline void
list_remove(struct list *link)
{
	if (!list_is_linked(link))
		return;
	link->prev->next = link->next;
	link->next->prev = link->prev;
	link->next = NULL;
}

/* Moves every member of `from` to the end of `to`. */
static inline void
list_splice(struct list *to, struct list *from)
{
	if (list_is_empty(from))
		return;
	from->next->prev = to->prev;
	to->prev->next = from->next;
	from->prev->next = to;
	to->prev = from->prev;
	list_init(from);
}

#endif
