#include "script.h"

#include "core/loop.h"
#include "tcp/tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

struct step {
    char action; /* '\0' ends the script */
    int64_t amount;
};

struct script {
    uint32_t number;
    struct step steps[];
};

static struct script **scripts;
static uint32_t script_count;
static char payload[1 << 20];

struct script *script_add(uint32_t number, const char *steps) {
    if (number != script_count) {
        die_of_input("a script's number is out of turn", steps);
    }
    size_t count = 1;
    for (const char *c = steps; *c != '\0'; c++) {
        count += *c == ' ';
    }
    struct script *script = allocate(sizeof *script + (count + 1) * sizeof(struct step));
    script->number = number;
    const char *word = steps;
    for (size_t i = 0; i < count; i++) {
        if (*word == '\0' || strchr("wrchfx", *word) == NULL) {
            die_of_input("not a step of a script", word);
        }
        script->steps[i] = (struct step){*word, strtoll(word + 1, NULL, 10)};
        word += strcspn(word, " ") + 1;
    }
    scripts = resize(scripts, script_count + 1, sizeof(struct script *));
    scripts[script_count++] = script;
    return script;
}

const struct script *script_numbered(uint32_t number) {
    return number < script_count ? scripts[number] : NULL;
}

void player_start(struct player *player, const struct script *script) {
    *player = (struct player){.step = script->steps, .script = script->number};
}

static enum outcome transfer(struct player *player, int fd, struct sample *sample) {
    bool writing = player->step->action == 'w';
    while (player->step_bytes_done < player->step->amount) {
        size_t wanted = (size_t)(player->step->amount - player->step_bytes_done);
        wanted = wanted < sizeof payload ? wanted : sizeof payload;
        memcpy(payload, &player->script, sizeof player->script);
        ssize_t count = writing ? send(fd, payload, wanted, 0) : recv(fd, payload, wanted, MSG_TRUNC);
        if (count < 0 && errno == EAGAIN) {
            return PENDING;
        }
        if (count <= 0) {
            return sample_fail_errno(sample, sample->handshake_ns == 0 ? TLS_ERROR : TRUNCATED,
                                     count < 0 ? errno : 0);
        }
        player->step_bytes_done += count;
        *(writing ? &player->bytes_sent : &player->bytes_received) += (uint64_t)count;
    }
    player->step_bytes_done = 0;
    return OK;
}

enum outcome player_advance(struct player *player, int fd, struct sample *sample) {
    /* A timer fires a little late. The next computation starts that much earlier, so it doesn't add up. */
    int64_t late_ns = player->busy_until_ns != 0 ? now_ns() - player->busy_until_ns : 0;
    if (late_ns < 0) {
        return PENDING;
    }
    player->busy_until_ns = 0;
    for (;; player->step++) {
        switch (player->step->action) {
        case 'c':
            late_ns -= player->step->amount;
            if (late_ns < 0) {
                player->busy_until_ns = now_ns() - late_ns;
                player->step++;
                return PENDING;
            }
            break;
        case 'r':
        case 'w': {
            enum outcome outcome = transfer(player, fd, sample);
            if (outcome != OK) {
                return outcome;
            }
            break;
        }
        case 'h':
            tcp_end_handshake(sample, fd, player->bytes_sent, player->bytes_received);
            if (player->handshake_only) {
                return OK;
            }
            break;
        case 'f':
            sample->first_byte_ns = now_ns();
            break;
        case 'x':
            shutdown(fd, SHUT_WR);
            break;
        default:
            return OK;
        }
    }
}
