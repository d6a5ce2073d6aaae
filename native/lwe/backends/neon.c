/* NEON, which every 64-bit Arm CPU has. Without the AES instructions, as on a Raspberry Pi 3 or 4, A comes
 * from the portable tables. */
#include <arm_neon.h>

#include "kernel.h"

typedef uint64x2_t lane;
#define ROTATE(a, bits) vsriq_n_u64(vshlq_n_u64(a, bits), a, 64 - (bits))
#include "keccak.h"

enum { VECTOR_WORDS = 8, STATES = 2 };

static __attribute__((noinline)) void permute_two(lane state[KECCAK_LANES]) {
    keccak_permute(state);
}

static void shake_rows(uint16_t *strip, const uint8_t *seed, size_t first_row, size_t n) {
    for (size_t i = 0; i < STRIP_ROWS; i += STATES) {
        lane state[KECCAK_LANES];
        keccak_start_rows(state, (lane){first_row + i, first_row + i + 1}, seed);
        for (size_t j = 0; j < n; j += SHAKE128_RATE_WORDS) {
            permute_two(state);
            keccak_store_rows(strip + i * n + j, state, shake_block_words(j, n), n);
        }
    }
}

/* Word k of the result is the sum of all words of sums[k]. */
KERNEL uint16x8_t totals(const uint16x8_t sums[NBAR]) {
    return vpaddq_u16(vpaddq_u16(vpaddq_u16(sums[0], sums[1]), vpaddq_u16(sums[2], sums[3])),
                      vpaddq_u16(vpaddq_u16(sums[4], sums[5]), vpaddq_u16(sums[6], sums[7])));
}

static void add_strip_s(uint16_t *out, const uint16_t *strip, const uint16_t *st, size_t n) {
    for (size_t i = 0; i < STRIP_ROWS; i += 2) {
        uint16x8_t sums[2][NBAR];
        UNROLLED for (size_t k = 0; k < NBAR; k++) {
            sums[0][k] = sums[1][k] = vdupq_n_u16(0);
        }
        for (size_t j = 0; j < n; j += VECTOR_WORDS) {
            uint16x8_t upper = vld1q_u16(strip + i * n + j), lower = vld1q_u16(strip + (i + 1) * n + j);
            UNROLLED for (size_t k = 0; k < NBAR; k++) {
                uint16x8_t s = vld1q_u16(st + k * n + j);
                sums[0][k] = vmlaq_u16(sums[0][k], upper, s);
                sums[1][k] = vmlaq_u16(sums[1][k], lower, s);
            }
        }
        UNROLLED for (size_t r = 0; r < 2; r++) {
            vst1q_u16(out + (i + r) * NBAR, vaddq_u16(vld1q_u16(out + (i + r) * NBAR), totals(sums[r])));
        }
    }
}

/* All 64 factors stay in eight registers, since NEON can multiply by one element of a vector. */
static void add_s_strip(uint16_t *out, const uint16_t *s, const uint16_t *strip, size_t n) {
    uint16x8_t factors[NBAR];
    UNROLLED for (size_t k = 0; k < NBAR; k++) {
        factors[k] = vld1q_u16(s + k * n);
    }
    for (size_t j = 0; j < n; j += VECTOR_WORDS) {
        uint16x8_t sums[NBAR];
        UNROLLED for (size_t k = 0; k < NBAR; k++) {
            sums[k] = vld1q_u16(out + k * n + j);
        }
        UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
            uint16x8_t row = vld1q_u16(strip + i * n + j);
            UNROLLED for (size_t k = 0; k < NBAR; k++) {
                sums[k] = vmlaq_n_u16(sums[k], row, factors[k][i]);
            }
        }
        UNROLLED for (size_t k = 0; k < NBAR; k++) {
            vst1q_u16(out + k * n + j, sums[k]);
        }
    }
}

static void sample(uint16_t *words, size_t count, const lwe_noise *noise) {
    enum { BATCH = SQUARE / VECTOR_WORDS };
    int16x8_t right = vdupq_n_s16((int16_t)-noise_shift(noise));
    for (; count > 0; count -= SQUARE, words += SQUARE) {
        uint16x8_t t[BATCH], magnitude[BATCH];
        UNROLLED for (size_t v = 0; v < BATCH; v++) {
            t[v] = vshlq_u16(vld1q_u16(words + v * VECTOR_WORDS), right);
            magnitude[v] = vdupq_n_u16(0);
        }
        for (size_t i = 0; i < noise->step_count; i++) {
            uint16x8_t step = vdupq_n_u16((uint16_t)noise->steps[i]);
            UNROLLED for (size_t v = 0; v < BATCH; v++) {
                magnitude[v] = vsubq_u16(magnitude[v], vcgtq_u16(t[v], step));
            }
        }
        UNROLLED for (size_t v = 0; v < BATCH; v++) {
            uint16x8_t negative = vtstq_u16(vld1q_u16(words + v * VECTOR_WORDS), vdupq_n_u16(1));
            vst1q_u16(words + v * VECTOR_WORDS, vsubq_u16(magnitude[v] ^ negative, negative));
        }
    }
}

const lwe_backend lwe_neon = {
    .name = "neon",
    .keccak = lwe_keccak_portable,
    .aes_rows = lwe_aes_rows_neon,
    .shake_rows = shake_rows,
    .add_strip_s = add_strip_s,
    .add_s_strip = add_s_strip,
    .sample = sample,
};

const lwe_backend lwe_neon_noaes = {
    .name = "neon-noaes",
    .keccak = lwe_keccak_portable,
    .aes_rows = lwe_aes_rows_portable,
    .shake_rows = shake_rows,
    .add_strip_s = add_strip_s,
    .add_s_strip = add_s_strip,
    .sample = sample,
};
