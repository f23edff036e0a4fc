#include <assert.h>
#include <heatshield.h>
#include <stdio.h>
#include <string.h>

static void greets_by_name(void) {
    hs_deployment deployment = hs_test_deployment();
    hs_set(deployment.inputs, "name", hs_text("world"));
    hs_value *outputs = hs_object();
    assert(hook_apply(&deployment, outputs));
    assert(strcmp(hs_get(outputs, "greeting")->text, "Hello, world!") == 0);
}

static void needs_a_name(void) {
    hs_deployment deployment = hs_test_deployment();
    assert(!hook_apply(&deployment, hs_object()));
    assert(strstr(hs_error(), "`name` is missing"));
}

int main(void) {
    greets_by_name();
    needs_a_name();
    puts("ok");
    return 0;
}
