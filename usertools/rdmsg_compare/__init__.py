# SPDX-License-Identifier: BSD-3-Clause
"""The parts of rdmsg-compare. A new comparison is a Case in groups.py."""
