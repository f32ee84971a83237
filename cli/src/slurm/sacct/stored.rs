//! `--batch-script` and `--env-vars`: what batch jobs were submitted with.

use drover_model::Payload;
use drover_model::api::JobRecord;

use crate::client::Client;
use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Script,
    Environment,
}

impl Part {
    pub async fn of_each(self, client: &Client, records: &[JobRecord]) -> Result<Vec<u8>, Failure> {
        let mut report = Vec::new();
        for JobRecord { job, .. } in records {
            let heading = match self {
                Part::Script => format!("Batch Script for {}", job.label()),
                Part::Environment => format!("Environment used for {} (must be batch to display)", job.label()),
            };
            report.extend(format!("{heading}\n{:-<80}\n", "").bytes());
            if job.spec.batch.is_some() {
                let payload = client.payload(job.id).await;
                report.extend(self.of(payload.map_err(|error| Failure::new(error).within(job.label()))?));
            } else {
                report.extend(b"NONE\n");
            }
            report.push(b'\n');
        }
        Ok(report)
    }

    fn of(self, payload: Payload) -> Vec<u8> {
        match self {
            Part::Script => payload.script,
            Part::Environment => payload.environment.iter().map(|&byte| if byte == 0 { b'\n' } else { byte }).collect(),
        }
    }
}
