// Programs outside the sandbox. Files stand in for pipes, so nothing can block.

#include "../internal.h"

#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// The first three are the program's streams. In the last, the child says why it could not start.
enum { INPUT, OUT, ERR, CAUSE, FILE_COUNT };

static _Noreturn void become(hs_command command, FILE *files[]) {
    for (int stream = INPUT; stream <= ERR; stream++) dup2(fileno(files[stream]), stream);
    for (const char *const *variable = command.env; variable && *variable; variable++) {
        putenv((char *)*variable);
    }
    if (!command.cwd || chdir(command.cwd) == 0) execvp(*command.argv, (char *const *)command.argv);
    fputc(errno, files[CAUSE]);
    fflush(files[CAUSE]);
    _exit(127);
}

static uint64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static bool ends_in_time(pid_t child, uint64_t timeout_ms, int *status) {
    const uint64_t start = milliseconds();
    while (waitpid(child, status, WNOHANG) == 0) {
        if (timeout_ms > 0 && milliseconds() - start > timeout_ms) {
            kill(child, SIGKILL);
            waitpid(child, status, 0);
            return false;
        }
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
    return true;
}

static bool not_run(hs_command command, int cause) {
    return hs_fail("failed to run %s: %s", *command.argv, strerror(cause));
}

static bool run_with(hs_command command, FILE *files[], hs_finished *finished) {
    if (command.input) fwrite(command.input, 1, command.input_length, files[INPUT]);
    if (fseek(files[INPUT], 0, SEEK_SET) != 0) return not_run(command, errno);
    const pid_t child = fork();
    if (child < 0) return not_run(command, errno);
    if (child == 0) become(command, files);

    int status = 0;
    if (!ends_in_time(child, command.timeout_ms, &status)) {
        finished->ending = HS_TIMED_OUT;
        return false;
    }
    for (int index = OUT; index < FILE_COUNT; index++) rewind(files[index]);
    const int cause = fgetc(files[CAUSE]);
    if (cause == ENOENT) finished->ending = HS_NOT_FOUND;
    if (cause != EOF) return not_run(command, cause);
    if (!hs__read_all(files[OUT], &finished->out) || !hs__read_all(files[ERR], &finished->err)) {
        return not_run(command, errno);
    }
    if (command.output != HS_CAPTURE) {
        fwrite(finished->out.data, 1, finished->out.length, stdout);
        fwrite(finished->err.data, 1, finished->err.length, stderr);
    }
    if (command.output == HS_STREAM) finished->out = finished->err = (hs_bytes){hs__copy("", 0), 0};
    finished->ending = HS_EXITED;
    finished->code = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
    return true;
}

bool hs__run(hs_command command, hs_finished *finished) {
    if (command.cwd && access(command.cwd, F_OK) != 0) {
        return hs_fail("failed to run %s: its directory %s does not exist", *command.argv,
                       command.cwd);
    }
    FILE *files[FILE_COUNT];
    int opened = 0;
    while (opened < FILE_COUNT && (files[opened] = tmpfile()) != NULL) opened++;
    const bool done =
        opened == FILE_COUNT ? run_with(command, files, finished) : not_run(command, errno);
    while (opened > 0) fclose(files[--opened]);
    return done;
}
