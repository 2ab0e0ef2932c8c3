/* SPDX-License-Identifier: BSD-3-Clause */
/* The job of direct/bursts.c, for either layer of UCX. */
#ifndef TEST_DRIVER_MLX5_UCX_TRAFFIC_H
#define TEST_DRIVER_MLX5_UCX_TRAFFIC_H

#include <ucs/type/status.h>

#include "driver/mlx5/direct/workload.h"

#define DEVICE "mlx5_0:1"
#define AM_ID 1

extern uint64_t messages_sent, messages_received;

void check(ucs_status_t status);

/* Each counts a message. Every byte depends on that count. */
void message_fill(void *data, size_t length);
void message_check(const void *data, size_t length, size_t expected_length);

/* On a paused NIC: the warm-up, and then the bursts that callgrind counts. */
void traffic_run(void);

/* The layer supplies these. A send must finish at once. */
void layer_send(const uint64_t *message);
void layer_poll_sender(void);
void layer_poll_receiver(void);

#endif
