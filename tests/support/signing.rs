//! Keys of a test's own, and deployments that the real `heatshield sign` has signed with them.

use super::{Edit, Node, Value};

/// The line of policy that trusts the key `lab`.
pub const SIGNED_BY_LAB: &str = "signed_by = ['{root}/keys/lab.pub']\n";

impl Node {
    /// Writes `keys/NAME.pub` and `NAME.key`, and returns the key's id.
    pub fn new_key(&self, name: &str) -> String {
        let pair = minisign::KeyPair::generate_unencrypted_keypair().unwrap();
        self.write(&format!("keys/{name}.pub"), pair.pk.to_box().unwrap().into_string());
        self.write(&format!("{name}.key"), pair.sk.to_box(None).unwrap().into_string());
        heatshield::catalog::signature::key_id(pair.pk.keynum())
    }

    /// Writes a file and signs it. Returns the signature.
    #[track_caller]
    pub fn sign_file(&self, key: &str, (name, text): (&str, &str), flags: &[&str]) -> String {
        let (file, key) = (self.write(name, text), format!("{key}.key"));
        self.run(&[&["sign", &file, "--key", &key], flags].concat()).ok();
        self.read(&format!("{name}.minisig"))
    }

    /// The deployment, with a signature for its group and config.
    #[track_caller]
    pub fn signed(&self, key: &str, deployment: Value, flags: &[&str]) -> Value {
        let (name, text) = match &deployment["config"] {
            Value::String(text) => ("config", text.clone()),
            data => ("config.json", data.to_string()),
        };
        let flags = [&["--group", deployment["group"].as_str().unwrap()], flags].concat();
        let signature = self.sign_file(key, (name, &text), &flags);
        with_signature(deployment, &signature)
    }
}

/// The deployment with this signature, and under a new id.
pub fn with_signature(mut deployment: Value, signature: &str) -> Value {
    deployment["options"]["signature"] = signature.into();
    deployment.with("id", uuid::Uuid::new_v4().to_string())
}
