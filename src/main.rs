fn main() -> std::process::ExitCode {
    greylag::app::main(|forwarding| forwarding)
}
