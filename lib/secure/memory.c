/* SPDX-License-Identifier: BSD-3-Clause */
/* Registers memory so that no packet can reach it: only a read or a write that came in TLS. */
#include "path/keys.h"
#include "secure/device.h"

struct secure_mr {
	struct rdmsg_mr base;
	struct rdmsg_mr *inner;
	bool is_export;
};

static int
mr_register(struct rdmsg_dev *dev, void *addr, size_t length, unsigned int access,
	    struct rdmsg_mr **result)
{
	struct secure_dev *own = secure_dev_of(dev);
	struct secure_mr *mr = malloc(sizeof(*mr));
	int rc;

	if (mr == NULL)
		return cm_fail_tls_memory();
	mr->is_export = access & (RDMSG_ACCESS_REMOTE_READ | RDMSG_ACCESS_REMOTE_WRITE);
	/* Reads go in the stream, and on iWARP this would let anybody on the path write. */
	access &= ~RDMSG_ACCESS_READ_TARGET;
	rc = mr->is_export
		     ? rdmsg_keys_register(&own->exports, addr, length, access, &mr->inner)
		     : own->wrap.inner_ops->mr_register(dev, addr, length, access, &mr->inner);
	if (rc < 0) {
		free(mr);
		return rc;
	}
	mr->base = *mr->inner;
	*result = &mr->base;
	return 0;
}

static int
mr_deregister(struct rdmsg_dev *dev, struct rdmsg_mr *base)
{
	struct secure_mr mr = *(struct secure_mr *)base;
	struct secure_dev *own = secure_dev_of(dev);

	free(base);
	return mr.is_export ? rdmsg_keys_deregister(&own->exports, mr.inner)
			    : own->wrap.inner_ops->mr_deregister(dev, mr.inner);
}

static void
mr_rename(struct rdmsg_dev *dev, struct rdmsg_mr *base, const struct rdmsg_mr *name)
{
	struct secure_mr *mr = (struct secure_mr *)base;

	rdmsg_keys_rename(&secure_dev_of(dev)->exports, mr->inner, name);
	mr->base = *mr->inner;
}

void
secure_set_memory_ops(struct rdmsg_dev_ops *ops)
{
	ops->mr_register = mr_register;
	ops->mr_deregister = mr_deregister;
	ops->mr_rename = mr_rename;
}
