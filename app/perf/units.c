/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes sizes, rates and times as people read them. */
#include <stdarg.h>
#include <stdio.h>

#include "perf/units.h"

struct cell
cell(const char *format, ...)
{
	struct cell made;
	va_list args;

	va_start(args, format);
	vsnprintf(made.text, sizeof(made.text), format, args);
	va_end(args);
	return made;
}

struct cell
size_cell(uint32_t bytes)
{
	if (bytes > 0 && bytes % (1 << 30) == 0)
		return cell("%u GiB", bytes >> 30);
	if (bytes > 0 && bytes % (1 << 20) == 0)
		return cell("%u MiB", bytes >> 20);
	if (bytes > 0 && bytes % (1 << 10) == 0)
		return cell("%u KiB", bytes >> 10);
	return cell("%u B", bytes);
}

struct cell
rate_cell(double per_second, const char *unit)
{
	static const char *const prefixes[] = {"", "k", "M", "G", "T"};
	unsigned int prefix;

	for (prefix = 0; per_second >= 999.995 && prefix + 1 < RTE_DIM(prefixes); prefix++)
		per_second /= 1000;
	return cell("%.2f %s%s/s", per_second, prefixes[prefix], unit);
}

struct cell
message_rate_cell(const struct trial *trial, double per_second)
{
	if (test_is_one_sided(trial->test))
		return rate_cell(per_second, "op");
	if (trial->test == TEST_CALL)
		return rate_cell(per_second, "call");
	return rate_cell(per_second, trial->test == TEST_CHURN ? "conn" : "msg");
}

struct cell
time_cell(double us)
{
	if (us >= 1e6)
		return cell("%.2f s", us / 1e6);
	return us >= 1e3 ? cell("%.2f ms", us / 1e3) : cell("%.*f us", us < 10 ? 3 : 2, us);
}
