//! Endings that the real salt, in the live tests, does not produce on demand.

use super::fake::Host;
use crate::support::*;

fn after(returned: Value, code: i32) -> Applied {
    let host = Host::granting("salt");
    let report = json!({"local": {"return": returned, "retcode": code}});
    let report = host.write("report", report.to_string());
    host.fake(
        "salt-call",
        &format!(
            r#"until [ "$1" = --out-file ]; do shift; done; cat {report} > "$2"; exit {code}"#
        ),
    );
    let outputs = json!([{"name": "retcode"}, {"name": "error", "error_output": true}]);
    host.deploy(&deployment("salt", "a: test.nop").with("outputs", outputs))
}

#[test]
fn a_run_in_which_every_state_held_succeeds_whatever_the_code() {
    let expected = json!({
        "retcode": 2, "deploy_stdout": "a:\n  result: true\n", "deploy_stderr": null,
        "deploy_status_code": 0,
    });
    assert_eq!(*after(json!({"a": {"result": true}}), 2).complete(), expected);
}

#[test]
fn a_list_of_errors_fails_whatever_the_code() {
    after(json!(["another run is under way"]), 0).failed_with("- another run is under way");
}

#[test]
fn no_result_is_no_success() {
    let host = Host::granting("salt");
    host.fake("salt-call", "");
    host.deploy(&deployment("salt", "a: test.nop")).failed_with("without a result");
}
