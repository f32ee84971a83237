//! The tables of accounts. A change writes only the rows of what it touched.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use drover_model::accounts::{
    Account, Accounts, Association, AssociationKey, Factor, Limit, Limits, Member, Qos, Resource, Shares, changed,
};
use drover_model::preemption::QosPreemption;
use drover_model::text::joined;
use sqlx::{AnyConnection, AssertSqlSafe, query, query_as};

use super::{Store, StoreError, signed};
use crate::core::Revision;

/// Rows in one statement, so that a large `load` is committed in good time.
const BATCH: usize = 200;

#[derive(Clone)]
enum Cell {
    Text(Option<String>),
    Number(Option<i64>),
    Real(f64),
}

fn text(text: impl ToString) -> Cell {
    Cell::Text(Some(text.to_string()))
}

fn number(number: impl Into<Option<u32>>) -> Cell {
    Cell::Number(number.into().map(i64::from))
}

/// The rows that things of type `T` have in one table.
struct Table<T> {
    name: &'static str,
    /// The column that tells whose row it is, which is the first, and the value in it.
    owner: (&'static str, fn(&T) -> Cell),
    /// Without their first cell.
    rows: fn(&T) -> Vec<Vec<Cell>>,
}

const OF_ACCOUNTS: [Table<Account>; 2] = [
    Table {
        name: "accounts",
        owner: ("name", |it| text(&it.name)),
        rows: |it| vec![vec![Cell::Text(it.parent.clone()), text(&it.description), text(&it.organization)]],
    },
    Table {
        name: "coordinators",
        owner: ("account", |it| text(&it.name)),
        rows: |it| it.coordinators.iter().map(|user| vec![text(user)]).collect(),
    },
];

const OF_USERS: [Table<Member>; 1] = [Table {
    name: "users",
    owner: ("name", |it| text(&it.name)),
    rows: |it| vec![vec![text(&it.default_account), text(it.level.name())]],
}];

const OF_ASSOCIATIONS: [Table<Association>; 2] = [
    Table { name: "associations", owner: ("id", |it| number(it.id)), rows: |it| vec![association_row(it)] },
    Table {
        name: "association_limits",
        owner: ("association_id", |it| number(it.id)),
        rows: |it| limit_rows(&it.limits),
    },
];

const OF_QOS: [Table<Qos>; 2] = [
    Table { name: "qos", owner: ("id", |it| number(it.id)), rows: |it| vec![qos_row(it)] },
    Table { name: "qos_limits", owner: ("qos_id", |it| number(it.id)), rows: |it| limit_rows(&it.limits) },
];

fn association_row(Association { key, shares, priority, qos, default_qos, .. }: &Association) -> Vec<Cell> {
    let [user, partition, default_qos] = [&key.user, &key.partition, default_qos].map(|it| Cell::Text(it.clone()));
    vec![text(&key.account), user, partition, number(shares.count()), number(*priority), text(qos), default_qos]
}

fn qos_row(qos: &Qos) -> Vec<Cell> {
    let factor = Cell::Real(qos.usage_factor.value());
    let QosPreemption { victims, mode, grace, exempt_time } = &qos.preemption;
    let seconds = |time: Option<Duration>| Cell::Number(time.map(|time| signed(time.as_secs())));
    let own = [text(&qos.name), text(&qos.description), number(qos.priority), factor, text(qos.flag_list())];
    let mode = Cell::Text(mode.map(|mode| mode.name().into()));
    own.into_iter().chain([text(joined(victims, ",")), mode, seconds(Some(*grace)), seconds(*exempt_time)]).collect()
}

fn limit_rows(limits: &Limits) -> Vec<Vec<Cell>> {
    let row = |(limit, resource, amount): (Limit, Option<&Resource>, u64)| {
        vec![text(limit.name()), resource.map_or_else(|| text(""), text), Cell::Number(Some(signed(amount)))]
    };
    limits.each().map(row).collect()
}

pub(super) async fn put_accounts(connection: &mut AnyConnection, revision: &Revision) -> Result<(), StoreError> {
    let Revision { before, after } = revision;
    let statements = [
        statements(&OF_ACCOUNTS, &before.accounts, &after.accounts),
        statements(&OF_USERS, &before.users, &after.users),
        statements(&OF_ASSOCIATIONS, &before.associations, &after.associations),
        statements(&OF_QOS, &before.qos, &after.qos),
        vec![(
            "UPDATE controller SET last_association_id = $1, last_qos_id = $2".into(),
            vec![number(after.last_association_id), number(after.last_qos_id)],
        )],
    ];
    for (sql, cells) in statements.into_iter().flatten() {
        let mut statement = query(AssertSqlSafe(sql)).persistent(false);
        for cell in cells {
            statement = match cell {
                Cell::Text(text) => statement.bind(text),
                Cell::Number(number) => statement.bind(number),
                Cell::Real(real) => statement.bind(real),
            };
        }
        statement.execute(&mut *connection).await?;
    }
    Ok(())
}

/// Only fixed text and the numbers of parameters are put into them.
fn statements<K: Ord, T: PartialEq>(
    tables: &[Table<T>],
    before: &BTreeMap<K, T>,
    after: &BTreeMap<K, T>,
) -> Vec<(String, Vec<Cell>)> {
    let changes = Vec::from_iter(changed(before, after));
    let list =
        |from: usize, count: usize| format!("({})", joined((1..=count).map(|at| format!("${}", from + at)), ","));
    let mut statements = Vec::new();
    for Table { name, owner: (column, owner), rows } in tables {
        let outdated: Vec<Cell> = changes.iter().filter_map(|(_, old, _)| old.map(owner)).collect();
        for owners in outdated.chunks(BATCH) {
            statements
                .push((format!("DELETE FROM {name} WHERE {column} IN {}", list(0, owners.len())), owners.to_vec()));
        }
        let whole_rows = |new: &T| Vec::from_iter(rows(new).into_iter().map(|row| [vec![owner(new)], row].concat()));
        let fresh: Vec<Vec<Cell>> = changes.iter().filter_map(|(_, _, new)| new.map(whole_rows)).flatten().collect();
        for rows in fresh.chunks(BATCH) {
            let lists = rows.iter().enumerate().map(|(at, row)| list(at * row.len(), row.len()));
            statements.push((format!("INSERT INTO {name} VALUES {}", joined(lists, ",")), rows.concat()));
        }
    }
    statements
}

fn unreadable(why: impl Display) -> StoreError {
    StoreError::Accounts(why.to_string())
}

fn unsigned(number: i64) -> Result<u32, StoreError> {
    number.try_into().map_err(|_| unreadable(format_args!("{number} is out of range")))
}

type AssociationRow = (i64, String, Option<String>, Option<String>, Option<i64>, Option<i64>, String, Option<String>);
type QosRow = (i64, String, String, i64, f64, String, String, Option<String>, i64, Option<i64>);

impl Store {
    pub(super) async fn accounts(&self) -> Result<Accounts, StoreError> {
        let sql = "SELECT last_association_id, last_qos_id FROM controller";
        let (last_association_id, last_qos_id): (i64, i64) = query_as(sql).fetch_one(&self.readers()).await?;
        let mut users = BTreeMap::new();
        let sql = "SELECT name, default_account, admin_level FROM users";
        let rows: Vec<(String, String, String)> = query_as(sql).fetch_all(&self.readers()).await?;
        for (name, default_account, level) in rows {
            users.insert(name.clone(), Member { name, default_account, level: level.parse().map_err(unreadable)? });
        }
        Ok(Accounts {
            accounts: self.account_tree().await?,
            users,
            associations: self.associations().await?,
            qos: self.qos().await?,
            last_association_id: unsigned(last_association_id)?,
            last_qos_id: unsigned(last_qos_id)?,
        })
    }

    async fn account_tree(&self) -> Result<BTreeMap<String, Account>, StoreError> {
        let sql = "SELECT name, parent, description, organization FROM accounts";
        let rows: Vec<(String, Option<String>, String, String)> = query_as(sql).fetch_all(&self.readers()).await?;
        let mut accounts = BTreeMap::new();
        for (name, parent, description, organization) in rows {
            accounts.insert(name.clone(), Account { name, parent, description, organization, ..Account::default() });
        }
        let sql = "SELECT account, user_name FROM coordinators";
        let rows: Vec<(String, String)> = query_as(sql).fetch_all(&self.readers()).await?;
        for (name, user) in rows {
            let account = accounts.get_mut(&name).ok_or_else(|| unreadable(format_args!("{name} is no account")))?;
            account.coordinators.insert(user);
        }
        Ok(accounts)
    }

    async fn associations(&self) -> Result<BTreeMap<AssociationKey, Association>, StoreError> {
        let mut limits = self.limits("SELECT association_id, name, resource, amount FROM association_limits").await?;
        let sql = "SELECT id, account, user_name, partition_name, shares, priority, qos, default_qos FROM associations";
        let rows: Vec<AssociationRow> = query_as(sql).fetch_all(&self.readers()).await?;
        let mut associations = BTreeMap::new();
        for (id, account, user, partition, shares, priority, qos, default_qos) in rows {
            let association = Association {
                id: unsigned(id)?,
                key: AssociationKey { account, user, partition },
                shares: shares.map(unsigned).transpose()?.map_or(Shares::Parent, Shares::Count),
                priority: priority.map(unsigned).transpose()?,
                qos: qos.parse().map_err(unreadable)?,
                default_qos,
                limits: limits.remove(&id).unwrap_or_default(),
            };
            associations.insert(association.key.clone(), association);
        }
        Ok(associations)
    }

    async fn qos(&self) -> Result<BTreeMap<String, Qos>, StoreError> {
        let mut limits = self.limits("SELECT qos_id, name, resource, amount FROM qos_limits").await?;
        let sql = "SELECT id, name, description, priority, usage_factor, flags, preempts, preempt_mode, grace_time,
                   preempt_exempt_time FROM qos";
        let rows: Vec<QosRow> = query_as(sql).fetch_all(&self.readers()).await?;
        let mut all = BTreeMap::new();
        for (id, name, description, priority, factor, flags, victims, mode, grace, exempt_time) in rows {
            let time = |seconds: i64| Duration::from_secs(seconds.max(0).unsigned_abs());
            let preemption = QosPreemption {
                victims: victims.split_terminator(',').map(String::from).collect(),
                mode: mode.map(|mode| mode.parse()).transpose().map_err(unreadable)?,
                grace: time(grace),
                exempt_time: exempt_time.map(time),
            };
            let qos = Qos {
                id: unsigned(id)?,
                name,
                description,
                priority: unsigned(priority)?,
                usage_factor: Factor::of(factor)
                    .ok_or_else(|| unreadable(format_args!("{factor} is no usage factor")))?,
                flags: flags.split_terminator(',').map(str::parse).collect::<Result<_, _>>().map_err(unreadable)?,
                limits: limits.remove(&id).unwrap_or_default(),
                preemption,
            };
            all.insert(qos.name.clone(), qos);
        }
        Ok(all)
    }

    /// By their owner's id.
    async fn limits(&self, sql: &'static str) -> Result<BTreeMap<i64, Limits>, StoreError> {
        let rows: Vec<(i64, String, String, i64)> = query_as(sql).fetch_all(&self.readers()).await?;
        let mut all: BTreeMap<i64, Limits> = BTreeMap::new();
        for (owner, name, resource, amount) in rows {
            let limit = Limit::named(&name).ok_or_else(|| unreadable(format_args!("{name} is no limit")))?;
            let value = if resource.is_empty() { amount.to_string() } else { format!("{resource}={amount}") };
            all.entry(owner).or_default().set(limit, &value).map_err(unreadable)?;
        }
        Ok(all)
    }
}
