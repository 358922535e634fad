/* Preloaded into sm4d. Before each call that changes or syncs a path that
 * starts with $FAULTS_PREFIX, it asks the test at the socket $FAULTS_SOCKET
 * what to do. Such calls run one at a time, so the files hold still until the
 * test answers.
 *
 * Question: the call's name, its path and any second path, joined by tabs.
 * Answer: three bytes. Whether to write half first; an errno, or 0 to go ahead;
 * whether to die. With an errno the call is not made. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

/* A name in a folder or, with no name, the descriptor's own file. */
typedef struct {
  int descriptor;
  const char* name;
} place;

typedef struct {
  unsigned char half, error, die;
} answer;

static const place kNowhere = {-1, NULL};
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static place at(int folder, const char* name) { return (place){folder, name}; }
static place file(int descriptor) { return at(descriptor, NULL); }

static void find_path(place where, char path[PATH_MAX]) {
  char link[32] = "/proc/self/cwd";
  ssize_t length = 0;
  if (where.descriptor != AT_FDCWD) {
    snprintf(link, sizeof link, "/proc/self/fd/%d", where.descriptor);
  }
  if (!where.name || where.name[0] != '/') {
    length = readlink(link, path, PATH_MAX - 1);
    if (length < 0) length = 0;
  }
  snprintf(path + length, PATH_MAX - length, "%s%s",
           length && where.name ? "/" : "", where.name ? where.name : "");
}

/* False if the call is none of the test's concern. Otherwise `end` must follow.
 */
static bool ask(const char* call, place first, place second, answer* reply) {
  static int test = -1;
  char path[PATH_MAX], other[PATH_MAX], question[2 * PATH_MAX + 32];
  const char* prefix = getenv("FAULTS_PREFIX");
  find_path(first, path);
  if (strncmp(path, prefix, strlen(prefix)) != 0) return false;
  find_path(second, other);

  pthread_mutex_lock(&turn);
  if (test < 0) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, getenv("FAULTS_SOCKET"),
            sizeof address.sun_path - 1);
    test = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connect(test, (struct sockaddr*)&address, sizeof address)) abort();
  }
  const int length =
      snprintf(question, sizeof question, "%s\t%s\t%s", call, path, other);
  if (TEMP_FAILURE_RETRY(send(test, question, length, 0)) != length ||
      TEMP_FAILURE_RETRY(recv(test, reply, sizeof *reply, 0)) !=
          sizeof *reply) {
    abort();
  }
  return true;
}

static long end(answer reply, long result) {
  const int error = reply.error ? reply.error : errno;
  if (reply.die) raise(SIGKILL);
  pthread_mutex_unlock(&turn);
  errno = error;
  return reply.error ? -1 : result;
}

/* `whole` is the call, and `torn` is the same for half of the bytes. */
#define WATCH_WRITE(call, first, second, whole, torn)  \
  answer reply;                                        \
  if (!ask(call, first, second, &reply)) return whole; \
  if (reply.half) return end(reply, torn);             \
  return end(reply, reply.error ? -1 : whole)
#define WATCH(call, first, second, whole) \
  WATCH_WRITE(call, first, second, whole, -1)

/* Data. */

ssize_t write(int to, const void* data, size_t size) {
  WATCH_WRITE("write", file(to), kNowhere, REAL(write)(to, data, size),
              REAL(write)(to, data, (size + 1) / 2));
}

ssize_t writev(int to, const struct iovec* parts, int count) {
  WATCH_WRITE("write", file(to), kNowhere, REAL(writev)(to, parts, count),
              REAL(write)(to, parts->iov_base, (parts->iov_len + 1) / 2));
}

ssize_t pwrite(int to, const void* data, size_t size, off_t offset) {
  WATCH_WRITE("write", file(to), kNowhere, REAL(pwrite)(to, data, size, offset),
              REAL(pwrite)(to, data, (size + 1) / 2, offset));
}

ssize_t pwrite64(int to, const void* data, size_t size, off64_t offset) {
  return pwrite(to, data, size, offset);
}

ssize_t copy_file_range(int from, off64_t* from_offset, int to,
                        off64_t* to_offset, size_t size, unsigned flags) {
  __typeof__(&copy_file_range) copy = REAL(copy_file_range);
  WATCH_WRITE("write", file(to), kNowhere,
              copy(from, from_offset, to, to_offset, size, flags),
              copy(from, from_offset, to, to_offset, (size + 1) / 2, flags));
}

int ftruncate(int to, off_t size) {
  WATCH("truncate", file(to), kNowhere, REAL(ftruncate)(to, size));
}

int ftruncate64(int to, off64_t size) { return ftruncate(to, size); }

/* Syncs. */

int fsync(int of) { WATCH("fsync", file(of), kNowhere, REAL(fsync)(of)); }

int fdatasync(int of) {
  WATCH("fdatasync", file(of), kNowhere, REAL(fdatasync)(of));
}

int syncfs(int of) { WATCH("syncfs", file(of), kNowhere, REAL(syncfs)(of)); }

/* Folder entries. */

static int open_file(int folder, const char* name, int flags, va_list more) {
  const bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
  if (!creates) return REAL(openat)(folder, name, flags);
  const mode_t mode = va_arg(more, mode_t);
  WATCH("create", at(folder, name), kNowhere,
        REAL(openat)(folder, name, flags, mode));
}

#define OPEN_IN(folder)                                    \
  va_list more;                                            \
  va_start(more, flags);                                   \
  const int opened = open_file(folder, name, flags, more); \
  va_end(more);                                            \
  return opened

int open(const char* name, int flags, ...) { OPEN_IN(AT_FDCWD); }
int open64(const char* name, int flags, ...) { OPEN_IN(AT_FDCWD); }
int openat(int folder, const char* name, int flags, ...) { OPEN_IN(folder); }

int mkdirat(int folder, const char* name, mode_t mode) {
  WATCH("mkdir", at(folder, name), kNowhere, REAL(mkdirat)(folder, name, mode));
}

int renameat2(int from, const char* old, int to, const char* name,
              unsigned flags) {
  WATCH("rename", at(from, old), at(to, name),
        REAL(renameat2)(from, old, to, name, flags));
}

int renameat(int from, const char* old, int to, const char* name) {
  return renameat2(from, old, to, name, 0);
}

int linkat(int from, const char* old, int to, const char* name, int flags) {
  WATCH("link", at(to, name), at(from, old),
        REAL(linkat)(from, old, to, name, flags));
}

int unlinkat(int folder, const char* name, int flags) {
  WATCH("unlink", at(folder, name), kNowhere,
        REAL(unlinkat)(folder, name, flags));
}

int unlink(const char* path) { return unlinkat(AT_FDCWD, path, 0); }

/* Attributes. */

int fchmod(int of, mode_t mode) {
  WATCH("chmod", file(of), kNowhere, REAL(fchmod)(of, mode));
}

int fchown(int of, uid_t user, gid_t group) {
  WATCH("chown", file(of), kNowhere, REAL(fchown)(of, user, group));
}

int futimens(int of, const struct timespec times[2]) {
  WATCH("utimens", file(of), kNowhere, REAL(futimens)(of, times));
}

int fsetxattr(int of, const char* name, const void* value, size_t size,
              int flags) {
  WATCH("setxattr", file(of), kNowhere,
        REAL(fsetxattr)(of, name, value, size, flags));
}

int fremovexattr(int of, const char* name) {
  WATCH("removexattr", file(of), kNowhere, REAL(fremovexattr)(of, name));
}
