#include "client_hello.h"

enum {
    /* Of RFC 8701's types, which every server ignores. */
    FILLER_TYPE = 0x3a3a,
    EXTENSION_HEADER = 4,
    /* About what a browser spends on offers that we could not honour: ECH, ALPS, HTTP/2, certificate
     * compression, trust anchors, other ciphers and GREASE. With X25519MLKEM768 it makes 1,970 bytes over
     * TCP, the mean of Chromium 156's. */
    BROWSER_FILLER_BYTES = 477,
};

static const char BROWSER_TLS12_CIPHERS[] =
    "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384:"
    "ECDHE-RSA-AES256-GCM-SHA384:ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305:"
    "ECDHE-RSA-AES128-SHA:ECDHE-RSA-AES256-SHA:AES128-GCM-SHA256:AES256-GCM-SHA384:AES128-SHA:AES256-SHA";

static int add_filler(SSL *ssl, unsigned type, unsigned context, const unsigned char **bytes, size_t *length,
                      X509 *certificate, size_t depth, int *alert, void *argument) {
    (void)ssl, (void)type, (void)context, (void)certificate, (void)depth, (void)alert;
    static const unsigned char zeros[SSL3_RT_MAX_PLAIN_LENGTH];
    const struct hello_padding *padding = argument;
    *bytes = zeros;
    *length = padding->filler_bytes > EXTENSION_HEADER ? padding->filler_bytes - EXTENSION_HEADER : 0;
    return padding->filler_bytes > 0;
}

static bool offer_as_a_browser(SSL_CTX *context) {
    static const unsigned char protocols[] = "\x08http/1.1";
    const unsigned asking_for_scts = SSL_EXT_CLIENT_HELLO | SSL_EXT_TLS1_3_CERTIFICATE;
    SSL_CTX_set_options(context, SSL_OP_NO_ENCRYPT_THEN_MAC);
    return SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1 &&
           SSL_CTX_set_cipher_list(context, BROWSER_TLS12_CIPHERS) == 1 &&
           SSL_CTX_set_alpn_protos(context, protocols, sizeof protocols - 1) == 0 &&
           SSL_CTX_set_tlsext_status_type(context, TLSEXT_STATUSTYPE_ocsp) == 1 &&
           SSL_CTX_add_custom_ext(context, TLSEXT_TYPE_signed_certificate_timestamp, asking_for_scts, NULL,
                                  NULL, NULL, NULL, NULL) == 1;
}

bool client_hello_configure(SSL_CTX *context, struct hello_padding *padding, bool as_a_browser) {
    if (!as_a_browser && padding->wanted_bytes == 0) {
        return true;
    }
    padding->filler_bytes = as_a_browser ? BROWSER_FILLER_BYTES : 0;
    return (!as_a_browser || offer_as_a_browser(context)) &&
           SSL_CTX_add_custom_ext(context, FILLER_TYPE, SSL_EXT_CLIENT_HELLO, add_filler, NULL, padding, NULL,
                                  NULL) == 1;
}

void client_hello_pad(struct hello_padding *padding, size_t unpadded_bytes, bool before_early_data) {
    size_t bytes = unpadded_bytes + (before_early_data ? EXTENSION_HEADER : 0);
    padding->filler_bytes = padding->wanted_bytes > bytes ? padding->wanted_bytes - bytes : 0;
}
