#include "http3.h"

#include "core/loop.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { STATUS_OK = 200, STATUS_DIGITS = 3, LONGEST_HEAD_BYTES = 16384 };

static void fail(struct http3 *http3, enum outcome outcome, const char *detail) {
    if (http3->outcome == PENDING) {
        http3->outcome = sample_fail(http3->sample, outcome, detail);
    }
}

static int see_header(nghttp3_conn *conn, int64_t stream, int32_t token, nghttp3_rcbuf *name,
                      nghttp3_rcbuf *value, uint8_t flags, void *argument, void *unused) {
    (void)conn, (void)stream, (void)name, (void)flags, (void)unused;
    struct http3 *http3 = argument;
    nghttp3_vec text = nghttp3_rcbuf_get_buf(value);
    if (token == NGHTTP3_QPACK_TOKEN__STATUS && text.len == STATUS_DIGITS) {
        http3->status = 100 * (text.base[0] - '0') + 10 * (text.base[1] - '0') + (text.base[2] - '0');
    }
    return 0;
}

static int end_head(nghttp3_conn *conn, int64_t stream, int is_last, void *argument, void *unused) {
    (void)conn, (void)stream, (void)is_last, (void)unused;
    struct http3 *http3 = argument;
    if (http3->status > STATUS_OK) {
        char detail[32];
        snprintf(detail, sizeof detail, "HTTP/3 %d", http3->status);
        fail(http3, HTTP_ERROR, detail);
    }
    return 0;
}

static int see_body(nghttp3_conn *conn, int64_t stream, const uint8_t *bytes, size_t length, void *argument,
                    void *unused) {
    (void)conn, (void)stream, (void)bytes, (void)unused;
    struct http3 *http3 = argument;
    http3->body_bytes += (int64_t)length;
    if (http3->body_bytes > http3->expected_bytes) {
        fail(http3, HTTP_ERROR, "the body is longer than the size that was asked for");
    }
    return 0;
}

static int end_response(nghttp3_conn *conn, int64_t stream, void *argument, void *unused) {
    (void)conn, (void)stream, (void)unused;
    struct http3 *http3 = argument;
    if (http3->status != STATUS_OK) {
        fail(http3, HTTP_ERROR, "the response has no status");
    } else if (http3->body_bytes < http3->expected_bytes) {
        fail(http3, TRUNCATED, "the body is shorter than the size that was asked for");
    } else if (http3->outcome == PENDING) {
        http3->outcome = OK;
    }
    return 0;
}

static nghttp3_nv field(const char *name, const char *value) {
    return (nghttp3_nv){(const uint8_t *)name, (const uint8_t *)value, strlen(name), strlen(value), 0};
}

void http3_request(struct http3 *http3, struct http3_streams streams, const char *host, int64_t page_bytes,
                   struct sample *sample) {
    static const nghttp3_callbacks callbacks = {.recv_header = see_header,
                                                .end_headers = end_head,
                                                .recv_data = see_body,
                                                .end_stream = end_response};
    *http3 =
        (struct http3){.request_stream = streams.request, .expected_bytes = page_bytes, .sample = sample};
    nghttp3_settings settings;
    nghttp3_settings_default(&settings);
    settings.max_field_section_size = LONGEST_HEAD_BYTES;
    char path[24];
    snprintf(path, sizeof path, "/%" PRId64, page_bytes);
    const nghttp3_nv head[] = {field(":method", "GET"), field(":scheme", "https"), field(":authority", host),
                               field(":path", path)};
    if (nghttp3_conn_client_new(&http3->conn, &callbacks, &settings, NULL, http3) != 0 ||
        nghttp3_conn_bind_control_stream(http3->conn, streams.control) != 0 ||
        nghttp3_conn_bind_qpack_streams(http3->conn, streams.encoder, streams.decoder) != 0 ||
        nghttp3_conn_submit_request(http3->conn, streams.request, head, sizeof head / sizeof *head, NULL,
                                    NULL) != 0) {
        die("making an HTTP/3 request");
    }
}

void http3_receive(struct http3 *http3, int64_t stream, const uint8_t *bytes, size_t length, bool is_last) {
    if (http3->outcome != PENDING) {
        return;
    }
    nghttp3_ssize result = nghttp3_conn_read_stream(http3->conn, stream, bytes, length, is_last);
    if (result < 0) {
        fail(http3, HTTP_ERROR, nghttp3_strerror((int)result));
    }
}

void http3_reset(struct http3 *http3, int64_t stream) {
    if (stream == http3->request_stream) {
        fail(http3, http3->status != 0 ? TRUNCATED : HTTP_ERROR, "the server reset the request's stream");
    }
}
