// The conformance hook in C. ../suite.rs says what each case must do.

#define _POSIX_C_SOURCE 200809L

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <heatshield.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIST(...) list_of((const hs_value *[]){__VA_ARGS__, NULL})

// What a case is given, and what it gives back.
typedef struct {
    const hs_deployment *deployment;
    const char *text, *path, *how;
    const hs_value *result;
} job;

static const hs_value *list_of(const hs_value **items) {
    hs_value *list = hs_list();
    while (*items) hs_add(list, *items++);
    return list;
}

static bool is(const char *text, const char *word) { return strcmp(text, word) == 0; }

static bool types(job *job) {
    const hs_deployment *deployment = job->deployment;
    const hs_field optional = hs_input(deployment, "optional"), *ports = NULL;
    const char *text = NULL;
    const hs_value *anything = NULL;
    int64_t whole = 0, maybe = 0;
    double fraction = 0;
    bool flag = false;
    size_t count = 0;
    if (!hs_read_text(hs_input(deployment, "text"), &text) ||
        !hs_read_integer(hs_input(deployment, "whole"), &whole) ||
        !hs_read_number(hs_input(deployment, "fraction"), &fraction) ||
        !hs_read_boolean(hs_input(deployment, "flag"), &flag) ||
        !hs_read_list(hs_input(deployment, "ports"), &ports, &count) ||
        !hs_read_any(hs_input(deployment, "anything"), &anything) ||
        (hs_is_set(optional) && !hs_read_integer(optional, &maybe))) {
        return false;
    }
    hs_value *result = hs_object(), *numbers = hs_list();
    for (size_t index = 0; index < count; index++) {
        int64_t port = 0;
        if (!hs_read_integer(ports[index], &port)) return false;
        hs_add(numbers, hs_integer(port));
    }
    hs_set(result, "text", hs_text(text));
    hs_set(result, "whole", hs_integer(whole));
    hs_set(result, "fraction", hs_number(fraction));
    hs_set(result, "flag", hs_boolean(flag));
    hs_set(result, "ports", numbers);
    hs_set(result, "anything", anything);
    hs_set(result, "optional", hs_is_set(optional) ? hs_integer(maybe) : hs_null());
    job->result = result;
    return true;
}

static bool describe(job *job) {
    const hs_deployment *deployment = job->deployment;
    hs_value *result = hs_object(), *outputs = hs_list();
    for (size_t index = 0; index < deployment->output_count; index++) {
        const hs_declared_output output = deployment->outputs[index];
        hs_add(outputs, LIST(hs_text(output.name), hs_boolean(output.error_output)));
    }
    hs_set(result, "identity",
           LIST(hs_text(deployment->id), hs_text(deployment->name), hs_text(deployment->group),
                hs_text(deployment->action)));
    hs_set(result, "config", deployment->config);
    hs_set(result, "outputs", outputs);
    hs_set(result, "config_dir", hs_text(deployment->config_dir));
    hs_set(result, "created", hs_get(hs_document(deployment), "creation_time"));
    hs_set(result, "variable", hs_text(getenv("HEAT_CONFORMANCE")));
    job->result = result;
    return true;
}

static bool read_file(job *job) {
    hs_bytes content;
    if (!hs_read_file(job->path, &content)) return false;
    job->result = hs_sized_text(content.data, content.length);
    return true;
}

static bool tree(job *job) {
    if (!hs_create_dir("a/b", 0750) || !hs_write_text("a/b/tool", "", 0600) ||
        !hs_set_mode("a/b/tool", 0755)) {
        return false;
    }
    DIR *dir = opendir("a/b");
    if (!dir) return hs_fail("failed to list a/b");
    hs_value *names = hs_list();
    for (const struct dirent *entry = readdir(dir); entry; entry = readdir(dir)) {
        if (entry->d_name[0] != '.') hs_add(names, hs_text(entry->d_name));
    }
    job->result = names;
    return closedir(dir) == 0;
}

// With the C library's own functions. tests/live/authors/mod.rs checks the modes.
static bool modes(job *job) {
    char *way = hs_format("%s/", job->path);
    for (char *slash = strchr(way + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        assert(mkdir(way, 0755) == -1 && errno == EEXIST);
        *slash = '/';
    }
    assert(chdir(job->path) == 0 && mkdir("private", 0700) == 0);
    const int dir = open("private", O_RDONLY | O_DIRECTORY);
    assert(write(open("key", O_CREAT | O_WRONLY, 0400), "x", 1) == 1);
    assert(open("key", O_CREAT | O_EXCL | O_WRONLY, 0600) == -1 && errno == EEXIST);
    assert(creat("old", 0600) >= 0 && creat("tool", 0777) >= 0);
    assert(openat(dir, "secret", O_CREAT | O_WRONLY, 0640) >= 0 && mkdirat(dir, "sub", 0750) == 0);
    assert(fchmod(creat("changed", 0666), 0660) == 0);
    assert(creat("linked", 0644) >= 0 && symlink("linked", "link") == 0);
    assert(chmod("link", 0604) == 0);
    assert(chmod("absent", 0600) == -1 && errno == ENOENT);
    assert(chmod("tool", 04755) == -1 && errno == EPERM);
    assert(mkdirat(dirfd(opendir(".")), "unknown", 0700) == -1 && errno == ENOTSUP);
    return true;
}

static bool identify(job *job) {
    const char *host = NULL;
    if (!hs_host_name(&host)) return false;
    job->result = LIST(hs_text(job->deployment->key), hs_text(host));
    return true;
}

static bool own(job *job) {
    hs_owner owner;
    const char *given = hs_format("%s/given", job->path);
    return hs_read_text(hs_input(job->deployment, "user"), &owner.user) &&
           hs_read_text(hs_input(job->deployment, "group"), &owner.group) &&
           hs_write_file(hs_format("%s/written", job->path), "", 0, 0640, owner) &&
           hs_write_file(hs_format("%s/kept", job->path), "", 0, 0640, owner) &&
           hs_create_dir(given, 0750) && hs_set_owner(given, (hs_owner){.group = owner.group}) &&
           hs_set_owner(given, (hs_owner){.user = owner.user});
}

static bool temporary(job *job) {
    job->result = hs_text(hs_format("%s/file", hs_temp_dir()));
    FILE *file = fopen(job->result->text, "w");
    return file && fclose(file) == 0;
}

static bool stuck(const char *how) {
    static void *volatile kept;
    hs_finished done;
    for (;;) {
        // Address 0 can be read in WebAssembly, so this traps only because the build checks for it.
        if (is(how, "crash")) return *(const int *)kept; // NOLINT
        if (is(how, "grow")) kept = malloc(8 << 20);
        if (is(how, "sleep")) sleep(600);
        if (is(how, "run") && !hs_run((hs_command){.argv = HS_ARGS("sleep", "600")}, &done)) break;
    }
    return false;
}

static bool units(job *job) {
    const hs_unit_action actions[] = {HS_START,       HS_STOP,   HS_RESTART,
                                      HS_TRY_RESTART, HS_RELOAD, HS_RELOAD_OR_RESTART,
                                      HS_ENABLE,      HS_DISABLE};
    for (size_t index = 0; index < sizeof actions / sizeof *actions; index++) {
        if (!hs_control_unit(actions[index], job->text)) return false;
    }
    bool active = false, enabled = false;
    if (!hs_daemon_reload() || !hs_unit_is_active(job->text, &active) ||
        !hs_unit_is_enabled(job->text, &enabled)) {
        return false;
    }
    job->result = LIST(hs_boolean(active), hs_boolean(enabled));
    return true;
}

static bool run(job *job) {
    const hs_field timeout = hs_input(job->deployment, "timeout"), *words = NULL;
    const char *argv[8] = {0};
    size_t count = 0;
    int64_t timeout_ms = 0;
    if (!hs_read_list(hs_input(job->deployment, "argv"), &words, &count)) return false;
    if (hs_is_set(timeout) && !hs_read_integer(timeout, &timeout_ms)) return false;
    assert(count < sizeof argv / sizeof *argv);
    for (size_t index = 0; index < count; index++) {
        if (!hs_read_text(words[index], &argv[index])) return false;
    }
    const hs_output returned = is(job->how, "tee") ? HS_TEE : HS_CAPTURE;
    const hs_command command = {
        .argv = argv,
        .env = HS_ARGS("WORD=é"),
        .cwd = "/",
        .input = "in",
        .input_length = 2,
        .timeout_ms = (uint64_t)timeout_ms,
        .output = is(job->how, "run") ? HS_STREAM : returned,
    };
    printf("before ");
    hs_finished done;
    const bool ran = hs_run(command, &done);
    if (command.output == HS_STREAM) {
        job->result = LIST(hs_integer(done.code));
        return ran;
    }
    const char *const endings[HS_FAILED + 1] = {
        [HS_DENIED] = "denied", [HS_NOT_FOUND] = "not found", [HS_TIMED_OUT] = "timed out"};
    job->result = ran ? LIST(hs_integer(done.code), hs_text(done.out.data), hs_text(done.err.data))
                      : hs_text(endings[done.ending]);
    return done.ending != HS_FAILED;
}

static bool http(job *job) {
    hs_request request = {
        .method = "POST",
        .headers = HS_ARGS("X-Word: sesame"),
        .body = job->text,
        .body_length = strlen(job->text),
    };
    hs_response reply;
    if (!hs_read_text(hs_input(job->deployment, "url"), &request.url)) return false;
    if (!hs_send(request, &reply)) return false;
    job->result = LIST(hs_integer(reply.status), hs_text(hs_header(&reply, "X-Reply")),
                       hs_text(reply.body.data));
    return true;
}

static bool perform(const char *name, job *job) {
    if (is(name, "types")) return types(job);
    if (is(name, "describe")) return describe(job);
    if (is(name, "print")) return fprintf(stderr, "%s\n", job->text) && printf("%s", job->text);
    if (is(name, "panic")) assert(is(name, "as asked"));
    if (is(name, "write")) return hs_write_text(job->path, job->text, 0600);
    if (is(name, "read")) return read_file(job);
    if (is(name, "tree")) return tree(job);
    if (is(name, "modes")) return modes(job);
    if (is(name, "identify")) return identify(job);
    if (is(name, "own")) return own(job);
    if (is(name, "link")) return hs_symlink(job->text, job->path);
    if (is(name, "temporary")) return temporary(job);
    if (is(name, "get-stuck")) return stuck(job->how);
    if (is(name, "units")) return units(job);
    if (is(name, "run")) return run(job);
    if (is(name, "http")) return http(job);
    if (is(name, "bad-bytes")) {
        return hs_write_text("\xff", "", 0600) || hs_fail("%s \xfe", hs_error());
    }
    if (is(name, "fail")) {
        job->result = hs_text("partial");
        return hs_fail_with(7, "%s", job->text);
    }
    return hs_fail("unknown case %s", name);
}

static bool read_if_set(hs_field field, const char **text) {
    return !hs_is_set(field) || hs_read_text(field, text);
}

bool hook_apply(const hs_deployment *deployment, hs_value *outputs) {
    job job = {.deployment = deployment, .text = "", .path = "", .how = ""};
    const char *name = NULL;
    const bool done = hs_read_text(hs_option(deployment, "case"), &name) &&
                      read_if_set(hs_input(deployment, "text"), &job.text) &&
                      read_if_set(hs_input(deployment, "path"), &job.path) &&
                      read_if_set(hs_input(deployment, "how"), &job.how) && perform(name, &job);
    hs_set(outputs, "result", job.result);
    return done;
}

bool hook_prune(const char *config_dir, const hs_deployment *current, size_t count) {
    const char *kept = "";
    for (size_t index = 0; index < count; index++) {
        const char *text = NULL;
        if (!hs_read_text(hs_input(&current[index], "text"), &text)) return false;
        kept = hs_format("%s%s", kept, text);
    }
    return hs_write_text(hs_format("%s/kept", config_dir), kept, 0644);
}
