/* SPDX-License-Identifier: BSD-3-Clause */
/* Bar charts as text. */
#ifndef RDMSG_PERF_BARS_H
#define RDMSG_PERF_BARS_H

#include <stdio.h>

#include "perf/units.h"

struct canvas {
	FILE *stream;
	unsigned int columns;
	bool unicode;
};

struct bar {
	struct cell label;
	struct cell caption; /* the value, as it is shown */
	double value;
};

/* As wide as the stream's terminal, or else as COLUMNS says, and in the user's character set. */
struct canvas bars_canvas(FILE *stream);

/* A row for each, on a linear scale from 0. All text is ASCII. */
void bars_draw(const struct canvas *canvas, const char *title, const struct bar *bars,
	       unsigned int count);

#endif
