# SPDX-License-Identifier: BSD-3-Clause
"""Holds what tshark shows of captures against what was sent.

tshark is slow to start, so all captures are made first, merged, and dissected in one run.
"""

import json
import os
import random
import re
import shlex
import signal
import struct
import subprocess
import tempfile
import uuid
from collections import defaultdict
from pathlib import Path

import pytest

import captures
from conftest import BUILD, DEADLINE, ROOT, App, says, wait_until

PLUGIN = ROOT / "usertools/rdmsg.lua"
IN, OUT = 1, 2
(SUMMARY, LOSS, FRAME, READ, WRITE, FAILURE, CONNECT, ACCEPT, REJECT, ESTABLISH,
 DISCONNECT) = range(1, 12)
MESSAGE, GRANTED, FRAGMENT, BATCH, CONTROL, FAREWELL = range(1, 7)
UPPER_PDU = 252
STREAM = random.Random(0).randbytes(200_000)


def record(kind, body, version=1, header_size=16):
    return (b"\0\x0c\0\x08rdmsg\0\0\0\0\0\0\0"
            + struct.pack("<BBBBIQ", version, header_size, kind, IN, 1, 1 << 22) + body)


def frame(kind, length=0, payload=b"", count=0):
    return record(FRAME, struct.pack("<BBHIII", kind, count, 0, length, 0, 0) + payload)


def hello(start=b"rm\1\x40", features=0, buffer_size=64, size=56):
    terms = start + struct.pack("<HHIHBB", features, 0, 1, buffer_size, 1, 10)
    return record(CONNECT, b"\1\0\0\0\1p" + terms.ljust(56, b"\0")[:size])


# Each with what is to be said of it.
ODD_RECORDS = [
    (record(FRAME, b"")[:20], "Too short for a record"),
    (record(FRAME, b"", version=2), "Another version"),
    (record(99, b""), "Another kind of record"),
    (record(FRAME, b"", header_size=200), "Impossible header"),
    (record(FRAME, b"\1" * 15), "Too short for a frame"),
    (frame(7), "No such type"),
    (frame(MESSAGE, 1, b"ab"), "Longer than its message"),
    (frame(FRAGMENT, 0, b"ab"), "The start of its message is missing"),
    (frame(MESSAGE, 3, b"ab"), None),
    (frame(FRAGMENT, 0, b"ab"), "Longer than its message"),
    (frame(MESSAGE, 0xffffffff, b"ab"), None),
    (frame(MESSAGE, 2, b"ab"), "The message before is unfinished"),
    (frame(MESSAGE, 4, b"ab"), None),
    (record(LOSS, struct.pack("<Q", 2)), "2 records are missing"),
    (frame(FRAGMENT, 0, b"ab"), "The start of its message is missing"),
    (frame(BATCH, 1), "An empty batch"),
    (frame(BATCH, 0, b"\1", count=1), "Too short for its lengths"),
    (frame(BATCH, 0, b"\5\0abcd", count=1), "Too short for its messages"),
    (frame(BATCH, 1, b"abc", count=2), "Longer than its messages"),
    (frame(CONTROL, 0, bytes(23)), "Too short for a control frame"),
    (frame(CONTROL, 0, bytes(24)), "Impossible window"),
    (record(FAILURE, struct.pack("<II", 6, 0)), "retry exceeded"),
    (record(FAILURE, struct.pack("<III", 9, 0, 12)), "protocol"),
    (record(CONNECT, b"\1\0\0\0\x50p"), "Too short for an address"),
    (hello(), None),
    (hello(b"xx\1\x40"), "No handshake"),
    (hello(b"rm\2\x40"), "Another version"),
    (hello(b"rm\1\0"), "No such kind"),
    (hello(b"rm\1\x7f"), "Too much private data"),
    (hello(b"rm\1\x80", features=1), "Too short for a ticket"),
    (hello(buffer_size=63), "Impossible terms"),
    (hello(size=55), "Too short for a handshake"),
]


def write_records(path, records):
    """Each is its bytes, and how many of them to keep."""
    path.write_bytes(
        captures.FILE_HEADER.pack(captures.MICROSECONDS, 2, 4, 0, 0, 65535, UPPER_PDU)
        + b"".join(captures.RECORD_HEADER.pack(0, 0, kept, len(data)) + data[:kept]
                   for data, kept in records))


def damaged_records():
    """Records of every kind, cut at every length, and with bytes changed."""
    generator = random.Random(0)
    whole = [hello(), hello(features=2), frame(MESSAGE, 9, b"abcd"), frame(FRAGMENT, 0, b"efghi"),
             frame(BATCH, 0, b"\1\0\2\0abc", count=2), frame(CONTROL, 0, b"\1" * 24),
             *(record(kind, bytes(24)) for kind in (SUMMARY, LOSS, READ, FAILURE, REJECT))]
    for data in whole:
        for kept in range(17, len(data)):
            yield data, kept
            yield data[:kept], kept
            yield data[:kept] + generator.randbytes(1) + data[kept + 1:], len(data)


def run_traffic(folder, driver, address, facts):
    app = App([BUILD / "test/driver/capture/capture_traffic", driver, address], cwd=folder,
              env={**os.environ, "RDMSG_TEST_FILTER": driver.split(",")[0] + "_*"}).exits(0)
    for name, value in re.findall(r"^fact (\w+) (\w*)$", app.output.decode(), re.MULTILINE):
        facts[name].append(value)
    facts["log"].append(app.said)


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory(prefix="rdmsg-capture-") as name:
        yield Path(name)


@pytest.fixture(scope="module")
def facts(folder):
    found = defaultdict(list)
    run_traffic(folder, "shm", "capture-test:0", found)
    run_traffic(folder, "sim,sim_threads=on,sim_lkey=off,sim_first_qp=1", ":0", found)
    run_traffic(folder, "tcp", "127.0.0.1:0", found)
    run_traffic(folder, "roce", ":0", found)
    return found


@pytest.fixture(scope="module")
def cats(folder):
    """One rdmsg-cat has a disk that fills, and the other is killed once all has arrived."""
    cat, name = BUILD / "app/rdmsg-cat", f"capture-{uuid.uuid4().hex}"
    (folder / "disk").mkdir()
    (folder / "killed.pcapng").write_text("precious")
    script = (f"mount -t tmpfs -o size=64k none disk; {shlex.quote(str(cat))} --listen {name} "
              "--dev shm,capture=disk/full.pcapng >arrived || cp disk/full.pcapng .")
    apps = [App(["unshare", "--map-root-user", "--mount", "sh", "-ec", script], cwd=folder,
                start_new_session=True)]
    try:
        says(apps[0], "listening on")
        apps.append(App([cat, "--connect", name, "--dev", "shm,capture=~/killed.pcapng"],
                        stdin=subprocess.PIPE, env={**os.environ, "HOME": str(folder)}))
        says(apps[1], "capturing to")
        apps[1].stdin.write(STREAM)
        wait_until(lambda: (folder / "arrived").read_bytes() == STREAM)
        apps[1].stdin.write(b"The last words")
        wait_until(lambda: b"The last words" in (folder / "killed-2.pcapng").read_bytes())
        apps[1].kill()
        apps[0].exits(0)
    finally:
        if apps[0].poll() is None:
            os.killpg(apps[0].pid, signal.SIGKILL)
        for app in apps:
            app.kill()
            app.wait()
    return apps


class Packet(dict):
    def numbers(self, key):
        return [int(text, 0) for text in self.get(f"rdmsg.{key}", [])]

    def number(self, key):
        return next(iter(self.numbers(key)), None)

    @property
    def remarks(self):
        return self.get("_ws.expert.message", [])


@pytest.fixture(scope="module")
def shown(folder, facts, cats):
    """The packets of each capture."""
    captures.write(folder / "ethernet.pcap", [bytes.fromhex(text) for text in facts["ethernet"]])
    write_records(folder / "odd.pcap", [(data, len(data)) for data, _ in ODD_RECORDS])
    offer = hello(features=32 | 64 | 9 << 11)
    write_records(folder / "features.pcap", [(offer, len(offer))])
    write_records(folder / "damaged.pcap", damaged_records())
    paths = [path for path in folder.glob("*.pcap*") if path.name != "killed.pcapng"]
    paths.append(Path(__file__).resolve().with_name("released.pcapng"))
    options = {"env": {**os.environ, "HOME": str(folder)}, "cwd": folder, "timeout": DEADLINE}
    subprocess.check_call(["mergecap", "-a", "-I", "none", "-w", "all", *paths], **options)
    keys = re.findall(r'^declare\("\w+", "([\w.]+)"', PLUGIN.read_text(), re.MULTILINE)
    names = [f"rdmsg.{key}" for key in keys] + [
        "frame.interface_id", "frame.number", "frame.time_epoch", "frame.packet_flags_direction",
        "ip.src", "infiniband.bth.psn", "_ws.expert.message", "_ws.lua.error"]
    output = subprocess.check_output(["tshark", "-X", f"lua_script:{PLUGIN}", "-2", "-r", "all",
                                      "-Tjson", *(f"-e{name}" for name in names)], **options)
    packets = {path.stem: [] for path in paths}
    for packet in json.loads(output):
        fields = Packet(packet["_source"]["layers"])
        packets[paths[int(fields["frame.interface_id"][0])].stem].append(fields)
    return packets


def having(packets, **wanted):
    return [packet for packet in packets
            if all(packet.number(key.replace("__", ".")) == wanted[key] for key in wanted)]


def column(packets, key):
    return [number for packet in packets for number in packet.numbers(key)]


def texts(packets, key):
    return [text for packet in packets for text in packet.get(f"rdmsg.{key}", [])]


def assert_messages(packets, sent):
    assert column(packets, "message.length") == [len(text) // 2 for text in sent]
    assert texts(packets, "message.data") == [text for text in sent if text]


def test_each_end_shows_every_message_whole(shown, facts):
    for packets in having(shown["talk"], direction=OUT), having(shown["talk-2"], direction=IN):
        assert_messages(packets, facts["talk"])
        assert set(column(packets, "type")) == {MESSAGE, GRANTED, FRAGMENT, BATCH, CONTROL}
        batches = having(packets, type=BATCH)[:2]
        assert (column(batches, "count"), column(batches, "length")) == ([2, 2], [30, 0])
    assert_messages(having(shown["roce"], direction=OUT), facts["roce"])


@pytest.mark.parametrize("file, peer", [("local", "capture-test:"), ("stream", "127.0.0.1:")])
def test_a_transport_without_queues_is_shown_as_frames(shown, facts, file, peer):
    count = len(facts[file])
    for name, way, conn in zip([file, f"{file}-2"], [OUT, IN], facts[f"{file}_conn"], strict=True):
        packets = having(shown[name], direction=way)
        assert_messages(packets, facts[file])
        assert set(column(packets, "type")) == {MESSAGE, FRAGMENT, CONTROL}
        assert set(column(shown[name], "conn")) == {int(conn) % 2**32}
        assert set(column(packets, "tag")) == set(
            column(having(shown[name], record=ACCEPT), "handshake.tag"))
        assert having(having(packets, type=CONTROL)[-1:], finish=1, finish_ack=1, sent__total=count)
        answers = having(shown[name], direction=IN + OUT - way, type=CONTROL)
        assert having(answers[-1:], finish=1, finish_ack=1, sent__total=0, taken__total=count)
    assert texts(shown[file], "peer")[0].startswith(peer)


def test_a_capture_of_an_earlier_release_opens(shown):
    assert_messages(having(shown["released"], direction=IN), [b"hello\n".hex(), ""])


def test_a_closed_capture_is_complete(shown):
    for name in "talk", "talk-2", "roce", "local", "local-2", "stream", "stream-2", "released":
        assert shown[name][0].number("summary.closed") == 1
        assert [text for packet in shown[name] for text in packet.remarks] == [], name


def test_records_say_when_where_and_which_way(shown, facts, folder):
    for name, worker, conn in zip(["talk", "talk-2"], [7, 1023], facts["conn"], strict=True):
        packets = [packet for packet in shown[name] if packet.number("record") > LOSS]
        if name == "talk-2":
            assert packets.pop(0).number("worker") is None, "a request has no worker yet"
        assert {(packet.number("worker"), packet.number("conn")) for packet in packets} == {
            (worker, int(conn) % 2**32)}
        for packet in packets:
            assert int(packet["frame.packet_flags_direction"][0], 0) == packet.number("direction")
            written = (folder / f"{name}.pcapng").stat().st_mtime
            assert abs(float(packet["frame.time_epoch"][0]) - written) < DEADLINE
    times = [[float(packet["frame.time_epoch"][0]) for packet in having(shown[name], type=BATCH)]
             for name in ("talk", "talk-2")]
    assert times[0][0] < times[1][0] < times[0][1] < times[1][1]


def test_the_handshake(shown, facts):
    for name, way in ("talk", OUT), ("talk-2", IN):
        first, second = shown[name][1:3]
        assert having([first], record=CONNECT, direction=way, handshake__kind=1,
                      handshake__max_message=256 << 10,
                      handshake__incarnation=int(facts["incarnation"][0]))
        assert texts([first], "handshake.data") == [b"knock".hex()]
        assert having([second], record=ACCEPT, handshake__kind=2, handshake__worker=1023)
        assert set(column(having(shown[name], direction=way), "tag")) == {
            second.number("handshake.tag")}
    assert texts(shown["talk"], "peer")[0].startswith("198.18.")


def test_the_features_quiet_and_clear(shown):
    assert having(shown["features"], handshake__quiet=1, handshake__clear=1,
                  handshake__quiet_time=9, handshake__resume=0)


def test_fragments_name_their_message(shown):
    fragments = [packet for packet in shown["talk"] if "rdmsg.fragment.data" in packet]
    starts = having(fragments, fragment__offset=0)
    assert column(starts, "length") == [5001, 100000]
    for start in starts:
        parts = having(fragments, fragment__first=int(start["frame.number"][0]))
        lengths = [len(text) // 2 for text in texts(parts, "fragment.data")]
        assert sum(lengths) == start.number("length")
        assert column(parts, "fragment.offset") == [sum(lengths[:i]) for i in range(len(parts))]
        assert column(parts, "fragment.last") == [int(parts[-1]["frame.number"][0])] * len(parts)


def test_credits_grants_and_the_finish(shown, facts):
    ours, theirs = (having(shown["talk"], type=CONTROL, direction=way) for way in (OUT, IN))
    count = len(facts["talk"])
    # A shorter message asks too, if it comes before the window has grown.
    granted = len(having(shown["talk"], type=GRANTED, direction=OUT))
    assert having(ours[-1:], finish=1, finish_ack=1, asks__total=granted, ask_length=100000,
                  sent__total=count, taken__total=0)
    assert having(theirs[-1:], finish=1, finish_ack=1, grants__total=granted, taken__total=count)
    assert having(ours[:1], finish=0, finish_ack=0)
    limits = column(theirs, "limit.total")
    assert limits == sorted(limits) and count < limits[-1] < 1000


@pytest.mark.parametrize("name", ["talk", "local", "stream"])
def test_reads_and_writes(shown, name):
    (read,), (write,) = having(shown[name], record=READ), having(shown[name], record=WRITE)
    assert column([read, write], "transfer.length") == [1234, 4321]
    assert write.number("transfer.address") - read.number("transfer.address") == 2000


def test_a_failed_completion(shown):
    (failure,) = having(shown["denied"], record=FAILURE)
    assert failure.remarks == ["remote access error"]
    assert failure.number("conn") == having(shown["denied"], record=READ)[0].number("conn")


def test_refusals(shown):
    refused, unheard = having(shown["refused"], record=REJECT)
    assert (refused.remarks, refused.number("refusal.code")) == (["Refused: rejected"], 4711)
    assert unheard.remarks == ["Nobody listens"]


def test_resuming(shown):
    packets = shown["resumed"]
    first = having(packets, record=ACCEPT, handshake__resume=1, handshake__resuming=0)
    again = having(packets, record=CONNECT, handshake__resuming=1)
    assert set(texts(again, "ticket.token")) == set(texts(first, "ticket.token")) != set()
    assert again[0].number("ticket.incarnation") == first[0].number("handshake.incarnation")
    assert len(set(column(packets, "conn"))) == 1
    assert having(packets, type=FAREWELL, direction=OUT)


def test_the_names_of_reasons_are_the_librarys():
    enum = re.search(r"enum rdmsg_reason {(.*?)};", (ROOT / "lib/msg/rdmsg.h").read_text(), re.S)
    names = re.search(r"REASONS = {(.*?)}", PLUGIN.read_text(), re.S)
    assert re.findall(r"\w+", names[1]) == re.findall(r"\trdmsg_reason_(\w+)", enum[1].lower())


def test_a_snap_length_keeps_the_headers(shown, facts):
    packets = having(shown["snap"], direction=OUT)
    assert column(packets, "message.length") == [len(text) // 2 for text in facts["snap"]]
    assert texts(packets, "message.data")[0] == facts["snap"][0][:2 * 24]
    assert {remark for packet in packets for remark in packet.remarks} == {"Cut"}
    assert not any(packet.remarks for packet in having(packets, type=CONTROL))


def test_a_file_at_its_limit_says_so(shown, facts, folder):
    summary = shown["limit"][0]
    assert (folder / "limit.pcapng").stat().st_size <= 4096
    assert having([summary], summary__closed=1, summary__stopped=1, summary__dropped=0)
    sent = len(having(shown["snap"], record=FRAME, direction=OUT))
    assert len(shown["limit"]) + summary.number("summary.unwritten") > sent > 50
    assert "limit.pcapng is full" in facts["log"][0]


def test_a_full_ring_says_what_it_dropped_and_where(shown, facts):
    packets = shown["ring"]
    assert packets[0].number("summary.dropped") == sum(column(packets, "lost")) == 3
    story = [packet.number("message.length") or "lost" for packet in packets
             if packet.number("message.length") or packet.number("lost")]
    assert story[0] == 10 and set(story[1:-1]) == {"lost"} and story[-1] == 11
    assert "ring.pcapng lacks 3 records" in facts["log"][0]


def test_a_full_disk_stops_only_the_capture(shown, cats):
    summary = shown["full"][0]
    assert having([summary], summary__closed=1, summary__stopped=2)
    data = bytes.fromhex("".join(texts(shown["full"], "message.data")))
    assert data and STREAM.startswith(data) and summary.number("summary.unwritten") > 0
    assert cats[0].said.count("No space left on device") == 1


def test_a_killed_process_leaves_a_valid_file(shown):
    packets = shown["killed-2"]
    assert packets[0].remarks == ["Its engine runs still, or was killed"]
    assert "".join(texts(packets, "message.data")) == (STREAM + b"The last words").hex()


def test_files_are_private_and_never_replaced(shown, folder):
    assert (folder / "killed.pcapng").read_text() == "precious"
    assert (folder / "killed-2.pcapng").stat().st_mode & 0o777 == 0o600
    assert not (folder / "off").exists()


def test_frames_within_roce(shown, facts):
    packets = shown["ethernet"]
    assert not [text for packet in packets for text in packet.remarks]
    assert set(column(packets, "handshake.incarnation")) == set(
        column(shown["roce"], "handshake.incarnation"))
    # The driver sends a packet again if a slow machine does not acknowledge it in time.
    sent = {packet["infiniband.bth.psn"][0]: packet for packet in packets
            if packet.get("ip.src") == ["198.18.0.1"] and "rdmsg.type" in packet}.values()
    frames = having(shown["roce"], record=FRAME, direction=OUT)
    assert len(sent) > 50
    for key in "type", "length", "limit":
        assert column(sent, key) == column(frames[:len(sent)], key)
    assert_messages(sent, facts["roce"][:-2])


def test_odd_records_are_flagged(shown):
    assert [packet.remarks for packet in shown["odd"]] == [
        [remark] if remark else [] for _, remark in ODD_RECORDS]


def test_nothing_makes_a_lua_error(shown):
    assert len(shown["damaged"]) == len(list(damaged_records()))
    for packets in shown.values():
        assert not [packet for packet in packets if "_ws.lua.error" in packet]
    for (data, kept), packet in zip(damaged_records(), shown["damaged"]):
        assert ("Cut" in packet.remarks) == (kept < len(data))
