//! The `gribzarr` command.

fn main() -> std::process::ExitCode {
    gribzarr::run_command(std::env::args_os()).into()
}
