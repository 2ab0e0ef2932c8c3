# SPDX-License-Identifier: BSD-3-Clause
if not cc.has_header('ucp/api/ucp.h') or not cc.has_header('valgrind/callgrind.h')
    message('UCX is not run on the mlx5 model, since its headers or those of valgrind are missing.')
    subdir_done()
endif

foreach layer : ['ucp', 'uct']
    program = executable(layer, layer + '.c', 'traffic.c',
        dependencies: [test_dep, mlx5_model_dep, cc.find_library(layer), cc.find_library('ucs')],
    )
    test('ucx_' + layer, on_model, args: program, depends: mlx5_model, suite: 'mlx5', timeout: 300,
        env: model_env + {'UCX_MODULES': 'ib,mlx5', 'CMOCKA_TEST_ABORT': '1'},
    )
endforeach
