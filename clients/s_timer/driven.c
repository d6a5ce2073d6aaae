#include "driven.h"

#include "attempt.h"
#include "loop.h"
#include "replay_server.h"
#include "script.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { READ_BYTES = 65536 };

static struct suite **suites;
static size_t suite_count;
static int64_t row_count;
static bool input_ended;

static void print_row(const struct sample *s) {
    const int64_t instants[] = {s->scheduled_ns, s->started_ns,    s->tcp_ns,
                                s->handshake_ns, s->first_byte_ns, s->total_ns};
    printf("row\t%" PRId64 "\t%s", s->id, outcome_name(s->outcome));
    for (size_t i = 0; i < sizeof instants / sizeof *instants; i++) {
        printf("\t%" PRId64, instants[i]);
    }
    printf("\t%d\t%d\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu32 "\t%s\t%s\n", s->hello_retry,
           s->resumed, s->bytes_sent, s->bytes_received, s->first_byte_offset, s->segments_sent, s->group,
           s->detail);
    row_count++;
}

static void print_closed(int64_t id) {
    printf("closed\t%" PRId64 "\n", id);
}

static char *next_text(char **fields) {
    char *field = strsep(fields, "\t");
    if (field == NULL) {
        die_of_input("a command is cut short", "a field is missing");
    }
    return field;
}

static int64_t next_number(char **fields) {
    const char *field = next_text(fields);
    char *end;
    int64_t number = strtoll(field, &end, 10);
    if (end == field || *end != '\0') {
        die_of_input("not an integer", field);
    }
    return number;
}

static struct sockaddr_storage next_address(char **fields) {
    const char *host = next_text(fields);
    return parse_address(host, (int)next_number(fields));
}

static void add_suite(char **fields) {
    struct suite_options options;
    const char **texts[] = {&options.groups,
                            &options.sigalgs,
                            &options.cipher,
                            &options.server_name,
                            &options.ca_file,
                            &options.client_chain_file,
                            &options.client_key_file,
                            &options.client_sigalgs,
                            &options.keylog_file,
                            &options.expected_chain_file,
                            &options.expected_group_name};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        *texts[i] = next_text(fields);
    }
    options.expected_group = (int)next_number(fields);
    options.expected_sigalg = (int)next_number(fields);
    options.expect_hello_retry = next_number(fields) != 0;
    options.resume = next_number(fields) != 0;
    suites = resize(suites, suite_count + 1, sizeof(struct suite *));
    suites[suite_count++] = suite_new(&options);
}

static void add_attempt(char **fields) {
    struct attempt_plan plan = {.kind = LIVE, .on_sample = print_row};
    plan.id = next_number(fields);
    plan.start_ns = next_number(fields);
    const char *kind = next_text(fields);
    plan.kind = (enum attempt_kind)kind[0];
    size_t number = (size_t)next_number(fields);
    if (plan.kind == REPLAY) {
        plan.script = (uint32_t)number;
    } else if ((plan.kind == LIVE || plan.kind == TICKET || plan.kind == BALLAST) && number < suite_count) {
        plan.suite = suites[number];
    } else {
        die_of_input("an attempt of an unknown kind or suite", kind);
    }
    plan.address = next_address(fields);
    plan.page_bytes = next_number(fields);
    plan.timeout_ns = next_number(fields);
    plan.on_closed = next_number(fields) != 0 ? print_closed : NULL;
    attempt_schedule(&plan);
}

static void obey(char *line) {
    const char *command = next_text(&line);
    if (strcmp(command, "attempt") == 0) {
        add_attempt(&line);
    } else if (strcmp(command, "suite") == 0) {
        add_suite(&line);
    } else if (strcmp(command, "script") == 0) {
        script_add(next_text(&line));
    } else if (strcmp(command, "listen") == 0) {
        struct sockaddr_storage address = next_address(&line);
        replay_server_listen(&address);
    } else if (strcmp(command, "sync") == 0) {
        puts("sync");
    } else {
        die_of_input("unknown command", command);
    }
}

static void read_commands(struct watcher *input) {
    (void)input;
    static char *buffer;
    static size_t length;
    for (;;) {
        buffer = resize(buffer, length + READ_BYTES, 1);
        ssize_t count = read(STDIN_FILENO, buffer + length, READ_BYTES);
        if (count <= 0) {
            input_ended = count == 0 || errno != EAGAIN;
            return;
        }
        length += (size_t)count;
        char *line = buffer;
        for (char *end; (end = memchr(line, '\n', length - (size_t)(line - buffer))) != NULL;
             line = end + 1) {
            *end = '\0';
            obey(line);
        }
        length -= (size_t)(line - buffer);
        memmove(buffer, line, length);
    }
}

int run_driven(void) {
    static struct watcher input = {.on_ready = read_commands};
    if (fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) != 0) {
        die("fcntl");
    }
    loop_watch(&input, STDIN_FILENO);
    while (!input_ended) {
        loop_turn();
        if (fflush(stdout) != 0) {
            return 1;
        }
    }
    printf("end\t%" PRId64 "\n", row_count);
    return 0;
}
