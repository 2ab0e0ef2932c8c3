#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""The kernel's management datagrams decode to what tshark says, and are built again alike."""
import ipaddress
import json
import subprocess
import sys

MAD = slice(20, 276)  # of the UDP payload
COMMON = {"kind": "mad.attributeid", "transaction": "mad.transactionid"}
FIELDS = {
    0x10: {
        "sender_id": "cm.req", "guid": "cm.req.localcaguid", "qp_num": "cm.req.localqpn",
        "receive_psn": "cm.req.startpsn", "reads_in": "cm.req.responderres",
        "reads_out": "cm.req.initdepth", "uses_srq": "cm.req.srq", "mtu": "cm.req.pppmtu",
        "sender_ip": "cm.req.ip_cm.sip4", "receiver_ip": "cm.req.ip_cm.dip4",
        "sender_port": "cm.req.ip_cm.sport", "receiver_port": "cm.req.serviceid.dport",
        "traffic_class": "cm.req.prim_tfcclass", "retries": "cm.req.maxcmretr",
        "time": "cm.req.localresptout", "service_level": "cm.req.prim_sl",
    },
    0x12: {
        "sender_id": "cm.rej.localcommid", "receiver_id": "cm.rej.remotecommid",
        "subject": "cm.rej.msgrej", "reason": "cm.rej.reason",
    },
    0x13: {
        "sender_id": "cm.rep", "receiver_id": "cm.rep.remotecommid", "qp_num": "cm.rep.localqpn",
        "receive_psn": "cm.rep.startpsn", "reads_in": "cm.rep.respres",
        "reads_out": "cm.rep.initdepth", "uses_srq": "cm.rep.srq", "guid": "cm.rep.localcaguid",
    },
    0x14: {"sender_id": "cm.rtu.localcommid", "receiver_id": "cm.rtu.remotecommid"},
    0x15: {
        "sender_id": "cm.dreq.localcommid", "receiver_id": "cm.dreq.remotecommid",
        "qp_num": "cm.req.remoteqpneecn",
    },
    0x16: {"sender_id": "cm.drsp.localcommid", "receiver_id": "cm.drsp.remotecommid"},
}
# Bytes in which the driver has a choice of its own: retries, flow label, rate and timeouts.
OWN_CHOICE = {0x10: {71, 74, 112, 113, 114, 115, 119}, 0x13: {50, 51}}


def number(key, text):
    if key.endswith("_ip"):
        return int(ipaddress.IPv4Address(text))
    return 128 << int(text, 0) if key == "mtu" else int(text, 0)


def main():
    decoder, capture = sys.argv[1:]
    names = {name for table in (COMMON, *FIELDS.values()) for name in table.values()}
    command = ["tshark", "-r", capture, "-Y", "infiniband.mad", "-Tjson", "-eudp.payload"]
    command += [f"-einfiniband.{name}" for name in names]
    frames = [frame["_source"]["layers"] for frame in json.loads(subprocess.check_output(command))]
    mads = [bytes.fromhex(frame["udp.payload"][0])[MAD] for frame in frames]
    lines = subprocess.check_output([decoder], input=b"".join(mads)).splitlines()
    decoded = [json.loads(line) for line in lines]
    assert {ours["kind"] for ours in decoded} == set(FIELDS)
    for frame, mad, ours in zip(frames, mads, decoded, strict=True):
        for key, name in (COMMON | FIELDS[ours["kind"]]).items():
            assert ours[key] == number(key, frame[f"infiniband.{name}"][0]), (key, frame, ours)
        differing = {i for i, byte in enumerate(bytes.fromhex(ours["rebuilt"])) if byte != mad[i]}
        assert differing <= OWN_CHOICE.get(ours["kind"], set()), (differing, ours)


if __name__ == "__main__":
    main()
