/* Preloaded into the command, to make one of its calls that change the disk go wrong.
 *   MISHAP_AT      which call, from 1. It makes the file MISHAP_MARK, to show that there was one.
 *   MISHAP_SIGNAL  this signal arrives then. With 0, the disk is full from then on.
 *   MISHAP_PLAIN   if set, the file system has no nameless files, as NFS has none. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static long calls;

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

/* A library's thread, such as MPI has, which takes any signal that the main thread holds. */
__attribute__((constructor)) static void begin(void)
{
    pthread_t thread;
    unsetenv("LD_PRELOAD");
    pthread_create(&thread, NULL, idle, NULL);
}

static bool is_full(void)
{
    long at = setting("MISHAP_AT"), number = setting("MISHAP_SIGNAL");
    if (++calls == at) {
        syscall(SYS_mknodat, AT_FDCWD, getenv("MISHAP_MARK"), S_IFREG | 0600, 0);
        kill(getpid(), (int)number);
        usleep(number ? 10000 : 0); /* time for the other thread to take it */
    }
    if (calls < at || number)
        return false;
    errno = ENOSPC;
    return true;
}

/* Only the first to each file counts. */
ssize_t write(int file, const void *bytes, size_t size)
{
    struct stat status;
    bool counts = file > STDERR_FILENO && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
                  lseek(file, 0, SEEK_CUR) == 0;
    return counts && is_full() ? -1 : syscall(SYS_write, file, bytes, size);
}

ssize_t sendfile(int to, int from, off_t *offset, size_t size)
{
    return is_full() ? -1 : syscall(SYS_sendfile, to, from, offset, size);
}

int open(const char *path, int flags, ...)
{
    bool nameless = (flags & O_TMPFILE) == O_TMPFILE;
    va_list arguments;
    va_start(arguments, flags);
    int mode = nameless || flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    if (nameless && getenv("MISHAP_PLAIN")) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return mode && is_full() ? -1 : (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    return is_full() ? -1 : (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int mkdir(const char *path, mode_t mode)
{
    return is_full() ? -1 : (int)syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

/* Replacing a name needs no room. */
int rename(const char *from, const char *to)
{
    bool is_new = access(to, F_OK) != 0;
    return is_full() && is_new ? -1 : (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
