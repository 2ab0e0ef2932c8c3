/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded, it makes port 0 a virtual function, which QEMU lacks. Once there is a file "reset",
 * the port asks for a reset. That stops it and takes its address away, and removes the file.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <rte_ethdev.h>

#define NAP_US 100000

static void *
ask(void *arg __rte_unused)
{
	int (*raise_event)(void *, enum rte_eth_event_type, void *) =
		dlsym(RTLD_DEFAULT, "rte_eth_dev_callback_process");

	while (access("reset", F_OK) != 0)
		usleep(NAP_US);
	raise_event(dlsym(RTLD_DEFAULT, "rte_eth_devices"), RTE_ETH_EVENT_INTR_RESET, NULL);
	return NULL;
}

RTE_INIT(start_asking)
{
	pthread_t thread;

	pthread_create(&thread, NULL, ask, NULL);
}

__attribute__((visibility("default"))) int
rte_eth_dev_reset(uint16_t port_id)
{
	struct rte_ether_addr other = {{RTE_ETHER_LOCAL_ADMIN_ADDR, 0, 0, 0, 0, 1}};
	int rc = rte_eth_dev_stop(port_id);

	if (rc == 0)
		rc = rte_eth_dev_default_mac_addr_set(port_id, &other);
	return rc == 0 ? unlink("reset") : rc;
}
