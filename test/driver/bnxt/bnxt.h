/* SPDX-License-Identifier: BSD-3-Clause */
/* What the model of a Broadcom NIC adds to the objects that all models share. */
#ifndef BNXT_MODEL_BNXT_H
#define BNXT_MODEL_BNXT_H

#include "model.h"

#define WQE_SEGMENTS 6
#define CQE_BYTES 32

/* A send or a receive. Like all that the NIC reads and writes, it is little-endian. */
struct wqe {
	uint8_t opcode, flags;
	uint8_t size; /* in units of 16 bytes */
	uint8_t reserved;
	uint32_t immediate;
	uint32_t length; /* or a receive's tag */
	uint32_t qkey;
	uint64_t remote_address;
	uint32_t rkey, padding;
	struct {
		uint64_t address;
		uint32_t lkey, length;
	} segments[WQE_SEGMENTS]; /* or inline data, in one piece */
};

/* The NIC learns how far software has got only from doorbells: there are no records. */
struct bnxt_cq {
	struct cq core;
	uint32_t consumed; /* an index in the ring */
};

struct bnxt_srq {
	struct srq core;
	uint16_t posted;
};

struct bnxt_qp {
	struct qp core;
	uint64_t provider_handle; /* by which CQEs name it */
	uint16_t receives_posted;
	struct wqe receive; /* that has been taken */
};

#define BNXT_CQ(cq) ((struct bnxt_cq *)(cq))
#define BNXT_SRQ(srq) ((struct bnxt_srq *)(srq))
#define BNXT_QP(qp) ((struct bnxt_qp *)(qp))

/* A doorbell names a QP by its number, and any other queue by this. */
#define ID_OF_HANDLE(handle) ((handle) + 1)
#define HANDLE_OF_ID(id) ((id)-1)

#endif
