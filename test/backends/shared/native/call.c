// call NAME [ARGUMENT...] makes one raw system call, and prints its error's name or `ok`. An argument is a number,
// @PATH for a descriptor of that path, =FLAGS,RESOLVE for openat2's structure, or else text.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name) {#name, SYS_##name}
static const struct {
  const char *name;
  long number;
} CALLS[] = {
    CALL(openat),   CALL(openat2),   CALL(mkdirat),     CALL(mknodat),      CALL(symlinkat), CALL(linkat),
    CALL(unlinkat), CALL(renameat),  CALL(renameat2),   CALL(truncate),     CALL(fchmodat),  CALL(fchownat),
    CALL(setxattr), CALL(lsetxattr), CALL(removexattr), CALL(lremovexattr), CALL(utimensat), CALL(execveat),
    CALL(io_uring_setup), {"fchmodat2", 452}, {"setxattrat", 463}, {"removexattrat", 466},
#ifdef __x86_64__
    CALL(open),   CALL(creat), CALL(mkdir), CALL(mknod),  CALL(symlink), CALL(link),   CALL(unlink),    CALL(rmdir),
    CALL(rename), CALL(chmod), CALL(chown), CALL(lchown), CALL(utime),   CALL(utimes), CALL(futimesat),
#endif
};

static long value_of(char *text) {
  static long how[3];
  char *end;
  if (*text == '@') return open(text + 1, O_PATH);
  if (*text == '=') return sscanf(text, "=%ld,%ld", &how[0], &how[2]), (long)how;
  long number = strtol(text, &end, 0);
  return *end || !*text ? (long)text : number;
}

int main(int count, char **arguments) {
  long values[6] = {0};
  for (int at = 2; at < count; at++) values[at - 2] = value_of(arguments[at]);
  for (size_t at = 0; at < sizeof CALLS / sizeof *CALLS; at++) {
    if (strcmp(CALLS[at].name, arguments[1])) continue;
    long result = syscall(CALLS[at].number, values[0], values[1], values[2], values[3], values[4], values[5]);
    return puts(result < 0 ? strerrorname_np(errno) : "ok") < 0;
  }
  return 2;
}
