/* SPDX-License-Identifier: BSD-3-Clause */
/* The messages of set-up over TCP: to bytes, and back with every field checked. */
#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "path/cm.h"
#include "tls/tls.h"
#include "wire.h"

#define FIRST_ORDINARY_QP 2
#define FIRST_MULTICAST_LID 0xc000
#define SHORT_OFFER offsetof(struct cm_tcp_offer, pkeys)

static const uint8_t magic[] = {'r', 'm', 'c', 'm'};

struct header {
	uint8_t magic[sizeof(magic)];
	uint8_t version;
	uint8_t kind;
	uint8_t fields_length;
	uint8_t data_length;
};

static_assert(sizeof(struct header) == CM_TCP_HEADER_SIZE, "the header has no padding");
static_assert(sizeof(struct cm_tcp_offer) == 48, "an offer has no padding");

static const struct {
	uint8_t fields_length; /* at least */
	uint8_t data_length; /* at most */
} shapes[] = {
	[CM_TCP_REQUEST] = {SHORT_OFFER, RDMSG_CM_CONNECT_DATA},
	[CM_TCP_ACCEPT] = {SHORT_OFFER, RDMSG_CM_REPLY_DATA},
	[CM_TCP_READY] = {0, 0},
	[CM_TCP_REJECT] = {0, RDMSG_CM_REPLY_DATA},
	[CM_TCP_REFUSE] = {1, 0},
};

static bool
has_offer(uint8_t kind)
{
	return kind == CM_TCP_REQUEST || kind == CM_TCP_ACCEPT;
}

/* Between the host's order and little-endian, in either direction. */
static struct cm_tcp_offer
reorder(struct cm_tcp_offer offer)
{
	offer.qp_num = htole32(offer.qp_num);
	offer.psn = htole32(offer.psn);
	offer.lid = htole16(offer.lid);
	offer.flags = htole16(offer.flags);
	for (unsigned int i = 0; i < CM_TCP_MAX_PKEYS; i++)
		offer.pkeys[i] = htole16(offer.pkeys[i]);
	return offer;
}

size_t
cm_tcp_encode(const struct cm_tcp_message *message, uint8_t bytes[CM_TCP_MAX_MESSAGE])
{
	const struct cm_tcp_offer offer = reorder(message->offer);
	uint8_t *fields = bytes + sizeof(struct header);
	struct header header = {
		.version = CM_TCP_VERSION,
		.kind = message->kind,
		.fields_length = shapes[message->kind].fields_length,
		.data_length = message->data_length,
	};

	if (has_offer(message->kind) && offer.pkeys[0] != 0)
		header.fields_length = sizeof(offer);
	memcpy(header.magic, magic, sizeof(magic));
	memcpy(bytes, &header, sizeof(header));
	if (has_offer(message->kind))
		memcpy(fields, &offer, header.fields_length);
	else if (message->kind == CM_TCP_REFUSE)
		fields[0] = message->refusal;
	memcpy(fields + header.fields_length, message->data, header.data_length);
	return sizeof(header) + header.fields_length + header.data_length;
}

static bool
names_one_port(const struct cm_tcp_offer *offer)
{
	if (IN6_IS_ADDR_UNSPECIFIED(&offer->gid) || IN6_IS_ADDR_MULTICAST(&offer->gid))
		return false;
	if (offer->network == CM_TCP_INFINIBAND)
		return offer->lid != 0 && offer->lid < FIRST_MULTICAST_LID;
	if (IN6_IS_ADDR_V4MAPPED(&offer->gid)) {
		uint32_t address = ntohl(offer->gid.s6_addr32[3]);

		return address != INADDR_ANY && address != INADDR_BROADCAST &&
		       !IN_MULTICAST(address);
	}
	return true;
}

/* A network that this version does not know passes, so that it can be refused by name. */
static bool
is_sound(const struct cm_tcp_offer *offer)
{
	if (offer->network == CM_TCP_STREAM)
		return stream_terms_are_valid(offer->window, offer->ring);
	return offer->qp_num >= FIRST_ORDINARY_QP && offer->qp_num < CM_TCP_24_BITS &&
	       offer->psn <= CM_TCP_24_BITS && offer->mtu > 0 && names_one_port(offer);
}

static int
fail_malformed(void)
{
	return rdmsg_fail(EPROTO,
			  "The peer does not speak rdmsg's set-up over TCP: check the "
			  "address, and that an rdmsg program with tcp or cm=tcp has that port.");
}

bool
cm_tcp_has_magic(const uint8_t *bytes, size_t length)
{
	return memcmp(bytes, magic, RTE_MIN(length, sizeof(magic))) == 0;
}

int
cm_tcp_decode(const uint8_t *bytes, size_t length, struct cm_tcp_message *message)
{
	struct header header = {.version = CM_TCP_VERSION};
	const uint8_t *fields;
	bool has_pkeys;
	size_t whole;

	if (length > 0 && bytes[0] == TLS_HANDSHAKE)
		return cm_fail_one_key(false);
	/* A stranger is known by its first wrong byte. */
	memcpy(&header, bytes, RTE_MIN(length, sizeof(header)));
	if (!cm_tcp_has_magic(bytes, length))
		return fail_malformed();
	if (header.version != CM_TCP_VERSION)
		return rdmsg_fail(EPROTONOSUPPORT,
				  "The peer speaks version %u of set-up over TCP, and this end "
				  "version %u: run the same release of rdmsg at both.",
				  header.version, CM_TCP_VERSION);
	if (length < sizeof(header))
		return (int)(sizeof(header) - length);
	if (header.kind == 0 || header.kind >= RTE_DIM(shapes) ||
	    header.fields_length < shapes[header.kind].fields_length ||
	    header.data_length > shapes[header.kind].data_length)
		return fail_malformed();
	whole = sizeof(header) + header.fields_length + header.data_length;
	if (length < whole)
		return (int)(whole - length);

	fields = bytes + sizeof(header);
	*message = (struct cm_tcp_message){.kind = header.kind, .data_length = header.data_length};
	memcpy(message->data, fields + header.fields_length, header.data_length);
	if (header.kind == CM_TCP_REFUSE)
		message->refusal = fields[0];
	if (!has_offer(header.kind))
		return 0;
	has_pkeys = header.fields_length >= sizeof(message->offer) &&
		    (fields[SHORT_OFFER] | fields[SHORT_OFFER + 1]) != 0;
	memcpy(&message->offer, fields, has_pkeys ? sizeof(message->offer) : SHORT_OFFER);
	message->offer = reorder(message->offer);
	return is_sound(&message->offer) ? 0 : fail_malformed();
}
