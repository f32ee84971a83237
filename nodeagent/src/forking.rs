//! Makes processes that go on with this program's code.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::{io, ptr};

use drover_hooks::Environment;
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

use crate::cgroups::Cgroup;

/// For a forked process that goes on without an exec, and would otherwise keep other tasks' pipes open.
pub fn close_descriptors_except(kept: &[RawFd]) {
    if close_between(kept).is_ok() {
        return;
    }
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2 && !kept.contains(descriptor)) {
        nix::unistd::close(descriptor).ok();
    }
}

/// It fails before Linux 5.9.
#[allow(unsafe_code)]
fn close_between(kept: &[RawFd]) -> nix::Result<()> {
    let mut bounds = Vec::from_iter(kept.iter().copied().filter(|it| *it > 2).chain([2, RawFd::MAX]));
    bounds.sort_unstable();
    bounds.windows(2).filter(|pair| pair[1] - pair[0] > 1).try_for_each(|pair| {
        // SAFETY: the caller never returns to the code that owns these descriptors.
        Errno::result(unsafe { libc::syscall(libc::SYS_close_range, pair[0] + 1, pair[1] - 1, 0) }).map(drop)
    })
}

/// Runs `child` in a copy of this process, which then exits with the status that it returns.
///
/// The process must have one thread only, as the spawner and the shepherds do.
#[allow(unsafe_code)]
pub fn fork(child: impl FnOnce() -> u8) -> nix::Result<Pid> {
    // SAFETY: with one thread, no lock is held by a thread that the child lacks.
    match unsafe { nix::unistd::fork() }? {
        nix::unistd::ForkResult::Parent { child } => Ok(child),
        nix::unistd::ForkResult::Child => live_as(child),
    }
}

/// Like `fork`, for a child that starts no threads. It is born in `cgroup`: moving a process there takes a lock of the
/// whole kernel, and waits for every CPU.
#[allow(unsafe_code)]
pub fn fork_into(cgroup: &Cgroup, child: impl FnOnce() -> u8) -> io::Result<Pid> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    let directory = File::open(cgroup.path())?;
    // The words of `struct clone_args` that are set: the flags, the signal for the parent, and the cgroup.
    let mut request = [0u64; 11];
    (request[0], request[4], request[10]) = (CLONE_INTO_CGROUP, libc::SIGCHLD as u64, directory.as_raw_fd() as u64);
    // SAFETY: as for `fork`. Without a stack of its own, the child goes on here in a copy of this one.
    match Errno::result(unsafe { libc::syscall(libc::SYS_clone3, request.as_ptr(), size_of_val(&request)) }) {
        Ok(0) => live_as(child),
        Ok(pid) => Ok(Pid::from_raw(pid as i32)),
        // Before Linux 5.7, or where a container forbids the call.
        Err(Errno::ENOSYS | Errno::E2BIG | Errno::EINVAL | Errno::EPERM) => {
            Ok(fork(|| cgroup.take_in(Pid::this()).map_or(1, |()| child()))?)
        }
        Err(error) => Err(error.into()),
    }
}

#[allow(unsafe_code)]
fn live_as(child: impl FnOnce() -> u8) -> ! {
    // Unwinding must not carry on into the parent's code.
    let status = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(u8::MAX);
    // SAFETY: _exit only ends the process, and runs none of the parent's exit handlers.
    unsafe { libc::_exit(status.into()) }
}

/// Runs a program in place of this forked process, and finds it on the new environment's PATH. It returns only if that
/// fails. `Command::exec` would copy the environment three times, and after a fork each page that is written is a fault.
#[allow(unsafe_code)]
pub fn exec(arguments: &[&[u8]], environment: &Environment) -> io::Error {
    let words = arguments.iter().map(|word| [*word, b"", b""]);
    let variables = environment.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()]);
    let (mut text, mut starts) =
        (Vec::with_capacity(16 << 10), Vec::with_capacity(arguments.len() + environment.len()));
    for parts in words.chain(variables) {
        starts.push(text.len());
        parts.iter().for_each(|part| text.extend_from_slice(part));
        text.push(0);
    }
    if arguments.is_empty() || text.iter().filter(|byte| **byte == 0).count() != starts.len() {
        return io::ErrorKind::InvalidInput.into();
    }
    let list =
        |starts: &[usize]| Vec::from_iter(starts.iter().map(|at| text[*at..].as_ptr().cast()).chain([ptr::null()]));
    let (words, variables) = (list(&starts[..arguments.len()]), list(&starts[arguments.len()..]));
    unsafe extern "C" {
        static mut environ: *const *const libc::c_char;
    }
    // SAFETY: the process has one thread. Both lists end in a null pointer, and their strings in a NUL. The old
    // environment is put back before the new one is freed.
    unsafe {
        let old = ptr::replace(&raw mut environ, variables.as_ptr());
        libc::execvp(words[0], words.as_ptr());
        environ = old;
    }
    io::Error::last_os_error()
}

/// Undoes any blocking or ignoring of signals, which a program would otherwise inherit from whoever started the agent.
#[allow(unsafe_code)]
pub fn restore_default_signals() -> nix::Result<()> {
    for number in 1..=libc::SIGRTMAX() {
        // SAFETY: the default action runs none of this program's code.
        unsafe { libc::signal(number, libc::SIG_DFL) };
    }
    nix::sys::signal::SigSet::empty().thread_set_mask()
}
