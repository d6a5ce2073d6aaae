#include "driver.h"

#include "core/loop.h"
#include "supervise/report.h"
#include "tap.h"

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RETRY_NS = 1000000, QUOTED_BYTES = 300 };

struct command {
    char *supervisor, *job;
    int expected_group;
    bool needs_tls;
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
    state->observation.server = ((const struct sockaddr_in *)&connection->address)->sin_addr.s_addr;
    state->supervisors_end = ends[1];
    connection->fd = ends[0];
}

static void start(struct connection *connection) {
    const struct command *command = connection->settings;
    struct state *state = connection->state;
    char address[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &state->observation.server, address, sizeof address);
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

static enum outcome fail_quoting(struct sample *sample, const char *how, char *output, size_t length) {
    while (length > 0 && output[length - 1] == '\n') {
        length--;
    }
    size_t from = length > QUOTED_BYTES ? length - QUOTED_BYTES : 0;
    for (size_t at = from; at < length; at++) {
        output[at] = (char)(output[at] == '\n' ? '|' : output[at] == '\0' ? '?' : output[at]);
    }
    char detail[sizeof sample->detail];
    snprintf(detail, sizeof detail, "client.command %s%s%.*s", how, length > 0 ? "; it wrote: " : "",
             (int)(length - from), output + from);
    return sample_fail(sample, COMMAND_ERROR, detail);
}

static enum outcome judge(struct connection *connection, struct report *report, size_t tail_length) {
    const struct command *command = connection->settings;
    const struct observation *seen = &((const struct state *)connection->state)->observation;
    struct sample *sample = &connection->sample;
    char how[48] = "";
    if (report->status == FLOODED) {
        snprintf(how, sizeof how, "flooded its output");
    } else if (report->status != 0) {
        snprintf(how, sizeof how, report->status < 0 ? "was ended by signal %d" : "exited with %d",
                 abs((int)report->status));
    } else if (seen->first_ns == 0 || seen->missed_packets) {
        snprintf(how, sizeof how, "%s",
                 seen->missed_packets ? "had its first packet missed" : "sent nothing to PQTESTBED_HOST");
    }
    if (how[0] != '\0') {
        return fail_quoting(sample, how, report->tail, tail_length);
    }
    if (seen->group == 0 && command->needs_tls) {
        return sample_fail(sample, MISMATCH, "client.command made no TLS 1.3 handshake");
    }
    if (seen->group != 0 && command->expected_group != 0 && seen->group != command->expected_group) {
        return sample_fail(sample, MISMATCH, "another group was negotiated");
    }
    sample->total_ns = report->ended_ns;
    return OK;
}

static void note_observation(struct state *state, struct sample *sample) {
    const struct observation *seen = &state->observation;
    tap_read();
    sample->started_ns = seen->first_ns != 0 ? seen->first_ns : sample->started_ns;
    /* Packets are counted for one TCP connection. */
    sample->client_port = seen->has_other_flows ? NO_PORT : seen->client_port;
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
    return judge(connection, &report, (size_t)length - offsetof(struct report, tail));
}

static void update_sample(struct connection *connection) {
    note_observation(connection->state, &connection->sample);
}

static bool has_ended(struct connection *connection) {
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
    return shutdown(connection->fd, SHUT_WR) != 0 || has_ended(connection);
}

const struct driver command_driver = {
    .name = "command",
    .define = define_command,
    .open = open_channel,
    .advance = advance_command,
    .update = update_sample,
    .finish = finish_command,
    .is_closed = has_ended,
};
