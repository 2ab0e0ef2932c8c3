# SPDX-License-Identifier: BSD-3-Clause
subdir('fault')
subdir('shm')
subdir('verbs')
