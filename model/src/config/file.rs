//! The keys and tables of the configuration file.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::health::HealthTable;
use super::source::{Names, Text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct File {
    /// The cluster's name. Default: `"drover"`
    pub cluster: Option<Text>,
    /// `sqlite:///PATH` or `postgres://...`; also `DROVER_DATABASE`. Default: `state.db` in the state directory
    pub database: Option<Text>,
    /// Where agents connect. Default: `"0.0.0.0:7817"`
    pub listen: Option<Text>,
    /// Users besides root who may act on every job and node. Default: `[]`
    pub administrators: Option<Vec<String>>,
    /// Nodes and login hosts from which root and administrators are accepted. Default: none
    pub admin_hosts: Option<Text>,
    /// Of the [certificates](joining.md#certificates) of nodes and login hosts. Default: `"30d"`
    pub certificate_lifetime: Option<Text>,
    /// Whether the controller's host has the cluster's [user directory](logins.md#users). Default: `true`
    pub controller_knows_users: Option<bool>,
    /// Users, and `@GROUP`s, who may [log in to a node](logins.md#ssh-to-nodes) without a job there. Default: `[]`
    pub ssh_allow: Option<Vec<String>>,
    /// For jobs that ask for no memory. Default: the node's memory over its CPUs
    pub default_memory_per_cpu: Option<Text>,
    /// For jobs with GPUs that do not count their CPUs. Default: none
    pub default_cpus_per_gpu: Option<Text>,
    /// For jobs with GPUs that ask for no memory. Default: none
    pub default_memory_per_gpu: Option<Text>,
    /// A job that asks for more gets more CPUs. Default: none
    pub max_memory_per_cpu: Option<Text>,
    /// A job that asks for more is refused. It excludes `max_memory_per_cpu`. Default: none
    pub max_memory_per_node: Option<Text>,
    /// For all of a partition's jobs together. Default: none
    pub max_cpus_per_node: Option<Text>,
    /// The CPUs that jobs without GPUs must leave for each free one. Default: [by node](sharing.md#cpus-and-memory-for-free-gpus)
    pub kept_cpus_per_gpu: Option<Text>,
    /// The memory that jobs without GPUs must leave for each free one. Default: in step with the CPUs
    pub kept_memory_per_gpu: Option<Text>,
    /// As in `"CPU=1,Mem=0.25G,GRES/gpu=8"`. Default: [by CPUs and GPUs](sharing.md#billing)
    pub billing_weights: Option<Text>,
    /// Bill the dearest resource, and not the sum. Default: `false`
    pub billing_by_largest: Option<bool>,
    /// What jobs leave to the system. Default: [by node](sharing.md#memory-for-the-system)
    pub reserved_memory: Option<Text>,
    /// `"first_come"` is plain first come, first served, with backfill. Default: `"fair_share"`
    pub queue_order: Option<Text>,
    /// How fast past usage fades in [fair share](sharing.md). `0` keeps it until it is reset. Default: `"7d"`
    pub usage_half_life: Option<Text>,
    /// Between SIGTERM and SIGKILL. Default: `"30s"`
    pub kill_wait: Option<Text>,
    /// How often a job is run again after a node or a prolog has failed. Default: `5`
    pub max_requeues: Option<u32>,
    /// How long jobs wait for a silent node; at least `"6s"`. Default: [by run time](health.md#silent-nodes)
    pub patience: Option<Text>,
    /// The leader and its [standbys](database.md#standbys), each as `HOST[:PORT]`. Default: `[]`
    pub controllers: Option<Names>,
    /// [Turns a silent node off](reliability.md#when-nothing-shows-that-a-job-has-stopped). Default: none
    pub fence_program: Option<Text>,
    /// How long that may take. Default: `"1m"`
    pub fence_timeout: Option<Text>,
    /// When a job on a silent node is requeued [without proof](reliability.md#when-nothing-shows-that-a-job-has-stopped); or `"never"`. Default: `"5m"`
    pub assume_stopped_after: Option<Text>,
    /// How long [ended jobs](database.md#old-records) are kept; at least `"1h"`. Default: `"forever"`
    pub keep_jobs: Option<Text>,
    /// How long the audit record is kept; at least `"1h"`. Default: `"forever"`
    pub keep_audit: Option<Text>,
    /// No new job gets a lower id, which [keeps ids apart](import.md#a-few-nodes-at-a-time) from another system's. Default: `1`
    pub first_job_id: Option<Text>,
    /// One more than the highest index of an array. Default: `1000001`
    pub max_array_size: Option<Text>,
    /// The [most jobs](limits.md) in the queue. Default: `1000000`
    pub max_jobs: Option<Text>,
    /// The most of one user. Default: `250000`
    pub max_jobs_per_user: Option<Text>,
    /// The most steps of one job. Default: `10000000`
    pub max_steps_per_job: Option<Text>,
    /// What users [see only of themselves](security.md#privacy), as in `["jobs", "usage"]`. Default: `[]`
    pub private_data: Option<Vec<Text>>,
    /// Cancel a job whose dependency can never be met, unless it says otherwise. Default: `false`
    pub kill_on_invalid_dependency: Option<bool>,
    /// Refuse the jobs of users who are in [no account](accounts.md#a-jobs-account-and-qos). Default: `false`
    pub require_association: Option<bool>,
    /// Whether a batch job that says nothing may be requeued. Default: `true`
    pub requeue: Option<bool>,
    /// How many waiting jobs are promised a start. The first in each partition always is. `0` turns backfill off. Default: `1`
    pub backfill_depth: Option<u32>,
    /// What lets one job preempt another: `"qos"`, `"partition"` or `"either"`. Default: `"either"`
    pub preempt_by: Option<Text>,
    /// What happens to a job that must [make way](preemption.md): `"requeue"`, `"cancel"` or `"suspend"`. Default: `"off"`
    pub preempt_mode: Option<Text>,
    /// So long a job runs before it can be requeued or cancelled. Default: `0`
    pub preempt_exempt_time: Option<Text>,
    /// The longest wait for `--switches`. Default: `"5m"`
    pub max_switch_wait: Option<Text>,
    /// What `srun` [offers to ranks](mpi.md) without `--mpi`: `auto` for all, `pmix`, `pmi2` or `none`. Default: `"auto"`
    pub mpi: Option<Text>,
    /// What [jobs are told](rdma.md#what-a-job-is-told) to use: a name such as `"ib0"`, or a subnet such as `"10.1.0.0/16"`. Default: none
    pub network_interface: Option<Text>,
    /// `false` sets none of the communication libraries' variables. Default: `true`
    pub network_variables: Option<bool>,
    /// A [site program](hooks.md) that runs on each of a job's nodes before it. `""` takes away an earlier file's, as for all programs. Default: none
    pub prolog: Option<Text>,
    /// Runs on each of a job's nodes after it. Default: none
    pub epilog: Option<Text>,
    /// Runs before each task and batch script. Default: none
    pub task_prolog: Option<Text>,
    /// Runs after each task and batch script. Default: none
    pub task_epilog: Option<Text>,
    /// Runs on the controller's host before a job. Default: none
    pub controller_prolog: Option<Text>,
    /// Runs on the controller's host after a job. Default: none
    pub controller_epilog: Option<Text>,
    /// For each kind of prolog. Default: `"1h"`
    pub prolog_timeout: Option<Text>,
    /// For each kind of epilog. Default: `"1h"`
    pub epilog_timeout: Option<Text>,
    /// Hold a job whose prolog has failed on a node. Default: `true`
    pub hold_on_prolog_failure: Option<bool>,
    /// Edits or rejects jobs. Default: none
    pub submit_filter: Option<Text>,
    /// How long that may take; at most `"15s"`. Default: `"10s"`
    pub submit_filter_timeout: Option<Text>,
    /// For `--mail-type`. Default: `/bin/mail` or `/usr/bin/mail`, if it is there
    pub mail_program: Option<Text>,
    /// Added to recipients that have no `@`. Default: none
    pub mail_domain: Option<Text>,
    #[serde(default)]
    pub(super) containment: super::containment::ContainmentTable,
    #[serde(default)]
    pub(super) priority: super::scheduling::PriorityTable,
    #[serde(default)]
    pub(super) switch: BTreeMap<Spanned<String>, super::scheduling::SwitchTable>,
    /// For each licence, how many there are, as `NAME = 10` under `[licenses]`. Default: none
    #[serde(default)]
    pub licenses: BTreeMap<Spanned<String>, u32>,
    #[serde(default)]
    pub node: BTreeMap<Spanned<String>, NodeTable>,
    #[serde(default)]
    pub partition: BTreeMap<Spanned<String>, PartitionTable>,
    /// For each feature, the nodes that have it, as `NAME = "NODES"` under `[features]`. Default: none
    #[serde(default)]
    pub features: BTreeMap<Spanned<String>, Text>,
    #[serde(default)]
    pub(super) health: HealthTable,
    #[serde(default)]
    pub(super) web: super::web::WebTable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct PartitionTable {
    /// A host list. Default: `"ALL"`
    pub nodes: Option<Text>,
    /// Where jobs go that name none. Default: the first partition
    pub default: Option<bool>,
    /// A job that asks for more waits. Default: unlimited
    pub max_time: Option<Text>,
    /// For jobs that give no limit. Default: its `max_time`
    pub default_time: Option<Text>,
    /// How long its jobs wait for a silent node. Default: the cluster's
    pub patience: Option<Text>,
    /// `"requeue"` requeues [hung jobs](rdma.md#hung-jobs) whose owners have not said otherwise. Default: `"flag"`
    pub on_hang: Option<Text>,
    /// `"DOWN"` starts no jobs, `"DRAIN"` takes no new ones, and `"INACTIVE"` does neither. Default: `"UP"`
    pub state: Option<Text>,
    /// Listings leave it and its jobs out unless they are asked for all. Default: `false`
    pub hidden: Option<bool>,
    /// The Unix groups that [may use it](accounts.md#who-may-use-a-partition). Default: all
    pub allow_groups: Option<Names>,
    /// The accounts that may. Default: all
    pub allow_accounts: Option<Names>,
    /// The accounts that may not. Default: none
    pub deny_accounts: Option<Names>,
    /// The QOS that may. Default: all
    pub allow_qos: Option<Names>,
    /// The QOS that may not. Default: none
    pub deny_qos: Option<Names>,
    /// A [QOS](accounts.md) whose limits hold for all its jobs. Default: none
    pub qos: Option<Text>,
    /// A job with fewer waits. Default: any number
    pub min_nodes: Option<Text>,
    /// A job with more waits. Default: any number
    pub max_nodes: Option<Text>,
    /// For jobs that ask for no memory. Default: the cluster's
    pub default_memory_per_cpu: Option<Text>,
    /// The same for each node. It excludes `default_memory_per_cpu`. Default: none
    pub default_memory_per_node: Option<Text>,
    /// As for the cluster. Default: the cluster's
    pub default_cpus_per_gpu: Option<Text>,
    /// As for the cluster. Default: the cluster's
    pub default_memory_per_gpu: Option<Text>,
    /// As for the cluster. Default: the cluster's
    pub max_memory_per_cpu: Option<Text>,
    /// As for the cluster. Default: the cluster's
    pub max_memory_per_node: Option<Text>,
    /// As for the cluster. Default: the cluster's
    pub max_cpus_per_node: Option<Text>,
    /// As for the cluster. Default: the cluster's
    pub kept_cpus_per_gpu: Option<Text>,
    /// As for the cluster. Default: the cluster's
    pub kept_memory_per_gpu: Option<Text>,
    /// As for the cluster. Default: the cluster's
    pub billing_weights: Option<Text>,
    /// Jobs of a higher tier are placed first. Default: `1`
    pub priority_tier: Option<Text>,
    /// Slurm's `PriorityJobFactor`. Default: `1`
    pub priority_factor: Option<Text>,
    /// As for the cluster. Default: the cluster's
    pub preempt_mode: Option<Text>,
    /// From the signal to the end of a preempted job. Default: `0`
    pub grace_time: Option<Text>,
    /// Every job gets whole nodes. Default: `false`
    pub exclusive: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct NodeTable {
    /// What jobs leave to the system. Default: the cluster's
    pub reserved_memory: Option<Text>,
    /// How many live [ports](ports.md#what-is-expected) each must have. Default: none
    pub rdma_ports: Option<u32>,
    /// The least rate of those ports. Default: none
    pub rdma_rate: Option<Text>,
    /// Nodes with less are used first. Default: `1`
    pub weight: Option<u32>,
    /// The `TYPE` in `--gres=gpu:TYPE:N`, for all of the node's [GPUs](gpus.md#types). Default: from each GPU's name
    pub gpu_type: Option<Text>,
    /// A device file for each GPU that the agent does not find, as `"/dev/accel/accel[0-3]"`. Default: none
    pub gpu_files: Option<Text>,
    /// A table of the node's other [generic resources](gpus.md#other-generic-resources). Default: none
    #[serde(default)]
    pub gres: BTreeMap<Spanned<String>, Text>,
    /// A node that offers fewer is [drained](hosts.md#memory-cpus-and-gpus). Default: none
    pub expected_cpus: Option<u32>,
    /// The same for memory. Default: none
    pub expected_memory: Option<Text>,
    /// The same for GPUs. Default: none
    pub expected_gpus: Option<u32>,
}
