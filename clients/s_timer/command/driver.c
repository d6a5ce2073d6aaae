#include "driver.h"

#include "core/loop.h"
#include "supervise/report.h"
#include "tap.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RETRY_NS = 1000000 };
/* An empty Certificate and a Finished take less together, and any certificate takes more. */
enum { SHORTEST_CERTIFICATE = 128 };

struct command {
    char *supervisor, *job;
    int expected_group;
    bool needs_tls, needs_certificate;
};

struct state {
    struct observation observation;
    int supervisors_end; /* -1 once it has been started */
    char group[8];
};

static void *define_command(const struct fields *fields, struct refusal *refusal) {
    (void)refusal;
    struct command *command = allocate(sizeof *command);
    *command = (struct command){
        .supervisor = strdup(field_text(fields, "supervisor")),
        .job = strdup(field_text(fields, "job")),
        .expected_group = (int)optional_number(fields, "expected_group", 0),
        .needs_tls = field_number(fields, "needs_tls") != 0,
        .needs_certificate = field_number(fields, "needs_certificate") != 0,
    };
    tap_open((int)field_number(fields, "tap"));
    /* A supervisor reports by its socket, and need not be waited for. */
    signal(SIGCHLD, SIG_IGN);
    return command;
}

static void open_channel(struct connection *connection) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        die("socketpair");
    }
    struct state *state = connection->state = allocate(sizeof *state);
    state->observation.server = address_tail(&connection->address);
    state->supervisors_end = ends[1];
    connection->fd = ends[0];
}

static void start(struct connection *connection) {
    const struct command *command = connection->settings;
    struct state *state = connection->state;
    char address[INET6_ADDRSTRLEN];
    format_address(&connection->address, address);
    char *const argv[] = {command->supervisor, command->job, address, NULL}, *const environment[] = {NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, state->supervisors_end, STDIN_FILENO);
    posix_spawn_file_actions_addclose(&actions, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    errno = posix_spawn(NULL, argv[0], &actions, NULL, argv, environment);
    if (errno != 0 || send(connection->fd, "", 1, 0) != 1) {
        die("starting a command");
    }
    posix_spawn_file_actions_destroy(&actions);
    close(state->supervisors_end);
    state->supervisors_end = -1;
    connection->wake_ns = 0;
}

__attribute__((format(printf, 3, 4))) static enum outcome blame(struct sample *sample, enum outcome outcome,
                                                                const char *format, ...) {
    char how[128], detail[sizeof sample->detail];
    va_list values;
    va_start(values, format);
    vsnprintf(how, sizeof how, format, values);
    va_end(values);
    snprintf(detail, sizeof detail, "client.command %s", how);
    return sample_fail(sample, outcome, detail);
}

/* A status of 0 proves little: a script may have swallowed a failure. */
static enum outcome judge_wire(struct connection *connection, const struct observation *seen) {
    const struct command *command = connection->settings;
    struct sample *sample = &connection->sample;
    int64_t received = seen->udp_received;
    bool has_connected = seen->has_udp;
    for (size_t i = 0; i < seen->flow_count; i++) {
        const struct flow *flow = &seen->flows[i];
        if (flow->alert != 0) {
            return blame(sample, TLS_ERROR, "had its TLS handshake ended by an alert: %s",
                         SSL_alert_desc_string_long(flow->alert));
        }
        if (flow->stage != NOT_TLS && flow->stage != FINISHED) {
            return blame(sample, TLS_ERROR, "did not finish its TLS handshake");
        }
        uint32_t first_bytes = flow->first_encrypted_bytes;
        if (command->needs_certificate && first_bytes != 0 && first_bytes < SHORTEST_CERTIFICATE) {
            return blame(sample, MISMATCH, "sent no certificate, which client_sig asks for");
        }
        has_connected |= flow->is_connected;
        received += flow->received;
    }
    if (!has_connected) {
        return blame(sample, CONNECT_ERROR, "never got a connection");
    }
    if (seen->group == 0 && command->needs_tls) {
        return blame(sample, MISMATCH, "made no TLS 1.3 handshake");
    }
    if (seen->group != 0 && command->expected_group != 0 && seen->group != command->expected_group) {
        return sample_fail(sample, MISMATCH, "another group was negotiated");
    }
    if (received < connection->page_bytes) {
        return blame(sample, TRUNCATED, "received %" PRId64 " bytes, for a page of %" PRId64, received,
                     connection->page_bytes);
    }
    return OK;
}

static enum outcome judge(struct connection *connection, const struct report *report) {
    const struct observation *seen = &((const struct state *)connection->state)->observation;
    struct sample *sample = &connection->sample;
    if (report->status == FLOODED) {
        return blame(sample, COMMAND_ERROR, "flooded its output");
    }
    if (report->status != 0) {
        return blame(sample, COMMAND_ERROR, report->status < 0 ? "was ended by signal %d" : "exited with %d",
                     abs((int)report->status));
    }
    if (seen->missed_first_packet) {
        return blame(sample, COMMAND_ERROR, "had its first packet missed");
    }
    if (seen->first_ns == 0) {
        return blame(sample, COMMAND_ERROR, "sent nothing to PQTESTBED_HOST");
    }
    enum outcome outcome = judge_wire(connection, seen);
    if (outcome == OK) {
        sample->total_ns = report->ended_ns;
    } else if (seen->missed_packets) {
        return blame(sample, COMMAND_ERROR, "could not be checked, since packets were missed");
    }
    return outcome;
}

/* For clients/output.py, which finds the cause in it. */
static void print_output(int64_t id, const char *output, size_t length) {
    static const char digits[] = "0123456789abcdef";
    printf("output\tid=%" PRId64 "\thex=", id);
    for (size_t at = 0; at < length; at++) {
        putchar(digits[(uint8_t)output[at] >> 4]);
        putchar(digits[(uint8_t)output[at] & 15]);
    }
    putchar('\n');
}

static void note_observation(struct state *state, struct sample *sample) {
    const struct observation *seen = &state->observation;
    tap_read();
    sample->started_ns = seen->first_ns != 0 ? seen->first_ns : sample->started_ns;
    /* Packets are counted for one TCP connection. */
    sample->client_port = seen->flow_count == 1 ? seen->flows[0].client_port : 0;
    if (seen->has_udp || seen->flow_count > 1) {
        sample->client_port = NO_PORT;
    }
    sample->hello_retry = seen->hello_retry;
    if (seen->group != 0) {
        snprintf(state->group, sizeof state->group, "0x%04x", (unsigned)(uint16_t)seen->group);
        sample->group = state->group;
    }
}

static enum outcome advance_command(struct connection *connection) {
    struct state *state = connection->state;
    if (state->supervisors_end >= 0) {
        if (tap_begin(&state->observation)) {
            start(connection);
        } else {
            connection->wake_ns = now_ns() + RETRY_NS;
        }
        return PENDING;
    }
    static struct report report;
    ssize_t length = recv(connection->fd, &report, sizeof report, MSG_DONTWAIT);
    if (length < 0 && errno == EAGAIN) {
        return PENDING;
    }
    if (length < (ssize_t)offsetof(struct report, tail)) {
        return sample_fail(&connection->sample, COMMAND_ERROR, "client.command's supervisor ended");
    }
    note_observation(state, &connection->sample);
    connection->sample.cpu_ns = report.cpu_ns;
    enum outcome outcome = judge(connection, &report);
    size_t output_length = (size_t)length - offsetof(struct report, tail);
    /* After a status of 0 and a page, however wrong, the output is that page and names no cause. */
    if (outcome != OK && outcome != MISMATCH && outcome != TRUNCATED && output_length > 0) {
        print_output(connection->sample.id, report.tail, output_length);
    }
    return outcome;
}

static void update_sample(struct connection *connection) {
    note_observation(connection->state, &connection->sample);
}

bool peer_has_ended(struct connection *connection) {
    char unread;
    ssize_t length;
    while ((length = recv(connection->fd, &unread, 1, MSG_DONTWAIT)) > 0) {
    }
    return length == 0 || errno != EAGAIN;
}

static bool finish_command(struct connection *connection) {
    struct state *state = connection->state;
    if (state->supervisors_end >= 0) {
        close(state->supervisors_end);
    } else {
        tap_end(&state->observation);
    }
    return shutdown(connection->fd, SHUT_WR) != 0 || peer_has_ended(connection);
}

const struct driver command_driver = {
    .name = "command",
    .define = define_command,
    .open = open_channel,
    .advance = advance_command,
    .update = update_sample,
    .finish = finish_command,
    .is_closed = peer_has_ended,
};
