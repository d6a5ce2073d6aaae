/* AVX-512 with VAES and VNNI: Intel since Ice Lake, AMD since Zen 4. Products are in avx512_products.c. */
#include <immintrin.h>

#include "kernel.h"

typedef uint64_t lane __attribute__((vector_size(64)));
#define XOR3(a, b, c) ((lane)_mm512_ternarylogic_epi64((__m512i)(a), (__m512i)(b), (__m512i)(c), 0x96))
#define CHI(a, b, c) ((lane)_mm512_ternarylogic_epi64((__m512i)(a), (__m512i)(b), (__m512i)(c), 0xD2))
#define ROTATE(a, bits) ((lane)_mm512_rol_epi64((__m512i)(a), bits))
#include "keccak.h"

static __attribute__((noinline)) void permute_eight(lane state[KECCAK_LANES]) {
    lane registers[KECCAK_LANES];
    UNROLLED for (int i = 0; i < KECCAK_LANES; i++) {
        registers[i] = state[i];
    }
    keccak_permute(registers);
    UNROLLED for (int i = 0; i < KECCAK_LANES; i++) {
        state[i] = registers[i];
    }
}

static void shake_rows(uint16_t *strip, const uint8_t *seed, size_t first_row, size_t n) {
    lane state[KECCAK_LANES];
    keccak_start_rows(state, (lane){0, 1, 2, 3, 4, 5, 6, 7} + first_row, seed);
    for (size_t j = 0; j < n; j += SHAKE128_RATE_WORDS) {
        permute_eight(state);
        keccak_store_rows(strip + j, state, shake_block_words(j, n), n);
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
    .add_aes_s = lwe_add_aes_s_avx512,
    .add_s_aes = lwe_add_s_aes_avx512,
};
