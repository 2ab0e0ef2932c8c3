/* SPDX-License-Identifier: BSD-3-Clause */
/* All that tests know of the engine's private structures. Prefer the public API. */
#ifndef TEST_KIT_INTERNALS_H
#define TEST_KIT_INTERNALS_H

#include <stdbool.h>

#include <rdmsg.h>

#include "path/device.h"

struct rdmsg_dev *engine_device(const struct rdmsg *engine);

#endif
