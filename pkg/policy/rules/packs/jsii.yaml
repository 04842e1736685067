covers: the runtime of CDK apps in Python, Java, .NET and Go
action: report

rules:
  # Its child, which runs lib/program.js, goes with it.
  - name: jsii-runtime
    display: jsii runtime
    match:
      - program: [node, nodejs, "node[0-9]*", "node-[0-9]*"]
        script: ["**/jsii-runtime.js"]
    proof:
      pipes: {lost: [stdin, stdout]} # the app talks to it over these
      listeners: none
---
- {rule: jsii-runtime, line: node --max-old-space-size=4069 /tmp/tmpk3x9a1qz/bin/jsii-runtime.js}
- {line: node --preserve-symlinks /tmp/tmpk3x9a1qz/lib/program.js}
- {line: less /tmp/tmpk3x9a1qz/bin/jsii-runtime.js}
