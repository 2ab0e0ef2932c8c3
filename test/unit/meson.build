# SPDX-License-Identifier: BSD-3-Clause
foreach name : ['address', 'error', 'option', 'spec']
    test(name, executable('unit-' + name, name + '.c', dependencies: test_dep),
        suite: name == 'error' ? ['unit', 'threaded'] : 'unit',
    )
endforeach

# Its processes poll on two fixed CPUs, so it runs alone.
test('compare', find_program('compare.py'), args: rdmsg_perf, suite: 'tools', timeout: 300,
    is_parallel: false,
)
