/* SPDX-License-Identifier: BSD-3-Clause */
/* The wrapped device, and its set-up in pieces. All but its keys are the control thread's. */
#ifndef RDMSG_SECURE_DEVICE_H
#define RDMSG_SECURE_DEVICE_H

#include "dev/wrap.h"
#include "path/cm.h"
#include "secure/piece.h"
#include "tls/tls.h"

#define SECURE_MAX_GREETINGS 1024

/* What one end has yet to send of the handshake. */
struct flight {
	uint16_t start, end;
	uint8_t bytes[TLS_MAX_FLIGHT];
};

/* dial.c: a dial, until it has its answer. */
struct dial {
	struct rdmsg_cm_id *scout; /* of the request that is out, unless that is the last */
	struct rdmsg_endpoint endpoint;
	struct flight flight;
	uint16_t slot;
	uint32_t cookie;
	unsigned int rounds;
	size_t hello_length;
	uint8_t hello[RDMSG_CM_CONNECT_DATA];
	char address[RDMSG_ADDRESS_SIZE];
};

/* Of an id that the engine knows, other than a listener. A scout has that of its dial. */
struct secure_id {
	struct rdmsg_cm_id *id;
	struct tls *tls; /* or NULL */
	struct dial *dial; /* or NULL */
	bool is_dialler;
	uint16_t slot; /* these two: a request's name for its greeting */
	uint32_t cookie;
};

struct secure_dev {
	struct rdmsg_wrap wrap;
	struct rdmsg_dev *dev;
	bool encrypts;
	/* Only `keys` is set. Exports are kept from the real device, which serves in the clear. */
	struct rdmsg_dev exports;

	/* greet.c: the handshakes of peers that are not proven. */
	struct list greetings; /* the one that was heard last is last */
	unsigned int greeting_count, next_slot;
	struct greeting *by_slot[SECURE_MAX_GREETINGS];
};

static inline struct secure_dev *
secure_dev_of(const struct rdmsg_dev *dev)
{
	return dev->wrappers[RDMSG_WRAPPER_SECURE];
}

static inline struct secure_id *
secure_id_of(const struct rdmsg_cm_id *id)
{
	return id->wrappers[RDMSG_WRAPPER_SECURE];
}

static inline const struct rdmsg_dev_ops *
inner_ops(const struct rdmsg_cm_id *id)
{
	return secure_dev_of(id->dev)->wrap.inner_ops;
}

/* For a call that adds to the flight. */
static inline struct tls_io
flight_io(struct flight *flight, const uint8_t *in, size_t length)
{
	return (struct tls_io){in, length, flight->bytes + flight->end,
			       sizeof(flight->bytes) - flight->end};
}

/* Makes private data of the piece and the flight's next bytes. */
static inline void
flight_take(struct flight *flight, struct piece piece, uint8_t *data, size_t size)
{
	piece.bytes = flight->bytes + flight->start;
	piece.length = RTE_MIN(flight->end - flight->start, UINT8_MAX);
	piece_encode(&piece, data, size);
	flight->start += piece.length;
}

static inline int
secure_fail_memory(void)
{
	return rdmsg_fail(ENOMEM, "There is no memory for TLS: free some.");
}

/* The path gets the session if it is to be encrypted, and otherwise that is of no more use. */
static inline void
secure_end_setup(struct secure_id *own)
{
	if (secure_dev_of(own->id->dev)->encrypts) {
		tls_hand_over(own->tls);
		return;
	}
	tls_release(own->tls);
	own->tls = NULL;
}

/* cm.c and memory.c */
void secure_set_cm_ops(struct rdmsg_dev_ops *ops);
void secure_set_memory_ops(struct rdmsg_dev_ops *ops);

/* dial.c */
int dial_resolve(struct rdmsg_dev *dev, const char *address, struct rdmsg_cm_id **id);
int dial_connect(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
		 size_t length);
/* Returns whether the event, which it may have changed, is for the engine. So does greet(). */
bool dial_on_event(struct secure_id *own, struct rdmsg_dev_event *event);
void dial_end(struct secure_id *own);

/* greet.c */
bool greet(struct secure_dev *dev, struct rdmsg_dev_event *request);
/* The engine has answered. A refusal is kept for a repeat of the request, and may be NULL. */
void greeting_end(const struct secure_id *own, const uint8_t *refusal, size_t length);
void greetings_expire(struct secure_dev *dev, bool all);

#endif
