fn main() -> std::process::ExitCode {
    greylag::cli::main()
}
