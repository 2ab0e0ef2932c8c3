# SPDX-License-Identifier: BSD-3-Clause
fwd_sources = files(
    'bridge.c',
    'capture.c',
    'egress.c',
    'files.c',
    'graph.c',
    'ingress.c',
    'losses.c',
    'main.c',
    'monitor.c',
    'port_stats.c',
    'ports.c',
    'report.c',
    'reset.c',
    'run.c',
    'settings.c',
)
