//! Programs that the real toolchains build with no SDK.

use super::project::at_desk;
use super::tutorial::follow;
use crate::support::*;

/// Keeps stdin in its config dir, and moves a copy into `OUT`.
const RUST: &str = r#"
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let (text, out) = (io::read_to_string(io::stdin())?, env::var("OUT").unwrap());
    fs::write(env::var("PWD").unwrap() + "/kept", &text)?;
    std::thread::sleep(std::time::Duration::from_millis(1));
    fs::create_dir(format!("{out}/sub"))?;
    fs::write(format!("{out}/sub/draft"), &text)?;
    fs::rename(format!("{out}/sub/draft"), format!("{out}/sub/copy"))?;
    println!("{{\"result\": {}}}", fs::read_dir(format!("{out}/sub"))?.count());
    Ok(())
}
"#;

/// The same, after it has filled far more memory than it started with.
const GO: &str = r#"
package main

import ("bytes"; "fmt"; "io"; "log"; "os"; "time")

var ballast [][]byte

func check(err error) {
    if err != nil { log.Fatal(err) }
}

func main() {
    text, err := io.ReadAll(os.Stdin)
    check(err)
    for range 64 { ballast = append(ballast, bytes.Repeat([]byte{0xff}, 1<<20)) }
    out := os.Getenv("OUT")
    check(os.WriteFile("kept", text, 0o600))
    time.Sleep(time.Millisecond)
    check(os.Mkdir(out+"/sub", 0o700))
    check(os.WriteFile(out+"/sub/draft", text, 0o600))
    check(os.Rename(out+"/sub/draft", out+"/sub/copy"))
    entries, err := os.ReadDir(out + "/sub")
    check(err)
    fmt.Printf(`{"result": %d}`, len(entries))
}
"#;

#[test]
fn a_program_works_with_files_once_they_are_granted() {
    for (file, source, build) in [
        ("copy.rs", RUST, "rustc --edition 2024 -O --target wasm32-wasip2 copy.rs"),
        ("copy.go", GO, "GOOS=wasip1 GOARCH=wasm go build -o copy.wasm copy.go"),
    ] {
        let node = Node::new();
        node.write(file, source);
        Ran::of(at_desk(&node, "sh").args(["-c", build])).ok();
        node.run(&["hook", "install", "copy.wasm"]).ok();
        let deploy = |grant: &str| {
            node.policy(&format!("[hook.copy]\nenv = ['OUT']\n{grant}"));
            let mut apply = node.apply_command(&deployment("copy", "żółw"));
            Ran::of(apply.env("OUT", node.path("out"))).applied().remove(0)
        };
        deploy("").failed_with("[hook.copy]\nwrite = [");
        assert_eq!(*deploy("write = ['{root}/out']").complete(), json!({"result": 1}));
        for copy in ["out/sub/copy", "var/lib/heat-config/heat-config-copy/kept"] {
            assert_contains(node.read(copy), "żółw");
        }
    }
}

#[test]
fn the_manuals_program_works_as_written() {
    assert_eq!(follow("docs/wasi-programs.md"), 1);
}
