/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns a list, a mask or "all" into the ports to bridge. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include <rte_ethdev.h>

#include "common/dev_port.h"
#include "common/port_find.h"
#include "common/process.h"
#include "fwd/ports.h"

static int
add_named(struct bridge *bridge, const char *name, int dev_port)
{
	uint16_t id;
	int rc = app_port_find(bridge->args, name, &id);

	if (rc < 0)
		return rc;
	if (id == dev_port)
		return app_fail_usage("Port %u carries --dev, so it cannot be bridged too: leave "
				      "it out of the ports.",
				      id);
	if (app_port_is_in_a_bond(id))
		return app_fail_usage("Port %u is a member of a bond: name the bond in its place.",
				      id);
	for (unsigned int i = 0; i < bridge->port_count; i++)
		if (bridge->ports[i].id == id)
			return app_fail_usage("Port %u is in --ports twice: name it once.", id);
	bridge->ports[bridge->port_count++].id = id;
	return 0;
}

static int
add_numbered(struct bridge *bridge, unsigned long id, int dev_port)
{
	char name[24];

	snprintf(name, sizeof(name), "%lu", id);
	return add_named(bridge, name, dev_port);
}

static bool
parse_range(char *text, unsigned long *first, unsigned long *last)
{
	if (!isdigit((unsigned char)*text))
		return false;
	*first = strtoul(text, &text, 10);
	text += strspn(text, " ");
	if (*text != '-')
		return false;
	text += 1 + strspn(text + 1, " ");
	if (!isdigit((unsigned char)*text))
		return false;
	*last = strtoul(text, &text, 10);
	return *text == '\0';
}

static int
add_item(struct bridge *bridge, char *item, int dev_port)
{
	unsigned long first, last;
	int rc = 0;

	if (!parse_range(item, &first, &last))
		return add_named(bridge, item, dev_port);
	if (first > last)
		return app_fail_usage("The range %s in --ports runs backwards: write %lu-%lu, or "
				      "list the ports in their order.",
				      item, last, first);
	for (; rc == 0 && first <= last; first++)
		rc = add_numbered(bridge, first, dev_port);
	return rc;
}

static int
add_list(struct bridge *bridge, int dev_port)
{
	char list[RDMSG_OPTION_TEXT_SIZE], *rest = list;
	int rc = 0;

	memcpy(list, bridge->settings->ports, sizeof(list));
	while (rc == 0 && rest != NULL)
		rc = add_item(bridge, rdmsg_trim(strsep(&rest, ",")), dev_port);
	return rc;
}

/* Hexadecimal with or without 0x, as in DPDK's own programs. */
static int
add_mask(struct bridge *bridge, int dev_port)
{
	const char *text = bridge->settings->portmask;
	uint64_t mask;
	char *end;
	int rc = 0;

	errno = 0;
	mask = strtoull(text, &end, 16);
	if (!isxdigit((unsigned char)*text) || *end != '\0' || errno != 0 || mask == 0)
		return app_fail_usage("'%s' is no port mask: give a hexadecimal one with a bit for "
				      "each port, such as 0x3.",
				      text);
	for (; rc == 0 && mask != 0; mask &= mask - 1)
		rc = add_numbered(bridge, rte_bsf64(mask), dev_port);
	return rc;
}

static int
add_all(struct bridge *bridge, int dev_port)
{
	uint16_t id;

	RTE_ETH_FOREACH_DEV(id)
	{
		if (id != dev_port && !app_port_is_in_a_bond(id))
			bridge->ports[bridge->port_count++].id = id;
	}
	if (bridge->port_count == 0)
		return rdmsg_fail(ENODEV,
				  "The only port carries --dev, so there is none to bridge: "
				  "add one with -a or --vdev.");
	return 0;
}

int
ports_choose(struct bridge *bridge)
{
	bool has_list = strcasecmp(bridge->settings->ports, "all") != 0;
	bool has_mask = bridge->settings->portmask[0] != '\0';
	int dev_port = -1;
	uint16_t id;
	/* Without that driver, this only explains why there is no port at all. */
	int rc = app_dev_port_find(bridge->args, &id);

	if (bridge->args->uses_port || rte_eth_dev_count_avail() == 0) {
		if (rc < 0)
			return rc;
		dev_port = id;
	}
	if (has_list && has_mask)
		return app_fail_usage("--ports and -p both choose the ports: give only one.");
	if (has_mask)
		return add_mask(bridge, dev_port);
	return has_list ? add_list(bridge, dev_port) : add_all(bridge, dev_port);
}
