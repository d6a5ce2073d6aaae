#include "ocsp.h"

#include <openssl/err.h>
#include <openssl/ocsp.h>

static bool vouches_for(OCSP_BASICRESP *response, X509 *leaf, X509 *issuer) {
    STACK_OF(X509) *signers = sk_X509_new_null();
    OCSP_CERTID *id = OCSP_cert_to_id(NULL, leaf, issuer);
    int status = V_OCSP_CERTSTATUS_UNKNOWN;
    /* The issuer has just been verified with the chain, so this costs one signature and no more. */
    bool is_signed = id != NULL && sk_X509_push(signers, issuer) > 0 &&
                     OCSP_basic_verify(response, signers, NULL, OCSP_NOINTERN | OCSP_NOVERIFY) == 1;
    if (is_signed) {
        OCSP_resp_find_status(response, id, &status, NULL, NULL, NULL, NULL);
    }
    OCSP_CERTID_free(id);
    sk_X509_free(signers);
    return status == V_OCSP_CERTSTATUS_GOOD;
}

static int check_staple(SSL *ssl, void *unused) {
    (void)unused;
    const unsigned char *bytes = NULL;
    long length = SSL_get_tlsext_status_ocsp_resp(ssl, &bytes);
    if (length <= 0) {
        return 1;
    }
    const STACK_OF(X509) *chain = SSL_get0_verified_chain(ssl);
    OCSP_RESPONSE *stapled = d2i_OCSP_RESPONSE(NULL, &bytes, length);
    OCSP_BASICRESP *response = stapled != NULL ? OCSP_response_get1_basic(stapled) : NULL;
    /* A leaf that is alone has signed itself. */
    bool is_good =
        response != NULL && sk_X509_num(chain) > 0 &&
        vouches_for(response, sk_X509_value(chain, 0), sk_X509_value(chain, sk_X509_num(chain) > 1 ? 1 : 0));
    OCSP_BASICRESP_free(response);
    OCSP_RESPONSE_free(stapled);
    /* So that the sample names the response as the cause, and not some step within it. */
    ERR_clear_error();
    return is_good;
}

bool ocsp_ask(SSL_CTX *context) {
    return SSL_CTX_set_tlsext_status_type(context, TLSEXT_STATUSTYPE_ocsp) == 1 &&
           SSL_CTX_set_tlsext_status_cb(context, check_staple) == 1;
}

bool ocsp_is_stapled(SSL *ssl) {
    const unsigned char *bytes = NULL;
    return SSL_get_tlsext_status_ocsp_resp(ssl, &bytes) > 0;
}
