# SPDX-License-Identifier: BSD-3-Clause
cat_sources = files('input.c', 'io_thread.c', 'main.c', 'output.c')
