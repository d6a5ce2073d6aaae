#include "chromium.h"

#include "core/loop.h"
#include "driver.h"
#include "tap.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

/* The longest message has the waterfall of a page. */
enum { RETRY_NS = 1000000, MESSAGE_BYTES = 1 << 18 };

static char buffer[MESSAGE_BYTES];

struct pilot {
    struct sockaddr_un address;
    socklen_t address_size;
    char *expected;
    char *page; /* the file that tells the pilot of it, or NULL for a single request */
};

struct state {
    struct observation observation;
    bool has_begun;
    char group[32];
    char *page;
};

static void *define_pilot(const struct fields *fields, struct refusal *refusal) {
    (void)refusal;
    struct pilot *pilot = allocate(sizeof *pilot);
    char *name = pilot->address.sun_path + 1;
    pilot->address.sun_family = AF_UNIX;
    snprintf(name, sizeof pilot->address.sun_path - 1, "%s", field_text(fields, "pilot"));
    pilot->address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
    pilot->expected = strdup(field_text(fields, "expected"));
    pilot->page = optional_text(fields, "page") != NULL ? strdup(field_text(fields, "page")) : NULL;
    tap_open((int)field_number(fields, "tap"));
    return pilot;
}

static void open_channel(struct connection *connection) {
    struct state *state = connection->state = allocate(sizeof *state);
    const struct pilot *pilot = connection->settings;
    uint32_t server = address_tail(&connection->address);
    state->observation.server = pilot->page != NULL ? origins_beside(server) : server;
    state->observation.is_browser = true;
    connection->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection->fd < 0) {
        die("socket");
    }
}

static bool ask(const struct connection *connection) {
    const struct pilot *pilot = connection->settings;
    char address[INET6_ADDRSTRLEN];
    int port = format_address(&connection->address, address);
    snprintf(buffer, sizeof buffer, "address=%s\tport=%d\tpage_bytes=%" PRId64 "\texpected=%s\tpage=%s",
             address, port, connection->page_bytes, pilot->expected, pilot->page != NULL ? pilot->page : "");
    return connect(connection->fd, (const struct sockaddr *)&pilot->address, pilot->address_size) == 0 &&
           send(connection->fd, buffer, strlen(buffer), MSG_NOSIGNAL) > 0;
}

static void note_wire(struct connection *connection) {
    const struct observation *seen = &((const struct state *)connection->state)->observation;
    struct sample *sample = &connection->sample;
    tap_read();
    sample->started_ns = seen->first_ns != 0 ? seen->first_ns : sample->started_ns;
    sample->client_port = seen->flow_count > 0 ? seen->flows[0].client_port : 0;
    sample->backup_port = seen->flow_count > 1 ? seen->flows[1].client_port : 0;
    bool is_page = ((const struct pilot *)connection->settings)->page != NULL;
    sample->connections = is_page ? (uint32_t)seen->flow_count : 0;
    if (is_page || seen->flow_count > 2) {
        sample->client_port = NO_PORT;
    }
    sample->hello_retry |= seen->hello_retry;
}

static enum outcome take_message(struct connection *connection, char *message) {
    struct state *state = connection->state;
    struct sample *sample = &connection->sample;
    struct fields fields;
    fields_parse(&fields, message);
    sample->tcp_ns = optional_number(&fields, "tcp_ns", sample->tcp_ns);
    sample->handshake_ns = optional_number(&fields, "handshake_ns", sample->handshake_ns);
    sample->first_byte_ns = optional_number(&fields, "first_byte_ns", sample->first_byte_ns);
    sample->total_ns = optional_number(&fields, "total_ns", 0);
    sample->crowded_pct = optional_number(&fields, "crowded_pct", sample->crowded_pct);
    sample->hello_retry |= optional_number(&fields, "hello_retry", 0) != 0;
    if (optional_text(&fields, "group") != NULL) {
        snprintf(state->group, sizeof state->group, "%s", field_text(&fields, "group"));
        sample->group = state->group;
    }
    if (optional_text(&fields, "page") != NULL) {
        free(state->page);
        sample->page = state->page = strdup(field_text(&fields, "page"));
    }
    const char *name = optional_text(&fields, "outcome");
    if (name == NULL) {
        return PENDING;
    }
    enum outcome outcome = OK;
    while (outcome < COMMAND_ERROR && strcmp(outcome_name(outcome), name) != 0) {
        outcome++;
    }
    return outcome == OK ? OK : sample_fail(sample, outcome, field_text(&fields, "detail"));
}

/* Whatever the browser says, the wire must show a connection that began before its handshake ended. */
static enum outcome judge_wire(struct connection *connection) {
    const struct observation *seen = &((const struct state *)connection->state)->observation;
    struct sample *sample = &connection->sample;
    if (seen->missed_first_packet) {
        return sample_fail(sample, COMMAND_ERROR, "Chromium had its first packet missed");
    }
    if (seen->first_ns == 0 || seen->first_ns > sample->handshake_ns) {
        return sample_fail(sample, MISMATCH, "the wire shows no new connection of Chromium's");
    }
    if (sample->connections != 0 && seen->missed_packets) {
        return sample_fail(sample, COMMAND_ERROR, "Chromium's connections could not be counted");
    }
    if (connection->page_bytes == NO_PAGE) {
        sample->total_ns = sample->handshake_ns;
    }
    return OK;
}

static enum outcome advance_request(struct connection *connection) {
    struct state *state = connection->state;
    if (!state->has_begun) {
        state->has_begun = tap_begin(&state->observation);
        connection->wake_ns = state->has_begun ? 0 : now_ns() + RETRY_NS;
        return !state->has_begun || ask(connection)
                   ? PENDING
                   : sample_fail(&connection->sample, COMMAND_ERROR, "Chromium's pilot did not listen");
    }
    enum outcome outcome = PENDING;
    while (outcome == PENDING) {
        ssize_t length = recv(connection->fd, buffer, sizeof buffer - 1, 0);
        if (length < 0 && errno == EAGAIN) {
            return PENDING;
        }
        buffer[length > 0 ? length : 0] = '\0';
        outcome = length > 0 ? take_message(connection, buffer)
                             : sample_fail(&connection->sample, COMMAND_ERROR, "Chromium's pilot ended");
    }
    note_wire(connection);
    return outcome == OK ? judge_wire(connection) : outcome;
}

/* The pilot closes its end once the browser has stopped working for this attempt. */
static bool finish_request(struct connection *connection) {
    struct state *state = connection->state;
    if (state->has_begun) {
        tap_end(&state->observation);
    }
    free(state->page);
    return shutdown(connection->fd, SHUT_WR) != 0 || !state->has_begun || peer_has_ended(connection);
}

const struct driver chromium_driver = {
    .name = "chromium",
    .define = define_pilot,
    .open = open_channel,
    .advance = advance_request,
    .update = note_wire,
    .finish = finish_request,
    .is_closed = peer_has_ended,
};
