# SPDX-License-Identifier: BSD-3-Clause
"""Checks the workers' CPUs: that there are enough, near the device, and left alone."""

from .exam import Exam
from .host import format_cpus

GRUB_FILE = "/etc/default/grub.d/rdmsg.cfg"


def near_cpus(exam: Exam) -> set[int]:
    online = exam.host.cpus("cpu/online")
    return (set() if exam.node is None else exam.host.node_cpus(exam.node) & online) or online


def best_cpus(exam: Exam) -> set[int]:
    """Near the device, then isolated, and away from CPU 0, where the kernel does most."""
    near, isolated = near_cpus(exam), exam.host.cpus("cpu/isolated")
    ranked = sorted(exam.host.cpuset() or exam.host.cpus("cpu/online"),
                    key=lambda cpu: (cpu in near, cpu in isolated, cpu))
    return set(ranked[-exam.config.workers:])


def check_count(exam: Exam, cpus: set[int]) -> bool:
    online, workers = exam.host.cpus("cpu/online"), exam.config.workers
    cpuset = exam.host.cpuset() or online
    if cpus - online:
        exam.add("fail", "cpus", f"The host has CPUs {format_cpus(online)}, and not "
                 f"{format_cpus(cpus - online)}.", exam.again(cpus=best_cpus(exam)))
    elif cpus - cpuset:
        exam.add("fail", "cpus", f"This process's cpuset has CPUs {format_cpus(cpuset)}, and not "
                 f"{format_cpus(cpus - cpuset)}.", exam.again(cpus=best_cpus(exam)))
    elif len(cpus) < workers:
        exam.add("warn", "cpus", f"{workers} workers would share CPUs {format_cpus(cpus)}, and "
                 "each polls without a pause.", exam.again(cpus=best_cpus(exam)))
    return cpus <= online & cpuset and len(cpus) >= workers


def check_numa(exam: Exam, cpus: set[int]) -> None:
    far = cpus - near_cpus(exam)
    if len(exam.host.nodes()) < 2:
        exam.ok("numa", "The host has one node.")
    elif exam.node is None:
        exam.ok("numa", "The device is on no node in particular.")
    elif not far:
        exam.ok("numa", f"CPUs {format_cpus(cpus)} are as near to the device, on node "
                f"{exam.node}, as any.")
    else:
        best = best_cpus(exam) & near_cpus(exam)
        exam.add("warn", "numa", f"The device is on node {exam.node}, and CPUs {format_cpus(far)} "
                 f"are not: give EAL -l {format_cpus(best)}.", exam.again(cpus=best))


def check_isolation(exam: Exam, cpus: set[int]) -> None:
    isolated, best = exam.host.cpus("cpu/isolated"), best_cpus(exam)
    wanted = exam.cpus or best
    if cpus <= isolated:
        exam.ok("isolation", f"CPUs {format_cpus(cpus)} are isolated.")
    elif best <= isolated:
        exam.add("note", "isolation", f"CPUs {format_cpus(best)} are isolated, and the workers "
                 f"would run on others: give EAL -l {format_cpus(best)}.", exam.again(cpus=best))
    elif wanted | isolated >= exam.host.cpus("cpu/online"):
        exam.ok("isolation", "No more CPUs can be isolated, since the system needs one.")
    else:
        listed = format_cpus(wanted | isolated)
        line = f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX isolcpus={listed} nohz_full={listed}"'
        exam.add("note", "isolation", "Other tasks can interrupt the workers, which shows in the "
                 f"worst latencies. After the fix, reboot and give EAL -l {format_cpus(wanted)}.",
                 f"{exam.write_as_root(line, GRUB_FILE)} && {exam.as_root('update-grub')}")


def check_cpus(exam: Exam) -> None:
    cpus = exam.cpus or exam.host.allowed_cpus()
    if check_count(exam, cpus):
        check_numa(exam, cpus)
        check_isolation(exam, cpus)
