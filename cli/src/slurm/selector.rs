//! Naming jobs or their steps, as `sacct`, `sstat` and `scancel` take them.

use std::fmt;
use std::str::FromStr;

use drover_model::text::items;
use drover_model::{JobId, JobRef, SpellingError, StepId};

/// `12`, `12_3`, `12_[4-5]`, each perhaps followed by a step as in `12.0` or `12_3.batch`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    pub job: JobRef,
    pub step: Option<StepName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepName {
    Id(StepId),
    /// A kind of step that Slurm has and no job has here. Naming it selects nothing.
    Foreign(&'static str),
}

impl Selector {
    pub fn list(text: &str) -> Result<Vec<Selector>, SpellingError> {
        let selectors: Vec<Selector> = items(text).map(str::parse).collect::<Result<_, _>>()?;
        // An empty list would select everything, which is not what an unset shell variable should do.
        Some(selectors).filter(|list| !list.is_empty()).ok_or_else(|| SpellingError::new(text, "a job id"))
    }

    pub fn jobs(selectors: &[Selector]) -> Vec<JobRef> {
        selectors.iter().map(|selector| selector.job.clone()).collect()
    }

    /// A selector without a step takes in all of them.
    pub fn includes(&self, step: StepId) -> bool {
        self.step.is_none_or(|name| name == StepName::Id(step))
    }
}

impl FromStr for Selector {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (job, step) = match text.split_once('.') {
                None => (text, None),
                Some((job, step)) => match ["extern", "interactive"].into_iter().find(|name| *name == step) {
                    Some(name) => (job, Some(StepName::Foreign(name))),
                    None => (job, Some(StepName::Id(step.parse().ok()?))),
                },
            };
            job.parse::<JobRef>().ok().filter(|job| job.id != JobId(0)).map(|job| Selector { job, step })
        };
        read().ok_or_else(|| SpellingError::new(text, "a job or step such as 12, 12_3 or 12.0"))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.step {
            None => self.job.fmt(f),
            Some(StepName::Id(step)) => write!(f, "{}.{step}", self.job),
            Some(StepName::Foreign(step)) => write!(f, "{}.{step}", self.job),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn commas_between_brackets_do_not_divide_a_list() {
        let list = Selector::list("7,8_[1,5-6].batch 9_2.0,10.extern").unwrap();
        assert_eq!(drover_model::text::joined(list, " "), "7 8_[1,5-6].batch 9_2.0 10.extern");
    }

    #[test]
    fn what_names_no_job_is_refused() {
        for text in ["", ",", "0", "7.", ".0", "7.0.1", "7.shell", "7_", "7_[1-", "7+1"] {
            assert!(Selector::list(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn what_is_read_prints_as_the_same(text in r"[0-9]{1,3}(_[0-9*]|_\[[0-9,%-]{1,6}\])?(\.([0-9]|batch|é))?") {
            if let Ok(selector) = text.parse::<Selector>() {
                prop_assert_eq!(selector.to_string().parse(), Ok(selector));
            }
        }
    }
}
