/* Plays the server's scripts. Several processes may listen on one port. */
#ifndef S_TIMER_REPLAY_SERVER_H
#define S_TIMER_REPLAY_SERVER_H

void replay_server_listen(int port);

#endif
