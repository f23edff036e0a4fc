//! Modules import only downwards, in the order of the table in `docs/architecture.md`.

use std::fs;
use std::path::Path;

use regex_lite::Regex;

use crate::support::*;

fn source_of(path: &Path) -> String {
    match path.is_dir() {
        true => heatshield::files::list(path).unwrap().iter().map(|file| source_of(file)).collect(),
        false => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn modules_import_only_downwards() {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let table = page.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let cells = table.lines().filter_map(|row| row.strip_prefix("| `")?.split_once("` |"));
    let order: Vec<&str> = cells.flat_map(|(names, _)| names.split("`, `")).collect();
    let import = Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap();
    let first_segments = Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap();

    for path in heatshield::files::list(&repository("runtime/src")).unwrap() {
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module == "lib" || module == "main" {
            continue;
        }
        let place = order.iter().position(|name| *name == module).expect(module);
        let source = source_of(&path);
        for imported in import.captures_iter(&source) {
            for name in first_segments.captures_iter(&imported[1]) {
                assert!(!order[..place].contains(&&name[1]), "{module} imports {}", &name[1]);
            }
        }
        assert!(module == "worker" || !source.contains("wasmtime::"), "{module} knows wasmtime");
    }
}
