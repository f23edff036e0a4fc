// The interfaces `host`, `files` and `services`.

#include "abi.h"

// As a parameter, an option has a flag before its value.
#define OWNER bool, STRING, bool, STRING
#define AS_OPTION(text) (text) != NULL, AS_STRING(text)
#define AS_OWNER(owner) AS_OPTION((owner).user), AS_OPTION((owner).group)

IMPORT("host", "document") void hs__import_document(span *);
IMPORT("host", "host-name") void hs__import_host_name(verdict *);
IMPORT("files", "write") void hs__import_write(STRING, STRING, uint32_t, OWNER, verdict *);
IMPORT("files", "set-owner") void hs__import_set_owner(STRING, OWNER, verdict *);
IMPORT("files", "symlink") void hs__import_symlink(STRING, STRING, verdict *);
IMPORT("services", "control") void hs__import_control(uint32_t, STRING, verdict *);
IMPORT("services", "daemon-reload") void hs__import_daemon_reload(verdict *);
IMPORT("services", "is-active") void hs__import_is_active(STRING, verdict *);
IMPORT("services", "is-enabled") void hs__import_is_enabled(STRING, verdict *);

const hs_value *hs_document(const hs_deployment *deployment) {
    (void)deployment;
    span json;
    hs__import_document(&json);
    return hs_parse_json(json.start, json.length);
}

bool hs_host_name(const char **name) {
    verdict result;
    hs__import_host_name(&result);
    if (!succeeded(result)) return hs_fail("failed to get the host name: %s", hs_error());
    *name = text_of(result.text);
    return true;
}

static bool is_owner(hs_owner owner) { return hs__is_text(owner.user) && hs__is_text(owner.group); }

bool hs__write(const char *path, const void *content, size_t length, unsigned mode,
               hs_owner owner) {
    if (!hs__is_text(path) || !is_owner(owner)) return false;
    verdict result;
    hs__import_write(AS_STRING(path), content, length, mode, AS_OWNER(owner), &result);
    return succeeded(result);
}

bool hs__set_mode(const char *path, unsigned mode) {
    if (!hs__is_text(path)) return false;
    verdict result;
    hs__import_set_mode(AS_STRING(path), mode, &result);
    return succeeded(result);
}

bool hs__set_owner(const char *path, hs_owner owner) {
    if (!hs__is_text(path) || !is_owner(owner)) return false;
    verdict result;
    hs__import_set_owner(AS_STRING(path), AS_OWNER(owner), &result);
    return succeeded(result);
}

bool hs__symlink(const char *target, const char *path) {
    if (!hs__is_text(target) || !hs__is_text(path)) return false;
    verdict result;
    hs__import_symlink(AS_STRING(target), AS_STRING(path), &result);
    return succeeded(result);
}

bool hs_control_unit(hs_unit_action action, const char *unit) {
    if (!hs__is_text(unit)) return false;
    verdict result;
    hs__import_control(action, AS_STRING(unit), &result);
    return succeeded(result);
}

bool hs_daemon_reload(void) {
    verdict result;
    hs__import_daemon_reload(&result);
    return succeeded(result);
}

static bool ask(void (*question)(STRING, verdict *), const char *unit, bool *answer) {
    if (!hs__is_text(unit)) return false;
    verdict result;
    question(AS_STRING(unit), &result);
    if (!succeeded(result)) return false;
    *answer = result.flag;
    return true;
}

bool hs_unit_is_active(const char *unit, bool *active) {
    return ask(hs__import_is_active, unit, active);
}

bool hs_unit_is_enabled(const char *unit, bool *enabled) {
    return ask(hs__import_is_enabled, unit, enabled);
}
