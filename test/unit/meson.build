# SPDX-License-Identifier: BSD-3-Clause
foreach name : ['address', 'error', 'mbufs', 'option', 'region', 'spec']
    test(name, executable('unit-' + name, name + '.c', dependencies: test_dep),
        suite: name == 'error' ? ['unit', 'threaded'] : 'unit',
        # It counts instructions, and ASan's fake stacks would add more than the library runs.
        env: name == 'region' ? {'ASAN_OPTIONS': 'detect_stack_use_after_return=0'} : {},
    )
endforeach
