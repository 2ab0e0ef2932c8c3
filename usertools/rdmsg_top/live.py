# SPDX-License-Identifier: BSD-3-Clause
"""The view that fills a terminal and keeps itself up to date."""

import curses
import os
import queue
import select
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

from .model import ORDERS, Process
from .view import Line, Look, render

KEY_WAIT_MS = 50

Inbox = queue.Queue[list[Process] | Exception]


def is_possible() -> bool:
    if not (os.isatty(0) and os.isatty(1)):
        return False
    try:
        curses.setupterm()
    except curses.error:
        return False
    return curses.tigetstr("cup") is not None


def has_hung_up() -> bool:
    """Where SIGHUP is ignored, nothing else tells."""
    poll = select.poll()
    poll.register(sys.stdin, select.POLLHUP)
    return bool(poll.poll(0))


class Screen:
    def __init__(self, window: "curses.window", order: str, top: int | None) -> None:
        self.window, self.order, self.top = window, order, top
        self.processes: list[Process] | None = None
        self.paused = False
        self.looks = {Look.PLAIN: curses.A_NORMAL, Look.TITLES: curses.A_REVERSE,
                      Look.TROUBLE: curses.A_BOLD}
        window.timeout(KEY_WAIT_MS)
        with suppress(curses.error):
            curses.curs_set(0)
        with suppress(curses.error):
            curses.use_default_colors()
            if not os.environ.get("NO_COLOR"):
                curses.init_pair(1, curses.COLOR_RED, -1)
                self.looks[Look.TROUBLE] |= curses.color_pair(1)

    def draw(self) -> None:
        height, width = self.window.getmaxyx()
        lines = [] if self.processes is None else render(self.processes, self.order, self.top,
                                                         width, height - 1)
        keys = Line(f"q quit   s sort   space {'resume (paused)' if self.paused else 'pause'}")
        self.window.erase()
        for row, line in [*enumerate(lines), (height - 1, keys)]:
            # It complains after writing the last cell, and of a screen that has just shrunk.
            with suppress(curses.error):
                self.window.addnstr(row, 0, line.text.ljust(width), width, self.looks[line.look])
        self.window.refresh()

    def press(self, key: int) -> None:
        if key == ord("s"):
            names = list(ORDERS)
            self.order = names[(names.index(self.order) + 1) % len(names)]
        elif key == ord(" "):
            self.paused = not self.paused

    def run(self, inbox: Inbox) -> None:
        self.draw()
        while (key := self.window.getch()) != ord("q") and not has_hung_up():
            changed = key != curses.ERR
            self.press(key)
            if not self.paused and not inbox.empty():
                if isinstance(news := inbox.get(), Exception):
                    raise news
                self.processes, changed = news, True
            if changed:
                self.draw()


def show(samples: Iterator[list[Process]], order: str, top: int | None) -> NoReturn:
    """Another thread reads, so that keys work while a process is slow to answer."""
    inbox = Inbox(1)

    def read() -> None:
        try:
            for sample in samples:
                inbox.put(sample)
        except Exception as error:
            inbox.put(error)

    threading.Thread(target=read, daemon=True).start()
    for number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt, curses.error):
        curses.wrapper(lambda window: Screen(window, order, top).run(inbox))
    # An ordinary exit would wait for the reads that are under way.
    os._exit(0)
