// pqtestbed-supervise JOB ADDRESS: run a user's command, and end all that it starts.
//
// Standard input is a SOCK_SEQPACKET socket. The first message on it starts the command, each later one asks
// for a report, and its end ends the command. A last report is sent when the command has ended.
#include "job.h"
#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { CHANNEL = STDIN_FILENO, NS_PER_S = 1000000000, NICENESS_BEHIND = 5 };

static struct report report = {.status = STILL_RUNNING};
static size_t tail_length;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static int64_t cpu_ns(int who) {
    struct rusage used;
    getrusage(who, &used);
    return (int64_t)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * NS_PER_S +
           (int64_t)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1000;
}

static void send_report(void) {
    report.cpu_ns = cpu_ns(RUSAGE_SELF) + cpu_ns(RUSAGE_CHILDREN);
    (void)send(CHANNEL, &report, offsetof(struct report, tail) + tail_length, MSG_NOSIGNAL);
}

// Keep the end of what is there to be read, and give how much that was.
static size_t take_output(int output) {
    static char chunk[1 << 16];
    ssize_t count = read(output, chunk, sizeof chunk);
    size_t length = count > 0 ? (size_t)count : 0;
    size_t fresh = length < TAIL_BYTES ? length : TAIL_BYTES;
    size_t kept = tail_length < TAIL_BYTES - fresh ? tail_length : TAIL_BYTES - fresh;
    memmove(report.tail, report.tail + tail_length - kept, kept);
    memcpy(report.tail + kept, chunk + length - fresh, fresh);
    tail_length = kept + fresh;
    return length;
}

static bool is_flood(const struct job *job, size_t more_bytes) {
    static int64_t since_ns, bytes;
    if (now_ns() - since_ns > NS_PER_S) {
        since_ns = now_ns();
        bytes = 0;
    }
    bytes += (int64_t)more_bytes;
    return bytes > job->most_bytes_per_s;
}

// Orphans become our children too, so a server that has put itself in the background is still seen.
static void reap(const struct job *job, pid_t command) {
    static bool has_daemonised;
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid == command && status == 0 && job->may_daemonise) {
            has_daemonised = true;
        } else if (pid == command) {
            report.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
            return;
        }
    }
    if (pid < 0 && has_daemonised) {
        report.status = 0;
    }
}

// If the kernel keeps no list of children, those that have left the group end with the network.
static void end_descendants(pid_t command) {
    (void)kill(-command, SIGKILL);
    for (FILE *children; (children = fopen("/proc/thread-self/children", "re")) != NULL;) {
        for (char pid[16]; fscanf(children, "%15s", pid) == 1;) {
            (void)kill((pid_t)strtol(pid, NULL, 10), SIGKILL);
        }
        (void)fclose(children);
        if (wait(NULL) < 0 && errno == ECHILD) {
            return;
        }
    }
}

static pid_t start(const struct job *job, const char *address, int output) {
    pid_t pid = fork();
    if (pid < 0) {
        fail("fork");
    }
    if (pid > 0) {
        return pid;
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    (void)signal(SIGPIPE, SIG_DFL);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0 || setpgid(0, 0) != 0) {
        fail("redirect its output");
    }
    // Still ahead of other work, but behind the link, which must not wait while a program loads.
    int niceness = getpriority(PRIO_PROCESS, 0);
    (void)setpriority(PRIO_PROCESS, 0, niceness < 0 ? niceness + NICENESS_BEHIND : niceness);
    // Or a command that is not root could not open /dev/stderr.
    if (job->uid != geteuid() && fchown(output, job->uid, job->gid) != 0) {
        fail("hand its output over");
    }
    job_isolate(job, address);
    job_exec(job);
}

int main(int argc, char **argv) {
    char message;
    if (argc != 3 || recv(CHANNEL, &message, 1, 0) != 1) {
        (void)fputs("usage: pqtestbed-supervise JOB ADDRESS, with a socket as input\n", stderr);
        return 2;
    }
    static struct job job;
    job = job_read(argv[1]);
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    (void)signal(SIGCHLD, SIG_DFL);
    int output[2], signals = signalfd(-1, &child_ended, SFD_CLOEXEC);
    if (signals < 0 || pipe2(output, O_CLOEXEC) != 0 || fcntl(output[0], F_SETFL, O_NONBLOCK) != 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0) {
        fail("prepare for the command");
    }
    pid_t command = start(&job, argv[2], output[1]);
    struct pollfd waits[] = {{signals, POLLIN, 0}, {output[0], POLLIN, 0}, {CHANNEL, POLLIN, 0}};
    while (report.status == STILL_RUNNING) {
        struct signalfd_siginfo unread;
        if (poll(waits, 3, -1) <= 0) {
            continue;
        }
        report.ended_ns = now_ns();
        if (waits[0].revents != 0 && read(signals, &unread, sizeof unread) > 0) {
            reap(&job, command);
        } else if (waits[1].revents != 0 && is_flood(&job, take_output(output[0]))) {
            report.status = FLOODED;
        } else if (waits[2].revents != 0) {
            if (recv(CHANNEL, &message, 1, 0) != 1) {
                break;
            }
            send_report();
        }
    }
    end_descendants(command);
    take_output(output[0]);
    send_report();
    return 0;
}
