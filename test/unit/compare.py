#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""usertools/rdmsg-compare: the shape of its output, its arithmetic and its errors. Never speed.

usage: compare.py RDMSG_PERF
"""

import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

TOOL = Path(__file__).resolve().parents[2] / "usertools/rdmsg-compare"
CPUS = sorted(os.sched_getaffinity(0))

sys.path.insert(0, str(TOOL.parent))
from rdmsg_compare import cli, model, rounds  # noqa: E402

needs_two_cpus = unittest.skipIf(len(CPUS) < 2, "the tool needs two CPUs")


def compare(*arguments, **options):
    command = [TOOL, "--perf", PERF, "--rounds", "1", "--seconds", "0.02", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


class Compare(unittest.TestCase):
    def output_of(self, *arguments):
        run = compare(*arguments)
        self.assertEqual(run.returncode, 0, run.stderr)
        return run.stdout.splitlines()

    def assert_fails(self, run, status, words):
        self.assertEqual(run.returncode, status, run.stderr)
        self.assertIn(words, run.stderr)
        self.assertNotIn("Traceback", run.stderr)

    @needs_two_cpus
    def test_json_has_one_object_for_each_case(self):
        results = [json.loads(line) for line in self.output_of("--json", "--cases", "Burst, 4K")]
        self.assertEqual([result["case"] for result in results], ["burst", "4k"])
        for result in results:
            self.assertEqual(result["peer_name"], "UCX")
            self.assertGreater(result["rdmsg"], 0)
            self.assertAlmostEqual(result["ratio"], result["rdmsg"] / result["peer"])
            self.assertEqual(result["ratios"], [result["ratio"]])

    @needs_two_cpus
    def test_roce_is_compared_over_memif_and_veth(self):
        lines = self.output_of("--json", "--cases", "veth-lat,roce-rate")
        rate, latency = map(json.loads, lines)
        self.assertEqual((rate["group"], rate["peer_name"]), ("roce", "testpmd"))
        self.assertIn("links differ", rate["about"])
        self.assertEqual((latency["group"], latency["peer_name"]), ("veth", "UCX"))
        for result in rate, latency:
            self.assertGreater(min(result["rdmsg"], result["peer"]), 0)

    def test_a_group_stands_for_its_cases(self):
        names = [case.name for case in cli.parse_cases("veth-1m, lat, VETH")]
        self.assertEqual(names, ["veth-1m", "lat", "veth-lat"])

    @needs_two_cpus
    def test_the_table_is_aligned(self):
        head, median, tail = self.output_of("--cases", "lat")[-3:]
        self.assertRegex(median, r"^64 B latency.* us +[\d.]+ +[\d.]+ UCX +[\d.]+ .* to .* lower$")
        self.assertRegex(tail, r"^  99.9th percentile +us +[\d.]+$")
        self.assertEqual(head.index("unit"), median.index(" us ") + 1)

    def test_rounds_alternate_and_take_the_best_variant(self):
        order = []

        class Scripted:
            def __init__(self, name, *rounds):
                self.name, self.rounds = name, iter(rounds)

            def measure(self, bench, size):
                order.append(self.name)
                return [{"p50_us": figure} for figure in next(self.rounds)]

        case = model.Case("c", "", 64, model.LATENCY, Scripted("a", [1], [6], [8]),
                          Scripted("b", [2, 9], [9, 2], [8, 9]))
        result = rounds.compare(case, None, 3)
        self.assertEqual("".join(order), "abbaab")
        self.assertEqual([result[key] for key in ("rdmsg", "peer", "ratio", "ratio_min",
                                                  "ratio_max")], [6, 2, 1, 0.5, 3])

    def test_bad_usage_is_explained(self):
        self.assert_fails(compare("--cases", "lat,fast"), 2, "name any of lat, burst")
        self.assert_fails(compare("--rounds", "0"), 2, "give 1 to 1000")
        self.assert_fails(compare("--seconds", "nan"), 2, "give 0.001 to 60")

    def test_one_cpu_is_refused(self):
        run = compare(preexec_fn=lambda: os.sched_setaffinity(0, CPUS[:1]))
        self.assert_fails(run, 1, "Only one CPU")

    @needs_two_cpus
    def test_a_missing_or_failing_tool_is_named(self):
        self.assert_fails(compare(env={"PATH": os.devnull}), 1, "install Debian's package")
        self.assert_fails(compare("--perf", os.devnull), 1, "build it with usertools/quickstart")
        self.assert_fails(compare("--perf", "false"), 1, "false did not start listening")


if __name__ == "__main__":
    PERF = sys.argv.pop(1)
    unittest.main()
