// Write heatshield hooks in C. A hook is the function hook_apply.
//
// A function that returns bool gives false when it fails, and hs_error() then says why. If
// hook_apply returns false, that is the deployment's message. Nothing that the SDK returns has to
// be freed, since each call of a hook has a memory of its own.

#ifndef HEATSHIELD_H
#define HEATSHIELD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HS_CHECKED __attribute__((warn_unused_result))
#define HS_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

// ---- Failure

// Notes why the hook fails, and returns false. Heat shows the message, so keep secrets out of it.
bool hs_fail(const char *format, ...) HS_PRINTF(1);
// The same with a `deploy_status_code` other than 1.
bool hs_fail_with(int status, const char *format, ...) HS_PRINTF(2);
// The message and status of the last failure.
const char *hs_error(void);
int hs_status(void);

// What printf would print.
char *hs_format(const char *format, ...) HS_PRINTF(1);

// ---- JSON values

// How deeply lists and objects may nest.
#define HS_DEPTH_LIMIT 256

typedef enum { HS_NULL, HS_BOOLEAN, HS_NUMBER, HS_TEXT, HS_LIST, HS_OBJECT } hs_kind;

typedef struct hs_value {
    hs_kind kind;
    // A text in UTF-8, or the spelling of null, a boolean or a number. A NUL follows it.
    const char *text;
    size_t length;
    // The items of a list, or the members of an object with their names.
    const struct hs_value **items;
    const char **names;
    size_t count;
} hs_value;

const hs_value *hs_null(void);
const hs_value *hs_boolean(bool value);
const hs_value *hs_integer(int64_t value);
const hs_value *hs_number(double value);
// These copy the text. What is not UTF-8 reaches Heat as U+FFFD. NULL gives null.
const hs_value *hs_text(const char *text);
const hs_value *hs_sized_text(const char *text, size_t length);
hs_value *hs_list(void);
hs_value *hs_object(void);

// Appends to a list. NULL stands for null.
void hs_add(hs_value *list, const hs_value *item);
// Adds or replaces a member of an object. NULL stands for null.
void hs_set(hs_value *object, const char *name, const hs_value *value);
// NULL if there is no such member, or no object.
const hs_value *hs_get(const hs_value *object, const char *name);

// NULL if the text is not JSON.
const hs_value *hs_parse_json(const char *text, size_t length);
// One line of ASCII. NULL if the value nests too deeply or holds a number that is not finite.
char *hs_to_json(const hs_value *value);

// ---- The deployment

typedef struct {
    const char *name;
    // Heat fails the deployment when such an output is present.
    bool error_output;
} hs_declared_output;

typedef struct {
    // New for every action and update. Safe to use as a file name.
    const char *id;
    // The same for every action and update of one resource. Safe to use as a file name.
    const char *key;
    // The template chooses it, so check it before use in a path.
    const char *name;
    const char *group;
    // CREATE, UPDATE, DELETE, SUSPEND or RESUME.
    const char *action;
    // The directory that the hook may always write. In the sandbox it is the current one.
    const char *config_dir;
    const hs_value *config;
    hs_value *options;
    hs_value *inputs;
    // The outputs that the template asks for.
    const hs_declared_output *outputs;
    size_t output_count;
} hs_deployment;

// The hook. It puts its outputs in an object, which is sent even if it returns false.
bool hook_apply(const hs_deployment *deployment, hs_value *outputs);
// The clean-up, which a hook has if its manifest says `prune = true`.
bool hook_prune(const char *config_dir, const hs_deployment *current, size_t count);

// A deployment with no inputs, for a native test to fill with hs_set.
hs_deployment hs_test_deployment(void);
// The deployment as Heat sent it, less withheld inputs.
const hs_value *hs_document(const hs_deployment *deployment);
// The machine's host name. Policy must grant `exec`, or `read = ["/etc/hostname"]`.
HS_CHECKED bool hs_host_name(const char **name);

// ---- Inputs, options and config

// A value with what to call it in an error, which never shows the value itself.
typedef struct {
    // NULL if it is missing.
    const hs_value *value;
    const char *source;
    const char *label;
    // Why there is no value, if its parent was at fault.
    const char *problem;
} hs_field;

hs_field hs_input(const hs_deployment *deployment, const char *name);
hs_field hs_option(const hs_deployment *deployment, const char *name);
hs_field hs_config(const hs_deployment *deployment);
hs_field hs_member(hs_field object, const char *name);

// False for what is missing, null or "", which is what Heat gives an unset input.
bool hs_is_set(hs_field field);

// Heat does not hold values to their declared type, so "8080" reads as a number, "true" as a
// boolean, "a,b" as a list, and anything as text. Text that holds a NUL is an error.
HS_CHECKED bool hs_read_text(hs_field field, const char **text);
HS_CHECKED bool hs_read_integer(hs_field field, int64_t *integer);
HS_CHECKED bool hs_read_number(hs_field field, double *number);
HS_CHECKED bool hs_read_boolean(hs_field field, bool *boolean);
HS_CHECKED bool hs_read_list(hs_field field, const hs_field **items, size_t *count);
HS_CHECKED bool hs_read_object(hs_field field, const hs_value **object);
HS_CHECKED bool hs_read_any(hs_field field, const hs_value **value);

// ---- Files
//
// These set what the sandbox's C library cannot. Use <stdio.h> and <dirent.h> for the rest.

// Bytes from malloc, with a NUL after them.
typedef struct {
    char *data;
    size_t length;
} hs_bytes;

// Each is a name or a number, and NULL stays as it is. A native test leaves owners alone.
typedef struct {
    const char *user;
    const char *group;
} hs_owner;

HS_CHECKED bool hs_read_file(const char *path, hs_bytes *content);
// Replaces a file in one step, so that no reader sees half of it, a wider mode or another owner.
HS_CHECKED bool hs_write_file(const char *path, const void *content, size_t length, unsigned mode,
                              hs_owner owner);
// The same for a string, in a file that keeps its owner.
HS_CHECKED bool hs_write_text(const char *path, const char *text, unsigned mode);
// Makes a directory with `mode`, and its ancestors with 0755. One that exists stays as it is.
HS_CHECKED bool hs_create_dir(const char *path, unsigned mode);
HS_CHECKED bool hs_set_mode(const char *path, unsigned mode);
HS_CHECKED bool hs_set_owner(const char *path, hs_owner owner);
// Makes or replaces a link. It and its target must lie inside `write` in policy.
HS_CHECKED bool hs_symlink(const char *target, const char *path);
// A directory that needs no grant, and is removed after the run.
const char *hs_temp_dir(void);

#ifdef __wasi__
// The SDK has these, which some releases of the C library do not declare.
int chmod(const char *path, unsigned mode);
int fchmod(int fd, unsigned mode);
#endif

// ---- Programs, which need `exec` in policy

typedef enum {
    // The program's output goes to the deployment's log and to Heat.
    HS_STREAM,
    // It is returned, and goes nowhere else.
    HS_CAPTURE,
    // It is streamed, and the last 4 MiB of each stream are returned.
    HS_TEE,
} hs_output;

typedef struct {
    // The program and its arguments, then NULL. No shell is involved, so they stay text.
    const char *const *argv;
    // "NAME=value" for each variable to add, then NULL.
    const char *const *env;
    // The config dir when NULL.
    const char *cwd;
    const void *input;
    size_t input_length;
    // No limit when 0.
    uint64_t timeout_ms;
    hs_output output;
} hs_command;

// A list for `argv` or `env`.
#define HS_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef enum { HS_EXITED, HS_DENIED, HS_NOT_FOUND, HS_TIMED_OUT, HS_FAILED } hs_ending;

typedef struct {
    hs_ending ending;
    // The exit status, or minus the number of the signal that ended the program.
    int code;
    hs_bytes out;
    hs_bytes err;
} hs_finished;

// True if the program ran to its end, whatever its status. Otherwise `ending` says why not.
HS_CHECKED bool hs_run(hs_command command, hs_finished *finished);

// ---- HTTP, to the origins that `http` in policy names
//
// In a native test a request fails.

typedef struct {
    // GET when NULL.
    const char *method;
    const char *url;
    // "Name: value" for each header, then NULL, as HS_ARGS makes it.
    const char *const *headers;
    const void *body;
    size_t body_length;
    // For the whole exchange. 60 s when 0.
    uint64_t timeout_ms;
} hs_request;

typedef struct {
    int status;
    // "name: value" for each header, then NULL.
    const char *const *headers;
    hs_bytes body;
} hs_response;

// True if the server answered, whatever the status. A redirect is not followed.
HS_CHECKED bool hs_send(hs_request request, hs_response *response);
// The first value of a header, whatever its case, or NULL.
const char *hs_header(const hs_response *response, const char *name);

// ---- systemd's units, which need `services` in policy
//
// In a native test these fail, and leave the machine alone.

typedef enum {
    HS_START,
    HS_STOP,
    HS_RESTART,
    HS_TRY_RESTART,
    HS_RELOAD,
    HS_RELOAD_OR_RESTART,
    HS_ENABLE,
    HS_DISABLE,
} hs_unit_action;

HS_CHECKED bool hs_control_unit(hs_unit_action action, const char *unit);
HS_CHECKED bool hs_daemon_reload(void);
HS_CHECKED bool hs_unit_is_active(const char *unit, bool *active);
HS_CHECKED bool hs_unit_is_enabled(const char *unit, bool *enabled);

#endif
