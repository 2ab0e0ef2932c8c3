/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads when a fault is to strike, and decides each chance from that and the seed. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "trigger.h"
#include "util/error.h"
#include "util/option.h"

#define MODE_SHIFT 56
#define NUMBER_MAX ((UINT64_C(1) << MODE_SHIFT) - 1)
#define CERTAIN (UINT64_C(100) << 30)

enum mode {
	MODE_NEVER,
	MODE_RANDOM, /* the number is a share of CERTAIN */
	MODE_ONLY,
	MODE_FROM,
	MODE_EACH,
	MODE_TIMED,
};

static bool
parse_as(enum rdmsg_option_type type, const char *text, uint64_t min, uint64_t max,
	 uint64_t *number)
{
	const struct rdmsg_option option = {"", type, 0, "", min, max};

	return rdmsg_option_parse(&option, text, number) == 0;
}

static bool
parse_count(const char *text, uint64_t *number)
{
	return parse_as(RDMSG_OPTION_NUMBER, text, 1, NUMBER_MAX, number);
}

/* Read as that many GiB, a percentage keeps its fraction and comes out as a share of CERTAIN. */
static bool
parse_percentage(const char *text, uint64_t *share)
{
	char size[RDMSG_OPTION_TEXT_SIZE + 3];

	snprintf(size, sizeof(size), "%sGiB", text);
	return parse_as(RDMSG_OPTION_SIZE, size, 0, CERTAIN, share);
}

static bool
parse_fraction(const char *above, const char *below, uint64_t *share)
{
	uint64_t part, whole;

	if (!parse_count(below, &whole) || !parse_as(RDMSG_OPTION_NUMBER, above, 0, whole, &part))
		return false;
	*share = (uint64_t)((unsigned __int128)CERTAIN * part / whole);
	return true;
}

static bool
cut_suffix(char *text, char suffix)
{
	size_t length = strlen(text);

	if (length == 0 || text[length - 1] != suffix)
		return false;
	text[length - 1] = '\0';
	return true;
}

static bool
parse_rule(char *text, enum mode *mode, uint64_t *number)
{
	char *slash = strchr(text, '/');

	if (strcasecmp(text, "never") == 0 || strcasecmp(text, "always") == 0) {
		*number = strcasecmp(text, "always") == 0;
		*mode = *number ? MODE_FROM : MODE_NEVER;
		return true;
	}
	/* A bare 1 could mean always, the first chance or a second. */
	if (strcmp(text, "1") != 0 && parse_as(RDMSG_OPTION_SWITCH, text, 0, 0, number)) {
		*mode = *number ? MODE_FROM : MODE_NEVER;
		return true;
	}
	if (text[0] == '@') {
		*mode = cut_suffix(text, '+') ? MODE_FROM : MODE_ONLY;
		return parse_count(text + 1, number);
	}
	*mode = MODE_EACH;
	if (strncasecmp(text, "each:", strlen("each:")) == 0)
		return parse_count(text + strlen("each:"), number);
	*mode = MODE_RANDOM;
	if (cut_suffix(text, '%'))
		return parse_percentage(text, number);
	if (slash != NULL) {
		*slash = '\0';
		return parse_fraction(text, slash + 1, number);
	}
	*mode = MODE_TIMED;
	return text[0] != '\0' && isalpha((unsigned char)text[strlen(text) - 1]) &&
	       parse_as(RDMSG_OPTION_TIME, text, 1, NUMBER_MAX, number);
}

int
trigger_parse(const char *option, const char *text, uint64_t *rule)
{
	char copy[RDMSG_OPTION_TEXT_SIZE];
	uint64_t number;
	enum mode mode;

	snprintf(copy, sizeof(copy), "%s", text);
	if (!parse_rule(copy, &mode, &number))
		return rdmsg_fail(EINVAL,
				  "Option '%s' cannot be '%s': give never, always, a rate such as "
				  "1/1000 or 0.1%%, @N, @N+, each:N, or a time with its unit.",
				  option, text);
	*rule = (uint64_t)mode << MODE_SHIFT | number;
	return 0;
}

void
trigger_set(struct trigger *trigger, uint64_t rule)
{
	SHARED_SET(trigger->chances, 0);
	SHARED_SET(trigger->due_ns, 0);
	SHARED_SET(trigger->rule, rule);
	SHARED_ADD(trigger->settings, 1);
}

/* SplitMix64: its state is a counter, so threads can share it without a loop. */
uint64_t
trigger_random(struct trigger *trigger)
{
	uint64_t bits = SHARED_ADD(trigger->random_state, UINT64_C(0x9e3779b97f4a7c15));

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

uint64_t
trigger_random_part(struct trigger *trigger, uint64_t time_ns)
{
	return time_ns - trigger_random(trigger) % (time_ns / 2 + 1);
}

bool
trigger_take_demand(struct trigger *trigger, uint32_t qp_num)
{
	/* Pairs with fault_fire(), so that the demand is not seen without its QP. */
	uint32_t demands = __atomic_load_n(&trigger->demands, __ATOMIC_ACQUIRE);
	uint32_t wanted = SHARED_GET(trigger->demand_qp_num);

	return demands > 0 && (wanted == 0 || wanted == qp_num) &&
	       SHARED_SWAP(trigger->demands, &demands, demands - 1);
}

bool
trigger_take_time(struct trigger *trigger, uint64_t now_ns)
{
	uint64_t rule = SHARED_GET(trigger->rule), due_ns = SHARED_GET(trigger->due_ns);
	uint64_t period_ns = rule & NUMBER_MAX, next_ns;

	if (rule >> MODE_SHIFT != MODE_TIMED || now_ns < due_ns)
		return false;
	next_ns = now_ns + trigger_random_part(trigger, period_ns) + period_ns / 4;
	return SHARED_SWAP(trigger->due_ns, &due_ns, next_ns) && due_ns != 0;
}

uint64_t
trigger_due_ns(const struct trigger *trigger)
{
	return SHARED_GET(trigger->rule) >> MODE_SHIFT == MODE_TIMED ? SHARED_GET(trigger->due_ns)
								     : UINT64_MAX;
}

bool
trigger_take_chance(struct trigger *trigger, uint64_t now_ns)
{
	uint64_t rule = SHARED_GET(trigger->rule), number = rule & NUMBER_MAX;

	switch ((enum mode)(rule >> MODE_SHIFT)) {
	case MODE_RANDOM:
		return trigger_random(trigger) % CERTAIN < number;
	case MODE_ONLY:
		return SHARED_ADD(trigger->chances, 1) == number;
	case MODE_FROM:
		return SHARED_ADD(trigger->chances, 1) >= number;
	case MODE_EACH:
		return SHARED_ADD(trigger->chances, 1) % number == 0;
	case MODE_TIMED:
		return trigger_take_time(trigger, now_ns);
	case MODE_NEVER:
		break;
	}
	return false;
}
