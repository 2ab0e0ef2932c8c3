# SPDX-License-Identifier: BSD-3-Clause
"""What the report's text hides, what it keeps, and how long it grows."""

import pytest
from rdmsg_hardware.redact import Names, redact
from rdmsg_hardware.report import QUOTE_WIDTH, Check, Part, Report

NAMES = Names(["zebra.lab.example", "ip-10-0-0-7", "debian"], ["alice"], ["/srv/team/rdmsg"])


@pytest.mark.parametrize("text, left", [
    ("to 198.18.0.1:7400.", "to <address>:7400."),
    ("ip=10.0.0.1/24,x", "ip=<address>/24,x"),
    ("[2001:db8::2]:7400 or ::1", "[<address>]:7400 or <address>"),
    ("GID[ 3]: ::ffff:198.18.0.1, RoCE v2", "GID[ 3]: <address>, RoCE v2"),
    ("fe80::202:c9ff:fe00:1%eth0", "<address>%eth0"),
    ("2001:db8:1:2:3:4:5:6 2001:db8:1:2:3:4:5::", "<address> <address>"),
    ("GID: 00:00:00:00:00:00:00:00:00:00:255:255:198:18:00:02", "GID: <address>"),
    ("GID: 254:128:00:00:00:00:00:00:80:84:00:255:254:00:00:02", "GID: <address>"),
    ("52:54:00:AB:00:02 52-54-00-ab-00-02 5254.00ab.0002", "<address> <address> <address>"),
    ("guid 0002:c903:0000:0001 0x0002c90300000001", "guid <address> <address>"),
    ("dev=rocex525400fffe123456 on enx525400123456", "dev=rocex<address> on enx<address>"),
    ("LID 0x1a QPN 0x11, dlid=7, sm_lid:\t3", "LID <address> QPN 0x11, dlid=<address>, "
     "sm_lid:\t<address>"),
    ('[rqpn 0x11 rlid 26] {"lid": 26}', '[rqpn 0x11 rlid <address>] {"lid": <address>}'),
    ("[zebra:812 :0] ZEBRA zebra-ib zebra.lab.example", "[<host>:812 :0] <host> <host>-ib <host>"),
    ("zebra.other.example in lab.example", "<host> in <host>"),
    ("ip-10-0-0-7 alice@debian", "<host> <user>@<host>"),
    ("/home/bob/key /srv/team/rdmsg/lib/a.c", "/home/<user>/key <folder>/lib/a.c"),
])
def test_what_is_hidden(text, left):
    assert redact(text, NAMES) == left


@pytest.mark.parametrize("text", [
    "test_send.c:120:7: error: 0x5 != 0x7", "0000:3b:00.0", "Debian 12, DPDK 22.11.11",
    "invalid 12, valid: 3, malice", "12:34:56", "1,234,567 messages at 12.5 GB/s",
])
def test_what_is_kept(text):
    assert redact(text, NAMES) == text


def test_a_version_may_look_like_an_address_but_names_nobody():
    part = Part("Host", {"firmware": "218.0.153.0", "system": "6.1.0-zebra"}, {"x": "218.0.153.0"})
    text = Report(NAMES, [part]).text()
    assert text.count("218.0.153.0") == 1 and "6.1.0-<host>" in text


def test_output_is_cut_only_once_it_is_clean():
    said = "".join(f"{'.' * (QUOTE_WIDTH - cut)} 198.18.0.1\n" for cut in range(12))
    check = Check("a", "FAIL", "", f"{said}```\n\33[2J")
    text = Report(NAMES, [Part("Host", checks=[check])]).text()
    assert "19" not in text and "\33" not in text and text.count("\n```") == 1


def test_a_name_in_colour_is_hidden():
    check = Check("a", "FAIL", "", "\33[01;31m\33[Kzebra\33[m: \33[1malice")
    assert "    <host>: <user>\n" in Report(NAMES, [Part("Host", checks=[check])]).text()


def test_the_cause_survives_a_long_output():
    said = "noise\n" * 50 + "Fatal: the cause\n" + "lib.so(handle_error+0x2c)\n" * 50 + "the end"
    text = Report(NAMES, [Part("Host", checks=[Check("a", "FAIL", "", said)])]).text()
    assert "...\n    Fatal: the cause\n    ...\n" in text and "the end" in text


def test_the_worst_report_fits_a_bug_tracker():
    checks = [Check(f"engine/mlx5/case_{number}", "FAIL", "failed", f"{number} {'x' * 500}\n" * 500)
              for number in range(280)]
    text = Report(NAMES, [Part("Host", checks=checks)]).text()
    assert len(text) < 65536 and "case_279" in text
