//! The pseudo-terminals of `srun --pty` and `srun --unbuffered`.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use drover_model::tasks::Terminal;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use nix::sys::termios::{self, SetArg};
use nix::{libc, pty};

/// The shepherd's end, and the task's.
pub fn open(size: Terminal) -> io::Result<(File, OwnedFd)> {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let master = pty::posix_openpt(flags | OFlag::O_NONBLOCK)?;
    pty::unlockpt(&master)?;
    let of_task = nix::fcntl::open(pty::ptsname_r(&master)?.as_str(), flags, Mode::empty())?;
    let master = File::from(OwnedFd::from(master));
    resize(&master, size).map(|()| (master, of_task))
}

/// One that passes bytes on as they are, like a pipe.
pub fn open_raw() -> io::Result<(File, OwnedFd)> {
    let (master, of_task) = open(Terminal { rank: 0, rows: 0, columns: 0 })?;
    let mut settings = termios::tcgetattr(&of_task)?;
    termios::cfmakeraw(&mut settings);
    termios::tcsetattr(&of_task, SetArg::TCSANOW, &settings)?;
    Ok((master, of_task))
}

#[allow(unsafe_code)]
pub fn resize(master: &File, Terminal { rows, columns, .. }: Terminal) -> io::Result<()> {
    let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request reads one `winsize`, which outlives the call.
    Ok(Errno::result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSWINSZ, &size) }).map(drop)?)
}

/// Makes it the controlling terminal of this process, which leads a new session.
#[allow(unsafe_code)]
pub fn take_control(terminal: &OwnedFd) -> nix::Result<()> {
    // SAFETY: this request touches no memory.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSCTTY, 0) }).map(drop)
}
