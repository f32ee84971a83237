//! What squeue and sinfo have in common: choosing columns and an order, the header, and repeating.

use std::ffi::OsString;
use std::time::Duration;

use drover_model::text::excerpt;
use drover_transport::now;

use super::json::Notation;
use super::people;
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::values::count;
use crate::options::{Opt, Syntax, opt, set};
use crate::output::{long_date, offer};
use crate::table::{Field, Format, Layout, Order};

/// The options of both commands, and those of one of them.
#[derive(Default)]
pub struct Listing<T> {
    pub own: T,
    /// From the command line.
    pub format: Option<Format>,
    /// From the environment. It yields to options that come with columns of their own.
    pub inherited_format: Option<Format>,
    pub sort: Option<String>,
    /// Whether to show hidden partitions, where that was said.
    pub shows_hidden: Option<bool>,
    pub long: bool,
    pub notation: Option<Notation>,
    pub no_header: bool,
    pub verbose: bool,
    clusters: Option<String>,
    interval: Option<Duration>,
}

/// What the command line had besides the values of its options.
pub struct Rest {
    pub operands: Vec<OsString>,
    option_names: Vec<&'static str>,
}

impl Rest {
    pub fn has(&self, option: &str) -> bool {
        self.option_names.contains(&option)
    }
}

impl<T: Default + 'static> Listing<T> {
    pub const OPTIONS: &'static [Opt<Self>] = &[
        opt("-M, --clusters=LIST", "this cluster's name, or all", |o, v| set(&mut o.clusters, Some(v.into()))),
        opt("--federation", "the whole federation, which is this cluster", |_, _| Ok(())),
        opt("-o, --format=FORMAT", "columns by letter, as '%N %.9P', or %all", |o, v| {
            set(&mut o.format, Some(Format::Letters(v.into())))
        }),
        opt("-O, --Format=FORMAT", "columns by name, as NodeList,Partition:.9", |o, v| {
            set(&mut o.format, Some(Format::Names(v.into())))
        }),
        opt("--hide", "leave out hidden partitions", |o, _| set(&mut o.shows_hidden, Some(false))),
        opt("-i, --iterate=SECONDS", "list again and again", |o, v| {
            set(&mut o.interval, Some(Duration::from_secs(count(v)?.into())))
        }),
        opt("--json[=SCHEMA]", "everything, as JSON", |o, v| Notation::Json.choose(&mut o.notation, v)),
        opt("--yaml[=SCHEMA]", "everything, as YAML", |o, v| Notation::Yaml.choose(&mut o.notation, v)),
        opt("--local", "this cluster alone, as always", |_, _| Ok(())),
        opt("-l, --long", "more columns", |o, _| set(&mut o.long, true)),
        opt("-h, --noheader", "no titles", |o, _| set(&mut o.no_header, true)),
        opt("-S, --sort=KEYS", "sort by these letters, as P,-t", |o, v| set(&mut o.sort, Some(v.into()))),
        opt("-v, --verbose", "begin with the date", |o, _| set(&mut o.verbose, true)),
    ];

    pub fn read(syntax: &Syntax<Self>, arguments: &[OsString]) -> Result<(Self, Rest), Failure> {
        let (mut listing, given) = (Self::default(), syntax.parse(arguments)?);
        syntax.parse_environment()?.apply_to(&mut listing)?;
        listing.inherited_format = listing.format.take();
        given.apply_to(&mut listing)?;
        Ok((listing, Rest { option_names: given.long_names().collect(), operands: given.operands }))
    }

    /// As in Slurm, nothing is hidden from root.
    pub fn hides_partitions(&self) -> bool {
        !self.shows_hidden.unwrap_or_else(people::is_root)
    }

    /// Prints the page, once or for as long as somebody reads. Programs match the `lead` of a failure.
    pub async fn show(
        &self,
        (command, lead): (&str, &'static str),
        page: impl AsyncFn(&Client) -> Result<String, Failure>,
    ) -> Outcome {
        let client = Client::new()?;
        let cluster = match &self.clusters {
            Some(list) => Some(client.check_clusters(list).await.map_err(|failure| failure.led_by(lead))?),
            None => None,
        };
        loop {
            let with_heading = |mut page: String| {
                page.insert_str(0, &self.heading(cluster.as_deref()));
                page
            };
            let page = page(&client).await.map(with_heading).map_err(|failure| failure.led_by(lead));
            let Some(interval) = self.interval else { return offer(page?).map(|_| 0) };
            match page {
                Ok(page) if !offer(format!("{page}\n"))? => return Ok(0),
                Ok(_) => {}
                Err(failure) => drop(failure.report(command)),
            }
            tokio::time::sleep(interval).await;
        }
    }

    fn heading(&self, cluster: Option<&str>) -> String {
        let date = (self.long || self.verbose || self.interval.is_some()).then(|| long_date(now()) + "\n");
        let lines = date.into_iter().chain(cluster.map(|name| format!("CLUSTER: {name}\n")));
        if self.no_header || self.notation.is_some() { String::new() } else { lines.collect() }
    }
}

/// What can be shown of one kind of row.
pub struct Columns<R: 'static> {
    pub command: &'static str,
    /// For messages: `job`, `job step` or `node`.
    pub subject: &'static str,
    pub fields: &'static [Field<R>],
    /// What `%all` stands for.
    pub all: &'static str,
}

impl<R> Columns<R> {
    /// As in Slurm, a column that does not exist is reported and does not fail the command.
    pub fn layout(&self, format: &Format) -> Result<Layout<'static, R>, Failure> {
        let context = format!("Invalid {} format specification", self.subject);
        let layout = format.layout(self.fields, self.all).map_err(|error| Failure::new(error).within(&context))?;
        for name in &layout.unknown {
            Failure::new(excerpt(name)).within(&context).report(self.command);
        }
        Ok(layout)
    }

    /// Keys that do not exist are reported likewise.
    pub fn order(&self, keys: &str) -> Order<'static, R> {
        let order = Order::read(self.fields, keys);
        for key in &order.unknown {
            Failure::new(key).within("Invalid sort specification").report(self.command);
        }
        order
    }
}
