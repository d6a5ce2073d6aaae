#include "classic.h"

#include "core/attempt.h"
#include "core/loop.h"
#include "drivers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int64_t succeeded, failed;

static void print_sample(const struct sample *sample) {
    if (sample->outcome == OK) {
        printf("%s%f", succeeded++ > 0 ? "," : "", (double)(sample->handshake_ns - sample->started_ns) / 1e6);
    } else {
        fprintf(stderr, "s_timer: handshake %" PRId64 ": %s %s\n", sample->id, outcome_name(sample->outcome),
                sample->detail);
        failed++;
    }
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    if (value == NULL) {
        die_of_input("run this inside `pqtestbed exec`; this is not set", name);
    }
    return value;
}

static int64_t positive(const char *text) {
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (*end != '\0' || number <= 0) {
        die_of_input("not a whole number above 0", text);
    }
    return number;
}

/* pq-tls-benchmark has two timers. One takes a key exchange, and the other the server's signature. */
static const char *choose_group(const char *algorithm) {
    /* OpenSSL would read these as a list, and the times would be of whichever group the server chose. */
    if (strpbrk(algorithm, ":/*?") != NULL || strcasecmp(algorithm, "DEFAULT") == 0) {
        die_of_input("not the name of one algorithm", algorithm);
    }
    const char *signature = getenv("PQTESTBED_SIG");
    return signature != NULL && strcasecmp(algorithm, signature) == 0 ? setting("PQTESTBED_GROUP")
                                                                      : algorithm;
}

/* Each field of a driver's settings, and the variable that gives it. */
static const char *const VARIABLES[][2] = {
    {"sigalgs", "PQTESTBED_SIGALGS"},
    {"cipher", "PQTESTBED_CIPHER"},
    {"server_name", "PQTESTBED_SERVER_NAME"},
    {"ca_file", "PQTESTBED_CA"},
    {"client_chain_file", "PQTESTBED_CLIENT_CHAIN"},
    {"client_key_file", "PQTESTBED_CLIENT_KEY"},
    {"client_sigalgs", "PQTESTBED_CLIENT_SIGALGS"},
    {"initcwnd", "PQTESTBED_INITCWND"},
    {"datagram", "PQTESTBED_DATAGRAM"},
    {"initial_rtt_ns", "PQTESTBED_INITIAL_RTT_NS"},
    {"retry", "PQTESTBED_RETRY"},
};

static void *define_from_variables(const struct driver *driver, const char *group) {
    /* With one group on offer, OpenSSL itself refuses any other. */
    struct fields fields = {.count = 1, .names = {"groups"}, .values = {group}};
    for (size_t i = 0; i < sizeof VARIABLES / sizeof *VARIABLES; i++) {
        fields.names[fields.count] = VARIABLES[i][0];
        fields.values[fields.count] = getenv(VARIABLES[i][1]);
        fields.count += fields.values[fields.count] != NULL;
    }
    struct refusal refusal = {0};
    void *settings = driver->define(&fields, &refusal);
    if (refusal.field != NULL) {
        die_of_input(group, refusal.reason);
    }
    return settings;
}

int run_classic(const char *algorithm, const char *count) {
    const char *group = choose_group(algorithm);
    int64_t wanted = positive(count);
    const char *protocol = getenv("PQTESTBED_PROTOCOL");
    struct attempt_plan plan = {
        .driver = driver_named(protocol != NULL ? protocol : "tls"),
        .page_bytes = NO_PAGE,
        .timeout_ns = positive(setting("PQTESTBED_TIMEOUT_NS")),
        .address = parse_address(setting("PQTESTBED_HOST"), (int)positive(setting("PQTESTBED_PORT"))),
        .on_sample = print_sample,
    };
    plan.settings = define_from_variables(plan.driver, group);
    for (plan.id = 1; plan.id <= wanted; plan.id++) {
        plan.start_ns = now_ns();
        attempt_schedule(&plan);
        while (attempts_open() > 0) {
            loop_turn();
        }
    }
    putchar('\n');
    if (failed > 0) {
        fprintf(stderr, "s_timer: %" PRId64 " of %" PRId64 " handshakes failed\n", failed, wanted);
    }
    return failed > 0;
}
