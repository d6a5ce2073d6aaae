#include "protection.h"

#include "core/loop.h"

#include <openssl/core_names.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <shared.h>
#include <stdbool.h>

enum { TAG_BYTES = 16, SAMPLE_BYTES = 16, MASK_BYTES = 5 };

/* Fetched once: looking an algorithm up takes longer than protecting a packet. */
static struct cipher_suite {
    uint32_t id;
    const char *aead_name, *mask_name, *hash_name;
    uint64_t most_packets, most_forgeries;
    EVP_CIPHER *aead, *mask;
    EVP_MD *hash;
} cipher_suites[] = {
    {TLS1_3_CK_AES_128_GCM_SHA256, "AES-128-GCM", "AES-128-ECB", "SHA256",
     NGTCP2_CRYPTO_MAX_ENCRYPTION_AES_GCM, .most_forgeries = NGTCP2_CRYPTO_MAX_DECRYPTION_FAILURE_AES_GCM},
    {TLS1_3_CK_AES_256_GCM_SHA384, "AES-256-GCM", "AES-256-ECB", "SHA384",
     NGTCP2_CRYPTO_MAX_ENCRYPTION_AES_GCM, .most_forgeries = NGTCP2_CRYPTO_MAX_DECRYPTION_FAILURE_AES_GCM},
    {TLS1_3_CK_CHACHA20_POLY1305_SHA256, "ChaCha20-Poly1305", "ChaCha20", "SHA256",
     NGTCP2_CRYPTO_MAX_ENCRYPTION_CHACHA20_POLY1305,
     .most_forgeries = NGTCP2_CRYPTO_MAX_DECRYPTION_FAILURE_CHACHA20_POLY1305},
};

static const struct cipher_suite *find_suite(uint32_t id) {
    for (size_t i = 0; i < sizeof cipher_suites / sizeof *cipher_suites; i++) {
        struct cipher_suite *suite = &cipher_suites[i];
        if (suite->id == id && suite->aead == NULL) {
            suite->aead = EVP_CIPHER_fetch(NULL, suite->aead_name, NULL);
            suite->mask = EVP_CIPHER_fetch(NULL, suite->mask_name, NULL);
            suite->hash = EVP_MD_fetch(NULL, suite->hash_name, NULL);
            if (suite->aead == NULL || suite->mask == NULL || suite->hash == NULL) {
                die_of_input("OpenSSL lacks a part of this cipher suite", suite->aead_name);
            }
        }
        if (suite->id == id) {
            return suite;
        }
    }
    return NULL;
}

ngtcp2_crypto_ctx *protection_for(ngtcp2_crypto_ctx *context, uint32_t cipher_id) {
    const struct cipher_suite *suite = find_suite(cipher_id);
    if (suite == NULL) {
        return NULL;
    }
    *context = (ngtcp2_crypto_ctx){
        {suite->aead, TAG_BYTES}, {suite->hash}, {suite->mask}, suite->most_packets, suite->most_forgeries};
    return context;
}

ngtcp2_crypto_ctx *ngtcp2_crypto_ctx_initial(ngtcp2_crypto_ctx *context) {
    return protection_for(context, TLS1_3_CK_AES_128_GCM_SHA256);
}

ngtcp2_crypto_aead *ngtcp2_crypto_aead_aes_128_gcm(ngtcp2_crypto_aead *aead) {
    *aead = ngtcp2_crypto_ctx_initial(&(ngtcp2_crypto_ctx){0})->aead;
    return aead;
}

ngtcp2_crypto_aead *ngtcp2_crypto_aead_retry(ngtcp2_crypto_aead *aead) {
    return ngtcp2_crypto_aead_aes_128_gcm(aead);
}

ngtcp2_crypto_md *ngtcp2_crypto_md_sha256(ngtcp2_crypto_md *hash) {
    *hash = ngtcp2_crypto_ctx_initial(&(ngtcp2_crypto_ctx){0})->md;
    return hash;
}

size_t ngtcp2_crypto_md_hashlen(const ngtcp2_crypto_md *hash) {
    return (size_t)EVP_MD_get_size(hash->native_handle);
}

size_t ngtcp2_crypto_aead_keylen(const ngtcp2_crypto_aead *aead) {
    return (size_t)EVP_CIPHER_get_key_length(aead->native_handle);
}

size_t ngtcp2_crypto_aead_noncelen(const ngtcp2_crypto_aead *aead) {
    return (size_t)EVP_CIPHER_get_iv_length(aead->native_handle);
}

/* As ngtcp2 has it: 0 for success, and -1 for failure. */
static int status(bool succeeded) {
    return succeeded ? 0 : -1;
}

static int set_key(void **handle, const EVP_CIPHER *cipher, const uint8_t *key, bool encrypts) {
    *handle = EVP_CIPHER_CTX_new();
    return status(*handle != NULL && EVP_CipherInit_ex2(*handle, cipher, key, NULL, encrypts, NULL) == 1);
}

int ngtcp2_crypto_aead_ctx_encrypt_init(ngtcp2_crypto_aead_ctx *keyed, const ngtcp2_crypto_aead *aead,
                                        const uint8_t *key, size_t nonce_bytes) {
    (void)nonce_bytes;
    return set_key(&keyed->native_handle, aead->native_handle, key, true);
}

int ngtcp2_crypto_aead_ctx_decrypt_init(ngtcp2_crypto_aead_ctx *keyed, const ngtcp2_crypto_aead *aead,
                                        const uint8_t *key, size_t nonce_bytes) {
    (void)nonce_bytes;
    return set_key(&keyed->native_handle, aead->native_handle, key, false);
}

int ngtcp2_crypto_cipher_ctx_encrypt_init(ngtcp2_crypto_cipher_ctx *keyed, const ngtcp2_crypto_cipher *cipher,
                                          const uint8_t *key) {
    return set_key(&keyed->native_handle, cipher->native_handle, key, true);
}

void ngtcp2_crypto_aead_ctx_free(ngtcp2_crypto_aead_ctx *keyed) {
    EVP_CIPHER_CTX_free(keyed->native_handle);
}

void ngtcp2_crypto_cipher_ctx_free(ngtcp2_crypto_cipher_ctx *keyed) {
    EVP_CIPHER_CTX_free(keyed->native_handle);
}

static bool run_aead(EVP_CIPHER_CTX *keyed, uint8_t *out, ngtcp2_vec in, const uint8_t *nonce,
                     ngtcp2_vec header) {
    int written;
    return EVP_CipherInit_ex2(keyed, NULL, NULL, nonce, -1, NULL) == 1 &&
           EVP_CipherUpdate(keyed, NULL, &written, header.base, (int)header.len) == 1 &&
           EVP_CipherUpdate(keyed, out, &written, in.base, (int)in.len) == 1;
}

static ngtcp2_vec span(const uint8_t *bytes, size_t length) {
    return (ngtcp2_vec){(uint8_t *)bytes, length};
}

int ngtcp2_crypto_encrypt(uint8_t *out, const ngtcp2_crypto_aead *aead, const ngtcp2_crypto_aead_ctx *keyed,
                          const uint8_t *in, size_t length, const uint8_t *nonce, size_t nonce_bytes,
                          const uint8_t *header, size_t header_bytes) {
    (void)aead, (void)nonce_bytes;
    EVP_CIPHER_CTX *context = keyed->native_handle;
    return status(run_aead(context, out, span(in, length), nonce, span(header, header_bytes)) &&
                  EVP_CipherFinal_ex(context, out + length, &(int){0}) == 1 &&
                  EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, out + length) == 1);
}

int ngtcp2_crypto_decrypt(uint8_t *out, const ngtcp2_crypto_aead *aead, const ngtcp2_crypto_aead_ctx *keyed,
                          const uint8_t *in, size_t length, const uint8_t *nonce, size_t nonce_bytes,
                          const uint8_t *header, size_t header_bytes) {
    (void)aead, (void)nonce_bytes;
    if (length < TAG_BYTES) {
        return -1;
    }
    length -= TAG_BYTES;
    EVP_CIPHER_CTX *context = keyed->native_handle;
    return status(run_aead(context, out, span(in, length), nonce, span(header, header_bytes)) &&
                  EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, (void *)(in + length)) ==
                      1 &&
                  EVP_CipherFinal_ex(context, out + length, &(int){0}) == 1);
}

/* RFC 9001, section 5.4: AES encrypts the sample, and ChaCha20 takes it for its counter and nonce. */
int ngtcp2_crypto_hp_mask(uint8_t *mask, const ngtcp2_crypto_cipher *cipher,
                          const ngtcp2_crypto_cipher_ctx *keyed, const uint8_t *sample) {
    static const uint8_t zeros[MASK_BYTES];
    EVP_CIPHER_CTX *context = keyed->native_handle;
    int written;
    if (EVP_CIPHER_get_mode(cipher->native_handle) == EVP_CIPH_ECB_MODE) {
        return status(EVP_EncryptUpdate(context, mask, &written, sample, SAMPLE_BYTES) == 1);
    }
    return status(EVP_EncryptInit_ex2(context, NULL, NULL, sample, NULL) == 1 &&
                  EVP_EncryptUpdate(context, mask, &written, zeros, MASK_BYTES) == 1);
}

static int derive(int mode, ngtcp2_vec out, const ngtcp2_crypto_md *hash, ngtcp2_vec secret, ngtcp2_vec salt,
                  ngtcp2_vec info) {
    static EVP_KDF *hkdf;
    hkdf = hkdf != NULL ? hkdf : EVP_KDF_fetch(NULL, "HKDF", NULL);
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_int(OSSL_KDF_PARAM_MODE, &mode),
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, (char *)EVP_MD_get0_name(hash->native_handle),
                                         0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, secret.base, secret.len),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_SALT, salt.base, salt.len),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, info.base, info.len),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(hkdf);
    bool derived = context != NULL && EVP_KDF_derive(context, out.base, out.len, parameters) == 1;
    EVP_KDF_CTX_free(context);
    return status(derived);
}

static const ngtcp2_vec NOTHING = {(uint8_t *)"", 0};

int ngtcp2_crypto_hkdf_extract(uint8_t *out, const ngtcp2_crypto_md *hash, const uint8_t *secret,
                               size_t secret_bytes, const uint8_t *salt, size_t salt_bytes) {
    return derive(EVP_KDF_HKDF_MODE_EXTRACT_ONLY, span(out, ngtcp2_crypto_md_hashlen(hash)), hash,
                  span(secret, secret_bytes), span(salt, salt_bytes), NOTHING);
}

int ngtcp2_crypto_hkdf_expand(uint8_t *out, size_t length, const ngtcp2_crypto_md *hash,
                              const uint8_t *secret, size_t secret_bytes, const uint8_t *info,
                              size_t info_bytes) {
    return derive(EVP_KDF_HKDF_MODE_EXPAND_ONLY, span(out, length), hash, span(secret, secret_bytes), NOTHING,
                  span(info, info_bytes));
}

int ngtcp2_crypto_hkdf(uint8_t *out, size_t length, const ngtcp2_crypto_md *hash, const uint8_t *secret,
                       size_t secret_bytes, const uint8_t *salt, size_t salt_bytes, const uint8_t *info,
                       size_t info_bytes) {
    return derive(EVP_KDF_HKDF_MODE_EXTRACT_AND_EXPAND, span(out, length), hash, span(secret, secret_bytes),
                  span(salt, salt_bytes), span(info, info_bytes));
}

int ngtcp2_crypto_random(uint8_t *out, size_t length) {
    return status(RAND_bytes(out, (int)length) == 1);
}

int ngtcp2_crypto_get_path_challenge_data2_cb(ngtcp2_conn *conn, ngtcp2_path_challenge_data *challenge,
                                              void *session) {
    (void)conn, (void)session;
    return ngtcp2_crypto_random(challenge->data, sizeof challenge->data) == 0 ? 0
                                                                              : NGTCP2_ERR_CALLBACK_FAILURE;
}
