// The queue. The controller does the searching, since it may hold a million jobs.

import { get } from "../api.js";
import { el } from "../dom.js";
import { card, choice, faint, jobTable, searchBox } from "../parts.js";

const LIMIT = 100;
const ENDINGS = "completed,failed,cancelled,timeout,node_fail,out_of_memory,preempted,deadline";
const VIEWS = {
  live: { Running: "configuring,running,suspended,completing", Waiting: "pending" },
  ended: { "Ended in the last day": ENDINGS },
};

export default {
  tab: "queue",
  settings: { search: "", view: "live", user: "" },
  reloads: ["search", "view", "user"],

  load(_, { search, view, user }) {
    const list = async ([title, state]) => ({ title, ...(await get("jobs", { search, user, state, limit: LIMIT })) });
    return Promise.all(Object.entries(VIEWS[view]).map(list));
  },

  show: (lists, settings, me) => [
    el("div", { class: "row" },
      searchBox(settings, "Find an id, name, user or node"),
      choice(settings, "view", "live", "In the queue"),
      choice(settings, "view", "ended", "Ended"),
      el("span", { class: "last" }),
      choice(settings, "user", "", "Everyone's"),
      choice(settings, "user", String(me.uid), "Mine")),
    lists.map(({ title, jobs, more }) => card(title,
      jobs.length > 0 ? jobTable(jobs) : faint(settings.search ? "No job matches." : "None."),
      more && faint(`Only ${LIMIT} are shown. Search for the others.`))),
  ],
};
