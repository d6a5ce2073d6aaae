#include "exchange.h"

#include "core/loop.h"
#include "handshake.h"
#include "tcp/tcp.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/err.h>
#include <string.h>

/* OpenSSL's server refuses early data in a hello that took 10 s to arrive, give or take its rounding. */
static const int64_t STALE_HELLO_NS = 8000000000;

/* Half of a first receive window. */
enum { MOST_BYTES_READ_AHEAD = 32768 };

struct exchange {
    struct handshake tls;
    bool requested;
    struct http_response *response; /* NULL for a handshake alone */
    struct stretch *stretch;
    size_t flights_sent;
    bool is_sending;
};

struct exchange *exchange_new(struct suite *suite, int fd, int64_t page_bytes, bool for_ticket) {
    struct exchange *exchange = allocate(sizeof *exchange);
    handshake_init(&exchange->tls, suite, for_ticket);
    if (SSL_set_fd(exchange->tls.ssl, fd) != 1) {
        die("SSL_set_fd");
    }
    if (page_bytes != NO_PAGE) {
        exchange->response = allocate(sizeof *exchange->response);
        exchange->response->expected_bytes = page_bytes;
    }
    return exchange;
}

/* Each wait leaves the caches cold, and the factor would multiply that. So what has arrived of a handshake is
 * read in one go, and waited for afterwards, while that can't keep the receive window more open. */
static bool reads_ahead(const struct exchange *exchange, BIO *socket) {
    return !SSL_is_init_finished(exchange->tls.ssl) && BIO_number_read(socket) < MOST_BYTES_READ_AHEAD;
}

static long around_socket_call(BIO *socket, int operation, const char *bytes, size_t length, int number,
                               long argument, int result, size_t *processed) {
    (void)bytes, (void)length, (void)number, (void)argument, (void)processed;
    struct exchange *exchange = (struct exchange *)BIO_get_callback_arg(socket);
    bool is_write = operation == BIO_CB_WRITE;
    if (is_write) {
        exchange->flights_sent += !exchange->is_sending;
        exchange->is_sending = true;
        stretch_reach_flight(exchange->stretch, exchange->flights_sent);
    }
    if (operation == BIO_CB_READ && reads_ahead(exchange, socket)) {
        stretch_pause(exchange->stretch);
    } else if ((is_write || operation == BIO_CB_READ) && stretch_holds(exchange->stretch)) {
        BIO_clear_retry_flags(socket);
        BIO_set_flags(socket, BIO_FLAGS_SHOULD_RETRY | (is_write ? BIO_FLAGS_WRITE : BIO_FLAGS_READ));
        return -1;
    }
    bool has_read = operation == (BIO_CB_READ | BIO_CB_RETURN);
    if (has_read && result > 0) {
        exchange->is_sending = false;
    } else if (has_read) {
        stretch_catch_up(exchange->stretch);
    }
    if (has_read || operation == (BIO_CB_WRITE | BIO_CB_RETURN)) {
        stretch_resume(exchange->stretch);
    }
    return result;
}

void exchange_slow_down(struct exchange *exchange, struct stretch *stretch) {
    BIO *socket = SSL_get_rbio(exchange->tls.ssl);
    exchange->stretch = stretch;
    BIO_set_callback_arg(socket, (char *)exchange);
    BIO_set_callback_ex(socket, around_socket_call);
}

void exchange_free(struct exchange *exchange) {
    SSL_free(exchange->tls.ssl);
    free(exchange->response);
    free(exchange);
}

/* What an SSL call's failure means: PENDING if it only has to wait. */
static enum outcome judge_failure(const struct exchange *exchange, struct sample *sample, int result,
                                  enum outcome if_cut_off) {
    int error = errno;
    int kind = SSL_get_error(exchange->tls.ssl, result);
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE) {
        return PENDING;
    }
    if (kind == SSL_ERROR_SYSCALL) {
        return sample_fail_errno(sample, if_cut_off, error);
    }
    if (kind == SSL_ERROR_ZERO_RETURN ||
        ERR_GET_REASON(ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING) {
        return sample_fail_errno(sample, if_cut_off, 0);
    }
    return sample_fail(sample, TLS_ERROR, handshake_failure(&exchange->tls));
}

static enum outcome send_request(struct exchange *exchange, struct sample *sample, bool early) {
    static char request[1024];
    size_t length = (size_t)snprintf(request, sizeof request,
                                     "GET /%" PRId64 " HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n",
                                     exchange->response->expected_bytes, exchange->tls.suite->server_name);
    int result = (early ? SSL_write_early_data : SSL_write_ex)(exchange->tls.ssl, request, length, &length);
    exchange->requested = result == 1;
    return exchange->requested ? OK : judge_failure(exchange, sample, result, early ? TLS_ERROR : HTTP_ERROR);
}

/* Loss can hold a hello up for so long that any server would refuse its data. Then we ask again. */
static enum outcome check_early_data(struct exchange *exchange, struct sample *sample) {
    if (!exchange->requested || SSL_get_early_data_status(exchange->tls.ssl) == SSL_EARLY_DATA_ACCEPTED) {
        return OK;
    }
    exchange->requested = false;
    if (sample->handshake_ns - sample->tcp_ns < STALE_HELLO_NS) {
        return sample_fail(sample, MISMATCH, "the server refused the 0-RTT data");
    }
    return sample_fail(sample, OK, "the 0-RTT data came too late, and was sent again");
}

static enum outcome shake_hands(struct exchange *exchange, struct sample *sample) {
    if (exchange->tls.suite->early_data && exchange->response != NULL && !exchange->requested) {
        if (exchange->tls.suite->ticket == NULL ||
            SSL_SESSION_get_max_early_data(exchange->tls.suite->ticket) == 0) {
            return sample_fail(sample, MISMATCH, "the server's ticket allows no 0-RTT data");
        }
        enum outcome outcome = send_request(exchange, sample, true);
        if (outcome != OK) {
            return outcome;
        }
    }
    int result = SSL_do_handshake(exchange->tls.ssl);
    if (result != 1) {
        return judge_failure(exchange, sample, result, TLS_ERROR);
    }
    BIO *socket = SSL_get_rbio(exchange->tls.ssl);
    tcp_end_handshake(sample, SSL_get_fd(exchange->tls.ssl), BIO_number_written(socket),
                      BIO_number_read(socket));
    return handshake_check(&exchange->tls, sample) == OK ? check_early_data(exchange, sample) : MISMATCH;
}

static void note_first_byte(const struct exchange *exchange, struct sample *sample) {
    if (sample->first_byte_ns == 0) {
        sample->first_byte_ns = now_ns();
        sample->first_byte_offset = BIO_number_read(SSL_get_rbio(exchange->tls.ssl));
    }
}

/* The ticket is the server's first record after it has checked the client. */
static enum outcome await_ticket(struct exchange *exchange, struct sample *sample) {
    char byte;
    int result = SSL_peek(exchange->tls.ssl, &byte, 1);
    if (result <= 0 && !exchange->tls.seen.ticket) {
        return judge_failure(exchange, sample, result, TLS_ERROR);
    }
    note_first_byte(exchange, sample);
    if (exchange->tls.for_ticket) {
        handshake_keep_ticket(&exchange->tls);
    }
    return OK;
}

static enum outcome fetch(struct exchange *exchange, struct sample *sample) {
    static char buffer[SSL3_RT_MAX_PLAIN_LENGTH];
    if (!exchange->requested) {
        enum outcome outcome = send_request(exchange, sample, false);
        if (outcome != OK) {
            return outcome;
        }
    }
    enum outcome outcome = PENDING;
    while (outcome == PENDING) {
        int count = SSL_read(exchange->tls.ssl, buffer, sizeof buffer);
        if (count <= 0) {
            return judge_failure(exchange, sample, count,
                                 exchange->response->in_body ? TRUNCATED : HTTP_ERROR);
        }
        note_first_byte(exchange, sample);
        outcome = http_accept(exchange->response, sample, buffer, (size_t)count);
    }
    return outcome;
}

enum outcome exchange_advance(struct exchange *exchange, struct sample *sample, bool handshake_only) {
    ERR_clear_error();
    errno = 0;
    if (sample->handshake_ns == 0) {
        enum outcome outcome = shake_hands(exchange, sample);
        if (outcome != OK || handshake_only) {
            return outcome;
        }
    }
    if (exchange->response != NULL) {
        return fetch(exchange, sample);
    }
    return exchange->tls.for_ticket || exchange->tls.suite->mutual ? await_ticket(exchange, sample) : OK;
}
