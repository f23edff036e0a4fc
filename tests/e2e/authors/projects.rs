use crate::support::*;

fn build_without_tools(node: &Node, dir: &str) -> String {
    let ran = Ran::of(node.command(&["hook", "build", dir]).env("PATH", node.path("bin")));
    assert_eq!(ran.code, 2);
    ran.stderr
}

#[test]
fn a_missing_toolchain_comes_with_its_install_command() {
    let node = Node::new();
    for (language, advice) in [
        ("rust", "rustup target add wasm32-wasip2"),
        ("go", "conda install -c conda-forge go"),
        ("python", "apt install python3"),
        ("js", "conda install -c conda-forge nodejs"),
        ("ts", "conda install -c conda-forge nodejs"),
        ("c", "apt install clang lld wasi-libc"),
    ] {
        node.run(&["hook", "new", language, "--lang", language]).ok();
        assert_contains(
            node.read(&format!("{language}/template.yaml")),
            &format!("\"{language}\""),
        );
        assert_contains(build_without_tools(&node, language), advice);
    }
    node.write_program("bin/cargo", "#!/bin/sh");
    node.write_program("bin/rustc", "#!/bin/sh\necho /no/such/target");
    assert_contains(
        build_without_tools(&node, "rust"),
        "lacks the target wasm32-wasip2; run: rustup",
    );
    node.write_program("bin/clang", "#!/bin/sh\necho crt1-reactor.o");
    assert_contains(build_without_tools(&node, "c"), "no C library for WASI; on Debian");
}

#[test]
fn new_overwrites_nothing_and_takes_only_plain_names() {
    let node = Node::new();
    node.write("mine/hook.toml", "mine");
    for (name, cause) in
        [("mine", "exists already"), ("a\"b", "cannot name a hook"), ("wasm", "meaning of its own")]
    {
        assert_contains(node.run(&["hook", "new", name]).stderr, cause);
    }
    assert_eq!(node.read("mine/hook.toml"), "mine");
    assert!(!node.path("wasm").exists());
}

#[test]
fn build_restores_the_sdk() {
    let node = Node::new();
    node.run(&["hook", "new", "greet", "--lang", "go"]).ok();
    let original = node.read("greet/.heatshield/sdk/hook.go");
    node.write("greet/.heatshield/sdk/hook.go", "of an earlier release");
    node.write("greet/.heatshield/sdk/gone.go", "of an earlier release");
    build_without_tools(&node, "greet");
    assert_eq!(node.read("greet/.heatshield/sdk/hook.go"), original);
    assert!(!node.path("greet/.heatshield/sdk/gone.go").exists());
}

#[test]
fn a_bad_manifest_stops_the_build() {
    let node = Node::new();
    for (manifest, cause) in [
        ("name = 'a'\nwirte = []", "unknown key `wirte`"),
        ("name = 'a'\nwrite = ['etc']", "neither absolute"),
        ("name = 'a'\nhttp = ['example.org']", "a scheme, a host"),
        ("name = '../a'", "`name` must be"),
        ("name = a", "line 1"),
        ("name = 'a'\n[inputs.b]\ndefualt = 1", "the input `b`: unknown key `defualt`"),
        ("name = 'a'\n[inputs.b]\ntype = 'int'", "unknown type `int`"),
        ("name = 'a'\n[outputs.b]\ntype = 'int'", "the output `b`: unknown type"),
        ("name = 'a'\n[inputs.b]\ntype = 'map'\ndefault = 1", "its default must be a map"),
        ("name = 'a'\n[inputs.deploy_action]", "Heat sets"),
        ("\u{feff}name = 'a'\r\n", "cannot tell the hook's language"),
    ] {
        node.write("hook.toml", manifest);
        assert_contains(build_without_tools(&node, "."), cause);
    }
}
