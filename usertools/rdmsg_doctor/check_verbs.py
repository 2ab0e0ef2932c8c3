# SPDX-License-Identifier: BSD-3-Clause
"""Checks the devices that verbs or mlx5 would open, and recommends the best that the host has."""

import os

from .check_iwarp import check_iwarp
from .check_options import check_options, refusals, refused_by_iwarp
from .check_path import active_mtu, check_path, check_state, has_ip_over_infiniband
from .exam import Advice, Exam
from .host import Host
from .rdma import DEVICES, Device, Port, read_devices

RDMA_CM = "/dev/infiniband/rdma_cm"
# A NIC's Ethernet driver, and the module that makes an RDMA device of it.
RDMA_MODULES = {"mlx5_core": "mlx5_ib", "mlx4_core": "mlx4_ib", "bnxt_en": "bnxt_re",
                "qede": "qedr", "ice": "irdma", "cxgb4": "iw_cxgb4"}
# libmlx5 then expects signed WQEs, which the mlx5 driver does not write.
SIGNING = ("MLX5_QP_SIGNATURE", "MLX5_SRQ_SIGNATURE")


def signing_variable() -> str | None:
    return next((name for name in SIGNING if name in os.environ), None)


def unloaded_module(host: Host) -> str | None:
    for driver, module in RDMA_MODULES.items():
        bound = any(":" in name for name in host.names(f"/sys/bus/pci/drivers/{driver}"))
        if bound and not host.exists(f"/sys/module/{module}"):
            return module
    return None


def default_driver(host: Host) -> str:
    return "verbs" if host.names(DEVICES) else "shm"


def report_no_device(exam: Exam) -> None:
    needed = exam.config.uses_verbs() and not exam.config.is_auto()
    module = unloaded_module(exam.host)
    if module:
        exam.add("fail" if needed else "note", "device",
                 f"There is no RDMA device, since a NIC's module {module} is not loaded.",
                 exam.as_root("modprobe", module))
        return
    interface = next(iter(exam.host.routed_interfaces()), "eth0")
    exam.add("fail" if needed else "note", "device",
             "There is no RDMA device. shm, tcp and roce need none, and Soft-RoCE gives verbs a "
             "slow one.", f"{exam.as_root('modprobe', 'rdma_rxe')} && "
             + exam.as_root("rdma", "link", "add", "rxe0", "type", "rxe", "netdev", interface))


def report_left_out(exam: Exam, device: Device, corrected: str) -> None:
    text = f"{device.name} is not an InfiniBand, RoCE or iWARP device"
    if device.is_supported:
        exam.add("note", "device", f"auto leaves out {device.name}, since iWARP shares its ports "
                 "with TCP. To use it, give both ends verbs.",
                 exam.again(f"verbs,dev={device.name}"))
    elif exam.config.is_auto() and not exam.config.options["dev"]:
        exam.ok("device", f"{text}, so auto leaves it out.")
    else:
        exam.add("fail", "device", f"{text}.", exam.again(corrected))


def best_port(exam: Exam, devices: list[Device]) -> tuple[Device, Port]:
    """What works comes first, then what was asked for, then hardware."""
    config = exam.config

    def rank(pair: tuple[Device, Port]) -> tuple[bool, ...]:
        device, port = pair
        gid = port.best_gid()
        return (port.is_active(), not port.is_ethernet or bool(port.addresses),
                exam.host.may_use(f"/dev/infiniband/{device.uverbs or 'none'}"),
                config.driver != "mlx5" or device.is_connectx(),
                not device.is_iwarp or not refused_by_iwarp(config)
                or device.name == config.options["dev"],
                device.name == config.options["dev"], port.number == config.number("port"),
                not device.is_soft, gid is None or gid.version == 2)

    return max(((device, port) for device in devices for port in device.ports), key=rank)


def recommend(exam: Exam, device: Device, port: Port) -> Advice:
    config, gid = exam.config, port.best_gid()
    address = str(gid.address) if gid else port.addresses[0] if port.addresses else None
    changes: dict[str, str | None] = {
        "dev": device.name, "port": str(port.number) if len(device.ports) > 1 else None}
    if device.is_iwarp:
        changes |= dict.fromkeys(refused_by_iwarp(config))
        return Advice(config.spec_with("verbs", **changes), address)
    if not exam.host.may_use(RDMA_CM) or not (
            port.is_ethernet or has_ip_over_infiniband(exam.host, port)):
        changes["cm"] = "tcp"
    changes |= dict.fromkeys(refusals(exam, device, port,
                                      changes.get("cm") or config.options["cm"]))
    # Indexes shift as addresses come and go, so one is named only where nothing else finds it.
    asked = next((each for each in port.gids if each.index == config.number("gid")), None)
    if gid and asked and asked.rank()[:2] == gid.rank()[:2]:
        gid, address = asked, str(asked.address)
    elif gid and gid.version == 1:
        changes["gid"] = str(gid.index)
    elif port.is_ethernet:
        changes["gid"] = None
    largest = active_mtu(exam.host, device, gid.interface if gid else port.interface)
    if port.is_ethernet and (config.number("mtu") or 0) > largest:
        changes["mtu"] = None
    driver = config.driver if device.is_connectx() and not signing_variable() else "verbs"
    return Advice(config.spec_with(driver, **changes), address)


def choose_devices(exam: Exam, devices: list[Device], corrected: str) -> list[Device]:
    """As the driver does. Where it would find none, that is reported."""
    wanted, number = exam.config.options["dev"], exam.config.number("port")
    named = [device for device in devices if wanted in ("", device.name)]
    fitting = [device for device in named if exam.config.may_open(device)]
    if refused_by_iwarp(exam.config):
        fitting = [device for device in fitting if not device.is_iwarp] or fitting
    if fitting:
        active = [device for device in fitting if any(
            port.is_active() and number in (None, port.number) for port in device.ports)]
        usable = [device for device in active
                  if exam.host.may_use(f"/dev/infiniband/{device.uverbs or 'none'}")]
        # An index means something on one device only.
        if usable and exam.config.number("gid") is None:
            return usable
        return (usable or active or fitting)[:1]
    if not named:
        text = (f"There is no RDMA device '{wanted}', only "
                f"{', '.join(device.name for device in devices)}.")
    else:
        text = f"{named[0].name} is not a ConnectX-4 or later, which the mlx5 driver needs."
    exam.add("fail", "device", text, exam.again(corrected))
    return []


def check_node(exam: Exam, node: str, folder: str, module: str, remark: str = "") -> bool:
    """A device node, whose number is in the sysfs folder once the module is loaded."""
    major, _, minor = exam.host.text(f"{folder}/dev").partition(":")
    if exam.host.may_use(node):
        return True
    if exam.host.exists(node):
        text, fix = f"This user may not open {node}.", exam.as_root("chmod", "0666", node)
    elif minor:
        text = f"{node} is missing, as in a container that was not given it."
        fix = (f"{exam.as_root('mkdir', '-p', '/dev/infiniband')} && "
               + exam.as_root("mknod", "-m", "0666", node, "c", major, minor))
    else:
        text, fix = f"The module {module} is not loaded.", exam.as_root("modprobe", module)
    exam.add("fail", "access", text + remark, fix)
    return False


def check_access(exam: Exam, device: Device) -> None:
    uverbs = device.uverbs or "none"
    nodes = [f"/dev/infiniband/{uverbs}"]
    usable = check_node(exam, nodes[0], f"/sys/class/infiniband_verbs/{uverbs}", "ib_uverbs")
    if exam.config.options["cm"] == "rdma":
        nodes.append(RDMA_CM)
        usable &= check_node(exam, RDMA_CM, "/sys/class/misc/rdma_cm", "rdma_ucm",
                             "" if device.is_iwarp else " cm=tcp at both ends does without it.")
    if not exam.host.names("/etc/libibverbs.d"):
        exam.add("fail", "access", "libibverbs has no providers, so it sees no device.",
                 exam.as_root("apt-get", "install", "ibverbs-providers"))
    elif usable:
        exam.ok("access", f"This user may open {' and '.join(nodes)}.")


def check_device(exam: Exam, device: Device, corrected: str) -> None:
    config = exam.config
    exam.ok("device", f"{config.driver} would use {device.name} ({device.kind()}).")
    if config.driver == "mlx5" and signing_variable():
        exam.add("fail", "device", f"{signing_variable()} is set, and the mlx5 driver does not "
                 "sign its WQEs: unset it, or use verbs.", exam.again(corrected))
    exam.node = device.node
    check_access(exam, device)
    ports = [port for port in device.ports if config.number("port") in (None, port.number)]
    if ports:
        port = max(ports, key=lambda port: (port.is_active(), bool(port.addresses)))
        check_state(exam, device, port)
        check_options(exam, device, port, corrected)
        if device.is_iwarp:
            check_iwarp(exam, device, port)
        else:
            check_path(exam, device, port, corrected)
    else:
        exam.refused.add("port")
        exam.add("fail", "port", f"{device.name} has no port {config.number('port')}.",
                 exam.again(corrected))


def count_pinned(exam: Exam, devices: list[Device]) -> None:
    """Each device pins the pools anew. Frames and queues are sized for all of them together."""
    config = exam.config
    if exam.pinned_bytes == 0:
        is_soft = devices and all(device.is_soft for device in devices)
        exam.pinned_bytes = config.frame_bytes + (0 if is_soft else config.queue_bytes)
    exam.pinned_bytes += max(len(devices), 1) * (config.pool_bytes + config.registered_bytes)


def check_verbs(exam: Exam) -> Advice:
    config = exam.config
    every = read_devices(exam.host)
    devices = [device for device in every if not config.leaves_out(device)]
    advice = recommend(exam, *best_port(exam, devices)) if devices else Advice("shm")
    if not devices and len(config.devices) > 1:
        advice = Advice("auto")
    named = [device for device in every if config.options["dev"] in ("", device.name)]
    chosen = []
    if named and all(map(config.leaves_out, named)):
        report_left_out(exam, named[0], advice.dev)
    elif devices:
        chosen = choose_devices(exam, devices, advice.dev)
    else:
        report_no_device(exam)
    for device in chosen:
        check_device(exam, device, advice.dev)
    if chosen or not config.is_auto():
        count_pinned(exam, chosen)
    return advice
