/* SPDX-License-Identifier: BSD-3-Clause */
/* Draws bar charts that fit a terminal. */
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "perf/bars.h"

#define USUAL_COLUMNS 80
#define MAX_COLUMNS 1000

static unsigned int
columns_of(FILE *stream)
{
	const char *variable = getenv("COLUMNS");
	unsigned long columns = variable != NULL ? strtoul(variable, NULL, 10) : 0;
	struct winsize size;

	if (ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
		return size.ws_col;
	return columns > 0 && columns <= MAX_COLUMNS ? columns : USUAL_COLUMNS;
}

/* The process keeps the C locale, on which its parsers and its filter for a peer's text rely. */
static bool
locale_is_utf8(void)
{
	locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
	bool utf8;

	if (locale == (locale_t)0)
		return false;
	utf8 = strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;
	freelocale(locale);
	return utf8;
}

struct canvas
bars_canvas(FILE *stream)
{
	return (struct canvas){stream, columns_of(stream), locale_is_utf8()};
}

static void
draw_title(const struct canvas *canvas, const char *title)
{
	while (strlen(title) > canvas->columns) {
		const char *space = memrchr(title, ' ', canvas->columns + 1);
		int length = space != NULL ? (int)(space - title) : (int)canvas->columns;

		fprintf(canvas->stream, "%.*s\n", length, title);
		title += length + (space != NULL);
	}
	fprintf(canvas->stream, "%s\n", title);
}

/* However short, it can be told from none. */
static void
draw_bar(const struct canvas *canvas, double columns)
{
	static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
	unsigned int steps_per_column = canvas->unicode ? RTE_DIM(eighths) : 1;
	unsigned int steps = ((unsigned int)(2 * columns * steps_per_column) + 1) / 2;

	fputs(canvas->unicode ? " │" : " |", canvas->stream);
	for (unsigned int i = 0; i < steps / steps_per_column; i++)
		fputs(canvas->unicode ? "█" : "#", canvas->stream);
	if (steps == 0 && columns > 0)
		fputs(canvas->unicode ? eighths[1] : ".", canvas->stream);
	fputs(eighths[steps % steps_per_column], canvas->stream);
}

void
bars_draw(const struct canvas *canvas, const char *title, const struct bar *bars,
	  unsigned int count)
{
	int label_width = 0, caption_width = 0;
	double largest = 0;

	for (unsigned int i = 0; i < count; i++) {
		label_width = RTE_MAX(label_width, (int)strlen(bars[i].label.text));
		caption_width = RTE_MAX(caption_width, (int)strlen(bars[i].caption.text));
		largest = RTE_MAX(largest, bars[i].value);
	}
	fputc('\n', canvas->stream);
	draw_title(canvas, title);
	for (unsigned int i = 0; i < count; i++) {
		int used = fprintf(canvas->stream, "%*s  %*s", label_width, bars[i].label.text,
				   caption_width, bars[i].caption.text);
		int room = (int)canvas->columns - used - (int)strlen(" |");

		if (room > 0)
			draw_bar(canvas, largest > 0 ? room * (bars[i].value / largest) : 0);
		fputc('\n', canvas->stream);
	}
}
