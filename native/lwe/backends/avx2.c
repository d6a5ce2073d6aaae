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

KERNEL __m256i load(const void *from) {
    return _mm256_loadu_si256(from);
}

KERNEL __m128i load_block(const void *from) {
    return _mm_loadu_si128(from);
}

KERNEL __m256i multiply_add(__m256i sum, __m256i a, __m256i b) {
    sum = _mm256_add_epi16(sum, _mm256_mullo_epi16(a, b));
    __asm__("" : "+x"(sum)); /* or gcc keeps two copies of each sum, and spills */
    return sum;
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

/* Word w of the result is the sum of all words of sums[w]. */
KERNEL __m128i totals(const __m256i sums[8]) {
    __m256i low = _mm256_hadd_epi16(_mm256_hadd_epi16(sums[0], sums[1]), _mm256_hadd_epi16(sums[2], sums[3]));
    __m256i high =
        _mm256_hadd_epi16(_mm256_hadd_epi16(sums[4], sums[5]), _mm256_hadd_epi16(sums[6], sums[7]));
    __m256i halves = _mm256_hadd_epi16(low, high);
    return _mm_add_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}

/* In tiles of 2 x 4 dot products, which take six loads for eight multiplications. */
static void add_strip_s(uint16_t *out, const uint16_t *strip, const uint16_t *st, size_t n) {
    for (size_t k = 0; k < NBAR; k += 4) {
        for (size_t i = 0; i < STRIP_ROWS; i += 2) {
            __m256i sums[8] = {0};
            for (size_t j = 0; j < n; j += VECTOR_WORDS) {
                __m256i upper = load(strip + i * n + j), lower = load(strip + (i + 1) * n + j);
                UNROLLED for (size_t c = 0; c < 4; c++) {
                    __m256i s = load(st + (k + c) * n + j);
                    sums[c] = multiply_add(sums[c], upper, s);
                    sums[4 + c] = multiply_add(sums[4 + c], lower, s);
                }
            }
            uint16_t tile[8];
            _mm_storeu_si128((__m128i *)tile, totals(sums));
            for (size_t c = 0; c < 4; c++) {
                out[i * NBAR + k + c] += tile[c];
                out[(i + 1) * NBAR + k + c] += tile[4 + c];
            }
        }
    }
}

static void add_s_strip(uint16_t *out, const uint16_t *s, const uint16_t *strip, size_t n) {
    __m256i factors[NBAR][STRIP_ROWS];
    for (size_t k = 0; k < NBAR; k++) {
        for (size_t i = 0; i < STRIP_ROWS; i++) {
            factors[k][i] = _mm256_set1_epi16((short)s[k * n + i]);
        }
    }
    for (size_t j = 0; j < n; j += VECTOR_WORDS) {
        __m256i rows[STRIP_ROWS];
        UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
            rows[i] = load(strip + i * n + j);
        }
        UNROLLED for (size_t k = 0; k < NBAR; k++) {
            __m256i sum = load(out + k * n + j);
            UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
                sum = multiply_add(sum, rows[i], factors[k][i]);
            }
            _mm256_storeu_si256((__m256i *)(out + k * n + j), sum);
        }
    }
}

static void sample(uint16_t *words, size_t count, const lwe_noise *noise) {
    enum { BATCH = SQUARE / VECTOR_WORDS };
    for (; count > 0; count -= SQUARE, words += SQUARE) {
        __m256i t[BATCH], magnitude[BATCH] = {0};
        UNROLLED for (size_t v = 0; v < BATCH; v++) {
            t[v] = _mm256_srli_epi16(load(words + v * VECTOR_WORDS), noise_shift(noise));
        }
        for (size_t i = 0; i < noise->step_count; i++) {
            __m256i step = _mm256_set1_epi16(noise->steps[i]);
            UNROLLED for (size_t v = 0; v < BATCH; v++) {
                magnitude[v] = _mm256_sub_epi16(magnitude[v], _mm256_cmpgt_epi16(t[v], step));
            }
        }
        UNROLLED for (size_t v = 0; v < BATCH; v++) {
            __m256i negative = _mm256_srai_epi16(_mm256_slli_epi16(load(words + v * VECTOR_WORDS), 15), 15);
            _mm256_storeu_si256((__m256i *)words + v, _mm256_sub_epi16(magnitude[v] ^ negative, negative));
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
