//! What the options that only one of the commands has have set.

use std::time::Duration;

use drover_model::{ArrayRequest, JobId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BatchOptions {
    pub array: Option<ArrayRequest>,
    pub export_file: Option<String>,
    pub ignore_pbs: bool,
    pub parsable: bool,
    pub wait: bool,
    pub wrap: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepOptions {
    pub job: Option<JobId>,
    pub label: bool,
    pub unbuffered: bool,
    pub kill_on_bad_exit: bool,
    pub exact: bool,
    pub overlap: bool,
    pub immediate: Option<Duration>,
}
