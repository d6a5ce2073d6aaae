/* Plain C, in loops that a compiler can vectorise. */
#include "kernel.h"

typedef uint64_t lane;
#include "keccak.h"

void lwe_keccak_portable(uint64_t state[KECCAK_LANES]) {
    keccak_permute(state);
}

static void shake_rows(uint16_t *strip, const uint8_t *seed, size_t first_row, size_t n) {
    for (size_t i = 0; i < STRIP_ROWS; i++) {
        lane state[KECCAK_LANES];
        keccak_start_rows(state, first_row + i, seed);
        for (size_t j = 0; j < n; j += SHAKE128_RATE_WORDS) {
            lwe_keccak_portable(state);
            memcpy(strip + i * n + j, state, shake_block_words(j, n) * sizeof *strip);
        }
    }
}

/* Two words would multiply as int, and overflow. */
KERNEL uint16_t times(uint16_t a, uint16_t b) {
    return (uint16_t)((uint32_t)a * b);
}

static void add_strip_s(uint16_t *out, const uint16_t *strip, const uint16_t *st, size_t n) {
    for (size_t i = 0; i < STRIP_ROWS; i++) {
        uint16_t sums[NBAR] = {0};
        for (size_t j = 0; j < n; j++) {
            UNROLLED for (size_t k = 0; k < NBAR; k++) {
                sums[k] += times(strip[i * n + j], st[k * n + j]);
            }
        }
        for (size_t k = 0; k < NBAR; k++) {
            out[i * NBAR + k] += sums[k];
        }
    }
}

static void add_s_strip(uint16_t *restrict out, const uint16_t *restrict s, const uint16_t *restrict strip,
                        size_t n) {
    for (size_t k = 0; k < NBAR; k++, out += n, s += n) {
        for (size_t j = 0; j < n; j++) {
            uint16_t sum = out[j];
            UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
                sum += times(s[i], strip[i * n + j]);
            }
            out[j] = sum;
        }
    }
}

static void sample(uint16_t *words, size_t count, const lwe_noise *noise) {
    for (; count > 0; count -= SQUARE, words += SQUARE) {
        uint16_t t[SQUARE], magnitude[SQUARE] = {0};
        for (size_t i = 0; i < SQUARE; i++) {
            t[i] = words[i] >> noise_shift(noise);
        }
        for (size_t step = 0; step < noise->step_count; step++) {
            for (size_t i = 0; i < SQUARE; i++) {
                magnitude[i] += (uint16_t)(noise->steps[step] - t[i]) >> 15;
            }
        }
        for (size_t i = 0; i < SQUARE; i++) {
            uint16_t negative = words[i] & 1;
            words[i] = (uint16_t)((magnitude[i] ^ -negative) + negative);
        }
    }
}

const lwe_backend lwe_portable = {
    .name = "portable",
    .keccak = lwe_keccak_portable,
    .aes_rows = lwe_aes_rows_portable,
    .shake_rows = shake_rows,
    .add_strip_s = add_strip_s,
    .add_s_strip = add_s_strip,
    .sample = sample,
};
