// fuzz SEED ROUNDS, in an empty folder. It feeds the watcher's parsers random input, and holds their results against
// a plain recursive matcher and against the kernel. It prints how many cases of each kind came out positive.
#include "watcher.h"
#include <unistd.h>

// The answers that main.c would give the kernel.
static unsigned allowed;
static long note_response(long number, ...);
#define syscall note_response
#define main watcher_main
#include "main.c"
#undef main
#undef syscall
#include <ctype.h>
#include <stdarg.h>

static long note_response(long number, ...) {
  va_list rest;
  va_start(rest, number);
  (void)va_arg(rest, int);
  (void)va_arg(rest, unsigned long);
  allowed += !va_arg(rest, struct seccomp_notif_resp *)->error;
  va_end(rest);
  return 0;
}

#define CHECK(truth, ...) ((truth) ? (void)0 : (fprintf(stderr, __VA_ARGS__), exit(1)))
#define TEXT(start, most, ...) text_of(start, most, (const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})))

// In a block of just its size, so that a read past its end is caught.
static char *text_of(const char *start, int most, const char *pieces[], size_t count) {
  char text[1024];
  strcpy(text, start);
  for (int left = rand() % (most + 1); left; left--) strcat(text, pieces[(size_t)rand() % count]);
  return strdup(text);
}

static bool name_fits(const char *pattern, const char *name) {
  bool has_more = *name && *name != '/';
  if (!*pattern || *pattern == '/') return !has_more;
  if (*pattern == '*') return name_fits(pattern + 1, name) || (has_more && name_fits(pattern, name + 1));
  unsigned char byte = (unsigned char)*pattern;
  if (byte == '%') sscanf(pattern + 1, "%2hhX", &byte);
  return has_more && (*pattern == '?' || tolower(byte) == tolower((unsigned char)*name)) &&
         name_fits(pattern + (*pattern == '%' ? 3 : 1), name + 1);
}

static bool path_fits(const char *pattern, const char *path) {
  if (!*pattern) return !*path;
  const char *rest = strchrnul(pattern + 1, '/'), *below = *path ? strchrnul(path + 1, '/') : NULL;
  if (rest - pattern == 3 && !strncmp(pattern, "/**", 3))
    return path_fits(rest, path) || (below && path_fits(pattern, below));
  return below && name_fits(pattern + 1, path + 1) && path_fits(rest, below);
}

static bool try_pattern(void) {
  char *row = TEXT("g /", 6, "a", "B", "/", "*", "?", "**", "/**", "**/", "%2A", "%FF", "%41");
  char *path = TEXT("/", 6, "a", "A", "b", "/", "/a", "*", "\xff");
  bool expected = path_fits(row + 2, path);
  CHECK(parse_table(row) && !!find_path("g", path, false) == expected, "%s against %s\n", row, path);
  return free(row), free(path), expected;
}

static bool try_table(void) {
  char *table = TEXT("", 8, "g /", "x ", "\nx a", "\ns /", "\n", " ", "%", "%4", "%00", "%2F", "*", "/**", "?", "a", "\x80");
  char *path = TEXT("/", 4, "a", "/", "\x80", "%"), *arguments[] = {path, "", NULL};
  bool is_sound = parse_table(table);
  if (is_sound) find_path("gs", path, rand() % 2), find_program(path + 1, arguments, true);
  return free(table), free(path), is_sound;
}

static bool try_path(const char *here) {
  char *written = TEXT(rand() % 4 ? "./" : "/", 6, "a/", "b/", "../", "./", "/", "up/", "top/", "loop", "file", "up", "to-file");
  unsigned how = (unsigned)(rand() % 2) * FOLLOW_LAST | (*written == '/' || rand() % 2 ? IN_ROOT : 0);
  uint64_t open_how[] = {O_PATH | (how & FOLLOW_LAST ? 0 : O_NOFOLLOW), 0, how & IN_ROOT};
  int opened = (int)syscall(SYS_openat2, AT_FDCWD, written, open_how, sizeof open_how);
  char found[PATH_MAX], expected[PATH_MAX];
  enum presence presence = resolve(getpid(), strcpy(found, here), written, how);
  if (opened >= 0) {
    CHECK(folder_of(getpid(), opened, expected) && presence == PRESENT && !strcmp(found, expected),
          "%s (%u) is %s, not %s\n", written, how, expected, found);
    close(opened);
  }
  return free(written), opened >= 0;
}

// Around the length at which a path stops fitting.
static bool try_long_path(void) {
  char folder[PATH_MAX], written[PATH_MAX] = {0};
  size_t length = PATH_MAX - 2 - (size_t)(rand() % 40), added = 1 + (size_t)(rand() % 40);
  for (size_t at = 0; at < length; at++) folder[at] = at % 200 ? 'n' : '/';
  folder[length] = '\0';
  bool is_too_long = resolve(getpid(), folder, memset(written, 'm', added), FOLLOW_LAST) == TOO_LONG;
  CHECK(is_too_long == (length + 1 + added >= PATH_MAX), "%zu and %zu bytes\n", length, added);
  return is_too_long;
}

static bool try_answers(int ends[2]) {
  char *text = TEXT("\n", 6, "\n1f yes\n", "\n2 no\n", "\nffffffffffffffffff", " yesterday", "\n yes", "z", "\xff", "\n");
  unsigned expected = allowed = 0;
  for (const char *at = text; (at = strstr(at, "1f yes\n")); at++) expected++;
  CHECK(write(ends[1], text, strlen(text)) > 0, "cannot write\n");
  take_answers(ends[0], -1);
  CHECK(allowed == expected, "%u calls went on for %s\n", allowed, text);
  return free(text), expected;
}

int main(int count, char **arguments) {
  char here[PATH_MAX];
  int ends[2];
  CHECK(count == 3 && getcwd(here, sizeof here) && !pipe(ends), "usage: fuzz SEED ROUNDS\n");
  CHECK(!system("mkdir -p a/b b/a && for it in . a b a/b; do (cd $it; : >file; ln -s .. up; ln -s / top; "
                "ln -s loop loop; ln -s up/a/file to-file); done"), "cannot make the tree\n");
  srand((unsigned)atoi(arguments[1]));
  unsigned patterns = 0, tables = 0, paths = 0, long_paths = 0, answers = 0;
  for (int round = atoi(arguments[2]); round; round--) {
    for (int again = 0; again < 10; again++) patterns += try_pattern(), tables += try_table();
    paths += try_path(here), long_paths += round % 20 ? 0 : try_long_path(), answers += try_answers(ends);
  }
  printf("%u %u %u %u %u\n", patterns, tables, paths, long_paths, answers);
}
