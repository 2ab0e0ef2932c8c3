# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-top, watching the apps and testpmd."""

import os
import re
import signal
from pathlib import Path
from subprocess import DEVNULL, PIPE

from conftest import says, wait_until
from rdmsg_compare.plugin import staged_plugin
from rig import TOP, Terminal, metrics, report


def workers(process):
    return [worker for engine in process["engines"] for worker in engine["workers"]]


def test_totals_are_what_was_sent(user):
    server = user.listening("rdmsg-cat --listen NAME", stdin=PIPE)
    client = user("rdmsg-cat --connect NAME", stdin=PIPE)
    client.stdin.write(b"x" * 1234)
    assert server.stdout.read(1234) == b"x" * 1234
    stream = user(f"{TOP} --json --count 0")
    wait_until(lambda: len(re.findall(rb'x_bytes": 1234\b', stream.stdout.readline())) == 4)
    stream.stdout.close()
    assert stream.wait() == 0 and stream.said == ""

    found = metrics(user)
    for level in "worker", "conn":
        assert {int(sample.labels["pid"]): sample.value for sample in
                found[f"rdmsg_{level}_tx_bytes_total"]} == {server.pid: 0, client.pid: 1234}
    assert [sample.value for sample in found["rdmsg_worker_conns"]] == [1, 1]
    picked = report(user, f"--pid {server.pid}")
    [process], [conn] = picked["processes"], picked["conns"]
    assert (process["program"], process["engines"][0]["driver"]) == ("rdmsg-cat", "shm")
    assert (conn["rx_bytes"], conn["stall"]) == (1234, "none")
    assert workers(process)[0]["rates"]["rx_bytes"] == 0

    client.send_signal(signal.SIGSTOP)
    [process] = report(user, f"-f rdmsg-pid{client.pid} --timeout 10ms")["processes"]
    assert process["pid"] == client.pid and "does not answer" in process["problem"]


def test_a_connection_shows_its_device_and_why_it_has_no_better(user):
    server = says(user("rdmsg-cat --dev tcp --listen 127.0.0.1:0", stdin=PIPE), "listening on")
    address = re.search(r"listening on (\S+)", server.said)[1]
    client = says(user(f"rdmsg-cat --connect {address}", stdin=PIPE), "connected over")
    only = f"--pid {client.pid}"
    wait_until(lambda: report(user, only)["conns"])
    [conn] = report(user, only)["conns"]
    assert conn["device"] == "tcp" and conn["why"].startswith("shm: ")
    [labels] = (sample.labels for sample in metrics(user, only)["rdmsg_conn_path_info"])
    assert (labels["device"], labels["why"]) == ("tcp", conn["why"])
    assert re.search(r" tcp .* shm: ", user(f"{TOP} {only}").exits(0).output.decode())
    Terminal(user, TOP, 24, 80).shows(lambda text: "1 connection on tcp (shm: " in text)


def test_the_live_view_follows_a_transfer(user):
    terminal = Terminal(user, f"{TOP} --interval 100ms", 24, 80)
    terminal.shows(lambda text: "No process" in text)
    server = user.listening("rdmsg-cat --dev shm,timeout=2min --listen NAME")
    with open("/dev/zero", "rb") as zeros:
        client = user("rdmsg-cat --dev shm,timeout=2min --connect NAME", stdin=zeros)
    terminal.shows(lambda text: re.search(rf"{client.pid}/1/1 .* credit \d+m?s", text))

    terminal.resize(12, 150)
    terminal.shows(lambda text: "DRIVER" in text and "q quit" in text.splitlines()[11])
    reader = user("cat", stdin=server.stdout, stdout=DEVNULL)
    terminal.shows(lambda text: re.search(rf"{client.pid}/1/1 +0x.* [\d.]+[kMG] ", text))
    for app in reader, server, client:
        app.kill()
    terminal.shows(lambda text: "No process" in text)
    terminal.type("q")
    terminal.ends_tidily()


def test_a_forwarders_drops_show_by_reason(user):
    """The dialler's frames are too long for the listener's port. Another has no peer."""
    server = user.listening("rdmsg-fwd --vdev net_ring0 -- --listen NAME")
    user("rdmsg-fwd --vdev net_null0,size=2000 -- --connect NAME")
    lonely = user("rdmsg-fwd --vdev net_null0 -- --connect NAME-none --slow drop")
    expected = {server.pid: ["port_dropped_unfit"], lonely.pid: ["tx_dropped_down"]}

    def reasons():
        return {process["pid"]: [reason for reason, count in worker["drops"].items() if count]
                for process in report(user)["processes"] for worker in workers(process)
                if worker["dropped"]}

    wait_until(lambda: reasons() == expected)
    assert {int(sample.labels["pid"]): [sample.labels["reason"]] for sample in
            metrics(user)["rdmsg_worker_dropped_packets_total"] if sample.value} == expected
    lines = [r"errors, \d+ dropped", "DROPPED",
             *(rf"{pid}/1/1: {reason} \d+" for pid, [reason] in expected.items())]
    table = user(TOP).exits(0).output.decode()
    assert all(re.search(line, table) for line in lines), table
    Terminal(user, TOP, 24, 80).shows(lambda text: all(re.search(line, text) for line in lines))


def test_testpmd_is_found_and_its_ports_drops_show(me):
    build = Path(os.environ["RDMSG_BUILD"])
    with staged_plugin(build / "app/rdmsg-perf") as plugin:
        sanitizer = re.search(rb"/\S*libasan\S*", me(f"ldd {plugin}").exits(0).output)
        preload = (f"LD_PRELOAD={sanitizer[0].decode()} ASAN_OPTIONS=detect_leaks=0"
                   if sanitizer else "")
        cpu = min(os.sched_getaffinity(0))
        testpmd = me(f"env {preload} dpdk-testpmd --no-huge -m 256 --no-pci --no-shconf "
                     f"--lcores (0,1)@{cpu} -d {plugin} --vdev net_rdmsg0,listen=NAME -- -ia "
                     "--no-mlockall --total-num-mbufs 8192", stdin=PIPE)

        def is_listed():
            assert testpmd.poll() is None, testpmd.said
            return any(process["pid"] == testpmd.pid and workers(process)
                       for process in report(me)["processes"])

        wait_until(is_listed)
        me("rdmsg-fwd --vdev net_null0,size=2000 -- --connect NAME")
        wait_until(lambda: any(worker.get("drops", {}).get("rx_dropped_too_long")
                               for process in report(me)["processes"]
                               for worker in workers(process)))
