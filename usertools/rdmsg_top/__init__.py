# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-top: reads rdmsg's telemetry, and shows it as a live view, JSON or Prometheus text."""
