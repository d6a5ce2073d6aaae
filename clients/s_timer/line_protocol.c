#include "line_protocol.h"

#include "core/attempt.h"
#include "core/heartbeat.h"
#include "core/loop.h"
#include "drivers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { READ_BYTES = 65536 };

struct definition {
    const struct driver *driver;
    void *settings;
};

static struct definition *definitions;
static size_t definition_count;
static int64_t sample_count;
static bool input_ended;

static void print_sample(const struct sample *s) {
    struct pause pause = heartbeat_take_pause();
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {
        {"scheduled_ns", s->scheduled_ns},
        {"started_ns", s->started_ns},
        {"tcp_ns", s->tcp_ns},
        {"handshake_ns", s->handshake_ns},
        {"first_byte_ns", s->first_byte_ns},
        {"total_ns", s->total_ns},
        {"finished_ns", s->finished_ns},
        {"cpu_ns", s->cpu_ns},
        {"rtt_ns", s->rtt_ns},
        {"backup_port", s->backup_port},
        {"hello_retry", s->hello_retry},
        {"resumed", s->resumed},
        {"bytes_sent", (int64_t)s->bytes_sent},
        {"bytes_received", (int64_t)s->bytes_received},
        {"first_byte_offset", (int64_t)s->first_byte_offset},
        {"segments_sent", s->segments_sent},
        {"handshake_packets", s->handshake_packets},
        {"total_packets", s->total_packets},
        {"connections", s->connections},
        {"crowded_pct", s->crowded_pct},
        {"paused_ns", pause.from_ns},
        {"woke_ns", pause.until_ns},
        {"still_ns", pause.still_ns},
    };
    printf("sample\tid=%" PRId64 "\toutcome=%s", s->id, outcome_name(s->outcome));
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        if (numbers[i].value != 0) {
            printf("\t%s=%" PRId64, numbers[i].name, numbers[i].value);
        }
    }
    if (s->client_port != NO_PORT) {
        printf("\tclient_port=%d", s->client_port);
    }
    if (s->flights[0] != '\0') {
        printf("\tflights=%s", s->flights);
    }
    if (s->page != NULL) {
        printf("\tpage=%s", s->page);
    }
    printf("\tgroup=%s\tdetail=%s\n", s->group, s->detail);
    sample_count++;
}

static void print_closed(int64_t id) {
    printf("closed\tid=%" PRId64 "\n", id);
}

static void define(const struct fields *fields) {
    const struct driver *driver = driver_named(field_text(fields, "driver"));
    struct refusal refusal = {0};
    void *settings = driver->define(fields, &refusal);
    if (refusal.field != NULL) {
        printf("refused\tfield=%s\treason=%s\n", refusal.field, refusal.reason);
        return;
    }
    definitions = resize(definitions, definition_count + 1, sizeof *definitions);
    definitions[definition_count] = (struct definition){driver, settings};
    printf("defined\tsettings=%zu\n", definition_count++);
}

static void add_attempt(const struct fields *fields) {
    /* Only now, so that its thread has the priority and the cores that we were given after starting. */
    static bool is_beating;
    if (!is_beating) {
        heartbeat_start();
        is_beating = true;
    }
    const struct driver *driver = driver_named(field_text(fields, "driver"));
    size_t number = (size_t)field_number(fields, "settings");
    if (driver->open == NULL || number >= definition_count ||
        definitions[number].driver->define != driver->define) {
        die_of_input("an attempt has no settings that suit its driver", driver->name);
    }
    attempt_schedule(&(struct attempt_plan){
        .id = field_number(fields, "id"),
        .start_ns = field_number(fields, "start_ns"),
        .timeout_ns = field_number(fields, "timeout_ns"),
        .page_bytes = optional_number(fields, "page_bytes", NO_PAGE),
        .linger_ns = optional_number(fields, "linger_ns", 0),
        .backup_after_ns = optional_number(fields, "backup_after_ns", 0),
        .sends_request_first = optional_number(fields, "sends_request_first", 0) != 0,
        .slowdown = slowdown_of(fields),
        .driver = driver,
        .settings = definitions[number].settings,
        .address = field_address(fields),
        .on_sample = print_sample,
        .on_closed = optional_number(fields, "report_close", 0) != 0 ? print_closed : NULL,
    });
}

static void run_command(char *line) {
    const char *command = strsep(&line, "\t");
    struct fields fields;
    fields_parse(&fields, line);
    if (strcmp(command, "attempt") == 0) {
        add_attempt(&fields);
    } else if (strcmp(command, "abandon") == 0) {
        attempts_abandon(field_number(&fields, "scheduled_by_ns"));
    } else if (strcmp(command, "give_up") == 0) {
        attempt_give_up(field_number(&fields, "id"));
    } else if (strcmp(command, "define") == 0) {
        define(&fields);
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
            run_command(line);
        }
        length -= (size_t)(line - buffer);
        memmove(buffer, line, length);
    }
}

int serve_line_protocol(void) {
    static struct watcher input = {.on_ready = read_commands};
    if (fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) != 0) {
        die("fcntl");
    }
    loop_watch(&input, STDIN_FILENO);
    /* Room for all of a turn's samples, so that only the flush can wait for a slow reader. */
    static char output[1 << 20];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    while (!input_ended) {
        loop_turn();
        int64_t flushing_ns = now_ns();
        if (fflush(stdout) != 0) {
            return 1;
        }
        heartbeat_note_wait(flushing_ns);
    }
    printf("end\tsamples=%" PRId64 "\n", sample_count);
    return 0;
}
