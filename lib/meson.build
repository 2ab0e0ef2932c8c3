# SPDX-License-Identifier: BSD-3-Clause
subdir('dev')
subdir('msg')
subdir('pkt')
