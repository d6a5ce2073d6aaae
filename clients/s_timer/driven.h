/* s_timer as the sweep drives it: commands on standard input, rows on standard output.
 *
 * Fields are separated by tabs, and times are nanoseconds of the monotonic clock. Commands:
 *
 *   suite    the fields of suite_options, in order; suites are numbered from 0
 *   script   steps (script.h)
 *   listen   address, port: play scripts as the server
 *   attempt  id, start, kind, suite or script number, address, port, page bytes or -1, timeout,
 *            whether to report the close
 *   sync     answered with "sync" once all before it has been read
 *
 * Every attempt gives one "row". At the end of input it exits at once, with "end" and the number of
 * rows, so it cannot outlive its driver.
 */
#ifndef S_TIMER_DRIVEN_H
#define S_TIMER_DRIVEN_H

int run_driven(void);

#endif
