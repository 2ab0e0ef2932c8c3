/* SPDX-License-Identifier: BSD-3-Clause */
/* The one file of the tests that includes the engine's private headers. */
#include "kit/internals.h"
#include "msg/engine.h"

struct rdmsg_dev *
engine_device(const struct rdmsg *engine)
{
	return engine->dev;
}
