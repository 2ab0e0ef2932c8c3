# SPDX-License-Identifier: BSD-3-Clause
subdir('capture')
subdir('fault')
subdir('mlx5')
subdir('roce')
subdir('shm')
subdir('tcp')
subdir('verbs')
