// The host's functions outside the sandbox, so that hooks can be unit-tested natively.

#include "../internal.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

static bool checked(bool done) { return done || hs_fail("%s", strerror(errno)); }

hs_deployment hs_test_deployment(void) {
    return (hs_deployment){
        .id = "test-id",
        .key = "test-key",
        .name = "test",
        .group = "test",
        .action = "CREATE",
        .config_dir = ".",
        .config = hs_null(),
        .options = hs_object(),
        .inputs = hs_object(),
    };
}

static hs_value *named(const char *name, const char *key, const hs_value *value) {
    hs_value *entry = hs_object();
    hs_set(entry, "name", hs_text(name));
    hs_set(entry, key, value);
    return entry;
}

const hs_value *hs_document(const hs_deployment *deployment) {
    hs_value *inputs = hs_list(), *outputs = hs_list();
    const hs_value *given = deployment->inputs;
    for (size_t index = 0; index < given->count; index++) {
        hs_add(inputs, named(given->names[index], "value", given->items[index]));
    }
    for (size_t index = 0; index < deployment->output_count; index++) {
        const hs_declared_output output = deployment->outputs[index];
        hs_add(outputs, named(output.name, "error_output", hs_boolean(output.error_output)));
    }
    hs_value *document = named(deployment->name, "id", hs_text(deployment->id));
    hs_set(document, "group", hs_text(deployment->group));
    hs_set(document, "config", deployment->config);
    hs_set(document, "options", deployment->options);
    hs_set(document, "inputs", inputs);
    hs_set(document, "outputs", outputs);
    return document;
}

bool hs_host_name(const char **name) {
    struct utsname system;
    if (!checked(uname(&system) == 0)) return false;
    *name = hs_format("%s", system.nodename);
    return true;
}

bool hs__write(const char *path, const void *content, size_t length, unsigned mode,
               hs_owner owner) {
    (void)owner;
    char *draft = hs_format("%s.XXXXXX", path);
    const int file = mkstemp(draft);
    if (!checked(file >= 0)) return false;
    const bool done = checked(write(file, content, length) == (ssize_t)length &&
                              fchmod(file, mode) == 0 && rename(draft, path) == 0);
    close(file);
    if (!done) unlink(draft);
    return done;
}

bool hs__set_mode(const char *path, unsigned mode) { return checked(chmod(path, mode) == 0); }

bool hs__set_owner(const char *path, hs_owner owner) {
    (void)owner;
    return checked(access(path, F_OK) == 0);
}

bool hs__symlink(const char *target, const char *path) {
    struct stat found;
    if (lstat(path, &found) == 0 && S_ISLNK(found.st_mode)) unlink(path);
    return checked(symlink(target, path) == 0);
}

bool hs_send(hs_request request, hs_response *response) {
    (void)request;
    (void)response;
    return hs_fail("requests can be sent only under heatshield; use `heatshield hook run`");
}

// A unit test must not restart the services of the machine that it runs on.
bool hs_daemon_reload(void) {
    return hs_fail("units can be reached only under heatshield; use `heatshield hook run`");
}

bool hs_control_unit(hs_unit_action action, const char *unit) {
    (void)action;
    (void)unit;
    return hs_daemon_reload();
}

bool hs_unit_is_active(const char *unit, bool *active) {
    (void)unit;
    *active = false;
    return hs_daemon_reload();
}

bool hs_unit_is_enabled(const char *unit, bool *enabled) {
    return hs_unit_is_active(unit, enabled);
}
