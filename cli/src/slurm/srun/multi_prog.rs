//! The file of `--multi-prog`, whose lines give ranks their programs: `0-3,7 program arguments`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;

use drover_model::limits;
use drover_model::text::{excerpt, whole_number};
use drover_model::variables::pack;

use crate::failure::Failure;

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(char),
    /// `%t`
    Rank,
    /// `%o`: the rank's place among those of its line.
    Offset,
}

struct Line {
    number: usize,
    words: Vec<Vec<Piece>>,
}

pub struct Plan {
    name: String,
    lines: Vec<Line>,
    /// For each rank, its line's index and its offset.
    ranks: BTreeMap<u32, (usize, usize)>,
    /// The index of the `*` line.
    others: Option<usize>,
}

impl Plan {
    pub fn read(path: &Path) -> Result<Plan, Failure> {
        let (name, mut text) = (path.display().to_string(), String::new());
        let read =
            std::fs::File::open(path).and_then(|file| file.take(limits::SCRIPT as u64 + 1).read_to_string(&mut text));
        let size =
            read.map_err(|error| Failure::new(error).within(format!("Unable to open configuration file {name}")))?;
        limits::check_size("configuration file", size, limits::SCRIPT)?;
        Plan::parse(name, &text)
    }

    fn parse(name: String, text: &str) -> Result<Plan, Failure> {
        let mut plan = Plan { name, lines: Vec::new(), ranks: BTreeMap::new(), others: None };
        let mut lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        while let Some((first, number)) = lines.next() {
            let mut line = first.trim().to_owned();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
                line.pop();
                line.push_str(lines.next().map_or("", |(next, _)| next.trim_end()));
            }
            plan.add(number, &line).map_err(|why| plan.invalid(number, &why))?;
        }
        if plan.lines.is_empty() {
            Err(Failure::new(format!("Configuration file {} is empty", plan.name)))
        } else {
            Ok(plan)
        }
    }

    fn add(&mut self, number: usize, line: &str) -> Result<(), String> {
        let (ranks, command) = line.split_once(char::is_whitespace).ok_or("it needs ranks and a program")?;
        let index = self.lines.len();
        self.lines.push(Line { number, words: words(command)? });
        if ranks == "*" {
            return self.others.replace(index).map_or(Ok(()), |_| Err("there is a line for * already".into()));
        }
        let first = self.ranks.len();
        for item in ranks.split(',') {
            let (low, high) = item.split_once('-').unwrap_or((item, item));
            let range = whole_number::<u32>(low)
                .zip(whole_number(high))
                .filter(|(low, high)| low <= high && *high < limits::COUNT);
            let (low, high) =
                range.ok_or_else(|| format!("'{}' is not a rank or a range such as 0-3", excerpt(item)))?;
            for rank in low..=high {
                if self.ranks.insert(rank, (index, self.ranks.len() - first)).is_some() {
                    return Err(format!("task {rank} has a program already"));
                }
            }
        }
        Ok(())
    }

    fn invalid(&self, number: usize, why: &str) -> Failure {
        Failure::new(format!("Line {number} of configuration file {} invalid: {why}", self.name))
    }

    /// How many tasks the file names, unless a `*` leaves that open.
    pub fn tasks(&self) -> Option<u32> {
        self.ranks.last_key_value().filter(|_| self.others.is_none()).map(|(rank, _)| rank + 1)
    }

    pub fn check(&self, tasks: u32) -> Result<(), Failure> {
        if let Some((rank, (index, _))) = self.ranks.range(tasks..).next() {
            return Err(self.invalid(self.lines[*index].number, &format!("there is no task {rank}")));
        }
        let missing = (0..tasks).find(|rank| self.others.is_none() && !self.ranks.contains_key(rank));
        missing.map_or(Ok(()), |rank| {
            Err(Failure::new(format!("Configuration file {} invalid, no record for task id {rank}", self.name)))
        })
    }

    /// Packed, with the command line's `further` arguments after the file's.
    pub fn arguments(&self, rank: u32, further: &[OsString]) -> Vec<u8> {
        let own = self.ranks.get(&rank).copied().or(self.others.map(|index| (index, rank as usize)));
        let Some((index, offset)) = own else { return Vec::new() };
        let spell = |piece: &Piece| match piece {
            Piece::Text(c) => c.to_string(),
            Piece::Rank => rank.to_string(),
            Piece::Offset => offset.to_string(),
        };
        let words = self.lines[index].words.iter().map(|word| word.iter().map(spell).collect::<String>().into_bytes());
        pack(words.chain(further.iter().map(|word| word.as_encoded_bytes().to_vec())))
    }
}

/// Single quotes and a backslash keep what they guard as it is. Nothing else is special, as in Slurm.
fn words(text: &str) -> Result<Vec<Vec<Piece>>, String> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), None::<Vec<Piece>>, false);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let piece = match c {
            '\0' => return Err("it holds a NUL character".into()),
            '\'' => {
                is_quoted = !is_quoted;
                None
            }
            _ if is_quoted => Some(Piece::Text(c)),
            '\\' => chars.next_if(|c| *c != '\0').map(Piece::Text),
            '%' if chars.next_if_eq(&'t').is_some() => Some(Piece::Rank),
            '%' if chars.next_if_eq(&'o').is_some() => Some(Piece::Offset),
            _ if c.is_whitespace() => {
                words.extend(word.take());
                continue;
            }
            _ => Some(Piece::Text(c)),
        };
        word.get_or_insert_default().extend(piece);
    }
    words.extend(word);
    match words.is_empty() {
        _ if is_quoted => Err("a quote is not closed".into()),
        true => Err("it needs ranks and a program".into()),
        false => Ok(words),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn commands(text: &str, tasks: u32) -> Result<Vec<String>, Failure> {
        let plan = Plan::parse("plan".into(), text)?;
        plan.check(tasks)?;
        Ok((0..tasks).map(|rank| String::from_utf8(plan.arguments(rank, &[])).unwrap().replace('\0', "|")).collect())
    }

    #[test]
    fn a_file_as_an_editor_saves_it() {
        let text = "\u{feff}# note\r\n2,0\ta %t \\\r\n  %o ''\r\n\r\n* b '%t x'\r\n";
        assert_eq!(commands(text, 3).unwrap(), ["a|0|1||", "b|%t x|", "a|2|0||"]);
        assert!(
            commands("0 a 'b", 1)
                .unwrap_err()
                .message
                .ends_with("Line 1 of configuration file plan invalid: a quote is not closed")
        );
        assert!(commands("0-4000000000 a", 1).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_plan_that_passes_gives_every_task_a_program(text in r"(([0-2](-[0-2])?|\*) [a%t' \\]{0,5}\n){0,3}", tasks in 1..4u32) {
            prop_assert!(commands(&text, tasks).iter().flatten().all(|command| command.ends_with('|')));
        }
    }
}
