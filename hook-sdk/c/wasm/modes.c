// The C library's functions that take a mode, which WASI lacks. The linker sends their callers
// here, and gives the originals the prefix `__real_`.

#include "abi.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

// The host takes UMASK from the mode of every new file.
enum { UMASK = 022, PLAIN_FILE = 0644, PLAIN_DIR = 0755, PATH_LIMIT = 4096, LINK_LIMIT = 40 };

IMPORT("files", "create") void hs__import_create(STRING, uint32_t, verdict *);

int __real_open(const char *path, int flags, ...);
int __real_openat(int dir, const char *path, int flags, ...);
int __real_mkdir(const char *path, mode_t mode);
int __real_mkdirat(int dir, const char *path, mode_t mode);

// The path of each descriptor, since the host changes files only by their paths.
static char **opened;
static int opened_count;

static int fail(int cause) {
    errno = cause;
    return -1;
}

// For such a path the originals of openat and mkdirat call open and mkdir, which lead back here.
static bool needs_no_dir(int dir, const char *path) { return dir == AT_FDCWD || *path == '/'; }

static int open_plainly(int dir, const char *path, int flags) {
    return needs_no_dir(dir, path) ? __real_open(path, flags) : __real_openat(dir, path, flags);
}

static int mkdir_plainly(int dir, const char *path) {
    return needs_no_dir(dir, path) ? __real_mkdir(path, 0) : __real_mkdirat(dir, path, 0);
}

static void note_opened(int fd, const char *path) {
    if (fd >= opened_count) opened = hs__resize(opened, (size_t)fd + 1, sizeof *opened);
    while (opened_count <= fd) opened[opened_count++] = NULL;
    free(opened[fd]);
    opened[fd] = path ? hs__copy(path, strlen(path)) : NULL;
}

static const char *path_of(int fd) {
    struct stat held, named;
    const bool is_known = fd >= 0 && fd < opened_count && opened[fd] && fstat(fd, &held) == 0 &&
                          stat(opened[fd], &named) == 0 && held.st_ino == named.st_ino;
    return is_known ? opened[fd] : NULL;
}

// It keeps each `..`, since where that leads depends on the links before it.
static int locate(int dir, const char *path, char full[PATH_LIMIT]) {
    if (!*path) return fail(ENOENT);
    char current[PATH_LIMIT];
    const char *base = "";
    if (*path != '/') base = dir == AT_FDCWD ? getcwd(current, sizeof current) : path_of(dir);
    if (!base) return fail(ENOTSUP);
    if (snprintf(full, PATH_LIMIT, "%s%s%s", base, *base ? "/" : "", path) >= PATH_LIMIT) {
        return fail(ENAMETOOLONG);
    }
    return 0;
}

static int ask(void (*host)(STRING, uint32_t, verdict *), const char *path, mode_t mode) {
    // The host's words for an error end in Linux's number, which is not WASI's.
    static const struct {
        const char *ending;
        int cause;
    } causes[] = {
        {"(os error 2)", ENOENT},   {"(os error 13)", EACCES}, {"(os error 17)", EEXIST},
        {"(os error 20)", ENOTDIR}, {"(os error 28)", ENOSPC}, {"(os error 40)", ELOOP},
    };
    if (!hs__is_text(path)) return fail(EILSEQ);
    verdict result;
    host(AS_STRING(path), mode, &result);
    if (!result.failed) return 0;
    const hs_bytes words = hs__bytes_of(result.text);
    int cause = EPERM;
    for (size_t index = 0; index < sizeof causes / sizeof *causes; index++) {
        if (strstr(words.data, causes[index].ending)) cause = causes[index].cause;
    }
    free(words.data);
    return fail(cause);
}

// The host creates the file, so that it is never open to more users than `mode` says.
static int open_with_mode(int dir, const char *path, int flags, mode_t mode) {
    char full[PATH_LIMIT];
    const bool is_located = locate(dir, path, full) == 0;
    bool is_new = false;
    mode &= 07777 & ~(mode_t)UMASK;
    if (flags & O_CREAT && mode != PLAIN_FILE) {
        if (!is_located) return -1;
        if (mode > 0777) return fail(EPERM);
        // Its owner must be able to open it below.
        is_new = ask(hs__import_create, full, mode | 0600) == 0;
        if (!is_new && (errno != EEXIST || flags & O_EXCL)) return -1;
        flags &= ~(O_CREAT | O_EXCL);
    }
    const int fd = open_plainly(dir, path, flags);
    if (fd < 0) return -1;
    if (is_new && mode != (mode | 0600) && ask(hs__import_set_mode, full, mode) != 0) {
        const int cause = errno;
        close(fd);
        return fail(cause);
    }
    note_opened(fd, is_located ? full : NULL);
    return fd;
}

int __wrap_openat(int dir, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_with_mode(dir, path, flags, mode);
}

int __wrap_open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_with_mode(AT_FDCWD, path, flags, mode);
}

int __wrap_creat(const char *path, mode_t mode) {
    return open_with_mode(AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode);
}

int __wrap_mkdirat(int dir, const char *path, mode_t mode) {
    mode &= 07777 & ~(mode_t)UMASK;
    if (mode == PLAIN_DIR) return mkdir_plainly(dir, path);
    if (mode > 0777) return fail(EPERM);
    char full[PATH_LIMIT];
    if (locate(dir, path, full) != 0 || mkdir_plainly(dir, path) != 0) return -1;
    if (ask(hs__import_set_mode, full, mode) == 0) return 0;
    const int cause = errno;
    rmdir(full);
    return fail(cause);
}

int __wrap_mkdir(const char *path, mode_t mode) { return __wrap_mkdirat(AT_FDCWD, path, mode); }

// The host changes nothing through a link, so this follows it.
int __wrap_chmod(const char *path, mode_t mode) {
    if (mode & 07000) return fail(EPERM);
    char full[PATH_LIMIT];
    if (locate(AT_FDCWD, path, full) != 0) return -1;
    for (int links = 0; ask(hs__import_set_mode, full, mode & 0777) != 0; links++) {
        char target[PATH_LIMIT] = {0};
        if (errno != ELOOP || links == LINK_LIMIT) return -1;
        if (readlink(full, target, sizeof target - 1) < 0) return -1;
        char *name = *target == '/' ? full : strrchr(full, '/') + 1;
        const int room = (int)(full + PATH_LIMIT - name);
        if (snprintf(name, (size_t)room, "%s", target) >= room) return fail(ENAMETOOLONG);
    }
    return 0;
}

int __wrap_fchmod(int fd, mode_t mode) {
    const char *path = path_of(fd);
    return path ? __wrap_chmod(path, mode) : fail(ENOTSUP);
}
