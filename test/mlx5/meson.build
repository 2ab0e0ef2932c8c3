# SPDX-License-Identifier: BSD-3-Clause
subdir('model')
on_model = find_program('on-model')
model_env = {'MLX5_MODEL_LIBRARY': mlx5_model.full_path()}
subdir('direct')
