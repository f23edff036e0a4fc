//! Who may sign deployments, and which ways to root need no signature.

use super::Finding;
use crate::catalog::Catalog;
use crate::model::Kind;
use crate::paths::Paths;
use crate::policy::{Policy, TableName};
use crate::signing::Key;

/// Who may sign a table's deployments, and a problem for each key file that is unusable.
pub fn signers(keys: Vec<Key>) -> Vec<Finding> {
    let fix = "install each minisign public key where `signed_by` says, so that only root can \
        write it and its directory";
    if keys.is_empty() {
        return vec![Finding::warning("no group has a key file yet, so each is refused", fix)];
    }
    let finding = |key: Key| match key.error {
        Some(error) => Finding::problem(error, fix),
        None => Finding::ok(format!("takes what is signed by {key}")),
    };
    keys.into_iter().map(finding).collect()
}

/// A sender picks the group, so one unsigned way to root undoes every `signed_by`.
pub fn ways_round(
    catalog: &mut Catalog<'_>,
    names: &[TableName],
    paths: &Paths,
    policy: &Policy,
) -> Vec<Finding> {
    let has_keys = |name: &TableName| policy.key_files(name, paths).is_some();
    if !names.iter().any(has_keys) {
        return Vec::new();
    }
    let mut ways = Vec::new();
    for name in names.iter().filter(|name| !has_keys(name)) {
        let fix =
            "give its table `signed_by`; `native_fallback = false` stops a hook that has none";
        ways.extend(catalog.info(name).root.then(|| (format!("{name}: it amounts to root"), fix)));
    }
    let guards_merging = policy.signed_by(&Kind::Merged, paths).is_ok_and(|all| !all.is_empty());
    if policy.check_merging(paths).is_ok() && !guards_merging {
        let fix = "set `merge_config = false`, or give [hook.os-apply-config] `signed_by`";
        ways.push(("merging feeds root's templates".into(), fix));
    }
    if policy.trust_metadata {
        ways.push(("metadata may set the agent's command".into(), "remove `trust_metadata`"));
    }
    let warning = |(way, fix)| Finding::warning(format!("{way}, and needs no signature"), fix);
    ways.into_iter().map(warning).collect()
}
