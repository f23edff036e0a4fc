//! WASI programs as hooks, each as a wasip1 module and as a `wasi:cli` command.

use regex_lite::{Captures, Regex};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};

use super::{Canary, assert_refused, inline};
use crate::support::*;

const STDOUT: &str = "call $print (i32.const 1)";
const STDERR: &str = "call $print (i32.const 2)";
const CONFIG_DIR: &str = "(i32.const 3)";

/// A module that runs these instructions, in which `<TEXT>` stands for an address and a length.
fn module(start: &str) -> Vec<u8> {
    let (mut data, mut address) = (String::new(), 0);
    let start = Regex::new("<([^>]*)>").unwrap().replace_all(start, |text: &Captures<'_>| {
        address += 1024;
        let bytes = String::from_iter(text[1].bytes().map(|byte| format!("\\{byte:02x}")));
        data += &format!("(data (i32.const {address}) \"{bytes}\")");
        format!("(i32.const {address}) (i32.const {})", text[1].len())
    });
    let text = include_str!("../../hooks/program.wat");
    wat::parse_str(text.replace(";; START", &start).replace(";; DATA", &data)).unwrap()
}

fn command(start: &str) -> Vec<u8> {
    wit_component::ComponentEncoder::default()
        .module(&module(start))
        .unwrap()
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER)
        .unwrap()
        .encode()
        .unwrap()
}

const BOTH: [fn(&str) -> Vec<u8>; 2] = [module, command];

fn bringing(program: &[u8]) -> Value {
    super::bringing(inline(program))
}

fn accepting(lines: &str) -> Node {
    Node::with_policy(&format!("[hook.wasm]\naccept = 'any'\n{lines}"))
}

#[test]
fn a_program_is_inspected_run_installed_precompiled_and_deployed() {
    let echo = format!(r#"({STDOUT} <{{"result":>) (call $copy) ({STDOUT} <}}>)"#);
    for (build, kind) in BOTH.into_iter().zip(["module", "command"]) {
        let (node, heat) = (Node::new(), Listener::new());
        node.write("echo.wasm", build(&echo));
        assert_contains(node.run(&["hook", "inspect", "echo.wasm"]).ok(), "(a program)");
        assert_eq!(node.run(&["hook", "inspect", "echo.wasm", "--json"]).json()["kind"], kind);
        let tried = node.run(&["hook", "run", "echo.wasm", "--json", "--config", "żółw"]).applied();
        assert_eq!(tried[0].complete()["result"]["config"], "żółw");

        node.run(&["hook", "install", "echo.wasm"]).ok();
        assert_eq!(node.run(&["hook", "precompile", "echo"]).ok(), "echo: already compiled\n");
        let sent = deployment("echo", "x".repeat(20_000)).with_input("port", 80);
        node.deploy(sent.clone().with_input("deploy_signal_id", heat.url.as_str())).complete();
        assert_eq!(
            heat.signals(),
            [json!({"result": sent})],
            "no credentials are among its inputs"
        );
    }
}

#[test]
fn what_a_program_prints_is_read_as_from_a_native_hook() {
    let node = accepting("");
    for build in BOTH {
        let run = |start: &str| node.deploy(bringing(&build(start)));
        let marked = format!("({STDERR} <log>) ({STDOUT} <\u{feff} {{\"a\": 1}}\r\n>)");
        assert_eq!(
            *run(&format!("{marked} (call $exit (i32.const 9))")).complete(),
            json!({"a": 1})
        );
        let failed = run(&format!(r#"({STDOUT} <{{"deploy_status_code": 3}}>)"#));
        assert_eq!(
            (failed.status(), failed.signal()),
            ("failed", &json!({"deploy_status_code": 3}))
        );
        assert_eq!(run("").complete()["deploy_status_code"], 0);
        assert_eq!(run(&format!("({STDOUT} <[1]>)")).complete()["deploy_stdout"], "[1]");

        let other = run(&format!("({STDOUT} <out>) ({STDERR} <err>) (call $exit (i32.const 4))"));
        assert_eq!(other.failed_with("err").text("deploy_stdout"), "out");
        let crashed = run(&format!("({STDOUT} <{{}}>) unreachable"));
        assert_eq!(crashed.failed_with("the hook crashed").text("deploy_stdout"), "{}");
    }
    let exited = node.deploy(bringing(&module("(call $exit (i32.const 200))")));
    assert_eq!(exited.signal()["deploy_status_code"], 200);
}

#[test]
fn a_program_touches_only_what_is_granted_and_hears_why() {
    let node = accepting("");
    let canary = Canary::new(&node, "outside");
    let (file, advice) = (&canary.file[1..], format!("write = [{:?}]", canary.dir));
    for build in BOTH {
        let doing = |start: String| bringing(&build(&start));
        node.deploy(doing(format!("(call $create {CONFIG_DIR} <note>)"))).complete();
        let climbing = format!("{}{file}", "../".repeat(20));
        let failure = format!(r#"({STDOUT} <{{"deploy_status_code": 1}}>)"#);
        let cases = vec![
            (doing(format!("(call $create (call $root) <{file}>)")), advice.as_str()),
            (doing(format!("(call $create {CONFIG_DIR} <{climbing}>)")), &advice),
            (doing(format!("(drop (call $unlink (call $root) <{file}>)) {failure}")), &advice),
            (
                doing(format!("(call $exit (call $symlink </{file}> {CONFIG_DIR} <link>))")),
                "refused: ",
            ),
        ];
        assert_refused(&node, cases);
    }
    canary.assert_untouched();
}

#[test]
fn the_directories_above_a_grant_seem_to_be_there_and_show_nothing() {
    // A granted file puts a directory of copies in the way.
    for read in ["", "read = ['{root}/srv/shown']"] {
        let node = accepting(&format!("write = ['{{root}}/srv/site/app']\n{read}"));
        node.write("srv/shown", "");
        node.write("srv/site/other/file", "");
        // The directory of copies follows the config dir and the grant.
        let (dir, path) = match read {
            "" => ("(call $root)", node.at("srv/site")[1..].to_owned()),
            _ => ("(i32.const 5)", "site".into()),
        };
        let stat =
            |path: &str| format!("(call $stat {dir} (i32.const 0) <{path}> (i32.const 512))");
        // These are a directory with no size or time, EEXIST and EINVAL.
        let looks = [
            (0, stat(&path)),
            (3, "(i32.load8_u (i32.const 528))".into()),
            (0, "(i32.or (i32.load (i32.const 544)) (i32.load (i32.const 560)))".into()),
            (20, format!("(call $mkdir {dir} <{path}>)")),
            (
                28,
                format!(
                    "(call $readlink {dir} <{path}> (i32.const 512) (i32.const 64) (i32.const 8))"
                ),
            ),
        ];
        let looks =
            looks.map(|(wanted, call)| format!("(call $expect (i32.const {wanted}) {call})"));
        for build in BOTH {
            let sent = bringing(&build(&looks.concat()));
            node.deploy(sent.clone()).complete();
            let audit = node.read(&format!("var/lib/heatshield/logs/{}.audit", sent.id()));
            assert_contains(audit, r#""refusals": []"#);

            let beside = ["other", "absent", "ap"].map(|name| {
                let start = format!("(call $exit {})", stat(&format!("{path}/{name}")));
                (bringing(&build(&start)), "does not let the hook read")
            });
            assert_refused(&node, beside.into());
        }
    }
}

#[test]
fn a_program_is_held_to_the_limits() {
    let flood = format!("(loop $again ({STDOUT} (i32.const 0) (i32.const 60000)) (br $again))");
    let open_all = format!("(loop $again (call $create {CONFIG_DIR} <note>) (br $again))");
    for (limit, start, reason) in [
        ("memory = '8MiB'", "(drop (memory.grow (i32.const 200)))", "memory = \"8MiB\""),
        ("timeout = '200ms'", "(loop $again (br $again))", "raise `timeout`"),
        ("handles = 50", &open_all, "handles = 50"),
        ("output = '1MiB'", &flood, "output = \"1MiB\""),
        ("", &flood, "more than 16 MiB on stdout"),
    ] {
        assert_refused(
            &accepting(limit),
            BOTH.map(|build| (bringing(&build(start)), reason)).into(),
        );
    }
}

#[test]
fn a_module_that_is_no_wasi_program_is_explained() {
    let node = accepting("");
    for (source, cause) in [
        ("(module (func (export \"main\")))", "exports no `_start`"),
        ("(module (import \"env\" \"abort\" (func)) (func (export \"_start\")))", "env"),
    ] {
        let bytes = wat::parse_str(source).unwrap();
        node.deploy(bringing(&bytes)).failed_with(cause);
        let inspected = node.run(&["hook", "inspect", &node.write("other.wasm", bytes)]);
        assert_eq!(inspected.code, 2);
        assert_contains(inspected.stderr, cause);
    }
}
