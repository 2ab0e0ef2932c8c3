/* SPDX-License-Identifier: BSD-3-Clause */
/* The settings that the cases of the founding faults start from. */
#include "sim/founding.h"

struct scene
scene_open(const char *keys)
{
	struct scene scene = {.node = add_node(.spec = keys)};

	scene.dev = scene.node->engine->dev;
	scene.address = listen_on(scene.node);
	scene.victim = connect_to(add_node(.spec = NULL), scene.address);
	scene.bystander = connect_to(add_node(.spec = NULL), scene.address);
	exchange(scene.victim);
	exchange(scene.bystander);
	run_for_ms(200);
	return scene;
}

void
set_faults(const struct test_node *node, const char *options)
{
	if (fault_set(node->engine->dev, options) != 0)
		fail_msg("%s", rdmsg_last_error());
}
