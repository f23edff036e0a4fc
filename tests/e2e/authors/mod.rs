//! The commands for hook authors, as far as they work without a language's toolchain.

#[allow(dead_code, reason = "the live tests use the rest")]
#[path = "../../hooks/conformance/suite.rs"]
mod conformance;
mod declared;
mod inspect;
mod keys;
mod languages;
#[cfg(feature = "author")]
mod projects;
mod run;

use crate::support::*;

/// The conformance hook as it was built for interface 1.0.0. It is never rebuilt.
fn frozen() -> String {
    repository("tests/fixtures/hooks/conformance-1.0.0.wasm").to_str().unwrap().into()
}

#[test]
fn a_component_built_for_1_0_0_still_runs() {
    conformance::Suite::new(frozen().as_ref()).check().check_http();
}

#[test]
fn a_component_built_for_1_1_0_still_runs() {
    let frozen = repository("tests/fixtures/hooks/conformance-1.1.0.wasm");
    conformance::Suite::new(&frozen).check().check_additions().check_http();
}
