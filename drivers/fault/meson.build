# SPDX-License-Identifier: BSD-3-Clause
# For tests, which include "fault/fault.h".
fault_includes = include_directories('..')
