covers: MCP servers on stdio
action: report

wrappers:
  - title: npm exec
  - match:
      - program: &node [node, nodejs, "node[0-9]*", "node-[0-9]*"]
        script: ["**/npx", "**/npx-cli.js"]
      - {program: [npx, uvx, bunx, volta-shim]}
      - {program: [uv], arg: [run, uvx]}
      - {program: [npm, pnpm, yarn], script: [exec, dlx]}
      - {program: *node, script: ["**/npm", "**/npm-cli.js", "**/pnpm", "**/pnpm.?js", "**/yarn", "**/yarn.js"], arg: [exec, dlx]}
      - {program: [asdf, fnm, mise, volta], script: [exec, x, run]}

rules:
  # Servers have no common name, but nearly all have "mcp" as a word in that of their command, package or module.
  # A folder further up does not count: a project's own name says nothing of the scripts in it.
  - name: mcp-server
    display: MCP server
    match:
      - program: *node
        script:
          - "**/@modelcontextprotocol/server-*/**"
          - "**/node_modules/*mcp*/*/*.*js"
          - "**/node_modules/*mcp*/*.*js"
          - "**/node_modules/@*/*mcp*/*/*.*js"
          - "**/node_modules/@*/*mcp*/*.*js"
          - "**/*mcp*/build/index.js"
          - "**/*mcp*/dist/index.js"
      - program: *node
        script: &command ["**/mcp", "**/mcp[-_.]*", "**/*[-_]mcp", "**/*[-_]mcp[-_.]*"]
      - program: &python [python, "python[0-9]*", Python, "pypy*"]
        script: *command
      - program: *python
        script: "**/fastmcp"
        arg: run # its other commands are clients and installers
      - program: *python
        module: ["mcp[_.]*", "*[_.]mcp", "*[_.]mcp[_.]*"]
    proof:
      pipes: {lost: [stdin, stdout]} # the SDK's client passes on its own stderr
      listeners: none # in HTTP mode the same script still serves new clients
---
- {rule: mcp-server, line: node /home/u/.npm/_npx/5b2dd62b9d0bddd4/node_modules/.bin/mcp-server-everything}
- {rule: mcp-server, line: node /app/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js /srv}
- {rule: mcp-server, line: node /app/node_modules/@playwright/mcp/cli.js --headless}
- {rule: mcp-server, line: node /home/u/weather-mcp/build/index.js}
- {rule: mcp-server, line: /home/u/.cache/uv/archive-v0/x/bin/python /home/u/.cache/uv/archive-v0/x/bin/mcp-server-time}
- {rule: mcp-server, line: python3 -m mcp_server_git}
- {rule: mcp-server, line: /app/.venv/bin/python /app/.venv/bin/fastmcp run server.py}
- {line: /app/.venv/bin/python /app/.venv/bin/fastmcp install claude-code server.py}
- {line: node /home/u/weather-mcp/node_modules/.bin/vite}
- {line: node /home/u/weather-mcp/scripts/release.js}
- {line: python3 memcpy_bench.py}
- {line: vim mcp-server.js}
- {wrapper: true, title: npm exec @playwright/mcp}
- {wrapper: true, title: npm exec vite}
- {wrapper: true, line: node /usr/bin/npx -y mcp-server-everything}
- {wrapper: true, line: /usr/bin/uv tool uvx mcp-server-time}
- {wrapper: true, line: uv --directory /srv run server.py}
- {wrapper: true, line: sh -c mcp-server-everything}
- {wrapper: true, line: bash /home/u/.asdf/shims/node -i server.js}
- {title: npm install}
- {line: uv sync}
- {line: bash}
- {line: -bash}
- {line: bash -lc mcp-server-everything}
- {line: bash -i script.sh}
