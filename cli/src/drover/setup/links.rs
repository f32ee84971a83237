//! `drover link`: Slurm's names as links to this program. Nothing of an installed Slurm is replaced or hidden.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use drover_transport::daemon::create_dir;

use crate::failure::Outcome;
use crate::slurm::COMMANDS;

/// Under sudo or a package manager, PATH lacks what users have on theirs.
const USUAL_DIRS: [&str; 4] = ["/usr/local/bin", "/usr/bin", "/usr/local/slurm/bin", "/opt/slurm/bin"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the links go [default: beside this program]
    dir: Option<PathBuf>,
    /// Take them away again
    #[arg(long)]
    remove: bool,
}

pub fn run(Arguments { dir, remove }: Arguments) -> Outcome {
    // A package may be installed into an image, where there is no /proc.
    let program =
        std::env::current_exe().or_else(|_| fs::canonicalize(std::env::args_os().next().unwrap_or_default()))?;
    let dir = dir.unwrap_or_else(|| program.with_file_name(""));
    if !remove {
        return Ok(link(&program, &dir).map(|()| 0)?);
    }
    for link in names_in(&dir).filter(|file| is_ours(file)) {
        fs::remove_file(&link).with_context(|| format!("cannot remove {}", link.display()))?;
    }
    Ok(0)
}

fn names_in(dir: &Path) -> impl Iterator<Item = PathBuf> {
    COMMANDS.iter().map(|command| dir.join(command.name))
}

fn is_ours(file: &Path) -> bool {
    fs::read_link(file).is_ok_and(|target| target.ends_with("drover"))
}

/// It makes all of them or none, since some commands of each system would be the worst.
pub fn link(program: &Path, dir: &Path) -> anyhow::Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let searched = Vec::from_iter(std::env::split_paths(&path).chain(USUAL_DIRS.map(PathBuf::from)));
    let is_searched =
        dir.canonicalize().is_ok_and(|dir| searched.iter().any(|it| it.canonicalize().is_ok_and(|it| it == dir)));
    let rivals = searched.iter().map(PathBuf::as_path).filter(|_| is_searched).chain([dir]).flat_map(names_in);
    if let Some(other) = rivals.into_iter().find(|file| file.symlink_metadata().is_ok() && !is_ours(file)) {
        bail!(
            "{} is not Drover's, so no links are made in {}. Type `drover sbatch` and so on, or run `drover link DIR` \
             with a new directory, and put that first on PATH",
            other.display(),
            dir.display()
        );
    }
    let make = |link: PathBuf| {
        if fs::read_link(&link).is_ok_and(|target| target == program) {
            return Ok(());
        }
        fs::remove_file(&link).ok();
        std::os::unix::fs::symlink(program, link)
    };
    let made = create_dir(dir, 0o755).and_then(|()| names_in(dir).try_for_each(make));
    made.with_context(|| format!("cannot make links in {}", dir.display()))
}
