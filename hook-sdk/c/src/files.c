// Files with modes and owners. The host takes absolute paths, and says only the cause of a failure.

#include "../internal.h"

#include <sys/stat.h>
#include <unistd.h>

static const char *absolute(const char *path) {
    char current[4096];
    if (path[0] == '/' || !getcwd(current, sizeof current)) return path;
    return hs_format("%s/%s", current, path);
}

static bool failed_to(const char *what, const char *path, const char *cause) {
    return hs_fail("failed to %s \"%s\": %s", what, absolute(path), cause);
}

bool hs__read_all(FILE *file, hs_bytes *content) {
    FILE *out = hs__collect(content);
    char chunk[16384];
    while (!feof(file) && !ferror(file)) fwrite(chunk, 1, fread(chunk, 1, sizeof chunk, file), out);
    hs__close(out);
    return !ferror(file);
}

bool hs_read_file(const char *path, hs_bytes *content) {
    FILE *file = fopen(path, "rb");
    const bool done = file && hs__read_all(file, content);
    if (!done) failed_to("read", path, strerror(errno));
    if (file) fclose(file);
    return done;
}

bool hs_write_file(const char *path, const void *content, size_t length, unsigned mode,
                   hs_owner owner) {
    return hs__write(absolute(path), content, length, mode & 0777, owner) ||
           failed_to("write", path, hs_error());
}

bool hs_write_text(const char *path, const char *text, unsigned mode) {
    return hs_write_file(path, text, strlen(text), mode, (hs_owner){0});
}

bool hs_set_mode(const char *path, unsigned mode) {
    return hs__set_mode(absolute(path), mode & 0777) ||
           failed_to("set the mode of", path, hs_error());
}

bool hs_set_owner(const char *path, hs_owner owner) {
    return hs__set_owner(absolute(path), owner) || failed_to("set the owner of", path, hs_error());
}

bool hs_symlink(const char *target, const char *path) {
    return hs__symlink(target, absolute(path)) || failed_to("make the link", path, hs_error());
}

// It starts from the deepest, so that a refusal names the directory that was asked for.
bool hs_create_dir(const char *path, unsigned mode) {
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    const char *dir = hs__copy(path, length), *slash = strrchr(dir, '/');
    struct stat found;
    if (stat(dir, &found) == 0) {
        return S_ISDIR(found.st_mode) || failed_to("create", dir, strerror(EEXIST));
    }
    const bool has_parent = errno == ENOENT && slash && slash != dir;
    if (has_parent && !hs_create_dir(hs__copy(dir, (size_t)(slash - dir)), 0755)) return false;
    if (mkdir(dir, 0700) != 0) return failed_to("create", dir, strerror(errno));
    return hs_set_mode(dir, mode);
}

const char *hs_temp_dir(void) {
    const char *dir = getenv("TMPDIR");
    return dir ? dir : "/tmp";
}
