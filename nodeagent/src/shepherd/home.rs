//! A shepherd's directory in the spool. Having it is what makes a process the attempt's one shepherd.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use drover_model::link::Progress;
use drover_model::tasks::Assignment;
use drover_model::text::joined;
use drover_proto::Message;
use drover_transport::daemon::{PidFile, create_dir, create_private};
use drover_transport::socket;

use super::connection::Connection;
use crate::spool::{CPUS, PID, RESERVE, RESULT, SCRIPT, SOCKET, Spool};

/// One block, which holds the results of a few dozen steps.
const RESERVED: [u8; 4096] = [0; 4096];

pub struct Home {
    dir: PathBuf,
    listener: UnixListener,
    _pid: PidFile,
}

/// A home under a name that is no attempt's. It is kept for the next one, since files are dear beside a short job.
pub struct Vacancy(Option<Home>);

impl Vacancy {
    pub fn none() -> Vacancy {
        Vacancy(None)
    }

    /// `None` if the attempt has a shepherd already. The directory appears whole, so whoever sees it can connect.
    pub fn claim(mut self, spool: &Spool, assignment: &Assignment) -> io::Result<Option<Home>> {
        let (draft, dir) = (spool.vacancy(), spool.dir(assignment.attempt));
        let claimed = self.0.take().map_or_else(|| Home::build(&draft), Ok).and_then(|home| {
            furnish(&draft, assignment)?;
            fs::rename(&draft, &dir)?;
            Ok(Some(Home { dir, ..home }))
        });
        claimed.or_else(|error| {
            fs::remove_dir_all(&draft).ok();
            if error.kind() == io::ErrorKind::DirectoryNotEmpty { Ok(None) } else { Err(error) }
        })
    }
}

impl Drop for Vacancy {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Home::remove);
    }
}

impl Home {
    fn build(dir: &Path) -> io::Result<Home> {
        // An earlier process with this id may have been killed.
        fs::remove_dir_all(dir).ok();
        create_dir(dir, 0o711)?;
        let pid = PidFile::claim(&dir.join(PID))?;
        create_private(&dir.join(RESERVE))?.write_all(&RESERVED)?;
        let listener = socket::bind(&dir.join(SOCKET), 0o600)?;
        listener.set_nonblocking(true)?;
        Ok(Home { dir: dir.into(), listener, _pid: pid })
    }

    /// It is removed instead if its reserve has been spent.
    pub fn vacate(mut self, spool: &Spool) -> Vacancy {
        let mut clear = || {
            fs::rename(&self.dir, spool.vacancy())?;
            self.dir = spool.vacancy();
            while self.listener.accept().is_ok() {}
            for entry in fs::read_dir(&self.dir)? {
                match entry?.file_name() {
                    name if name == RESULT => return Ok(false),
                    name if [PID, RESERVE, SOCKET].iter().any(|kept| name == *kept) => {}
                    name => fs::remove_file(self.dir.join(name))?,
                }
            }
            io::Result::Ok(true)
        };
        if clear().unwrap_or(false) {
            return Vacancy(Some(self));
        }
        self.remove();
        Vacancy::none()
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn script(&self) -> PathBuf {
        self.dir.join(SCRIPT)
    }

    pub fn pmi_socket(&self, step: drover_model::StepId) -> PathBuf {
        self.dir.join(crate::spool::pmi_socket(step))
    }

    pub fn listener(&self) -> &UnixListener {
        &self.listener
    }

    pub fn accept(&self) -> Option<Connection> {
        Connection::new(self.listener.accept().ok().map(|(stream, _)| stream).filter(socket::is_same_user)?).ok()
    }

    pub fn save(&self, result: Progress) -> io::Result<()> {
        let (reserve, bytes) = (self.dir.join(RESERVE), result.into_bytes());
        let mut file = File::options().write(true).open(&reserve)?;
        file.write_all(&bytes)?;
        file.set_len(bytes.len() as u64)?;
        file.sync_all()?;
        fs::rename(reserve, self.dir.join(RESULT))?;
        File::open(&self.dir)?.sync_all()
    }

    pub fn remove(self) {
        fs::remove_dir_all(&self.dir).ok();
    }
}

fn furnish(dir: &Path, assignment: &Assignment) -> io::Result<()> {
    if let Some(payload) = assignment.launch.script.as_ref().and_then(|script| script.payload.as_ref()) {
        let mut script = File::options().write(true).create_new(true).mode(0o600).open(dir.join(SCRIPT))?;
        script.write_all(&payload.script)?;
        script.set_permissions(Permissions::from_mode(0o500))?;
        std::os::unix::fs::fchown(&script, Some(assignment.launch.owner.uid), None)?;
    }
    if assignment.owns_cpus {
        create_private(&dir.join(CPUS))?.write_all(joined(crate::binding::ids(&assignment.cpus), ",").as_bytes())?;
    }
    Ok(())
}
