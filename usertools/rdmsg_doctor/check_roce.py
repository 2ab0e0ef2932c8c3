# SPDX-License-Identifier: BSD-3-Clause
"""Checks what the roce driver needs: an address of its own, and a port that DPDK can take."""

import ipaddress
import re

from .exam import Advice, Exam
from .rdma import DEVICES, read_devices

# These share the NIC with DPDK, so it stays bound to them.
SHARING_DRIVERS = ("mlx5_core", "mlx4_core")
USERSPACE_DRIVERS = ("vfio-pci", "uio_pci_generic", "igb_uio")
EXAMPLE_IP = "198.18.0.1/24"


def check_address(exam: Exam) -> Advice:
    config = exam.config
    try:
        own = ipaddress.IPv4Interface(config.options["ip"])
    except ValueError:
        own = ipaddress.IPv4Interface(EXAMPLE_IP)
        text = f"roce needs an IPv4 address of its own, as in ip={EXAMPLE_IP}."
    else:
        if not exam.host.has_ipv4_address(str(own.ip)):
            exam.ok("gid", f"{own.ip} is the device's alone, with RoCE v2.")
            return Advice(config.spec, str(own.ip))
        text = f"The kernel has {own.ip} too: give roce one that no host of the subnet has."
    candidates = (each for network in (own.network, ipaddress.IPv4Interface(EXAMPLE_IP).network)
                  for each in (f"{address}/{network.prefixlen}" for address in network.hosts()))
    free = next((each for each in candidates
                 if not exam.host.has_ipv4_address(each.partition("/")[0])), EXAMPLE_IP)
    advice = Advice(config.spec_with(ip=free), free.partition("/")[0])
    exam.add("fail", "gid", text, exam.again(advice.dev))
    return advice


def check_vfio(exam: Exam, folder: str) -> None:
    group = f"/dev/vfio/{exam.host.link_name(f'{folder}/iommu_group')}"
    # VFIO pins all of EAL's memory.
    exam.pinned_bytes = exam.config.pages(2 << 20) * (2 << 20)
    if exam.host.exists(group) and not exam.host.may_use(group):
        exam.add("fail", "access", f"This user may not open {group}.",
                 f'{exam.as_root("chown")} "$(id -u)" {group}')


def check_pci_port(exam: Exam, address: str) -> None:
    folder = f"/sys/bus/pci/devices/{address}"
    driver = exam.host.link_name(f"{folder}/driver")
    exam.needs_hugepages, exam.node = True, exam.host.device_node(folder)
    if not exam.host.exists(folder):
        exam.add("fail", "device", f"There is no PCI device {address}: give port= one of those "
                 "that this lists.", "dpdk-devbind.py --status-dev net")
    elif driver in SHARING_DRIVERS + USERSPACE_DRIVERS:
        exam.ok("device", f"{address} is bound to {driver}, so DPDK can use it.")
    else:
        exam.add("fail", "device", f"{address} is bound to {driver or 'no driver'}, so DPDK cannot "
                 "use it. The fix takes it away from the kernel.",
                 f"{exam.as_root('modprobe', 'vfio-pci')} && "
                 + exam.as_root("dpdk-devbind.py", "--bind", "vfio-pci", address))
    if driver == "vfio-pci":
        check_vfio(exam, folder)


def check_native_roce(exam: Exam, address: str | None) -> None:
    """A ConnectX has GIDs only while its own RoCE is on. With no address, any may be the port."""
    for device in read_devices(exam.host):
        function = exam.host.link_name(f"{DEVICES}/{device.name}/device")
        if device.is_connectx() and address in (None, function) and any(
                port.gids for port in device.ports):
            devlink = f"{exam.as_root('devlink', 'dev')} "
            exam.add("fail" if address else "note", "device",
                     f"{function} has its own RoCE on, which takes all of UDP port 4791. "
                     f"{'So' if address else 'If the port is on that NIC,'} roce would answer "
                     f"ping and nothing else. Use verbs,dev={device.name} instead, or turn it off, "
                     "which resets the NIC and ends all RDMA on it.",
                     f"{devlink}param set pci/{function} name enable_roce value false cmode "
                     f"driverinit && {devlink}reload pci/{function}")


def check_roce(exam: Exam) -> Advice:
    port = exam.config.options["port"]
    pci = re.fullmatch(r"([0-9a-f]{4,8}:)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", port.lower())
    address = (pci[1] or "0000:") + pci[2] if pci else None
    if address:
        check_pci_port(exam, address)
    else:
        exam.ok("device", f"roce runs on DPDK's port {port}. To have a NIC checked, give its PCI "
                "address as port=.")
    check_native_roce(exam, address)
    return check_address(exam)
