# SPDX-License-Identifier: BSD-3-Clause
"""Each kind of break of a C ABI is reported, and no compatible addition is."""

import lzma
import tempfile
import unittest
from pathlib import Path

import abi
from programs import output_of

# A header, a source file, a version script and a soname.
LIBRARY = """
typedef unsigned long handle_t;
enum reason { FIRST = 1, SECOND };
struct fixed { int type; int reserved; union { struct { short a, b; } one; char padding[8]; }; };
struct conf { unsigned size; int id; int port; char data[16]; };
struct pools { struct opaque *rx, *tx; };
---
#include "api.h"
struct opaque { int hidden; };
int offset;
int send_one(handle_t conn, const struct conf *conf) { return 0; }
void wait_one(struct pools *pools, struct fixed *event) {}
void later(void) {}
---
V1 { global: offset; send_one; wait_one; local: *; };
---lib.so.0"""

ADDITIONS = [
    ("handle_t conn", "handle_t connection"),
    ("SECOND", "SECOND, THIRD"),
    ("int reserved", "int flags"),
    ("char padding", "int two; char padding"),
    ("short a, b;", "short a, b; int c;"),
    ("data[16];", "data[16]; long more;"),
    ("int hidden", "long more, hidden"),
    ("*; };", "*; }; V2 { later; } V1;"),
]
BREAKS = [
    ("unsigned long", "unsigned"),
    ("FIRST = 1,", "FIRST = 1, BETWEEN,"),
    (", SECOND", ""),
    ("short a, b", "short b, a"),
    ("int type", "unsigned type"),
    ("int type", "int kind"),
    ("[8]; };", "[8]; }; int more;"),
    ("int id;", "int more; int id;"),
    ("int id; int port;", "int port; int id;"),
    ("int id; int port; char data[16];", "int port; int id; char data[16]; int more;"),
    ("*rx, *tx", "*tx, *rx"),
    ("int id;", ""),
    ("data[16]", "data[32]"),
    ("int offset", "long offset"),
    ("conf *conf", "conf *conf, int flags"),
    ("int send_one", "long send_one"),
    (" send_one;", ""),
    ("V1", "V2"),
    ("so.0", "so.1"),
]


class Abi(unittest.TestCase):
    def dumps(self, text):
        *texts, soname = text.split("---")
        header, source, script, library = (self.folder / name
                                           for name in ("api.h", "lib.c", "map", "lib.so"))
        for path, content in zip((header, source, script), texts):
            path.write_text(content)
        output_of("cc", "-g", "-shared", "-fPIC", "-o", library, source,
                  f"-Wl,-soname,{soname},--version-script,{script}")
        return abi.dumps([library], [header], [], self.folder)

    def test_the_baseline_has_the_public_structs_alone(self):
        text = lzma.decompress((abi.BASELINE / "librdmsg.abi.xz").read_bytes()).decode()
        self.assertIn("<class-decl name='rdmsg_event' size-in-bits='768'", text)
        self.assertNotRegex(text, "name='(rdmsg_worker|rte_mbuf)' size|path='/")

    def test_edits(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        released = self.dumps(LIBRARY)
        for old, new in ADDITIONS + BREAKS:
            with self.subTest(old=old, new=new):
                self.assertIn(old, LIBRARY)
                now = self.dumps(LIBRARY.replace(old, new))
                report = "".join(abi.breaks(released[name], now[name], self.folder)
                                 for name in released)
                self.assertEqual(bool(report), (old, new) in BREAKS, report)


if __name__ == "__main__":
    unittest.main()
