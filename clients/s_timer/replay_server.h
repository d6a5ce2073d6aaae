/* Plays the server's scripts. Several processes may listen on one port. */
#ifndef S_TIMER_REPLAY_SERVER_H
#define S_TIMER_REPLAY_SERVER_H

#include <sys/socket.h>

void replay_server_listen(const struct sockaddr_storage *);

#endif
