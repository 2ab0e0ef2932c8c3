# SPDX-License-Identifier: BSD-3-Clause
"""A folder that looks like the /sys, /proc and /dev of a healthy host, for tests to break."""

import ipaddress
import shutil

NIC = "sys/bus/pci/devices/0000:3b:00.0"
DEVICE = "sys/class/infiniband/mlx5_0"
PORT = f"{DEVICE}/ports/1"
V1, V2 = "IB/RoCE v1", "RoCE v2"
ADDRESS = "::ffff:198.18.0.1"


class FakeHost:
    """Two nodes, and on node 1 a ConnectX, hugepages and isolated CPUs. The user is ordinary."""

    def __init__(self, root):
        self.root = root
        self.write({
            "proc/self/status": "Uid:\t1000\t1000\nCapEff:\t0\nCpus_allowed_list:\t6-7",
            "proc/meminfo": "MemAvailable: 8000000 kB",
            "proc/net/route": "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n"
                              "ens1\t000012C6\t00000000\t0001\t0\t0\t0\t00FFFFFF",
            "sys/devices/system/cpu/online": "0-7",
            "sys/devices/system/cpu/isolated": "6-7",
            "sys/devices/system/node/node0/cpulist": "0-3",
            "sys/devices/system/node/node1/cpulist": "4-7",
            "sys/class/net/ens1/flags": "0x1003",
            "sys/class/net/ens1/mtu": 9000,
            "sys/class/misc/rdma_cm/dev": "10:58",
            "dev/infiniband/rdma_cm": "",
            "etc/libibverbs.d/mlx5.driver": "driver mlx5",
            f"{NIC}/numa_node": 1,
            f"{NIC}/net/ens1/dev_port": 0,
        })
        self.bind("mlx5_core")
        self.add_device("mlx5_0", 0)
        self.set_memlock("unlimited", "unlimited")
        self.set_pages(0, 512)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(f"{text}\n")

    def remove(self, *names):
        for path in (self.root / name for name in names):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def link(self, name, target):
        (self.root / target).mkdir(parents=True, exist_ok=True)
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).unlink(missing_ok=True)
        (self.root / name).symlink_to(self.root / target)

    def bind(self, driver):
        self.link(f"{NIC}/driver", f"sys/bus/pci/drivers/{driver}")
        self.link(f"sys/bus/pci/drivers/{driver}/0000:3b:00.0", NIC)

    def add_device(self, name, number):
        folder = f"sys/class/infiniband/{name}"
        self.write({
            f"{folder}/node_type": "1: CA",
            f"sys/class/infiniband_verbs/uverbs{number}/ibdev": name,
            f"sys/class/infiniband_verbs/uverbs{number}/dev": f"231:{192 + number}",
            f"dev/infiniband/uverbs{number}": "",
        })
        self.link(f"{folder}/device", NIC)
        self.add_port(f"{folder}/ports/1")

    def add_port(self, port):
        self.write({f"{port}/link_layer": "Ethernet", f"{port}/gids/0": ""})
        self.set_state("4: ACTIVE", "5: LinkUp", port)
        self.set_gids([("fe80::1", V1), ("fe80::1", V2), (ADDRESS, V1), (ADDRESS, V2)], port)

    def set_state(self, state, physical, port=PORT):
        self.write({f"{port}/state": state, f"{port}/phys_state": physical})

    def set_gids(self, gids, port=PORT, interface="ens1"):
        self.remove(f"{port}/gids")
        for index, (address, kind) in enumerate(gids):
            self.write({f"{port}/gids/{index}": ipaddress.IPv6Address(address).exploded,
                        f"{port}/gid_attrs/types/{index}": kind,
                        f"{port}/gid_attrs/ndevs/{index}": interface})
        self.write({f"{port}/gids/{len(gids)}": ":".join(["0000"] * 8)})

    def set_memlock(self, soft, hard):
        self.write({"proc/self/limits": f"Max locked memory  {soft}  {hard}  bytes"})

    def set_pages(self, *counts):
        folders = [f"sys/devices/system/node/node{node}" for node in range(len(counts))]
        for folder, count in zip([*folders, "sys/kernel/mm"], [*counts, sum(counts)]):
            self.write({f"{folder}/hugepages/hugepages-2048kB/{name}_hugepages": count
                        for name in ("nr", "free")})

    def make_infiniband(self):
        self.write({f"{PORT}/link_layer": "InfiniBand", "sys/class/net/ens1/pkey": "0xffff"})
        self.set_pkeys(0xffff)

    def set_pkeys(self, *keys):
        self.write({f"{PORT}/pkeys/{index}": f"{key:#06x}"
                    for index, key in enumerate([*keys, 0, 0, 0][:4])})

    def set_addresses(self, *addresses):
        self.write({"proc/net/fib_trie": "".join(f"  |-- {address}\n     /32 host LOCAL\n"
                                                 for address in addresses)})

    def make_iwarp(self):
        """Its one GID is a MAC address, and names no interface."""
        self.bind("cxgb4")
        self.set_gids([("0007:4300:0001::", V1)], interface="")
        self.set_addresses("127.0.0.1", "198.18.0.1")
        self.write({f"{DEVICE}/node_type": "4: RNIC", "proc/812/comm": "iwpmd",
                    "sys/class/net/ens1/address": "00:07:43:00:00:01"})
