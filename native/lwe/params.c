/* The table of schemes. Figures are those of the FrodoKEM specification (frodokem.org) and of Bos et al.,
 * "Frodo: Take off the ring!" (CCS 2016). Each noise table omits its last entry, which no t exceeds. */
#include "params.h"

#include <string.h>

#include "shake.h"

static const lwe_noise noise_640 = {
    16, 12, {4643, 13363, 20579, 25843, 29227, 31145, 32103, 32525, 32689, 32745, 32762, 32766}};
static const lwe_noise noise_976 = {
    16, 10, {5638, 15915, 23689, 28571, 31116, 32217, 32613, 32731, 32760, 32766}};
static const lwe_noise noise_1344 = {16, 6, {9142, 23462, 30338, 32361, 32725, 32765}};
static const lwe_noise noise_d1 = {8, 3, {43, 104, 124}};
static const lwe_noise noise_d2 = {12, 4, {784, 1774, 2022, 2046}};
static const lwe_noise noise_d3 = {12, 5, {602, 1521, 1927, 2031, 2046}};
static const lwe_noise noise_d4 = {16, 6, {9651, 24351, 30841, 32500, 32745, 32766}};

/* clang-format off */
static const lwe_kem schemes[] = {
    /* name                   protocol   A             n     D   B  noise        hash           seed salt */
    {"FrodoKEM-640-AES",      FRODOKEM,  A_FROM_AES,   640,  15, 2, &noise_640,  SHAKE128_RATE, 32,  32},
    {"FrodoKEM-640-SHAKE",    FRODOKEM,  A_FROM_SHAKE, 640,  15, 2, &noise_640,  SHAKE128_RATE, 32,  32},
    {"FrodoKEM-976-AES",      FRODOKEM,  A_FROM_AES,   976,  16, 3, &noise_976,  SHAKE256_RATE, 48,  48},
    {"FrodoKEM-976-SHAKE",    FRODOKEM,  A_FROM_SHAKE, 976,  16, 3, &noise_976,  SHAKE256_RATE, 48,  48},
    {"FrodoKEM-1344-AES",     FRODOKEM,  A_FROM_AES,   1344, 16, 4, &noise_1344, SHAKE256_RATE, 64,  64},
    {"FrodoKEM-1344-SHAKE",   FRODOKEM,  A_FROM_SHAKE, 1344, 16, 4, &noise_1344, SHAKE256_RATE, 64,  64},
    {"eFrodoKEM-640-AES",     FRODOKEM,  A_FROM_AES,   640,  15, 2, &noise_640,  SHAKE128_RATE, 16,  0},
    {"eFrodoKEM-640-SHAKE",   FRODOKEM,  A_FROM_SHAKE, 640,  15, 2, &noise_640,  SHAKE128_RATE, 16,  0},
    {"eFrodoKEM-976-AES",     FRODOKEM,  A_FROM_AES,   976,  16, 3, &noise_976,  SHAKE256_RATE, 24,  0},
    {"eFrodoKEM-976-SHAKE",   FRODOKEM,  A_FROM_SHAKE, 976,  16, 3, &noise_976,  SHAKE256_RATE, 24,  0},
    {"eFrodoKEM-1344-AES",    FRODOKEM,  A_FROM_AES,   1344, 16, 4, &noise_1344, SHAKE256_RATE, 32,  0},
    {"eFrodoKEM-1344-SHAKE",  FRODOKEM,  A_FROM_SHAKE, 1344, 16, 4, &noise_1344, SHAKE256_RATE, 32,  0},
    {"Frodo2016-Challenge",   FRODO2016, A_FROM_AES,   352,  11, 1, &noise_d1,   SHAKE128_RATE, 32,  0},
    {"Frodo2016-Classical",   FRODO2016, A_FROM_AES,   592,  12, 2, &noise_d2,   SHAKE128_RATE, 32,  0},
    {"Frodo2016-Recommended", FRODO2016, A_FROM_AES,   752,  15, 4, &noise_d3,   SHAKE256_RATE, 32,  0},
    {"Frodo2016-Paranoid",    FRODO2016, A_FROM_AES,   864,  15, 4, &noise_d4,   SHAKE256_RATE, 32,  0},
};
/* clang-format on */

enum { SCHEME_COUNT = sizeof schemes / sizeof *schemes };

const lwe_kem *lwe_kem_at(size_t index) {
    return index < SCHEME_COUNT ? &schemes[index] : NULL;
}

const lwe_kem *lwe_kem_find(const char *name) {
    for (size_t i = 0; name && i < SCHEME_COUNT; i++) {
        if (strcmp(name, schemes[i].name) == 0) {
            return &schemes[i];
        }
    }
    return NULL;
}

const char *lwe_kem_name(const lwe_kem *kem) {
    return kem ? kem->name : NULL;
}

size_t lwe_public_key_bytes(const lwe_kem *kem) {
    return kem ? LWE_SEED_BYTES + packed_bytes(kem) : 0;
}

size_t lwe_secret_key_bytes(const lwe_kem *kem) {
    if (!kem) {
        return 0;
    }
    if (kem->protocol == FRODO2016) {
        return unpacked_bytes(kem);
    }
    return key_bytes(kem) + lwe_public_key_bytes(kem) + unpacked_bytes(kem) + key_bytes(kem);
}

size_t lwe_ciphertext_bytes(const lwe_kem *kem) {
    if (!kem) {
        return 0;
    }
    size_t bits_per_entry = kem->protocol == FRODO2016 ? 1 : kem->log_q;
    return packed_bytes(kem) + bits_per_entry * SQUARE / 8 + kem->salt_bytes;
}

size_t lwe_shared_secret_bytes(const lwe_kem *kem) {
    return kem ? key_bytes(kem) : 0;
}

size_t lwe_keygen_coins_bytes(const lwe_kem *kem) {
    if (!kem) {
        return 0;
    }
    return (kem->protocol == FRODO2016 ? 0 : key_bytes(kem)) + kem->noise_seed_bytes + LWE_SEED_BYTES;
}

size_t lwe_encaps_coins_bytes(const lwe_kem *kem) {
    if (!kem) {
        return 0;
    }
    return kem->protocol == FRODO2016 ? kem->noise_seed_bytes : key_bytes(kem) + kem->salt_bytes;
}
