# SPDX-License-Identifier: BSD-3-Clause
perf_parts = files('bars.c', 'histogram.c', 'payload.c')
perf_sources = perf_parts + files(
    'area.c',
    'background.c',
    'callee.c',
    'caller.c',
    'calls.c',
    'cancel.c',
    'chart.c',
    'client.c',
    'control_conn.c',
    'end.c',
    'main.c',
    'pass.c',
    'report.c',
    'run.c',
    'server.c',
    'settings.c',
    'traffic.c',
    'units.c',
)

# rdmsg-compare compiles the peers itself, against the libraries that it is pointed at.
peer_dir = get_option('datadir') / 'rdmsg/perf'
install_data('histogram.c', 'histogram.h', 'job.h', install_dir: peer_dir)
install_subdir('peers', install_dir: peer_dir)
