covers: tsserver, the native server of TypeScript 7, typescript-language-server and pyright
action: report

# These only start the server, on their own streams.
wrappers:
  - match:
      - program: [python, "python[0-9]*", Python, "pypy*"] # pyright from pip
        script: ["**/pyright-langserver", "**/pyright-python-langserver"]
      - program: &node [node, nodejs, "node[0-9]*", "node-[0-9]*"] # TypeScript 7, where Node is too old to exec it
        script: ["**/tsc", "**/tsgo"]
        arg: [--lsp]

rules:
  - name: tsserver
    display: tsserver
    match:
      - program: *node
        script: ["**/typescript/lib/tsserver.js", "**/typescript/bin/tsserver", "**/.bin/tsserver"]
    proof: &proof
      pipes: {lost: [stdin, stdout]} # an editor may pass on its own stderr
      listeners: none

  - name: stdio-language-server
    display: language server
    match:
      - program: *node
        script:
          - "**/typescript-language-server"
          - "**/typescript-language-server/lib/cli.mjs"
          - "**/pyright-langserver"
          - "**/pyright/langserver.index.js"
          - "**/pyright/dist/langserver.index.js"
        arg: [--stdio]
      - program: [tsc, tsgo]
        arg: [--stdio, -stdio] # only --lsp takes it
    proof: *proof
---
- {rule: tsserver, line: node /app/node_modules/typescript/lib/tsserver.js --serverMode partialSemantic --useNodeIpc}
- {rule: stdio-language-server, line: node /app/node_modules/.bin/typescript-language-server --stdio}
- {rule: stdio-language-server, line: node /usr/local/bin/pyright-langserver --stdio}
- {rule: stdio-language-server, line: node /app/.venv/lib/python3.12/site-packages/pyright/dist/langserver.index.js -- --stdio}
- {rule: stdio-language-server, line: /app/node_modules/@typescript/typescript-linux-x64/lib/tsc --lsp --stdio}
- {wrapper: true, line: /app/.venv/bin/python /app/.venv/bin/pyright-langserver --stdio}
- {wrapper: true, line: node /app/node_modules/.bin/tsc --lsp --stdio}
- {line: /app/node_modules/@typescript/typescript-linux-x64/lib/tsc --watch}
- {line: node /app/node_modules/.bin/tsc --watch}
- {line: node /usr/local/bin/pyright-langserver --socket=2087}
- {line: node /app/node_modules/typescript/lib/tsc.js --watch}
