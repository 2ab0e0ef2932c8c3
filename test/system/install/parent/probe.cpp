/* SPDX-License-Identifier: BSD-3-Clause */
/* Uses every public header from C++, and prints the drivers and the nodes that were linked in. */
#define ALLOW_EXPERIMENTAL_API /* rte_graph */

#include <cstring>
#include <iostream>

#include <rte_graph.h>

#include <rdmsg.h>
#include <rdmsg_node.h>
#include <rdmsg_pkt.h>
#include <rdmsg_rpc.h>

int
main()
{
	const char *summary;

	for (unsigned int i = 0; const char *name = rdmsg_driver_describe(i, &summary); i++)
		std::cout << name << '\n';
	for (rte_node_t id = 0; id < rte_node_max_count(); id++)
		if (std::strncmp(rte_node_id_to_name(id), "rdmsg", 5) == 0)
			std::cout << rte_node_id_to_name(id) << '\n';

	/* The node library's sentence has to reach the one copy of the main library. */
	if (rdmsg_node_detach("absent") == 0 || !std::strstr(rdmsg_last_error(), "absent"))
		return 1;
	return rdmsg_pkt_options_check("slow=drop") != 0;
}
