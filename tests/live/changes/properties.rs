//! Random sequences of file operations. `HEATSHIELD_SEEDS=FIRST..END` chooses others.

use fastrand::Rng;

use super::*;

/// What a sequence may hold beside the operations that are always there.
#[derive(Clone, Copy, PartialEq)]
enum Also {
    /// `mv` copies a directory of the machine, which would split links that lead out of it. So these
    /// come before any hard link, as does the first tree, whose links a copy would split too.
    DirectoryRenames,
    HardLinks,
}

fn path(rng: &mut Rng) -> String {
    let names = (0..[1, 1, 2, 2, 2, 3][rng.usize(..6)]).map(|_| ["a", "b", "c"][rng.usize(..3)]);
    Vec::from_iter(names).join("/")
}

/// Many fail, as their path is missing or of the wrong kind. They must fail alike in both trees.
fn operation(rng: &mut Rng, also: Also) -> String {
    let (one, other, number) = (path(rng), path(rng), rng.u16(..));
    let id = |rng: &mut Rng| [0, 33, 1000, 65_534][rng.usize(..4)];
    match rng.usize(..24) {
        0..=2 => format!("mkdir -p {one}"),
        3..=5 => format!("[ -p {one} ] || echo {number} >{one}"),
        6 => format!("[ -p {one} ] || echo {number} >>{one}"),
        7 => format!("[ -f {one} ] && true >>{one}"),
        8 => format!("[ -f {one} ] && truncate -s {} {one}", [0, 2, 70_000][rng.usize(..3)]),
        9 | 10 if also == Also::DirectoryRenames => {
            format!("[ -d {one} ] && [ ! -e {other} ] && [ ! -L {other} ] && mv -T {one} {other}")
        }
        9 | 10 => format!("ln -fT {one} {other}"),
        11 | 12 => format!("[ -d {one} ] || mv -T {one} {other}"),
        13 => format!("ln -sfT nowhere/{number} {one}"),
        14 => format!("chmod {:o} {one}; [ -d {one} ] && chmod g+s {one}", rng.u16(..0o2000)),
        15 => format!("chown -h {}:{} {one}", id(rng), id(rng)),
        16 => format!("setfattr -n user.{} -v v{number} {one}", rng.u8(..2)),
        17 => format!("setfattr -x user.{} {one}", rng.u8(..2)),
        18 => format!("[ -p {one} ] || setfacl -m u:{}:rw {one}", id(rng)),
        19 => format!("rm -rf {one}"),
        20 => format!("[ -d {one} ] && rm -r {one} && echo {number} >{one}"),
        21 => format!("rm -rf {one}; mkdir {one} && echo {number} >{one}/a"),
        22 => format!("mkfifo {one}"),
        _ => format!("[ -f {one} ] && setcap cap_net_raw+p {one}"),
    }
}

fn sequence(rng: &mut Rng, count: usize, also: Also) -> Vec<String> {
    (0..count).map(|_| operation(rng, also)).collect()
}

fn lines(operations: &[String]) -> String {
    format!("set +e; umask 022; exec 2>/dev/null\n{}\ntrue", operations.join("\n"))
}

fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("HEATSHIELD_SEEDS").unwrap_or("0..40".into());
    let (first, end) = range.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// Two servers with the same random tree, and what to do to it. Odd seeds have checkpoints.
fn case(seed: u64) -> ([Server; 2], String) {
    let rng = &mut Rng::with_seed(seed);
    let first = lines(&sequence(rng, 60, Also::DirectoryRenames));
    let mut operations =
        [sequence(rng, 20, Also::DirectoryRenames), sequence(rng, 30, Also::HardLinks)].concat();
    for _ in 0..seed % 2 * 4 {
        operations.insert(rng.usize(..operations.len()), "systemctl daemon-reload".into());
    }
    // These come last, since only the machine's own root can write a file without clearing them.
    operations.extend(["u+s", "g+s"].map(|bit| format!("chmod {bit} {}", path(rng))));
    let grant = "write = ['{root}/srv']\nservices = ['app']\nprivileged_files = true";
    let servers = [(); 2].map(|()| Server::granting(grant));
    servers.iter().for_each(|server| _ = server.directly(&first));
    (servers, lines(&operations))
}

#[test]
fn a_commit_gives_the_tree_of_a_direct_run_and_undo_gives_back_the_first() {
    for seed in seeds() {
        let ([isolated, direct], operations) = case(seed);
        let (first, context) = (isolated.tree(), format!("seed {seed}:\n{operations}"));
        direct.directly(&operations);
        let applied = isolated.isolated(&operations);
        assert_eq!(applied.status(), "complete", "{context}\n{}", applied.signal());
        assert_same(&isolated.tree(), &direct.tree(), &context);
        assert_ne!(isolated.tree(), first, "{context}");

        isolated.run(&["diff", id_of(&applied)]).ok();
        isolated.run(&["undo", id_of(&applied)]).ok();
        assert_same(&isolated.tree(), &first, &format!("after undo, {context}"));
        isolated.assert_settled();
    }
}

#[test]
fn a_run_that_fails_after_checkpoints_leaves_the_first_tree() {
    for seed in seeds().filter(|seed| seed % 2 == 1) {
        let ([server, _], operations) = case(seed);
        let first = server.tree();
        server.isolated(&format!("{operations}\nexit 3")).failed_with("were rolled back");
        assert_same(&server.tree(), &first, &format!("seed {seed}:\n{operations}"));
        assert_eq!(server.displaced(), [""; 0], "seed {seed}");
        server.assert_settled();
    }
}
