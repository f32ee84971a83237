groups:
  - name: drover
    rules:
      - alert: DroverHasNoLeader
        expr: max(up{job="drover"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller serves. Running jobs go on, and none starts.
      - alert: DroverControllerFlaps
        expr: changes(drover_epoch[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: The controller keeps restarting or losing its database.
      - alert: DroverManyNodesOut
        expr: drover_cpus{part="in_service"} / ignoring(part) drover_cpus{part="all"} < 0.9
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Only {{ $value | humanizePercentage }} of the CPUs are in service. See `drover health`.
      - alert: DroverOutbreak
        expr: drover_nodes_capped > 0
        labels: {severity: critical}
        annotations:
          summary: Too many nodes fail one check for it to drain them all. Suspect a switch, or the check.
      - alert: DroverNodeStaysOut
        expr: drover_node_holds{owner!="administrator"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.owner }} check has held {{ $labels.node }} for an hour. See `drover why {{ $labels.node }}`.
      - alert: DroverJobsHang
        expr: drover_jobs_hung > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs hold nodes though their RDMA traffic has stopped. See `drover events --kind hung`.
      - alert: DroverSubmissionsAreSlow
        expr: >
          rate(drover_call_seconds_total{kind="REQUEST_SUBMIT_BATCH_JOB"}[5m])
          / rate(drover_calls_total{kind="REQUEST_SUBMIT_BATCH_JOB"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: sbatch takes {{ $value | humanizeDuration }} on average. Look at the database's disk and the submit filter.
