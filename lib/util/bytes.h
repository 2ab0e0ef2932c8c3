/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a field of a network header, at any alignment. */
#ifndef RDMSG_UTIL_BYTES_H
#define RDMSG_UTIL_BYTES_H

#include <stdint.h>
#include <string.h>

#include <rte_byteorder.h>

static inline uint16_t
read_be16(const uint8_t *bytes)
{
	rte_be16_t value;

	memcpy(&value, bytes, sizeof(value));
	return rte_be_to_cpu_16(value);
}

#endif
