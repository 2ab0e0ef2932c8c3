# SPDX-License-Identifier: BSD-3-Clause
"""Each kind of break fails the check, and no compatible addition does."""

import contextlib
import io
import json
import tempfile
import unittest
from pathlib import Path

import interface
import outputs
import product
import record

BROKEN, UNRECORDED = 1, interface.SKIPPED

HELP = """
  -h, --help   Print this
  --size VALUE   Bytes
                 (1 to 4KiB; default 64)
  --sort {age,rate}
  --json   As JSON
"""
JSON = '{"rate": 1, "ports": [{"id": 0}]}'


class Breaks(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.records = self.folder / "records"
        self.output = self.enterContext(contextlib.redirect_stdout(io.StringIO()))

    def expect(self, facts_of, text, edits):
        record.write(self.records, {"part": list(facts_of(text))})
        for old, new, status in edits:
            with self.subTest(old=old, new=new):
                self.assertIn(old, text)
                facts = list(facts_of(text.replace(old, new)))
                self.assertEqual(interface.check(self.records, {"part": facts}), status)

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def test_options(self):
        def facts_of(text):
            return product.option(*text.split("|"))

        self.expect(facts_of, "timeout|5s|10ms to 1h, or auto", [
            ("5s", "3s", 0),
            ("timeout", "time_out", BROKEN),
            ("10ms", "1s", BROKEN),
            ("1h", "59min", BROKEN),
            (", or auto", "", BROKEN),
            ("10ms to 1h", "500us to 24h", UNRECORDED),
        ])
        self.expect(facts_of, "slow|hold|one of hold, drop", [
            ("|hold|", "|drop|", BROKEN),
            (", drop", "", BROKEN),
            ("drop", "drop, spill", UNRECORDED),
        ])

    def test_flags(self):
        def facts_of(text):
            tool = self.file("tool", f"#!/bin/sh\necho '{text}'")
            tool.chmod(0o755)
            return product.flags_in(tool)

        self.expect(facts_of, HELP, [
            ("Bytes", "Octets", 0),
            ("--size", "--length", BROKEN),
            ("4KiB", "4095", BROKEN),
            ("age,", "", BROKEN),
            ("-h, ", "", BROKEN),
            ("--json", "--json FILE", BROKEN),
            ("As JSON", "As JSON\n  --quiet   Less", UNRECORDED),
        ])

    def test_json(self):
        self.expect(lambda text: outputs.shape("tool", json.loads(text)), JSON, [
            ("1", "2.5", 0),
            ("1", '"1"', BROKEN),
            ("rate", "speed", BROKEN),
            ('"id"', '"port"', BROKEN),
            ("0}", '0, "name": ""}', UNRECORDED),
        ])

    def test_every_real_record_misses_an_entry_and_itself(self):
        parts = record.read(interface.RECORDS)
        self.assertEqual(parts.keys(), {part.__name__ for part in product.PARTS})
        for name, facts in parts.items():
            others = {other: parts[other] for other in parts if other != name}
            self.assertEqual(interface.check(interface.RECORDS, others), BROKEN)
            self.assertEqual(interface.check(interface.RECORDS, {**others, name: facts[:-1]}),
                             BROKEN)
            self.assertIn(f"{name}.txt: removed: {facts[-1]}", self.output.getvalue())

    def test_recording_a_break_takes_force(self):
        for facts, force, status, kept in [
            (["a == 1"], False, 0, ["a == 1"]),
            (["a == 1", "b"], False, 0, ["a == 1", "b"]),
            (["a == 2", "b", "c"], False, BROKEN, ["a == 1", "b"]),
            (["b"], False, BROKEN, ["a == 1", "b"]),
            (["b"], True, 0, ["b"]),
        ]:
            self.assertEqual(interface.update(self.records, {"part": facts}, force), status)
            self.assertEqual(record.read(self.records), {"part": kept})


if __name__ == "__main__":
    unittest.main()
