//! Receives a file from `sbcast`, in a process that runs as the job's user.

use std::fs::{self, File, FileTimes, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use drover_model::tasks::{FileHeader, FromTasks, Input, NumberedEvent, TaskEvent, TaskExit, ToTasks};
use drover_model::{Exit, Timestamp};
use nix::errno::Errno;
use nix::sys::signalfd::SignalFd;

use super::child::{Complaint, Launched, failed_to};
use super::connection::Connection;
use super::launch::Launcher;
use crate::processes;

/// The sender has gone, or the job is ending.
const BROKEN_OFF: Errno = Errno::ECONNRESET;

/// It ends with a notice if it failed, and then with an exit. A sender that hears neither has lost the node.
pub fn receive(launcher: &Launcher, mut sender: Connection) {
    let receiving = Launched::fork(&[sender.descriptor()], || {
        let Some(ToTasks::File(header)) = sender.wait_for_message() else { return Ok(()) };
        let path = Path::new(&header.path);
        let written = launcher
            .become_helper()
            .and_then(|()| replace(path, &header, &mut sender).map_err(failed_to(format!("write {}", path.display()))));
        let mut tell = |event| sender.send(FromTasks::Event(NumberedEvent { number: 0, event }));
        let status = written.err().map_or(0, |Complaint { text, status }| {
            tell(TaskEvent::Notice(text));
            status
        });
        tell(TaskEvent::Exited(TaskExit { rank: 0, exit: Exit::code(status), was_stopped: false }));
        // Closing with input unread would reset the connection, and could lose the answer.
        processes::restore_default_signals().ok();
        while status != BROKEN_OFF as u8 && sender.wait_for_message::<ToTasks>().is_some() {}
        Ok(())
    });
    if let Err(error) = receiving {
        tracing::error!("cannot start a process to receive a file: {error}");
    }
}

/// The file appears whole or not at all, and a program that is running from the old one is not disturbed.
fn replace(path: &Path, header: &FileHeader, sender: &mut Connection) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(old) if old.is_dir() => return Err(Errno::EISDIR.into()),
        Ok(_) if !header.replaces => return Err(Errno::EEXIST.into()),
        Ok(old) if !old.is_file() => return copy(sender, &mut File::options().write(true).open(path)?, None),
        _ => {}
    }
    // The end of the job must not leave the draft behind.
    let signals = crate::spawner::watch_signals()?;
    let draft = path.with_file_name(format!(".sbcast-{}", drover_transport::daemon::unique_key()?));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let written = copy(sender, &mut file, Some(&signals))
        .and_then(|()| label(&file, header))
        .and_then(|()| fs::rename(&draft, path));
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn copy(sender: &mut Connection, file: &mut File, signals: Option<&SignalFd>) -> io::Result<()> {
    while let Some(ToTasks::Input(Input { offset, data })) = sender.wait_unless(signals) {
        if data.is_empty() {
            return Ok(());
        }
        file.write_all(&data)?;
        sender.send(FromTasks::InputTaken(offset.saturating_add(data.len() as u64)));
    }
    Err(BROKEN_OFF.into())
}

fn label(file: &File, header: &FileHeader) -> io::Result<()> {
    let instant = |at: Timestamp| SystemTime::UNIX_EPOCH + Duration::from_millis(at.0.max(0) as u64);
    if let (Some(modified), Some(accessed)) = (header.modified, header.accessed) {
        file.set_times(FileTimes::new().set_modified(instant(modified)).set_accessed(instant(accessed)))?;
    }
    file.set_permissions(Permissions::from_mode(header.mode & 0o777))
}
