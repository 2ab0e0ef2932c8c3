# SPDX-License-Identifier: BSD-3-Clause
subdir('util')
subdir('path')
subdir('dev')
subdir('rc')
subdir('msg')
subdir('pkt')
subdir('rpc')
