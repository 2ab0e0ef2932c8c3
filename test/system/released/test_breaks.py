# SPDX-License-Identifier: BSD-3-Clause
"""Each kind of break fails the check, and no compatible addition does."""

import contextlib
import io
import json
import subprocess
import tempfile
import unittest
from pathlib import Path

import headers
import interface
import outputs
import product
import record

BROKEN, UNRECORDED = 1, interface.SKIPPED

HEADER = """
#define LIMIT (1 << 4) /* bytes */
#define NAME "name"
typedef unsigned long handle_t;
enum reason { FIRST = 1, SECOND };
struct fixed { int type; int reserved; union { struct { short a, b; } one; char padding[8]; }; };
struct conf { unsigned size; int id; char data[LIMIT]; };
extern int offset;
int send_one(handle_t conn, const struct conf *conf);
static inline int twice(int n) { return 2 * n; }
"""
VERSION_MAP = "V1 { global: first; second; local: *; };"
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

    def test_headers(self):
        self.expect(lambda text: headers.facts([self.file("api.h", text)], []), HEADER, [
            ("(1 << 4)", "16", 0),
            ("handle_t conn", "handle_t connection", 0),
            ("(1 << 4)", "32", BROKEN),
            ('"name"', '"other"', BROKEN),
            ("unsigned long", "unsigned", BROKEN),
            ("FIRST = 1,", "FIRST = 1, BETWEEN,", BROKEN),
            (", SECOND", "", BROKEN),
            ("SECOND", "SECOND, THIRD", UNRECORDED),
            ("short a, b", "short b, a", BROKEN),
            ("int type", "unsigned type", BROKEN),
            ("[8]; };", "[8]; }; int more;", BROKEN),
            ("int reserved", "int flags", UNRECORDED),
            ("char padding", "int two; char padding", UNRECORDED),
            ("int id;", "int more; int id;", BROKEN),
            ("int id;", "", BROKEN),
            ("data[LIMIT];", "data[LIMIT]; int more;", UNRECORDED),
            ("extern int", "extern long", BROKEN),
            ("conf *conf", "conf *conf, int flags", BROKEN),
            ("int send_one", "void send_one", BROKEN),
            ("extern", "int send_two(void); extern", UNRECORDED),
            ("2 * n", "3 * n", BROKEN),
        ])

    def test_symbols(self):
        def link(text):
            soname, script = text.split(" ", 1)
            subprocess.run(["cc", "-shared", "-nostdlib", "-o", "lib.so", "lib.o",
                            f"-Wl,-soname,{soname},--version-script,{self.file('map', script)}"],
                           cwd=self.folder, check=True)
            return product.exported(self.folder / "lib.so")

        source = self.file("lib.c", "void first(void) {} void second(void) {} int third;")
        subprocess.run(["cc", "-c", "-fPIC", source], cwd=self.folder, check=True)
        self.expect(link, f"lib.so.0 {VERSION_MAP}", [
            ("second;", "", BROKEN),
            ("V1", "V2", BROKEN),
            ("so.0", "so.1", BROKEN),
            ("*; };", "*; }; V2 { third; } V1;", UNRECORDED),
        ])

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
