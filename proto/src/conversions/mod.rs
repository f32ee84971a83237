//! Which model type travels as which message: always the one of the same name.

mod accounts;
mod agents;
mod commands;
mod deputy;
mod jobs;
mod nodes;
mod passes;
mod report;

use drover_model::api::*;
use drover_model::audit::*;
use drover_model::binding::*;
use drover_model::config::*;
use drover_model::containment::*;
use drover_model::dependency::*;
use drover_model::devices::*;
use drover_model::examination::*;
use drover_model::hang::*;
use drover_model::host::*;
use drover_model::insight::*;
use drover_model::lease::*;
use drover_model::link::*;
use drover_model::mail::*;
use drover_model::mpi::*;
use drover_model::network::Interface;
use drover_model::preemption::*;
use drover_model::probe::*;
use drover_model::roster::*;
use drover_model::settings::*;
use drover_model::sharing::{Bound, FairShare, Favour};
use drover_model::survey::*;
use drover_model::switches::*;
use drover_model::tasks::*;
use drover_model::timeline::*;
use drover_model::upkeep::*;
use drover_model::variables::Variable;
use drover_model::*;
pub(crate) use jobs::{job_from_wire, job_into_wire};

use crate::wire::{enums, message, oneofs, structs};
use crate::{Malformed, Message, Wire, v1};
