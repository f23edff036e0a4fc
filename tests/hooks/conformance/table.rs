//! The table in `docs/languages.md`, and the check behind each of its cells.

use super::{Suite, case};
use crate::support::*;

pub const UNIT_TEST: &str = "Unit test, with no host";

/// It is given the language.
type Check = fn(&Suite<'_>, &str);

fn rows() -> Vec<Vec<String>> {
    let page = std::fs::read_to_string(repository("docs/languages.md")).unwrap();
    let lines = page.lines().filter(|line| line.starts_with("| "));
    let cells = |line: &str| {
        Vec::from_iter(line.trim_matches('|').split('|').map(|cell| cell.trim().replace('`', "")))
    };
    lines.map(cells).collect()
}

pub fn languages() -> Vec<String> {
    rows().remove(0).split_off(1)
}

/// Each row's name, and its cell for this language.
pub fn column(language: &str) -> Vec<(String, String)> {
    let rows = rows();
    let at = rows[0].iter().position(|name| name == language).expect("the language has no column");
    assert!(rows.iter().all(|row| row.len() == rows[0].len()));
    rows[1..].iter().map(|row| (row[0].clone(), row[at].clone())).collect()
}

pub fn check_behind(row: &str, cell: &str) -> Check {
    match (row, cell) {
        ("Read inputs as types", "yes") => |suite, _| {
            suite.reads_every_type();
            suite.names_a_bad_input_without_its_value();
        },
        ("See the config and the whole deployment", "yes") => {
            |suite, _| suite.sees_the_whole_deployment()
        }
        ("Get a lasting key, and the host name", "yes") => {
            |suite, _| suite.has_a_key_and_with_a_grant_the_host_name()
        }
        ("Print, and fail with a status", "yes") => |suite, _| suite.prints_fails_and_panics(),
        ("Read and write files, with modes", "yes") => |suite, _| {
            suite.keeps_files_in_the_config_dir();
            suite.is_refused_other_files_until_granted();
        },
        ("Set and keep owners", "yes") => |suite, _| suite.sets_and_keeps_owners(),
        ("Make symbolic links", "yes") => |suite, _| suite.makes_links(),
        ("Make temporary files", "yes") => |suite, _| suite.makes_temporary_files(),
        ("Run programs", "yes") => |suite, _| suite.runs_programs(),
        ("Change units", "yes") => |suite, _| suite.controls_units(),
        ("Send HTTP requests", "yes") => |suite, _| suite.check_http(),
        ("Use time zones", "yes") => |suite, _| _ = suite.check_time_zones(),
        ("Use time zones", "files") => |suite, _| suite.reads_the_time_zone_files(),
        ("Clean up", "yes") => |suite, _| suite.prunes(),
        ("A crash or a limit shows the", "function") => |suite, _| suite.shows_the_function(),
        ("A crash or a limit shows the", "line") => {
            |suite, language| suite.shows_the_line(language)
        }
        _ => panic!("docs/languages.md says {cell:?} for {row:?}, and nothing checks that"),
    }
}

impl Suite<'_> {
    /// All but the unit test, which is run where the starter is.
    pub fn check_column(&self, language: &str) -> &Self {
        for (row, cell) in column(language).iter().filter(|(row, _)| row != UNIT_TEST) {
            println!("{language}: {row}: {cell}");
            self.grant("");
            check_behind(row, cell)(self, language);
        }
        self.grant("");
        self
    }

    fn reads_the_time_zone_files(&self) {
        let zones = self.result(case("read").with_input("path", "/usr/share/zoneinfo/zone.tab"));
        assert_contains(zones.as_str().unwrap(), "Europe/Warsaw");
    }

    fn crash(&self) -> String {
        self.node.deploy(case("get-stuck").with_input("how", "crash")).text("error").to_owned()
    }

    fn shows_the_function(&self) {
        let error = self.crash();
        let is_frame = |line: &str| line.trim().starts_with("in ") && line.ends_with("stuck");
        assert!(error.lines().any(is_frame), "{error}");
        self.says_where_it_crashed_or_ran_out_of_time();
    }

    fn shows_the_line(&self, language: &str) {
        let error = self.crash();
        let (_, place) = error.split_once("last seen at ").expect(&error);
        let (file, line) = place.split(' ').next().unwrap().split_once(':').unwrap();
        let source = repository(&format!("tests/hooks/conformance/{language}/{file}"));
        let source = std::fs::read_to_string(source).unwrap().to_lowercase();
        // It is the line that crashes, or the one below its `if`.
        let mut near = source.lines().skip(line.parse::<usize>().unwrap() - 2).take(2);
        assert!(near.any(|line| line.contains("crash")), "{error}");
        self.says_where_it_crashed_or_ran_out_of_time();
    }
}
