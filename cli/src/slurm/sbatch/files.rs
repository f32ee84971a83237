//! The files that sbatch is pointed at: the script, and the variables of `--export-file`.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use drover_model::limits;
use drover_model::text::{excerpt, whole_number};
use drover_model::variables::unpack;

use crate::failure::Failure;

/// A script that is not in the current directory is looked for under `--chdir`, and then on the PATH.
pub fn find_script(name: &Path, chdir: Option<&str>) -> PathBuf {
    let is_searched_for = !name.as_os_str().as_encoded_bytes().starts_with(b".");
    let path = std::env::var_os("PATH").filter(|_| is_searched_for).unwrap_or_default();
    let mut elsewhere =
        chdir.map(PathBuf::from).into_iter().chain(std::env::split_paths(&path)).map(|dir| dir.join(name));
    if name.exists() { name.into() } else { elsewhere.find(|file| file.is_file()).unwrap_or_else(|| name.into()) }
}

/// A number from 3 up is a descriptor that the caller has left open.
pub fn saved_variables(file: &str) -> Result<Vec<(OsString, OsString)>, Failure> {
    let within = |failure: Failure| failure.within(format!("--export-file={}", excerpt(file)));
    let path = match whole_number::<u16>(file) {
        Some(..3) => return Err(within(Failure::new("a descriptor must be 3 or above"))),
        Some(descriptor) => format!("/dev/fd/{descriptor}"),
        None => file.into(),
    };
    let mut block = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(limits::ENVIRONMENT as u64 + 1).read_to_end(&mut block));
    read.map_err(|error| within(error.into()))?;
    limits::check_size("file", block.len(), limits::ENVIRONMENT).map_err(|error| within(error.into()))?;
    let split = |item: &[u8]| match item.iter().position(|byte| *byte == b'=') {
        Some(at @ 1..) => Ok((OsString::from_vec(item[..at].into()), OsString::from_vec(item[at + 1..].into()))),
        _ => Err(within(Failure::new(format!("'{}' is not NAME=value", excerpt(&String::from_utf8_lossy(item)))))),
    };
    unpack(&block).filter(|item| !item.trim_ascii().is_empty()).map(split).collect()
}
