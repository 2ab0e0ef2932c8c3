# SPDX-License-Identifier: BSD-3-Clause
perf_parts = files('histogram.c', 'payload.c')
perf_sources = perf_parts + files(
    'area.c',
    'client.c',
    'end.c',
    'lobby.c',
    'main.c',
    'report.c',
    'run.c',
    'server.c',
    'settings.c',
    'traffic.c',
)
