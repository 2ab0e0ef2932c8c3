#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""Programs that talk between two processes. Run under on-model, with the path of rdmsg-perf."""

import json
import re
import socket
import subprocess
import sys
import time
import unittest
from pathlib import Path

DEADLINE = 120
LOOPBACK = "127.0.0.1"


def is_listening(port):
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    return re.search(rf":{port:04X} 0+:0000 0A ", tables) is not None


class TwoProcesses(unittest.TestCase):
    def setUp(self):
        with socket.create_server((LOOPBACK, 0)) as probe:
            self.port = probe.getsockname()[1]

    def start(self, words):
        process = self.enterContext(
            subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        self.addCleanup(process.kill)
        return process

    def converse(self, server_words, client_words):
        """Both must succeed without a complaint. Returns what each printed."""
        server = self.start(server_words)
        deadline = time.monotonic() + DEADLINE
        while not is_listening(self.port):
            self.assertIsNone(server.poll())
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
        outputs = []
        for process in [self.start(client_words), server]:
            output, said = process.communicate(timeout=DEADLINE)
            self.assertEqual(process.returncode, 0, said)
            self.assertEqual([line for line in said.splitlines() if "listening" not in line], [])
            outputs.append(output)
        return outputs

    def pingpong(self, command):
        words = f"{command} --gid-idx 3 --iters 100 --port {self.port}".split()
        for output in self.converse(words, words + [LOOPBACK]):
            self.assertIn("100 iters in", output)
            self.assertNotIn("invalid data", output)

    def test_rc_pingpong(self):
        self.pingpong("ibv_rc_pingpong --chk --size 70000")

    def test_rc_pingpong_asleep_on_a_completion_channel(self):
        self.pingpong("ibv_rc_pingpong --events --new_send --size 16")

    def test_srq_pingpong(self):
        self.pingpong("ibv_srq_pingpong --chk --num-qp 4")

    def perf(self, server, client, options):
        address = f"{LOOPBACK}:{self.port}"
        keys = "cm=tcp,max_conns=16,timeout=2min,connect_timeout=2min"
        output, _ = self.converse(
            [PERF, "--dev", f"{server},{keys}", "--listen", address],
            [PERF, "--dev", f"{client},{keys}", "--connect", address, "--verify", "--json",
             "--warmup", "0", "--count", "20", *options.split()])
        results = [json.loads(line) for line in output.splitlines()]
        self.assertEqual({result["test"] for result in results},
                         {"lat", "rate", "rpc", "read", "write", "churn"})
        for result in results:
            self.assertEqual([result[key] for key in ["driver", "verify", "messages", "errors"]],
                             [client, True, 20, 0])

    def test_perf_between_mlx5_ends(self):
        self.perf("mlx5", "mlx5", "")

    def test_perf_from_mlx5_to_verbs(self):
        self.perf("verbs", "mlx5", "--size 70001 --conns 3")

    def test_perf_from_verbs_to_mlx5(self):
        self.perf("mlx5", "verbs", "--size 20 --conns 2")


if __name__ == "__main__":
    PERF = sys.argv.pop(1)
    unittest.main(verbosity=2)
