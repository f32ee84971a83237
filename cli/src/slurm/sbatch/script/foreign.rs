//! `#PBS` and `#BSUB` lines, put into sbatch's own options.

use drover_model::text::{excerpt, joined, whole_number};

use super::words;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Pbs,
    Lsf,
}

#[derive(Default)]
pub struct Translation {
    pub options: Vec<String>,
    /// What Slurm passes over too.
    pub dropped: Vec<String>,
}

impl Dialect {
    pub fn marker(self) -> &'static str {
        match self {
            Dialect::Pbs => "#PBS",
            Dialect::Lsf => "#BSUB",
        }
    }

    pub fn translate(self, directive: &str) -> Result<Translation, String> {
        let split = words::split(directive).map_err(|quote| format!("Unmatched {quote}"))?;
        let mut words = split.words.iter().map(|word| word.text.as_str());
        let mut translation = Translation::default();
        while let Some(word) = words.next() {
            let unknown = || format!("'{}' has no counterpart in sbatch", excerpt(word));
            match (self, word) {
                (Dialect::Pbs, "-h") => translation.options.push("--hold".into()),
                (Dialect::Pbs, "-V" | "-I" | "-z") => translation.dropped.push(word.into()),
                (Dialect::Lsf, "-x") => translation.options.push("--exclusive".into()),
                _ => {
                    let (option, attached) = match word {
                        "-cwd" => (word, ""),
                        _ => word.split_at_checked(2).ok_or_else(unknown)?,
                    };
                    let value = Some(attached).filter(|value| !value.is_empty()).or_else(|| words.next());
                    let translated = value.and_then(|value| match self {
                        Dialect::Pbs => translation.pbs(option, value),
                        Dialect::Lsf => translation.lsf(option, value),
                    });
                    translated.ok_or_else(unknown)?;
                }
            }
        }
        Ok(translation)
    }
}

/// The methods give `None` for what they do not know.
impl Translation {
    fn add(&mut self, long: &str, value: impl std::fmt::Display) {
        self.options.push(format!("--{long}={value}"));
    }

    fn pbs(&mut self, option: &str, value: &str) -> Option<()> {
        match option {
            "-A" => self.add("account", value),
            "-e" => self.add("error", value),
            "-J" | "-t" => self.add("array", value),
            "-l" => value.split(',').try_for_each(|resource| self.pbs_resource(resource))?,
            "-m" => self.add("mail-type", joined(value.chars().map(mail_event).collect::<Option<Vec<_>>>()?, ",")),
            "-M" => self.add("mail-user", value),
            "-N" => self.add("job-name", value),
            "-o" => self.add("output", value),
            "-q" => self.add("partition", value),
            "-v" => self.add("export", format_args!("ALL,{value}")),
            "-W" if value.starts_with("depend=") => self.add("dependency", value.strip_prefix("depend=")?),
            "-W" if value.starts_with("umask=") => return None,
            "-c" | "-C" | "-j" | "-k" | "-r" | "-S" | "-u" | "-W" => self.dropped.push(format!("{option} {value}")),
            _ => return None,
        }
        Some(())
    }

    fn pbs_resource(&mut self, resource: &str) -> Option<()> {
        match resource.split_once('=').unwrap_or((resource, "")) {
            ("walltime" | "cput" | "pcput", time) => self.add("time", time),
            ("mem", amount) => self.add("mem", amount),
            ("ncpus", count) => self.add("mincpus", count),
            ("mpiprocs", count) => self.add("ntasks-per-node", count),
            ("gpus" | "naccelerators", count) => self.add("gres", format_args!("gpu:{count}")),
            ("nice", amount) => self.add("nice", amount),
            ("nodes" | "select", nodes) => self.pbs_nodes(nodes)?,
            _ => self.dropped.push(format!("-l {resource}")),
        }
        Some(())
    }

    /// `2:ppn=8` or `2:ncpus=8:mpiprocs=4`. Lists of unlike nodes, with `+`, have no counterpart.
    fn pbs_nodes(&mut self, nodes: &str) -> Option<()> {
        let parts: Vec<&str> = Some(nodes).filter(|nodes| !nodes.contains('+'))?.split(':').collect();
        let (count, details) = parts.split_first()?;
        let number = |name: &str| details.iter().find_map(|detail| whole_number::<u64>(detail.strip_prefix(name)?));
        let count: u64 = whole_number(count)?;
        self.add("nodes", count);
        if let Some(tasks) = number("ppn=") {
            self.add("ntasks", count.checked_mul(tasks)?);
        }
        if let (Some(cpus), Some(tasks @ 1..)) = (number("ncpus="), number("mpiprocs="))
            && cpus > tasks
            && cpus % tasks == 0
        {
            self.add("cpus-per-task", cpus / tasks);
        }
        let mut others = details.iter().filter(|detail| number("ppn=").is_none() || !detail.starts_with("ppn="));
        others.try_for_each(|detail| self.pbs_resource(detail))
    }

    fn lsf(&mut self, option: &str, value: &str) -> Option<()> {
        match option {
            "-cwd" => self.add("chdir", value),
            "-e" => self.add("error", value),
            "-J" => self.add("job-name", value),
            "-m" => self.add("nodelist", joined(value.split_whitespace(), ",")),
            "-M" => self.add("mem-per-cpu", format_args!("{}K", whole_number::<u64>(value)?)),
            "-n" => self.add("ntasks", value.rsplit(',').next()?),
            "-o" => self.add("output", value),
            "-q" => self.add("partition", value),
            // LSF's `1:30` is hours and minutes, where sbatch's is minutes and seconds.
            "-W" => self.add("time", format_args!("{value}:00")),
            _ => return None,
        }
        Some(())
    }
}

fn mail_event(letter: char) -> Option<&'static str> {
    match letter {
        'a' => Some("FAIL"),
        'b' => Some("BEGIN"),
        'e' => Some("END"),
        'n' => Some("NONE"),
        _ => None,
    }
}
