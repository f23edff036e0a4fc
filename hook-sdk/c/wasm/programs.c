// The interface `process`.

#include "abi.h"

typedef struct {
    bool failed;
    union {
        struct {
            int32_t code;
            span out;
            span err;
        } finished;
        struct {
            // The cases of run-error are in the order of hs_ending.
            uint8_t kind;
            span message;
        } error;
    };
} run_result;

typedef void runner(const void *program, size_t, const span *args, size_t, const pair *env, size_t,
                    bool has_cwd, const void *cwd, size_t, const void *input, size_t, bool capture,
                    bool has_timeout, uint64_t timeout_ms, run_result *);

IMPORT("process", "run") runner hs__import_run;
IMPORT("process", "tee") runner hs__import_tee;

static bool count_texts(const char *const *texts, size_t *count) {
    for (*count = 0; texts && texts[*count]; ++*count) {
        if (!hs__is_text(texts[*count])) return false;
    }
    return true;
}

bool hs__run(hs_command command, hs_finished *finished) {
    size_t argc = 0, envc = 0;
    if (!count_texts(command.argv, &argc) || !count_texts(command.env, &envc)) return false;
    if (!hs__is_text(command.cwd)) return false;

    span *argv = hs__resize(NULL, argc, sizeof *argv);
    for (size_t index = 0; index < argc; index++) argv[index] = span_of(command.argv[index]);
    pair *env = hs__resize(NULL, envc, sizeof *env);
    for (size_t index = 0; index < envc; index++) {
        const char *name = command.env[index], *equals = strchr(name, '=');
        env[index] = (pair){{name, (size_t)(equals - name)}, span_of(equals + 1)};
    }
    run_result result;
    runner *run = command.output == HS_TEE ? hs__import_tee : hs__import_run;
    run(argv->start, argv->length, argv + 1, argc - 1, env, envc, command.cwd != NULL, command.cwd,
        span_of(command.cwd).length, command.input, command.input_length,
        command.output == HS_CAPTURE, command.timeout_ms > 0, command.timeout_ms, &result);
    free(argv);
    free(env);

    if (result.failed) {
        finished->ending = (hs_ending)(HS_DENIED + result.error.kind);
        return finished->ending != HS_TIMED_OUT && hs_fail("%s", text_of(result.error.message));
    }
    *finished = (hs_finished){HS_EXITED, result.finished.code, hs__bytes_of(result.finished.out),
                              hs__bytes_of(result.finished.err)};
    return true;
}
