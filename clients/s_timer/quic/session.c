#include "session.h"

#include "core/loop.h"
#include "tls/client_hello.h"

#include <inttypes.h>
#include <ngtcp2/ngtcp2_crypto.h>
#include <openssl/err.h>
#include <shared.h>

/* A browser's. */
enum {
    STREAM_WINDOW_BYTES = 6 << 20,
    CONNECTION_WINDOW_BYTES = 15 << 20,
    SERVER_STREAMS = 100,
    DATAGRAM_FRAME_BYTES = 65536,
};
enum { MOST_PIECES = 8 };
/* Longer than any attempt. */
enum { IDLE_TIMEOUT_S = 2 * 3600 };

static ngtcp2_tstamp now(void) {
    return (ngtcp2_tstamp)now_ns();
}

static void fail(struct session *session, enum outcome outcome, const char *detail) {
    if (session->failure == PENDING) {
        session->failure = sample_fail(session->sample, outcome, detail);
    }
}

static void fail_as_closed(struct session *session, enum outcome outcome) {
    const ngtcp2_ccerr *error = ngtcp2_conn_get_ccerr2(session->conn);
    bool is_alert = error->type == NGTCP2_CCERR_TYPE_TRANSPORT && error->error_code >> 8 == 1;
    char detail[sizeof session->sample->detail];
    snprintf(detail, sizeof detail, "the server closed the connection with error 0x%" PRIx64 ": %.*s",
             error->error_code, is_alert ? -1 : (int)error->reasonlen,
             is_alert               ? SSL_alert_desc_string_long((int)(error->error_code & 0xff))
             : error->reasonlen > 0 ? (const char *)error->reason
                                    : "");
    fail(session, outcome, detail);
}

static void fail_for(struct session *session, int error) {
    const struct http3 *http3 = &session->http3;
    enum outcome outcome = http3->conn == NULL ? TLS_ERROR : http3->status != 0 ? TRUNCATED : HTTP_ERROR;
    ngtcp2_ccerr_set_liberr(&session->close_error, error, NULL, 0);
    if (error == NGTCP2_ERR_DRAINING) {
        fail_as_closed(session, outcome);
    } else if (error == NGTCP2_ERR_CRYPTO) {
        ngtcp2_ccerr_set_tls_alert(&session->close_error, ngtcp2_conn_get_tls_alert2(session->conn), NULL, 0);
        fail(session, TLS_ERROR, handshake_failure(&session->crypto.tls));
    } else {
        fail(session, error == NGTCP2_ERR_IDLE_CLOSE ? TIMEOUT : outcome, ngtcp2_strerror(error));
    }
}

static void request_page(struct session *session) {
    struct http3_streams streams;
    if (ngtcp2_conn_open_bidi_stream(session->conn, &streams.request, NULL) != 0 ||
        ngtcp2_conn_open_uni_stream(session->conn, &streams.control, NULL) != 0 ||
        ngtcp2_conn_open_uni_stream(session->conn, &streams.encoder, NULL) != 0 ||
        ngtcp2_conn_open_uni_stream(session->conn, &streams.decoder, NULL) != 0) {
        fail(session, HTTP_ERROR, "the server allows too few streams for HTTP/3");
        return;
    }
    http3_request(&session->http3, streams, session->settings->suite->server_name, session->page_bytes,
                  session->sample);
}

static int on_complete(ngtcp2_conn *conn, void *argument) {
    (void)conn;
    struct session *session = argument;
    session->is_checked = true;
    flights_end_handshake(&session->flights, session->sample);
    if (handshake_check(&session->crypto.tls, session->sample) != OK) {
        session->failure = MISMATCH;
    } else if (session->was_retried != session->settings->expect_retry) {
        fail(session, MISMATCH,
             session->was_retried ? "the server sent a Retry" : "the server sent no Retry");
    } else if (session->page_bytes != NO_PAGE) {
        request_page(session);
    }
    return 0;
}

static void note_answer(struct session *session, size_t bytes) {
    flights_add(&session->flights, false, false, bytes);
    if (!session->is_answered) {
        session->is_answered = true;
        session->sample->first_byte_ns = now_ns();
    }
}

/* HANDSHAKE_DONE is the server's first word after it has checked the client. */
static int on_confirmed(ngtcp2_conn *conn, void *argument) {
    (void)conn;
    struct session *session = argument;
    if (session->page_bytes == NO_PAGE && session->settings->suite->mutual) {
        note_answer(session, 1);
    }
    return 0;
}

static int on_retry(ngtcp2_conn *conn, const ngtcp2_pkt_hd *header, void *argument) {
    ((struct session *)argument)->was_retried = true;
    return ngtcp2_crypto_recv_retry_cb(conn, header, argument);
}

static int on_stream(ngtcp2_conn *conn, uint32_t flags, int64_t stream, uint64_t offset, const uint8_t *bytes,
                     size_t length, void *argument, void *unused) {
    (void)offset, (void)unused;
    struct session *session = argument;
    if (session->http3.conn != NULL) {
        if (stream == session->http3.request_stream) {
            note_answer(session, length);
        }
        http3_receive(&session->http3, stream, bytes, length, (flags & NGTCP2_STREAM_DATA_FLAG_FIN) != 0);
    }
    ngtcp2_conn_extend_max_offset(conn, length);
    return ngtcp2_conn_extend_max_stream_offset(conn, stream, length) == 0 ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

static int on_reset(ngtcp2_conn *conn, int64_t stream, uint64_t size, uint64_t code, void *argument,
                    void *unused) {
    (void)conn, (void)size, (void)code, (void)unused;
    struct session *session = argument;
    if (session->http3.conn != NULL) {
        http3_reset(&session->http3, stream);
    }
    return 0;
}

static int send_ready_hello(ngtcp2_conn *conn, void *argument) {
    const char *hello;
    size_t length = client_hello_bytes(((struct session *)argument)->settings->suite, &hello);
    bool is_sent = ngtcp2_crypto_derive_and_install_initial_key(conn, NULL, NULL, NULL, NULL, NULL, NULL,
                                                                NULL, NULL, NULL, NGTCP2_PROTO_VER_V1,
                                                                ngtcp2_conn_get_dcid2(conn)) == 0 &&
                   ngtcp2_conn_submit_crypto_data(conn, NGTCP2_ENCRYPTION_LEVEL_INITIAL,
                                                  (const uint8_t *)hello, length) == 0;
    return is_sent ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

static int see_any_answer(ngtcp2_conn *conn, ngtcp2_encryption_level level, uint64_t offset,
                          const uint8_t *bytes, size_t length, void *argument) {
    (void)conn, (void)level, (void)offset, (void)bytes, (void)length;
    ((struct session *)argument)->is_answered = true;
    return 0;
}

static void fill_at_random(uint8_t *bytes, size_t length, const ngtcp2_rand_ctx *unused) {
    (void)unused;
    if (ngtcp2_crypto_random(bytes, length) != 0) {
        die("RAND_bytes");
    }
}

static int refuse_new_id(ngtcp2_conn *conn, ngtcp2_cid *id, ngtcp2_stateless_reset_token *token,
                         size_t length, void *argument) {
    (void)conn, (void)id, (void)token, (void)length, (void)argument;
    return NGTCP2_ERR_CALLBACK_FAILURE;
}

static void write_qlog(void *argument, uint32_t flags, const void *bytes, size_t length) {
    (void)flags;
    fwrite(bytes, 1, length, ((struct session *)argument)->qlog);
}

static ngtcp2_callbacks callbacks_for(enum purpose purpose) {
    return (ngtcp2_callbacks){
        .client_initial = purpose == TO_LOAD ? send_ready_hello : ngtcp2_crypto_client_initial_cb,
        .recv_crypto_data = purpose == TO_LOAD ? see_any_answer : ngtcp2_crypto_recv_crypto_data_cb,
        .recv_retry = on_retry,
        .handshake_completed = on_complete,
        .handshake_confirmed = on_confirmed,
        .recv_stream_data = on_stream,
        .stream_reset = on_reset,
        .rand = fill_at_random,
        .get_new_connection_id2 = refuse_new_id,
        .encrypt = ngtcp2_crypto_encrypt_cb,
        .decrypt = ngtcp2_crypto_decrypt_cb,
        .hp_mask = ngtcp2_crypto_hp_mask_cb,
        .update_key = ngtcp2_crypto_update_key_cb,
        .delete_crypto_aead_ctx = ngtcp2_crypto_delete_crypto_aead_ctx_cb,
        .delete_crypto_cipher_ctx = ngtcp2_crypto_delete_crypto_cipher_ctx_cb,
        .get_path_challenge_data2 = ngtcp2_crypto_get_path_challenge_data2_cb,
    };
}

static ngtcp2_settings transport_settings(const struct quic_settings *ours) {
    ngtcp2_settings settings;
    ngtcp2_settings_default(&settings);
    settings.initial_ts = now();
    settings.initial_rtt = (ngtcp2_duration)ours->initial_rtt_ns;
    settings.initial_cwnd = ours->initcwnd * ours->datagram_bytes;
    settings.max_tx_udp_payload_size = ours->datagram_bytes;
    settings.no_tx_udp_payload_size_shaping = 1;
    settings.no_pmtud = 1;
    settings.qlog_write = ours->qlog_file != NULL ? write_qlog : NULL;
    return settings;
}

/* Also those that real clients send and we don't need. Without them, a hello with ML-KEM would fit into one
 * datagram of 1,452 bytes, where theirs take two and so let the server send twice as much. */
static ngtcp2_transport_params transport_parameters(void) {
    ngtcp2_transport_params parameters;
    ngtcp2_transport_params_default(&parameters);
    parameters.max_udp_payload_size = LARGEST_DATAGRAM;
    parameters.initial_max_data = CONNECTION_WINDOW_BYTES;
    parameters.initial_max_stream_data_bidi_local = STREAM_WINDOW_BYTES;
    parameters.initial_max_stream_data_uni = STREAM_WINDOW_BYTES;
    parameters.initial_max_streams_uni = SERVER_STREAMS;
    parameters.initial_max_stream_data_bidi_remote = STREAM_WINDOW_BYTES;
    parameters.initial_max_streams_bidi = SERVER_STREAMS;
    parameters.max_idle_timeout = IDLE_TIMEOUT_S * NGTCP2_SECONDS;
    parameters.max_datagram_frame_size = DATAGRAM_FRAME_BYTES;
    parameters.disable_active_migration = 1;
    return parameters;
}

struct session *session_new(const struct quic_settings *settings, enum purpose purpose, int64_t page_bytes,
                            struct sample *sample) {
    struct session *session = allocate(sizeof *session);
    *session = (struct session){
        .settings = settings, .purpose = purpose, .page_bytes = page_bytes, .sample = sample};
    session->qlog = settings->qlog_file != NULL ? fopen(settings->qlog_file, "we") : NULL;
    if (settings->qlog_file != NULL && session->qlog == NULL) {
        die("opening the qlog");
    }
    /* The socket is connected, so there is only one path, and its addresses don't matter. */
    const struct sockaddr_in any = {.sin_family = AF_INET};
    ngtcp2_path_storage_init(&session->path, (const struct sockaddr *)&any, sizeof any,
                             (const struct sockaddr *)&any, sizeof any, NULL);
    /* As a browser, we go by our port and have no connection id. The server's is as long as nginx's own. */
    ngtcp2_cid server_id = {.datalen = NGTCP2_MAX_CIDLEN}, own_id = {0};
    fill_at_random(server_id.data, server_id.datalen, NULL);
    const ngtcp2_callbacks callbacks = callbacks_for(purpose);
    const ngtcp2_settings transport = transport_settings(settings);
    const ngtcp2_transport_params parameters = transport_parameters();
    if (ngtcp2_conn_client_new(&session->conn, &server_id, &own_id, &session->path.path, NGTCP2_PROTO_VER_V1,
                               &callbacks, &transport, &parameters, NULL, session) != 0) {
        die("ngtcp2_conn_client_new");
    }
    if (purpose != TO_LOAD) {
        crypto_init(&session->crypto, session->conn, settings->suite, purpose == TO_GET_TICKET,
                    &session->flights);
    }
    return session;
}

void session_receive(struct session *session, const uint8_t *datagram, size_t length) {
    if (session->failure != PENDING || length == 0) {
        return;
    }
    ERR_clear_error();
    int error = ngtcp2_conn_read_pkt(session->conn, &session->path.path, NULL, datagram, length, now());
    session->flights.datagrams_received++;
    if (error != 0) {
        fail_for(session, error);
    }
}

void session_wake(struct session *session) {
    if (session->failure == PENDING && ngtcp2_conn_get_expiry2(session->conn) <= now()) {
        int error = ngtcp2_conn_handle_expiry(session->conn, now());
        if (error != 0) {
            fail_for(session, error);
        }
    }
}

/* Adds one stream's bytes to the datagram, or with none left ends it. */
static ngtcp2_ssize write_more(struct session *session, uint8_t *datagram, ngtcp2_tstamp at) {
    nghttp3_conn *http3 = session->http3.outcome == PENDING ? session->http3.conn : NULL;
    nghttp3_vec pieces[MOST_PIECES];
    int64_t stream = -1;
    int is_last = 0;
    nghttp3_ssize count =
        http3 != NULL ? nghttp3_conn_writev_stream(http3, &stream, &is_last, pieces, MOST_PIECES) : 0;
    if (count < 0) {
        return NGTCP2_ERR_CALLBACK_FAILURE;
    }
    ngtcp2_ssize taken = -1;
    uint32_t flags = NGTCP2_WRITE_STREAM_FLAG_MORE | (is_last ? NGTCP2_WRITE_STREAM_FLAG_FIN : 0);
    ngtcp2_ssize result =
        ngtcp2_conn_writev_stream(session->conn, NULL, NULL, datagram, session->settings->datagram_bytes,
                                  &taken, flags, stream, (const ngtcp2_vec *)pieces, (size_t)count, at);
    if (result == NGTCP2_ERR_STREAM_DATA_BLOCKED || result == NGTCP2_ERR_STREAM_SHUT_WR) {
        /* No real server has less room than this one request takes. */
        nghttp3_conn_block_stream(http3, stream);
        return NGTCP2_ERR_WRITE_MORE;
    }
    if (taken >= 0 && stream >= 0) {
        if (!session->is_answered) {
            flights_add(&session->flights, true, false, (size_t)taken);
        }
        return nghttp3_conn_add_write_offset(http3, stream, (size_t)taken) == 0 ? result
                                                                                : NGTCP2_ERR_CALLBACK_FAILURE;
    }
    return result;
}

/* Without pacing, as nginx and Linux's Cubic. By the initial RTT, it would hold a Finished back for 50 ms. */
size_t session_send(struct session *session, uint8_t datagram[LARGEST_DATAGRAM]) {
    ngtcp2_ssize result = session->failure == PENDING ? NGTCP2_ERR_WRITE_MORE : 0;
    for (ngtcp2_tstamp at = now(); result == NGTCP2_ERR_WRITE_MORE;) {
        result = write_more(session, datagram, at);
    }
    if (result < 0) {
        fail_for(session, (int)result);
        return 0;
    }
    session->flights.datagrams_sent += result > 0;
    return (size_t)result;
}

static enum outcome progress(struct session *session) {
    if (session->purpose == TO_LOAD) {
        return session->is_answered ? OK : PENDING;
    }
    if (session->purpose == TO_GET_TICKET) {
        return session->crypto.tls.seen.ticket ? OK : PENDING;
    }
    if (session->page_bytes != NO_PAGE) {
        return session->http3.outcome;
    }
    return session->is_checked && (session->is_answered || !session->settings->suite->mutual) ? OK : PENDING;
}

enum outcome session_outcome(struct session *session) {
    struct sample *sample = session->sample;
    if (session->is_checked && sample->handshake_ns == 0) {
        /* The server's answer may have come in the same batch as what completed the handshake. */
        sample->handshake_ns = sample->first_byte_ns != 0 ? sample->first_byte_ns : now_ns();
        sample->segments_sent = session->flights.datagrams_sent;
        ngtcp2_conn_info info;
        ngtcp2_conn_get_conn_info2(session->conn, &info);
        sample->rtt_ns = info.min_rtt != UINT64_MAX ? (int64_t)info.min_rtt : 0;
    }
    /* What was whole before the connection failed stays whole. */
    enum outcome reached = progress(session);
    enum outcome outcome = reached == PENDING || session->failure == MISMATCH ? session->failure : reached;
    if (outcome == OK) {
        if (session->failure != PENDING) {
            sample->detail[0] = '\0';
        }
        flights_describe(&session->flights, sample);
        if (session->purpose == TO_GET_TICKET) {
            handshake_keep_ticket(&session->crypto.tls);
        }
    }
    return outcome;
}

int64_t session_wake_ns(const struct session *session) {
    ngtcp2_tstamp due = ngtcp2_conn_get_expiry2(session->conn);
    return due < INT64_MAX ? (int64_t)due : 0;
}

size_t session_close(struct session *session, uint8_t datagram[LARGEST_DATAGRAM], int64_t *linger_ns) {
    ngtcp2_conn_info info;
    ngtcp2_conn_get_conn_info2(session->conn, &info);
    if (session->is_checked && session->close_error.error_code == 0) {
        ngtcp2_ccerr_set_application_error(&session->close_error, NGHTTP3_H3_NO_ERROR, NULL, 0);
    }
    ngtcp2_ssize length = ngtcp2_conn_write_connection_close(
        session->conn, NULL, NULL, datagram, session->settings->datagram_bytes, &session->close_error, now());
    *linger_ns = (int64_t)(info.smoothed_rtt + ngtcp2_conn_get_pto2(session->conn));
    nghttp3_conn_del(session->http3.conn);
    SSL_free(session->crypto.tls.ssl);
    ngtcp2_conn_del(session->conn);
    if (session->qlog != NULL) {
        fclose(session->qlog);
    }
    free(session);
    /* A server that has never answered may not be there at all. */
    return length > 0 && info.pkt_recv > 0 ? (size_t)length : 0;
}

BIO *session_write_hello(struct suite *suite) {
    const struct quic_settings settings = {.suite = suite,
                                           .datagram_bytes = LARGEST_DATAGRAM,
                                           .initcwnd = 1,
                                           .initial_rtt_ns = NGTCP2_DEFAULT_INITIAL_RTT};
    struct sample sample = {0};
    struct session *session = session_new(&settings, TO_TIME, NO_PAGE, &sample);
    BIO *hello = session->crypto.copy = BIO_new(BIO_s_mem());
    uint8_t datagram[LARGEST_DATAGRAM];
    session_send(session, datagram);
    session_close(session, datagram, &(int64_t){0});
    return hello;
}
