# SPDX-License-Identifier: BSD-3-Clause
"""Runs every job between two ends, as the one that dials."""

from dataclasses import dataclass
from itertools import zip_longest

from rdmsg_compare.model import Figures, Metric

from .child import Child, Failed
from .jobs import JOBS, PERFTEST, REMARKS
from .programs import RIVALS, Perf, Program, program_for, why_not
from .report import FAILED, NOT_RUN, Check, Part
from .server import FEWEST, MOST, Server
from .session import Session
from .target import Target

USUAL_COUNT = 1000
PERFTEST_RETRIES = 4
# With rdma_cm, perftest's client may dial again before its server listens again. And on a busy
# host, either end may fail to calibrate its clock.
PERFTEST_TRANSIENTS = ("Failed to connect RDMA CM events", "Correlation coefficient")


def figure(metric: Metric, figures: Figures) -> str:
    return f"{figures[metric.key] / metric.scale:.4g}"


@dataclass
class Pair:
    session: Session
    part: Part
    target: Target
    server: Server | None  # with none, one process is both ends

    def figures(self, client: Program, child: Child) -> Figures:
        with child:
            output = child.finish(self.session.patience + 2 * self.session.seconds)
            try:
                figures, metric = client.read(output), client.job.metric
                if metric and not figures[metric.key] > 0:
                    raise ValueError
            except (ValueError, LookupError):
                raise child.failure("gave no result") from None
            return figures

    def measure(self, job: str, ours: str, theirs: str, count: int) -> Figures:
        for _ in range(PERFTEST_RETRIES if ours == PERFTEST else 0):
            try:
                return self.measure_once(job, ours, theirs, count)
            except Failed as failed:
                if not any(text in failed.output for text in PERFTEST_TRANSIENTS):
                    raise
        return self.measure_once(job, ours, theirs, count)

    def measure_once(self, job: str, ours: str, theirs: str, count: int) -> Figures:
        client = program_for(self.session, self.target, ours, JOBS[job], count)
        if self.server is None:
            assert isinstance(client, Perf)
            return self.figures(client, client.alone())
        port = self.server.start(job, theirs, count)
        try:
            figures = self.figures(client, client.dial(self.server.offer.address, port))
        except Failed as failed:
            try:
                said = self.server.stop(is_due=False).strip()
            except Failed as crash:
                said, failed.text = crash.output.strip(), f"{crash.text}, and {failed.text}"
            if said:
                failed.output = f"-- The listener:\n{said}\n-- The dialler:\n{failed.output}"
            raise
        self.server.stop(is_due=True)
        return figures

    def run(self, name: str, ours: str, theirs: str, count: int = USUAL_COUNT) -> int:
        """Returns how many messages rdmsg carried, or 0."""
        job, label, figures = JOBS[name], ours if ours == theirs else f"{ours}-to-{theirs}", {}

        def work() -> str:
            figures.update(self.measure(name, ours, theirs, count))
            if job.metric is None:
                return f"{figures['messages']:,.0f} {job.title}, every byte checked"
            return f"{figure(job.metric, figures)} {job.metric.unit}"

        if not self.session.wants(f"{name}/{label}"):
            return 0
        # A rival's failure is worth knowing, but is no fault of rdmsg's.
        passed = self.session.attempt(self.part, f"{name}/{label}", work, group=label,
                                      verdict="note" if ours in RIVALS else FAILED)
        if job.metric is not None:
            row = self.session.report.figures.setdefault(f"{job.title} ({job.metric.unit})", {})
            row[label] = figure(job.metric, figures) if passed else "no result"
        return int(figures.get("messages", 0))

    def able_rivals(self) -> list[str]:
        able = []
        for rival in RIVALS:
            remote = self.server and self.server.offer.why_not[rival]
            reason = why_not(rival, self.target) or remote and f"on the other host, {remote}"
            if not reason:
                able.append(rival)
            elif any(self.session.wants(f"{name}/{rival}") for name in JOBS if JOBS[name].rivals):
                self.session.add(self.part, Check(f"benchmark/{rival}", NOT_RUN, reason))
        return able

    def run_all(self, path: str) -> None:
        """`path` is a sentence on what the traffic crosses."""
        ours = self.target.drivers
        theirs = self.server.offer.drivers if self.server else ours
        drivers = [(near or ours[0], far or theirs[0]) for near, far in zip_longest(ours, theirs)]
        rivals = self.able_rivals()
        self.part.device["path"] = path
        self.session.report.remarks = [REMARKS[each] for each in ("", "rdmsg", *rivals)]
        for name, job in JOBS.items():
            count = max(self.run(name, *pair) for pair in drivers) or USUAL_COUNT
            for rival in (each for each in rivals if each in job.rivals):
                self.run(name, rival, rival, min(max(count, FEWEST), MOST))
