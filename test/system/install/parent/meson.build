# SPDX-License-Identifier: BSD-3-Clause
# Another project, which uses rdmsg. The tests add the echo example's sources, and the wrap.
project('parent', 'c', 'cpp')

foreach form, static : {'shared': false, 'static': true}
    executable('echo-' + form, 'echo.c', dependencies: dependency('rdmsg', static: static))
    executable('probe-' + form, 'probe.cpp', dependencies: dependency('rdmsg-node', static: static))
endforeach
executable('echo-default', 'echo.c', dependencies: dependency('rdmsg'), install: true)
