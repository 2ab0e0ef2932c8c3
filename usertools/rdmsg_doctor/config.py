# SPDX-License-Identifier: BSD-3-Clause
"""A configuration: its options, and the memory that rdmsg-size says it takes."""

import argparse
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .command import MIB, BadUsage, Failure, parse_size, tools_folder
from .host import Host
from .rdma import Device, read_devices

SIZER = "rdmsg-size"
SIZER_SECONDS = 120
# As in the library, a plus sign may also be part of a value.
JOINT = re.compile(r"\+(?=\s*(?:shm|verbs|mlx5|roce|tcp)\s*(?:[,+]|$))", re.I)
# These go to rdmsg-size as typed.
USAGE_OPTIONS = {
    "workers": ("N", "workers in the process; 1 by default"),
    "data-room": ("SIZE", "an mbuf's buffer with its headroom; 2176 by default"),
    "cache": ("N", "mbufs in each lcore's cache of a pool; 256 by default"),
    "senders": ("N", "a worker's connections at full speed; 1 by default"),
    "held": ("N", "the program's own mbufs per worker; 256 by default"),
    "stalled": ("N", "a worker's paused or slow connections; 0 by default"),
}
FIGURES = ("mbufs", "pool_bytes", "frame_bytes", "queue_bytes", "heap_bytes", "hugepage_bytes")


@dataclass(frozen=True)
class Config:
    spec: str
    driver: str
    options: dict[str, str] = field(hash=False)  # the driver's, as the library read them
    workers: int
    mbufs: int
    pool_bytes: int
    frame_bytes: int
    queue_bytes: int
    heap_bytes: int  # without hugepages
    hugepage_bytes: int
    registered_bytes: int
    devices: list[dict[str, Any]] = field(hash=False)  # each with its driver and options
    psk_file: str
    encrypt: bool
    psk_problem: str  # the library's refusal of that file, or empty
    # In one of parts(), what the whole device string has around `spec`.
    before: str = ""
    after: str = ""

    def is_auto(self) -> bool:
        return driver_of(self.spec) == "auto"

    def parts(self) -> list["Config"]:
        """One for each device that is named. auto can only go wrong in its verbs."""
        texts, devices, parts = JOINT.split(self.spec), list(self.devices), []
        for index, text in enumerate(texts):
            driver = "verbs" if self.is_auto() else driver_of(text)
            device = next(each for each in devices if each["driver"] == driver)
            devices.remove(device)
            parts.append(replace(self, spec=text, before="+".join([*texts[:index], ""]),
                                 after="+".join(["", *texts[index + 1:]]), **device))
        return parts

    def whole_spec(self) -> str:
        return self.before + self.spec + self.after

    def uses_verbs(self) -> bool:
        return self.driver in ("verbs", "mlx5")

    def leaves_out(self, device: Device) -> bool:
        """Whatever its state. auto takes iWARP only by name."""
        return not device.is_supported or (
            device.is_iwarp and self.is_auto() and device.name != self.options["dev"])

    def may_open(self, device: Device) -> bool:
        return (self.uses_verbs() and not self.leaves_out(device)
                and self.options["dev"] in ("", device.name)
                and (self.driver != "mlx5" or device.is_connectx()))

    def number(self, key: str) -> int | None:
        """None for auto."""
        return int(self.options[key]) if self.options[key].isdigit() else None

    def memory_bytes(self) -> int:
        """Whole MiB, as EAL's -m takes them."""
        return -(-(self.heap_bytes + self.registered_bytes) // MIB) * MIB

    def pages(self, page_size: int) -> int:
        """EAL grows its heap by whole pages, so each large allocation can waste one."""
        allocations = 1 + 4 * self.workers
        size = self.hugepage_bytes + self.registered_bytes
        return -(-(size + allocations * min(page_size, 2 << 20)) // page_size)

    def spec_with(self, driver: str | None = None, **changes: str | None) -> str:
        """The spec as typed, with some keys set, or with None left out."""
        pairs = [pair.strip() for pair in self.spec.split(",")[1:] if pair.strip()]
        kept = [pair for pair in pairs
                if pair.split("=")[0].strip().lower().replace("-", "_") not in changes]
        added = [f"{key}={value}" for key, value in changes.items() if value is not None]
        name = "auto" if self.is_auto() else driver or driver_of(self.spec)
        return self.before + ",".join([name, *added, *kept]) + self.after


def driver_of(spec: str) -> str:
    return spec.partition(",")[0].strip().lower()


def add_options(parser: argparse.ArgumentParser, default_dev: str) -> None:
    group = parser.add_argument_group("the configuration")
    group.add_argument("--dev", metavar="SPEC",
                       help=f"auto or DRIVER[,key=value...][+...], as for the apps; by default "
                       f"{default_dev}")
    for name, (metavar, text) in USAGE_OPTIONS.items():
        group.add_argument(f"--{name}", dest=name, metavar=metavar, help=text)
    group.add_argument("--registered", metavar="SIZE", type=parse_size, default=0,
                       help="bytes that the program registers and exports, in all")


def typed_usage(args: argparse.Namespace) -> list[str]:
    return [f"--{name}={vars(args)[name]}" for name in USAGE_OPTIONS
            if vars(args)[name] is not None]


def typed_options(args: argparse.Namespace) -> list[str]:
    """All of the configuration but --dev, for another command line."""
    return typed_usage(args) + ([f"--registered={args.registered}"] if args.registered else [])


def find_sizer() -> str:
    built = Path(__file__).resolve().parents[2] / "build/app"
    folders = [tools_folder(), *os.get_exec_path(), str(built)]
    found = shutil.which(SIZER, path=os.pathsep.join(folders))
    if not found:
        raise Failure(f"{SIZER} was not found: build or install rdmsg, or put the build's app "
                      "folder on the PATH.")
    return found


def measure(spec: str, args: argparse.Namespace) -> Config:
    try:
        sizer = subprocess.run([find_sizer(), f"--dev={spec}", *typed_usage(args)],
                               stdin=subprocess.DEVNULL, capture_output=True, text=True,
                               errors="replace", timeout=SIZER_SECONDS)
    except subprocess.TimeoutExpired:
        raise Failure(f"{SIZER} gave no answer in {SIZER_SECONDS} s: run it by itself to see "
                      "why.") from None
    if sizer.returncode != 0:
        said = sizer.stderr.strip().rpartition("\n")[2].removeprefix(f"{SIZER}: ")
        said = said or f"{SIZER} ended with status {sizer.returncode}: run it by itself to see why."
        raise BadUsage(said) if sizer.returncode == 2 else Failure(said)
    try:
        return Config(spec=spec, registered_bytes=args.registered, **json.loads(sizer.stdout))
    except (ValueError, TypeError):
        raise Failure(f"The answer of {SIZER} cannot be read: install it from the same release "
                      "as this tool.") from None


def measure_on(host: Host, spec: str, args: argparse.Namespace) -> Config:
    """One device with no SRQ turns it off for all. Either way may take more, by the options."""
    sized = measure(spec, args)
    doubtful = [device for device in read_devices(host) if not device.surely_has_srq()]
    if not any(part.may_open(device) for part in sized.parts() for device in doubtful):
        return sized
    without = measure(f"{spec},srq=off", args)
    return replace(sized, **{name: max(vars(sized)[name], vars(without)[name]) for name in FIGURES})
