//! The user's terminal, while it stands in for a task's.

use std::io::stdin;

use drover_model::tasks::{Terminal, ToTasks};
use nix::libc;
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};

use super::Broadcast;

/// Keys go to the task as they are typed, Ctrl-C among them, until this is dropped.
pub struct RawTerminal(Termios);

impl RawTerminal {
    pub fn enter() -> Option<RawTerminal> {
        let saved = tcgetattr(stdin()).ok()?;
        let mut raw = saved.clone();
        cfmakeraw(&mut raw);
        tcsetattr(stdin(), SetArg::TCSANOW, &raw).ok().map(|()| RawTerminal(saved))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        tcsetattr(stdin(), SetArg::TCSANOW, &self.0).ok();
    }
}

/// `None` if standard input is no terminal.
#[allow(unsafe_code)]
pub fn terminal_size() -> Option<Terminal> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request writes one `winsize`, which outlives the call.
    let outcome = unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCGWINSZ, &mut size) };
    (outcome == 0).then_some(Terminal { rank: 0, rows: size.ws_row, columns: size.ws_col })
}

pub fn follow_resizes(nodes: Broadcast) -> std::io::Result<()> {
    let mut changes = signal(SignalKind::window_change())?;
    tokio::spawn(async move {
        while changes.recv().await.is_some() {
            terminal_size().into_iter().for_each(|size| nodes.send(&ToTasks::Resize(size)));
        }
    });
    Ok(())
}
