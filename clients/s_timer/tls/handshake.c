#include "handshake.h"

#include "chain_keys.h"
#include "ocsp.h"
#include "server_hello.h"

#include <string.h>

enum { MESSAGE_HEADER = 4 };

static void see_message(int sent, int version, int type, const void *bytes, size_t length, SSL *ssl,
                        void *argument) {
    (void)version, (void)ssl;
    struct seen *seen = argument;
    const uint8_t *message = bytes;
    if (type != SSL3_RT_HANDSHAKE || length < MESSAGE_HEADER + 2) {
        return;
    }
    if (sent) {
        seen->client_hellos += message[0] == SSL3_MT_CLIENT_HELLO;
        seen->client_signature |= message[0] == SSL3_MT_CERTIFICATE_VERIFY;
    } else if (message[0] == SSL3_MT_SERVER_HELLO) {
        seen->group = server_hello_group(message, length);
    } else if (message[0] == SSL3_MT_CERTIFICATE_VERIFY) {
        seen->sigalg = message[MESSAGE_HEADER] << 8 | message[MESSAGE_HEADER + 1];
    } else if (message[0] == SSL3_MT_COMPRESSED_CERTIFICATE) {
        seen->server_certificate = true;
        seen->compression = message[MESSAGE_HEADER] << 8 | message[MESSAGE_HEADER + 1];
    } else {
        seen->server_certificate |= message[0] == SSL3_MT_CERTIFICATE;
        seen->ticket |= message[0] == SSL3_MT_NEWSESSION_TICKET;
    }
}

void handshake_init(struct handshake *handshake, struct suite *suite, bool for_ticket) {
    *handshake = (struct handshake){
        .suite = suite, .ssl = suite_new_connection(suite, !for_ticket), .for_ticket = for_ticket};
    SSL_set_msg_callback(handshake->ssl, see_message);
    SSL_set_msg_callback_arg(handshake->ssl, &handshake->seen);
}

static bool same_chain(const STACK_OF(X509) * presented, const STACK_OF(X509) * expected) {
    bool same = sk_X509_num(presented) == sk_X509_num(expected);
    for (int i = 0; same && i < sk_X509_num(expected); i++) {
        same = X509_cmp(sk_X509_value(presented, i), sk_X509_value(expected, i)) == 0;
    }
    return same;
}

/* Say how the handshake differs from what was asked for, or give NULL. */
static const char *find_mismatch(const struct handshake *handshake, const struct sample *sample) {
    const struct suite *suite = handshake->suite;
    if ((suite->expected_group != 0 && handshake->seen.group != suite->expected_group) ||
        (suite->expected_group_name != NULL && strcasecmp(sample->group, suite->expected_group_name) != 0)) {
        return "another group was negotiated";
    }
    if (sample->hello_retry != suite->expect_hello_retry) {
        return sample->hello_retry ? "the server asked for another key share" : "there was no retry request";
    }
    if (suite->resume && !handshake->for_ticket) {
        return sample->resumed && !handshake->seen.server_certificate ? NULL : "the session was not resumed";
    }
    if (!handshake->seen.server_certificate || SSL_get_verify_result(handshake->ssl) != X509_V_OK) {
        return "no chain was verified";
    }
    const STACK_OF(X509) *verified = SSL_get0_verified_chain(handshake->ssl);
    if (suite->expected_keys != NULL && !chain_has_keys(verified, suite->expected_keys)) {
        static char served[sizeof sample->detail];
        snprintf(served, sizeof served, "the server has other algorithms in its chain: ");
        chain_describe_keys(verified, served, sizeof served);
        return served;
    }
    if (suite->expected_sigalg != 0 && handshake->seen.sigalg != suite->expected_sigalg) {
        return "the server signed with another algorithm";
    }
    if (suite->expected_chain != NULL &&
        !same_chain(SSL_get_peer_cert_chain(handshake->ssl), suite->expected_chain)) {
        return "the server sent another chain";
    }
    if (suite->ocsp && !ocsp_is_stapled(handshake->ssl)) {
        return "the server stapled no OCSP response";
    }
    if (handshake->seen.compression != suite->compression && !suite->is_incompressible) {
        return "the chain was not compressed; the server lacks that compressor, or has it switched off";
    }
    return suite->mutual && !handshake->seen.client_signature ? "the client did not authenticate" : NULL;
}

enum outcome handshake_check(const struct handshake *handshake, struct sample *sample) {
    const char *group = SSL_get0_group_name(handshake->ssl);
    sample->group = group != NULL ? group : "";
    sample->hello_retry = handshake->seen.client_hellos > 1;
    sample->resumed = SSL_session_reused(handshake->ssl) == 1;
    const char *mismatch = find_mismatch(handshake, sample);
    if (mismatch != NULL) {
        return sample_fail(sample, MISMATCH, mismatch);
    }
    if (handshake->suite->is_incompressible) {
        return sample_fail(sample, OK, "compression saves nothing: the chain does not shrink");
    }
    return OK;
}

const char *handshake_failure(const struct handshake *handshake) {
    long verdict = SSL_get_verify_result(handshake->ssl);
    return verdict != X509_V_OK ? X509_verify_cert_error_string(verdict) : openssl_reason();
}

void handshake_keep_ticket(const struct handshake *handshake) {
    SSL_SESSION_free(handshake->suite->ticket);
    handshake->suite->ticket = SSL_SESSION_dup(SSL_get_session(handshake->ssl));
    suite_fit_hello(handshake->suite);
}
