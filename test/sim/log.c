/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps what is logged, line by line. */
#include <stdio.h>

#include "sim/world.h"

static struct line {
	char *text;
	int level;
} * lines;
static unsigned int line_count;
static bool printing;

static ssize_t
keep_line(void *cookie __rte_unused, const char *text, size_t length)
{
	char *line = test_zeroed(length + 1);

	memcpy(line, text, length);
	lines = test_resize(lines, (line_count + 1) * sizeof(*lines));
	lines[line_count++] = (struct line){line, rte_log_cur_msg_loglevel()};
	if (printing)
		printf("%12.3f ms  %s", (double)scenario_now_ns() / RDMSG_MILLISECOND, line);
	return (ssize_t)length;
}

/* DPDK flushes the stream after each line. */
void
world_log_start(bool print)
{
	FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_line});

	if (stream == NULL)
		abort();
	printing = print;
	rte_openlog_stream(stream);
}

unsigned int
world_log_count(const char *part)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < line_count; i++)
		count += strstr(lines[i].text, part) != NULL;
	return count;
}

static struct line
first_with(const char *part)
{
	for (unsigned int i = 0; i < line_count; i++)
		if (strstr(lines[i].text, part) != NULL)
			return lines[i];
	for (unsigned int i = 0; i < line_count; i++)
		fputs(lines[i].text, stderr);
	fail_msg("None of the %u lines logged has \"%s\"", line_count, part);
	return (struct line){0};
}

const char *
world_log_line(const char *part)
{
	return first_with(part).text;
}

int
world_log_level(const char *part)
{
	return first_with(part).level;
}

const char *
world_log_last(void)
{
	return line_count > 0 ? lines[line_count - 1].text : "";
}

void
world_log_clear(void)
{
	while (line_count > 0)
		free(lines[--line_count].text);
}
