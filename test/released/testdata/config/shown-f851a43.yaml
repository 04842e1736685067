# Source: /dev/null
interval: 5s
grace: 10s
term_timeout: 5s
dry_run: false
max_kills_per_minute: 300
listen: 127.0.0.1:7327
web:
  config_file: ""
  public_status: false
log:
  level: info
  format: text
state_dir: ""
stalled:
  after: 10m
  action: report
notify:
  desktop: auto
  command: []
adopters: []
protect: []
packs: {}
rules:
  - name: pulumi-node-program
    match:
      - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*', bun]
        script: ['**/@pulumi/pulumi/cmd/run/index.js', '**/@pulumi/pulumi/cmd/run']
    arguments: {switches: [--dry-run], flags_first: true}
    project: {flag: --project}
    stack: {flag: --stack}
    proof:
      ports: [{name: engine, flag: --engine}, {name: monitor, flag: --monitor}]
    action: terminate
  - name: pulumi-python-program
    match:
      - program: [python, 'python[0-9]*', Python, pypy*]
        script: ['**/pulumi-language-python-exec']
    arguments: {flags_first: true}
    project: {flag: --project}
    stack: {flag: --stack}
    proof:
      ports: [{name: engine, flag: --engine}, {name: monitor, flag: --monitor}]
    action: terminate
  - name: pulumi-go-program
    match:
      - program: ['pulumi-go.[0-9]*']
        not_arg: ['127.0.0.1:[0-9]*']
    project: {env: PULUMI_PROJECT}
    stack: {env: PULUMI_STACK}
    proof:
      ports: [{name: engine, env: PULUMI_ENGINE}, {name: monitor, env: PULUMI_MONITOR}]
      pipes: closed
    action: terminate
  - name: pulumi-language-host
    match:
      - program: [pulumi-language-*]
      - program: [sh, bash, dash, ash, zsh]
        script: ['**/pulumi-language-*']
    arguments: {switches: [--logtostderr, --logflow]}
    proof:
      ports: [{name: engine, position: -1}]
      pipes: closed
    action: terminate
  - name: pulumi-policy-pack
    match:
      - program: [pulumi-analyzer-*]
      - program: [sh, bash, dash, ash, zsh]
        script: ['**/pulumi-analyzer-*']
      - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*', bun]
        script: ['**/@pulumi/pulumi/cmd/run-policy-pack/index.js', '**/@pulumi/pulumi/cmd/run-policy-pack']
      - program: [python, 'python[0-9]*', Python, pypy*]
        module: [pulumi.policy]
    arguments: {switches: [--logtostderr, --logflow, --no-*, --enable-*, --trace-*, --preserve-symlinks*, --expose-gc]}
    proof:
      ports: [{name: engine, position: 1}]
      pipes: closed
    action: terminate
  - name: pulumi-provider
    match:
      - program: [pulumi-resource-*]
      - program: [sh, bash, dash, ash, zsh]
        script: ['**/pulumi-resource-*']
      - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*', bun]
        script: ['**/@pulumi/pulumi/cmd/{dynamic-provider,run-plugin}/index.js', '**/@pulumi/pulumi/cmd/{dynamic-provider,run-plugin}', '**/pulumi-resource-*']
      - program: [python, 'python[0-9]*', Python, pypy*]
        module: [pulumi.dynamic, pulumi.run.plugin]
      - program: [python, 'python[0-9]*', Python, pypy*]
        script: ['**/pulumi-resource-*']
      - program: ['pulumi-go.[0-9]*']
        arg: ['127.0.0.1:[0-9]*']
    arguments: {switches: [--logtostderr, --logflow]}
    proof:
      ports: [{name: engine, position: -1}]
      pipes: closed
    action: terminate
    grace: 10m
  - name: terraform-provider
    match:
      - program: [terraform-provider-*]
        env: TF_PLUGIN_MAGIC_COOKIE
    proof:
      pipes: {lost: [stdout, stderr]}
    action: report

# The packs. Their rules that are not above are tried last, in this order.
#
# browsers: report (Chrome and Chromium, as Playwright and Puppeteer start them)
#   - name: chrome-on-pipe
#     match:
#       - program: [chrome, chromium, chromium-browser, chrome-headless-shell, headless_shell, google-chrome*, Google Chrome*, Chromium]
#         arg: [--remote-debugging-pipe, --remote-debugging-pipe=*]
#         not_arg: [--type=*]
#     proof:
#       pipes: {lost: [3, 4]}
#       listeners: none
#     action: report
#   - name: chrome-on-port
#     match:
#       - program: [chrome, chromium, chromium-browser, chrome-headless-shell, headless_shell, google-chrome*, Google Chrome*, Chromium]
#         arg: [--remote-debugging-port=*]
#         not_arg: [--type=*]
#     proof:
#       pipes: {lost: [stdout, stderr]}
#     action: report
#
# jsii: report (the runtime of CDK apps in Python, Java, .NET and Go)
#   - name: jsii-runtime
#     match:
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         script: ['**/jsii-runtime.js']
#     proof:
#       pipes: {lost: [stdin, stdout]}
#       listeners: none
#     action: report
#
# language-servers: report (tsserver, typescript-language-server and pyright)
#   - name: tsserver
#     match:
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         script: ['**/typescript/lib/tsserver.js', '**/typescript/bin/tsserver', '**/.bin/tsserver']
#     proof:
#       pipes: {lost: [stdin, stdout]}
#       listeners: none
#     action: report
#   - name: stdio-language-server
#     match:
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         script: ['**/typescript-language-server', '**/typescript-language-server/lib/cli.mjs', '**/pyright-langserver', '**/pyright/langserver.index.js']
#         arg: [--stdio]
#     proof:
#       pipes: {lost: [stdin, stdout]}
#       listeners: none
#     action: report
#
# mcp: report (MCP servers on stdio)
#   - name: mcp-server
#     match:
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         script: ['**/@modelcontextprotocol/server-*/**', '**/node_modules/*mcp*/*/*.*js', '**/node_modules/*mcp*/*.*js', '**/node_modules/@*/*mcp*/*/*.*js', '**/node_modules/@*/*mcp*/*.*js', '**/*mcp*/build/index.js', '**/*mcp*/dist/index.js']
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         script: ['**/mcp', '**/mcp[-_.]*', '**/*[-_]mcp', '**/*[-_]mcp[-_.]*']
#       - program: [python, 'python[0-9]*', Python, pypy*]
#         script: ['**/mcp', '**/mcp[-_.]*', '**/*[-_]mcp', '**/*[-_]mcp[-_.]*']
#       - program: [python, 'python[0-9]*', Python, pypy*]
#         module: ['mcp[_.]*', '*[_.]mcp', '*[_.]mcp[_.]*']
#     proof:
#       pipes: {lost: [stdin, stdout]}
#       listeners: none
#     action: report
#
# pulumi: terminate (Pulumi's programs, language hosts, providers, policy packs and converters)
#   - name: pulumi-converter
#     match:
#       - program: [pulumi-converter-*]
#         not_arg: ['[^-]*', '**/*/*']
#       - program: [sh, bash, dash, ash, zsh]
#         script: ['**/plugins/converter-*/pulumi-converter-*']
#     proof:
#       pipes: closed
#     action: terminate
#
# sst: terminate (the function workers and dev commands of sst dev)
#   - name: sst-function-worker
#     match:
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         script: ['**/.sst/platform/dist/nodejs-runtime/index.js']
#         env: AWS_LAMBDA_RUNTIME_API
#     project: {env: SST_APP}
#     stack: {env: SST_STAGE}
#     proof:
#       pipes: {lost: [stdout, stderr]}
#     action: terminate
#   - name: sst-dev-command
#     match:
#       - program: [npm run *, npm start*, npm exec *, next-server*, ng serve*]
#         env: SST_CHILD
#       - program: [pnpm, yarn, bun, deno, air, uvicorn]
#         env: SST_CHILD
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         script: ['**/pnpm', '**/pnpm.?js', '**/yarn', '**/yarn*js', '**/.bin/astro', '**/.bin/next', '**/.bin/nodemon', '**/.bin/nuxt', '**/.bin/react-router', '**/.bin/remix', '**/.bin/tsx', '**/.bin/vite']
#         env: SST_CHILD
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         arg: [--watch]
#         env: SST_CHILD
#     stack: {env: SST_STAGE}
#     proof:
#       ports: [{name: sst, env: SST_SERVER}]
#     action: report
#
# terraform: report (the providers of Terraform and OpenTofu)
#
# test-workers: report (the workers of jest and vitest)
#   - name: jest-worker
#     match:
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         script: ['**/jest-worker/build/workers/processChild.js', '**/jest-worker/build/processChild.js']
#     proof:
#       pipes: {lost: [stdin, stdout, stderr]}
#     action: report
#   - name: vitest-worker
#     match:
#       - program: ['node (vitest [0-9]*)']
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         script: ['**/vitest/dist/workers/forks.js']
#       - program: [node, nodejs, 'node[0-9]*', 'node-[0-9]*']
#         script: ['**/tinypool/dist/entry/process.js']
#         env: VITEST
#     proof:
#       pipes: {lost: [stdin, stdout, stderr]}
#     action: report
