/* SPDX-License-Identifier: BSD-3-Clause */
/* What no run of rdmsg-perf can show: that its figures and bars are right, and its checks can fail.
 */

#include "kit/cases.h"
#include "kit/pool.h"
#include "perf/bars.h"
#include "perf/histogram.h"
#include "perf/payload.h"

#define MESSAGE_SIZE 2500

static struct histogram low, high;

CASE(quantiles_are_within_half_a_percent)
{
	for (uint64_t scale = 1; scale < UINT64_C(1) << 50; scale *= 7) {
		histogram_reset(&low);
		histogram_reset(&high);
		for (uint64_t i = 1; i <= 1000; i++)
			histogram_add(i <= 600 ? &low : &high, i * scale);
		histogram_merge(&high, &low);
		assert_int_equal(high.min, scale);
		assert_int_equal(high.max, 1000 * scale);
		assert_int_equal(high.sum, 500500 * scale);
		for (unsigned int per_mille = 1; per_mille <= 1000; per_mille++) {
			uint64_t exact = per_mille * scale;

			assert_in_range(histogram_quantile(&high, per_mille), exact - exact / 200,
					exact + exact / 200);
		}
	}
}

CASE(the_extremes_have_buckets)
{
	histogram_reset(&low);
	assert_int_equal(histogram_quantile(&low, 500), 0);
	histogram_add(&low, 0);
	histogram_add(&low, UINT64_MAX);
	assert_int_equal(low.buckets[0], 1);
	assert_int_equal(low.buckets[HISTOGRAM_BUCKETS - 1], 1);
}

CASE(each_sample_is_in_the_band_that_is_labelled_for_it)
{
	const uint64_t first = 1000, last = first << (HISTOGRAM_BANDS - 1);
	uint64_t counts[HISTOGRAM_BANDS];

	histogram_reset(&low);
	histogram_add(&low, first);
	histogram_count_bands(&low, first, counts);
	assert_int_equal(counts[0], 1);
	for (unsigned int band = 1; band < HISTOGRAM_BANDS; band++)
		for (unsigned int i = 0; i <= band; i++)
			histogram_add(&low, (first << band) * (i % 2 == 0 ? 102 : 198) / 100);
	histogram_count_bands(&low, last, counts);
	for (unsigned int band = 0; band < HISTOGRAM_BANDS; band++) {
		assert_int_equal(counts[band], band + 1);
		assert_in_range(histogram_band_start(first, last, band), (first << band) - 1,
				first << band);
	}
}

static void
expect_bars(unsigned int columns, bool unicode, const char *expected)
{
	const struct bar bars[] = {
		{{"a"}, {"16"}, 16}, {{"bb"}, {"5"}, 5}, {{"c"}, {"~0"}, 0.001}, {{"d"}, {"0"}, 0}};
	char *drawn;
	size_t length;
	struct canvas canvas = {open_memstream(&drawn, &length), columns, unicode};

	bars_draw(&canvas, "a long title", bars, RTE_DIM(bars));
	fclose(canvas.stream);
	assert_string_equal(drawn, expected);
	free(drawn);
}

CASE(bars_are_to_scale_and_fit)
{
	expect_bars(16, false,
		    "\na long title\n a  16 |########\nbb   5 |###\n c  ~0 |.\n d   0 |\n");
	expect_bars(12, true, "\na long title\n a  16 │████\nbb   5 │█▎\n c  ~0 │▏\n d   0 │\n");
	expect_bars(6, true, "\na long\ntitle\n a  16\nbb   5\n c  ~0\n d   0\n");
}

static const enum payload touched[] = {PAYLOAD_SUMMED, PAYLOAD_VERIFIED};

static void
check_every_changed_byte(enum payload payload, struct rte_mempool *from, struct rte_mempool *to)
{
	struct rte_mbuf *sent = payload_alloc(from, MESSAGE_SIZE);
	uint8_t bytes[MESSAGE_SIZE];

	payload_fill(payload, sent, 42);
	assert_false(payload_matches(payload, sent, 43));
	assert_true(payload_to_bytes(sent, bytes, sizeof(bytes)));
	for (int changed = -1; changed < MESSAGE_SIZE; changed++) {
		struct rte_mbuf *received;

		if (changed >= 0)
			bytes[changed] ^= 1;
		received = payload_from_bytes(to, bytes, sizeof(bytes));
		assert_true(received != NULL &&
			    payload_matches(payload, received, 42) == (changed < 0));
		rte_pktmbuf_free(received);
		if (changed >= 0)
			bytes[changed] ^= 1;
	}
	rte_pktmbuf_free(sent);
}

CASE(any_changed_byte_is_found_in_any_shape_of_chain)
{
	struct rte_mempool *wide = test_pool_create(64, 0, RTE_PKTMBUF_HEADROOM + 2048);
	struct rte_mempool *narrow = test_pool_create(64, 0, RTE_PKTMBUF_HEADROOM + 101);

	for (unsigned int i = 0; i < RTE_DIM(touched); i++) {
		check_every_changed_byte(touched[i], wide, narrow);
		check_every_changed_byte(touched[i], narrow, wide);
	}
	assert_null(payload_alloc(narrow, 65 * 101));
	assert_true(rte_mempool_full(narrow));
	rte_mempool_free(wide);
	rte_mempool_free(narrow);
}

CASE(a_changed_or_stale_slot_of_any_size_is_found)
{
	uint8_t slot[3 * JOB_BLOCK];

	for (unsigned int i = 0; i < RTE_DIM(touched); i++) {
		for (uint32_t size = 1; size < sizeof(slot); size++) {
			memset(slot, 0xa5, sizeof(slot));
			payload_fill_bytes(touched[i], slot, size, 42, 0);
			assert_int_equal(slot[size], 0xa5);
			assert_true(payload_bytes_match(touched[i], slot, size, 42));
			assert_false(payload_bytes_match(touched[i], slot, size, 43));
			for (uint32_t changed = 0; changed < size; changed++) {
				slot[changed] ^= 0x80;
				assert_false(payload_bytes_match(touched[i], slot, size, 42));
				slot[changed] ^= 0x80;
			}
		}
	}
}

int
main(void)
{
	test_eal_init(32);
	return cases_run("perf_parts", NULL, NULL, NULL);
}
