fn main() -> std::process::ExitCode {
    gan_refine::cli::main()
}
