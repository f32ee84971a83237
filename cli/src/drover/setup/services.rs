//! Keeps a daemon running: under systemd where root has that, and otherwise in the background.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, ensure};
use drover_nodeagent::TOKEN_VARIABLE;
use drover_transport::daemon::{PidFile, Role, create_dir, withhold_inherited_descriptors};

use super::links;
use crate::output::complain;
use crate::slurm::people::is_root;

const LOCAL_PROGRAMS: &str = "/usr/local/bin";
const PACKAGED_PROGRAM: &str = "/usr/bin/drover";
const PACKAGED_UNITS: &str = "/usr/lib/systemd/system";
const LOCAL_UNITS: &str = "/etc/systemd/system";

macro_rules! units {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../../../deploy/systemd/", $name)))),*] };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Controller,
    Agent,
    LoginHost,
}

pub enum Started {
    Already,
    Unit(&'static str),
    Process(Child, PathBuf),
}

/// Gives the program that daemons are to run, and puts Slurm's names beside it. Other users cannot run what is in a
/// home directory, and root should not, so root gets a copy.
pub fn install_program() -> anyhow::Result<PathBuf> {
    let mut program = std::env::current_exe()?;
    if is_root() && !program.starts_with("/usr") {
        let copies =
            ["drover-probe", "drover"].map(|name| (program.with_file_name(name), Path::new(LOCAL_PROGRAMS).join(name)));
        for (from, to) in copies.iter().filter(|(from, _)| from.exists()) {
            copy_program(from, to).with_context(|| format!("cannot write {}", to.display()))?;
        }
        program = Path::new(LOCAL_PROGRAMS).join("drover");
    }
    if let Err(error) = links::link(&program, program.parent().unwrap_or(&program)) {
        complain(format_args!("drover: warning: {error:#}"));
    }
    Ok(program)
}

/// The old file may be running.
fn copy_program(from: &Path, to: &Path) -> std::io::Result<()> {
    let draft = to.with_added_extension("new");
    create_dir(Path::new(LOCAL_PROGRAMS), 0o755)?;
    fs::copy(from, &draft)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o755)).and_then(|()| fs::rename(draft, to))
}

fn systemctl(arguments: &[&str]) -> anyhow::Result<String> {
    let output = Command::new("systemctl").args(arguments).output().context("cannot run systemctl")?;
    ensure!(
        output.status.success(),
        "systemctl {}: {}",
        arguments.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Service::Controller => "controller",
            Service::Agent => "agent",
            Service::LoginHost => "login-host",
        }
    }

    /// Its own comes first.
    fn units(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Service::Controller => units!("drover-controller.service"),
            Service::Agent => units!("drover-agent.service", "drover-jobs.service"),
            Service::LoginHost => units!("drover-login-host.service"),
        }
    }

    pub fn state_dir(self) -> PathBuf {
        if self == Service::Controller { Role::Controller } else { Role::Agent }.default_state_dir()
    }

    pub fn is_running(self) -> bool {
        PidFile::holder(&self.state_dir().join("pid")).is_some()
    }

    pub fn start(self, program: &Path) -> anyhow::Result<Started> {
        match () {
            () if self.is_running() => Ok(Started::Already),
            () if is_root() && Path::new("/run/systemd/system").exists() => self.enable(program),
            () => self.detach(program),
        }
    }

    /// A unit that a package or a person has put there is left as it is.
    fn enable(self, program: &Path) -> anyhow::Result<Started> {
        for (name, text) in self.units() {
            let [packaged, local] = [PACKAGED_UNITS, LOCAL_UNITS].map(|dir| Path::new(dir).join(name));
            if !packaged.exists() && !local.exists() {
                let written = fs::write(&local, text.replace(PACKAGED_PROGRAM, &program.to_string_lossy()));
                written.with_context(|| format!("cannot write {}", local.display()))?;
            }
        }
        let (unit, _) = self.units()[0];
        systemctl(&["daemon-reload"])?;
        systemctl(&["enable", "--now", unit])?;
        complain(format_args!("{unit} is started, now and at every boot."));
        Ok(Started::Unit(unit))
    }

    fn detach(self, program: &Path) -> anyhow::Result<Started> {
        let (dir, mut command) = (self.state_dir(), Command::new(program));
        let open = |log| {
            create_dir(&dir, 0o711).and_then(|()| File::options().append(true).create(true).mode(0o600).open(log))
        };
        let log = dir.join("log");
        let file = open(&log).with_context(|| format!("cannot write {}", log.display()))?;
        withhold_inherited_descriptors();
        command.arg(self.name()).env_remove(TOKEN_VARIABLE).current_dir("/").process_group(0);
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?;
        complain(format_args!(
            "`drover {}` is started as process {}, and logs to {}. After a reboot, run this command again.",
            self.name(),
            child.id(),
            log.display()
        ));
        Ok(Started::Process(child, log))
    }
}

impl Started {
    /// `None` for as long as it lives.
    pub fn last_words(&mut self) -> Option<String> {
        match self {
            Started::Already => None,
            Started::Unit(unit) => {
                let result = systemctl(&["show", "--value", "--property=Result", unit]).ok()?;
                (result != "success").then(|| format!("see `journalctl -u {unit}`"))
            }
            Started::Process(child, log) => {
                child.try_wait().ok()??;
                let log = fs::read_to_string(log).unwrap_or_default();
                Some(log.lines().last().unwrap_or("it said nothing").trim_start_matches("drover: error: ").into())
            }
        }
    }
}
