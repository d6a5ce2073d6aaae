#include "report.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "cycles.h"
#include "lwe.h"

enum { FORMAT = 1, LINE_BYTES = 256 };

static void print_text(const char *text) {
    if (text == NULL) {
        printf("null");
        return;
    }
    putchar('"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        printf(*c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    }
    putchar('"');
}

static void print_field(const char *key, const char *text) {
    printf("  \"%s\": ", key);
    print_text(text);
    printf(",\n");
}

static bool read_cpu_info(char value[LINE_BYTES], const char *key) {
    FILE *file = fopen("/proc/cpuinfo", "r");
    if (file == NULL) {
        return false;
    }
    char line[LINE_BYTES];
    bool found = false;
    while (!found && fgets(line, sizeof line, file)) {
        found =
            strncmp(line, key, strlen(key)) == 0 && sscanf(line + strlen(key), " : %255[^\n]", value) == 1;
    }
    fclose(file);
    return found;
}

static void print_cpu(void) {
    char name[3 * LINE_BYTES] = "unknown", maker[LINE_BYTES], part[LINE_BYTES];
    /* Arm kernels name the board, or only number the core. */
    if (!read_cpu_info(name, "Model") && !read_cpu_info(name, "model name") &&
        read_cpu_info(maker, "CPU implementer") && read_cpu_info(part, "CPU part")) {
        snprintf(name, sizeof name, "Arm implementer %s, part %s", maker, part);
    }
    print_field("cpu", name);
}

void report_begin(uint64_t duration_ns) {
    struct utsname system;
    printf("{\n  \"format\": %d,\n", FORMAT);
    print_cpu();
    print_field("machine", uname(&system) == 0 ? system.machine : "unknown");
    print_field("openssl", OpenSSL_version(OPENSSL_VERSION_STRING));
    print_field("lwe_backend", lwe_backend_name());
    print_field("cycle_counter", cycles_counter_name());
    printf("  \"duration_s\": %.9g,\n  \"algorithms\": [", (double)duration_ns / 1e9);
}

/* Zero stands for a figure that could not be had. */
static void print_whole_number(const char *key, double value) {
    printf(", \"%s\": ", key);
    if (value > 0) {
        printf("%.0f", value);
    } else {
        printf("null");
    }
}

void report_algorithm(const char *name, const scheme *algorithm, const measurement *result) {
    static const char *separator = "";
    printf("%s\n    {\"name\": ", separator);
    separator = ",";
    print_text(name);
    printf(", \"kind\": \"%s\"", algorithm->kind == SCHEME_SIGNATURE ? "sig" : "kex");
    print_whole_number("public_key_bytes", (double)result->public_key_bytes);
    print_whole_number("output_bytes", (double)result->output_bytes);
    printf(", \"operations\": {");
    for (size_t i = 0; i < MOST_OPERATIONS && result->timings[i].name; i++) {
        const timing *t = &result->timings[i];
        printf("%s\n      \"%s\": {\"count\": %zu", i ? "," : "", t->name, t->count);
        printf(", \"median_us\": %.3f, \"mean_us\": %.3f, \"deviation_us\": %.3f", t->median_ns / 1e3,
               t->mean_ns / 1e3, t->deviation_ns / 1e3);
        print_whole_number("median_cycles", t->median_cycles);
        putchar('}');
    }
    printf("}}");
    fflush(stdout);
}

void report_end(void) {
    printf("\n  ]\n}\n");
}
