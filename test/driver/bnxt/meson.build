# SPDX-License-Identifier: BSD-3-Clause
if dependency('libibverbs').version().split('.')[2].to_int() > 46
    test('bnxt', find_program('sh'), suite: 'bnxt',
        args: ['-c', 'echo "The model knows Broadcom\'s provider only up to rdma-core 46."; exit 77'],
    )
    subdir_done()
endif

bnxt_model = shared_library('bnxt_model', 'commands.c', 'cqe.c', 'doorbell.c', 'wqe.c',
    link_whole: model_core,
    kwargs: model_build,
)
bnxt_quirks = executable('quirks', 'quirks.c',
    objects: engine_test.extract_objects('fixture.c'),
    dependencies: scenario_dep,
)
bnxt_conformance = executable('conformance', 'refused_posts.c',
    objects: conformance.extract_all_objects(recursive: false),
    dependencies: contract_dep,
)

# Each has a name, a command, and further suites.
foreach run : [
    ['bnxt_conformance', [bnxt_conformance, 'verbs', loopback], []],
    ['bnxt_quirks', [bnxt_quirks, 'verbs', loopback], []],
    ['bnxt_without_quirks', [files('without-quirks'), bnxt_quirks], ['once']],
]
    test(run[0], find_program('on-model'), args: run[1], suite: ['bnxt'] + run[2], timeout: 300,
        env: {'BNXT_MODEL_LIBRARY': bnxt_model.full_path()}, depends: bnxt_model)
endforeach
