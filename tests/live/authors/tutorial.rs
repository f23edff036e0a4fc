//! Follows `docs/writing-hooks.md`: runs its `sh` blocks, and saves each block of source as the
//! file that the sentence before it names last.

use super::project::at_desk;
use crate::support::*;

#[test]
fn the_tutorial_works_as_written() {
    assert!(follow("docs/writing-hooks.md") > 3);
}

/// Returns how many lines of output the page promised.
pub fn follow(page: &str) -> usize {
    let page = std::fs::read_to_string(repository(page)).unwrap();
    let pieces: Vec<&str> = page.split("```").collect();
    let (mut script, mut promised) = (String::new(), Vec::new());
    for pair in pieces.chunks_exact(2) {
        let (prose, (language, text)) = (pair[0], pair[1].split_once('\n').unwrap());
        match language {
            "sh" => script += &text.replace("# fails", "&& exit 9 || [ $? = 1 ]"),
            // Output, less the lines with a measurement or an ellipsis.
            "text" => promised.extend(
                text.lines().filter(|line| !line.contains('…') && !line.contains("complete in")),
            ),
            _ => {
                let file = prose.rsplit('`').nth(1).unwrap();
                script += &format!("cat > {file} <<'END'\n{text}END\n");
            }
        }
    }
    let node = Node::new();
    let shown = Ran::of(at_desk(&node, "bash").args(["-exc", &script])).ok();
    promised.iter().for_each(|line| assert_contains(&shown, line));
    promised.len()
}
