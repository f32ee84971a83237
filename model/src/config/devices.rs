//! What the configuration says of a node's devices.

use super::NodeSettings;
use super::file::NodeTable;
use super::source::{ConfigError, Source, in_written_order};
use crate::devices::{Gres, amount, device_files};
use crate::text::excerpt;

/// Of one `[node]` table.
pub struct Devices {
    gpu_files: Option<Vec<String>>,
    gres: Vec<Gres>,
}

impl Devices {
    pub fn read(source: &Source, table: &NodeTable) -> Result<Devices, ConfigError> {
        let gpu_files = table.gpu_files.as_ref().map(|text| source.read(text, device_files)).transpose()?;
        let mut all: Vec<Gres> = Vec::new();
        for (key, value) in in_written_order(&table.gres) {
            let error = |message: String| source.error(key.span().start, message);
            let named = Gres::named(key.get_ref()).ok_or_else(|| error(misnamed(key.get_ref())))?;
            let gres = source.read(value, |text| stock(named, text))?;
            let mut earlier = all.iter().flat_map(|earlier| &earlier.files).chain(gpu_files.iter().flatten());
            if let Some(file) = earlier.find(|file| gres.files.contains(file)) {
                return Err(error(format!("{} belongs to two resources", excerpt(file))));
            }
            all.push(gres);
        }
        Ok(Devices { gpu_files, gres: all })
    }

    /// A count of zero takes away what an earlier table has given.
    pub fn apply(&self, settings: &mut NodeSettings) {
        self.gpu_files.iter().for_each(|files| settings.gpu_files.clone_from(files));
        settings.gres.retain(|known| !self.gres.iter().any(|gres| gres.is_like(known)));
        settings.gres.extend(self.gres.iter().filter(|gres| gres.count > 0).cloned());
    }
}

fn misnamed(key: &str) -> String {
    match key.split(':').next() {
        Some("gpu") => "the agent finds GPUs; see gpu_type, gpu_files and `drover agent --gpus`".into(),
        _ => format!("'{}' is not NAME or NAME:TYPE, of letters, digits and signs (_-.)", excerpt(key)),
    }
}

fn stock(named: Gres, text: &str) -> Result<Gres, String> {
    if text.starts_with('/') {
        let files = device_files(text).map_err(|error| error.to_string())?;
        return Ok(Gres { count: files.len() as u64, files, ..named });
    }
    let misspelt = || format!("'{}' is neither a count such as 2 or 4G nor device files", excerpt(text));
    Ok(Gres { count: amount(text).ok_or_else(misspelt)?, ..named })
}
