/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The order in which the NIC sees the processor's accesses. C11 fences will not do: on arm64 they
 * order only among processors, and on x86-64 they leave write-combining stores alone.
 */
#ifndef RDMSG_MLX5_BARRIER_H
#define RDMSG_MLX5_BARRIER_H

#if defined(__x86_64__)
#define MLX5_ORDER_STORES ""
#define MLX5_ORDER_LOADS ""
#define MLX5_DRAIN_STORES "sfence"
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define MLX5_ORDER_STORES "dmb oshst"
#define MLX5_ORDER_LOADS "dmb oshld"
#define MLX5_DRAIN_STORES "dsb st"
#else
#error "The mlx5 driver knows the barriers of x86-64 and little-endian arm64 only."
#endif

/* Earlier stores to memory come before later ones: a WQE before its doorbell record. */
#define mlx5_order_stores() __asm__ volatile(MLX5_ORDER_STORES ::: "memory")

/* Earlier loads come before later loads and stores: a CQE's owner, its body, its release. */
#define mlx5_order_loads() __asm__ volatile(MLX5_ORDER_LOADS ::: "memory")

/* Earlier stores have left the processor, those to a write-combining register too. */
#define mlx5_drain_stores() __asm__ volatile(MLX5_DRAIN_STORES ::: "memory")

#endif
