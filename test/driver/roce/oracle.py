#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""tshark and scapy judge the driver's parser on the kernel's frames, and the driver's own frames.

Usage: oracle.py PARSER TRAFFIC KERNEL_CAPTURE
"""
import json
import subprocess
import sys
import tempfile

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

HEADERS = ["bth.opcode", "bth.destqp", "bth.psn", "bth.a", "reth.va", "reth.r_key", "reth.dmalen",
           "aeth.syndrome", "aeth.msn", "deth.q_key", "deth.srcqp"]
OTHERS = ["_ws.malformed", "_ws.expert.severity", "ip.checksum.status", "ip.dsfield.dscp",
          "vlan.id", "vlan.priority", "arp.opcode", "infiniband.mad.attributeid",
          "infiniband.cm.req.prim_sl"]
# These would take rdmsg's payloads for their own.
GUESSERS = ["rpcordma", "smb_direct", "iser", "nvme-rdma", "lnet", "smc", "infiniband_sdp", "fcoib"]
ATOMICS = {0x13, 0x14}  # tshark files their address and key under the RETH
EVERY_OPCODE = {0, 1, 2, 4, 6, 7, 8, 10, 12, 13, 14, 15, 16, 17, 0x64, 0x81}
EXPERT_WARNING = 0x600000


def dissect(capture):
    fields = [f"infiniband.{name}" for name in HEADERS] + OTHERS
    command = ["tshark", "-r", capture, "-Tjson", "-oip.check_checksum:TRUE"]
    command += [f"--disable-protocol={name}" for name in GUESSERS]
    frames = json.loads(subprocess.check_output(command + [f"-e{name}" for name in fields]))
    return [{name.removeprefix("infiniband."): values[0]
             for name, values in frame["_source"]["layers"].items()} for frame in frames]


def numbers(frames, name):
    return {int(frame[name], 0) for frame in frames if name in frame}


def parse(parser, packets):
    text = "".join(packet.hex() + "\n" for packet in packets)
    lines = subprocess.check_output([parser], input=text, text=True).splitlines()
    return [json.loads(line) for line in lines]


def judge(parser, capture):
    """Returns tshark's view of all frames, and the bytes of the IP packets."""
    frames = dissect(capture)
    pairs = [(frame, Ether(data))
             for frame, (data, _) in zip(frames, RawPcapReader(capture), strict=True)]
    pairs = [(frame, packet[IP]) for frame, packet in pairs if IP in packet]
    packets = [ip.original[:ip.len] for _, ip in pairs]
    for (frame, _), data, ours in zip(pairs, packets, parse(parser, packets), strict=True):
        theirs = {name: int(frame[name], 0) for name in HEADERS if name in frame}
        if theirs["bth.opcode"] in ATOMICS:
            theirs = {name: value for name, value in theirs.items() if "reth" not in name}
        assert ours == theirs, (ours, theirs)
        rebuilt = IP(data)
        rebuilt[BTH].icrc = None
        assert bytes(rebuilt)[-4:] == data[-4:], frame
    return frames, packets


def check_kernel(parser, capture):
    _, packets = judge(parser, capture)
    assert len(packets) == 130
    spoiled = [data[:-5] + bytes([data[-5] ^ 1]) + data[-4:] for data in packets]
    assert parse(parser, spoiled) == [{"refused": "icrc"}] * len(packets)


def check_own(parser, traffic, keys):
    with tempfile.NamedTemporaryFile(suffix=".pcap") as capture:
        subprocess.run([traffic, keys], stdout=capture, check=True)
        frames, _ = judge(parser, capture.name)
    for frame in frames:
        assert "_ws.malformed" not in frame, frame
        assert int(frame.get("_ws.expert.severity", "0")) < EXPERT_WARNING, frame
    assert numbers(frames, "ip.checksum.status") == {1}
    assert numbers(frames, "bth.opcode") == EVERY_OPCODE, numbers(frames, "bth.opcode")
    assert 0x60 in numbers(frames, "aeth.syndrome")
    assert numbers(frames, "mad.attributeid") == {0x10, 0x12, 0x13, 0x14, 0x15, 0x16}
    assert numbers(frames, "arp.opcode") >= {1, 2}
    return frames


def main():
    parser, traffic, kernel = sys.argv[1:]
    check_kernel(parser, kernel)
    assert not numbers(check_own(parser, traffic, "mtu=1024"), "vlan.id")
    frames = check_own(parser, traffic, "mtu=256,vlan=100,dscp=26")
    assert all(frame["vlan.id"] == "100" for frame in frames)
    roce = [frame for frame in frames if "bth.opcode" in frame]
    assert numbers(roce, "ip.dsfield.dscp") == {26} and numbers(roce, "vlan.priority") == {3}
    assert numbers(roce, "cm.req.prim_sl") == {3}


main()
