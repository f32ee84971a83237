//! The keys that stand on lines of their own, from Slurm 2 to 26.05.

use super::{Group, unneeded, unsupported};

pub const GROUPS: &[Group] = &[
    // Daemons
    unneeded(
        "Drover has no munge: the kernel names the caller, and hosts talk over TLS under the cluster's own authority",
        "AuthInfo AuthType CertgenParameters CertgenType CertmgrParameters CertmgrType CredType CryptoType HashPlugin \
         JobCredentialPrivateKey JobCredentialPublicCertificate TLSParameters TLSType",
    ),
    unneeded(
        "agents are told where the controller is, with `drover agent --controller`",
        "ControlAddr ControlMachine SlurmctldAddr SlurmctldHost",
    ),
    unneeded(
        "Drover uses the ports 7817 and 7818, so it can run beside Slurm; `listen` and `--listen` change them",
        "SlurmctldPort SlurmdPort",
    ),
    unneeded("srun opens no ports: its streams go through the daemon on its host", "SrunPortRange"),
    unneeded(
        "the daemons run as whoever starts them; `administrators` names users besides root",
        "SlurmUser SlurmdUser",
    ),
    unneeded(
        "the daemons take --state-dir and --pid-file, and keep their state under /var/lib/drover by default",
        "SlurmctldPidFile SlurmdPidFile SlurmdSpoolDir StateSaveLocation",
    ),
    unneeded(
        "the daemons log to standard error, for the service manager to keep",
        "DebugFlags LogTimeFormat SlurmSchedLogFile SlurmSchedLogLevel SlurmctldDebug SlurmctldLogFile \
         SlurmctldSyslogDebug SlurmdDebug SlurmdLogFile SlurmdSyslogDebug",
    ),
    unneeded(
        "this tunes Slurm's own messages; a Drover agent keeps one connection open, and orders are safe to repeat",
        "BatchStartTimeout CommunicationParameters EioTimeout EpilogMsgTime KeepAliveTime MessageTimeout \
         MsgAggregationParams RoutePlugin TCPTimeout TreeWidth",
    ),
    unneeded("Drover is one program, and loads no plugins", "PluginDir PrEpParameters PrEpPlugins SlurmctldPlugstack"),
    unneeded("Drover keeps no cache of groups", "CacheGroups GroupUpdateForce GroupUpdateTime"),
    unsupported(
        "these are options of Slurm's own daemons, which Drover's do not have",
        "LaunchParameters SlurmdParameters=config_overrides",
    ),
    unneeded(
        "a controller that restarts finds its queue in the database, and jobs run on meanwhile",
        "SlurmctldTimeout",
    ),
    unsupported(super::STANDBY, "BackupAddr BackupController"),
    unsupported(
        "no program is run at a takeover; hosts find the leader themselves",
        "SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg",
    ),
    unsupported(
        "Drover has no HTTP interface, and no tokens for one",
        "AuthAltParameters AuthAltTypes HttpParserType MetricsAuthUsers MetricsParameters MetricsType \
         SlurmctldHttpAuthParams SlurmdHttpAuthParams UrlParserType",
    ),
    unsupported("--json has one format", "DataParserParameters"),
    unneeded("what scontrol changes is stored, and wins until the same setting changes in the file", "ReconfigFlags"),
    unsupported("a Drover cluster stands alone", "AccountingStorageExternalHost FederationParameters"),
    // Accounting and priority
    unneeded(
        "Drover has no slurmdbd: accounting is in the controller's own `database`, and starts out empty",
        "AccountingStorageBackupHost AccountingStorageHost AccountingStorageLoc AccountingStorageParameters \
         AccountingStoragePass AccountingStoragePort AccountingStorageType AccountingStorageUser DefaultStorageHost \
         DefaultStorageLoc DefaultStoragePass DefaultStoragePort DefaultStorageType DefaultStorageUser MaxDBDMsgs",
    ),
    unneeded(
        "every job is recorded with its resources, comment, wckey, script and environment",
        "AccountingStorageTRES AccountingStoreFlags AccountingStoreJobComment TrackWCKey",
    ),
    unneeded(
        "the CPU time, memory and I/O of steps are always measured",
        "JobAcctFrequency JobAcctGatherFrequency JobAcctGatherType JobAcctLoc JobAcctLogFile JobAcctParameters JobAcctType",
    ),
    unsupported("ended jobs are in the database, and are not sent anywhere; controller_epilog can", "JobCompType=none"),
    unneeded(
        "this belongs to JobCompType",
        "JobCompHost JobCompLoc JobCompParams JobCompPass JobCompPassScript JobCompPort JobCompUser",
    ),
    unsupported(
        "Drover does not measure energy or traffic",
        "AcctGatherEnergyType=none AcctGatherFilesystemType=none AcctGatherInfinibandType=none \
         AcctGatherInterconnectType=none AcctGatherNodeFreq=0 AcctGatherProfileType=none ExtSensorsFreq=0 \
         ExtSensorsType=none",
    ),
    unsupported(
        "Drover's weights are lengths of time, with defaults that suit most sites; see the [priority] table",
        "FairShareDampeningFactor PriorityCalcPeriod PriorityFavorSmall=NO|0 \
         PriorityMaxAge PriorityParameters PrioritySiteFactorParameters PrioritySiteFactorPlugin=none \
         PriorityUsageResetPeriod=NONE PriorityWeightAge=0 PriorityWeightAssoc=0 \
         PriorityWeightFairshare=0 PriorityWeightJobSize=0 PriorityWeightPartition=0 PriorityWeightQOS=0 \
         PriorityWeightTRES",
    ),
    // Scheduling
    unsupported("Drover chooses the fewest victims, and sends a job's own --signal", "PreemptParameters"),
    unsupported("jobs do not take turns on the same CPUs", "SchedulerTimeSlice"),
    unsupported(
        "Drover always counts both memory and single CPUs, not cores or sockets",
        "SelectTypeParameters=CR_CPU_Memory",
    ),
    unneeded("a generic resource needs no declaring besides its nodes' counts", "GresTypes"),
    unsupported(
        "--overcommit may put up to 4096 tasks on a node, unless a submit_filter program refuses it",
        "MaxTasksPerNode",
    ),
    unneeded(
        "Drover sets no tables aside in advance, and an ended job can always be looked up",
        "MaxNodeCount MinJobAge",
    ),
    unsupported("job ids never wrap around", "MaxJobId"),
    unsupported("a job beyond its partition's time or node limit waits, and is not refused", "EnforcePartLimits=NO|0"),
    unsupported("jobs start without waiting for others to finish completing", "CompleteWait=0"),
    unsupported(
        "jobs are placed by a tree of switches, if there is one",
        "TopologyParam TopologyPlugin=none|default|flat|tree",
    ),
    unsupported("licences are plain counts", "LicenseParameters"),
    unsupported("Drover does not keep groups of users on separate nodes", "MCSParameters MCSPlugin=none"),
    unsupported("reservations have no hooks, and no time beyond their end", "ResvEpilog ResvOverRun=0 ResvProlog"),
    unsupported(
        "Drover runs no plugins or Lua; a program named by submit_filter can edit or reject jobs",
        "CliFilterParameters CliFilterPlugins JobSubmitPlugins",
    ),
    unsupported("root may run jobs, unless a submit_filter program refuses them", "DisableRootJobs=NO|0"),
    unsupported("Drover has no scrontab", "ScronParameters"),
    // Running jobs
    unneeded(
        "each job has a shepherd process, which finds all its processes and starts its tasks",
        "LaunchType ProctrackType",
    ),
    unsupported(
        "[containment] has all that can be set of a job's limits; virtual memory has none",
        "JobAcctGatherParams=OverMemoryKill TaskPluginParam=none VSizeFactor=0",
    ),
    unsupported(
        "to keep CPUs or memory for the system, offer less with `drover agent --cpus N --mem SIZE`",
        "AllowSpecResourcesUsage=NO|0 CoreSpecPlugin=none",
    ),
    unsupported("all that a job can have is private_tmp in [containment]", "ChosLoc"),
    unneeded("srun offers PMI-1, PMI-2 and PMIx all at once; `mpi` narrows that", "MpiDefault"),
    unsupported("Drover reserves no ports for MPI", "MpiParams"),
    unsupported("Drover does not set up a network for each job", "SwitchParameters SwitchType=none"),
    unsupported("Drover loads no SPANK plugins, and jobs open no PAM session", "PlugStackConfig UsePAM=NO|0"),
    unsupported(
        "Drover does not set clock rates or power caps",
        "CpuFreqDef CpuFreqGovernors GpuFreqDef PowerParameters PowerPlugin=none",
    ),
    unsupported("Drover has no burst buffers", "BurstBufferParameters BurstBufferType=none"),
    unsupported("Drover does not checkpoint jobs", "CheckpointType=none JobCheckpointDir"),
    unsupported("Drover does not forward X11", "X11Parameters"),
    unsupported("Drover does not count temporary disk space", "TmpFS=/tmp"),
    unsupported(
        "the prolog runs on all of a job's nodes before it starts, and has no flags",
        "PrologFlags=Alloc|Contain|Alloc,Contain|Contain,Alloc",
    ),
    unsupported("a job gets SIGTERM at its time limit, and SIGKILL after kill_wait", "OverTimeLimit=0"),
    unsupported("no exit code requeues a job; its script can call `scontrol requeue`", "RequeueExit RequeueExitHold"),
    unsupported("there is no site default for this; users give --open-mode=append", "JobFileAppend=0"),
    unsupported(
        "there is no site default for this; users give srun's -K, --wait, --prolog or --epilog",
        "KillOnBadExit=0 SrunEpilog SrunProlog WaitTime=0",
    ),
    unsupported(
        "there is no site default for this; users give --propagate",
        "PropagateResourceLimits=ALL PropagateResourceLimitsExcept",
    ),
    unsupported("a job does not inherit the nice value of the command that submits it", "PropagatePrioProcess=0"),
    unsupported(
        "salloc starts the user's shell where it is called; `srun --pty` starts one on a node",
        "InteractiveStepOptions SallocDefaultCommand",
    ),
    unsupported("sbcast has no site defaults", "BcastExclude BcastParameters SbcastParameters"),
    unneeded("the limit for reading a user's login environment is built in", "GetEnvTimeout"),
    unneeded("the controller ends an allocation whose srun or salloc is gone", "InactiveLimit"),
    // Nodes
    unneeded("jobs wait for a silent node by how long they have run; `patience` sets a fixed time", "SlurmdTimeout"),
    unneeded("a node returns by itself once its fault is gone, unless an administrator took it out", "ReturnToService"),
    unneeded("an agent reports what its node really has", "FastSchedule"),
    unsupported(
        "a process that survives SIGKILL holds its node, and an alert or a repair program can follow that hold",
        "UnkillableStepProgram",
    ),
    unsupported(
        "Drover does not power nodes on and off, or change their features",
        "NodeFeaturesPlugins ResumeFailProgram ResumeProgram ResumeRate SuspendExcNodes \
         SuspendExcParts SuspendExcStates SuspendProgram SuspendRate SuspendTime=INFINITE|-1|NONE SuspendTimeout",
    ),
    unsupported("Drover has no front ends: a batch script runs on its job's first node", "FrontendName"),
    unneeded(
        "Slurm itself has dropped this key",
        "HashBase HeartbeatInterval KillTree Layouts MpichGmDirectSupport SchedulerAuth SchedulerPort SchedulerRootFilter",
    ),
];
