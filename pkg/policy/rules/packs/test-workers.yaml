covers: the workers of jest and vitest
action: report

# A leaked worker may hold a test's port, so listening does not spare it. Its IPC channel is no proof: a daemon that was
# started with fork and disconnect has closed that too.
rules:
  - name: jest-worker
    display: jest worker
    match:
      - program: &node [node, nodejs, "node[0-9]*", "node-[0-9]*"]
        script: ["**/jest-worker/build/workers/processChild.js", "**/jest-worker/build/processChild.js"]
    proof: &proof
      pipes: {lost: [stdin, stdout, stderr]}

  - name: vitest-worker
    display: vitest worker
    match:
      - program: ["node (vitest [0-9]*)"] # the title in version 3; the runner's has no number
      - program: *node
        script: ["**/vitest/dist/workers/forks.js", "**/vitest/dist/workers/vmForks.js"]
      - program: *node
        script: ["**/tinypool/dist/entry/process.js"] # version 3, until it sets its title
        env: VITEST
    proof: *proof
---
- {rule: jest-worker, line: /usr/bin/node /app/node_modules/jest-worker/build/workers/processChild.js}
- {rule: vitest-worker, title: node (vitest 1)}
- {rule: vitest-worker, line: node --conditions node --require /app/x.cjs /app/node_modules/vitest/dist/workers/forks.js}
- {rule: vitest-worker, line: node --experimental-vm-modules /app/node_modules/vitest/dist/workers/vmForks.js}
- {title: node (vitest)}
- {line: node /app/node_modules/.bin/jest --watchAll}
- {line: node /app/node_modules/tinypool/dist/entry/process.js}
