package harness

import (
	"bufio"
	"errors"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The commands of a stand-in. Each is a line with one argument, and gets one line in reply.
const (
	commandFlush   = "flush"
	commandStart   = "start"
	commandListen  = "listen"
	commandClog    = "clog"
	commandConnect = "connect"
	commandSpin    = "spin"
	commandChurn   = "churn"
	commandExec    = "exec"

	replyOK    = "ok "
	replyError = "error "
)

// standIn is the stand-in's own side. One goroutine serves both commands and signals.
type standIn struct {
	plan
	files    controlFiles
	replies  *os.File
	clogged  net.Listener // kept from the collector, which would close it
	kept     []*os.File
	children map[int]bool
	spinning atomic.Bool
	lock     string
}

func runStandIn(files controlFiles) (int, error) {
	p, err := files.readPlan()
	if err != nil {
		return 0, err
	}
	if !slices.Equal(os.Args, p.Argv) { // started by a wrapper or a launcher, which cannot choose argv[0]
		inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return slices.Contains(p.Env, v) })
		if p.Dir != "" {
			if err := os.Chdir(p.Dir); err != nil {
				return 0, err
			}
		}
		return 0, syscall.Exec(files.named(p.Argv[0]), p.Argv, append(inherited, p.Env...))
	}
	signals := make(chan os.Signal, 64)
	signal.Notify(signals)
	s := &standIn{plan: p, files: files, children: map[int]bool{}}
	if s.replies, err = os.OpenFile(files.replies(), os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return 0, err
	}
	commands, err := s.setUp()
	s.reply("", err)
	if err != nil {
		return 0, err
	}
	for {
		select {
		case line := <-commands:
			command, argument, _ := strings.Cut(line, " ")
			if command == commandFlush {
				// Signals arrive in the order of their numbers, so this one follows all that are under way.
				_ = unix.Kill(os.Getpid(), unix.SIGWINCH)
				continue
			}
			s.reply(s.obey(command, argument))
		case received := <-signals:
			if number := received.(syscall.Signal); s.onSignal(number) {
				return 128 + int(number), nil
			}
		}
	}
}

func (s *standIn) setUp() (<-chan string, error) {
	// The kernel tells who holds a lock in the asker's PID namespace, which is how the test learns the pid.
	if err := unix.FcntlFlock(s.replies.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return nil, err
	}
	if s.Container {
		if err := furnishNamespaces(); err != nil {
			return nil, err
		}
	}
	if s.Subreaper {
		if err := becomeSubreaper(); err != nil {
			return nil, err
		}
	}
	s.spin(s.Spin)
	// It holds both ends, since a child that waits on another process's named pipe counts as working.
	pipe, err := os.OpenFile(s.files.commands(), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	lifeline, err := os.Open(s.files.plan())
	if err != nil {
		return nil, err
	}
	go exitWithTest(lifeline)
	commands := make(chan string)
	go func() {
		for lines := bufio.NewScanner(pipe); lines.Scan(); {
			commands <- lines.Text()
		}
	}()
	return commands, nil
}

// exitWithTest waits for a lock that the test holds until it ends, however it ends.
func exitWithTest(lifeline *os.File) {
	for errors.Is(unix.Flock(int(lifeline.Fd()), unix.LOCK_SH), unix.EINTR) {
		continue
	}
	_ = lifeline.Close()
	os.Exit(0)
}

func (s *standIn) reply(answer string, err error) {
	line := replyOK + answer
	if err != nil {
		line = replyError + strconv.Quote(err.Error())
	}
	_, _ = s.replies.WriteString(line + "\n")
}

func (s *standIn) onSignal(number syscall.Signal) (exit bool) {
	switch number {
	case unix.SIGURG: // the Go runtime's own
		return false
	case unix.SIGWINCH:
		s.reply("", nil)
		return false
	case unix.SIGCHLD:
		for !s.KeepZombies {
			pid, _ := unix.Wait4(-1, nil, unix.WNOHANG, nil)
			if pid <= 0 {
				break
			}
			delete(s.children, pid)
		}
		return false
	}
	appendLine(s.files.signals(), unix.SignalName(number))
	if number == unix.SIGTERM && s.Fork != "" {
		if pid, err := s.start(s.Fork); err == nil {
			appendLine(s.files.forked(), strconv.Itoa(pid))
		}
		s.Fork = ""
	}
	fatal := []syscall.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT}
	if s.IgnoreSignals || !slices.Contains(fatal, number) {
		return false
	}
	if s.cancel() && s.StopsChildren {
		for pid := range s.children { // not collected yet, so neither number can have changed hands
			_ = unix.Kill(-pid, unix.SIGKILL)
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	return true
}

// appendLine panics on failure: a signal that went unrecorded must not look like one that never came.
func appendLine(path, line string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		_, err = file.WriteString(line + "\n")
	}
	if err = errors.Join(err, file.Close()); err != nil {
		panic(err)
	}
}

func (s *standIn) obey(command, argument string) (string, error) {
	switch command {
	case commandStart:
		_, err := s.start(controlFiles(argument))
		return "", err
	case commandListen:
		return listen(argument)
	case commandClog:
		return s.clog()
	case commandConnect:
		connection, err := net.Dial(networkOf(argument), argument)
		if err == nil {
			go hold(connection)
		}
		return "", err
	case commandSpin:
		s.spin(argument == "true")
		return "", nil
	case commandChurn:
		go func() {
			for range time.Tick(200 * time.Millisecond) {
				_ = exec.Command("/bin/sh", "-c", ":").Run()
			}
		}()
		return "", nil
	case commandExec:
		if err := os.Setenv(standInVariable, argument); err != nil {
			return "", err
		}
		return "", syscall.Exec(s.Binary, []string{s.Binary}, os.Environ())
	}
	return "", s.act(command, argument)
}

func (s *standIn) start(files controlFiles) (int, error) {
	child, far, err := spawn(files, os.Environ())
	if err != nil {
		return 0, err
	}
	pid := child.Pid
	s.kept = append(s.kept, far...)
	s.children[pid] = true
	return pid, child.Release()
}

func (s *standIn) spin(on bool) {
	if was := s.spinning.Swap(on); on && !was {
		go func() {
			_ = unix.Setpriority(unix.PRIO_PROCESS, 0, 5)
			for s.spinning.Load() {
				_ = time.Now()
			}
		}()
	}
}

func networkOf(address string) string {
	switch {
	case strings.HasPrefix(address, "/"):
		return "unix"
	case strings.HasPrefix(address, "0.0.0.0:"): // Go would make it dual-stack
		return "tcp4"
	}
	return "tcp"
}

func listen(address string) (string, error) {
	listener, err := net.Listen(networkOf(address), address)
	if err != nil {
		return "", err
	}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go hold(connection)
		}
	}()
	return listener.Addr().String(), nil
}

// hold keeps a connection until the peer closes it.
func hold(connection net.Conn) {
	_, _ = connection.Read(make([]byte, 1))
	_ = connection.Close()
}

// clog listens without accepting, and connects to itself until the kernel takes no more.
func (s *standIn) clog() (string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	raw, err := listener.SyscallConn()
	if err != nil {
		return "", err
	}
	var shrinking error
	if err := raw.Control(func(fd uintptr) { shrinking = unix.Listen(int(fd), 1) }); err != nil || shrinking != nil {
		return "", errors.Join(err, shrinking)
	}
	address := listener.Addr().String()
	s.clogged = listener
	for range 256 {
		connection, err := net.DialTimeout("tcp", address, 500*time.Millisecond)
		if err != nil {
			return address, nil
		}
		go hold(connection)
	}
	return "", errors.New("the backlog never filled")
}
