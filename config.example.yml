# Every key, with its default. The file lives at $DSH_HOME/memsync/config.yml, and any key may be left out.

# git (github means the same), or local to use no git at all.
backend: git
# The memory folder. Empty: $DSH_HOME/memory.
dir:
# A git URL or a path. Empty: the repository's origin, if it has one.
remote:
# Empty: the repository's branch, the remote's default on a first sync, or else main.
branch:

# primary writes everything. child pulls everything and pushes only new drops.
role: primary
# Pull, and never push.
readOnly: false
# This device's name in commits and conflict blocks. Empty: the host name.
device:

# Whether the daemon pulls and pushes by itself. It commits either way.
autoPull: true
autoPush: true
# merge keeps both sides in the live file. abort stops until `dsh-memsync resolve --merge`.
onConflict: merge
# false leaves drops in inbox/.
fileInbox: true

# {tool} is the tool that wrote, or edit, inbox, index, import, merge, resolve, restore, page, distill or compact.
commitMessage: "memory: {tool}"
gitBin: git
authorName: dsh-memory
authorEmail: dsh-memory@localhost
# For git over HTTP and model calls, since a service inherits no shell variables. Such as http://127.0.0.1:7890.
proxy:

# The quiet time before a commit. It grows under a stream of edits, up to 5 seconds.
debounceSeconds: 0.1
# How often to ask the remote for news: for ten minutes after any activity, and from then on.
pollSeconds: 5
idlePollSeconds: 60
# For network remotes only.
maxPushesPerMinute: 6
# How long the remote may stay silent. A transfer that shows progress may take longer.
gitTimeoutSeconds: 60

# A file over this size is held: it stays on this device, and `status` names it. 1 MB is 1,048,576 bytes.
maxFileMB: 10
# Hold a file whose new text looks like a secret, and make the tools refuse such text.
secretScan: true

# auto commits index.json only where the repository already tracks it.
trackIndex: auto
# Patterns as in .gitignore. include adds files to what syncs; exclude stops files in both directions.
include: []
exclude: []
soulFile: soul.md
memoryFile: MEMORY.md

# The tool families that the agent gets: memory_*, memory, and note_*.
tools: [memory, topics, notebook]
# Whether memory_write names the notes that a new one nearly repeats.
dedupeHint: true
# Push when a DSH turn ends. Of use with autoPush off.
pushOnTurnEnd: false

# The system prompt's budgets. coreLimit counts characters; maxMemoryBytes, when set, applies beside it.
coreLimit: 3000
maxMemoryBytes:
maxSoulBytes: 4096
# Markers of core memory's lines and sections that this device hides. Empty: ['【手机】'] on a child.
coreExclude:
# How many of the newest notes the system prompt lists.
recentLimit: 0

# Show the memories that a message is about. A higher score is stricter.
autoRecall: true
autoRecallLimit: 5
autoRecallMinScore: 4
# Remind the agent to save after this many messages with no change to memory. 0 is never.
remindEvery: 6
# Remind it to pull when the last sync is older than this. 0 is never.
staleMinutes: 0

# Record DSH's turns in inbox/, on this device only, each message cut to maxChars.
capture:
  enabled: false
  maxChars: 1500
# Turn transcripts into topics unasked. `dsh-memsync distill` works either way.
distill:
  enabled: false
  # When this much waits, at most hourly; and after this long with no turn, where 0 is never.
  minPendingKB: 16
  idleMinutes: 30
  # For distillation and compaction together.
  maxCallsPerDay: 24
# On a primary, shorten large topics unasked. `dsh-memsync compact` works either way.
compact:
  enabled: false
  everyHours: 24
  # The sizes of the topics that are sent to the model.
  minFileBytes: 2048
  maxInputBytes: 32768
  maxFilesPerRun: 5
  removeExactDuplicates: true
  backupBeforeRun: true
backup:
  keep: 10
# 0 keeps deleted files for ever.
trash:
  keepDays: 30
# Empty: DSH's own model, or with provider and name another of DSH's.
model:
  provider:
  name:
  # An OpenAI-compatible endpoint instead, and the name of the variable that holds its key.
  baseUrl:
  apiKeyEnv:
