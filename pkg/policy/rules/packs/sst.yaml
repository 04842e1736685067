covers: the function workers, dev commands and tunnel of sst dev
action: terminate

driver:
  program: sst
  resident: [dev]
  own_helpers: [{program: esbuild, folder: /.sst/platform/}]
  helper_script: /nodejs-runtime/plugin.mjs
  dead_helper_cause: a faulty nodejs.plugins file

rules:
  - name: sst-function-worker
    display: function worker
    match:
      - program: &node [node, nodejs, "node[0-9]*", "node-[0-9]*"]
        script: ["**/.sst/platform/dist/nodejs-runtime/index.js"]
        env: AWS_LAMBDA_RUNTIME_API
    project: {env: SST_APP}
    stack: {env: SST_STAGE}
    proof:
      pipes: {lost: [stdout, stderr]} # not sst's port, which the next sst takes at once

  # Only its environment marks it. To read every process's would cost too much, so the usual commands are listed.
  - name: sst-dev-command
    display: dev command
    report_only: true
    match:
      - program: ["npm run *", "npm start*", "npm exec *", "next-server*", "ng serve*"] # titles
        env: SST_CHILD
      - program: [pnpm, yarn, bun, deno, air, uvicorn]
        env: SST_CHILD
      - program: *node
        script:
          - "**/pnpm"
          - "**/pnpm.?js"
          - "**/yarn"
          - "**/yarn*js"
          - "**/.bin/astro"
          - "**/.bin/next"
          - "**/.bin/nodemon"
          - "**/.bin/nuxt"
          - "**/.bin/react-router"
          - "**/.bin/remix"
          - "**/.bin/tsx"
          - "**/.bin/vite"
        env: SST_CHILD
      - program: *node
        arg: [--watch]
        env: SST_CHILD
    stack: {env: SST_STAGE}
    proof:
      ports:
        - {name: sst, env: SST_SERVER}

  # sst runs its tunnel as root, and waits for it. So an adopted sudo has lost its sst. The tunnel still works, and holds
  # the network interface that the next one needs.
  - name: sst-tunnel
    display: tunnel
    report_only: true
    match:
      - {program: sudo, script: /opt/sst/tunnel, arg: start}
---
- {rule: sst-tunnel, line: sudo -n -E /opt/sst/tunnel tunnel start --subnets 10.0.0.0/22 --host 192.0.2.1 --user ec2-user}
- {line: sudo sst tunnel install}
- {line: sudo less /opt/sst/tunnel}
- rule: sst-function-worker
  line: node --enable-source-maps --no-warnings /app/.sst/platform/dist/nodejs-runtime/index.js handler w1
  env: [AWS_LAMBDA_RUNTIME_API]
- {line: node /app/.sst/platform/dist/nodejs-runtime/index.js handler w1}
- {line: node --no-warnings .sst/platform/functions/nodejs-runtime/plugin.mjs plugins.mjs}
- {rule: sst-dev-command, title: npm run dev, env: [SST_CHILD]}
- {rule: sst-dev-command, line: node /app/node_modules/.bin/vite dev, env: [SST_CHILD]}
- {title: npm run dev}
- {line: sst dev}
