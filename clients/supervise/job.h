// What pqtestbed-supervise is to run. testbed/pqtestbed/user_command.py writes it.
#ifndef SUPERVISE_JOB_H
#define SUPERVISE_JOB_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Its file holds these in this order, and then the environment, each as text that ends in a NUL.
struct job {
    const char *command, *folder;
    uid_t uid;
    gid_t gid;
    int64_t most_bytes_per_s;
    bool may_daemonise;
    const char *host_name;
    const char *private_folder;
    // If not empty: a folder that the user can't enter, and the one below it that they need.
    const char *closed_folder, *needed_folder;
    char **environment;
};

struct job job_read(const char *path);
// Give this process mounts of its own, in which the job's host name stands for `address`.
void job_isolate(const struct job *, const char *address);
// Become the command, as the job's user.
_Noreturn void job_exec(const struct job *);
// Print what was tried with errno's text, and exit.
_Noreturn void fail(const char *tried);

#endif
