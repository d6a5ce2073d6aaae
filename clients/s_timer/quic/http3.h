/* One GET over HTTP/3. Checks that the response is status 200 with a body of the expected length. */
#ifndef S_TIMER_QUIC_HTTP3_H
#define S_TIMER_QUIC_HTTP3_H

#include "core/sample.h"

#include <nghttp3/nghttp3.h>

struct http3_streams {
    int64_t request, control, encoder, decoder;
};

struct http3 {
    nghttp3_conn *conn; /* the caller writes its streams, and deletes it */
    int64_t request_stream, expected_bytes, body_bytes;
    int status;
    struct sample *sample;
    enum outcome outcome; /* PENDING until the response is whole or wrong */
};

/* It must not move afterwards. */
void http3_request(struct http3 *, struct http3_streams, const char *host, int64_t page_bytes,
                   struct sample *);
/* Take what has arrived on any stream. */
void http3_receive(struct http3 *, int64_t stream, const uint8_t *bytes, size_t length, bool is_last);
void http3_reset(struct http3 *, int64_t stream);

#endif
