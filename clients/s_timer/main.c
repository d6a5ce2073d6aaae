#include "classic.h"
#include "core/loop.h"
#include "drivers.h"
#include "line_protocol.h"
#include "tls/suite.h"

#include <signal.h>
#include <string.h>

int main(int argc, char **argv) {
    bool driven = argc == 2 && strcmp(argv[1], "--driven") == 0;
    if (!driven && argc != 3) {
        fputs("usage: s_timer ALGORITHM COUNT\n"
              "Inside `pqtestbed exec`, times COUNT handshakes with that key exchange, one after\n"
              "another, and prints milliseconds separated by commas.\n",
              stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    loop_init();
    suites_init();
    drivers_init();
    return driven ? serve_line_protocol() : run_classic(argv[1], argv[2]);
}
