// Package macos_test runs the macOS reader, and all that stands on it, against the simulated kernel.
// Nothing here is evidence of what a real Mac does.
package macos_test

import (
	"net/netip"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/macos"
	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/test/macos/simulated"
)

type (
	spec    = simulated.Spec
	options = simulated.Options
	process = simulated.Process
	files   = []*simulated.File
)

const me, neighbour = 501, 502

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// mac is a simulated Mac with a scanner that reads it.
type mac struct {
	*simulated.Kernel
	scanner *scan.Scanner
}

func boot(o options) *mac {
	m := &mac{Kernel: simulated.Boot(o)}
	m.scanner = m.newScanner()
	return m
}

func (m *mac) newScanner() *scan.Scanner {
	scanner := must(scan.New())
	proc.Install(scanner, must(macos.New(m.Kernel)))
	proc.Impersonate(scanner, caller{m.Kernel})
	return scanner
}

func (m *mac) snapshot() *scan.Snapshot { return must(m.scanner.Rescan()) }

func (m *mac) read(p *process) proc.Process { return must(m.snapshot().Process(p.PID)) }

func (m *mac) resolve(path string) string { return macos.TrueSpelling(m.Kernel, path) }

// onEachMac runs a test on the newest and the oldest kernel that reaperd supports.
func onEachMac(t *testing.T, uid uint32, test func(*testing.T, *mac)) {
	for name, o := range map[string]options{
		"macOS 15 on Apple silicon": {UID: uid},
		"macOS 12 on Intel":         {UID: uid, Intel: true, NoAuditTokens: true, NoFirstParent: true},
	} {
		t.Run(name, func(t *testing.T) { test(t, boot(o)) })
	}
}

// caller is reaperd's own process on the simulated Mac.
type caller struct{ k *simulated.Kernel }

func (c caller) PID() int                          { return c.k.Self.PID }
func (c caller) EUID() uint32                      { _, euid := c.k.Caller(); return euid }
func (caller) Args() []string                      { return []string{"/usr/local/bin/reaperd", "run"} }
func (caller) Parent() int                         { return 1 }
func (caller) ParentByAnotherReader() (int, error) { return 1, nil }

func (c caller) Listen() (netip.AddrPort, func() error, error) {
	listener := c.k.Listen("127.0.0.1:0")
	c.k.Self.Hold(listener)
	return listener.Address(), func() error { c.k.Self.Close(listener); return nil }, nil
}

func (c caller) Pipe() (int, int, func(), error) {
	read, write := c.k.Pipe()
	return c.k.Self.Hold(read), c.k.Self.Hold(write), func() { c.k.Self.Close(read); c.k.Self.Close(write) }, nil
}
