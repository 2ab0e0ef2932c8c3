# SPDX-License-Identifier: BSD-3-Clause
soak = executable('soak', 'main.c', 'member.c', dependencies: node_dep)
test('soak', soak, args: ['--seconds', '3'], suite: ['soak', 'long'], timeout: 300, priority: 1)
