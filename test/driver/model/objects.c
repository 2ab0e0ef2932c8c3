/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of handles, and the order in which objects may go. */
#include "model.h"

#define MAX_OBJECTS (1 << 18)

static struct object *objects[MAX_OBJECTS];
static uint32_t lowest_free, ever_used;

void *
object_create(struct context *context, enum kind kind, size_t size)
{
	struct object *object = zeroed(size);

	while (lowest_free < MAX_OBJECTS && objects[lowest_free] != NULL)
		lowest_free++;
	if (lowest_free == MAX_OBJECTS)
		violation("%d objects are alive: something leaks them.", MAX_OBJECTS);
	*object = (struct object){.kind = kind, .handle = lowest_free, .context = context};
	objects[lowest_free] = object;
	ever_used = MAX(ever_used, lowest_free + 1);
	return object;
}

void *
object_find(const struct context *context, enum kind kind, uint32_t handle)
{
	struct object *object = handle < MAX_OBJECTS ? objects[handle] : NULL;

	return object != NULL && object->context == context && object->kind == kind ? object : NULL;
}

int
object_destroy(struct object *object)
{
	if (object->users > 0)
		return EBUSY;
	object_will_go(object);
	switch (object->kind) {
	case KIND_PD:
	case KIND_UAR:
		break;
	case KIND_AH:
		((struct ah *)object)->pd->users--;
		break;
	case KIND_MR:
		mr_release((struct mr *)object);
		break;
	case KIND_CQ:
		cq_release((struct cq *)object);
		break;
	case KIND_SRQ:
		((struct srq *)object)->pd->users--;
		break;
	case KIND_QP:
		qp_release((struct qp *)object);
		break;
	}
	channel_purge(object->context->async, object);
	objects[object->handle] = NULL;
	lowest_free = MIN(lowest_free, object->handle);
	free(object);
	return 0;
}

/* Each kind uses only kinds that are declared before it. */
void
objects_destroy_all(const struct context *context)
{
	for (int kind = KIND_QP; kind >= KIND_PD; kind--) {
		for (uint32_t handle = 0; handle < ever_used; handle++) {
			struct object *object = object_find(context, kind, handle);

			if (object != NULL)
				object_destroy(object);
		}
	}
}

void
objects_forget(void)
{
	for (uint32_t handle = 0; handle < ever_used; handle++) {
		free(objects[handle]);
		objects[handle] = NULL;
	}
	lowest_free = ever_used = 0;
	keys_forget();
}
