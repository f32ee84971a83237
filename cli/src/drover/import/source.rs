//! Reads a file of Slurm's together with those that it includes.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use super::syntax;

/// These hold for all the files together, since a file that includes another twice doubles the work.
const MOST_BYTES: u64 = 16 << 20;
const MOST_FILES: usize = 10_000;
const DEEPEST: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    /// Relative to the folder of `slurm.conf`, if it is in there.
    pub file: String,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

pub struct Statement {
    pub place: Place,
    pub text: String,
}

pub struct Source {
    folder: PathBuf,
    /// What `%c` stands for, once a statement has named the cluster.
    cluster: Option<String>,
    /// The files that are being read, the outermost first.
    open: Vec<PathBuf>,
    bytes_read: u64,
    pub files: Vec<String>,
    /// Where an `Include` was not followed to the letter.
    pub remarks: Vec<(Place, String)>,
}

impl Source {
    pub fn beside(slurm_conf: &Path) -> Source {
        let folder = slurm_conf.parent().unwrap_or(Path::new("")).to_owned();
        Source { folder, cluster: None, open: Vec::new(), bytes_read: 0, files: Vec::new(), remarks: Vec::new() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    pub fn read_if_there(&mut self, name: &str) -> anyhow::Result<Vec<Statement>> {
        if self.has(name) { self.read(&self.folder.join(name)) } else { Ok(Vec::new()) }
    }

    pub fn read(&mut self, path: &Path) -> anyhow::Result<Vec<Statement>> {
        let file = path.strip_prefix(&self.folder).unwrap_or(path).display().to_string();
        let text = self.text(path).with_context(|| format!("cannot read {}", path.display()))?;
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        ensure!(!self.open.contains(&identity), "{file} includes itself");
        ensure!(self.open.len() < DEEPEST, "files are included more than {DEEPEST} deep");
        self.open.push(identity);
        self.files.push(file.clone());

        let mut statements = Vec::new();
        for (line, text) in syntax::statements(&text) {
            let place = Place { file: file.clone(), line };
            if let Some(pattern) = syntax::included(&text) {
                statements.extend(self.include(pattern, &place).with_context(|| format!("{file}, line {line}"))?);
                continue;
            }
            if let Some((_, name, _)) = syntax::pair(&text).filter(|(key, ..)| key.eq_ignore_ascii_case("ClusterName"))
            {
                self.cluster = Some(name.to_lowercase());
            }
            statements.push(Statement { place, text });
        }
        self.open.pop();
        Ok(statements)
    }

    /// Bytes that are not UTF-8 do no harm in a comment, and are noticed in a value that is used.
    fn text(&mut self, path: &Path) -> anyhow::Result<String> {
        let mut bytes = Vec::new();
        self.bytes_read += File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64;
        ensure!(self.bytes_read <= MOST_BYTES, "the configuration is longer than the limit of {MOST_BYTES} bytes");
        ensure!(self.files.len() < MOST_FILES, "the configuration has more than {MOST_FILES} files");
        ensure!(!bytes.contains(&0), "it is saved as UTF-16, or is not text; save it as UTF-8");
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn include(&mut self, pattern: &str, place: &Place) -> anyhow::Result<Vec<Statement>> {
        let pattern = match &self.cluster {
            Some(cluster) => pattern.replace("%c", cluster),
            None if pattern.contains("%c") => bail!("%c stands for the ClusterName, which must come before it"),
            None => pattern.into(),
        };
        let path = self.folder.join(&pattern);
        let mut found = matching(&self.folder, Path::new(&pattern));
        // A copy of /etc/slurm still names the original's files.
        if found.is_empty() && Path::new(&pattern).is_absolute() {
            let tails = (1..path.iter().count()).map(|skipped| path.iter().skip(skipped).collect::<PathBuf>());
            let mut copies = tails.map(|tail| (matching(&self.folder, &tail), tail));
            let is_named = |tail: &Path| tail.iter().next().is_some_and(|first| !is_pattern(&first.to_string_lossy()));
            if let Some((copies, tail)) = copies.find(|(copies, tail)| !copies.is_empty() && is_named(tail)) {
                let remark = format!("{pattern} is not there, so {} was read from this folder", tail.display());
                self.remarks.push((place.clone(), remark));
                found = copies;
            }
        }
        match (found.is_empty(), is_pattern(&pattern)) {
            (true, true) => self.remarks.push((place.clone(), format!("no file matches {pattern}"))),
            // Reading it says why it is not there.
            (true, false) => found.push(path),
            (false, _) => {}
        }
        found.iter().try_fold(Vec::new(), |mut statements, path| {
            statements.extend(self.read(path)?);
            Ok(statements)
        })
    }
}

fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The files that `pattern` stands for, in the order of their names. As in a shell, it does not find hidden files.
fn matching(folder: &Path, pattern: &Path) -> Vec<PathBuf> {
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(&pattern.to_string_lossy(), options).into_iter().flatten().flatten();
    paths.take(MOST_FILES + 1).filter(|path| path.is_file()).collect()
}
