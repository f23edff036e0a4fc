// What running a program takes on either host.

#include "../internal.h"

bool hs_run(hs_command command, hs_finished *finished) {
    *finished = (hs_finished){HS_FAILED, -1, {hs__copy("", 0), 0}, {hs__copy("", 0), 0}};
    if (!command.argv || !command.argv[0]) {
        return hs_fail("the command has no program; set .argv = HS_ARGS(\"ls\", \"-l\")");
    }
    for (const char *const *variable = command.env; variable && *variable; variable++) {
        if (!strchr(*variable, '=')) return hs_fail("each item of `env` must be NAME=value");
    }
    // What the hook has printed comes before what the program prints.
    fflush(stdout);
    fflush(stderr);
    if (hs__run(command, finished)) return true;
    return finished->ending == HS_TIMED_OUT && hs_fail("%s did not finish in time", *command.argv);
}
