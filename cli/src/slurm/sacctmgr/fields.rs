//! The columns of `sacctmgr`. Any entity may be asked for any of them.

use drover_model::api::Cluster;
use drover_model::hostlist;

use crate::failure::Failure;
use crate::slurm::accounting::ruled::{self, BLANK, BadFormat, Column, Field, Value, abbreviates, field, figure, text};
use crate::slurm::accounting::trackable::{Amounts, Trackable};
use crate::slurm::accounting::units::Units;

/// The titles of what no row has, by their width.
const EMPTY: &[(i32, &str)] = &[
    (7, "GrpJobs,GrpMem,MaxJobs"),
    (8, "GrpCPUs,GrpNodes,MaxCPUs,MaxNodes"),
    (9, "Admin,Class,Def QOS,Def WCKey,GrpSubmit,MaxCPUsPU,MaxJobsPA,MaxJobsPU,MaxSubmit,Share"),
    (10, "Account,Def Acct,Federation,GraceTime,MaxNodesPU,ParentID,ParentName,Partition,Preempt,Priority,User"),
    (10, "UsageThres,WCKey"),
    (11, "GrpCPUMins,GrpWall,LimitFactor,MaxCPUMins,MaxSubmitPA,MaxSubmitPU,MaxWall,PreemptMode,UsageFactor"),
    (13, "GrpJobsAccrue,GrpTRES,GrpTRESMins,GrpTRESRunMins,MaxJobsAccrue,MaxTRES,MaxTRESMins,MaxTRESPA,MaxTRESPU"),
    (13, "MinTRES"),
    (14, "MaxTRESPerNode"),
    (19, "PreemptExemptTime"),
    (20, "Comment,Coord Accounts,Descr,Features,Flags,Lineage,Org,QOS"),
];

/// The names by which fields are asked for, where they say more than the title.
const LONG_NAMES: &[(&str, &str)] = &[
    ("Accounts", "Account"),
    ("Acct", "Account"),
    ("AdminLevel", "Admin"),
    ("Classification", "Class"),
    ("Clusters", "Cluster"),
    ("Coordinators", "Coord Accounts"),
    ("DefaultAccount", "Def Acct"),
    ("DefaultQOS", "Def QOS"),
    ("DefaultWCKey", "Def WCKey"),
    ("Description", "Descr"),
    ("FairShare", "Share"),
    ("GrpMemory", "GrpMem"),
    ("GrpSubmitJobs", "GrpSubmit"),
    ("MaxCPUMinsPerJob", "MaxCPUMins"),
    ("MaxCPUsPerJob", "MaxCPUs"),
    ("MaxCPUsPerUser", "MaxCPUsPU"),
    ("MaxJobsPerAccount", "MaxJobsPA"),
    ("MaxJobsPerUser", "MaxJobsPU"),
    ("MaxNodesPerJob", "MaxNodes"),
    ("MaxNodesPerUser", "MaxNodesPU"),
    ("MaxSubmitJobs", "MaxSubmit"),
    ("MaxSubmitJobsPerAccount", "MaxSubmitPA"),
    ("MaxSubmitJobsPerUser", "MaxSubmitPU"),
    ("MaxSubmitJobsPA", "MaxSubmitPA"),
    ("MaxSubmitJobsPU", "MaxSubmitPU"),
    ("MaxTRESMinsPerJob", "MaxTRESMins"),
    ("MaxTRESPerAccount", "MaxTRESPA"),
    ("MaxTRESPerJob", "MaxTRES"),
    ("MaxTRESPerUser", "MaxTRESPU"),
    ("MaxWallDurationPerJob", "MaxWall"),
    ("MinTRESPerJob", "MinTRES"),
    ("Organization", "Org"),
    ("QOSLevel", "QOS"),
    ("RPCVersion", "RPC"),
    ("Shares", "Share"),
    ("UsageThreshold", "UsageThres"),
    ("Users", "User"),
    ("WCKeys", "WCKey"),
];

pub enum Row {
    Cluster(Box<Cluster>),
    Trackable(Trackable),
    Qos(&'static str),
}

impl Row {
    fn of_cluster(&self, value: fn(&Cluster) -> Value) -> Value {
        if let Row::Cluster(cluster) = self { value(cluster) } else { BLANK }
    }

    fn of_trackable(&self, value: fn(&Trackable) -> Value) -> Value {
        if let Row::Trackable(trackable) = self { value(trackable) } else { BLANK }
    }
}

fn resources(cluster: &Cluster) -> Value {
    let total = cluster.nodes.iter().map(|status| status.node.resources).sum();
    text(Amounts::of(total, cluster.nodes.len() as u64).billed().text(Units::Fitting))
}

fn node_names(cluster: &Cluster) -> Value {
    text(hostlist::compress(cluster.nodes.iter().map(|status| &status.node.name)))
}

pub fn all() -> Vec<Field<Row>> {
    let known: [Field<Row>; 10] = [
        field("Cluster", 10, |r| r.of_cluster(|cluster| text(&cluster.name))),
        field("ControlHost", 15, |r| r.of_cluster(|cluster| text(cluster.listen.ip()))),
        field("ControlPort", 12, |r| r.of_cluster(|cluster| figure(cluster.listen.port()))),
        field("ID", 6, |r| r.of_trackable(|what| figure(what.id))),
        field("Name", 10, |r| if let Row::Qos(name) = r { text(name) } else { r.of_trackable(|it| text(it.name)) }),
        field("NodeCount", 9, |r| r.of_cluster(|cluster| figure(cluster.nodes.len()))),
        field("NodeNames", 20, |r| r.of_cluster(node_names)),
        // The version of Slurm's protocol, of which the controller speaks none.
        field("RPC", 5, |r| r.of_cluster(|_| figure(0))),
        field("TRES", 20, |r| r.of_cluster(resources)),
        field("Type", 8, |r| r.of_trackable(|what| text(what.kind))),
    ];
    let empty = EMPTY.iter().flat_map(|(width, titles)| titles.split(',').map(|title| field(title, *width, |_| BLANK)));
    known.into_iter().chain(ruled::sorted(empty)).collect()
}

pub fn columns<'a>(fields: &'a [Field<Row>], format: &str) -> Result<Vec<Column<'a, Row>>, Failure> {
    let find = |name: &str| {
        let by_long_name = || {
            let (_, title) = LONG_NAMES.iter().find(|(long, _)| abbreviates(name, long))?;
            fields.iter().find(|field| field.title == *title)
        };
        fields.iter().find(|field| abbreviates(name, field.title)).or_else(by_long_name).map(std::slice::from_ref)
    };
    ruled::columns_by(format, find).map_err(|bad| match bad {
        BadFormat::UnknownField(name) => Failure::new(format!("Unknown field '{name}'")),
        BadFormat::Width(error) => error.into(),
    })
}
