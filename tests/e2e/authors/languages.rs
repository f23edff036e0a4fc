//! The manual's table of languages, as far as it can be checked without building a hook.

use super::conformance::table::{UNIT_TEST, check_behind, column, languages};
use crate::support::*;

#[test]
fn every_language_has_a_column_and_every_cell_a_check() {
    let help = Node::new().run(&["hook", "new", "--help"]).ok();
    assert_contains(help, &format!("[possible values: {}]", languages().join(", ")));

    let live = std::fs::read_to_string(repository("tests/live/authors/mod.rs")).unwrap();
    for language in languages() {
        assert_contains(&live, &format!(".check_column({language:?})"));
        let (unit_tests, rest): (Vec<_>, Vec<_>) =
            column(&language).into_iter().partition(|(row, _)| row == UNIT_TEST);
        assert_eq!(unit_tests.len(), 1);
        rest.iter().for_each(|(row, cell)| _ = check_behind(row, cell));
    }
}
