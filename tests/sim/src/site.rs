//! The size and the settings of a simulated cluster.

use std::sync::Arc;

use drover_model::accounts::{AccountChange, Accounts};
use drover_model::config::Config;
use fastrand::Rng;

use crate::reboots::AT_ONCE;

pub const LICENSE: &str = "solver";
pub const LICENSES: u32 = 3;
/// For each user, and for all together.
pub const MAX_JOBS: usize = 3;
pub const MAX_CPUS: u32 = 14;
pub const NODES_PER_RACK: usize = 2;

pub struct Site {
    pub nodes: usize,
    pub config: Arc<Config>,
    pub accounts: Arc<Accounts>,
}

impl Site {
    pub fn draw(rng: &mut Rng) -> Site {
        let nodes = [2, 3, 6, 6][rng.usize(..4)];
        // Only three racks can keep the promise through any one partition, so smaller sites choose not to assume.
        let lost_nodes = match (nodes, rng.bool()) {
            (6, true) => "",
            (_, true) => "assume_stopped_after = 'never'",
            (_, false) => "assume_stopped_after = 'never'\nfence_program = '/simulated'",
        };
        let patience = ["", "", "patience = '6s'"][rng.usize(..3)];
        // No leap of a clock is long enough to time a reboot out, after which a node would wait for an administrator.
        let file = format!(
            "{lost_nodes}\n{patience}\nkill_on_invalid_dependency = true\nkill_wait = '10s'\n\
             [licenses]\n{LICENSE} = {LICENSES}\n\
             [health.reboot]\nprogram = '/simulated'\nat_once = {AT_ONCE}\ntimeout = '1d'\n\
             [health]\nquiet_period = '10s'\nmax_quiet_period = '30s'"
        );
        let config = Config::default().with_file(&file).expect("the text is fixed");
        let limits = format!("modify account root set MaxJobs={MAX_JOBS} GrpTRES=cpu={MAX_CPUS} QOS+=idle,urgent");
        let lines = [
            "add qos idle PreemptMode=suspend",
            "add qos urgent Preempt=idle,normal",
            "modify qos normal set GraceTime=3",
            &limits,
        ];
        let apply =
            |all: Accounts, line| all.apply(&AccountChange::of(line), &config).expect("the text is fixed").accounts;
        let accounts = lines.into_iter().fold(Accounts::default(), apply).into();
        Site { nodes, config: config.into(), accounts }
    }
}
