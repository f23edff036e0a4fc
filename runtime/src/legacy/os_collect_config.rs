pub fn main(_: &crate::paths::Paths) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("not built yet")
}
