/* With 32 registers, a rotation and three-input logic, one Keccak state is fastest in 128-bit vectors. */
#include <immintrin.h>

#include "kernel.h"

typedef uint64_t lane __attribute__((vector_size(16)));
#define XOR3(a, b, c) ((lane)_mm_ternarylogic_epi64((__m128i)(a), (__m128i)(b), (__m128i)(c), 0x96))
#define CHI(a, b, c) ((lane)_mm_ternarylogic_epi64((__m128i)(a), (__m128i)(b), (__m128i)(c), 0xD2))
#define ROTATE(a, bits) ((lane)_mm_rol_epi64((__m128i)(a), bits))
#include "keccak.h"

void lwe_keccak_avx512(uint64_t state[KECCAK_LANES]) {
    lane lanes[KECCAK_LANES];
    UNROLLED for (int i = 0; i < KECCAK_LANES; i++) {
        lanes[i] = (lane)_mm_loadl_epi64((const __m128i *)&state[i]);
    }
    keccak_permute(lanes);
    UNROLLED for (int i = 0; i < KECCAK_LANES; i++) {
        _mm_storel_epi64((__m128i *)&state[i], (__m128i)lanes[i]);
    }
}

void lwe_keccak_pair_avx512(uint64_t first[KECCAK_LANES], uint64_t second[KECCAK_LANES]) {
    lane lanes[KECCAK_LANES];
    UNROLLED for (int i = 0; i < KECCAK_LANES; i++) {
        lanes[i] =
            (lane)_mm_insert_epi64(_mm_loadl_epi64((const __m128i *)&first[i]), (long long)second[i], 1);
    }
    keccak_permute(lanes);
    UNROLLED for (int i = 0; i < KECCAK_LANES; i++) {
        _mm_storel_epi64((__m128i *)&first[i], (__m128i)lanes[i]);
        second[i] = lanes[i][1];
    }
}
