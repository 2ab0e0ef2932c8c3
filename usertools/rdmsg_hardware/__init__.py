# SPDX-License-Identifier: BSD-3-Clause
"""The parts of try-hardware, which runs in a checkout and is not installed."""
