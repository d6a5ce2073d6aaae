/* AVX2 with 256-bit VAES: AMD's Zen 3, and Intel since Alder Lake. What doesn't use AES is avx2's.
 *
 * A is made in bursts of eight vectors, which hide the latency of AES. A burst takes half of the registers,
 * and the other half have room for four of the eight sums of a product. So a chunk of A is multiplied by
 * half of S alone, and then by the other half while the next chunk is made in its place.
 *
 * AES and multiplication compete for a pipe, so products take Winograd's form, with half the multiplications:
 *
 *     a0 s0 + a1 s1 = (a0 + s1)(a1 + s0) - a0 a1 - s0 s1.
 *
 * The term a0 a1 is the same in all eight sums, and s0 s1 for all of A. */
#include "avx2.h"

enum { BURST = 8, BURST_WORDS = BURST * VECTOR_WORDS, HALF = NBAR / 2, MAX_BAND_ROWS = 56 };

typedef struct {
    __m256i rounds[AES_ROUNDS + 1];
} wide_keys;

/* Vector v of what is to be made: the rest of AES on `common` ^ `each[v]`, as aes.h splits it. */
typedef struct {
    const wide_keys *keys;
    const __m256i *common, *each;
} recipe;

/* What one vector of A is multiplied by, for each half of the sums. */
typedef struct {
    vector by[2][HALF];
} factors;

KERNEL void widen_keys(wide_keys *keys, const lwe_aes *aes) {
    for (int round = 0; round <= AES_ROUNDS; round++) {
        keys->rounds[round] = _mm256_broadcastsi128_si256(load_block(&aes->keys[round]));
    }
}

/* head(i, 0) in both halves of a vector, for `count` rows. */
KERNEL void row_heads(__m256i *heads, const wide_keys *keys, size_t first_row, size_t count) {
    for (size_t i = 0; i < count; i++) {
        __m256i block =
            _mm256_broadcastsi128_si256(_mm_cvtsi32_si128((int)(first_row + i))) ^ keys->rounds[0];
        heads[i] = _mm256_aesenc_epi128(_mm256_aesenc_epi128(block, keys->rounds[1]), keys->rounds[2]);
    }
}

KERNEL const __m256i *columns_from(const lwe_aes *aes, size_t j) {
    return (const __m256i *)&aes->columns[j / BLOCK_WORDS];
}

KERNEL void start_burst(__m256i blocks[BURST], recipe next) {
    UNROLLED for (size_t v = 0; v < BURST; v++) {
        blocks[v] = *next.common ^ next.each[v];
    }
}

KERNEL void aes_round(__m256i blocks[BURST], const wide_keys *keys, int round) {
    __m256i key = keys->rounds[round];
    PIN(key);
    UNROLLED for (size_t v = 0; v < BURST; v++) {
        blocks[v] = round < AES_ROUNDS ? _mm256_aesenc_epi128(blocks[v], key)
                                       : _mm256_aesenclast_epi128(blocks[v], key);
        PIN(blocks[v]);
    }
}

/* The vectors go `stride` words apart. */
KERNEL void make_burst(uint16_t *to, size_t stride, recipe next) {
    __m256i blocks[BURST];
    start_burst(blocks, next);
    UNROLLED for (int round = AES_HEAD_ROUNDS + 1; round <= AES_ROUNDS; round++) {
        aes_round(blocks, next.keys, round);
    }
    UNROLLED for (size_t v = 0; v < BURST; v++) {
        store(to + v * stride, (vector)blocks[v]);
    }
}

static void aes_rows(uint16_t *strip, const lwe_aes *aes, size_t first_row, size_t n) {
    wide_keys keys;
    __m256i heads[STRIP_ROWS];
    widen_keys(&keys, aes);
    row_heads(heads, &keys, first_row, STRIP_ROWS);
    for (size_t j = 0; j < n; j += VECTOR_WORDS) {
        make_burst(strip + j, n, (recipe){&keys, columns_from(aes, j), heads});
    }
}

/* Products with A straight from AES */

KERNEL void add_pair(vector sums[HALF], int half, size_t k, vector a0, vector a1, const factors *s) {
    sums[k] += (a0 + s[1].by[half][k]) * (a1 + s[0].by[half][k]);
    PIN(sums[k]);
}

/* Adds a chunk times its factors to the first half of the sums. Returns the total of a0 a1. */
KERNEL vector multiply(vector sums[HALF], const vector *a, size_t count, const factors *s) {
    vector excess = {0};
    NOT_UNROLLED for (const vector *end = a + count; a < end; a += BURST, s += BURST) {
        UNROLLED for (size_t v = 0; v < BURST; v += 2) {
            FORGET_MEMORY();
            vector a0 = a[v], a1 = a[v + 1];
            PIN(a0);
            PIN(a1);
            excess += a0 * a1;
            PIN(excess);
            UNROLLED for (size_t k = 0; k < HALF; k++) {
                add_pair(sums, 0, k, a0, a1, s + v);
            }
        }
    }
    return excess;
}

/* The same for the second half, between the rounds of the AES that replaces the chunk. */
KERNEL void multiply_and_replace(vector sums[HALF], vector *a, size_t count, const factors *s, recipe next) {
    NOT_UNROLLED for (const vector *end = a + count; a < end; a += BURST, s += BURST, next.each += BURST) {
        __m256i blocks[BURST];
        start_burst(blocks, next);
        UNROLLED for (size_t v = 0; v < BURST; v += 2) {
            vector a0 = a[v], a1 = a[v + 1];
            UNROLLED for (size_t k = 0; k < HALF; k += 2) {
                FORGET_MEMORY();
                aes_round(blocks, next.keys, AES_HEAD_ROUNDS + 1 + (int)(v + k / 2));
                add_pair(sums, 1, k, a0, a1, s + v);
                add_pair(sums, 1, k + 1, a0, a1, s + v);
            }
        }
        UNROLLED for (size_t v = 0; v < BURST; v++) {
            a[v] = (vector)blocks[v];
        }
    }
}

/* Makes the burst of a chunk that begins at vector `first`, with nothing to multiply meanwhile. */
static __attribute__((noinline)) void replace_burst(vector *a, size_t first, const recipe *next) {
    make_burst((uint16_t *)(a + first), VECTOR_WORDS, (recipe){next->keys, next->common, next->each + first});
}

/* A chunk is a row. The few vectors at its end that don't fill a burst are multiplied the plain way. */
static void add_aes_s(uint16_t *out, const lwe_aes *aes, const uint16_t *st, uint16_t *scratch, size_t n) {
    size_t count = n / VECTOR_WORDS, whole = count - count % BURST;
    factors *s = (factors *)scratch;
    vector row[MAX_N / VECTOR_WORDS], start[NBAR] = {0};
    for (size_t v = 0; v < count; v++) {
        for (size_t k = 0; k < NBAR; k++) {
            const uint16_t *words = st + k * n + v * VECTOR_WORDS;
            s[v].by[k / HALF][k % HALF] = load(words);
            if (v < whole && v % 2) {
                start[k] -= load(words - VECTOR_WORDS) * load(words);
            }
        }
    }
    wide_keys keys;
    __m256i head;
    const recipe next = {&keys, &head, columns_from(aes, 0)};
    widen_keys(&keys, aes);
    row_heads(&head, &keys, 0, 1);
    for (size_t v = 0; v < count; v += BURST) {
        replace_burst(row, v < whole ? v : count - BURST, &next);
    }
    for (size_t i = 0; i < n; i++, out += NBAR) {
        row_heads(&head, &keys, i + 1, 1);
        vector sums[NBAR];
        UNROLLED for (size_t k = 0; k < NBAR; k++) {
            sums[k] = start[k];
        }
        for (size_t v = whole; v < count; v++) {
            UNROLLED for (size_t k = 0; k < NBAR; k++) {
                sums[k] += row[v] * s[v].by[k / HALF][k % HALF];
            }
        }
        vector excess = multiply(sums, row, whole, s);
        multiply_and_replace(sums + HALF, row, whole, s, (recipe){&keys, &head, columns_from(aes, 0)});
        UNROLLED for (size_t k = 0; k < NBAR; k++) {
            sums[k] -= excess;
        }
        _mm_storeu_si128((__m128i *)out, _mm_add_epi16(load_block(out), totals(sums)));
        if (whole < count) {
            replace_burst(row, count - BURST, &next);
        }
    }
}

KERNEL void subtract_pairs_of_s(uint16_t *out, const uint16_t *s, size_t n) {
    for (size_t k = 0; k < NBAR; k++, out += n, s += n) {
        uint16_t total = 0;
        for (size_t i = 0; i < n; i += 2) {
            total += (uint32_t)s[i] * s[i + 1];
        }
        for (size_t j = 0; j < n; j += VECTOR_WORDS) {
            store(out + j, load(out + j) - total);
        }
    }
}

/* Gives each word in `count` columns of s a vector of its own. */
KERNEL void spread(factors *to, const uint16_t *s, size_t count, size_t n) {
    for (size_t i = 0; i < count; i++) {
        UNROLLED for (size_t k = 0; k < NBAR; k++) {
            to[i].by[k / HALF][k % HALF] = (vector){0} + s[k * n + i];
        }
    }
}

KERNEL void add_half(uint16_t *out, const vector sums[HALF], vector excess, size_t n) {
    UNROLLED for (size_t k = 0; k < HALF; k++) {
        store(out + k * n, load(out + k * n) + sums[k] - excess);
    }
}

/* A chunk is sixteen columns of a band of rows, whose factors must fit in `scratch` and in the L1 cache. */
static void add_s_aes(uint16_t *out, const uint16_t *s, const lwe_aes *aes, uint16_t *scratch, size_t n) {
    size_t fitting = n / BURST_WORDS * BURST, band = fitting < MAX_BAND_ROWS ? fitting : MAX_BAND_ROWS;
    factors *band_s = (factors *)scratch;
    vector chunk[MAX_BAND_ROWS];
    wide_keys keys;
    __m256i heads[MAX_BAND_ROWS];
    widen_keys(&keys, aes);
    row_heads(heads, &keys, 0, band);
    for (size_t v = 0; v < band; v += BURST) {
        replace_burst(chunk, v, &(recipe){&keys, columns_from(aes, 0), heads});
    }
    subtract_pairs_of_s(out, s, n);
    for (size_t i = 0; i < n; i += band) {
        size_t rows = n - i < band ? n - i : band;
        spread(band_s, s + i, rows, n);
        for (size_t j = 0; j < n; j += VECTOR_WORDS) {
            size_t next_j = j + VECTOR_WORDS;
            if (next_j == n) {
                next_j = 0;
                row_heads(heads, &keys, i + band, band);
            }
            vector first[HALF] = {0}, second[HALF] = {0};
            vector excess = multiply(first, chunk, rows, band_s);
            add_half(out + j, first, excess, n);
            multiply_and_replace(second, chunk, rows, band_s,
                                 (recipe){&keys, columns_from(aes, next_j), heads});
            add_half(out + HALF * n + j, second, excess, n);
        }
    }
}

const lwe_backend lwe_vaes = {
    .name = "vaes",
    .keccak = lwe_keccak_bmi,
    .aes_rows = aes_rows,
    .shake_rows = lwe_shake_rows_avx2,
    .add_strip_s = lwe_add_strip_s_avx2,
    .add_s_strip = lwe_add_s_strip_avx2,
    .sample = lwe_sample_avx2,
    .keccak_pair = lwe_keccak_pair_avx2,
    .add_aes_s = add_aes_s,
    .add_s_aes = add_s_aes,
};
