/* SPDX-License-Identifier: BSD-3-Clause */
/* For region.c, which holds the table's devs_lock. */
#ifndef RDMSG_PATH_REGION_DEVICES_H
#define RDMSG_PATH_REGION_DEVICES_H

#include "path/region.h"

/* With all of the region's devices that work, or with none. It gives the region its name. */
int region_register_all(struct region *region);
/* Returns the first error. */
int region_deregister_all(struct region *region);

#endif
