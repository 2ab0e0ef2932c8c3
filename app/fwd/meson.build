# SPDX-License-Identifier: BSD-3-Clause
fwd_sources = files(
    'bridge.c',
    'egress.c',
    'graph.c',
    'main.c',
    'monitor.c',
    'report.c',
    'run.c',
    'settings.c',
)
