covers: tsserver, typescript-language-server and pyright
action: report

rules:
  - name: tsserver
    display: tsserver
    match:
      - program: &node [node, nodejs, "node[0-9]*", "node-[0-9]*"]
        script: ["**/typescript/lib/tsserver.js", "**/typescript/bin/tsserver", "**/.bin/tsserver"]
    proof: &proof
      pipes: {lost: [stdin, stdout]} # an editor may pass on its own stderr
      listeners: none

  - name: stdio-language-server
    display: language server
    match:
      - program: *node
        script: ["**/typescript-language-server", "**/typescript-language-server/lib/cli.mjs", "**/pyright-langserver", "**/pyright/langserver.index.js"]
        arg: [--stdio]
    proof: *proof
---
- {rule: tsserver, line: node /app/node_modules/typescript/lib/tsserver.js --serverMode partialSemantic --useNodeIpc}
- {rule: stdio-language-server, line: node /app/node_modules/.bin/typescript-language-server --stdio}
- {rule: stdio-language-server, line: node /usr/local/bin/pyright-langserver --stdio}
- {line: node /usr/local/bin/pyright-langserver --socket=2087}
- {line: node /app/node_modules/typescript/lib/tsc.js --watch}
