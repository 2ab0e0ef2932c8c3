# SPDX-License-Identifier: BSD-3-Clause
foreach name : ['address', 'error', 'option', 'region', 'spec']
    test(name, executable('unit-' + name, name + '.c', dependencies: test_dep),
        suite: name == 'error' ? ['unit', 'threaded'] : 'unit',
    )
endforeach
