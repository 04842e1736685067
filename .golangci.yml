version: "2"

run:
  build-tags: [root, manual]
  allow-serial-runners: true

linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, forbidigo, misspell, nolintlint, revive, unconvert]
  settings:
    depguard:
      rules:
        scan-loop:
          files:
            - "**/pkg/**"
            - "**/internal/{daemon,act/reaper,state}/**"
            - "!**/internal/daemon/notice/**"
            - "!**/pkg/scan/contract/**"
            - "!$test"
          deny:
            - pkg: os/exec
              desc: the scan loop runs no other program
        public-packages:
          files: ["**/pkg/**", "!$test"]
          deny:
            - pkg: github.com/reaperd/reaperd/internal
              desc: the packages under pkg/ stand alone, and internal/ builds on them
        resident-memory:
          files: ["!$test"]
          deny:
            - pkg: text/template
              desc: it makes the linker keep every exported method, which costs the daemon megabytes; so do cobra's templates
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(syscall|unix)\.(Kill|Tgkill|PidfdSendSignal|SYS_(KILL|TKILL|TGKILL|PIDFD_SEND_SIGNAL))$
          msg: only pkg/kill sends signals
        - pattern: ^(xnu\.(Kernel|host|posix)|macos\.kernel)\.Kill$
          msg: only pkg/kill sends signals
        - pattern: ^(os|process)\.Process\.(Kill|Signal|SendSignal|Terminate|Suspend|Resume)(WithContext)?$
          msg: only pkg/kill sends signals
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [comments, std-error-handling]
    rules:
      - path: ^pkg/kill/|^test/|_test\.go$
        linters: [forbidigo]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
