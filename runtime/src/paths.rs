//! Where everything is. One root moves all default locations.

use std::env;
use std::path::{self, Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// What systemd gives a service as its `PATH`.
pub const SERVICE_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// This process's binary, even after an upgrade has replaced its file.
pub const THIS_BINARY: &str = "/proc/self/exe";

#[derive(Clone, Debug)]
pub struct Paths {
    root: PathBuf,
    is_root_named: bool,
    named_policy: Option<PathBuf>,
    moved_state: Option<PathBuf>,
}

/// A path from the environment. An empty value counts as unset.
pub fn from_env(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The root of one who does not act for the machine.
pub fn user_root() -> Result<PathBuf> {
    let state = from_env("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
    Ok(state
        .context("found no home directory; name a place for state with --root")?
        .join("heatshield"))
}

/// `path` with `.` and `..` worked out from its text alone.
pub fn normalized(path: &Path) -> PathBuf {
    let mut out = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = out.pop(),
            Component::CurDir => {}
            part => out.push(part),
        }
    }
    out
}

impl Paths {
    /// What is not given comes from `HEATSHIELD_ROOT` and `HEATSHIELD_POLICY`.
    pub fn new(root: Option<PathBuf>, policy: Option<PathBuf>) -> Result<Self> {
        let root = root.or_else(|| from_env("HEATSHIELD_ROOT"));
        let is_root_named = root.is_some();
        let root = match root {
            Some(root) => normalized(&path::absolute(root)?),
            None if rustix::process::geteuid().is_root() => "/".into(),
            None => user_root()?,
        };
        ensure!(root.to_str().is_some(), "the root {} is not UTF-8", root.display());
        let policy = policy.or_else(|| from_env("HEATSHIELD_POLICY"));
        let named_policy = policy.map(path::absolute).transpose()?;
        Ok(Self { root, is_root_named, named_policy, moved_state: None })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether the root was asked for, and is not the default.
    pub fn is_root_named(&self) -> bool {
        self.is_root_named
    }

    /// Whether this process acts for the machine itself, not for a test, an image or a user.
    pub fn is_system(&self) -> bool {
        self.root == Path::new("/")
    }

    /// The variables that lead another heatshield process to the same places.
    pub fn environment(&self) -> Vec<(&'static str, &Path)> {
        let root = (!self.is_system()).then_some(("HEATSHIELD_ROOT", self.root()));
        let policy = self.named_policy().map(|file| ("HEATSHIELD_POLICY", file));
        root.into_iter().chain(policy).collect()
    }

    /// A default location, such as `/etc/os-collect-config.conf`, under the root.
    pub fn at(&self, location: impl AsRef<Path>) -> PathBuf {
        let location = normalized(location.as_ref());
        self.root.join(location.strip_prefix("/").unwrap_or(&location))
    }

    /// A default location that an environment variable overrides.
    pub fn env_or(&self, variable: &str, location: impl AsRef<Path>) -> PathBuf {
        let named = from_env(variable).and_then(|named| path::absolute(named).ok());
        named.map_or_else(|| self.at(location), |named| normalized(&named))
    }

    pub fn named_policy(&self) -> Option<&Path> {
        self.named_policy.as_deref()
    }

    pub fn policy(&self) -> PathBuf {
        self.named_policy.clone().unwrap_or_else(|| self.at("/etc/heatshield/policy.toml"))
    }

    pub fn policy_dir(&self) -> PathBuf {
        self.policy().with_file_name("policy.d")
    }

    /// A place for state that the Python agent does not have.
    pub fn state(&self, name: &str) -> PathBuf {
        self.moved_state.clone().unwrap_or_else(|| self.at("/var/lib/heatshield")).join(name)
    }

    /// The same places, but for [`state`](Self::state).
    pub fn with_state_in(&self, dir: &Path) -> Self {
        Self { moved_state: Some(dir.into()), ..self.clone() }
    }

    /// The directory for what must not outlast a boot.
    pub fn runtime_dir(&self) -> PathBuf {
        self.at("/var/run/heatshield")
    }

    /// A place in [`runtime_dir`](Self::runtime_dir).
    pub fn runtime(&self, name: &str) -> PathBuf {
        self.runtime_dir().join(name)
    }

    pub fn deployed(&self) -> PathBuf {
        self.env_or("HEAT_CONFIG_DEPLOYED", "/var/lib/heat-config/deployed")
    }

    /// Where early releases of the Python agent kept [`deployed`](Self::deployed).
    pub fn old_deployed(&self) -> PathBuf {
        self.env_or("HEAT_CONFIG_DEPLOYED_OLD", "/var/run/heat-config/deployed")
    }

    /// The list of deployments that one refresh hands from part to part.
    pub fn deployment_list(&self) -> PathBuf {
        self.env_or("HEAT_SHELL_CONFIG", "/var/run/heat-config/heat-config")
    }

    /// The root of os-apply-config's templates.
    pub fn templates(&self) -> PathBuf {
        let standard = self.at("/usr/libexec/os-apply-config/templates");
        let old =
            ["/opt/stack/os-apply-config/templates", "/opt/stack/os-config-applier/templates"];
        let mut found = [standard.clone()].into_iter().chain(old.map(|dir| self.at(dir)));
        from_env("OS_CONFIG_APPLIER_TEMPLATES")
            .or(found.find(|dir| dir.is_dir()))
            .unwrap_or(standard)
    }

    /// Where cloud-init notes this server's id, which on OpenStack is Nova's.
    pub fn instance_id(&self) -> PathBuf {
        self.at("/var/lib/cloud/data/instance-id")
    }

    /// The standard directory of the refresh's phases, and the one of old images.
    pub fn refresh_bases(&self) -> [PathBuf; 2] {
        ["/usr/libexec/os-refresh-config", "/opt/stack/os-config-refresh"].map(|dir| self.at(dir))
    }

    /// The one of those that counts on this machine.
    pub fn refresh_base(&self) -> PathBuf {
        let [standard, old] = self.refresh_bases();
        if old.is_dir() && !standard.is_dir() { old } else { standard }
    }

    pub fn refresh_lock(&self) -> PathBuf {
        self.at("/var/run/os-refresh-config.lock")
    }

    pub fn installed_hooks(&self) -> PathBuf {
        self.at("/var/lib/heat-config/hooks")
    }

    pub fn hook_path(&self) -> Vec<PathBuf> {
        let named = from_env("HEAT_CONFIG_HOOKS").and_then(|dir| path::absolute(dir).ok());
        let standard = [self.at("/usr/libexec/heat-config/hooks"), self.installed_hooks()];
        named.into_iter().chain(standard).collect()
    }
}
