//! A result that is too large still says what happened.

use crate::support::*;

fn signal_of(lines: &str) -> Value {
    let outputs = json!([{"name": "result"}, {"name": "error", "error_output": true}]);
    let heat = Listener::new();
    let listed = script(lines).with("outputs", outputs).signalling(&heat);
    Node::with_policy(HOST_SCRIPTS).deploy(listed);
    heat.signals().remove(0)
}

#[test]
fn a_long_error_output_keeps_its_end_and_the_other_outputs() {
    for size in [100_000, 2_000_000] {
        let signal = signal_of(&format!(
            "(yes | head -c {size}; printf cause) > $heat_outputs_path.error
             printf kept > $heat_outputs_path.result"
        ));
        let error = signal["error"].as_str().unwrap();
        assert!(error.starts_with("[heatshield: the beginning was trimmed"));
        assert!(error.ends_with("cause") && error.len() < 65_000);
        assert_eq!(signal["result"], "kept");
    }
}

#[test]
fn a_success_whose_outputs_cannot_be_sent_says_that_it_ran() {
    let signal = signal_of("yes | head -c 2000000 > $heat_outputs_path.result");
    assert_contains(super::stderr_of(signal), "the deployment ran and succeeded");
}
