# SPDX-License-Identifier: BSD-3-Clause
echo_example = executable('echo', 'echo.c', dependencies: rdmsg_dep)
storage_example = executable('storage', 'storage.c', dependencies: rdmsg_dep)
shared_port_example = executable('shared_port', 'shared_port.c', dependencies: rdmsg_dep)
tap_example = executable('tap', 'tap.c', dependencies: rdmsg_dep)
