/* `s_timer ALGORITHM COUNT`, as pq-tls-benchmark's client is called, inside `pqtestbed exec`. */
#ifndef S_TIMER_CLASSIC_H
#define S_TIMER_CLASSIC_H

int run_classic(const char *algorithm, const char *count);

#endif
