covers: Pulumi's programs, language hosts, providers, policy packs and converters
action: terminate
updates: true

engines:
  - name: pulumi
    also: [.pulumi-wrapped, "pulumi-[0-9]*", "pulumi-v[0-9]*", "pulumi_*"] # Nix's wrapper, and copies kept by version
    exclusive: true
    arguments:
      switches:
        [--non-interactive, --logtostderr, --logflow, --emoji, -e, --disable-integrity-checking, --fully-qualify-stack-names, -Q, --yes, -y]
    operations:
      {up: up, update: up, preview: preview, pre: preview, destroy: destroy, down: destroy, dn: destroy, refresh: refresh, import: import, watch: watch}
    anywhere: [watch]
    stack: [--stack, -s]
    debugger: [--attach-debugger]

rules:
  - name: pulumi-node-program
    display: node program
    role: program
    core: true
    match:
      - program: &node [node, nodejs, "node[0-9]*", "node-[0-9]*", bun]
        script: ["**/@pulumi/pulumi/cmd/run/index.js", "**/@pulumi/pulumi/cmd/run"]
    arguments: {switches: [--dry-run], flags_first: true}
    project: {flag: --project}
    stack: {flag: --stack}
    proof:
      ports: &program-ports
        - {name: engine, flag: --engine}
        - {name: monitor, flag: --monitor}

  - name: pulumi-python-program
    display: python program
    role: program
    core: true
    match:
      - program: &python [python, "python[0-9]*", Python, "pypy*"]
        script: ["**/pulumi-language-python-exec"]
    arguments: {flags_first: true}
    project: {flag: --project}
    stack: {flag: --stack}
    proof:
      ports: *program-ports

  - name: pulumi-go-program
    display: compiled program
    role: program
    core: true
    match:
      # The host gives a provider that it built from source the same name. Only a provider gets an argument.
      - program: &go ["pulumi-go.[0-9]*"]
        not_arg: &address ["127.0.0.1:[0-9]*"]
    project: {env: PULUMI_PROJECT}
    stack: {env: PULUMI_STACK}
    proof:
      ports:
        - {name: engine, env: PULUMI_ENGINE}
        - {name: monitor, env: PULUMI_MONITOR}
      pipes: closed

  - name: pulumi-language-host
    display: language host
    role: host
    core: true
    match:
      - program: ["pulumi-language-*"]
      - program: &shell [sh, bash, dash, ash, zsh]
        script: ["**/pulumi-language-*"]
    arguments: &plugin-arguments {switches: [--logtostderr, --logflow]}
    proof: &plugin-proof
      ports:
        - {name: engine, position: -1}
      pipes: closed

  - name: pulumi-policy-pack
    display: policy pack
    role: policy-pack
    core: true
    match:
      - program: ["pulumi-analyzer-*"]
      - program: *shell
        script: ["**/pulumi-analyzer-*"]
      - program: *node
        script: ["**/@pulumi/pulumi/cmd/run-policy-pack/index.js", "**/@pulumi/pulumi/cmd/run-policy-pack"]
      - program: *python
        module: [pulumi.policy]
    # The project's Node options come after the script here, and before the address.
    arguments:
      switches: [--logtostderr, --logflow, "--no-*", "--enable-*", "--trace-*", "--preserve-symlinks*", --expose-gc]
    proof:
      ports:
        - {name: engine, position: 1}
      pipes: closed

  - name: pulumi-provider
    display: provider
    role: provider
    core: true
    match:
      - program: ["pulumi-resource-*"]
      - program: *shell
        script: ["**/pulumi-resource-*"]
      - program: *node
        script:
          - "**/@pulumi/pulumi/cmd/{dynamic-provider,run-plugin}/index.js"
          - "**/@pulumi/pulumi/cmd/{dynamic-provider,run-plugin}"
          - "**/pulumi-resource-*"
      - program: *python
        module: [pulumi.dynamic, pulumi.run.plugin]
      - program: *python
        script: ["**/pulumi-resource-*"]
      - program: *go
        arg: *address
    arguments: *plugin-arguments
    proof: *plugin-proof
    grace: 10m # it may be finishing a cloud call

  - name: pulumi-converter
    display: converter
    match:
      # With no address to go by, a person's own tool of such a name is told by its operands, or a script by its folder.
      - program: ["pulumi-converter-*"]
        not_arg: ["[^-]*", "**/*/*"]
      - program: *shell
        script: ["**/plugins/converter-*/pulumi-converter-*"]
    proof:
      pipes: closed # it is given no address

# These children never finish by themselves, so nothing is gained by waiting for them.
helpers:
  - match:
      - {program: [esbuild], arg: ["--service=*"]}
      - {program: *node, script: ["**/esbuild/bin/esbuild"], arg: ["--service=*"]}
      - {program: [kubectl, oc], arg: [port-forward, proxy], not_arg: [exec, run, debug, cp, logs, rollout, wait, apply, delete, drain, "--"]}
      - {program: [cloud-sql-proxy, cloud_sql_proxy, "cloud-sql-proxy.*", "cloud_sql_proxy.*", alloydb-auth-proxy]}
  - match:
      - {program: [ssh, autossh], arg: ["-N*", "-[46ACfgnqTv]N*", "-[46ACfgnqTv][46ACfgnqTv]N*", "-[46ACfgnqTv][46ACfgnqTv][46ACfgnqTv]N*"]}
    max_operands: 1 # the host
    arguments: # ssh's switches, alone or in a cluster, and the options that have their value attached
      switches: ["-[46AaCfGgKkNnqsTtVvXxYy]", "-?*[^bcDEeFIiJLlmOoPpRSWw]", "-[BbcDEeFIiJLlmOoPpRSWw]?*", "-*/**/*"]

# The first entry that fits wins. A provider comes first: in a nested update it inherits a program's variables.
children:
  - role: provider
    engine: {position: -1}
  - role: program
    engine: {env: PULUMI_ENGINE}
    project: {env: PULUMI_PROJECT}
    stack: {env: PULUMI_STACK}
    rules: &program-of-host
      - {host: [pulumi-language-nodejs, pulumi-language-bun], rule: pulumi-node-program}
      - {host: [pulumi-language-python], rule: pulumi-python-program}
      - {host: ["*"], rule: pulumi-go-program}
  # Hosts set this for programs alone. It finds one that set its title before it was first seen. Such a program gets its
  # stack in its arguments, so a PULUMI_STACK here would be another update's.
  - role: program
    env: PULUMI_CONFIG_SECRET_KEYS
    rules: *program-of-host
---
- {rule: pulumi-node-program, line: "node /a/node_modules/@pulumi/pulumi/cmd/run/index.js --monitor 127.0.0.1:2 --engine 127.0.0.1:1 ."}
- {rule: pulumi-python-program, line: "python3 -u /bin/pulumi-language-python-exec --monitor 127.0.0.1:2 --engine 127.0.0.1:1 ."}
- {rule: pulumi-go-program, line: /tmp/pulumi-go.123}
- {rule: pulumi-language-host, line: "/bin/pulumi-language-go 127.0.0.1:1"}
- {rule: pulumi-policy-pack, line: "python3 -u -m pulumi.policy 127.0.0.1:1 /policy"}
- {rule: pulumi-provider, line: "/plugins/pulumi-resource-aws --logtostderr -v=9 127.0.0.1:1"}
- {rule: pulumi-provider, line: "/tmp/pulumi-go.123 --logtostderr 127.0.0.1:1"}
- {rule: pulumi-converter, line: /plugins/pulumi-converter-terraform}
- {rule: pulumi-converter, line: /plugins/pulumi-converter-terraform --logtostderr -v=9}
- {engine: pulumi, line: pulumi up --yes}
- {engine: pulumi, line: /nix/store/x/bin/.pulumi-wrapped preview}
- {engine: pulumi, line: node /usr/lib/node_modules/.bin/pulumi refresh}
- {line: vim /a/node_modules/@pulumi/pulumi/cmd/run/index.js}
- {rule: pulumi-converter, wrapper: true, line: /bin/sh /h/.pulumi/plugins/converter-x-v1.0.0/pulumi-converter-x}
- {wrapper: true, line: bash ./pulumi-converter-all.sh}
- {line: ./pulumi-converter-batch stacks}
- {line: ./pulumi-converter-batch --out=x /srv/stacks}
- {line: tail -f pulumi-converter-terraform}
- {helper: true, line: /a/node_modules/@esbuild/linux-x64/bin/esbuild --service=0.21.5 --ping}
- {line: esbuild app.ts --bundle --outfile=out.js}
- {helper: true, line: "kubectl -n db port-forward svc/postgres 5432:5432"}
- {line: kubectl rollout status deployment proxy}
- {line: kubectl exec db -- run port-forward}
- {helper: true, line: "cloud-sql-proxy --port 5432 shop:europe-west1:db"}
- {helper: true, line: "ssh -N -L 5432:db:5432 bastion"}
- {helper: true, line: "ssh -o BatchMode=yes -i /home/u/.ssh/id -fNL 5432:db:5432 bastion"}
- {helper: true, line: "ssh bastion -NT -p22 -L5432:db:5432"}
- {line: ssh bastion ./migrate}
- {line: ssh bastion mysql -N}
- {line: ssh -p22 -tt bastion mysql -N}
- {line: ssh -i/home/u/.ssh/id bastion mysql -N}
- {line: "ssh -W db:22 bastion"}
