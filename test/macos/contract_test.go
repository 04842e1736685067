package macos_test

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/contract"
	"github.com/reaperd/reaperd/test/macos/simulated"
)

// TestDoctorChecksTheKernel of test/scenario runs the same checks against the host's reader.
func TestContractOnTheSimulatedKernel(t *testing.T) {
	check := func(t *testing.T, m *mac) {
		for _, result := range contract.Run(&stage{mac: m}, m.scanner) {
			if result.Err != nil {
				t.Errorf("%s: %v", result.Name, result.Err)
			}
		}
	}
	t.Run("root", func(t *testing.T) { onEachMac(t, 0, check) })
	t.Run("user", func(t *testing.T) { onEachMac(t, me, check) })
	t.Run("own sockets only", func(t *testing.T) { check(t, boot(options{UID: me, OwnSocketsOnly: true})) })
}

func TestContractFailsOnAKernelOfAnotherLayout(t *testing.T) {
	for field, check := range map[string]string{
		"kinfoProc.Group": "table", "kinfoProc.Proc.Ignored": "nohup", "usage.Footprint": "usage",
		"directories.Current": "directory", "pathAttribute.Offset": "directory", "unixInfo.PeerAddress": "unix",
	} {
		m := boot(options{Misplace: field})
		if !slices.ContainsFunc(contract.Run(&stage{mac: m}, m.scanner), func(r contract.Result) bool { return r.Name == check && r.Err != nil }) {
			t.Errorf("%q passes with %s misplaced", check, field)
		}
	}
}

// stage implements contract.Stage.
type stage struct {
	*mac
	children []*process
	held     []contract.File
}

type heldFile struct {
	*simulated.File
	holder *process
}

func (f heldFile) Close() error { f.holder.Close(f.File); return nil }

func (s *stage) hold(file *simulated.File) contract.File {
	s.Self.Hold(file)
	s.held = append(s.held, heldFile{file, s.Self})
	return heldFile{file, s.Self}
}

func (s *stage) holdBoth(a, b *simulated.File) (contract.File, contract.File) {
	return s.hold(a), s.hold(b)
}

func (*stage) Folder() string                     { return "/private/tmp/Reaperd-Check" }
func (s *stage) Resolve(path string) string       { return s.resolve(path) }
func (s *stage) Pipe() (_, _ contract.File)       { return s.holdBoth(s.Kernel.Pipe()) }
func (s *stage) SocketPair() (_, _ contract.File) { return s.holdBoth(s.Kernel.SocketPair()) }
func (s *stage) Create(name string) contract.File { return s.hold(s.Open(s.Folder() + "/" + name)) }

type window struct{ terminal *simulated.File }

func (w window) Close() error { w.terminal.Revoke(); return nil }

func (s *stage) Terminal() (_, _ contract.File) {
	terminal := s.Kernel.Terminal()
	return s.hold(terminal), window{terminal}
}

func (s *stage) Connect(network string) contract.Connection {
	listener := s.Listen("127.0.0.1:0")
	address := listener.Address().String()
	if network == "unix" {
		address = s.Folder() + "/socket"
		listener = s.ListenUnix(address)
	}
	client, server := listener.Accept()
	return contract.Connection{
		Address: address, Listener: s.hold(listener), Client: s.hold(client), Server: s.hold(server),
		Send: func() { client.Transfer(1, 0); server.Transfer(0, 1) },
	}
}

func (s *stage) Start(args, env []string, given ...contract.File) contract.Child {
	stdin, orders := s.Kernel.Pipe()
	answers, stdout := s.Kernel.Pipe()
	s.holdBoth(orders, answers)
	c := &child{stage: s, spec: spec{
		Args: append([]string{"reaperd"}, args...), Env: env, Directory: s.Folder(), NewSession: true,
		Files: files{stdin, stdout, s.Open(os.DevNull)},
	}}
	for _, file := range given {
		c.spec.Files = append(c.spec.Files, file.(heldFile).File)
	}
	c.spawnFrom(s.Self)
	return c
}

func (s *stage) Clear() error {
	for _, child := range s.children {
		if child.Alive() {
			child.Exit()
		}
		child.Collect()
	}
	for _, file := range s.held {
		_ = file.Close()
	}
	s.children, s.held = nil, nil
	return nil
}

type child struct {
	stage   *stage
	spec    spec
	process *process
}

func (c *child) spawnFrom(parent *process) {
	c.process = parent.Spawn(c.spec)
	c.process.Catch(syscall.SIGHUP)
	c.spec.NewSession, c.stage.children = false, append(c.stage.children, c.process)
	c.stage.Pass(contract.WorkTime)
}

func (c *child) PID() int { return c.process.PID }
func (c *child) Collect() { c.process.Collect() }

func (c *child) Do(step contract.Step) {
	switch p := c.process; step {
	case contract.IgnoreHangup:
		p.Ignore(syscall.SIGHUP)
	case contract.Exec:
		p.Exec(append(c.spec.Args, string(step))...)
	case contract.Work:
		p.Work(contract.WorkTime)
		brief := p.Spawn(c.spec)
		c.stage.Pass(contract.WorkTime)
		brief.Exit()
		brief.Collect()
	case contract.Write:
		c.spec.Files[3].Write(7)
	case contract.Abandon:
		c.spawnFrom(p)
		p.Exit()
		p.Collect()
	}
}
