# SPDX-License-Identifier: BSD-3-Clause
subdir('fault')
subdir('mlx5')
subdir('shm')
subdir('verbs')
