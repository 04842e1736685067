# reaperd's policy. Every key is optional, and each is shown here with its default.
# Check a change with `reaperd config check`. SIGHUP makes the daemon read the file again.
# A duration has a unit (500ms, 30s, 10m, 2h, 1d12h), or is 0.

# How often the daemon scans.
interval: 5s

# How long a process must stay orphaned before it is signalled, for rules without a grace of their own.
grace: 10s

# How long to wait between SIGTERM and SIGKILL.
term_timeout: 5s

# Log and record what would be done, and signal nothing.
dry_run: false

# Past this rate, the other orphans wait.
max_kills_per_minute: 300

# The address of /metrics, /healthz and /status. "" turns HTTP off.
listen: 127.0.0.1:7327

web:
  # A Prometheus web configuration file, for TLS and passwords. A relative path starts at this file's folder.
  config_file: ""
  # Show every user's projects and folders to anyone, on loopback or off it, without authentication.
  public_status: false

log:
  level: info # debug, info, warn or error
  format: text # or json

# The folder of the history and of the daemon's lock. "" is the usual one, which `reaperd config check` prints.
state_dir: ""

# An update that is alive but has made no progress. This is a suspicion, never a proof.
stalled:
  after: 10m
  action: report # or ignore, or interrupt: one SIGINT to the Pulumi CLI

# One notice for each run that was cleaned up, stalled, was abandoned, left a child working or could not be ended.
notify:
  desktop: auto # on for a user's daemon in a desktop session; or true, or false
  command: [] # such as [/usr/local/bin/tell-the-team]; it gets one line of JSON on stdin, and no shell runs it

# The keys below are empty by default. To use a sample, remove the "# " from the start of its lines.

# Names of more programs that adopt orphans, besides pid 1, systemd, tini and the like.
# adopters: [ci-agent]

# Processes that are never signalled. Any entry will do, and every key of an entry must match.
# The keys are user, project, stack, rule and path (the working directory). Each takes a glob or a list of globs.
# protect:
#   - stack: prod*
#   - {user: deploy, project: billing}

# If given, a process that no entry selects is never signalled. The entries are like those of protect.
# only:
#   - path: /srv/builds/**

# What to do with each pack's orphans: terminate, report or ignore. pulumi and sst terminate by default.
# terraform, test-workers, jsii, language-servers, mcp and browsers report.
# packs: {test-workers: terminate, mcp: terminate, browsers: ignore}

# Changes to the packs' rules, and rules of your own. `reaperd config show` prints the packs.
# rules:
#   - name: pulumi-provider # a built-in name overrides just the keys given
#     grace: 1m
#   - name: build-worker
#     match:
#       - {program: node, script: "**/worker.js"} # also module, arg, not_arg and env
#     arguments: {switches: [--verbose], flags_first: true}
#     project: {env: BUILD_PROJECT}
#     stack: {position: 1}
#     proof:
#       ports:
#         - {name: coordinator, flag: --port, host: 127.0.0.1}
#       pipes: closed # or just some streams: {lost: [stdin, stdout]}
#       listeners: none # spares a server that still works on a port
#     action: report # terminate, report or ignore
