/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds a port by its name, and reads its device arguments. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_devargs.h>

#include "common/port_find.h"
#include "util/error.h"
#include "util/ports.h"

void
app_port_label(uint16_t id, char *label, size_t size)
{
	char name[RTE_ETH_NAME_MAX_LEN] = "";

	rte_eth_dev_get_name_by_port(id, name);
	snprintf(label, size, "%u (%s)", id, name);
}

static bool
lacks_raw_sockets(const struct app_args *args)
{
	for (int i = 0; i < args->eal_count; i++) {
		int fd;

		if (strstr(args->eal_options[i], "net_af_") == NULL)
			continue;
		fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
		if (fd < 0)
			return errno == EPERM;
		close(fd);
	}
	return false;
}

static int
fail_no_port(const struct app_args *args, const char *name)
{
	char known[256] = "", label[96];
	uint16_t id;

	if (lacks_raw_sockets(args))
		return rdmsg_fail(EPERM,
				  "This user may not open an AF_PACKET or AF_XDP port: run as "
				  "root, or for AF_PACKET with CAP_NET_RAW.");
	RTE_ETH_FOREACH_DEV(id)
	{
		app_port_label(id, label, sizeof(label));
		rdmsg_list_append(known, sizeof(known), label);
	}
	if (known[0] != '\0')
		return rdmsg_fail(ENODEV, "There is no port '%s': use one of %s.", name, known);
	return rdmsg_fail(ENODEV,
			  "There is no Ethernet port: mend what EAL names above, bind a NIC with "
			  "dpdk-devbind.py, or add one, as in --vdev net_af_packet0,iface=NAME.");
}

static bool
find_port(const char *name, uint16_t *id)
{
	static const struct rdmsg_option number = {"port", RDMSG_OPTION_NUMBER, 0, "0",
						   0,	   UINT16_MAX};
	uint64_t value;

	if (rdmsg_port_find_by_name(name, id))
		return true;
	if (rdmsg_option_parse(&number, name, &value) < 0)
		return false;
	*id = value;
	return rte_eth_dev_is_valid_port(*id);
}

int
app_port_find(const struct app_args *args, const char *name, uint16_t *id)
{
	return find_port(name, id) ? 0 : fail_no_port(args, name);
}

bool
app_port_argument(uint16_t id, const char *key, unsigned int index, char *value, size_t size)
{
	const struct rte_devargs *devargs;
	struct rte_eth_dev_info info;
	size_t key_length = strlen(key);

	if (rte_eth_dev_info_get(id, &info) != 0)
		return false;
	devargs = rte_dev_devargs(info.device);
	for (const char *at = devargs != NULL ? devargs->args : NULL; at != NULL;
	     at = strchr(at, ',')) {
		at += *at == ',';
		if (strncmp(at, key, key_length) == 0 && at[key_length] == '=' && index-- == 0) {
			at += key_length + 1;
			snprintf(value, size, "%.*s", (int)strcspn(at, ","), at);
			return true;
		}
	}
	return false;
}

bool
app_port_has_argument(uint16_t id, const char *key, const char *wanted)
{
	char value[16];

	return app_port_argument(id, key, 0, value, sizeof(value)) && strcmp(value, wanted) == 0;
}

/* A bond takes its members only when it is configured, so this goes by its arguments. */
bool
app_port_member(uint16_t bond, unsigned int index, uint16_t *member)
{
	char name[RTE_ETH_NAME_MAX_LEN];

	return (app_port_argument(bond, "slave", index, name, sizeof(name)) ||
		app_port_argument(bond, "member", index, name, sizeof(name))) &&
	       find_port(name, member);
}

bool
app_port_is_in_a_bond(uint16_t id)
{
	uint16_t bond, member;

	RTE_ETH_FOREACH_DEV(bond)
	{
		for (unsigned int i = 0; app_port_member(bond, i, &member); i++)
			if (member == id)
				return true;
	}
	return false;
}
