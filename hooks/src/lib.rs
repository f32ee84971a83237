//! Runs the programs that a site configures: prologs, epilogs, the submit filter, and those for mail and repairs.
//!
//! It blocks and starts no thread, so a freshly forked process can use it too.

mod chores;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

pub use chores::Chores;
use drover_model::text::excerpt;
use drover_model::variables::Variable;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// Bytes of each stream that are read.
const MAX_OUTPUT: u64 = 1 << 20;
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub type Environment = BTreeMap<OsString, OsString>;

/// The programs of one setting, which share a time limit.
pub struct Hook {
    programs: Vec<PathBuf>,
    timeout: Duration,
    began: Instant,
    is_moot: Box<dyn Fn() -> bool>,
}

/// How one program is to be run.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub environment: Environment,
    pub arguments: Vec<OsString>,
    pub input: Vec<u8>,
    /// Without it, the caller's.
    pub directory: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub program: PathBuf,
    pub what: String,
    /// Set if the program itself chose to fail.
    pub code: Option<u8>,
    pub output: Output,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.program.display(), self.what)?;
        self.output.stderr.lines().next_back().map_or(Ok(()), |line| write!(f, ": {}", excerpt(line)))
    }
}

impl Failure {
    fn new(program: &Path, what: String) -> Failure {
        Failure { program: program.into(), what, code: None, output: Output::default() }
    }
}

impl Call {
    /// Nothing of the daemon's own environment is passed on.
    pub fn with(context: &str, variables: impl IntoIterator<Item = Variable>) -> Call {
        let mut call = Call { directory: Some("/".into()), ..Call::default() };
        call.environment.insert("PATH".into(), SYSTEM_PATH.into());
        call.environment.insert("SLURM_SCRIPT_CONTEXT".into(), context.into());
        for Variable { name, value } in variables {
            call.environment.extend(value.map(|value| (name.into(), value.into())));
        }
        call
    }
}

impl Hook {
    /// A directory's executable files run in the order of their names. Those that a pattern matches run in the
    /// reverse order, as in Slurm.
    pub fn at(path: &str, timeout: Duration) -> Result<Hook, Failure> {
        let path = Path::new(path);
        let programs = match path.ancestors().find(|dir| !is_pattern(dir)).filter(|dir| *dir != path) {
            Some(dir) => {
                executables(dir, path.strip_prefix(dir).unwrap_or(path)).map(|found| found.into_iter().rev().collect())
            }
            None if path.is_dir() => executables(path, Path::new("*")),
            None => Ok(vec![path.into()]),
        };
        let programs = programs.map_err(|error| Failure::new(path, format!("cannot be listed: {error}")))?;
        Ok(Hook { programs, timeout, began: Instant::now(), is_moot: Box::new(|| false) })
    }

    /// Kills the running program once `is_moot` says so, as if its time were up.
    pub fn unless(self, is_moot: impl Fn() -> bool + 'static) -> Hook {
        Hook { is_moot: Box::new(is_moot), ..self }
    }

    /// Whether there is anything to run, and all of it can be.
    pub fn is_runnable(&self) -> bool {
        !self.programs.is_empty() && self.programs.iter().all(|program| is_program(program))
    }

    /// Stops at the first that fails.
    pub fn run_all(mut self, call: &Call) -> Result<(), Failure> {
        while self.run_next(call)?.is_some() {}
        Ok(())
    }

    /// `None` once all have run.
    pub fn run_next(&mut self, call: &Call) -> Result<Option<Output>, Failure> {
        if self.programs.is_empty() {
            return Ok(None);
        }
        let program = self.programs.remove(0);
        let (status, output) = self
            .run(&program, call)
            .map_err(|error| Failure::new(&program, format!("cannot be run: {}", explain(&program, &error))))?;
        let what = match status {
            Some(status) if status.success() => return Ok(Some(output)),
            Some(status) if status.code().is_some() => format!("exited with status {}", status.code().unwrap_or(0)),
            Some(status) => format!("was killed by signal {}", status.signal().unwrap_or(0)),
            None if (self.is_moot)() => "was stopped".into(),
            None => format!("did not finish in {:?}", self.timeout),
        };
        Err(Failure { program, what, code: status.and_then(|status| status.code()).map(|code| code as u8), output })
    }

    /// Its streams are files, so that a process which it leaves behind holds nothing up.
    fn run(&self, program: &Path, call: &Call) -> io::Result<(Option<ExitStatus>, Output)> {
        let file = || memfd_create(c"hook", MFdFlags::MFD_CLOEXEC).map(File::from);
        let (mut stdin, stdout, stderr) = (file()?, file()?, file()?);
        stdin.write_all(&call.input).and_then(|()| stdin.rewind())?;
        let mut command = Command::new(program);
        command.args(&call.arguments).env_clear().envs(&call.environment).process_group(0);
        if let Some(directory) = &call.directory {
            command.current_dir(directory);
        }
        let status =
            self.wait(command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?)?;
        let stderr = String::from_utf8_lossy(&content(stderr)?).trim_end().to_owned();
        Ok((status, Output { stdout: content(stdout)?, stderr }))
    }

    /// `None` if it had to be killed.
    fn wait(&self, mut child: Child) -> io::Result<Option<ExitStatus>> {
        let began = Instant::now();
        while self.began.elapsed() < self.timeout && !(self.is_moot)() {
            if let Some(status) = child.try_wait()? {
                return Ok(Some(status));
            }
            std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_micros(200), Duration::from_millis(100)));
        }
        killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL).ok();
        child.kill().and_then(|()| child.wait()).map(|_| None)
    }
}

fn content(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes).map(|_| bytes)
}

fn is_pattern(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '[']) && !path.exists()
}

/// Sorted, and without hidden files and editors' backups. `dir` must be there, so that a lost mount is noticed.
fn executables(dir: &Path, pattern: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(dir)?;
    let pattern = Path::new(&glob::Pattern::escape(&dir.to_string_lossy())).join(pattern);
    let mut found: Vec<PathBuf> = glob::glob(&pattern.to_string_lossy()).map_err(io::Error::other)?.flatten().collect();
    found.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        is_program(path) && !name.starts_with('.') && !name.ends_with('~')
    });
    Ok(found)
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The kernel says "no such file" of a script's interpreter too.
fn explain(program: &Path, error: &std::io::Error) -> String {
    if error.kind() != std::io::ErrorKind::NotFound {
        return error.to_string();
    }
    let mut start = Vec::new();
    match std::fs::File::open(program)
        .and_then(|file| std::io::Read::read_to_end(&mut std::io::Read::take(file, 256), &mut start))
    {
        Ok(_)
            if start
                .split(|byte| *byte == b'\n')
                .next()
                .is_some_and(|line| line.starts_with(b"#!") && line.contains(&b'\r')) =>
        {
            "it has DOS line breaks; convert it with dos2unix".into()
        }
        Ok(_) => "its interpreter does not exist".into(),
        Err(_) if program.to_string_lossy().contains(' ') => format!("{error}; a program is named without arguments"),
        Err(_) => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AMPLE: Duration = Duration::from_secs(60);

    fn outputs(path: &Path) -> String {
        let mut hook = Hook::at(path.to_str().unwrap(), AMPLE).unwrap();
        String::from_utf8(
            std::iter::from_fn(|| hook.run_next(&Call::default()).unwrap()).flat_map(|out| out.stdout).collect(),
        )
        .unwrap()
    }

    /// One test, because a file that one thread is writing cannot be executed while another thread forks.
    #[test]
    fn order_failure_and_time_limit() {
        let dir = tempfile::tempdir().unwrap();
        let script = |name: &str, text: &str| {
            fs::write(dir.path().join(name), format!("#!/bin/sh\n{text}\n")).unwrap();
            fs::set_permissions(dir.path().join(name), fs::Permissions::from_mode(0o755)).unwrap();
            dir.path().join(name).to_str().unwrap().to_owned()
        };
        for name in ["20-b.sh", "10-a.sh", "30-c", "10-a.sh~", ".hidden"] {
            script(name, &format!("echo {name}"));
        }
        fs::write(dir.path().join("README"), "not a program").unwrap();
        assert_eq!(outputs(dir.path()), "10-a.sh\n20-b.sh\n30-c\n");
        assert_eq!(outputs(&dir.path().join("*.sh")), "20-b.sh\n10-a.sh\n");
        assert_eq!(outputs(&dir.path().join("[2-3]?-*")), "30-c\n20-b.sh\n");

        let failure = |path: &str, timeout| Hook::at(path, timeout).unwrap().run_all(&Call::with("", [])).unwrap_err();
        assert!(
            failure(&script("bad", "echo why >&2; exit 3"), AMPLE)
                .to_string()
                .ends_with("bad exited with status 3: why")
        );
        assert_eq!(failure(&script("slow", "sleep 600"), Duration::from_millis(50)).what, "did not finish in 50ms");
        assert!(failure("/no/such/program", AMPLE).what.starts_with("cannot be run: No such file"));
        assert!(failure("/bin/true -x", AMPLE).what.ends_with("a program is named without arguments"));
        let odd = script("odd", "");
        for (text, cause) in
            [("#!/bin/sh\r\ntrue\r\n", "DOS line breaks"), ("#!/no/sh\n", "its interpreter does not exist")]
        {
            std::fs::write(&odd, text).unwrap();
            assert!(failure(&odd, AMPLE).what.contains(cause));
        }
    }
}
