/* SPDX-License-Identifier: BSD-3-Clause */
/* The string of one device, for tests that open it without an engine. */
#ifndef TEST_KIT_SPEC_H
#define TEST_KIT_SPEC_H

#include "path/spec_list.h"

/* Keys of the caller's own table go to own_values. Both may be NULL. Nothing is kept on failure. */
static inline int
test_spec_parse(struct rdmsg_spec *spec, const char *text,
		const struct rdmsg_option_table *own_table, void *own_values)
{
	static struct rdmsg_option_table empty;
	struct rdmsg_spec_list list;
	int rc = own_table != NULL ? rdmsg_spec_list_parse(&list, text, own_table, own_values)
				   : rdmsg_spec_list_parse(&list, text, &empty, &empty);

	RDMSG_ASSERT(list.count <= 1);
	*spec = list.specs[0];
	return rc;
}

#endif
