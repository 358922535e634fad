/* Preloaded to imitate a machine. Each variable that is set adds an oddity:
 * - HOST_CLOCK names a file whose size, less 2^31, is added to the wall clock,
 *   in seconds.
 * - HOST_NO_LINKS makes hard links fail.
 * - HOST_NO_RENAME_FLAGS makes a rename with flags fail.
 * - HOST_SHARED_FILES makes every file system look like NFS. */

#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int clock_gettime(clockid_t clock, struct timespec* now) {
  if (syscall(SYS_clock_gettime, clock, now) != 0) return -1;
  const char* path = getenv("HOST_CLOCK");
  struct stat file;
  if (clock == CLOCK_REALTIME && path != NULL && stat(path, &file) == 0) {
    now->tv_sec += file.st_size - (1L << 31);
  }
  return 0;
}

time_t time(time_t* out) {
  struct timespec now = {0};
  clock_gettime(CLOCK_REALTIME, &now);
  if (out != NULL) *out = now.tv_sec;
  return now.tv_sec;
}

int linkat(int from_folder, const char* from, int to_folder, const char* to,
           int flags) {
  if (getenv("HOST_NO_LINKS") == NULL) {
    return (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
  }
  errno = EPERM;
  return -1;
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to,
              unsigned flags) {
  if (flags == 0 || getenv("HOST_NO_RENAME_FLAGS") == NULL) {
    return (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, flags);
  }
  errno = EINVAL;
  return -1;
}

int fstatfs(int descriptor, struct statfs* system) {
  if (syscall(SYS_fstatfs, descriptor, system) != 0) return -1;
  if (getenv("HOST_SHARED_FILES") != NULL) system->f_type = NFS_SUPER_MAGIC;
  return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
