# goreleaser release --snapshot --clean    builds everything into dist/, with no tag or remote
version: 2
project_name: reaperd

before:
  hooks:
    - sh -c 'CGO_ENABLED=0 SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) go run -trimpath -tags manual ./cmd/reaperd manual packaging/generated'

builds:
  - &program
    id: reaperd
    binary: reaperd
    main: ./cmd/reaperd
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/reaperd/reaperd/internal/report.stamp={{ .Version }}"]
    # Without a remote, goreleaser knows nothing of the commit.
    mod_timestamp: "{{ if .IsSnapshot }}{{ .Timestamp }}{{ else }}{{ .CommitTimestamp }}{{ end }}"
  - <<: *program
    id: reaperd-remote
    binary: reaperd-remote
    main: ./cmd/reaperd-remote

snapshot:
  # A pre-release of the next version, so that dpkg and rpm sort it before that release.
  version_template: "{{ incpatch .Version }}-dev.{{ .Timestamp }}"

archives:
  - formats: [tar.gz]
    # Root's tar keeps owners and modes, and `service install --system` trusts only what root alone can write.
    builds_info: {owner: root, group: root, mode: 0755}
    files:
      - {src: LICENSE, info: &plain {owner: root, group: root, mode: 0644}}
      - {src: README*, info: *plain}
      - {src: CHANGELOG.md, info: *plain}
      - {src: config.example.yaml, info: *plain}
      - {src: docs, dst: docs, info: *plain}
      - {src: deploy, dst: deploy, info: *plain}
      - {src: packaging/generated/man, dst: man, info: *plain}
      - {src: packaging/generated/completions, dst: completions, info: *plain}

nfpms:
  - formats: [deb, rpm]
    file_name_template: "{{ .PackageName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    description: |-
      Ends the processes that a crashed Pulumi or SST deploy leaves behind
      It ends a process only when it can prove that its deploy is gone. If it is
      not sure, it leaves the process alone.
    homepage: https://github.com/reaperd/reaperd
    maintainer: The reaperd project <reaperd@users.noreply.github.com>
    license: Apache-2.0
    section: admin
    priority: optional
    umask: 0o022
    contents:
      - {src: config.example.yaml, dst: /etc/reaperd/config.yaml, type: "config|noreplace", file_info: &readable {mode: 0644}}
      - {src: deploy/systemd/system/reaperd.service, dst: /usr/lib/systemd/system/reaperd.service, file_info: *readable}
      - {src: packaging/generated/man/*, dst: /usr/share/man/man1/, file_info: *readable}
      - {src: packaging/generated/completions/reaperd.bash, dst: /usr/share/bash-completion/completions/reaperd, file_info: *readable}
      - {src: packaging/generated/completions/reaperd.fish, dst: /usr/share/fish/vendor_completions.d/reaperd.fish, file_info: *readable}
      - {src: packaging/generated/completions/_reaperd, dst: /usr/share/zsh/vendor-completions/_reaperd, file_info: *readable, packager: deb}
      - {src: packaging/generated/completions/_reaperd, dst: /usr/share/zsh/site-functions/_reaperd, file_info: *readable, packager: rpm}
      - {src: docs/*, dst: /usr/share/doc/reaperd/, file_info: *readable}
      - {src: LICENSE, dst: /usr/share/doc/reaperd/copyright, file_info: *readable, packager: deb}
      - {src: LICENSE, dst: /usr/share/licenses/reaperd/LICENSE, file_info: *readable, packager: rpm}
      # rpm removes only the folders that a package names.
      - {dst: /etc/reaperd, type: dir, file_info: &folder {mode: 0755}, packager: rpm}
      - {dst: /usr/share/doc/reaperd, type: dir, file_info: *folder, packager: rpm}
      - {dst: /usr/share/licenses/reaperd, type: dir, file_info: *folder, packager: rpm}
    overrides:
      deb:
        scripts:
          postinstall: packaging/deb/postinst
          preremove: packaging/deb/prerm
          postremove: packaging/deb/postrm
      rpm:
        scripts:
          postinstall: packaging/rpm/post
          preremove: packaging/rpm/preun
          postremove: packaging/rpm/postun

checksum:
  name_template: checksums.txt

release:
  github: {owner: reaperd, name: reaperd}
  prerelease: auto
