//! The standard streams of a task, which it opens itself once it is the job's user.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use nix::unistd;

use super::child::{Complaint, failed_to};
use super::terminal;

/// One of a process's three standard streams.
pub enum Stdio {
    Null,
    Pipe(OwnedFd),
    /// It becomes the controlling terminal.
    Terminal(OwnedFd),
    File(PathBuf),
}

impl Stdio {
    pub fn descriptor(&self) -> Option<&OwnedFd> {
        match self {
            Stdio::Pipe(descriptor) | Stdio::Terminal(descriptor) => Some(descriptor),
            Stdio::Null | Stdio::File(_) => None,
        }
    }
}

/// Holds tasks that may share a file until all have opened it, so that none truncates what another has written.
pub struct Rendezvous {
    arrivals: PipeReader,
    absence: PipeWriter,
}

impl Rendezvous {
    /// The shepherd must drop it once it has forked the tasks.
    pub fn new() -> io::Result<Rendezvous> {
        io::pipe().map(|(arrivals, absence)| Rendezvous { arrivals, absence })
    }

    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.arrivals.as_raw_fd(), self.absence.as_raw_fd()]
    }

    /// In a forked process, which never drops its copy.
    fn meet(&self) {
        unistd::close(self.absence.as_raw_fd()).ok();
        (&self.arrivals).read_to_end(&mut Vec::new()).ok();
    }
}

pub fn open_streams(
    [stdin, stdout, stderr]: [Stdio; 3],
    append: bool,
    rendezvous: Option<&Rendezvous>,
) -> Result<(), Complaint> {
    unistd::dup2_stdout(open_output(stdout, append)?).map_err(failed_to("redirect output"))?;
    unistd::dup2_stderr(open_output(stderr, append)?).map_err(failed_to("redirect errors"))?;
    rendezvous.into_iter().for_each(Rendezvous::meet);
    unistd::dup2_stdin(open_input(stdin)?).map_err(failed_to("redirect input"))
}

fn open_input(stdio: Stdio) -> Result<OwnedFd, Complaint> {
    let path = match stdio {
        Stdio::Pipe(pipe) => return Ok(pipe),
        Stdio::Terminal(end) => {
            return terminal::take_control(&end).map(|()| end).map_err(failed_to("use the terminal"));
        }
        Stdio::File(path) => path,
        Stdio::Null => "/dev/null".into(),
    };
    File::open(&path).map(OwnedFd::from).map_err(failed_to(format!("open input file {}", path.display())))
}

fn open_output(stdio: Stdio, append: bool) -> Result<OwnedFd, Complaint> {
    let path = match stdio {
        Stdio::Pipe(end) | Stdio::Terminal(end) => return Ok(end),
        Stdio::File(path) => path,
        Stdio::Null => "/dev/null".into(),
    };
    create_output_file(&path, append)
        .map(OwnedFd::from)
        .map_err(failed_to(format!("open output file {}", path.display())))
}

/// Creates missing directories too. Writes always go to the end, so that several writers do not overwrite each other.
pub fn create_output_file(path: &Path, append: bool) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let open =
        || File::options().write(true).create(true).truncate(!append).custom_flags(OFlag::O_APPEND.bits()).open(path);
    open().or_else(|error| match path.parent() {
        Some(parent) if error.kind() == io::ErrorKind::NotFound => fs::create_dir_all(parent).and_then(|()| open()),
        _ => Err(error),
    })
}
