use std::process::Command;

use crate::support::*;

fn assert_complies(agent: &str) {
    let mut suite = Command::new(repository("tests/compliance/run"));
    Ran::of(suite.env("AGENT_UNDER_TEST", agent).env("HEATSHIELD_BINARY", BINARY)).ok();
}

#[test]
fn heatshield_passes_the_suite() {
    assert_complies("heatshield");
}

#[test]
fn the_python_agent_passes_the_suite() {
    assert_complies("python");
}
