covers: Chrome and Chromium, as Playwright and Puppeteer start them
action: report

rules:
  - name: chrome-on-pipe
    display: browser
    children_are_helpers: true
    match:
      - program: &chrome
          [chrome, chromium, chromium-browser, chrome-headless-shell, headless_shell, "google-chrome*", "Google Chrome*", Chromium]
        arg: [--remote-debugging-pipe, "--remote-debugging-pipe=*"]
        not_arg: &helper ["--type=*"] # its helpers go with it
    proof:
      pipes: {lost: [3, 4]} # the two halves of the debugging pipe
      listeners: none

  # A later script can connect to it again, and one that was left on purpose looks just the same.
  - name: chrome-on-port
    display: browser
    report_only: true
    match:
      - program: *chrome
        arg: ["--remote-debugging-port=*"]
        not_arg: *helper
    proof:
      pipes: {lost: [stdout, stderr]}
---
- {rule: chrome-on-pipe, line: /usr/lib/chromium/chromium --headless --remote-debugging-pipe --no-startup-window}
- {rule: chrome-on-port, line: /opt/google/chrome/chrome --headless=new --remote-debugging-port=0 about:blank}
- {line: /usr/lib/chromium/chromium --type=renderer --remote-debugging-pipe}
- {line: /opt/google/chrome/chrome https://example.com}
- {line: /usr/lib/chromium/chrome_crashpad_handler --monitor-self}
