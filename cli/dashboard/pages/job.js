// One job or array: why it stands as it does, its attempts, and what they have used.

import { call, get } from "../api.js";
import { el } from "../dom.js";
import { badge, card, explanation, faint, figure, jobTable, table, time, timeline } from "../parts.js";
import { bytes, counted, duration, megabytes, number } from "../spelling.js";

const cpuTime = (usage) => usage && (usage.cpu_seconds < 60 ? `${number(usage.cpu_seconds, 2)}s` : duration(usage.cpu_seconds));
const peak = (usage) => usage && bytes(usage.peak_task_bytes);

function figures(job, attempt) {
  const { cpus, gpus, memory_mb } = job.resources;
  const share = job.ended && job.elapsed > 0 && attempt?.usage ? Math.min(1, attempt.usage.cpu_seconds / (job.elapsed * cpus)) : null;
  return el("div", { class: "figures" },
    figure("Time", duration(job.elapsed), job.time_limit && `of ${duration(job.time_limit)}`, job.time_limit && job.elapsed / job.time_limit),
    figure("CPUs", number(cpus), `on ${counted(job.node_count, "node")}`),
    gpus > 0 && figure("GPUs", number(gpus)),
    memory_mb > 0 && figure("Memory", megabytes(memory_mb)),
    share != null && figure("CPUs kept busy", `${number(100 * share)}%`, null, share));
}

function attemptsAndSteps(attempts) {
  const last = attempts.at(-1);
  return [
    card("Attempts", table(attempts, {
      Attempt: (it) => it.number + 1,
      State: (it) => badge(it.job.state),
      Nodes: (it) => it.job.nodes,
      Started: (it) => time(it.job.started),
      Time: (it) => duration(it.job.elapsed),
      "CPU time": (it) => cpuTime(it.usage),
      "Largest task": (it) => peak(it.usage),
      "Sent by RDMA": (it) => it.rdma_bytes != null && bytes(it.rdma_bytes),
      "Ended by": (it) => it.detail,
    }), last.output && faint("Output: ", last.output, ". ", el("code", null, `drover logs ${last.job.label}`), " prints it.")),
    last.steps.length > 0 && card("Steps", table(last.steps.slice(-100), {
      Step: (step) => step.id,
      Name: (step) => step.name,
      State: (step) => badge(step.state),
      Nodes: (step) => step.nodes,
      Tasks: (step) => step.tasks,
      Time: (step) => duration(step.elapsed),
      "CPU time": (step) => cpuTime(step.usage),
      "Largest task": (step) => peak(step.usage),
    }), !last.job.ended && faint("A step's use is shown once it has ended. Until then, ", el("code", null, "sstat"), " has it.")),
  ];
}

export default {
  tab: "queue",
  settings: {},

  load: (id) => get(`jobs/${id}`),

  actions: {
    cancel: (id) => confirm(`Cancel job ${decodeURIComponent(id)}?`) && call("DELETE", `jobs/${id}`),
  },

  show({ jobs, more, live, may_cancel, attempts, why }) {
    const [job, isOne] = [jobs[0], jobs.length === 1];
    return [
      el("div", { class: "row" },
        el("h1", null, `Job ${why.label}: `, job.name),
        isOne && badge(job.state),
        el("span", { class: "faint" }, `of ${job.user}`, job.account && `, account ${job.account}`, `, partition ${job.partition}`),
        live && may_cancel && el("button", { class: "danger last", "data-action": "cancel" }, "Cancel job")),
      isOne && figures(job, attempts.at(-1)),
      explanation(why),
      attempts.length > 0 && attemptsAndSteps(attempts),
      !isOne && card("Elements", jobTable(jobs), more && faint(`Only the first ${jobs.length} are shown.`)),
      timeline("Timeline", why.events),
    ];
  },
};
