# SPDX-License-Identifier: BSD-3-Clause
size_sources = files('main.c', 'measure.c')
