# SPDX-License-Identifier: BSD-3-Clause
"""The keys of what programs print for other programs: JSON, telemetry and Prometheus text."""

import dataclasses
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from programs import DEADLINE, ROOT, output_of, running

sys.path.insert(0, str(ROOT / "usertools"))
from rdmsg_compare import cli, model  # noqa: E402

KINDS = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number",
         float: "number"}
# What these hold, if anything, depends on the host.
VARYING = re.compile(r"rdmsg-doctor\..*(fix|address)|rdmsg-hugepages.*(node|mounts|added)$")
ENDPOINTS = {"engines": "", "engine": ",1", "counters": ",1", "worker": ",1,1", "conns": ",1,1",
             "conn": ",1,1,{conn}"}


def shape(name, value):
    """The path and type of everything in a JSON value. A key that is an id stands as *."""
    if value is None or VARYING.match(name):
        yield name
        return
    yield f"{name} == {KINDS[type(value)]}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from shape(f"{name}.{'*' if key[0].isdigit() else key}", member)
    elif isinstance(value, list):
        for member in value:
            yield from shape(f"{name}[]", member)


def printed(build, command):
    """Status 1 is rdmsg-doctor's verdict on the host."""
    path = os.pathsep.join([str(build / "app"), str(ROOT / "usertools"), os.environ["PATH"]])
    statuses = (0, 1) if command.startswith("rdmsg-doctor") else (0,)
    return [output_of(*command.split(), statuses=statuses, env={**os.environ, "PATH": path})]


def forwarded(build):
    with running(build / "app/rdmsg-fwd", "--vdev=net_null0,no-rx=1", "--", "--json",
                 "--stats-period=10ms", f"--listen=released-{os.getpid()}",
                 stderr=subprocess.DEVNULL) as forwarder:
        first = forwarder.stdout.readline()
        forwarder.terminate()
        return [first, *forwarder.stdout]


def compared():
    """Every case, with contenders that measure nothing."""
    class Idle(model.Contender):
        def __init__(self, name="idle"):
            self.name = name

        def measure(self, bench, size):
            return [mock.MagicMock(__getitem__=lambda *_: 1.0)]

    groups = [dataclasses.replace(group, cases=[
        dataclasses.replace(case, ours=Idle(), peer=Idle(), baseline=None,
                            others=tuple(Idle(other.name) for other in case.others))
        for case in group.cases]) for group in cli.GROUPS]
    with mock.patch.object(cli, "GROUPS", groups), \
            mock.patch.object(cli, "is_disturbed", return_value=False):
        cases = [case for group in groups for case in group.cases]
        return [json.dumps(result)
                for _, result in cli.measure(cases, model.Bench("", 0, 0, 0), rounds=1)]


def json_keys(build):
    texts = {
        "rdmsg-perf": printed(build, "rdmsg-perf --json --test=lat --seconds=10ms --warmup=0"),
        "rdmsg-fwd": forwarded(build),
        "rdmsg-compare": compared(),
        "rdmsg-size": printed(build, "rdmsg-size"),
        "rdmsg-doctor": printed(build, "rdmsg-doctor --json --dev=shm"),
        "rdmsg-hugepages size": printed(build, "rdmsg-hugepages size --json"),
        "rdmsg-hugepages show": printed(build, "rdmsg-hugepages show --json"),
    }
    for name in texts:
        for text in texts[name]:
            yield from shape(name, json.loads(text))


def wait_for(attempt, process):
    deadline = time.monotonic() + DEADLINE
    while not (result := attempt()):
        if process.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"{process.args[0]} shows no connection in telemetry: mend that first.")
        time.sleep(0.01)
    return result


def endpoints(path, process):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as channel:
        channel.settimeout(DEADLINE)
        wait_for(lambda: channel.connect_ex(str(path)) == 0, process)
        size = json.loads(channel.recv(1024))["max_output_len"]

        def ask(question):
            channel.send(question.encode())
            return json.loads(channel.recv(size))[question.split(",")[0]]

        def established():
            conns = ask("/rdmsg/conns,1,1").get("conns", {})
            return [key for key in conns if conns[key]["state"] == "established"]

        conn = wait_for(established, process)[0]
        yield from (name for name in ask("/") if name.startswith("/rdmsg/"))
        for name, parameters in ENDPOINTS.items():
            question = f"/rdmsg/{name}{parameters}"
            answer = ask(question.format(conn=conn))
            if name == "counters":
                answer[name] = {"0": answer[name]["polls"]}
            yield from shape(question.split(",")[0] + " answers", answer)


def top(path, interval="700ms"):
    command = [ROOT / "usertools/rdmsg-top", "--socket", path, f"--interval={interval}",
               "--timeout=60s"]
    yield from shape("rdmsg-top", json.loads(output_of(*command, "--json")))
    text = output_of(*command, "--prometheus")
    for metric, kind in re.findall(r"^# TYPE (\S+) (\S+)", text, re.M):
        yield f"{metric} == {kind}"
        labels = re.findall(r'(\w+)="', re.search(rf"^{metric}\{{.*", text, re.M)[0])
        yield f"the labels of {metric} == {' '.join(sorted(labels))}"


def drops(build):
    """A forwarder has every reason."""
    with tempfile.TemporaryDirectory() as folder, \
            running(build / "app/rdmsg-fwd", "--telemetry", "--vdev=net_null0,no-rx=1", "--",
                    f"--listen=released-drops-{os.getpid()}", stderr=subprocess.PIPE,
                    env={**os.environ, "RUNTIME_DIRECTORY": folder}) as forwarder:
        any("listening on" in line for line in forwarder.stderr)
        path = wait_for(lambda: [*Path(folder).rglob("dpdk_telemetry.v2")], forwarder)[0]
        yield from (line for line in top(path, "10ms") if re.search("drops|dropped_p", line))


def watching(build):
    """Two rdmsg-cats with nothing to say."""
    name = f"released-cat-{os.getpid()}"
    with tempfile.TemporaryDirectory() as folder, \
            running(build / "app/rdmsg-cat", "--telemetry", "--", "--listen", name,
                    env={**os.environ, "RUNTIME_DIRECTORY": folder},
                    stderr=subprocess.PIPE) as listener:
        any("listening on" in line for line in listener.stderr)
        with running(build / "app/rdmsg-cat", "--connect", name, stderr=subprocess.DEVNULL):
            path = wait_for(lambda: [*Path(folder).rglob("dpdk_telemetry.v2")], listener)[0]
            yield from endpoints(path, listener)
            yield from top(path)
    yield from drops(build)
