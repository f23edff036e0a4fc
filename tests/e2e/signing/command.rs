//! `heatshield sign` itself.

use super::*;

#[test]
fn bad_arguments_name_their_cause_and_write_nothing() {
    let node = server();
    node.write("a.sh", "true");
    node.write("a.yaml", "a: {get_input: port}");
    node.write("b.yaml", "a: [{get_param: port}]");
    node.write("latin.sh", b"echo \xe9");
    let many = String::from_iter((0..120).map(|n| format!(" --input a{n}=1")));
    for (line, cause) in [
        ("a.sh --group script --input a --input a=1", "the input \"a\" is given twice"),
        ("a.sh --group script --input =1", "--input takes NAME"),
        ("a.sh --group script --option a=1 --option a=1", "the option \"a\" is given twice"),
        ("a.sh --group script --option a", "--option takes NAME=VALUE"),
        ("a.sh --group script --option signature=1", "cannot itself be signed"),
        ("a.sh --group script --expires soon", "such as 2031-06-30"),
        ("a.sh --group script --expires 9000y", "such as 2031-06-30"),
        (&format!("a.sh --group script{many}"), "the limit is 8000"),
        ("a.sh --group a/b", "the group \"a/b\" is unusable"),
        ("a.yaml --group hiera", "`get_input: port`; allow that input with --input"),
        ("a.yaml --group component", "a.yaml is not a software component"),
        ("a.sh --group a.*", "the pattern \"a.*\" is unusable"),
        ("a.sh --group script --input BASH_ENV", "pin it with --input BASH_ENV=VALUE"),
        ("a.sh --group script --input LD_PRELOAD", "chooses the code that runs"),
        ("a.sh --group hiera --as structured", "it is not a map"),
        ("b.yaml --group hiera --as structured", "it calls get_param"),
        ("a.sh --group script --option a={\"list_join\":[]}", "it calls list_join"),
        ("a.sh --group script -o a.sh", "a.sh is there and is no signature"),
        ("a.sh --group script -o lab.key", "lab.key is there and is no signature"),
        ("latin.sh --group script", "latin.sh is not UTF-8"),
        ("none.sh --group script", "failed to read none.sh"),
    ] {
        let ran = Ran::of(node.command(&["sign", "--key", "lab.key"]).args(line.split(' ')));
        assert_eq!(ran.code, 2, "{line}");
        assert_contains(ran.stderr, cause);
    }
    let ran = node.run(&["sign", "a.sh", "--group", "script", "--key", "keys/lab.pub"]);
    assert_contains(ran.stderr, "keys/lab.pub: it is not a secret key");
    assert!(!node.path("a.sh.minisig").exists() && !node.path("a.yaml.minisig").exists());
}

#[test]
fn the_record_does_not_depend_on_the_order_of_flags() {
    let node = server();
    let record = |flags: &str| {
        let signature = node.sign_file("lab", ("a", "true\n"), &Vec::from_iter(flags.split(' ')));
        signature.lines().nth(2).unwrap().to_owned()
    };
    let digest = |text: &str| heatshield::model::Digest::of(text.as_bytes());
    let expected = format!(
        r#"trusted comment: heatshield-deployment-1 {{"config": {{"data": null, "get_input": {{}}, "text": ["{}"]}}, "expires": null, "group": "g", "inputs": {{"a": null, "b": "{}"}}, "options": {{}}, "server": null}}"#,
        digest("true"),
        digest("\"1\"")
    );
    assert_eq!(record("--group g --input a --input b=1"), expected);
    assert_eq!(record("--input b=1 --input a --group g"), expected);
}

#[test]
fn each_signature_of_one_file_can_have_a_name_of_its_own() {
    let node = server();
    node.write("a.sh", "true");
    node.run(&["sign", "a.sh", "--key", "lab.key", "--group", "script", "--output", "b"]).ok();
    node.deploy(with_signature(deployment("script", "true"), &node.read("b"))).complete();
    assert!(!node.path("a.sh.minisig").exists());
}
