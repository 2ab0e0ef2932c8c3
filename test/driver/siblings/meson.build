# SPDX-License-Identifier: BSD-3-Clause
siblings = executable('siblings',
    'fixture.c',
    'on_model.c',
    dependencies: contract_dep,
)
test('siblings', on_model,
    args: [siblings],
    env: model_env,
    depends: mlx5_model,
    suite: 'mlx5',
)
