/* Times algorithms through OpenSSL and prints JSON. It needs no Python, so it can run on a small device. */
#include <getopt.h>
#include <openssl/err.h>
#include <openssl/provider.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "cycles.h"
#include "provider.h"
#include "report.h"

enum { EXIT_BAD_INPUT = 2, DEFAULT_DURATION_MS = 3000, LONGEST_DURATION_MS = 3600000, NS_PER_MS = 1000000 };

static const char USAGE[] =
    "usage: primitives_timer [--duration-ms MS] [--provider MODULE]... [--check] NAME...\n"
    "Times each operation of each algorithm for MS milliseconds (default 3000), and prints JSON.\n"
    "A NAME is spelt as `pqtestbed algorithms` lists it, or as the provider in MODULE does.\n"
    "With --check it only looks the names up.\n";

static void complain(const char *subject, const char *problem) {
    const char *detail = "";
    const char *reason = ERR_reason_error_string(ERR_get_error_all(NULL, NULL, NULL, &detail, NULL));
    fprintf(stderr, "%s: %s", subject, problem);
    if (reason != NULL || *detail) {
        fprintf(stderr, " (%s%s%s)", reason ? reason : "", reason && *detail ? ": " : "", detail);
    }
    fputc('\n', stderr);
    ERR_clear_error();
}

static bool load_provider(const char *name) {
    if (OSSL_PROVIDER_load(NULL, name) == NULL) {
        complain(name, "could not load this provider");
        return false;
    }
    return true;
}

static bool load_own_providers(void) {
    return OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL) &&
           /* OpenSSL would look for a relative path in a folder of its own. */
           OSSL_PROVIDER_set_default_search_path(NULL, ".") &&
           OSSL_PROVIDER_add_builtin(NULL, "pqtestbed", pqtestbed_provider_init) &&
           load_provider("default") && load_provider("pqtestbed");
}

static bool parse_duration(uint64_t *duration_ns, const char *text) {
    char *end = NULL;
    long milliseconds = strtol(text, &end, 10);
    if (*end != '\0' || milliseconds < 1 || milliseconds > LONGEST_DURATION_MS) {
        fprintf(stderr, "--duration-ms: %s is not a whole number from 1 to %d\n", text, LONGEST_DURATION_MS);
        return false;
    }
    *duration_ns = (uint64_t)milliseconds * NS_PER_MS;
    return true;
}

static bool time_algorithm(const char *name, uint64_t duration_ns) {
    scheme algorithm;
    measurement result = {0};
    const char *failure = "no longer available";
    if (scheme_find(&algorithm, name)) {
        failure = algorithm.kind == SCHEME_SIGNATURE ? measure_signature(&result, &algorithm, duration_ns)
                                                     : measure_key_exchange(&result, &algorithm, duration_ns);
    }
    if (failure != NULL) {
        complain(name, failure);
        return false;
    }
    report_algorithm(name, &algorithm, &result);
    return true;
}

struct provider_count {
    const char *key_type;
    int providers;
};

static void count_provider(EVP_KEYMGMT *keys, void *argument) {
    struct provider_count *found = argument;
    found->providers += EVP_KEYMGMT_is_a(keys, found->key_type);
}

static bool check_names(char **names) {
    for (char **name = names; *name; name++) {
        scheme algorithm;
        if (!scheme_find(&algorithm, *name)) {
            complain(*name, "no provider has this algorithm; `pqtestbed algorithms` lists the names");
            return false;
        }
        struct provider_count found = {algorithm.key_type, 0};
        EVP_KEYMGMT_do_all_provided(NULL, count_provider, &found);
        if (found.providers > 1) {
            complain(*name, "two providers clash over this name; time it without one of them");
            return false;
        }
    }
    return true;
}

static int time_algorithms(char **names, uint64_t duration_ns) {
    bool all_timed = true;
    cycles_open();
    report_begin(duration_ns);
    for (char **name = names; *name; name++) {
        all_timed &= time_algorithm(*name, duration_ns);
    }
    report_end();
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("primitives_timer", "could not write the results");
        return EXIT_FAILURE;
    }
    return all_timed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"duration-ms", required_argument, NULL, 'd'},
                                            {"provider", required_argument, NULL, 'p'},
                                            {"check", no_argument, NULL, 'c'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    /* End with our parent, unless it ran us under nohup. */
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    if (!load_own_providers()) {
        return EXIT_FAILURE;
    }
    uint64_t duration_ns = (uint64_t)DEFAULT_DURATION_MS * NS_PER_MS;
    bool only_check = false, understood = true;
    for (int option; understood && (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            only_check = true;
            break;
        case 'd':
            understood = parse_duration(&duration_ns, optarg);
            break;
        case 'p':
            understood = load_provider(optarg);
            break;
        case 'h':
            fputs(USAGE, stdout);
            return EXIT_SUCCESS;
        default:
            understood = false;
        }
    }
    if (optind == argc) {
        fputs(USAGE, stderr);
        return EXIT_BAD_INPUT;
    }
    if (!understood || !check_names(argv + optind)) {
        return EXIT_BAD_INPUT;
    }
    return only_check ? EXIT_SUCCESS : time_algorithms(argv + optind, duration_ns);
}
