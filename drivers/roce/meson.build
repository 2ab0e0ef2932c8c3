# SPDX-License-Identifier: BSD-3-Clause
library_deps += dependency('libisal')
library_sources += files(
    'cm.c',
    'cm_machine.c',
    'cm_report.c',
    'cm_send.c',
    'cm_table.c',
    'completer.c',
    'congestion.c',
    'lane.c',
    'mad.c',
    'options.c',
    'qp.c',
    'receive_queue.c',
    'requester.c',
    'responder.c',
    'response.c',
    'timer.c',
    'transport.c',
)
