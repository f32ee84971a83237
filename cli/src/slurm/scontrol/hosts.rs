//! `show hostnames` and `show hostlist`, which need no controller.

use std::fs::File;
use std::io::Read;

use drover_model::text::excerpt;
use drover_model::{NodeName, hostlist};

use super::{Done, ERROR, during};
use crate::failure::Failure;
use crate::output::print;

/// Room for the most names that a list may have, each at its longest.
const LARGEST_FILE: usize = hostlist::MAX_NAMES * (NodeName::LONGEST + "\r\n".len());

pub fn expand(list: Option<&str>) -> Done {
    let of_job = || ["SLURM_JOB_NODELIST", "SLURM_NODELIST"].iter().find_map(|name| std::env::var(name).ok());
    let list = list.map(String::from).or_else(of_job).ok_or(Failure::new("host list is empty").within(ERROR))?;
    print(names(&list)?.iter().map(|name| format!("{name}\n")).collect::<String>())
}

/// `source` is the names themselves, the absolute path of a file that has them, or `-` for standard input.
pub fn compress(source: Option<&str>, sorted: bool) -> Done {
    let mut names = match source {
        None => return Err(Failure::new("invalid encode argument: give host names, or the path of a file")),
        Some("-") => names(&read("/dev/stdin")?)?,
        Some(path) if path.starts_with('/') => names(&read(path)?)?,
        Some(list) => names(list)?,
    };
    if sorted {
        names.sort();
    }
    print(hostlist::compress(&names) + "\n")
}

fn names(list: &str) -> Result<Vec<NodeName>, Failure> {
    hostlist::expand(list).map_err(during("Invalid hostlist"))
}

fn read(path: &str) -> Result<String, Failure> {
    let mut text = String::new();
    let length = File::open(path).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_string(&mut text));
    match length.map_err(during(format_args!("Can not open {}", excerpt(path))))? {
        ..=LARGEST_FILE => Ok(text),
        _ => Err(Failure::new(format!("File {} is too large", excerpt(path)))),
    }
}
