//! A spec in words, for `policy explain`, `doctor` and `hook run`.

use super::{Identity, SandboxSpec, ViewKind};
use crate::capability::listed;
use crate::model::Exec;
use crate::policy::{Changes, Limit, LimitedBy, OnWithdraw};

impl SandboxSpec {
    /// The spec for people, as labelled lines.
    pub fn explain(&self) -> Vec<(&'static str, String)> {
        let grant = &self.grant;
        let either = |flag: bool, yes: &str, no: &str| String::from(if flag { yes } else { no });
        let by_cgroup = self.limited_by == LimitedBy::Cgroup;
        let has_sandboxed_programs = matches!(grant.exec, Exec::Confined | Exec::Isolated);

        let mut lines = grant.capabilities().map(|capability| capability.explain()).concat();
        lines.extend(self.explain_view());
        lines.extend([
            ("user", self.explain_user()),
            ("config dir", self.explain_config_dir()),
            ("signal credentials", either(grant.signal_credentials, "shown", "withheld")),
            ("if withdrawn", either(self.on_withdraw == OnWithdraw::Cancel, "cancel", "finish")),
            ("limits", self.explain_limits()),
        ]);
        lines.extend(
            has_sandboxed_programs
                .then(|| ("limited by", either(by_cgroup, "a cgroup", "polling"))),
        );
        lines.extend(
            self.approval.then(|| ("approval", "each deployment is held until approved".into())),
        );
        lines.extend(grant.reboot.then(|| ("reboots", "yes".into())));
        lines.extend(self.missing_walls.iter().map(|wall| ("missing wall", wall.clone())));
        lines
    }

    fn explain_view(&self) -> Vec<(&'static str, String)> {
        let sees = "the system as any local user does, without Heat's credentials";
        let changes = match self.grant.changes {
            Changes::Direct => None,
            Changes::Commit => Some("commit: those inside `write` are applied, all or none"),
            Changes::Discard => Some("discard: none reaches the machine"),
            Changes::Keep => Some("keep: they stay in its workspace, which `disk` bounds"),
        };
        let lines = [
            ("also sees", (self.view.kind != ViewKind::Machine).then_some(sees)),
            ("changes", changes),
            ("privileged files", self.grant.privileged_files.then_some("may be committed")),
        ];
        lines.into_iter().filter_map(|(label, text)| Some((label, text?.into()))).collect()
    }

    fn explain_user(&self) -> String {
        let awaits_ids = self.grant.has_own_ids() && self.first_id.is_none();
        match (self.identity, &self.grant.user) {
            (Identity::User(_), Some(name)) => name.clone(),
            (Identity::User(_), None) if awaits_ids => "a uid that no other tenant has".into(),
            (Identity::User(user), None) => format!("uid {}", user.uid),
            (Identity::Agent, _) => "the agent's, without capabilities".into(),
            (Identity::AgentOverridingModes, _) => "the agent's, able to write any file".into(),
            (Identity::RootOfCopy, _) if self.grant.has_own_ids() => {
                "root, of its copy only, with ids that no other tenant has".into()
            }
            (Identity::RootOfCopy, _) => "root, of its copy only".into(),
        }
    }

    fn explain_config_dir(&self) -> String {
        match &self.view.config_dir {
            Some(dir) if self.view.kind == ViewKind::Machine => dir.display().to_string(),
            Some(dir) => format!("a fresh one for each run, at {}", dir.display()),
            None => "a fresh one for each run".into(),
        }
    }

    fn explain_limits(&self) -> String {
        let limit = |limit: &Limit| {
            let (key, _, value) = self.grant.limits.describe(*limit);
            Some(format!("{key} {}", value?.trim_matches('"')))
        };
        let cpu = self.grant.cpu.map(|cpu| format!("cpu {cpu}"));
        listed(Limit::ON_A_RUN.iter().filter_map(limit).chain(cpu), "none")
    }
}
