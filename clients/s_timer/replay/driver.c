#include "driver.h"

#include "script.h"
#include "tcp/tcp.h"

struct state {
    struct tcp tcp;
    struct player player;
};

static void *define_script(const struct fields *fields, struct refusal *refusal) {
    (void)refusal;
    return script_add((uint32_t)field_number(fields, "script"), field_text(fields, "steps"));
}

static void open_player(struct connection *connection) {
    struct state *state = tcp_open(connection, sizeof *state);
    player_start(&state->player, connection->settings);
}

static enum outcome play(struct connection *connection) {
    struct state *state = connection->state;
    enum outcome outcome = tcp_connect(connection);
    if (outcome == OK && connection->goal != TO_CONNECT) {
        state->player.handshake_only = connection->goal == TO_SHAKE_HANDS;
        outcome = player_advance(&state->player, connection->fd, &connection->sample);
        connection->wake_ns = state->player.busy_until_ns;
    }
    return tcp_count_packets(connection, outcome);
}

const struct driver replay_driver = {
    .name = "replay",
    .define = define_script,
    .open = open_player,
    .advance = play,
    .segments_sent = tcp_segments_sent,
    .finish = tcp_finish,
    .is_closed = tcp_is_closed,
};
