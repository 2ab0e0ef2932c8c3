/* SPDX-License-Identifier: BSD-3-Clause */
/* The wrapped device, and its set-up in pieces. All but its keys are the control thread's. */
#ifndef RDMSG_SECURE_DEVICE_H
#define RDMSG_SECURE_DEVICE_H

#include "dev/wrap.h"
#include "path/cm.h"
#include "secure/greetings.h"

/* dial.c: a dial, until it has its answer. */
struct dial {
	struct rdmsg_cm_id *scout; /* of the request that is out, unless that is the last */
	struct rdmsg_endpoint endpoint;
	struct flight flight;
	uint16_t slot;
	uint32_t cookie;
	unsigned int rounds, backoffs;
	uint64_t wake_ns;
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
	struct list node; /* while it backs off */
	uint16_t slot; /* these two: a request's name for its greeting */
	uint32_t cookie;
};

struct secure_dev {
	struct rdmsg_wrap wrap;
	struct rdmsg_dev *dev;
	bool encrypts;
	/* Only `keys` is set. Exports are kept from the real device, which serves in the clear. */
	struct rdmsg_dev exports;

	struct greetings greetings;
	/* dial.c: the ids whose listeners had no room, and when the first is to try again. */
	struct list backing_off;
	uint64_t wake_ns;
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

static inline uint64_t
secure_now_ns(const struct secure_dev *dev)
{
	return dev->dev->env.now_ns(dev->dev->env.arg);
}

static inline void
secure_end_setup(struct secure_id *own)
{
	own->tls = cm_end_tls(own->tls, secure_dev_of(own->id->dev)->encrypts);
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
/* Starts again those whose backoff is over. Returns true with the event of one that has failed. */
bool dial_wake(struct secure_dev *dev, struct rdmsg_dev_event *event);
void dial_end(struct secure_id *own);

/* greet.c */
bool greet(struct secure_dev *dev, struct rdmsg_dev_event *request);
/* The engine has answered. A refusal is kept for a repeat of the request, and may be NULL. */
void greeting_end(const struct secure_id *own, const uint8_t *refusal, size_t length);

#endif
