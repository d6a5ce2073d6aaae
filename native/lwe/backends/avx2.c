/* AVX2 and AES-NI: Intel since Haswell, AMD since Zen. */
#include <immintrin.h>

#include "kernel.h"

typedef uint64_t lane __attribute__((vector_size(32)));

/* AVX2 has no rotation. Whole bytes take one shuffle instead of two shifts and an OR. */
KERNEL lane rotate(lane a, int bits) {
    const lane by_8 = {0x0605040302010007, 0x0E0D0C0B0A09080F, 0x0605040302010007, 0x0E0D0C0B0A09080F};
    const lane by_56 = {0x0007060504030201, 0x080F0E0D0C0B0A09, 0x0007060504030201, 0x080F0E0D0C0B0A09};
    if (bits == 8 || bits == 56) {
        return (lane)_mm256_shuffle_epi8((__m256i)a, (__m256i)(bits == 8 ? by_8 : by_56));
    }
    return a << bits | a >> (64 - bits);
}

#define ROTATE rotate
#include "keccak.h"

enum { VECTOR_WORDS = 16, STATES = 4 };

typedef uint16_t vector __attribute__((vector_size(32)));

KERNEL vector load(const void *from) {
    return (vector)_mm256_loadu_si256(from);
}

KERNEL void store(void *to, vector words) {
    _mm256_storeu_si256(to, (__m256i)words);
}

KERNEL __m128i load_block(const void *from) {
    return _mm_loadu_si128(from);
}

/* Eight blocks, one from each row, are in flight at a time, which hides the latency of AES. */
static void aes_rows(uint16_t *strip, const lwe_aes *aes, size_t first_row, size_t n) {
    __m128i heads[STRIP_ROWS];
    for (size_t i = 0; i < STRIP_ROWS; i++) {
        __m128i block = _mm_cvtsi32_si128((int)(first_row + i)) ^ load_block(&aes->keys[0]);
        heads[i] =
            _mm_aesenc_si128(_mm_aesenc_si128(block, load_block(&aes->keys[1])), load_block(&aes->keys[2]));
    }
    for (size_t j = 0; j < n; j += BLOCK_WORDS) {
        __m128i column = load_block(&aes->columns[j / BLOCK_WORDS]), blocks[STRIP_ROWS];
        UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
            blocks[i] = heads[i] ^ column;
        }
        UNROLLED for (int round = AES_HEAD_ROUNDS + 1; round < AES_ROUNDS; round++) {
            __m128i key = load_block(&aes->keys[round]);
            UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
                blocks[i] = _mm_aesenc_si128(blocks[i], key);
            }
        }
        __m128i key = load_block(&aes->keys[AES_ROUNDS]);
        UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
            _mm_storeu_si128((__m128i *)(strip + i * n + j), _mm_aesenclast_si128(blocks[i], key));
        }
    }
}

static __attribute__((noinline)) void permute_four(lane state[KECCAK_LANES]) {
    keccak_permute(state);
}

static void shake_rows(uint16_t *strip, const uint8_t *seed, size_t first_row, size_t n) {
    for (size_t i = 0; i < STRIP_ROWS; i += STATES) {
        lane state[KECCAK_LANES];
        keccak_start_rows(state, (lane){0, 1, 2, 3} + (first_row + i), seed);
        for (size_t j = 0; j < n; j += SHAKE128_RATE_WORDS) {
            permute_four(state);
            keccak_store_rows(strip + i * n + j, state, shake_block_words(j, n), n);
        }
    }
}

KERNEL vector add_pairs(vector a, vector b) {
    return (vector)_mm256_hadd_epi16((__m256i)a, (__m256i)b);
}

/* Word w of the result is the sum of all words of sums[w]. */
KERNEL __m128i totals(const vector sums[8]) {
    __m256i halves = (__m256i)add_pairs(add_pairs(add_pairs(sums[0], sums[1]), add_pairs(sums[2], sums[3])),
                                        add_pairs(add_pairs(sums[4], sums[5]), add_pairs(sums[6], sums[7])));
    return _mm_add_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}

KERNEL void add_four(uint16_t *out, __m128i words) {
    _mm_storel_epi64((__m128i *)out, _mm_add_epi16(_mm_loadl_epi64((const __m128i *)out), words));
}

/* In tiles of 2 x 4 dot products, which take six loads for eight multiplications. */
static void add_strip_s(uint16_t *out, const uint16_t *strip, const uint16_t *st, size_t n) {
    for (size_t k = 0; k < NBAR; k += 4) {
        for (size_t i = 0; i < STRIP_ROWS; i += 2) {
            vector sums[8] = {0};
            for (size_t j = 0; j < n; j += VECTOR_WORDS) {
                vector upper = load(strip + i * n + j), lower = load(strip + (i + 1) * n + j);
                UNROLLED for (size_t c = 0; c < 4; c++) {
                    vector s = load(st + (k + c) * n + j);
                    __asm__("" : "+x"(s)); /* or gcc loads it once for each use */
                    sums[c] += upper * s;
                    sums[4 + c] += lower * s;
                }
            }
            __m128i tile = totals(sums);
            add_four(out + i * NBAR + k, tile);
            add_four(out + (i + 1) * NBAR + k, _mm_unpackhi_epi64(tile, tile));
        }
    }
}

static void add_s_strip(uint16_t *out, const uint16_t *s, const uint16_t *strip, size_t n) {
    vector factors[NBAR][STRIP_ROWS];
    for (size_t k = 0; k < NBAR; k++) {
        for (size_t i = 0; i < STRIP_ROWS; i++) {
            factors[k][i] = (vector){0} + s[k * n + i];
        }
    }
    for (size_t j = 0; j < n; j += VECTOR_WORDS) {
        vector rows[STRIP_ROWS];
        UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
            rows[i] = load(strip + i * n + j);
        }
        UNROLLED for (size_t k = 0; k < NBAR; k++) {
            vector sum = load(out + k * n + j);
            UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
                sum += rows[i] * factors[k][i];
            }
            store(out + k * n + j, sum);
        }
    }
}

static void sample(uint16_t *words, size_t count, const lwe_noise *noise) {
    enum { BATCH = SQUARE / VECTOR_WORDS };
    for (; count > 0; count -= SQUARE, words += SQUARE) {
        vector t[BATCH], magnitude[BATCH] = {0};
        UNROLLED for (size_t v = 0; v < BATCH; v++) {
            t[v] = (vector)_mm256_srli_epi16((__m256i)load(words + v * VECTOR_WORDS), noise_shift(noise));
        }
        for (size_t i = 0; i < noise->step_count; i++) {
            __m256i step = _mm256_set1_epi16(noise->steps[i]);
            UNROLLED for (size_t v = 0; v < BATCH; v++) {
                magnitude[v] -= (vector)_mm256_cmpgt_epi16((__m256i)t[v], step);
            }
        }
        UNROLLED for (size_t v = 0; v < BATCH; v++) {
            vector negative = -(load(words + v * VECTOR_WORDS) & 1);
            store(words + v * VECTOR_WORDS, (magnitude[v] ^ negative) - negative);
        }
    }
}

const lwe_backend lwe_avx2 = {
    .name = "avx2",
    .keccak = lwe_keccak_bmi,
    .aes_rows = aes_rows,
    .shake_rows = shake_rows,
    .add_strip_s = add_strip_s,
    .add_s_strip = add_s_strip,
    .sample = sample,
};
