# reaperd's configuration. Every key is optional, and each is shown here with its default.
# After a change, run `reaperd config check`, and then `reaperd service restart` or send the daemon SIGHUP.
# A duration has a unit (500ms, 30s, 10m, 2h, 1d12h), or is 0.

# How often the daemon looks for orphans, which are the processes that a crashed deploy leaves running.
interval: 5s

# How long a process must have been an orphan before it is ended.
# Providers have their own grace of 10m, to finish a call to the cloud. Change that under rules, below.
grace: 10s

# How long to wait after SIGTERM before sending SIGKILL.
term_timeout: 5s

# If true, reaperd logs and records what it would do, but sends no signal and removes no lock.
dry_run: false

# The most orphans to end in one minute. The rest wait.
max_kills_per_minute: 300

# The address of the status page, /metrics, /healthz and /status. "" turns them off.
listen: 127.0.0.1:7327

web:
  # A Prometheus web configuration file, for TLS and passwords. A relative path starts at this file's folder.
  config_file: ""
  # If true, anyone who can reach the port sees every user's projects and folders, without a password.
  public_status: false

log:
  level: info # debug, info, warn or error
  format: text # or json

# Where reaperd keeps its history and records. "" means the usual folder, which `reaperd config check` prints.
state_dir: ""

# A deploy is stalled when it has made no progress for this long. It may hang, or it may only be slow.
stalled:
  after: 10m
  action: report # or ignore, or interrupt, which cancels the deploy as one Ctrl-C would

# How the daemon tells you that a deploy has crashed or hangs. Try it with `reaperd doctor --test-notice`.
notify:
  desktop: auto # or true, or false; auto means on for a user's daemon in a desktop session
  command: [] # such as [/usr/local/bin/tell-the-team]; it is run without a shell, and gets JSON on stdin

# The keys below are empty by default. To use a sample, remove the "# " from the start of its lines.

# The names of more programs that become the parent of orphans. reaperd already knows pid 1, systemd, tini and the like.
# adopters: [ci-agent]

# Processes that are never signalled. A process is protected if it matches all the keys of any one entry.
# The keys are user, project, stack, rule and path (the working directory). Each takes a glob or a list of globs.
# protect:
#   - stack: prod*
#   - {user: deploy, project: billing}

# If you give this list, reaperd signals only the processes that match it. The entries are like those of protect.
# only:
#   - path: /srv/builds/**

# A pack is the set of built-in rules for one tool. Choose terminate, report or ignore for each pack's orphans.
# By default, those of pulumi and sst are terminated. Those of terraform, test-workers, jsii, language-servers,
# mcp and browsers are only reported.
# packs: {test-workers: terminate, mcp: terminate, browsers: ignore}

# Changes to the built-in rules, and rules of your own. `reaperd config show` prints the built-in ones.
# rules:
#   - name: pulumi-provider # with a built-in rule's name, only the keys that you give are changed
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
#       listeners: none # leave it alone if it still listens on a port
#     action: report # terminate, report or ignore
