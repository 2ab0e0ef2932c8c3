# SPDX-License-Identifier: BSD-3-Clause
subdir('support')
subdir('unit')
subdir('conformance')
subdir('shm')
subdir('engine')
subdir('sim')
subdir('e2e')
subdir('guest')
