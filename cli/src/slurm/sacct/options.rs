//! The command line of `sacct`.

use std::ffi::OsString;
use std::ops::RangeInclusive;

use drover_model::text::{excerpt, joined};
use drover_model::{JobState, SpellingError, Timestamp};
use jiff::tz::TimeZone;

use super::row::{Flag, Manner, REASONS};
use super::selection::Selection;
use super::stored::Part;
use crate::failure::Failure;
use crate::options::values::{some_nodes, some_words, yes_or_no};
use crate::options::{Bad, Opt, Syntax, add, opt, set};
use crate::slurm::accounting::ruled::{Style, Styled};
use crate::slurm::accounting::units::Units;
use crate::slurm::json::Notation;
use crate::slurm::people;
use crate::slurm::selector::Selector;

const DEFAULT_FORMAT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF_FORMAT: &str = "JobID,State,ExitCode";
const LONG_FORMAT: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,\
    MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,\
    NTasks,AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,\
    ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,\
    MaxDiskWriteTask,AveDiskWrite,ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,\
    TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,\
    TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot";

#[derive(Default)]
pub struct Options {
    pub selection: Selection,
    /// Empty allows any.
    pub clusters: Vec<String>,
    pub report: Report,
    pub notation: Option<Notation>,
    pub style: Style,
    pub manner: Manner,
    pub verbose: bool,
    formats: Vec<String>,
    brief: bool,
    long: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Report {
    #[default]
    Records,
    Stored(Part),
    Fields,
    States,
    Reasons,
}

const SELECTING: &[Opt<Options>] = &[
    opt("-A, --accounts=LIST", "only jobs of these accounts", |o, v| add(&mut o.selection.accounts, some_words(v)?)),
    opt("-L, --allclusters", "jobs of every cluster", |o, _| set(&mut o.clusters, Vec::new())),
    opt("-X, --allocations", "jobs only, without steps", |o, _| set(&mut o.selection.no_steps, true)),
    opt("-a, --allusers", "everybody's jobs", |o, _| set(&mut o.selection.all_users, true)),
    opt("--array", "a row for each waiting element of an array", |o, _| set(&mut o.selection.unfolds_arrays, true)),
    opt("-M, --clusters=LIST", "only jobs of these clusters, or of all", clusters),
    opt("--cluster=LIST", "the same as --clusters", clusters),
    opt("-C, --constraints=LIST", "only jobs that asked for all these features", |o, v| {
        add(&mut o.selection.features, some_words(v)?)
    }),
    opt("-D, --duplicates", "also attempts that were requeued", |o, _| set(&mut o.selection.duplicates, true)),
    opt("-E, --endtime=TIME", "the end of the time window", |o, v| set(&mut o.selection.end, Some(time(v)?))),
    opt("--federation", "jobs of the federation, which is this cluster alone", |_, _| Ok(())),
    opt("-F, --flags=LIST", "only jobs started by SchedMain or SchedBackfill", |o, v| {
        add(&mut o.selection.flags, each(v, flag)?)
    }),
    opt("-g, --gid=LIST", "only jobs of these groups", |o, v| add(&mut o.selection.groups, each(v, group)?)),
    opt("--group=LIST", "the same as --gid", |o, v| add(&mut o.selection.groups, each(v, group)?)),
    opt("-j, --jobs=LIST", "only these jobs or steps", |o, v| {
        let selectors = Selector::list(v).map_err(|error| fatal(format!("Bad job/step specified: {error}")))?;
        add(&mut o.selection.selectors, selectors)
    }),
    opt("--local", "only this cluster's jobs, as always", |_, _| Ok(())),
    opt("--name=LIST", "only jobs with these names", |o, v| add(&mut o.selection.names, some_words(v)?)),
    opt("-I, --ncpus=MIN[-MAX]", "only jobs with so many CPUs", |o, v| set(&mut o.selection.cpus, Some(range(v)?))),
    opt("-i, --nnodes=MIN[-MAX]", "only jobs with so many nodes", |o, v| {
        set(&mut o.selection.node_count, Some(range(v)?))
    }),
    opt("-N, --nodelist=NODES", "only jobs and steps that ran on these nodes", |o, v| {
        add(&mut o.selection.nodes, some_nodes(v)?)
    }),
    opt("-r, --partition=LIST", "only jobs in these partitions", |o, v| {
        add(&mut o.selection.partitions, some_words(v)?)
    }),
    opt("-q, --qos=LIST", "only jobs with these QOS", |o, v| add(&mut o.selection.qos, some_words(v)?)),
    opt("-R, --reason=LIST", "only jobs that waited for these reasons", |o, v| {
        add(&mut o.selection.reasons, each(v, reason)?)
    }),
    opt("-S, --starttime=TIME", "the start of the time window", |o, v| set(&mut o.selection.start, Some(time(v)?))),
    opt("-s, --state=LIST", "only jobs in these states during the time window", |o, v| {
        add(&mut o.selection.states, each(v, state)?)
    }),
    opt("-K, --timelimit-max=TIME", "with -k, only jobs with at most this time limit", |o, v| {
        set(&mut o.selection.longest_limit, Some(v.parse()?))
    }),
    opt("-k, --timelimit-min=TIME", "only jobs with this time limit; with -K, at least this", |o, v| {
        set(&mut o.selection.shortest_limit, Some(v.parse()?))
    }),
    opt("--uid=LIST", "the same as --user", users),
    opt("-u, --user=LIST", "only jobs of these users", users),
    opt("-W, --wckeys=LIST", "only jobs with these keys", |o, v| add(&mut o.selection.wckeys, some_words(v)?)),
    opt("--whole-hetjob[=yes|no]", "no job has several components, so both select the same", |_, v| {
        if v.is_empty() { Ok(()) } else { Ok(yes_or_no(v).map(drop)?) }
    }),
];

const SHOWING: &[Opt<Options>] = &[
    opt("-B, --batch-script", "print the scripts of the jobs named", |o, _| o.show_stored(Part::Script)),
    opt("-b, --brief", "id, state and exit code", |o, _| set(&mut o.brief, true)),
    opt("--delimiter=TEXT", "what -p and -P put between fields", |o, v| set(&mut o.style.delimiter, Some(v.into()))),
    opt("--env-vars", "print the environments of the jobs named", |o, _| o.show_stored(Part::Environment)),
    opt("--expand-patterns", "file names with %j and the like filled in", |o, _| {
        set(&mut o.manner.expands_patterns, true)
    }),
    opt("--fields=FIELDS", "the same as --format", |o, v| add(&mut o.formats, vec![v.into()])),
    opt("-o, --format=FIELDS", "columns, as JobID,JobName%30 or ALL", |o, v| add(&mut o.formats, vec![v.into()])),
    opt("-e, --helpformat", "list the fields", |o, _| set(&mut o.report, Report::Fields)),
    opt("--helpreason", "list the reasons", |o, _| set(&mut o.report, Report::Reasons)),
    opt("--helpstate", "list the states", |o, _| set(&mut o.report, Report::States)),
    opt("--json[=SCHEMA]", "everything, as JSON", |o, v| Notation::Json.choose(&mut o.notation, v)),
    opt("--yaml[=SCHEMA]", "everything, as YAML", |o, v| Notation::Yaml.choose(&mut o.notation, v)),
    opt("-l, --long", "the columns about what steps have used", |o, _| set(&mut o.long, true)),
    opt("--noconvert", "amounts in the units that they were counted in", |o, _| {
        let is_chosen = matches!(o.manner.units, Units::Fixed(_));
        if is_chosen { Ok(()) } else { set(&mut o.manner.units, Units::Original) }
    }),
    opt("-T, --truncate", "cut starts and ends to the time window", |o, _| set(&mut o.manner.truncates, true)),
    opt("--units=K|M|G|T|P", "amounts in this unit", |o, v| {
        set(&mut o.manner.units, v.parse().map_err(|error| fatal(format!("Invalid unit type: {error}")))?)
    }),
    opt("--use-local-uid", "the uid that the user's name has on this host", |o, _| {
        set(&mut o.manner.uses_local_uid, true)
    }),
    opt("-v, --verbose", "say which time window applies", |o, _| set(&mut o.verbose, true)),
];

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sacct [OPTION...]",
    options: &[SELECTING, SHOWING, Options::STYLE_OPTIONS],
    unimplemented: &["associations/x completion/c file/f"],
    variables: "",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

impl Styled for Options {
    fn style(&mut self) -> &mut Style {
        &mut self.style
    }
}

impl Options {
    pub fn read(arguments: &[OsString]) -> Result<Options, Failure> {
        let mut options = Options::default();
        let operands = SYNTAX.read(arguments, &mut options)?;
        if !operands.is_empty() {
            let words = excerpt(&joined(operands.iter().map(|word| word.to_string_lossy()), " "));
            return Err(Failure::new(format!("Unknown arguments: {words}; jobs are named with -j")));
        }
        if matches!(options.report, Report::Stored(_)) && options.selection.selectors.is_empty() {
            return Err(Failure::new("Scripts and environments are shown only for jobs named with the '-j' option"));
        }
        if options.selection.longest_limit.is_some() && options.selection.shortest_limit.is_none() {
            crate::output::complain("sacct: warning: --timelimit-max has no effect without --timelimit-min");
        }
        Ok(options)
    }

    pub fn format(&self) -> String {
        let presets = [(self.brief, BRIEF_FORMAT), (self.long, LONG_FORMAT)];
        let presets = presets.into_iter().filter_map(|(is_chosen, format)| is_chosen.then_some(format));
        let chosen: Vec<&str> = self.formats.iter().map(String::as_str).chain(presets).collect();
        let inherited = std::env::var("SACCT_FORMAT").ok().filter(|format| !format.is_empty());
        if chosen.is_empty() { inherited.unwrap_or_else(|| DEFAULT_FORMAT.into()) } else { chosen.join(",") }
    }

    fn show_stored(&mut self, part: Part) -> Result<(), Bad> {
        match std::mem::replace(&mut self.report, Report::Stored(part)) {
            Report::Stored(other) if other != part => {
                Err(fatal("Options --batch-script and --env-vars are mutually exclusive".into()))
            }
            _ => Ok(()),
        }
    }
}

fn fatal(message: String) -> Bad {
    Bad::Other(Failure::new(message).led_by("sacct: fatal"))
}

fn error(message: String) -> Bad {
    Bad::Other(Failure::new(message))
}

fn each<T>(list: &str, read: fn(&str) -> Result<T, Bad>) -> Result<Vec<T>, Bad> {
    some_words(list)?.iter().map(|word| read(word)).collect()
}

fn clusters(options: &mut Options, list: &str) -> Result<(), Bad> {
    let names = some_words(list)?;
    match names.iter().any(|name| name == "-1" || name.eq_ignore_ascii_case("all")) {
        true => set(&mut options.clusters, Vec::new()),
        false => add(&mut options.clusters, names),
    }
}

fn users(options: &mut Options, list: &str) -> Result<(), Bad> {
    let user = |name: &str| match people::uid_of(name) {
        Some(_) => Ok(name.to_owned()),
        None => Err(error(format!("Invalid user id: {}", excerpt(name)))),
    };
    match list {
        "-1" => set(&mut options.selection.all_users, true),
        _ => add(&mut options.selection.users, each(list, user)?),
    }
}

fn group(name: &str) -> Result<u32, Bad> {
    people::gid_of(name).ok_or_else(|| error(format!("Invalid group id: {}", excerpt(name))))
}

fn time(text: &str) -> Result<Timestamp, Bad> {
    let instant = Timestamp::parse(text, drover_transport::now(), &TimeZone::system());
    instant.map_err(|why| error(format!("Invalid time specification: {why}")))
}

fn state(name: &str) -> Result<JobState, Bad> {
    match name.parse() {
        Ok(JobState::Completing | JobState::Configuring) => {
            Err(fatal(format!("job state {name} is not supported / accounted")))
        }
        Ok(state) => Ok(state),
        Err(_) => Err(fatal(format!("unrecognized job state value '{}'", excerpt(name)))),
    }
}

fn reason(name: &str) -> Result<&'static str, Bad> {
    let reason = REASONS.into_iter().find(|reason| reason.eq_ignore_ascii_case(name));
    reason.ok_or_else(|| fatal(format!("unrecognized job reason value '{}'; see --helpreason", excerpt(name))))
}

fn flag(name: &str) -> Result<Flag, Bad> {
    let flag = Flag::ALL.into_iter().find(|flag| flag.name().eq_ignore_ascii_case(name));
    flag.ok_or_else(|| error(format!("Invalid job flag {}", excerpt(name))))
}

/// `4`, `2-8` or `1k-2k`.
fn range(text: &str) -> Result<RangeInclusive<u32>, SpellingError> {
    let counts: drover_model::NodeCount =
        text.parse().map_err(|_| SpellingError::new(text, "a count such as 2, or a range such as 2-4"))?;
    Ok(counts.min..=counts.max)
}
