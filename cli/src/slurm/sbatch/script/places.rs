//! Leads from the controller's refusal of a name back to the directive that gave it.

use std::collections::BTreeMap;

use crate::failure::Failure;
use crate::options::Given;
use crate::slurm::job_options::JobOptions;

/// Slurm's words for a refusal, and the option that it is about.
const REFUSALS: [(&str, &str); 4] = [
    ("Invalid partition name specified", "partition"),
    ("Invalid feature specification", "constraint"),
    ("Requested reservation is invalid", "reservation"),
    ("Invalid license specification", "licenses"),
];

/// For each option, the value that a directive gave it, and where.
#[derive(Default)]
pub struct Places(BTreeMap<&'static str, (String, String)>);

impl Places {
    pub fn note(&mut self, given: &Given<JobOptions>, place: &str) {
        self.0.extend(given.values().map(|(option, value)| (option, (value.into(), place.into()))));
    }

    pub fn overrule(&mut self, given: &Given<JobOptions>) {
        self.0.retain(|option, _| given.long_names().all(|name| name != *option));
    }

    /// The place goes last, because programs match how the message begins.
    pub fn locate(&self, mut failure: Failure) -> Failure {
        let place = REFUSALS.iter().find_map(|(words, option)| {
            let (detail, (value, place)) = (failure.message.split_once(words)?.1, self.0.get(option)?);
            // The submit filter may have put in a name of its own.
            value.split([',', ':', '*']).any(|name| !name.is_empty() && detail.contains(name)).then_some(place)
        });
        if let Some(place) = place {
            failure.message += &format!(" ({place})");
        }
        failure
    }
}
