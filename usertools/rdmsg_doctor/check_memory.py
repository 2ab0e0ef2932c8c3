# SPDX-License-Identifier: BSD-3-Clause
"""Checks the memory that a configuration takes: that it exists, may be pinned, and is hugepages."""

from .command import KIB, MIB, format_size, tool
from .exam import Exam


def check_memlock(exam: Exam) -> None:
    needed = exam.pinned_bytes
    soft, hard = exam.host.memlock()
    pins = f"The configuration pins up to {format_size(needed)}"
    # The gaps between the mbufs of a pool on small pages are pinned too.
    spread = needed + exam.config.heap_bytes - exam.config.hugepage_bytes
    if needed == 0:
        exam.ok("memlock", "The configuration pins no memory.")
    elif exam.host.ignores_memlock():
        exam.ok("memlock", f"{pins}. No limit binds this user, who has CAP_IPC_LOCK.")
    elif soft is None:
        exam.ok("memlock", f"{pins}, and there is no limit.")
    elif needed <= soft < spread and not (exam.hugepages or exam.needs_hugepages):
        exam.add("warn", "memlock", f"{pins}, within the limit of {format_size(soft)}, but up to "
                 f"{format_size(spread)} if its pools are made by EAL without hugepages.",
                 f"{exam.as_root('prlimit', '--memlock=unlimited', '--pid')} $$")
    elif needed <= soft:
        exam.ok("memlock", f"{pins}, within the limit of {format_size(soft)}.")
    elif hard is None or needed <= hard:
        exam.add("warn", "memlock", f"{pins}, over the soft limit of {format_size(soft)}. The "
                 "apps raise it themselves, and other programs may not.",
                 f"ulimit -S -l {'unlimited' if hard is None else hard // KIB}")
    else:
        exam.add("fail", "memlock", f"{pins}, over the limit of {format_size(hard)}. The fix is "
                 "for this shell: see rdmsg-limits.conf for logins, and rdmsg.service for units.",
                 f"{exam.as_root('prlimit', '--memlock=unlimited', '--pid')} $$")


def check_ordinary_memory(exam: Exam) -> None:
    config = exam.config
    needed = config.memory_bytes()
    takes = f"Without hugepages the configuration takes {format_size(needed)}"
    available = exam.host.memory_figure("MemAvailable")
    limit, setter = min(exam.host.memory_limits(), default=(needed, ""))
    smaller = exam.again(config.parts()[-1].spec_with(max_conns="64", max_message="1MiB"))
    if limit < needed:
        exam.add("fail", "memory", f"{takes}, and {setter} is {format_size(limit)}: raise it, or "
                 "ask for less.", smaller)
    elif 0 < available < needed:
        exam.add("fail", "memory", f"{takes}, and only {format_size(available)} is available: "
                 "free some, or ask for less.", smaller)
    else:
        exam.ok("memory", f"{takes}, with {config.mbufs} mbufs: give EAL --no-huge -m "
                f"{needed // MIB}.")


def check_hugepages(exam: Exam) -> None:
    host, config = exam.host, exam.config
    required = exam.hugepages or exam.needs_hugepages
    sizes = host.page_sizes()
    node = exam.node if len(host.nodes()) > 1 else None
    place = "" if node is None else f" on node {node}"
    for size in sizes:
        if host.pages(size, node).free >= config.pages(size):
            usable = any(mounted == size and host.may_use(folder)
                         for folder, mounted in host.hugepage_mounts().items())
            exam.ok("hugepages", f"{host.pages(size, node).free} pages of {format_size(size)} are "
                    f"free{place}, and {config.pages(size)} are enough."
                    + ("" if usable else " This user may write no mount, so give EAL --in-memory."))
            return
    if not sizes and not required:
        exam.ok("hugepages", "The kernel has none, and the configuration runs without them.")
        return
    if not sizes:
        exam.add("fail", "hugepages", "The kernel has no hugepages: boot one that has, such as "
                 "Debian's.", exam.as_root("apt-get", "install", "linux-image-generic"))
        return
    size = 2 * MIB if 2 * MIB in sizes else sizes[0]
    words = [tool("rdmsg-hugepages"), "setup", "--dev", config.spec, *exam.typed]
    words += [] if node is None else ["--node", str(node)]
    words += [] if host.user_id() in ("", "0") else ["--user", host.user_id()]
    text = (f"{host.pages(size, node).free} pages of {format_size(size)} are free{place}, and the "
            f"configuration takes {config.pages(size)}.")
    if not required:
        exam.add("note", "hugepages", f"{text} It also runs without them.", exam.as_root(*words))
    elif host.pages(size, None).free >= config.pages(size):
        exam.add("warn", "hugepages", f"{text} Those of other nodes are far from the device.",
                 exam.as_root(*words))
    else:
        exam.add("fail", "hugepages", text, exam.as_root(*words))


def check_memory(exam: Exam) -> None:
    if not (exam.hugepages or exam.needs_hugepages):
        check_ordinary_memory(exam)
    check_memlock(exam)
    check_hugepages(exam)
