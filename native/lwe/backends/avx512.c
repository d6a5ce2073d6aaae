/* AVX-512 with VAES and VNNI: Intel since Ice Lake, AMD since Zen 4. Products are in avx512_products.c. */
#include <immintrin.h>

#include "kernel.h"

typedef uint64_t lane __attribute__((vector_size(64)));
#define XOR3(a, b, c) ((lane)_mm512_ternarylogic_epi64((__m512i)(a), (__m512i)(b), (__m512i)(c), 0x96))
#define CHI(a, b, c) ((lane)_mm512_ternarylogic_epi64((__m512i)(a), (__m512i)(b), (__m512i)(c), 0xD2))
#define ROTATE(a, bits) ((lane)_mm512_rol_epi64((__m512i)(a), bits))
#include "keccak.h"

/* Eight lanes of eight states become eight lanes of each state: three perfect shuffles make a transpose. */
KERNEL void transpose(lane vectors[8]) {
    const __m512i low = _mm512_set_epi64(11, 3, 10, 2, 9, 1, 8, 0),
                  high = _mm512_set_epi64(15, 7, 14, 6, 13, 5, 12, 4);
    UNROLLED for (int pass = 0; pass < 3; pass++) {
        lane shuffled[8];
        UNROLLED for (size_t i = 0; i < 4; i++) {
            shuffled[2 * i] =
                (lane)_mm512_permutex2var_epi64((__m512i)vectors[i], low, (__m512i)vectors[i + 4]);
            shuffled[2 * i + 1] =
                (lane)_mm512_permutex2var_epi64((__m512i)vectors[i], high, (__m512i)vectors[i + 4]);
        }
        UNROLLED for (size_t i = 0; i < 8; i++) {
            vectors[i] = shuffled[i];
        }
    }
}

static void shake_rows(uint16_t *strip, const uint8_t *seed, size_t first_row, size_t n) {
    lane state[KECCAK_LANES];
    keccak_start_rows(state, (lane){0, 1, 2, 3, 4, 5, 6, 7} + first_row, seed);
    for (size_t j = 0; j < n; j += SHAKE128_RATE_WORDS) {
        keccak_permute(state);
        uint32_t wanted_lanes = (1U << shake_block_words(j, n) / 4) - 1;
        UNROLLED for (size_t first = 0; first < SHAKE128_RATE / 8; first += 8) {
            if (wanted_lanes >> first == 0) {
                break;
            }
            lane rows[STRIP_ROWS];
            UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
                rows[i] = state[first + i];
            }
            transpose(rows);
            UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
                _mm512_mask_storeu_epi64(strip + i * n + j + 4 * first, (__mmask8)(wanted_lanes >> first),
                                         (__m512i)rows[i]);
            }
        }
    }
}

/* A binary search for the magnitude, in a table that is held in a register. */
static void sample(uint16_t *words, size_t count, const lwe_noise *noise) {
    __m512i steps =
        _mm512_mask_loadu_epi16(_mm512_set1_epi16(INT16_MAX), (1U << noise->step_count) - 1, noise->steps);
    __m128i shift = _mm_cvtsi32_si128(noise_shift(noise));
    __m512i zero = _mm512_setzero_si512();
    for (size_t j = 0; j < count; j += 32) {
        __m512i random = _mm512_loadu_si512(words + j), t = _mm512_srl_epi16(random, shift), magnitude = zero;
        UNROLLED for (short span = 8; span > 0; span /= 2) {
            __m512i step = _mm512_permutexvar_epi16(magnitude | _mm512_set1_epi16((short)(span - 1)), steps);
            magnitude = _mm512_mask_add_epi16(magnitude, _mm512_cmpgt_epi16_mask(t, step), magnitude,
                                              _mm512_set1_epi16(span));
        }
        __mmask32 negative = _mm512_test_epi16_mask(random, _mm512_set1_epi16(1));
        _mm512_storeu_si512(words + j, _mm512_mask_sub_epi16(magnitude, negative, zero, magnitude));
    }
}

const lwe_backend lwe_avx512 = {
    .name = "avx512",
    .keccak = lwe_keccak_avx512,
    .aes_rows = lwe_aes_rows_avx512,
    .shake_rows = shake_rows,
    .add_strip_s = lwe_add_strip_s_avx512,
    .add_s_strip = lwe_add_s_strip_avx512,
    .sample = sample,
    .keccak_pair = lwe_keccak_pair_avx512,
    .add_aes_s = lwe_add_aes_s_avx512,
    .add_s_aes = lwe_add_s_aes_avx512,
};
