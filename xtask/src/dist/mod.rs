mod binary;

pub use binary::build_binary;

pub fn run(_: &[String]) -> anyhow::Result<()> {
    println!("{}", build_binary()?.display());
    Ok(())
}
