//! Where `drover-probe` is.

use std::env;
use std::path::{Path, PathBuf};

use drover_hooks::is_program;

/// Names the program, as `--probe` does.
pub const PROBE_VARIABLE: &str = "DROVER_PROBE";
const NAME: &str = "drover-probe";

#[derive(Clone, Debug)]
pub enum Program {
    Named(PathBuf),
    /// In the first of these directories that has it.
    Sought(Vec<PathBuf>),
    /// The ports come from a copy of sysfs. A real device that shares a name with one of them is none of our business.
    Unsuited,
}

impl Program {
    pub fn new(named: Option<PathBuf>, sysfs: &Path) -> Program {
        match named {
            Some(file) => Program::Named(file),
            None if sysfs != Path::new("/sys") => Program::Unsuited,
            None => {
                let beside = env::current_exe().ok().and_then(|agent| agent.parent().map(PathBuf::from));
                let path = env::var_os("PATH").unwrap_or_default();
                Program::Sought(
                    beside.into_iter().chain(env::split_paths(&path).filter(|dir| dir.is_absolute())).collect(),
                )
            }
        }
    }

    /// Looks afresh, since it may be installed at any time. The error says how to get it.
    pub fn find(&self) -> Result<PathBuf, String> {
        match self {
            Program::Named(file) if is_program(file) => Ok(file.clone()),
            Program::Named(file) => Err(format!(
                "{}, which --probe or {PROBE_VARIABLE} names, is not an executable file",
                super::process::brief(&file.to_string_lossy())
            )),
            Program::Sought(dirs) => dirs.iter().map(|dir| dir.join(NAME)).find(|file| is_program(file)).ok_or(format!(
                "{NAME} is not installed; build it with `cargo build --release -p {NAME}`, which needs libibverbs-dev \
                 and libclang-dev, and put it beside drover or on the agent's PATH"
            )),
            Program::Unsuited => {
                Err(format!("the ports are read with --sysfs; to probe them, name a program with --probe or {PROBE_VARIABLE}"))
            }
        }
    }
}
