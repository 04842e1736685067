# The built-in rules, in the language that docs/rules.md describes. The first rule that matches wins.
rules:
  - name: pulumi-node-program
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
    action: terminate

  - name: pulumi-python-program
    match:
      - program: &python [python, "python[0-9]*", Python, "pypy*"]
        script: "**/pulumi-language-python-exec"
    arguments: {flags_first: true}
    project: {flag: --project}
    stack: {flag: --stack}
    proof:
      ports: *program-ports
    action: terminate

  - name: pulumi-go-program
    match:
      - program: "pulumi-go.[0-9]*"
    project: {env: PULUMI_PROJECT}
    stack: {env: PULUMI_STACK}
    proof:
      ports:
        - {name: engine, env: PULUMI_ENGINE}
        - {name: monitor, env: PULUMI_MONITOR}
      pipes: closed
    action: terminate

  - name: pulumi-language-host
    match:
      - program: "pulumi-language-*"
      - program: &shell [sh, bash, dash, ash, zsh]
        script: "**/pulumi-language-*"
    arguments: &plugin-arguments {switches: [--logtostderr, --logflow]}
    proof: &plugin-proof
      ports:
        - {name: engine, position: -1}
      pipes: closed
    action: terminate

  - name: pulumi-policy-pack
    match:
      - program: "pulumi-analyzer-*"
      - program: *shell
        script: "**/pulumi-analyzer-*"
      - program: *node
        script: ["**/@pulumi/pulumi/cmd/run-policy-pack/index.js", "**/@pulumi/pulumi/cmd/run-policy-pack"]
      - program: *python
        module: pulumi.policy
    # The project's Node options come after the script here, and before the address.
    arguments:
      switches: [--logtostderr, --logflow, "--no-*", "--enable-*", "--trace-*", "--preserve-symlinks*", --expose-gc]
    proof:
      ports:
        - {name: engine, position: 1}
      pipes: closed
    action: terminate

  - name: pulumi-provider
    match:
      - program: "pulumi-resource-*"
      - program: *shell
        script: "**/pulumi-resource-*"
      - program: *node
        script:
          - "**/@pulumi/pulumi/cmd/{dynamic-provider,run-plugin}/index.js"
          - "**/@pulumi/pulumi/cmd/{dynamic-provider,run-plugin}"
          - "**/pulumi-resource-*"
      - program: *python
        module: [pulumi.dynamic, pulumi.run.plugin]
      - program: *python
        script: "**/pulumi-resource-*"
    arguments: *plugin-arguments
    proof: *plugin-proof
    action: terminate
    grace: 10m # it may be finishing a cloud call

  - name: terraform-provider
    match:
      - program: "terraform-provider-*"
    proof:
      pipes: closed
    action: report
