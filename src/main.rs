//! The `gribzarr` command.

fn main() -> std::process::ExitCode {
    gribzarr::cli::run(std::env::args_os()).into()
}
