# SPDX-License-Identifier: BSD-3-Clause
"""What rdmsg-doctor and rdmsg-hugepages are made of."""
