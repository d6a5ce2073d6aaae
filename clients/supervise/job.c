#include "job.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIELDS = 10, EXIT_CANNOT_START = 125 };

void fail(const char *tried) {
    (void)fprintf(stderr, "could not %s: %s\n", tried, strerror(errno));
    _exit(EXIT_CANNOT_START);
}

struct job job_read(const char *path) {
    FILE *file = fopen(path, "re");
    char **fields = NULL;
    size_t count = 0;
    for (; file != NULL; count++) {
        size_t capacity = 0;
        char **more = reallocarray(fields, count + 1, sizeof *fields);
        if (more == NULL) {
            fail("allocate");
        }
        fields = more;
        fields[count] = NULL;
        if (getdelim(&fields[count], &capacity, '\0', file) < 0) {
            free(fields[count]);
            fields[count] = NULL;
            (void)fclose(file);
            break;
        }
    }
    if (count < FIELDS) {
        fail("read the job");
    }
    return (struct job){
        .command = fields[0],
        .folder = fields[1],
        .uid = (uid_t)strtoul(fields[2], NULL, 10),
        .gid = (gid_t)strtoul(fields[3], NULL, 10),
        .most_bytes_per_s = strtoll(fields[4], NULL, 10),
        .may_daemonise = fields[5][0] == '1',
        .host_name = fields[6],
        .private_folder = fields[7],
        .closed_folder = fields[8],
        .needed_folder = fields[9],
        .environment = fields + FIELDS,
    };
}

static void map_to_itself(const char *path, unsigned id) {
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || dprintf(fd, "%u %u 1", id, id) < 0 || close(fd) != 0) {
        fail("map the user");
    }
}

static void unshare_mounts(void) {
    if (unshare(CLONE_NEWNS) != 0) {
        // Without root. It inherits the network's refusal of setgroups, which mapping a group takes.
        uid_t uid = geteuid();
        gid_t gid = getegid();
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) {
            fail("make a mount namespace");
        }
        map_to_itself("/proc/self/uid_map", uid);
        map_to_itself("/proc/self/gid_map", gid);
    }
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0) {
        fail("keep its mounts to itself");
    }
}

static void replace_hosts(const struct job *job, const char *address) {
    char *path = NULL;
    int fd = asprintf(&path, "%s/hosts-XXXXXX", job->private_folder) < 0 ? -1 : mkstemp(path);
    if (fd < 0 || dprintf(fd, "%s %s\n127.0.0.1 localhost\n", address, job->host_name) < 0 ||
        fchmod(fd, 0444) != 0 || close(fd) != 0 || mount(path, "/etc/hosts", NULL, MS_BIND, NULL) != 0 ||
        unlink(path) != 0) {
        fail("replace /etc/hosts");
    }
    free(path);
    // These would look a name up on the host's behalf, and in the host's network.
    static const char *const resolvers[] = {"/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon"};
    for (size_t i = 0; i < sizeof resolvers / sizeof *resolvers; i++) {
        if (mount("tmpfs", resolvers[i], "tmpfs", MS_RDONLY, NULL) != 0 && errno != ENOENT) {
            fail("hide a resolver");
        }
    }
}

// Under sudo the cache may lie in root's home. All else in there stays out of sight.
static void open_the_way(const struct job *job) {
    char source[32], *path = strdup(job->needed_folder);
    int needed = open(job->needed_folder, O_PATH | O_CLOEXEC);
    if (path == NULL || needed < 0 || mount("tmpfs", job->closed_folder, "tmpfs", 0, "mode=755") != 0) {
        fail("reach the cache");
    }
    mode_t mask = umask(022);
    for (char *slash = path + strlen(job->closed_folder); (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        (void)mkdir(path, 0755);
        *slash = '/';
    }
    (void)snprintf(source, sizeof source, "/proc/self/fd/%d", needed);
    if (mkdir(path, 0755) != 0 || mount(source, path, NULL, MS_BIND | MS_REC, NULL) != 0) {
        fail("reach the cache");
    }
    umask(mask);
    free(path);
}

void job_isolate(const struct job *job, const char *address) {
    unshare_mounts();
    replace_hosts(job, address);
    if (chdir(job->folder) != 0) {
        fail("enter the experiment's folder");
    }
    if (job->closed_folder[0] != '\0') {
        open_the_way(job);
    }
}

void job_exec(const struct job *job) {
    // With these, root could leave the namespaces or change the link. Nor may sudo bring them back.
    static const int leaving[] = {CAP_SYS_ADMIN, CAP_NET_ADMIN, CAP_SYS_PTRACE, CAP_SYS_MODULE};
    for (size_t i = 0; i < sizeof leaving / sizeof *leaving; i++) {
        if (prctl(PR_CAPBSET_DROP, leaving[i], 0, 0, 0) != 0) {
            fail("give up a capability");
        }
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
        fail("give up privileges");
    }
    if (job->uid != geteuid()) {
        const struct passwd *user = getpwuid(job->uid);
        if ((user != NULL ? initgroups(user->pw_name, job->gid) : setgroups(0, NULL)) != 0 ||
            setgid(job->gid) != 0 || setuid(job->uid) != 0) {
            fail("become the user who called sudo");
        }
    }
    execle("/bin/sh", "sh", "-c", job->command, (char *)NULL, job->environment);
    fail("run sh");
}
