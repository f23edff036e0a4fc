fn main() -> std::process::ExitCode {
    heatshield::cli::main()
}
